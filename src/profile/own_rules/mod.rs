//! Reads the rules that an agent has in its own settings, and puts them in Pilothouse's terms.

mod permissions;
mod prefix_rules;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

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

    /// Whether the agent has allow rules of its own. A rule that cannot be read counts as one.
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
                    // A restriction that cannot be read becomes a question about its whole program, which is safe.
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
        RuleFormat::Permissions => permissions::parse(text),
        RuleFormat::PrefixRules => Ok(prefix_rules::parse(text)),
    }
}

#[cfg(test)]
fn shown(found: Found) -> Vec<String> {
    let lines = |(_, rules): (String, Result<Vec<(Effect, Pattern)>>)| match rules {
        Ok(rules) => rules.iter().map(|(effect, pattern)| format!("{effect} {pattern}")).collect(),
        Err(_) => vec!["skipped".to_owned()],
    };
    found.into_iter().flat_map(lines).collect()
}
