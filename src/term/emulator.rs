//! A terminal without I/O: output goes in, and input becomes bytes for the program.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
    time::Instant,
};

use alacritty_terminal::{
    Term,
    event::{Event, EventListener, WindowSize},
    grid::{Dimensions, Scroll},
    term::{Config, Osc52, TermMode, test::TermSize},
    vte::ansi::{NamedColor, Processor, Rgb},
};
use anyhow::Result;
use crossterm::event::{KeyCode, MouseEventKind};

use super::{filter::Filter, input};
use crate::model::{Palette, Size, TerminalInput, limits, text};

const WHEEL: i32 = 3;
/// Of one cell. A program can pile up any number.
pub(super) const MOST_MARKS: usize = 8;

pub struct Events(mpsc::Sender<Event>);

impl EventListener for Events {
    fn send_event(&self, event: Event) {
        if !matches!(event, Event::MouseCursorDirty | Event::Wakeup | Event::Bell) {
            self.0.send(event).ok();
        }
    }
}

pub struct Emulator {
    pub(super) term: Term<Events>,
    parser: Processor,
    events: mpsc::Receiver<Event>,
    pub(super) title: String,
    filter: Filter,
    history: usize,
    pub palette: Palette,
    /// For the program.
    pub unsent: Vec<u8>,
}

/// The emulator panics below two columns.
fn bounded(size: Size) -> Size {
    Size {
        columns: size.columns.clamp(2, limits::TERMINAL_SIDE),
        rows: size.rows.clamp(1, limits::TERMINAL_SIDE),
    }
}

impl Emulator {
    pub fn new(size: Size, history: usize, palette: Palette) -> Self {
        let (sender, events) = mpsc::channel();
        // A program may neither read nor fill the clipboard.
        let config = Config {
            scrolling_history: history,
            kitty_keyboard: true,
            osc52: Osc52::Disabled,
            ..Config::default()
        };
        let term = Term::new(
            config,
            &TermSize::new(bounded(size).columns.into(), bounded(size).rows.into()),
            Events(sender),
        );
        Self {
            term,
            parser: Processor::new(),
            events,
            title: String::new(),
            filter: Filter::default(),
            history,
            palette,
            unsent: Vec::new(),
        }
    }

    /// The emulator's crate panics on some output. That costs this one terminal its screen, and nothing else.
    pub fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let size = self.size();
        let result = catch_unwind(AssertUnwindSafe(|| work(self))).ok();
        if result.is_none() {
            *self = Self {
                unsent: std::mem::take(&mut self.unsent),
                ..Self::new(size, self.history, self.palette)
            };
            self.feed(b"pilothouse: the terminal could not follow its program, and was reset\r\n");
        }
        result
    }

    pub fn size(&self) -> Size {
        Size { columns: self.term.columns() as u16, rows: self.term.screen_lines() as u16 }
    }

    /// Gives the new size, if it is another.
    pub fn resize(&mut self, size: Size) -> Option<Size> {
        let size = Some(bounded(size)).filter(|size| *size != self.size())?;
        let (columns, rows) = (usize::from(size.columns), usize::from(size.rows));
        // More rows set a thousand others aside. The hidden screen gives them back only when its width changes.
        if columns == self.term.columns() && rows > self.term.screen_lines() {
            self.term.resize(TermSize::new(columns + 1, rows));
        }
        self.term.resize(TermSize::new(columns, rows));
        self.term.grid_mut().truncate();
        Some(size)
    }

    /// Gives the time at which an update that is held back must be shown, by feeding nothing.
    pub fn feed(&mut self, output: &[u8]) -> Option<Instant> {
        if self.parser.sync_timeout().sync_timeout().is_some_and(|due| due <= Instant::now()) {
            self.end_update();
        }
        self.filter.pass(output, |piece| self.parser.advance(&mut self.term, piece));
        self.trim_marks();
        // Deleting lines can leave the view above the oldest row, and this brings it back.
        self.term.grid_mut().scroll_display(Scroll::Delta(0));
        while let Ok(event) = self.events.try_recv() {
            let answer = self.answer(event);
            // A program that asks without reading gets no more answers.
            if self.unsent.len() < limits::OUTPUT {
                self.unsent.extend(answer.bytes());
            }
        }
        self.parser.sync_timeout().sync_timeout()
    }

    /// Marks go onto the cell before the cursor.
    fn trim_marks(&mut self) {
        let cursor = self.term.grid().cursor.point;
        for cell in self.term.grid_mut()[cursor.line][..][..=cursor.column.0].iter_mut().rev().take(3) {
            if cell.zerowidth().is_some_and(|marks| marks.len() > MOST_MARKS) {
                cell.extra = None;
            }
        }
    }

    pub fn end_update(&mut self) {
        self.parser.stop_sync(&mut self.term);
    }

    fn answer(&mut self, event: Event) -> String {
        match event {
            Event::PtyWrite(text) => return text,
            Event::ColorRequest(index, word) => {
                return word(self.term.colors()[index].unwrap_or_else(|| self.usual_colour(index)));
            }
            Event::TextAreaSizeRequest(word) => {
                let Size { columns, rows } = self.size();
                return word(WindowSize {
                    num_lines: rows,
                    num_cols: columns,
                    cell_width: 8,
                    cell_height: 16,
                });
            }
            Event::Title(title) => self.title = text::one_line(&title, 80),
            Event::ResetTitle => self.title.clear(),
            _ => {}
        }
        String::new()
    }

    /// As in xterm, but for the user's own foreground and background.
    fn usual_colour(&self, index: usize) -> Rgb {
        let [r, g, b] = match u8::try_from(index) {
            Err(_) if index == NamedColor::Background as usize => self.palette.background,
            Err(_) => self.palette.foreground,
            Ok(8) => [0x7f; 3],
            Ok(index @ ..16) => [1, 2, 4].map(|bit| {
                if index & bit == 0 {
                    0
                } else if index < 8 {
                    0xcd
                } else {
                    0xff
                }
            }),
            Ok(index @ ..232) => [36, 6, 1]
                .map(|step| (index - 16) / step % 6)
                .map(|level| if level == 0 { 0 } else { 55 + 40 * level }),
            Ok(index) => [8 + 10 * (index - 232); 3],
        };
        Rgb { r, g, b }
    }

    pub fn is_scrolled_or_selected(&self) -> bool {
        self.term.grid().display_offset() > 0
            || self.term.selection.is_some()
            || self.term.mode().contains(TermMode::VI)
    }

    /// Gives any text that was copied by it.
    pub fn input(&mut self, input: &TerminalInput) -> Result<Option<String>> {
        let mode = *self.term.mode();
        let bytes = match input {
            TerminalInput::Copying(step) => return self.copy(step),
            TerminalInput::Key(key) => input::key(*key, mode, self.filter.modifies_other_keys),
            TerminalInput::Text(text) => text.replace("\r\n", "\r").replace('\n', "\r").into(),
            TerminalInput::Paste(text) => input::paste(text, mode),
            TerminalInput::Mouse(mouse)
                if mode.intersects(TermMode::MOUSE_MODE) && !mode.contains(TermMode::VI) =>
            {
                input::mouse(*mouse, mode)
            }
            TerminalInput::Mouse(mouse) => {
                let (lines, arrow) = match mouse.kind {
                    MouseEventKind::ScrollUp => (WHEEL, KeyCode::Up),
                    MouseEventKind::ScrollDown => (-WHEEL, KeyCode::Down),
                    _ => return Ok(self.select(*mouse)),
                };
                if !mode.contains(TermMode::ALT_SCREEN | TermMode::ALTERNATE_SCROLL) {
                    self.term.scroll_display(Scroll::Delta(lines));
                    return Ok(None);
                }
                input::key(arrow.into(), mode, false).repeat(WHEEL as usize)
            }
        };
        if self.is_scrolled_or_selected() {
            self.leave_history();
        }
        self.unsent.extend(bytes);
        Ok(None)
    }
}
