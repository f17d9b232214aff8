//! Undoing, redoing and landing. Each may need a second word from the operator, which `results` asks for.

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use strum::{EnumMessage, VariantArray};

use crate::{
    cockpit::{
        context::{Context, calls},
        hosts::Board,
        overlays::{Prompt, tell},
        widgets::Field,
    },
    config::keys::Command,
    model::{CheckResult, Landing, Offer, Overlap, Session, SessionId},
    protocol::{ChangeOp, Extent, Request, SessionOp, UndoKind, UndoOptions},
};

pub fn undo(cx: &mut Context, session: SessionId, command: Command, extent: Extent) {
    let undo_kind = if command == Command::Redo { UndoKind::Redo } else { UndoKind::Undo };
    let options = UndoOptions { conversation: command == Command::Rewind, ..UndoOptions::default() };
    tell(cx, calls::changes(cx, session, ChangeOp::Undo { undo_kind, extent, options, is_real: false }));
}

pub fn land(cx: &mut Context, session: &Session) {
    let Session { id, ref name, ref work, .. } = *session;
    let Some(isolation) = &session.isolation else {
        return match work.has_changes {
            true => tell(cx, Request::Session(id.into(), SessionOp::MarkReviewed)),
            false => cx.say(format!("{name} works in the project itself, so there is nothing to land.")),
        };
    };
    let is_winner = cx.board().team_of(session).is_some_and(|team| team.is_race);
    let rivals = if is_winner { " The other entries of its race are then stopped and archived." } else { "" };
    let mut intro =
        vec![format!("Into {}. A conflict changes nothing.{rivals}", cx.path(&isolation.project))];
    intro.extend(cautions(cx.board(), session));
    ask_how(format!("Land {name}"), &intro)
        .request(cx, move |cx, word| Ok(landing(cx, id, how_named(word)?, is_winner)));
}

/// A sentence on each reason to think twice before a session lands.
pub fn cautions(board: &Board, Session { name, work, comments, .. }: &Session) -> Vec<String> {
    let mut cautions = Vec::from_iter(
        (work.check == Some(CheckResult::Failed)).then(|| format!("The check of {name} fails.")),
    );
    cautions.extend(work.overlaps.iter().filter_map(|Overlap { session, file }| {
        Some(format!("{name} overlaps {} in {file}.", board.sessions.get(session)?.name))
    }));
    cautions.extend((!comments.is_empty()).then(|| format!("Your comments on {name} are not sent.")));
    cautions
}

pub fn ask_how(title: String, intro: &[String]) -> Prompt {
    let offer = |how: &Landing| Offer::new(how.to_string(), how.get_documentation().unwrap_or_default());
    Prompt::new(title, intro.join("\n"), Field::choices(Landing::VARIANTS.iter().map(offer)))
}

pub fn how_named(word: &str) -> Result<Landing> {
    Landing::from_str(word, true).map_err(|_| anyhow!("There is no way {word:?}; pick with the arrows."))
}

pub fn landing(cx: &Context, session: SessionId, how: Landing, is_winner: bool) -> Request {
    calls::changes(
        cx,
        session,
        ChangeOp::Land { how, message: None, resolve: false, allow: Vec::new(), is_winner },
    )
}
