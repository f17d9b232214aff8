//! Writes cells in what the terminal can show. crossterm would write even the 16 colours in the codes of the 256.

use std::io::{self, BufWriter, Stdout, Write};

use anstyle::Effects;
use crossterm::cursor::MoveTo;
use ratatui::{
    backend::{Backend, ClearType, CrosstermBackend, WindowSize},
    buffer::Cell,
    layout::{Position, Size},
    style::Modifier,
};

use super::Capabilities;

const EFFECTS: [(Modifier, Effects); 8] = [
    (Modifier::BOLD, Effects::BOLD),
    (Modifier::DIM, Effects::DIMMED),
    (Modifier::ITALIC, Effects::ITALIC),
    (Modifier::UNDERLINED, Effects::UNDERLINE),
    (Modifier::SLOW_BLINK.union(Modifier::RAPID_BLINK), Effects::BLINK),
    (Modifier::REVERSED, Effects::INVERT),
    (Modifier::HIDDEN, Effects::HIDDEN),
    (Modifier::CROSSED_OUT, Effects::STRIKETHROUGH),
];

pub struct FallbackBackend {
    pub plain: CrosstermBackend<BufWriter<Stdout>>,
    pub capabilities: Capabilities,
}

impl Backend for FallbackBackend {
    type Error = io::Error;

    fn draw<'a, I: Iterator<Item = (u16, u16, &'a Cell)>>(&mut self, content: I) -> io::Result<()> {
        let (mut last, mut look) = (None, None);
        for (x, y, cell) in content {
            if last.replace((x + 1, y)) != Some((x, y)) {
                crossterm::queue!(self.plain, MoveTo(x, y))?;
            }
            if look.replace((cell.fg, cell.bg, cell.modifier)) != look {
                let effects = EFFECTS.iter().filter(|(modifier, _)| cell.modifier.intersects(*modifier));
                let style = anstyle::Style::new()
                    .effects(effects.fold(Effects::new(), |all, (_, effect)| all | *effect))
                    .fg_color(self.capabilities.colour(cell.fg))
                    .bg_color(self.capabilities.colour(cell.bg));
                write!(self.plain, "{}{style}", anstyle::Reset)?;
            }
            self.plain.write_all(self.capabilities.text(cell.symbol()).as_bytes())?;
        }
        write!(self.plain, "{}", anstyle::Reset)
    }

    fn hide_cursor(&mut self) -> io::Result<()> {
        self.plain.hide_cursor()
    }

    fn show_cursor(&mut self) -> io::Result<()> {
        self.plain.show_cursor()
    }

    fn get_cursor_position(&mut self) -> io::Result<Position> {
        self.plain.get_cursor_position()
    }

    fn set_cursor_position<P: Into<Position>>(&mut self, position: P) -> io::Result<()> {
        self.plain.set_cursor_position(position)
    }

    fn clear(&mut self) -> io::Result<()> {
        self.plain.clear()
    }

    fn clear_region(&mut self, clear_type: ClearType) -> io::Result<()> {
        self.plain.clear_region(clear_type)
    }

    fn size(&self) -> io::Result<Size> {
        self.plain.size()
    }

    fn window_size(&mut self) -> io::Result<WindowSize> {
        self.plain.window_size()
    }

    fn flush(&mut self) -> io::Result<()> {
        Backend::flush(&mut self.plain)
    }
}
