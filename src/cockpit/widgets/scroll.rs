//! Moving through lists and long texts.

use std::ops::Range;

use ratatui::{Frame, layout::Rect, widgets::Paragraph};

use super::paint::{Lines, Painter};
use crate::config::keys::Command;

/// Lines that one notch of the wheel scrolls.
pub const WHEEL: isize = 3;
/// Rows that a page key moves in a list.
pub const PAGE: isize = 10;

/// How many rows a command moves in a list, if it moves at all.
pub fn steps(command: Command) -> Option<isize> {
    match command {
        Command::Up => Some(-1),
        Command::Down => Some(1),
        Command::Top => Some(-isize::MAX),
        Command::Bottom => Some(isize::MAX),
        _ => pages(command).map(|pages| pages * PAGE),
    }
}

/// The direction of a page key.
pub fn pages(command: Command) -> Option<isize> {
    match command {
        Command::PageUp => Some(-1),
        Command::PageDown => Some(1),
        _ => None,
    }
}

/// The place `by` rows on from `place`, in a list of `count`.
pub fn step_clamped(place: usize, by: isize, count: usize) -> usize {
    place.saturating_add_signed(by).min(count.saturating_sub(1))
}

/// Like `step_clamped`, but wraps at the ends.
pub fn step_wrapping(place: usize, by: isize, count: usize) -> usize {
    (place.cast_signed() + by).rem_euclid(count.cast_signed()).unsigned_abs()
}

/// A place in some lines, kept within them by each frame.
#[derive(Clone, Copy, Default)]
pub struct Scroll {
    top: usize,
    last_top: usize,
    height: usize,
}

impl Scroll {
    pub fn by(&mut self, lines: isize) {
        // A key can come before the first frame, which then finds the end.
        let end = if self.height == 0 { usize::MAX } else { self.last_top };
        self.top = self.top.saturating_add_signed(lines).min(end);
    }

    /// Says whether `command` is one that scrolls.
    pub fn go(&mut self, command: Command) -> bool {
        let pages = if command == Command::Fold { Some(1) } else { pages(command) };
        let lines = pages.map(|pages| pages * (self.height / 2).max(1).cast_signed()).or(steps(command));
        lines.map(|lines| self.by(lines)).is_some()
    }

    /// The lines in sight.
    pub fn window(&mut self, lines: usize, height: usize) -> Range<usize> {
        (self.last_top, self.height) = (lines.saturating_sub(height), height);
        self.top = self.top.min(self.last_top);
        self.top..lines.min(self.top + height)
    }

    /// Moves no further than it takes to have `line` in sight.
    pub fn window_with(&mut self, line: usize, lines: usize, height: usize) -> Range<usize> {
        self.top = self.top.min(line).max((line + 1).saturating_sub(height));
        self.window(lines, height)
    }
}

/// A long text that scrolls.
#[derive(Default)]
pub struct TextView {
    pub scroll: Scroll,
    /// Its lines, for one width and one revision of the painter.
    painted: Option<((usize, u64), Lines)>,
}

impl TextView {
    /// Says whether there is more below.
    pub fn draw(
        &mut self,
        frame: &mut Frame,
        area: Rect,
        painter: &Painter,
        paint: impl FnOnce(usize) -> Lines,
    ) -> bool {
        let now = (usize::from(area.width), painter.revision);
        self.painted.take_if(|(painted_for, _)| *painted_for != now);
        let (_, lines) = self.painted.get_or_insert_with(|| (now, paint(now.0)));
        let window = self.scroll.window(lines.len(), area.height.into());
        frame.render_widget(Paragraph::new(lines[window.clone()].to_vec()), area);
        window.end < lines.len()
    }
}

#[test]
fn a_key_before_the_first_frame_scrolls() {
    let mut scroll = Scroll::default();
    scroll.go(Command::Bottom);
    assert_eq!(scroll.window(100, 10), 90..100);
}
