//! What a terminal shows, and what is done to it.

use crossterm::event::{KeyEvent, MouseEvent};
use serde::{Deserialize, Serialize};

use super::PaneId;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

/// One row of a screen, without the blanks at its end.
pub type Row = Vec<Run>;

/// Cells of one look, from a column on. Either each character takes one column, or it is a single cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run(pub u16, pub String, pub Look);

/// The foreground, the background, and the bits of ratatui's `Modifier`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Look(pub Option<Colour>, pub Option<Colour>, pub u16);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Colour {
    Indexed(u8),
    Rgb([u8; 3]),
}

/// The colours of the user's terminal, which programs ask for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Palette {
    pub foreground: [u8; 3],
    pub background: [u8; 3],
}

impl Default for Palette {
    fn default() -> Self {
        Self { foreground: [0xd0; 3], background: [0; 3] }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Screen {
    pub rows: Vec<Row>,
    pub cursor: Cursor,
    pub status: ScreenStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub column: u16,
    pub row: u16,
    pub is_visible: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScreenStatus {
    pub columns: u16,
    pub rows: u16,
    pub title: String,
    /// How far it is scrolled back, and how far it can be.
    pub scrolled: Option<(usize, usize)>,
    /// How often its program has asked to fill the clipboard.
    #[serde(default)]
    pub copies: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScreenChange {
    pub pane: PaneId,
    pub rows: Vec<(u16, Row)>,
    pub cursor: Cursor,
    pub status: ScreenStatus,
    /// It follows on input, so someone waits for it.
    pub is_echo: bool,
}

impl ScreenChange {
    /// Makes one change of this and the one after it.
    pub fn absorb(&mut self, mut later: Self) {
        let is_kept =
            |index: u16| index < later.status.rows && later.rows.iter().all(|(new, _)| *new != index);
        self.rows.retain(|(index, _)| is_kept(*index));
        later.rows.append(&mut self.rows);
        *self = Self { is_echo: self.is_echo || later.is_echo, ..later };
    }
}

impl Screen {
    /// The change from `old` to this screen, or None if there is none.
    pub fn since(&self, old: &Self, pane: PaneId, is_echo: bool) -> Option<ScreenChange> {
        let changed =
            (0..).zip(&self.rows).filter(|(index, row)| old.rows.get(usize::from(*index)) != Some(row));
        let rows: Vec<_> = changed.map(|(index, row)| (index, row.clone())).collect();
        (!rows.is_empty() || self.cursor != old.cursor || self.status != old.status).then(|| ScreenChange {
            pane,
            rows,
            cursor: self.cursor,
            status: self.status.clone(),
            is_echo,
        })
    }

    pub fn apply(&mut self, change: ScreenChange) {
        self.rows.resize(change.status.rows.into(), Row::new());
        for (index, row) in change.rows {
            if let Some(own) = self.rows.get_mut(usize::from(index)) {
                *own = row;
            }
        }
        (self.cursor, self.status) = (change.cursor, change.status);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TerminalInput {
    Key(KeyEvent),
    /// As if it were typed.
    Text(String),
    Paste(String),
    /// A mouse event, at a cell of the pane's terminal.
    Mouse(MouseEvent),
    Copying(Copying),
}

/// A key of copy mode, in which the user moves through the history and selects text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Copying {
    Begin,
    End,
    Up,
    Down,
    Left,
    Right,
    NextWord,
    PreviousWord,
    LineStart,
    LineEnd,
    HalfPages(i32),
    Top,
    Bottom,
    Select {
        whole_lines: bool,
    },
    Find {
        text: String,
        backwards: bool,
    },
    /// Gives the selection, and ends.
    Take,
}
