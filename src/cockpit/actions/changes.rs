//! Undoing, redoing and landing. Each may need a second word from the operator, which `results` asks for.

use anyhow::anyhow;
use clap::ValueEnum;
use strum::{EnumMessage, VariantArray};

use crate::{
    cockpit::{
        context::{Context, calls},
        overlays::{Prompt, tell},
        widgets::Field,
    },
    config::keys::Command,
    model::{Landing, Offer, Session, SessionId},
    protocol::{ChangeOp, Extent, Request, SessionOp, UndoKind, UndoOptions},
};

pub fn undo(cx: &mut Context, session: SessionId, command: Command, extent: Extent) {
    let undo_kind = if command == Command::Redo { UndoKind::Redo } else { UndoKind::Undo };
    let options = UndoOptions { conversation: command == Command::Rewind, ..UndoOptions::default() };
    tell(cx, calls::changes(cx, session, ChangeOp::Undo { undo_kind, extent, options, is_real: false }));
}

pub fn land(cx: &mut Context, Session { id, name, isolation, work, .. }: &Session) {
    if isolation.is_none() && work.has_changes {
        return tell(cx, Request::Session((*id).into(), SessionOp::MarkReviewed));
    }
    let (id, Some(isolation)) = (*id, isolation) else {
        return cx.say(format!("{name} works in the project itself, so there is nothing to land."));
    };
    let offer = |how: &Landing| Offer::new(how.to_string(), how.get_documentation().unwrap_or_default());
    let intro = format!("Into {}. A conflict changes nothing.", cx.path(&isolation.project));
    Prompt::new(format!("Land {name}"), intro, Field::choices(Landing::VARIANTS.iter().map(offer))).request(
        cx,
        move |cx, word| {
            let how = Landing::from_str(word, true)
                .map_err(|_| anyhow!("There is no way {word:?}; pick with the arrows."))?;
            Ok(calls::changes(
                cx,
                id,
                ChangeOp::Land { how, message: None, resolve: false, allow: Vec::new() },
            ))
        },
    );
}
