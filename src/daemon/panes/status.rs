//! Follows what the program in each terminal says that it is doing, and raises attention for it.

use crate::{
    daemon::{
        context::{Call, Context},
        panes,
        runner::machine::Input,
    },
    model::{Alert, AlertKind, Content, PaneId, ProgramState, ProgramStatus},
    session_host::Link,
};

/// Passes each status to the loop, for as long as the terminal's session host is linked.
pub(super) fn follow(pane: PaneId, link: &Link, cx: &Context) {
    let (mut statuses, calls) = (link.status(), cx.server.calls.clone());
    tokio::spawn(async move {
        while statuses.changed().await.is_ok() {
            let status = statuses.borrow_and_update().clone();
            calls.send(Call::own(move |cx: &mut Context| take(cx, pane, status))).await.ok();
        }
    });
}

fn take(cx: &mut Context, id: PaneId, mut status: Option<ProgramStatus>) {
    status
        .iter_mut()
        .filter_map(|status| status.message.as_mut())
        .for_each(|message| cx.journal.masker().mask(message));
    let Some(pane) = panes::desktop(cx).panes.get(&id).filter(|pane| pane.running).cloned() else { return };
    panes::change(cx, |desktop| {
        desktop.panes.entry(id).and_modify(|pane| pane.status.clone_from(&status));
    });
    let state = status.as_ref().map(|status| status.state);
    if let Content::Takeover { session } = pane.content
        && let Some(run) = cx.runs.get_mut(session)
    {
        run.interface_state = state;
        cx.step(session, Input::Noted(Vec::new()));
    }
    let Some(status) = status.filter(|new| pane.status.is_none_or(|old| old.state != new.state)) else {
        return;
    };
    let (kind, news) = match status.state {
        ProgramState::Blocked => (AlertKind::Waiting, "needs you"),
        ProgramState::Error => (AlertKind::Failed, "has failed"),
        ProgramState::Done => (AlertKind::Finished, "has finished"),
        ProgramState::Working | ProgramState::Idle => return,
    };
    let text = status.message.map_or(news.to_owned(), |message| format!("{news}: {message}"));
    match (&pane.content, pane.content.program()) {
        (_, Some(program)) => {
            cx.raise(Alert { kind, session: None, pane: Some(id), name: format!("{program} in {id}"), text })
        }
        // The end of a session's turn has its own alert.
        (Content::Takeover { session }, _) if kind == AlertKind::Waiting => cx.alert(*session, kind, text),
        _ => {}
    }
}
