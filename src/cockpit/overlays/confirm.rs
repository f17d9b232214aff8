//! Asks yes or no. Escape does neither.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::results;
use crate::{
    cockpit::{
        context::{Canvas, Context, Flow, Overlay, Spot, popup_width},
        widgets::{Lines, Scroll, WHEEL},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    protocol::Request,
};

type Answer = Box<dyn FnOnce(&mut Context, bool)>;

pub struct Confirm {
    title: String,
    text: String,
    /// What yes does, and what no does.
    labels: [&'static str; 2],
    answer: Option<Answer>,
    scroll: Scroll,
}

pub fn ask(
    cx: &mut Context,
    title: impl Into<String>,
    text: impl Into<String>,
    labels: [&'static str; 2],
    answer: impl FnOnce(&mut Context, bool) + 'static,
) {
    let (title, text) = (title.into(), text.into());
    cx.open(Confirm { title, text, labels, answer: Some(Box::new(answer)), scroll: Scroll::default() });
}

/// Asks before it sends `request`.
pub fn request(
    cx: &mut Context,
    title: impl Into<String>,
    text: impl Into<String>,
    labels: [&'static str; 2],
    request: Request,
) {
    ask(cx, title, text, labels, |cx, is_yes| {
        if is_yes {
            results::tell(cx, request);
        }
    });
}

impl Overlay for Confirm {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        if let Some(command) = cx.bound(Scope::Transcript, key) {
            self.scroll.go(command);
        }
        match key.code {
            KeyCode::Char(letter @ ('y' | 'n'))
                if key.modifiers.is_empty()
                    && let Some(answer) = self.answer.take() =>
            {
                answer(cx, letter == 'y');
                Flow::Close
            }
            _ if cx.bound(Scope::Text, key) == Some(Command::Leave) => Flow::Close,
            _ => Flow::Stay,
        }
    }

    fn wheel(&mut self, _: Option<Spot>, notches: isize) {
        self.scroll.by(notches * WHEEL);
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        let painter = canvas.painter;
        let width = usize::from(popup_width(bounds));
        // Only the lines in sight are wrapped, since an undo can list thousands.
        let all = Vec::from_iter(self.text.lines());
        let room = usize::from(bounds.height.saturating_sub(5));
        let paint = |line: &&str| {
            let role = if line.starts_with("! ") { Role::Attention } else { Role::Text };
            painter.prose(&format!("{line}\n"), role, width)
        };
        let last_screen = all.iter().rev().scan(0, |used, line| {
            *used += paint(line).len();
            (*used <= room).then_some(())
        });
        let window = self.scroll.window(all.len(), last_screen.count().max(1));
        let mut lines: Lines = all[window.start..].iter().flat_map(paint).take(room).collect();
        let more = (window.end < all.len()).then(|| format!("{} shows more", canvas.cx.key(Command::Down)));
        lines.push(painter.muted(more.unwrap_or_default()).into());
        for (key, does) in ["y", "n"].into_iter().zip(self.labels) {
            lines.push(vec![painter.span(key, Role::Key), painter.text(format!(" {does}"))].into());
        }
        let inner = canvas.popup(bounds, &self.title, canvas.hints(&[Command::Leave], width), lines.len());
        canvas.lines(lines, inner);
    }
}
