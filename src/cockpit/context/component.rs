//! The two kinds of component: a screen, and an overlay that lies over it.
//!
//! Each owns its state, commands, hints, fetching and drawing. Drawing only reads the context.

use std::any::Any;

use crossterm::event::{Event, KeyEvent, MouseEvent};
use jiff::Timestamp;
use ratatui::layout::Rect;

use super::{Canvas, Context, Spot, applicable_hints};
use crate::{
    cockpit::widgets::Field,
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::SessionId,
    protocol::Update,
};

/// A view is identified by the command that shows it. Only the views that code refers to have a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct View(pub Command);

impl View {
    pub const SESSIONS: Self = Self(Command::Sessions);
    pub const REVIEW: Self = Self(Command::Diff);
    pub const COMPARE: Self = Self(Command::Compare);
    pub const APPROVALS: Self = Self(Command::Approvals);
    pub const LOG: Self = Self(Command::Log);
    pub const RULES: Self = Self(Command::Rules);
    pub const QUEUE: Self = Self(Command::Queue);
    pub const SCHEDULES: Self = Self(Command::Schedules);
    pub const AWAY: Self = Self(Command::Away);
    pub const PANES: Self = Self(Command::Panes);
    pub const MEMORY: Self = Self(Command::Memory);
}

/// News for all components, shown or not.
pub enum Notice {
    /// A view was asked for, perhaps the one that was shown already.
    Shown {
        from: View,
    },
    /// Another host is the current one, so the ids that a component holds are no longer valid.
    HostChanged,
    /// The current host has come back with another database. `HostChanged` follows.
    DatabaseChanged,
    /// The current host has a new connection, on which nothing is watched.
    Connected,
    /// Pushes of the current host may have been missed.
    Outdated,
    /// The current host has pushed something that no board holds.
    Pushed(Update),
    /// A command has answered with the knowledge folders.
    FoldersListed,
    EditorClosed,
    /// The command that had the terminal has ended; an editor, with its text.
    Returned(Option<String>),
    Closing,
}

/// Whether an overlay stays open.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Stay,
    Close,
}

impl From<()> for Flow {
    fn from((): ()) -> Self {
        Self::Stay
    }
}

/// The commands whose conditions hold, in their order: `commands![Stop if is_busy, Back]`.
macro_rules! commands {
    ($($command:ident $(if $condition:expr)?),* $(,)?) => {
        Vec::from_iter([$(Some(Command::$command)$(.filter(|_| $condition))?),*].into_iter().flatten())
    };
}
pub(crate) use commands;

pub trait Screen: Any {
    /// The scope in which keys are looked up.
    fn scope(&self, cx: &Context) -> Scope;

    /// The session that a command is about.
    fn target(&self, _: &Context) -> Option<SessionId> {
        None
    }

    /// What is worth pressing now, the most useful first.
    fn hints(&self, cx: &Context) -> Vec<Command>;

    fn hint(&self, command: Command) -> &'static str {
        command.hint()
    }

    /// Says whether it has dealt with `command`. Otherwise that does what it does anywhere.
    fn command(&mut self, command: Command, cx: &mut Context) -> bool;

    /// Moves the selection.
    fn step(&mut self, by: isize, cx: &mut Context);

    fn click(&mut self, spot: Spot, cx: &mut Context);

    /// The wheel has turned over something that is no row of a list.
    fn scroll(&mut self, _: Spot, _lines: isize, _: &mut Context) {}

    /// Says whether it has taken `event`, before any key is looked up.
    fn intercept(&mut self, _: &Event, _: &mut Context) -> bool {
        false
    }

    /// Keeps its part of the selection valid. It runs after each input while the screen is shown.
    fn select(&mut self, _: &mut Context) {}

    /// Takes in its replies, and asks for what it lacks. It runs after `select`.
    fn fetch(&mut self, _: &mut Context) {}

    fn notify(&mut self, _: &Notice, _: &mut Context) {}

    /// When it has something to do without an input.
    fn due(&self) -> Option<Timestamp> {
        None
    }

    /// Whether its tab shows even where room is scarce.
    fn needs_tab(&self, _: &Context) -> bool {
        true
    }

    /// The sign, the count and the role of the badge on its tab.
    fn badge(&self, _: &Context) -> (&'static str, usize, Role) {
        ("", 0, Role::Text)
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect);

    /// Draws the last line. It is not called while a toast is there.
    fn draw_status(&self, canvas: &mut Canvas, area: Rect) {
        if !canvas.is_covered {
            canvas.render(canvas.keys(&applicable_hints(self, canvas.cx), area.width.into()), area);
        }
    }
}

/// The topmost overlay gets every key, and the current host stays while one is open.
pub trait Overlay: Any {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow;

    /// The field that takes pastes and completions.
    fn field(&mut self) -> Option<&mut Field> {
        None
    }

    /// Says whether it has taken a paste by itself, and not through its field.
    fn paste(&mut self, _: &str) -> bool {
        false
    }

    /// The left button is pressed or dragged.
    fn point(&mut self, _: MouseEvent, _: Option<Spot>) {}

    fn wheel(&mut self, _: Option<Spot>, _notches: isize) {}

    /// Takes in its replies, and asks for what it lacks. It runs after each input.
    fn fetch(&mut self, _: &mut Context) -> Flow {
        Flow::Stay
    }

    fn notify(&mut self, _: &Notice, _: &mut Context) {}

    /// When it has something to do without an input.
    fn due(&self, _: &Context) -> Option<Timestamp> {
        None
    }

    /// Whether it stays when its host comes back with another database, in which ids name other things.
    fn outlives_ids(&self) -> bool {
        false
    }

    /// Whether the overlay below it is drawn too.
    fn shows_below(&self) -> bool {
        false
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect);
}
