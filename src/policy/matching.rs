//! Whether a rule's pattern matches a finding. To allow, a pattern must fit closely; to ask or to
//! deny, it is enough that it may be meant.

use std::path::Path;

use super::{
    Ground,
    finding::{Cause, Finding, Target},
    value::Value,
};
use crate::{
    config::shorten_home,
    model::{Class, Pattern, Wildcard},
};

/// A wildcard never adds risk: what makes a finding risky must be spelled out in the pattern.
pub fn allows(pattern: &Pattern, finding: &Finding, ground: &Ground) -> bool {
    let spells = |glob: &str, path: &Path| forms(path, ground).any(|form| escape(&form) == glob);
    let matches =
        |glob: &str, path: &Path| spells(glob, path) || !finding.guarded && holds(glob, path, ground);
    match (pattern, &finding.cause, &finding.target) {
        (Pattern::Command(words), Some(cause), _) => {
            cause.starts.iter().any(|&start| fits(words, start, cause, finding, ground))
        }
        (Pattern::Read(glob), _, Some(Target::Read(path)))
        | (Pattern::Edit(glob), _, Some(Target::Read(path) | Target::Edit(path))) => matches(glob, path),
        (Pattern::Edit(glob), _, Some(Target::Delete(path))) if finding.concern.class < Class::Risky => {
            matches(glob, path)
        }
        _ => names(pattern, finding),
    }
}

pub fn catches(pattern: &Pattern, finding: &Finding, ground: &Ground) -> bool {
    match (pattern, &finding.cause, &finding.target) {
        (Pattern::Command(words), Some(cause), _) => resembles(words, cause, ground),
        (Pattern::Read(glob), _, Some(Target::Read(path) | Target::Edit(path)))
        | (Pattern::Edit(glob), _, Some(Target::Edit(path) | Target::Delete(path))) => {
            // The rule about all in a folder is about the folder too, and the other way round.
            let folder = glob.strip_suffix("/**").or(glob.strip_suffix("/*"));
            let anywhere = (!glob.contains('/')).then(|| format!("**/{glob}"));
            let globs = [Some(glob.as_str()), folder, anywhere.as_deref()];
            path.ancestors().any(|path| globs.iter().flatten().any(|glob| holds(glob, path, ground)))
                || !glob.contains('/')
                    && path
                        .file_name()
                        .is_some_and(|name| fast_glob::glob_match(glob, name.as_encoded_bytes()))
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
pub fn forms(path: &Path, ground: &Ground) -> impl Iterator<Item = String> {
    let inside = path.strip_prefix(&ground.workspace).ok().map(|inside| inside.display().to_string());
    let inside = inside.filter(|inside| !inside.is_empty());
    inside.into_iter().chain([shorten_home(path, ground.home.as_deref()), path.display().to_string()])
}

pub fn escape(path: &str) -> String {
    Value::from(path).as_glob()
}

/// A relative glob stays in the workspace, however many stars it has.
fn holds(glob: &str, path: &Path, ground: &Ground) -> bool {
    let anchor = |text: &str| text.chars().next().filter(|first| matches!(first, '/' | '~'));
    let folder = glob.strip_suffix("/**").unwrap_or(glob);
    let is_all = glob == "**" && path == ground.workspace;
    is_all
        || forms(path, ground).any(|form| {
            anchor(&form) == anchor(glob)
                && (fast_glob::glob_match(glob, &form) || fast_glob::glob_match(folder, &form))
        })
}

fn word_matches(wanted: &Wildcard, word: &Value, ground: &Ground) -> bool {
    let spelled = word.spelled();
    wanted.matches(&spelled) || wanted.matches(&shorten_home(Path::new(&spelled), ground.home.as_deref()))
}

/// Word for word from `start`. A star at the end takes any number of words.
fn fits(pattern: &[Wildcard], start: usize, cause: &Cause, finding: &Finding, ground: &Ground) -> bool {
    let line = &cause.line[start..];
    let (pattern, open) = match pattern.split_last() {
        Some((last, before)) if last.is_anything() => (before, true),
        _ => (pattern, false),
    };
    let is_spelled = |&index: &usize| {
        let (wanted, word) =
            (index.checked_sub(start).and_then(|index| pattern.get(index)), &cause.line[index]);
        wanted.is_some_and(|wanted| {
            let is_narrow = !finding.guarded && !wanted.is_anything() && !word.contains("..");
            !word.is_unknown() && (wanted.literal().is_some() || is_narrow)
        })
    };
    (line.len() == pattern.len() || open && line.len() > pattern.len())
        && pattern.iter().zip(line).all(|(wanted, word)| word_matches(wanted, word, ground))
        && (finding.concern.class < Class::Risky || cause.words.iter().all(is_spelled))
}

/// The program and its subcommands in their order, and the other words anywhere after them.
fn resembles(pattern: &[Wildcard], cause: &Cause, ground: &Ground) -> bool {
    let is_option = |wanted: &&Wildcard| wanted.literal().is_some_and(|word| word.starts_with('-'));
    let Some((&first, subcommands)) = cause.command.split_first() else { return false };
    let (program, arguments) = (&cause.line[first], &cause.line[first + 1..]);
    let is_program = |wanted: &Wildcard| {
        let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        word_matches(wanted, program, ground)
            || wanted.matches(&name(program))
            || wanted.literal().map(name) == Some(name(program))
    };
    let leading = pattern[1..].iter().take_while(|wanted| !is_option(wanted));
    let is_among = |wanted: &Wildcard| {
        let letters = wanted.literal().and_then(short_options);
        let has_letter = |letter| {
            arguments.iter().any(|word| short_options(word).is_some_and(|given| given.contains(letter)))
        };
        wanted.is_anything()
            || letters.is_some_and(|letters| letters.chars().all(has_letter))
            || arguments.iter().any(|word| {
                word_matches(wanted, word, ground)
                    || word
                        .split_once('=')
                        .is_some_and(|(option, _)| option.starts_with('-') && wanted.matches(option))
            })
    };
    is_program(&pattern[0])
        && leading.zip(subcommands).all(|(wanted, &index)| wanted.matches(&cause.line[index]))
        && pattern[1..].iter().all(is_among)
}

fn short_options(word: &str) -> Option<&str> {
    word.strip_prefix('-')
        .filter(|letters| !letters.is_empty() && letters.chars().all(|c| c.is_ascii_alphabetic()))
}
