//! Takes over the terminal, and gives it back however the cockpit ends.

mod backend;
mod capabilities;
mod decoder;
mod keyboard;
mod tmux;

use std::{
    collections::HashSet,
    ffi::OsString,
    io::{self, BufWriter, IsTerminal, Stdout},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use crossterm::{
    clipboard::CopyToClipboard,
    cursor::{Hide, MoveTo, RestorePosition, SavePosition, Show},
    event::{
        DisableBracketedPaste, DisableFocusChange, EnableBracketedPaste, EnableFocusChange,
        KeyboardEnhancementFlags, PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
    },
    execute,
    style::{Print, ResetColor},
    terminal::{
        self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
        SetTitle,
    },
};
use ratatui::{
    Frame, Terminal,
    backend::{Backend, CrosstermBackend},
    buffer::Buffer,
    layout::{Position, Rect},
};
use tokio::process::Command;
use unicode_width::UnicodeWidthStr;

use self::backend::FallbackBackend;
pub use self::{capabilities::Capabilities, keyboard::Keyboard, tmux::Tmux};
use crate::{
    config::{Attention, Notification},
    model::{Environment, Palette, limits, text},
};

/// Clicks, drags and the wheel only. crossterm's own command also reports every movement, which would
/// wake the cockpit for nothing.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1002h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1002l\x1b[?1000l";

/// xterm's way to tell Shift+Enter from Enter. Its first level leaves the well-known keys as they are.
const MODIFY_OTHER_KEYS_ON: &str = "\x1b[>4;1m";
const MODIFY_OTHER_KEYS_OFF: &str = "\x1b[>4;0m";

/// The terminal keeps a stack of titles.
const PUSH_TITLE: &str = "\x1b[22;0t";
const POP_TITLE: &str = "\x1b[23;0t";

pub struct Screen {
    terminal: Terminal<FallbackBackend>,
    tmux: Option<Tmux>,
    attention: Attention,
    mouse: bool,
    /// Rows that were written behind ratatui's back.
    patched: HashSet<Rect>,
}

/// Where a terminal's cursor is, and whether it shows. Input methods need it either way.
pub type Caret = Option<(Position, bool)>;

pub struct Patch {
    /// Each as it is on the screen, and as it is to be.
    pub rows: Vec<[Buffer; 2]>,
    pub caret: Caret,
}

/// The colours of the user's terminal, if it reports them.
pub fn palette() -> Option<Palette> {
    let mut options = terminal_colorsaurus::QueryOptions::default();
    options.timeout = Duration::from_millis(300);
    let colours = terminal_colorsaurus::color_palette(options).ok()?;
    Some(Palette {
        foreground: colours.foreground.scale_to_8bit().into(),
        background: colours.background.scale_to_8bit().into(),
    })
}

pub fn check() -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the cockpit needs a terminal; `pilothouse --help` lists the commands for scripts"
    );
    Ok(())
}

impl Screen {
    pub fn enter(mouse: bool, attention: Attention, capabilities: Capabilities) -> Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            // Whichever thread panicked, the screen has been given back, so the cockpit cannot go on.
            std::process::exit(101);
        }));
        let output = BufWriter::with_capacity(64 * limits::KIB, io::stdout());
        let screen = Self {
            terminal: Terminal::new(FallbackBackend { plain: CrosstermBackend::new(output), capabilities })?,
            tmux: Tmux::around(&Environment::current()),
            attention,
            mouse,
            patched: HashSet::new(),
        };
        screen.take().map(|()| screen)
    }

    fn output(&mut self) -> &mut CrosstermBackend<BufWriter<Stdout>> {
        &mut self.terminal.backend_mut().plain
    }

    fn take(&self) -> Result<()> {
        terminal::enable_raw_mode()?;
        // Tells Shift+Enter from Enter. Asking first would cost a round trip, and others ignore it.
        // The alternate keys say what Shift makes of a key, and which Latin letter another layout has there.
        let keys = PushKeyboardEnhancementFlags(
            KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES
                | KeyboardEnhancementFlags::REPORT_ALTERNATE_KEYS,
        );
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            // After a cockpit was killed, that screen is in use already.
            terminal::Clear(terminal::ClearType::All),
            EnableBracketedPaste,
            EnableFocusChange,
            Print(PUSH_TITLE),
            Print(MODIFY_OTHER_KEYS_ON),
            keys,
            Print(if self.mouse { MOUSE_ON } else { "" })
        )?;
        Ok(())
    }

    /// Runs a command on the terminal as it was found. A failure comes with what it wrote to stderr.
    pub async fn run_external(&mut self, words: &[OsString]) -> Result<()> {
        restore();
        let ended = async {
            Command::new(&words[0]).args(&words[1..]).stderr(Stdio::piped()).spawn()?.wait_with_output().await
        }
        .await;
        self.take()?;
        self.invalidate()?;
        let ended = ended.with_context(|| format!("starting {}", words[0].display()))?;
        let said = String::from_utf8_lossy(&ended.stderr);
        ensure!(
            ended.status.success(),
            "It ended with {}. {}",
            ended.status,
            said.lines().last().unwrap_or_default()
        );
        Ok(())
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame) -> Caret) -> io::Result<()> {
        crossterm::queue!(self.output(), BeginSynchronizedUpdate)?;
        let mut caret = None;
        let drawn = self.terminal.draw(|frame| caret = draw(frame))?.buffer;
        let mut cells = Vec::new();
        for row in self.patched.drain().map(|row| row.intersection(drawn.area)) {
            let mut points = row.positions();
            while let Some(point) = points.next() {
                cells.push((point, drawn[point].clone()));
                points.by_ref().take(drawn[point].symbol().width().saturating_sub(1)).for_each(drop);
            }
        }
        if !cells.is_empty() {
            let backend = self.terminal.backend_mut();
            crossterm::queue!(backend.plain, SavePosition)?;
            backend.draw(cells.iter().map(|(point, cell)| (point.x, point.y, cell)))?;
            crossterm::queue!(backend.plain, RestorePosition)?;
        }
        self.place(caret)?;
        execute!(self.output(), EndSynchronizedUpdate)
    }

    pub fn patch(&mut self, Patch { rows, caret }: Patch) -> io::Result<()> {
        for [old, new] in &rows {
            self.terminal.backend_mut().draw(old.diff(new).into_iter())?;
            self.patched.insert(new.area);
        }
        self.place(caret)?;
        Backend::flush(self.terminal.backend_mut())
    }

    fn place(&mut self, caret: Caret) -> io::Result<()> {
        match caret {
            Some((at, true)) => crossterm::queue!(self.output(), MoveTo(at.x, at.y), Show),
            Some((at, false)) => crossterm::queue!(self.output(), MoveTo(at.x, at.y), Hide),
            None => Ok(()),
        }
    }

    /// Makes the next frame repaint every cell.
    pub fn invalidate(&mut self) -> io::Result<()> {
        self.terminal.resize(self.terminal.size()?.into())
    }

    pub fn alert(&mut self, news: &str) -> io::Result<()> {
        let news = self.terminal.backend().capabilities.text(news);
        let notification =
            match (notification(self.attention.notification, &news, &Environment::current()), &mut self.tmux)
            {
                (Some(sequence), Some(tmux)) => tmux.pass_through(&sequence),
                (sequence, _) => sequence.unwrap_or_default(),
            };
        let bell = if self.attention.bell { "\x07" } else { "" };
        execute!(self.output(), Print(notification), Print(bell))
    }

    pub fn title(&mut self, title: &str) -> io::Result<()> {
        let title = self.terminal.backend().capabilities.text(&text::one_line(title, 80)).into_owned();
        if self.attention.title { execute!(self.output(), SetTitle(title)) } else { Ok(()) }
    }

    /// Copies through the terminal (OSC 52), so that it works over SSH too.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        if self.tmux.as_ref().is_some_and(|tmux| tmux.copy(text)) {
            return Ok(());
        }
        execute!(self.output(), CopyToClipboard::to_clipboard_from(text))
    }
}

/// Several terminals know both sequences, so only one is sent.
fn notification(kind: Notification, news: &str, environment: &Environment) -> Option<String> {
    let is_named = |name| environment.get("TERM").is_some_and(|term| term.starts_with(name));
    let prefers_777 = environment.get("VTE_VERSION").is_some() || is_named("rxvt") || is_named("foot");
    let news = text::one_line(news, 200).replace(';', ",");
    match kind {
        Notification::Off => None,
        Notification::Osc777 => Some(format!("\x1b]777;notify;Pilothouse;{news}\x1b\\")),
        Notification::Auto if prefers_777 => notification(Notification::Osc777, &news, environment),
        Notification::Auto | Notification::Osc9 => Some(format!("\x1b]9;Pilothouse: {news}\x1b\\")),
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    execute!(
        io::stdout(),
        EndSynchronizedUpdate,
        Print(MOUSE_OFF),
        PopKeyboardEnhancementFlags,
        Print(MODIFY_OTHER_KEYS_OFF),
        DisableBracketedPaste,
        DisableFocusChange,
        Print(POP_TITLE),
        ResetColor,
        LeaveAlternateScreen,
        Show
    )
    .ok();
    terminal::disable_raw_mode().ok();
}
