//! What the rows of the form for a new session and of the dialog before a landing share.

use ratatui::text::{Line, Span};

use crate::{cockpit::widgets::Painter, config::theme::Role};

pub fn label(painter: &Painter, name: &str, is_focused: bool) -> Span<'static> {
    let (mark, role) = if is_focused { ("›", Role::Key) } else { (" ", Role::Muted) };
    painter.span(format!("{mark} {name}"), role)
}

pub fn checkbox(painter: &Painter, is_on: bool, what: &str) -> Line<'static> {
    painter.text(format!("[{}] {what}", if is_on { 'x' } else { ' ' })).into()
}
