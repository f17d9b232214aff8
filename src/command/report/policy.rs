//! Rules and classes as plain text.

use std::path::Path;

use super::{lines, or_else, titled};
use crate::{
    config::shorten_home,
    model::{Class, Rule, Scope, suggestion, text},
    protocol::{Checked, Offered, OwnRules, Rulebook, Suggestion},
};

pub fn scope(scope: &Scope, home: Option<&Path>) -> String {
    match scope {
        Scope::Project(workspace) => format!("in {}", shorten_home(workspace, home)),
        other => other.to_string(),
    }
}

fn rule(rule: &Rule, home: Option<&Path>) -> [String; 3] {
    [rule.effect.to_string(), rule.pattern.to_string(), scope(&rule.scope, home)]
}

pub fn rulebook(Rulebook { rules, own, .. }: &Rulebook, home: Option<&Path>, host: Option<&str>) -> String {
    let [add, always, import] =
        ["policy add", "approve ID --always", "policy import"].map(|words| suggestion(host, words));
    let empty = format!("No rules. {add} saves one, and so does {always}.");
    let more = text::plural(own.offered.len(), "rule");
    let offer = (!own.offered.is_empty())
        .then(|| format!("\n\nYour agents' own settings have {more} more: see {import}."));
    or_else(titled(["EFFECT", "PATTERN", "WHERE"], rules.iter().map(|one| rule(one, home))), empty)
        + &offer.unwrap_or_default()
}

pub fn suggestions(all: &[Suggestion], home: Option<&Path>, host: Option<&str>) -> String {
    let row = |one: &Suggestion| [one.questions.to_string(), one.wording(), shorten_home(&one.project, home)];
    match titled(["QUESTIONS", "ALLOW", "PROJECT"], all.iter().map(row)) {
        table if table.is_empty() => {
            "No rule would have saved more than one question in the last two weeks.".to_owned()
        }
        table => {
            format!("{table}\n\nIn the project, {} saves one.", suggestion(host, "policy add allow PATTERN"))
        }
    }
}

pub fn own_rules(own: &OwnRules, home: Option<&Path>) -> String {
    let row = |offer: &Offered| {
        let [effect, pattern, scope] = rule(&offer.rule, home);
        [effect, pattern, scope, shorten_home(&offer.source, home)]
    };
    let offered = match titled(["EFFECT", "PATTERN", "WHERE", "FROM"], own.offered.iter().map(row)) {
        table if table.is_empty() => {
            "Your agents' own settings have no rule that is not here already.".to_owned()
        }
        table => format!("{table}\n\nNothing is saved yet. Add --yes to save these, for all agents."),
    };
    lines(own.skipped.iter().map(|skipped| format!("Left out: {skipped}")).chain([offered]))
}

pub fn checked(checked: &Checked) -> String {
    let part = checked.part.as_ref().filter(|_| checked.class > Class::Read);
    format!(
        "{}: {}{}",
        checked.class,
        checked.reason,
        part.map(|part| format!("\n  {}", text::one_line(part, 200))).unwrap_or_default()
    )
}
