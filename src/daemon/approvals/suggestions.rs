//! The few rules that would have saved the most questions lately.

use jiff::{SignedDuration, Timestamp};

use crate::{
    model::{Decision, Pattern, Resolution, Rule, Scope},
    protocol::Suggestion,
};

const LATELY: SignedDuration = SignedDuration::from_hours(14 * 24);
const MOST: usize = 5;
/// One question is no habit.
const LEAST_QUESTIONS: usize = 2;

/// Picks the best rules in turn, each for the questions that earlier picks leave. A pattern that the operator
/// has denied is never suggested.
pub fn suggest(decisions: &[Decision], saved: &[Rule], now: Timestamp) -> Vec<Suggestion> {
    let recent = decisions.iter().filter(|one| now.duration_since(one.at) <= LATELY);
    let (allowed, denied): (Vec<_>, Vec<_>) = recent.partition(|one| one.resolution == Resolution::Allowed);
    let mut open = Vec::new();
    for (project, always) in allowed.iter().filter_map(|one| Some((one.project.as_ref()?, &one.always))) {
        let holds = |rule: &&Rule| {
            matches!(&rule.scope, Scope::Project(own) if own == project) || rule.scope == Scope::Global
        };
        let is_new = |pattern: &&Pattern| !saved.iter().filter(holds).any(|rule| rule.pattern == **pattern);
        let is_denied = |pattern| {
            denied.iter().any(|one| one.project.as_ref() == Some(project) && one.always.contains(pattern))
        };
        if !always.iter().any(is_denied) {
            open.push((project, Vec::from_iter(always.iter().filter(is_new).cloned())));
        }
    }
    let mut suggestions = Vec::new();
    while suggestions.len() < MOST {
        open.retain(|(_, patterns)| !patterns.is_empty());
        let suggestion = |(project, patterns): &(&std::path::PathBuf, Vec<Pattern>)| Suggestion {
            questions: open
                .iter()
                .filter(|(own, all)| own == project && all.iter().all(|one| patterns.contains(one)))
                .count(),
            patterns: patterns.clone(),
            project: project.to_path_buf(),
        };
        let often = open.iter().rev().map(suggestion).filter(|one| one.questions >= LEAST_QUESTIONS);
        let Some(best) = often.max_by_key(|one| one.questions * 1000 / one.patterns.len()) else { break };
        for (_, patterns) in open.iter_mut().filter(|(project, _)| **project == best.project) {
            patterns.retain(|pattern| !best.patterns.contains(pattern));
        }
        suggestions.push(best);
    }
    suggestions
}

#[test]
fn the_rules_that_save_most_come_first_and_none_that_is_saved_denied_or_old() {
    let now: Timestamp = "2026-03-01T00:00:00Z".parse().unwrap();
    let cards = [
        (3, "bd show *", "allowed", "02-28"),
        (2, "bd show *;git push *", "allowed", "02-28"),
        (4, "gh pr create *", "allowed", "02-28"),
        (1, "gh pr create *", "denied", "02-27"),
        (5, "net: old.example:443", "allowed", "01-01"),
        (5, "mcp: db.query", "allowed", "02-28"),
        (1, "make *", "allowed", "02-28"),
    ];
    let decisions = cards.iter().flat_map(|(count, always, resolution, day)| {
        let record = serde_json::json!({
            "seq": 1, "at": format!("2026-{day}T00:00:00Z"), "session": "s1", "name": "a", "kind": "command", "summary": "",
            "reason": "", "resolution": resolution, "by": "operator", "mode": "normal", "sandbox": "workspace",
            "always": Vec::from_iter(always.split(';')), "project": "/shop",
        });
        vec![serde_json::from_value::<Decision>(record).unwrap(); *count]
    });
    let saved = Rule {
        effect: crate::model::Effect::Allow,
        pattern: "mcp: db.query".parse().unwrap(),
        scope: Scope::Global,
    };
    let found = suggest(&Vec::from_iter(decisions), &[saved], now);
    let found = Vec::from_iter(found.iter().map(|one| (one.wording(), one.questions)));
    assert_eq!(found, [("bd show *".to_owned(), 3), ("git push *".to_owned(), 2)]);
}
