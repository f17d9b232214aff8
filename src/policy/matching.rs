//! Whether a rule's pattern matches a finding. To allow, a pattern must fit closely; to ask or to
//! deny, it is enough that it may be meant.

use std::path::Path;

use super::{
    ActionContext,
    finding::{Cause, Finding, Network, Target},
    value::Value,
};
use crate::{
    config::shorten_home,
    model::{Class, Pattern, Wildcard},
};

/// A wildcard never adds risk: what makes a finding risky must be spelled out in the pattern.
pub fn allows(pattern: &Pattern, finding: &Finding, context: &ActionContext) -> bool {
    let spells = |glob: &str, path: &Path| forms(path, context).any(|form| escape(&form) == glob);
    let matches =
        |glob: &str, path: &Path| spells(glob, path) || !finding.guarded && holds(glob, path, context);
    match (pattern, &finding.cause, &finding.target) {
        (Pattern::Command(words), Some(cause), _) => {
            cause.starts.iter().any(|&start| fits(words, start, cause, finding, context))
        }
        (Pattern::Read(glob), _, Some(Target::Read(path)))
        | (Pattern::Edit(glob), _, Some(Target::Read(path) | Target::Edit(path))) => matches(glob, path),
        (Pattern::Edit(glob), _, Some(Target::Delete(path))) if finding.concern.class < Class::Risky => {
            matches(glob, path)
        }
        (Pattern::Net(host), _, Some(Target::Net(destination))) => host.allows(destination),
        (Pattern::Net(host), ..) => matches!(&finding.network, Network::Fetch(from) if host.allows(from)),
        (Pattern::Web(host), _, None) => {
            matches!(&finding.network, Network::Fetch(from) if from.scope().is_none() && host.matches(&from.host))
        }
        _ => names(pattern, finding),
    }
}

pub fn catches(pattern: &Pattern, finding: &Finding, context: &ActionContext) -> bool {
    match (pattern, &finding.cause, &finding.target) {
        (Pattern::Command(words), Some(cause), _) => {
            resembles(words, cause, context) || is_handed_on(words, cause, finding)
        }
        (Pattern::Read(glob), _, Some(Target::Read(path) | Target::Edit(path)))
        | (Pattern::Edit(glob), _, Some(Target::Edit(path) | Target::Delete(path))) => {
            // A rule about all in a folder is about the folder too, and the other way round.
            let folder = glob.strip_suffix("/*").unwrap_or(glob);
            let is_named = |path: &Path| {
                let name =
                    path.file_name().filter(|_| !glob.contains('/') && !context.workspace.starts_with(path));
                holds(folder, path, context)
                    || name.is_some_and(|name| fast_glob::glob_match(glob, name.as_encoded_bytes()))
            };
            let takes_along = matches!(finding.target, Some(Target::Delete(_)))
                && (*path == context.workspace
                    || forms(path, context).any(|form| Path::new(glob).starts_with(form)));
            takes_along || path.ancestors().any(is_named)
        }
        (Pattern::Net(host), _, Some(Target::Net(destination))) => host.catches(destination),
        // The broker's connection is not the session's, so it is judged here.
        (Pattern::Net(host), ..) if !finding.pushes.is_empty() => {
            matches!(&finding.network, Network::Remote(all) if all.iter().any(|remote| host.catches(remote)))
        }
        _ => names(pattern, finding),
    }
}

fn names(pattern: &Pattern, finding: &Finding) -> bool {
    match (pattern, &finding.target) {
        (Pattern::Web(wanted), Some(Target::Web(name)))
        | (Pattern::Mcp(wanted), Some(Target::Mcp(name)))
        | (Pattern::Tool(wanted), Some(Target::Tool(name))) => wanted.matches(name),
        _ => false,
    }
}

/// The ways to write a path in a rule, the shortest first.
pub fn forms(path: &Path, context: &ActionContext) -> impl Iterator<Item = String> {
    let inside = path.strip_prefix(&context.workspace).ok().map(|inside| inside.display().to_string());
    let inside = inside.filter(|inside| !inside.is_empty());
    inside.into_iter().chain([shorten_home(path, context.home.as_deref()), path.display().to_string()])
}

pub fn escape(path: &str) -> String {
    Value::from(path).as_glob()
}

/// A relative glob stays in the workspace, however many stars it has.
fn holds(glob: &str, path: &Path, context: &ActionContext) -> bool {
    let anchor = |text: &str| text.chars().next().filter(|first| matches!(first, '/' | '~'));
    let folder = glob.strip_suffix("/**").unwrap_or(glob);
    let is_all = glob == "**" && path == context.workspace;
    is_all
        || forms(path, context).any(|form| {
            anchor(&form) == anchor(glob)
                && (fast_glob::glob_match(glob, &form) || fast_glob::glob_match(folder, &form))
        })
}

fn word_matches(wanted: &Wildcard, word: &Value, context: &ActionContext) -> bool {
    let spelled = word.spelled();
    wanted.matches(&spelled) || wanted.matches(&shorten_home(Path::new(&spelled), context.home.as_deref()))
}

/// Whether the pattern matches the command word for word from `start`. A final star takes any number of words.
fn fits(
    pattern: &[Wildcard],
    start: usize,
    cause: &Cause,
    finding: &Finding,
    context: &ActionContext,
) -> bool {
    let line = &cause.line[start..];
    let (pattern, open) = match pattern.split_last() {
        Some((last, before)) if last.is_anything() => (before, true),
        _ => (pattern, false),
    };
    let is_spelled = |&index: &usize| {
        let wanted = index.checked_sub(start).and_then(|index| pattern.get(index));
        let word = &cause.line[index];
        wanted.is_some_and(|wanted| {
            let is_narrow =
                !finding.guarded && !wanted.is_anything() && !word.contains("..") && !word.starts_with('-');
            !word.is_unknown() && (wanted.literal().is_some() || is_narrow)
        })
    };
    (line.len() == pattern.len() || open && line.len() > pattern.len())
        && pattern.iter().zip(line).all(|(wanted, word)| word_matches(wanted, word, context))
        && (finding.concern.class < Class::Risky || cause.words.iter().all(is_spelled))
}

/// Whether the command has the pattern's program and subcommands in order, and its other words anywhere after.
fn resembles(pattern: &[Wildcard], cause: &Cause, context: &ActionContext) -> bool {
    let is_option = |wanted: &&Wildcard| wanted.literal().is_some_and(|word| word.starts_with('-'));
    let Some((&first, subcommands)) = cause.command.split_first() else { return false };
    let (program, arguments) = (&cause.line[first], &cause.line[first + 1..]);
    let is_program =
        |wanted: &Wildcard| word_matches(wanted, program, context) || names_program(wanted, program);
    let leading = pattern[1..].iter().take_while(|wanted| !is_option(wanted));
    let leading = leading.filter(|wanted| !wanted.literal().is_some_and(|word| word.starts_with('+')));
    let synonyms: Vec<_> = cause.synonyms.iter().map(Value::from).collect();
    let arguments = [arguments, &synonyms].concat();
    let is_among = |wanted: &Wildcard| {
        let letters = wanted.literal().and_then(short_options);
        let has_letter = |letter| {
            arguments.iter().any(|word| short_options(word).is_some_and(|given| given.contains(letter)))
        };
        wanted.is_anything()
            || letters.is_some_and(|letters| letters.chars().all(has_letter))
            || arguments.iter().any(|word| {
                word_matches(wanted, word, context)
                    || is_meant(wanted, word)
                    || word
                        .split_once('=')
                        .is_some_and(|(option, _)| option.starts_with('-') && wanted.matches(option))
            })
    };
    is_program(&pattern[0])
        && leading.zip(subcommands).all(|(wanted, &index)| {
            [&cause.line[index]].into_iter().chain(&synonyms).any(|word| is_meant(wanted, word))
        })
        && pattern[1..].iter().all(is_among)
}

/// Claude Code writes `git push:*` for `git push *`.
fn is_meant(wanted: &Wildcard, word: &str) -> bool {
    wanted.matches(word) || wanted.matches(&format!("{word}:"))
}

/// Whether `wanted` names the program, in whichever folder and of whichever version.
fn names_program(wanted: &Wildcard, program: &str) -> bool {
    fn name(path: &str) -> &str {
        path.rsplit('/').next().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
    }
    is_meant(wanted, name(program)) || wanted.literal().map(name) == Some(name(program))
}

/// Whether the pattern names a script that an interpreter is given, or words that a risky program may run.
fn is_handed_on(pattern: &[Wildcard], cause: &Cause, finding: &Finding) -> bool {
    let pattern =
        pattern.split_last().filter(|(last, _)| last.is_anything()).map_or(pattern, |(_, before)| before);
    let may_run = |start: &usize| match finding.concern.class {
        Class::Read => false,
        Class::Write => {
            finding.target.is_none() && cause.words.contains(start) && cause.line[*start].contains('.')
        }
        Class::Risky => pattern.len() > 1 || cause.line[*start].contains('.') && finding.target.is_none(),
    };
    (cause.command[0] + 1..cause.line.len()).filter(may_run).any(|start| {
        let rest = cause.line.get(start + 1..start + pattern.len().max(1));
        pattern.first().is_some_and(|first| names_program(first, &cause.line[start]))
            && rest
                .is_some_and(|rest| pattern[1..].iter().zip(rest).all(|(wanted, word)| wanted.matches(word)))
    })
}

fn short_options(word: &str) -> Option<&str> {
    word.strip_prefix('-')
        .filter(|letters| !letters.is_empty() && letters.chars().all(|c| c.is_ascii_alphabetic()))
}
