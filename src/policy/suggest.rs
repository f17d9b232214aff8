//! The narrow rules that "always" offers to save.

use std::sync::Arc;

use super::{
    ActionContext,
    finding::{Cause, Finding, Network, Target},
    matching,
    value::{Value, is_stand_in},
};
use crate::{
    config::shorten_home,
    model::{Class, Pattern, Wildcard},
};

/// The most rules that are offered. Nobody would read more before saving them.
const MOST: usize = 8;

/// Patterns that together allow all of `open`, or none if no rule can. `all` has the rest of the
/// action's findings too.
pub fn patterns(open: &[&Finding], all: &[Finding], context: &ActionContext) -> Vec<Pattern> {
    let mut patterns: Vec<Pattern> = Vec::new();
    let mut open = open.to_vec();
    // A rule for a wrapper covers what it wraps, so it comes first.
    open.sort_by_key(|finding| finding.cause.as_ref().map_or(usize::MAX, |cause| cause.starts.len()));
    for finding in &open {
        if patterns.iter().any(|pattern| matching::allows(pattern, finding, context)) {
            continue;
        }
        let pattern = match (&finding.cause, &finding.target) {
            (Some(_), _)
                if let Network::Fetch(from) = &finding.network
                    && context.has_own_network =>
            {
                Some(Pattern::Net(from.into()))
            }
            (Some(cause), _) => Some(command(cause, all, context)),
            (None, Some(target)) if !finding.sweeping => about(target, finding, context),
            (None, _) => None,
        };
        // Read back as it would be saved, which refuses what cannot be written as a rule.
        let pattern = pattern.and_then(|pattern| pattern.to_string().parse().ok());
        match pattern.filter(|pattern| patterns.len() < MOST && matching::allows(pattern, finding, context)) {
            Some(pattern) => patterns.push(pattern),
            None => return Vec::new(),
        }
    }
    patterns
}

/// A command that is risky and no routine, or that names the files it changes, is spelled out whole. Any other
/// is left open after its subcommand, script or target.
fn command(cause: &Cause, all: &[Finding], context: &ActionContext) -> Pattern {
    let start = cause.starts.last().copied().unwrap_or_default();
    let on_line = all.iter().filter_map(|finding| {
        let other = finding.cause.as_ref().filter(|other| Arc::ptr_eq(&other.line, &cause.line))?;
        (finding.concern.class > Class::Read).then_some((finding, other))
    });
    let is_exact = on_line.clone().any(|(finding, other)| {
        other.routine.is_none()
            && (finding.concern.class == Class::Risky || finding.target.is_some() || other.is_closed)
    });
    let last = on_line
        .flat_map(|(_, other)| other.words.iter().chain(&other.routine))
        .copied()
        .max()
        .unwrap_or(start)
        .max(start);
    let end = if is_exact { cause.line.len() } else { last + 1 };
    let word = |word: &Value| match word.spelled() {
        unknown if unknown.contains(is_stand_in) => Wildcard::anything(),
        spelled => Wildcard::exactly(&shorten_home(spelled.as_ref(), context.home.as_deref())),
    };
    Pattern::Command(
        cause.line[start..end].iter().map(word).chain((!is_exact).then(Wildcard::anything)).collect(),
    )
}

fn about(target: &Target, finding: &Finding, context: &ActionContext) -> Option<Pattern> {
    let glob =
        |path| {
            let form = matching::forms(path, context).next().filter(|form| !form.contains(is_stand_in))?;
            let folder = form.rsplit_once('/').filter(|_| finding.concern.class < Class::Risky);
            Some(folder.map_or_else(
                || matching::escape(&form),
                |(folder, _)| format!("{}/*", matching::escape(folder)),
            ))
        };
    // A star in an agent's own text must not become a wildcard.
    let name = |name: &str| (!name.contains('*')).then(|| Wildcard::exactly(name));
    Some(match target {
        Target::Read(path) => Pattern::Read(glob(path)?),
        Target::Edit(path) | Target::Delete(path) => Pattern::Edit(glob(path)?),
        Target::Web(host) => Pattern::Web(name(host)?),
        Target::Net(destination) => Pattern::Net(destination.into()),
        Target::Mcp(tool) => Pattern::Mcp(name(tool)?),
        Target::Tool(tool) => Pattern::Tool(name(tool)?),
    })
}
