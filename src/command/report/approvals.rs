//! What waits for a person, and what was decided, as plain text.

use std::path::Path;

use super::{lines, titled};
use crate::{
    config::shorten_home,
    model::{Action, Approval, ApprovalKind, Class, Decider, Decision, Subject, text},
};

/// A question or a plan has no class, and goes by its kind.
pub fn class_or_kind(class: Option<Class>, kind: ApprovalKind) -> String {
    class.map_or_else(|| kind.to_string(), |class| class.to_string())
}

pub fn decisions(decisions: &[Decision]) -> String {
    let row = |one: &Decision| {
        let by = match &one.decider {
            Decider::Rule { rules } => format!(
                "rule {}",
                text::one_line(
                    &rules.iter().map(|rule| rule.pattern.to_string()).collect::<Vec<_>>().join("; "),
                    40
                )
            ),
            _ => one.by(),
        };
        let class = class_or_kind(one.class, one.kind);
        [
            text::moment(one.at),
            one.name.clone(),
            one.resolution.to_string(),
            by,
            class,
            if one.summary.is_empty() { "(erased)".to_owned() } else { text::one_line(&one.summary, 80) },
        ]
    };
    titled(["TIME", "SESSION", "DECISION", "BY", "CLASS", "WHAT"], decisions.iter().map(row))
}

pub fn decision(one: &Decision) -> String {
    let class = class_or_kind(one.class, one.kind);
    let told = one.text.as_ref().map(|text| format!("\nThe agent was told: {text}")).unwrap_or_default();
    format!(
        "{} by {}\n{class}: {}\n{} ({}), {} mode, {}, {}\n{}{told}",
        one.resolution,
        one.decider,
        one.reason,
        one.name,
        one.session,
        one.mode,
        containment(one.sandbox.contains()),
        text::moment(one.at),
        one.summary,
    )
}

pub fn containment(sandboxed: bool) -> &'static str {
    if sandboxed { "sandboxed" } else { "not sandboxed" }
}

/// Where an action would run, and what contains it.
fn place(approval: &Approval, home: Option<&Path>) -> String {
    format!("in {}, {}", shorten_home(&approval.cwd, home), containment(approval.sandboxed))
}

pub fn approval(approval: &Approval, home: Option<&Path>) -> String {
    let whole = match &approval.subject {
        Subject::Action(Action::Edit { files }) => {
            lines(files.iter().map(|file| format!("{}\n{}", file.path.display(), file.diff)))
        }
        Subject::Action(Action::Mcp { arguments, .. } | Action::Tool { arguments, .. }) => {
            format!("{} {arguments}", approval.summary)
        }
        Subject::Action(_) | Subject::Mount(_) => approval.summary.clone(),
        Subject::Connection(connection) => {
            lines([connection.destination.to_string()].into_iter().chain(connection.origins()))
        }
        Subject::Plan(plan) => plan.clone(),
        Subject::Questions(questions) => lines(questions.iter().flat_map(|asked| {
            let options =
                asked.options.iter().map(|option| format!("- {}  {}", option.label, option.description));
            std::iter::once(asked.wording()).chain(options)
        })),
    };
    let indented = lines(whole.lines().map(|line| format!("    {line}")));
    let Approval { id, session, reason, .. } = approval;
    let head = match approval.class {
        Some(class) => format!("{id}  session {session}  {class}: {reason}  ({})", place(approval, home)),
        None => format!("{id}  session {session}  {reason}"),
    };
    let others = approval.concerns.iter().skip(1).map(|concern| format!("  also: {}", concern.reason));
    let said = approval.said.iter().map(|said| format!("  the agent said: {}", text::one_line(said, 200)));
    let always = approval.always.iter().map(|pattern| format!("  --always saves: {pattern}"));
    let needs = approval
        .needs
        .iter()
        .filter(|need| approval.concerns.iter().all(|concern| concern.reason != need.text));
    let needs = needs.map(|need| format!("  it {}", need.text));
    let outside = (approval.can_run_outside() && !approval.needs.is_empty())
        .then(|| "  --outside runs it once with all your rights".to_owned());
    let grants = approval
        .grants()
        .map(|offer| format!("  --grant also gives the profile {}: {}", offer.name, offer.warning));
    let mounts = approval.mounts().map(|shared| {
        format!("  --mount shows the session {}, and with --always its profile", shared.describe())
    });
    lines(
        [head, indented]
            .into_iter()
            .chain(others)
            .chain(needs)
            .chain(approval.reach().iter().chain(&approval.caution).map(|caution| format!("  {caution}")))
            .chain(said)
            .chain(always)
            .chain(mounts)
            .chain(outside)
            .chain(grants),
    )
}
