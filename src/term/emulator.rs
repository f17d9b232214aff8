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
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use crossterm::event::{KeyCode, MouseEventKind};

use super::{
    filter::{Filter, Piece},
    input,
    status::{self, Records},
};
use crate::model::{Palette, Size, TerminalInput, limits, text};

const WHEEL: i32 = 3;
/// The most combining marks that one cell keeps. A program can pile up any number.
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
    pub(super) records: Records,
    /// What the program has last asked to put on the clipboard, and when.
    pub(super) copied: Option<(String, Instant)>,
    pub(super) copies: u64,
    history: usize,
    /// The program has written nothing yet.
    is_blank: bool,
    pub palette: Palette,
    /// Input and answers that are not yet written to the program.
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
        // No program may read the clipboard. `Self::command` handles the writes.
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
            records: Records::default(),
            copied: None,
            copies: 0,
            history,
            is_blank: true,
            palette,
            unsent: Vec::new(),
        }
    }

    /// The emulator's crate panics on some output. That costs this one terminal its screen, and nothing else.
    pub fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let size = self.size();
        let result = catch_unwind(AssertUnwindSafe(|| work(self))).ok();
        if result.is_none() {
            self.reset(size);
            self.feed(b"pilothouse: the terminal could not follow its program, and was reset\r\n");
        }
        result
    }

    /// Begins anew, and keeps only the input that the program has not got yet.
    fn reset(&mut self, size: Size) {
        *self =
            Self { unsent: std::mem::take(&mut self.unsent), ..Self::new(size, self.history, self.palette) };
    }

    pub fn size(&self) -> Size {
        Size { columns: self.term.columns() as u16, rows: self.term.screen_lines() as u16 }
    }

    /// Gives the new size, if it has changed.
    pub fn resize(&mut self, size: Size) -> Option<Size> {
        let size = Some(bounded(size)).filter(|size| *size != self.size())?;
        // Most terminals get their size just after they open, and a new one costs far less than growing.
        if self.is_blank && !self.is_scrolled_or_selected() {
            self.reset(size);
            return Some(size);
        }
        let (columns, rows) = (usize::from(size.columns), usize::from(size.rows));
        // Growing makes alacritty allocate a thousand spare rows. The inactive screen frees them only when its
        // width changes.
        if columns == self.term.columns() && rows > self.term.screen_lines() {
            self.term.resize(TermSize::new(columns + 1, rows));
        }
        self.term.resize(TermSize::new(columns, rows));
        self.term.grid_mut().truncate();
        Some(size)
    }

    /// Gives the deadline of an open synchronized update. Feeding no bytes after it shows the update.
    pub fn feed(&mut self, output: &[u8]) -> Option<Instant> {
        if self.parser.sync_timeout().sync_timeout().is_some_and(|due| due <= Instant::now()) {
            self.end_update();
        }
        self.is_blank &= output.is_empty();
        let mut filter = std::mem::take(&mut self.filter);
        filter.pass(output, |piece| match piece {
            Piece::Output(output) => self.parser.advance(&mut self.term, output),
            Piece::Command(text) => self.command(&String::from_utf8_lossy(&text)),
        });
        self.filter = filter;
        self.trim_marks();
        // Deleting lines can leave the view above the oldest row, and this brings it back.
        self.term.grid_mut().scroll_display(Scroll::Delta(0));
        self.answer_queries();
        self.parser.sync_timeout().sync_timeout()
    }

    fn command(&mut self, text: &str) {
        match text.split_once(';') {
            Some(("7501", query)) if query.starts_with('?') => {
                // Answers keep the order of their queries, by which a program tells what is not supported.
                self.answer_queries();
                self.reply(status::SUPPORTED);
            }
            Some(("7501", report)) => self.records.take(report),
            // A shell shows its prompt.
            Some(("133", mark)) if mark.starts_with('A') => self.records.program_has_ended(),
            Some(("52", request)) => {
                // `base64` breaks its lines.
                let data = request.split_once(';').map(|(_, data)| data.replace(['\r', '\n', '='], ""));
                if let Some(Ok(bytes)) =
                    data.filter(|data| !data.is_empty()).map(|data| BASE64_STANDARD_NO_PAD.decode(data))
                {
                    self.copied = Some((String::from_utf8_lossy(&bytes).into_owned(), Instant::now()));
                    self.copies += 1;
                }
            }
            _ => {}
        }
    }

    fn answer_queries(&mut self) {
        while let Ok(event) = self.events.try_recv() {
            let answer = self.answer(event);
            self.reply(&answer);
        }
    }

    /// A program that asks without reading gets no more answers.
    fn reply(&mut self, answer: &str) {
        if self.unsent.len() < limits::OUTPUT {
            self.unsent.extend(answer.bytes());
        }
    }

    /// Drops excess combining marks, which land on the cells just before the cursor.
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
                return word(self.term.colors()[index].unwrap_or_else(|| self.default_colour(index)));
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

    /// xterm's palette, with the user's own foreground and background.
    fn default_colour(&self, index: usize) -> Rgb {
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

    /// Gives the text that the input has copied, if any.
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
        self.records.user_has_typed();
        self.unsent.extend(bytes);
        Ok(None)
    }
}
