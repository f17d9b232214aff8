//! Chooses which of a screen's hints to show, and words those that depend on the session.

use super::{Context, Hint, Screen};
use crate::{
    config::keys::{Command, Scope},
    model::{Reason, Session, Stage, Task},
};

/// The screen's hints, without those that would do nothing for its session.
pub fn applicable_hints(screen: &(impl Screen + ?Sized), cx: &Context) -> Vec<Hint> {
    let is_timed = |task: &Task| task.resumes_at.is_some() && task.reason != Some(Reason::Budget);
    let has_marks = cx.scope == Scope::List && !cx.hosts.outline.marked.is_empty();
    let applies = |command: &Command| match command {
        Command::Stop | Command::Resume | Command::Land if has_marks => true,
        Command::NextApproval => {
            let is_next =
                |one: &Session| Some(one.id) != cx.selected.session && Stage::of(one).needs_operator();
            match cx.hosts.count(|board| board.approvals.len()) {
                0 => cx.hosts.all.iter().any(|host| host.board.listed_sessions().any(is_next)),
                cards => cards > cx.focused_card().iter().len(),
            }
        }
        Command::Stop | Command::Steer => cx.target().is_some_and(|one| one.state.is_busy()),
        Command::Land => cx.target().is_some_and(|one| {
            !one.state.is_busy()
                && (one.work.has_changes
                    || one.work.fix.is_some()
                    || one.isolation.is_some() && !one.work.is_measured)
        }),
        Command::Compare => cx.target().is_some_and(|one| cx.board().race_of(one).is_some()),
        Command::Resume => cx.target().is_some_and(|one| {
            one.state.holds_queue() || cx.board().tasks.queued_of(one.id).next().is_some_and(is_timed)
        }),
        _ => true,
    };
    let hint = |command| match cx.target().filter(|_| command == Command::Land && !has_marks) {
        Some(one) if one.work.entry.is_some() => "leave queue",
        Some(one) if one.isolation.is_none() || one.work.fix.is_some() && !one.work.has_changes => "reviewed",
        Some(one) if cx.board().race_of(one).is_some() => "land winner",
        _ => screen.hint(command),
    };
    screen.hints(cx).into_iter().filter(applies).map(|command| (cx.key(command), hint(command))).collect()
}
