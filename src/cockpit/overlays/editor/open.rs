//! Opens the editor on each kind of text.

use std::path::PathBuf;

use super::{Editor, Subject, file::OpenFile};
use crate::{
    cockpit::{
        context::{Call, Context, call},
        hosts::Pending,
        overlays::results,
        widgets::TextEditor,
    },
    config::theme::Role,
    model::{Entry, SessionRef},
    protocol::{Document, Editable, HandoverRequest, HistoryOp, Reply, Request, SessionOp},
};

fn open(cx: &mut Context, title: String, subject: Subject, text: TextEditor) {
    cx.open(Editor {
        title,
        subject,
        text,
        saving: Pending::default(),
        submitted: Pending::default(),
        is_warned: false,
    });
}

pub fn memory_file(cx: &mut Context, cwd: Option<PathBuf>, document: Document) {
    let title = cx.host().qualify(&cx.path(&document.file.path));
    let (file, text) = OpenFile::new(cx, cwd, document);
    open(cx, title, Subject::MemoryFile(file), text);
}

pub fn entry(cx: &mut Context, entry: Entry) {
    let title = match &entry.edit {
        Some(edit) => format!("{}, for {}", entry.id, cx.path(&edit.path)),
        None => format!("{}, {}", entry.id, entry.kind),
    };
    open(cx, title, Subject::Entry(entry.id), TextEditor::new(entry.text));
}

/// Asks for the summary that waits for a session's next prompt.
pub fn summary_of(session: &SessionRef) -> Call<Reply> {
    Request::Session(session.clone(), SessionOp::ShowHandover).into()
}

pub fn summary(cx: &mut Context, session: SessionRef, reply: Reply) {
    let Reply::Text(Some(text)) = reply else { return results::announce(cx, reply, None) };
    let known = session.0.parse().ok().and_then(|id| cx.board().sessions.get(&id));
    let title = format!("Summary for {}", known.map_or(&session.0, |known| &known.name));
    let mut text = TextEditor::new(text);
    text.tell(Role::Muted, "The fresh conversation begins from this. Correct it, and save to go on.");
    open(cx, title, Subject::Summary(session), text);
}

pub fn profile_file(cx: &mut Context, cwd: PathBuf, Editable { part, path, text, version }: Editable) {
    open(
        cx,
        cx.host().qualify(&cx.path(&path)),
        Subject::ProfileFile { part, version, cwd },
        TextEditor::new(text),
    );
}

/// Fetches the hand-over for a switch or a fork, which saving then makes.
pub fn handover(cx: &mut Context, request: HandoverRequest) -> Pending {
    let call =
        call!(Request::Past(HistoryOp::Handover(request.session.clone())), Reply::Text(Some(text)) => text);
    call.submit(cx, |cx, text| {
        let title = format!("Hand-over to {}", request.profile.as_deref().unwrap_or("the fork"));
        open(cx, title, Subject::Handover(request), TextEditor::new(text));
    })
}
