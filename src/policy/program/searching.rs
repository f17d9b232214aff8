//! Reads the options of grep, ripgrep and their kin into a [`Search`].

use std::path::PathBuf;

use super::{
    Call,
    arguments::{Argument, Parsed, with_role},
    git::excluded,
};
use crate::{
    config::{
        knowledge::{Listing, Role, Searcher},
        without_dots,
    },
    policy::{
        disk,
        repository::{Repository, Tracking},
        search::{Files, Lines, Search, Syntax},
        shell::Walk,
        value::{NAME, Value},
    },
};

const ONLY_NAMES: [&str; 6] =
    ["-l", "--files-with-matches", "--files-without-match", "--name-only", "--files", "--brief"];
const ONLY_COUNTS: [&str; 6] = ["-c", "--count", "--count-matches", "-q", "--quiet", "--silent"];

fn lines(searcher: Searcher, program: &str, parsed: &Parsed, operands: &[Argument]) -> Lines {
    let given = with_role(operands, Role::Text);
    let patterns =
        Vec::from_iter(parsed.values_of(&["-e", "--regexp"]).map(|(_, pattern)| pattern).chain(given));
    let is_known = |pattern: &&Value| !pattern.is_unknown() && !pattern.contains(NAME);
    let is_told = !patterns.is_empty() && patterns.iter().all(is_known);
    let is_grep = matches!(searcher, Searcher::Grep | Searcher::Git);
    let is_smart = parsed.has(&["-S", "--smart-case"]) || searcher == Searcher::Ack;
    Lines {
        syntax: match searcher {
            _ if parsed.has(&["-F", "--fixed-strings", "-Q", "--literal"]) || program == "fgrep" => {
                Syntax::Fixed
            }
            _ if parsed.has(&["-E", "-P", "--extended-regexp", "--perl-regexp"]) => Syntax::Extended,
            _ if is_grep && program.ends_with("egrep") => Syntax::Extended,
            Searcher::Grep | Searcher::Git => Syntax::Basic,
            _ => Syntax::Extended,
        },
        ignores_case: parsed.has(&["-i", "-y", "--ignore-case"])
            || is_smart && !patterns.iter().any(|pattern| pattern.contains(char::is_uppercase)),
        is_whole_line: parsed.has(&["-x", "--line-regexp"]),
        is_whole_word: parsed.has(&["-w", "--word-regexp"]),
        is_inverted: parsed.has(&["-v", "--invert-match"]),
        is_multiline: parsed.has(&["-z", "--null-data", "-U", "--multiline"]),
        has_context: parsed.has(&["-A", "-B", "-C", "--context", "--after-context", "--before-context"])
            || parsed.has(&["-1", "-2", "-3", "-4", "-5", "-6", "-7", "-8", "-9"]),
        patterns: (is_told && !parsed.has(&["-f", "--file", "--passthru", "--not", "--files"]))
            .then(|| patterns.iter().map(|pattern| pattern.spelled()).collect()),
    }
}

fn files(searcher: Searcher, call: &Call, parsed: &Parsed) -> Files {
    let has = |names: &[&str]| parsed.has(names);
    match searcher {
        Searcher::Ripgrep => {
            let letters =
                call.arguments().iter().filter(|word| word.starts_with('-') && !word.starts_with("--"));
            let unrestricted = letters.map(|word| word.matches('u').count()).sum::<usize>();
            let unrestricted = if has(&["--unrestricted"]) { 2 } else { unrestricted };
            let spelled = |names| parsed.values_of(names).map(|(_, value)| value.spelled());
            let mut globs = Vec::from_iter(spelled(&["-g", "--glob"]));
            globs.extend(has(&["--iglob"]).then(|| "*".to_owned()));
            Files {
                skips_hidden: unrestricted < 2 && !has(&["--hidden", "-."]),
                skips_ignored: unrestricted == 0
                    && !call.arguments().iter().any(|word| word.starts_with("--no-ignore")),
                follows_links: has(&["-L", "--follow"]),
                globs,
                types: spelled(&["-t", "--type"]).collect(),
                other_types: spelled(&["-T", "--type-not"]).collect(),
                depth: spelled(&["-d", "--max-depth"]).last().and_then(|depth| depth.parse().ok()),
                ..Files::default()
            }
        }
        Searcher::Git => Files {
            skips_untracked: !has(&["--untracked", "--no-index"]),
            skips_ignored: has(&["--untracked"]) && !has(&["--no-exclude-standard"]),
            ..Files::default()
        },
        Searcher::Grep => {
            let mut globs = Vec::new();
            for (option, value) in parsed.values_of(&["--include", "--exclude", "--exclude-dir"]) {
                match (option, value.spelled()) {
                    ("--include", glob) => globs.push(glob),
                    // To grep, these are plain signs of a name.
                    (_, glob) if glob.trim_end_matches('/').contains(['{', '/']) => {}
                    ("--exclude-dir", glob) => globs.push(format!("!{}/", glob.trim_end_matches('/'))),
                    // If the first of them leaves out, a file that none matches is searched.
                    (_, glob) if globs.iter().all(|glob| glob.ends_with('/')) => {
                        globs.insert(0, "*".to_owned());
                        globs.push(format!("!{glob}"));
                    }
                    (_, glob) => globs.push(format!("!{glob}")),
                }
            }
            Files { globs, follows_links: has(&["-R", "--dereference-recursive"]), ..Files::default() }
        }
        Searcher::Ack | Searcher::Diff => Files { follows_links: true, ..Files::default() },
    }
}

impl Walk<'_> {
    /// Notes each secret file from which it would print. One that it only lists is kept for what reads that list.
    pub(super) fn search(&mut self, searcher: Searcher, call: &Call, parsed: &Parsed, operands: &[Argument]) {
        let only_names = parsed.has(&ONLY_NAMES) || searcher != Searcher::Ripgrep && parsed.has(&["-L"]);
        if only_names && !self.may_read_a_list()
            || parsed.has(&ONLY_COUNTS) && (searcher != Searcher::Diff || parsed.has(&["-q"]))
        {
            return;
        }
        let is_recursive = searcher != Searcher::Grep
            || call.program().ends_with("rgrep")
            || parsed.has(&["-r", "-R", "--recursive", "--dereference-recursive", "-d", "--directories"]);
        let mut search = Search {
            lines: lines(searcher, call.program(), parsed, operands),
            files: files(searcher, call, parsed),
            cwd: PathBuf::new(),
        };
        search.lines.is_inverted |= only_names && parsed.has(&["-L", "--files-without-match"]);
        let mut named = Vec::from_iter(with_role(operands, Role::Read));
        if searcher == Searcher::Git {
            // Its operands are commits, and patterns for paths at any depth.
            let pathspecs =
                named.extract_if(.., |word| !self.absolute_paths(word).iter().any(|place| place.exists()));
            let glob = |word: &Value| {
                let left_out = excluded(word);
                let name =
                    word.spelled().rsplit('/').next().map(str::to_owned).filter(|name| name.contains('*'));
                left_out.map(|path| format!("!{path}")).or(name)
            };
            search.files.globs = pathspecs.filter_map(glob).collect();
            search.files.globs.retain(|glob| named.is_empty() || glob.starts_with('!'));
        }
        let is_from_top =
            searcher == Searcher::Git && call.arguments().iter().any(|word| word.starts_with(":/"));
        let here = Value::from(if is_from_top {
            self.classifier.context.workspace.to_string_lossy()
        } else {
            ".".into()
        });
        for cwd in self.state.cwds.clone() {
            search.cwd = cwd;
            for word in named.iter().copied().chain((named.is_empty() && is_recursive).then_some(&here)) {
                for path in self.searched(word).iter().filter(|path| is_recursive || !path.is_dir()) {
                    if only_names {
                        self.listed_secrets.extend(search.hits(self.classifier, path).unwrap_or_default());
                    } else {
                        let findings = search.findings(self.classifier, path);
                        findings.into_iter().for_each(|finding| self.note(finding.at(call.whole_span())));
                    }
                }
            }
        }
    }

    /// Keeps the workspace's secret files whose names it prints, for what reads that list.
    pub(super) fn list_files(&mut self, listing: Listing, operands: &[Argument]) {
        let (classifier, here) = (self.classifier, Value::from("."));
        let named = Vec::from_iter(with_role(operands, Role::Look));
        for word in named.iter().copied().chain(named.is_empty().then_some(&here)) {
            // git matches a pattern at any depth.
            let glob = Some(word.spelled()).filter(|glob| glob.contains('*') && !glob.contains('/'));
            let roots = self.absolute_paths(if glob.is_some() { "." } else { word });
            for root in roots
                .iter()
                .map(|root| without_dots(root))
                .filter(|root| root.starts_with(&classifier.context.workspace))
            {
                let mut files = classifier.secrets_below(&root).unwrap_or_default();
                let name =
                    |file: &PathBuf| file.file_name().unwrap_or_default().to_string_lossy().into_owned();
                files.retain(|file| glob.as_ref().is_none_or(|glob| fast_glob::glob_match(glob, name(file))));
                let repository = Repository::around(&root, classifier.git.as_ref());
                let tracking = || repository.iter().flat_map(|own| own.tracking(&files)).collect::<Vec<_>>();
                let mut tracking = matches!(listing, Listing::Tracked | Listing::Unignored)
                    .then(tracking)
                    .into_iter()
                    .flatten();
                let is_listed = |file: &&PathBuf| match (listing, tracking.next()) {
                    (Listing::Visible, _) if name(file).starts_with('.') => false,
                    (Listing::Visible | Listing::Folder, _) => file.parent() == Some(&root),
                    (Listing::Tracked, Some(Tracking::Untracked)) | (_, Some(Tracking::Ignored)) => false,
                    _ => !file.iter().any(|part| part == ".git"),
                };
                self.listed_secrets.extend(files.iter().filter(is_listed).cloned());
            }
        }
    }

    /// What an operand stands for. A secret file that is named asks by its name.
    fn searched(&mut self, word: &Value) -> Vec<PathBuf> {
        if word.contains(NAME) {
            return self.listed_secrets.clone();
        } else if word.is_unknown() || self.classifier.is_secret(word) {
            return Vec::new();
        }
        let places = self.absolute_paths(word);
        let mut expand =
            |place: &PathBuf| disk::expand(&place.to_string_lossy().into(), &mut self.entries_left);
        if word.is_glob() { places.iter().filter_map(&mut expand).flatten().collect() } else { places }
    }
}
