//! Reads the rules that an agent has in its own settings, and puts them in Pilothouse's terms.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result, bail, ensure};
use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;

use super::Profile;
use crate::{
    config::RuleFormat,
    model::{Effect, Pattern, Rule, Scope, Wildcard, limits, text},
    protocol::{Offered, OwnRules},
    workspace::{self, Place},
};

const WHOLE_FILE: &str = "the whole file";

/// Each rule as it is written, and what it comes to.
type Found = Vec<(String, Result<Vec<(Effect, Pattern)>>)>;

impl Profile {
    /// Each file of rules, with what it holds: the user's, and those of the repositories in `places`.
    fn rule_files(&self, places: &[&Place]) -> Vec<(PathBuf, Scope, Found)> {
        let Some(spec) = &self.spec.own_rules else { return Vec::new() };
        let user = spec.user.iter().find_map(|path| self.expand(path)).map(|path| (path, Scope::Global));
        let project = places.iter().flat_map(|place| {
            let files =
                place.folders().flat_map(|folder| spec.project.iter().map(move |file| folder.join(file)));
            files.map(|path| (path, Scope::Project(place.workspace.clone())))
        });
        let mut all = Vec::new();
        for (path, scope) in user.into_iter().chain(project) {
            let mut files: Vec<_> = match path.read_dir() {
                Ok(entries) => entries
                    .flatten()
                    .map(|entry| entry.path())
                    .filter(|path| path.extension().is_some_and(|ending| ending == "rules"))
                    .collect(),
                Err(_) => Vec::from_iter(path.exists().then_some(path)),
            };
            files.sort();
            for source in files {
                let found =
                    read(&source, spec.format).unwrap_or_else(|error| vec![(WHOLE_FILE.into(), Err(error))]);
                all.push((source, scope.clone(), found));
            }
        }
        all
    }

    /// A repository's rules count only if it is trusted. Ask and deny rules come along, since
    /// without them the allow rules would reach further than they did.
    pub fn own_rules(&self, trusted: Option<&Place>, own: &mut OwnRules) {
        for (source, scope, found) in self.rule_files(trusted.as_slice()) {
            for (written, rules) in found {
                let rules = rules.unwrap_or_else(|error| {
                    own.skipped.push(skipped(&source, &written, &error));
                    Vec::new()
                });
                for (effect, pattern) in rules {
                    let rule = Rule { effect, pattern, scope: scope.clone() };
                    if own.offered.iter().all(|known| known.rule != rule) {
                        own.offered.push(Offered { rule, source: source.clone() });
                    }
                }
            }
        }
    }

    /// One that cannot be read counts too.
    pub fn has_allow_rules(&self, trusted: Option<&Place>, with_users: bool) -> bool {
        let files = self.rule_files(trusted.as_slice()).into_iter();
        let mut rules =
            files.filter(|(_, scope, _)| with_users || *scope != Scope::Global).flat_map(|(.., found)| found);
        rules.any(|(_, read)| !read.is_ok_and(|read| read.iter().all(|(effect, _)| *effect != Effect::Allow)))
    }

    /// The repositories' deny rules for Claude Code, as its command line takes them. Some reach what never comes to
    /// Pilothouse, such as a file that a prompt names.
    pub fn denied_by_project(&self, places: &[&Place]) -> Vec<String> {
        let mut denied = BTreeSet::new();
        for (source, _, found) in
            self.rule_files(places).into_iter().filter(|(_, scope, _)| *scope != Scope::Global)
        {
            let root = source.ancestors().nth(2).unwrap_or(&source).display();
            for rule in found.iter().filter_map(|(written, _)| written.strip_prefix("deny ")) {
                // One slash starts at the folder of its settings, and two at the root.
                let in_project =
                    rule.split_once("(/").filter(|(tool, path)| *tool != "Bash" && !path.starts_with('/'));
                denied.insert(
                    in_project.map_or(rule.to_owned(), |(tool, path)| format!("{tool}(/{root}/{path}")),
                );
            }
        }
        denied.into_iter().collect()
    }

    /// The rules that only restrict, which need no trust. With a sentence for each that cannot be upheld.
    pub fn prohibitions(&self, places: &[&Place]) -> (Vec<Rule>, Vec<String>) {
        let (mut rules, mut lost) = (Vec::new(), Vec::new());
        for (source, scope, found) in self.rule_files(places) {
            for (written, read) in found {
                // Claude Code itself upholds its deny rules.
                let restricts = ["ask ", WHOLE_FILE].iter().any(|start| written.starts_with(start));
                let is_codexs = written.starts_with("prefix_rule")
                    && ["forbidden", "prompt"].iter().any(|word| written.contains(word));
                match read {
                    Ok(read) => {
                        let restricting = read.into_iter().filter(|(effect, _)| *effect != Effect::Allow);
                        rules.extend(restricting.map(|(effect, pattern)| Rule {
                            effect,
                            pattern,
                            scope: scope.clone(),
                        }));
                    }
                    // To ask more often loses nothing.
                    Err(_) if is_codexs => {
                        let first = written.split_once(r#"[""#).and_then(|(_, rest)| rest.split_once('"'));
                        let words = first
                            .map(|(word, _)| Wildcard::exactly(word))
                            .into_iter()
                            .chain([Wildcard::anything()]);
                        rules.push(Rule {
                            effect: Effect::Ask,
                            pattern: Pattern::Command(words.collect()),
                            scope: scope.clone(),
                        });
                    }
                    Err(error) => lost.extend(restricts.then(|| skipped(&source, &written, &error))),
                }
            }
        }
        (rules, lost)
    }
}

fn skipped(source: &Path, written: &str, error: &anyhow::Error) -> String {
    format!("{}: {}: {error:#}", source.display(), text::one_line(written, 80))
}

fn read(path: &Path, format: RuleFormat) -> Result<Found> {
    let text =
        String::from_utf8(workspace::read_start(path, limits::SETTINGS)?).context("it is not UTF-8 text")?;
    let text = text.trim_start_matches('\u{feff}');
    match format {
        RuleFormat::Permissions if text.trim().is_empty() => Ok(Vec::new()),
        RuleFormat::Permissions => permissions(text),
        RuleFormat::PrefixRules => Ok(prefix_rules(text)),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    permissions: Permissions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
}

fn permissions(text: &str) -> Result<Found> {
    let Permissions { allow, ask, deny } = serde_json::from_str::<Settings>(text)?.permissions;
    let lists = [(Effect::Allow, allow), (Effect::Ask, ask), (Effect::Deny, deny)];
    let all =
        lists.into_iter().flat_map(|(effect, list)| list.into_iter().map(move |written| (effect, written)));
    Ok(all
        .map(|(effect, written)| {
            (
                format!("{effect} {written}"),
                permission(written.trim(), effect).map(|pattern| vec![(effect, pattern)]),
            )
        })
        .collect())
}

/// `Bash(npm run test:*)`, `Read(~/notes/**)`, `WebFetch(domain:docs.rs)`, `mcp__server__tool`.
fn permission(written: &str, effect: Effect) -> Result<Pattern> {
    let (tool, inside) =
        written.strip_suffix(')').and_then(|rest| rest.split_once('(')).unwrap_or((written, "*"));
    // `//` starts at the root, and a single slash at the project.
    let glob = || if inside == "*" { "**" } else { inside.strip_prefix('/').unwrap_or(inside) };
    let is_command = tool == "Bash";
    let pattern: Pattern = match tool {
        "Bash" if inside == "*" && effect == Effect::Allow => {
            bail!("it allows every command; normal mode is the nearest")
        }
        "Bash" => inside.strip_suffix(":*").map_or_else(|| inside.to_owned(), |start| format!("{start} *")),
        "Read" | "Grep" | "Glob" => format!("read: {}", glob()),
        "Edit" | "Write" | "MultiEdit" | "NotebookEdit" => format!("edit: {}", glob()),
        "WebFetch" => format!("web: {}", inside.trim_start_matches("domain:")),
        "WebSearch" => "web: search".to_owned(),
        _ => match tool.strip_prefix("mcp__").map(|rest| rest.split_once("__").unwrap_or((rest, "*"))) {
            Some((server, tool)) => format!("mcp: {server}.{tool}"),
            None if !tool.chars().all(char::is_alphanumeric) => bail!("it names no tool"),
            // To ask more often loses nothing.
            None if inside == "*" || effect == Effect::Ask => format!("tool: {tool}"),
            None => bail!("a rule for a tool cannot depend on its arguments"),
        },
    }
    .parse()?;
    ensure!(is_command == matches!(pattern, Pattern::Command(_)), "it names no command");
    Ok(pattern)
}

/// A string, a comment, a name, or any other single character, of Starlark.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|#[^\n]*|\w+|\S"#;
    RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is valid")
});

#[derive(Deserialize)]
#[serde(untagged)]
enum Word {
    One(String),
    AnyOf(Vec<String>),
}

/// Of one rule with alternatives.
const MOST_PATTERNS: usize = 64;

/// `prefix_rule(pattern = ["git", ["status", "diff"]], decision = "allow")`, with literal values only.
fn prefix_rules(text: &str) -> Found {
    let tokens = TOKEN.find_iter(text.as_bytes()).map(|token| String::from_utf8_lossy(token.as_bytes()));
    let tokens: Vec<_> = tokens.filter(|token| !token.starts_with('#')).collect();
    let calls = tokens.split(|token| token == "prefix_rule").skip(1);
    let calls = calls
        .map(|call| call.iter().map(|token| &**token).take_while(|token| *token != ")").collect::<Vec<_>>());
    calls.map(|call| (format!("prefix_rule{})", call.concat()), prefix_rule(&call))).collect()
}

fn prefix_rule(call: &[&str]) -> Result<Vec<(Effect, Pattern)>> {
    // The value of a keyword, as JSON.
    let value = |keyword: &str| {
        let rest = &call[call.windows(2).position(|pair| pair == [keyword, "="])? + 2..];
        let end =
            rest.iter().position(|token| *token == "=").map_or(rest.len(), |next| next.saturating_sub(1));
        let json = |(index, token): (usize, &&str)| match token
            .strip_prefix('\'')
            .and_then(|rest| rest.strip_suffix('\''))
        {
            Some(text) => format!("\"{}\"", text.replace("\\'", "'").replace('"', "\\\"")),
            None if *token == "," && (index + 1 == end || rest[index + 1] == "]") => String::new(),
            None => (*token).to_owned(),
        };
        Some(rest[..end].iter().enumerate().map(json).collect::<String>())
    };
    let words = value("pattern").and_then(|json| serde_json::from_str::<Vec<Word>>(&json).ok());
    let words =
        words.filter(|words| !words.is_empty()).context("its pattern is not a plain list of words")?;
    let effect = match value("decision").as_deref() {
        None | Some("\"allow\"") => Effect::Allow,
        Some("\"prompt\"") => Effect::Ask,
        Some("\"forbidden\"") => Effect::Deny,
        Some(other) => bail!("{other} is no decision"),
    };
    // Codex saves a whole script like this. Here a rule is about the command inside.
    if let [Word::One(shell), Word::One(flag), Word::One(script)] = words.as_slice()
        && shell.ends_with("sh")
        && matches!(flag.as_str(), "-c" | "-lc")
    {
        ensure!(!script.contains('*'), "its star would become a wildcard");
        return Ok(vec![(effect, script.parse()?)]);
    }
    let mut lines = vec![Vec::new()];
    for word in words {
        let choices = match word {
            Word::One(word) => vec![word],
            Word::AnyOf(words) => words,
        };
        ensure!(lines.len() * choices.len() <= MOST_PATTERNS, "it has over {MOST_PATTERNS} combinations");
        let extend = |line: &Vec<Wildcard>| {
            choices.iter().map(|word| [&line[..], &[Wildcard::exactly(word)]].concat()).collect::<Vec<_>>()
        };
        lines = lines.iter().flat_map(extend).collect();
    }
    let open = |line: Vec<Wildcard>| Pattern::Command([line, vec![Wildcard::anything()]].concat());
    // Read back as it would be saved, which refuses what cannot be written as a rule.
    lines.into_iter().map(|line| Ok((effect, open(line).to_string().parse()?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(found: Found) -> Vec<String> {
        let lines = |(_, rules): (String, Result<Vec<(Effect, Pattern)>>)| match rules {
            Ok(rules) => rules.iter().map(|(effect, pattern)| format!("{effect} {pattern}")).collect(),
            Err(_) => vec!["skipped".to_owned()],
        };
        found.into_iter().flat_map(lines).collect()
    }

    #[test]
    fn claude_codes_permissions_keep_their_meaning() {
        let allow = [
            "Bash(npm run test:*)",
            "Bash(git commit *)",
            "Bash",
            "Bash(a && b)",
            "Read(//etc/hosts)",
            "Edit(/src/**)",
            "WebFetch(domain:docs.rs)",
            "mcp__db",
            "Skill(x)",
        ];
        let settings =
            serde_json::json!({"permissions": {"allow": allow, "deny": ["Read(./.env)"]}, "model": "x"});
        assert_eq!(
            shown(permissions(&settings.to_string()).unwrap()),
            [
                "allow npm run test *",
                "allow git commit *",
                "skipped",
                "skipped",
                "allow read: /etc/hosts",
                "allow edit: src/**",
                "allow web: docs.rs",
                "allow mcp: db.*",
                "skipped",
                "deny read: .env"
            ]
        );
    }

    #[test]
    fn codexs_prefix_rules_keep_their_meaning() {
        let text = "# prefix_rule(pattern=[\"rm\"])\nprefix_rule(pattern=[\"git\", [\"add\", 'commit',]], justification=\"ok :)\")\r\n\
            prefix_rule(\n  decision = 'forbidden', # never\n  pattern = [\"rm\", \"*\"],\n)\nprefix_rule(pattern=WORDS)";
        assert_eq!(
            shown(prefix_rules(text)),
            ["allow git add *", "allow git commit *", "deny rm '*' *", "skipped"]
        );
    }
}
