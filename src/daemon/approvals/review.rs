//! The cards that a session's sandbox asks for. No agent waits for them.

use std::path::Path;

use anyhow::Result;

use super::{
    answers, gate,
    inbox::{Approvals, Asker},
};
use crate::{
    daemon::{
        context::{Context, Handled, Job, Renewal},
        runner::SandboxNews,
        sessions,
    },
    model::{
        Action, Actor, Answer, Approval, ApprovalMode, Class, Concern, Decider, EventBody, FileDiff, Need,
        SessionId, SharedPath, Subject, limits, text,
    },
    sandbox::Held,
};

const REVIEW: &str =
    "git or an agent would run this outside the sandbox, so it is set aside until you allow it";
const WHOSE: &str = "It changed while the agent was at work. If that was you, allow it.";

pub fn hear_sandbox(cx: &mut Context, id: SessionId, news: SandboxNews) -> Result<()> {
    match news {
        SandboxNews::Held(held, diffs) => cx.with(|inbox, cx| ask(inbox, cx, id, held, diffs))?,
        SandboxNews::Wanted(path) => cx.with(|inbox, cx| offer_mount(inbox, cx, id, path))?,
        SandboxNews::Untold(text) => sessions::tell_later(cx, id, text),
        SandboxNews::Outdated => cx.runs.renew(id, Renewal::Required),
    }
    Ok(())
}

/// One card has all that the session has set aside, as far as it fits.
fn ask(
    inbox: &mut Approvals,
    cx: &mut Context,
    id: SessionId,
    mut held: Vec<Held>,
    mut files: Vec<FileDiff>,
) -> Result<()> {
    let mut room = limits::RECORD / 2;
    let fitting = files
        .iter()
        .take_while(|file| room.checked_sub(file.diff.len() + limits::KIB).map(|left| room = left).is_some());
    let count = fitting.count().max(1);
    held.truncate(count);
    files.truncate(count);
    let card = Asker::Review(held.clone());
    if inbox.is_waiting(id, &card) {
        return Ok(());
    }
    inbox.withdraw(cx.sessions.get(id)?, |asked| matches!(asked.asker, Asker::Review(_)), &mut cx.journal);
    let Some(first) = held.first() else { return Ok(()) };
    let is_clipped = files[0].diff.len() > limits::RECORD / 2;
    text::clip(&mut files[0].diff, limits::RECORD / 2);
    let caution = match is_clipped {
        true => format!("{WHOSE} It is too long to show whole; read {}.", first.copy().display()),
        false => WHOSE.to_owned(),
    };
    let workspace = &cx.sessions.get(id)?.workspace;
    let names = Vec::from_iter(files.iter().map(|file| file.heading(workspace))).join(", ");
    sessions::tell_later(
        cx,
        id,
        format!(
            "A change to {} was put back, and waits for the user's review. Do not write it again.",
            text::one_line(&names, 300)
        ),
    );
    let mut asked = gate::request(cx, id, card, Subject::Action(Action::Edit { files }), None)?;
    let concern = Concern { class: Class::Risky, reason: REVIEW.to_owned(), span: None };
    asked.approval.explain(vec![concern], Vec::new());
    asked.approval =
        Approval { class: Some(Class::Risky), sandboxed: true, caution: Some(caution), ..asked.approval };
    gate::raise(inbox, cx, asked);
    Ok(())
}

/// What is set aside in a folder. It reads the disk.
fn list(folder: &Path) -> (Vec<Held>, Vec<FileDiff>) {
    let held = Held::list(folder);
    let diffs = held.iter().map(Held::diff).collect();
    (held, diffs)
}

/// Raises the card for what is set aside now.
pub(super) fn renew(cx: &mut Context, id: SessionId) -> Result<()> {
    let folder = cx.server.paths.session_held(cx.sessions.get(id)?);
    let then = move |(held, diffs), cx: &mut Context| {
        hear_sandbox(cx, id, SandboxNews::Held(held, diffs)).map(|()| Handled::done(""))
    };
    Job::new(vec![id], move || list(&folder), then).start(cx, None);
    Ok(())
}

/// Carries out the answer to a review.
pub(super) fn conclude(
    cx: &Context,
    card: &Approval,
    held: Vec<Held>,
    answer: Answer,
    decider: Decider,
) -> Result<Handled> {
    let (card, id, is_allowed) = (card.id, card.session, answer == Answer::Allow);
    let folder = cx.server.paths.session_held(cx.sessions.get(id)?);
    let names = text::one_line(
        &Vec::from_iter(held.iter().map(|one| one.path().display().to_string())).join(", "),
        300,
    );
    let kept = format!("What was set aside stays in {} until the session is removed.", folder.display());
    let work = move || {
        if is_allowed { Held::accept(&held) } else { held.iter().try_for_each(Held::dismiss) }
            .map(|()| list(&folder))
    };
    Ok(Handled::Job(Job::new(vec![id], work, move |left, cx| {
        let (held, diffs) = left?;
        if !is_allowed {
            cx.record(id, Actor::Pilothouse, EventBody::info(kept));
        }
        let verdict = if is_allowed { "accepted, and is in place" } else { "refused" };
        sessions::tell_later(cx, id, format!("The change to {names} was {verdict}."));
        // The sandbox may have seen the files go, and withdrawn the card meanwhile.
        let answered = answers::answer_as(cx, decider, card, &answer)
            .unwrap_or_else(|_| format!("The change was {verdict}"));
        hear_sandbox(cx, id, SandboxNews::Held(held, diffs))?;
        Ok(Handled::done(answered))
    })))
}

fn offer_mount(inbox: &mut Approvals, cx: &mut Context, id: SessionId, path: SharedPath) -> Result<()> {
    if cx.sessions.get(id)?.approvals == ApprovalMode::Unattended || inbox.has_offered(id, &path) {
        return Ok(());
    }
    let how = if path.write { "write to" } else { "read" };
    let mut asked = gate::request(cx, id, Asker::Mount, Subject::Mount(path.clone()), None)?;
    asked.approval = Approval {
        class: Some(Class::Risky),
        reason: format!("an action has failed, since the sandbox does not let it {how} this"),
        needs: vec![Need {
            text: format!("needs {}", path.describe()),
            grant: None,
            brokered: false,
            mount: Some(path),
        }],
        ..asked.approval
    };
    gate::raise(inbox, cx, asked);
    Ok(())
}
