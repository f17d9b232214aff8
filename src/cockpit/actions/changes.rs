//! Undoing, redoing and landing. Where the daemon's reply needs a confirmation, `results` asks for it.

use crate::{
    cockpit::{
        context::{Context, calls},
        overlays::{confirm, land, tell},
    },
    config::keys::Command,
    model::{Landing, Session, SessionId},
    protocol::{ChangeOp, Extent, LandOp, Request, SessionOp, UndoKind, UndoOptions},
};

pub fn undo(cx: &mut Context, session: SessionId, command: Command, extent: Extent) {
    let undo_kind = if command == Command::Redo { UndoKind::Redo } else { UndoKind::Undo };
    let options = UndoOptions { conversation: command == Command::Rewind, ..UndoOptions::default() };
    tell(cx, calls::changes(cx, session, ChangeOp::Undo { undo_kind, extent, options, is_real: false }));
}

/// Takes the session's next step towards landing, or offers to cancel or undo a landing.
pub fn land(cx: &mut Context, session: &Session) {
    let Session { id, ref name, ref work, .. } = *session;
    let is_settled = !work.has_changes && work.is_measured;
    if work.entry.is_some() {
        let title = format!("Take {name} out of the merge queue?");
        let request = calls::land(cx, id, LandOp::Cancel);
        confirm::request(cx, title, "Its work stays as it is.", ["take it out", "leave it"], request);
    } else if work.fix.is_some() && is_settled || session.isolation.is_none() && work.has_changes {
        tell(cx, Request::Session(id.into(), SessionOp::MarkReviewed));
    } else if session.isolation.is_none() {
        cx.say(format!("{name} works in the project itself, so there is nothing to land."));
    } else if is_settled && work.landed.is_some_and(Landing::moves_target) {
        let text = "Its target goes back to where it stood, unless the landing is pushed. The work stays in its checkout.";
        let title = format!("Take back the landing of {name}?");
        let request = calls::land(cx, id, LandOp::Undo);
        confirm::request(cx, title, text, ["take it back", "leave it"], request);
    } else {
        land::open_for_one(cx, session);
    }
}
