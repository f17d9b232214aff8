//! What is known about programs, paths and inline code: the files of `registry/` that the policy
//! judges by. `docs/classifier.md` explains their keys.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use anyhow::Result;
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;
use toml::Spanned;

use super::{Paths, assets::Folder};
use crate::model::Class;

/// What a program does with an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// An option without a value.
    Flag,
    /// An option whose value, if it has one, is attached.
    Suffix,
    /// An option that takes two texts.
    Pair,
    /// An option that is risky in itself.
    Danger,
    /// A `key=value` that must be among the harmless settings.
    Setting,
    Text,
    /// A path, of which only names and sizes are seen.
    Look,
    Read,
    Write,
    /// Reads and writes.
    Edit,
    /// May or may not be a path, and may be read or written.
    Any,
    Delete,
    DeleteTree,
    /// The file that a new link points to.
    Link,
    /// The folder in which the program works.
    Folder,
    /// Must not be the name of a file.
    Branch,
    Variable,
    /// A web address, with or without its scheme.
    Address,
    /// A make target, a package's script or the like, judged by its name.
    Target,
    /// Text in the program's language.
    Code,
    /// A file of such text.
    CodeFile,
    /// Text for a shell.
    Shell,
    /// With all that follows: a file of code and its arguments.
    Script,
    /// With all that follows: a program and its arguments.
    Command,
    /// The same, but one that is not known is the project's own.
    Module,
    /// The same, but one that is not known is the project's own only if it is installed there.
    Package,
    /// The same, but one that is no known package is a script of the project's.
    Task,
}

impl Role {
    pub fn takes_rest(self) -> bool {
        matches!(self, Self::Script | Self::Command | Self::Module | Self::Package | Self::Task)
    }
}

/// A list written as one string, with spaces.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String", bound = "T: std::str::FromStr")]
pub struct Words<T = String>(pub Vec<T>);

impl<T> Default for Words<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: std::str::FromStr> TryFrom<String> for Words<T> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let word = |word: &str| word.parse().map_err(|_| format!("there is no role {word:?}"));
        text.split_whitespace().map(word).collect::<Result<_, _>>().map(Self)
    }
}

/// A regular expression, checked when it is read and compiled when it is first used.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Expression(String, OnceLock<Regex>);

impl TryFrom<String> for Expression {
    type Error = regex_syntax::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(&text)?;
        Ok(Self(text, OnceLock::new()))
    }
}

impl Expression {
    pub fn regex(&self) -> &Regex {
        self.1.get_or_init(|| RegexBuilder::new(&self.0).unicode(false).build().expect("it was checked"))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.regex().is_match(text.as_bytes())
    }
}

/// Whose options a program that searches text has.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Searcher {
    Grep,
    Ripgrep,
    Git,
    Ack,
    Diff,
}

/// The files that a git command reaches without naming them. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sweep {
    Nothing,
    /// Only these, which no later one takes in.
    Staged,
    Modified,
    Untracked,
    Ignored,
}

/// The files whose names a program prints.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Listing {
    /// Those right in a folder, but for hidden ones.
    Visible,
    Folder,
    Tracked,
    /// All below a folder that git does not ignore.
    Unignored,
    All,
}

/// What a git command does with a remote.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transfer {
    Fetch,
    Push,
    /// A push that forces or deletes.
    Overwrite,
}

pub type Options = BTreeMap<Role, Words>;

/// A program or one of its subcommands, or within `when`, a case of it.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Entry {
    read: Option<String>,
    write: Option<String>,
    risky: Option<String>,
    /// Risky, and a write inside a sandbox.
    contained: Option<String>,
    /// Risky, and judged like a program that is not known.
    unknown: Option<String>,
    pub operands: Words<Role>,
    pub last: Option<Role>,
    pub prints: Option<String>,
    pub examples: Vec<String>,
    /// What a sandbox keeps from it, by its name in `registry/sandbox.toml`.
    pub needs: Option<String>,
    /// The same, in a repository that has a remote over SSH.
    pub needs_over_ssh: Option<String>,
    pub discards: Option<crate::model::Discards>,
    /// It writes no file in the workspace but those that it names.
    pub spares_files: bool,
    pub sweeps: Option<Sweep>,
    pub lists: Option<Listing>,
    pub transfers: Option<Transfer>,
    pub searches: Option<Searcher>,
    /// It prints git's settings, or the addresses of remotes.
    pub prints_settings: bool,
    /// Though it is risky, "always" leaves its rule open after the subcommand.
    pub routine: bool,
    /// With no other options than these, it only fetches its addresses.
    pub fetching: Words,

    pub options: Options,
    /// Options that count only before a subcommand.
    pub before: Options,
    /// Options that take the place of the first operand.
    pub instead: Words,
    /// Its long options have one dash, so short ones cannot be joined.
    pub single_dash: bool,
    /// `npx` and the like may run it, since projects have it among their own tools.
    pub package: bool,
    pub language: Option<String>,
    /// Arguments that, alone, only print a version.
    pub version: Words,
    /// Short names of subcommands.
    pub aliases: BTreeMap<String, String>,
    /// Operands to pass over before a subcommand.
    pub skips: Option<Expression>,
    pub when: Vec<Entry>,

    pub flag: Words,
    pub without: Words,
    pub only: Option<Words>,
    pub operand: Option<Expression>,
    pub every: Option<Expression>,
    pub value: Option<OptionValue>,
    pub least: usize,
    pub most: Option<usize>,
}

/// One of these options is given, and each of their values matches.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OptionValue {
    pub of: Words,
    pub matches: Expression,
}

impl Entry {
    pub fn is_risky(&self, sandboxed: bool) -> bool {
        self.judgement(sandboxed).is_some_and(|(class, _)| class == Class::Risky)
    }

    pub fn is_unknown(&self) -> bool {
        self.unknown.is_some()
    }

    pub fn judgement(&self, sandboxed: bool) -> Option<(Class, &str)> {
        let contained = if sandboxed { Class::Write } else { Class::Risky };
        [
            (Class::Risky, &self.risky),
            (Class::Risky, &self.unknown),
            (contained, &self.contained),
            (Class::Write, &self.write),
            (Class::Read, &self.read),
        ]
        .into_iter()
        .find_map(|(class, reason)| Some((class, reason.as_deref()?)))
    }
}

/// The lists of `registry/risk.toml`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListName {
    SecretFiles,
    Settings,
    RunsLater,
    Readable,
    Toolchains,
    AgentNotes,
    BuildOutput,
    Rebuildable,
    RebuildableMarks,
    RebuildableBeside,
    SecretVariables,
    HarmlessVariables,
    DangerousVariables,
    FolderVariables,
    RiskyNames,
    RiskySubcommands,
    SourcePaths,
    HarmlessSettings,
    DocumentationHosts,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct List {
    globs: Vec<Words>,
    except: Vec<Words>,
    pub examples: Vec<String>,
    pub counterexamples: Vec<String>,
}

impl List {
    /// A glob without a slash is matched against the last part of a path.
    pub fn holds(&self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path);
        let any = |globs: &[Words]| {
            let matches =
                |glob: &String| fast_glob::glob_match(glob, if glob.contains('/') { path } else { name });
            globs.iter().flat_map(|words| &words.0).any(matches)
        };
        any(&self.globs) && !any(&self.except)
    }
}

/// How to tell that inline code is more than visibly harmless.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Language {
    pub endings: Words,
    /// Taken out before the signs are looked for.
    pub harmless: Option<Expression>,
    /// Shows that the code opens files, so that its strings may be paths.
    pub files: Option<Expression>,
    /// Reads one variable, whose name is its group. That is judged by its name, and taken out.
    pub variable: Option<Expression>,
    pub signs: Vec<Sign>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    pub matches: Expression,
    /// It counts in what is otherwise harmless too.
    #[serde(default)]
    pub anywhere: bool,
    /// It uses the network, which is harmless if all its addresses are the session's own.
    #[serde(default)]
    pub connects: bool,
    pub risky: String,
    #[cfg_attr(not(test), expect(dead_code, reason = "only a test checks them"))]
    pub examples: Vec<String>,
}

#[derive(Default)]
pub struct Knowledge {
    /// By their words, like `git stash drop`.
    pub programs: HashMap<String, Arc<Entry>>,
    /// The words of those that have subcommands.
    pub parents: HashSet<String>,
    pub lists: HashMap<ListName, List>,
    pub languages: BTreeMap<String, Language>,
}

impl Knowledge {
    pub fn load(paths: &Paths) -> Result<Arc<Self>> {
        static BUILT_IN: OnceLock<Arc<Knowledge>> = OnceLock::new();
        Self::shared(paths, &BUILT_IN, Self::read)
    }

    /// Without programs and languages, which take most of the time.
    pub fn only_lists(paths: &Paths) -> Result<Arc<Self>> {
        static BUILT_IN: OnceLock<Arc<Knowledge>> = OnceLock::new();
        Self::shared(paths, &BUILT_IN, Self::read_lists)
    }

    /// What is built in is read once; only a user's own files are read afresh.
    fn shared(
        paths: &Paths,
        built_in: &OnceLock<Arc<Self>>,
        read: fn(&Paths) -> Result<Self>,
    ) -> Result<Arc<Self>> {
        let registry = paths.config.join("registry");
        if ["commands", "risk.toml", "languages.toml"].iter().any(|own| registry.join(own).exists()) {
            return read(paths).map(Arc::new);
        }
        match built_in.get() {
            Some(known) => Ok(known.clone()),
            None => read(paths).map(|known| built_in.get_or_init(|| Arc::new(known)).clone()),
        }
    }

    fn read_lists(paths: &Paths) -> Result<Self> {
        let mut known = Self::default();
        for file in Folder::Registry.layers(paths, "risk")? {
            for (name, more) in file.parse::<HashMap<ListName, List>>()? {
                let list = known.lists.entry(name).or_default();
                list.globs.extend(more.globs);
                list.except.extend(more.except);
                list.examples.extend(more.examples);
                list.counterexamples.extend(more.counterexamples);
            }
        }
        Ok(known)
    }

    fn read(paths: &Paths) -> Result<Self> {
        let mut known = Self::read_lists(paths)?;
        let mut files = Vec::new();
        for name in Folder::Commands.names(paths) {
            files.extend(Folder::Commands.layers(paths, &name)?);
        }
        files.sort_by_key(|file| !file.is_built_in());
        for file in files {
            for (key, entry) in file.parse::<BTreeMap<Spanned<String>, Entry>>()? {
                if entry.judgement(false).is_none() {
                    return Err(file.error_at(
                        key.span(),
                        "give a reason as `read`, `write`, `risky`, `contained` or `unknown`",
                    ));
                }
                known.add(key.get_ref(), Arc::new(entry));
            }
        }
        for file in Folder::Registry.layers(paths, "languages")? {
            known.languages.extend(file.parse::<BTreeMap<String, Language>>()?);
        }
        Ok(known)
    }

    fn add(&mut self, key: &str, entry: Arc<Entry>) {
        for words in spellings(key) {
            let parents = words.match_indices(' ').map(|(end, _)| words[..end].to_owned());
            self.parents.extend(parents);
            self.programs.insert(words, entry.clone());
        }
    }

    pub fn holds(&self, list: ListName, path: &str) -> bool {
        self.lists.get(&list).is_some_and(|list| list.holds(path))
    }
}

/// `npm|pnpm run` stands for `npm run` and `pnpm run`.
fn spellings(key: &str) -> Vec<String> {
    key.split_whitespace().fold(vec![String::new()], |starts, choices| {
        let extend = |start: &String| {
            choices
                .split('|')
                .map(|word| format!("{start} {word}").trim_start().to_owned())
                .collect::<Vec<_>>()
        };
        starts.iter().flat_map(extend).collect()
    })
}
