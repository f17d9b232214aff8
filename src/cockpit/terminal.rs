//! Takes over the terminal, and gives it back however the cockpit ends.

use std::io::{self, BufWriter, IsTerminal, Stdout};

use anyhow::{Result, ensure};
use crossterm::{
    clipboard::CopyToClipboard,
    cursor::Show,
    event::{
        DisableBracketedPaste, EnableBracketedPaste, KeyboardEnhancementFlags, PopKeyboardEnhancementFlags,
        PushKeyboardEnhancementFlags,
    },
    execute,
    style::{Print, ResetColor},
    terminal::{
        self, BeginSynchronizedUpdate, EndSynchronizedUpdate, EnterAlternateScreen, LeaveAlternateScreen,
    },
};
use ratatui::{Frame, Terminal, backend::CrosstermBackend};

use crate::model::limits;

/// Clicks and the wheel only. crossterm's own command also reports every movement, which would
/// wake the cockpit for nothing.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

pub struct Screen(Terminal<CrosstermBackend<BufWriter<Stdout>>>);

pub fn check() -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the cockpit needs a terminal; `pilothouse --help` lists the commands for scripts"
    );
    Ok(())
}

impl Screen {
    pub fn enter(mouse: bool) -> Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            // Whichever thread it was, the screen is gone.
            std::process::exit(101);
        }));
        let screen = Self(Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(
            64 * limits::KIB,
            io::stdout(),
        )))?);
        terminal::enable_raw_mode()?;
        // Tells Shift+Enter from Enter. Asking first would cost a round trip, and others ignore it.
        let keys = PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES);
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            EnableBracketedPaste,
            keys,
            Print(if mouse { MOUSE_ON } else { "" })
        )?;
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        crossterm::queue!(self.0.backend_mut(), BeginSynchronizedUpdate)?;
        self.0.draw(draw)?;
        execute!(self.0.backend_mut(), EndSynchronizedUpdate)
    }

    /// Makes the next frame repaint every cell.
    pub fn forget(&mut self) -> io::Result<()> {
        self.0.resize(self.0.size()?.into())
    }

    /// Through the terminal (OSC 52), so that it works over SSH too.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(self.0.backend_mut(), CopyToClipboard::to_clipboard_from(text))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    let modes = (EndSynchronizedUpdate, Print(MOUSE_OFF), PopKeyboardEnhancementFlags, DisableBracketedPaste);
    execute!(io::stdout(), modes.0, modes.1, modes.2, modes.3, ResetColor, LeaveAlternateScreen, Show).ok();
    terminal::disable_raw_mode().ok();
}
