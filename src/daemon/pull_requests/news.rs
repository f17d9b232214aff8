//! Carries out what a forge's report leads to.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::follow::{self, Findings, Next, Situation};
use crate::{
    daemon::{context::Context, merge_queue, queue::Placement, sessions},
    model::{
        Actor, AlertKind, EventBody, Landing, MergeMethod, Prompt, PullRequest, PullRequestState, Session,
        SessionId, SessionState, text,
    },
};

const AFTER_REFUSED_MERGE: SignedDuration = SignedDuration::from_mins(5);

pub fn change(cx: &mut Context, id: SessionId, edit: impl FnOnce(&mut PullRequest)) {
    cx.change_session(id, |session| {
        if let Some(own) = &mut session.pull_request {
            edit(own);
        }
    });
}

pub fn note_problem(cx: &mut Context, id: SessionId, problem: &str) {
    let problem = text::one_line(&cx.journal.masker().masked(problem.to_owned()), 200);
    change(cx, id, |own| own.problem = own.is_open().then_some(problem));
}

pub fn note_refused_merge(cx: &mut Context, id: SessionId, error: &anyhow::Error) {
    let problem = format!("not merged: {error:#}");
    note_problem(cx, id, &problem);
    change(cx, id, |own| own.green_since = Some(Timestamp::now() + AFTER_REFUSED_MERGE));
    if cx.sessions.is_new_warning(id, &problem) {
        tell(cx, id, AlertKind::Failed, format!("has a pull request that is {problem}"));
    }
}

/// `news` follows the session's name.
fn tell(cx: &mut Context, id: SessionId, kind: AlertKind, news: String) {
    let told = format!("It {news}.");
    cx.record(
        id,
        Actor::Pilothouse,
        if kind == AlertKind::Failed { EventBody::warning(told) } else { EventBody::info(told) },
    );
    cx.change_session(id, |session| session.work.unread = true);
    cx.alert(id, kind, news);
}

/// Gives the way in which the pull request at `url` is to be merged now, if it is.
pub fn hear(cx: &mut Context, id: SessionId, url: &str, findings: &Findings) -> Result<Option<MergeMethod>> {
    let session = cx.sessions.get(id)?.clone();
    let Some(mut own) =
        session.open_pull_request().filter(|own| own.url == url && !session.archived).cloned()
    else {
        return Ok(None);
    };
    let (settings, work) = (&cx.settings.config.land, &session.work);
    let is_at_rest = !cx.is_at_work(&session) && cx.queue.check_empty(id).is_ok() && work.entry.is_none();
    // A session that the operator has stopped stays so. One with a fix that waits for review gets no further one.
    let is_pushed = !work.has_changes && work.is_measured && work.landed.is_none_or(|how| how == Landing::Pr);
    let situation = Situation {
        is_free: is_at_rest && session.state == SessionState::Idle && !cx.runs.is_attended(id) && is_pushed,
        rounds: settings.pull_request_rounds,
        settling: SignedDuration::from_secs(settings.poll_seconds.get().into()),
        now: Timestamp::now(),
    };
    let next = follow::decide(&mut own, findings, &situation);
    let (number, rounds) = (own.number, own.rounds);
    if let Next::Send(feedback) = &next {
        let catch_up = if own.head == own.pushed {
            String::new()
        } else {
            format!("\n\n{}", merge_queue::catch_up(&session))
        };
        let end = if own.push_fixes {
            "your fix is pushed when you have finished"
        } else {
            "the user reviews your fix first"
        };
        let prompt = format!(
            "There is news on your pull request #{number}.\n\n{feedback}{catch_up}\n\nMend what needs it, without weakening a check or a test. If nothing should change, say why. Do not push: {end}."
        );
        let prompt = Prompt::quoting(&cx.journal.masker().masked(prompt));
        let task = cx.queue.add(id, prompt, Placement::Back, &mut cx.journal);
        own.fix = own.push_fixes.then_some(task);
    }
    change(cx, id, |stored| *stored = own);
    match next {
        Next::Wait | Next::Send(_) => {}
        Next::Merge(method) => return Ok(Some(method)),
        Next::Green => tell(
            cx,
            id,
            AlertKind::Finished,
            format!("has passed the checks of #{number}, which is yours to merge"),
        ),
        Next::GiveUp => {
            let news = format!(
                "has news on #{number} that is left to you, after {}",
                text::plural(rounds as usize, "round")
            );
            tell(cx, id, AlertKind::Failed, news)
        }
        Next::Ended => end(cx, &session, number, findings.report.state),
    }
    Ok(None)
}

fn end(cx: &mut Context, session: &Session, number: u64, state: PullRequestState) {
    let (id, work) = (session.id, &session.work);
    if work.entry.as_ref().is_some_and(|entry| entry.is_automatic) {
        merge_queue::cancel(cx, id, &format!("#{number} is {state}"));
    }
    let is_merged = state == PullRequestState::Merged;
    cx.change_session(id, |session| session.work.landed = is_merged.then_some(Landing::Merge));
    let has_more = work.has_changes
        || work.landed == Some(Landing::Branch)
        || work.entry.is_some()
        || cx.is_at_work(session)
        || cx.queue.check_empty(id).is_err();
    let news = match (is_merged, has_more) {
        (false, _) => format!("has had #{number} closed without a merge"),
        (true, true) => format!("has had #{number} merged, and has more work than that"),
        (true, false) => {
            sessions::archive(cx, id);
            format!("has had #{number} merged, and is archived; `pilothouse clean` removes its checkout")
        }
    };
    tell(cx, id, AlertKind::Finished, news);
}
