//! The composer's keys, and its drawing.

use std::cell::RefCell;

use crossterm::event::KeyEvent;
use ratatui::layout::Rect;

use crate::{
    cockpit::{
        context::{Canvas, Context, Focus, Spot, commands},
        drafts,
        hosts::Composer,
        overlays::{form::attach, offers},
        widgets::{Motion, Pressed},
    },
    config::keys::Command,
    model::Session,
    protocol::Target,
};

pub fn hints() -> Vec<Command> {
    commands![Send, Steer, Newline, Attach, Leave]
}

pub fn press(cx: &mut Context, key: KeyEvent, command: Option<Command>) {
    match cx.composer().field.press(key, command) {
        Pressed::Edge(by) => {
            let transcript =
                cx.selected.session.and_then(|session| cx.transcripts.get(&session)).map(RefCell::borrow);
            cx.host()
                .composer
                .borrow_mut()
                .browse(by, transcript.iter().flat_map(|transcript| transcript.prompts()));
        }
        Pressed::Command(Command::Send) => drafts::send(cx, Target::Send),
        Pressed::Command(Command::Steer) => drafts::send(cx, Target::Steer),
        Pressed::Command(Command::Attach) => {
            attach::ask(cx, cx.cwd().to_owned(), |cx, path| cx.composer().images.push(path))
        }
        Pressed::Command(Command::Clear) => cx.composer().images.clear(),
        Pressed::Command(Command::Complete) => cx.composer().field.open_menu(),
        Pressed::Command(Command::Leave) => {
            cx.focus = if cx.is_narrow { Focus::Transcript } else { Focus::List };
            drafts::save(cx);
        }
        // Reading back while writing needs no change of focus.
        Pressed::Page(by) => cx.scroll_transcript(Motion::HalfPages(by)),
        Pressed::Handled | Pressed::Command(_) => {}
    }
}

/// The rows that the composer takes of `area`; none while it is empty and lacks the focus.
pub fn height(cx: &Context, area: Rect) -> u16 {
    let composer = cx.host().composer.borrow();
    let most = match cx.focus {
        Focus::Composer => (area.height / 3).max(1),
        _ if composer.field.is_empty() && composer.images.is_empty() => return 0,
        _ => 1,
    };
    composer.field.height(area.width.saturating_sub(4), most) + 2
}

pub fn draw(canvas: &mut Canvas, session: &Session, area: Rect, bounds: Rect) {
    let (cx, painter) = (canvas.cx, canvas.painter);
    let Composer { field, images, .. } = &mut *cx.host().composer.borrow_mut();
    let title = match cx.focus {
        Focus::Composer if session.state.is_busy() => "Queue a follow-up",
        Focus::Composer => "Message",
        _ => "Draft",
    };
    let block = canvas.titled(title, cx.focus == Focus::Composer);
    let inner = canvas.block(block.title_bottom(canvas.label(attach::names(images, painter))), area);
    field.draw(canvas.frame, inner, painter, attach::placeholder(session.scripted));
    if cx.focus == Focus::Composer && !canvas.is_covered {
        field.show_caret(canvas.frame, inner);
        offers::menu(canvas, field, area, bounds);
    }
    canvas.spot(area, Spot::Composer);
}
