//! What can lie over a view. The topmost layer gets every key.

pub mod form;
pub mod help;
pub mod line;
pub mod memory;
pub mod menu;
pub mod search;

use std::sync::Arc;

use self::{
    form::Form,
    help::Help,
    memory::{Addition, Inspector, Versions},
    menu::Menu,
    search::Search,
};
use super::{
    editor::Editor,
    field::Field,
    paint::{Breaks, Lines},
    review::hunks::Place,
};
use crate::{
    config::keys::Command,
    model::{ApprovalId, PaneId, Question, Reach, ScheduleId, SessionId, TaskId, Zone},
    protocol::{HandoverRequest, Part, Request},
};

pub enum Layer {
    Form(Box<Form>),
    Dialog(Box<Dialog>),
    Confirm(Box<Confirm>),
    Reader(Reader),
    Help(Box<Help>),
    Search(Box<Search>),
    Menu(Box<Menu>),
    Editor(Box<Editor>),
    Versions(Box<Versions>),
    Inspector(Box<Inspector>),
}

/// How a layer's request stands. The layer stays until the daemon agrees, so a refusal loses nothing typed.
#[derive(Default)]
pub enum Progress {
    #[default]
    Editing,
    Awaiting(u64),
    Refused(String),
}

impl Layer {
    pub fn field(&mut self) -> Option<&mut Field> {
        match self {
            Self::Form(form) => form.field(),
            Self::Dialog(dialog) => Some(&mut dialog.field),
            Self::Search(search) => Some(&mut search.field),
            Self::Help(help) => help.is_typing.then_some(&mut help.filter),
            Self::Editor(editor) => editor.find.field.as_mut(),
            Self::Confirm(_) | Self::Reader(_) | Self::Menu(_) | Self::Versions(_) | Self::Inspector(_) => {
                None
            }
        }
    }

    pub fn editor(&mut self) -> Option<&mut Editor> {
        if let Self::Editor(editor) = self { Some(editor) } else { None }
    }

    /// What stands on the `:` line, with its sign.
    pub fn typed(&self) -> Option<String> {
        match self {
            Self::Dialog(dialog) if dialog.intent == Intent::Line => {
                Some(format!(":{}", dialog.field.text().trim()))
            }
            _ => None,
        }
    }

    pub fn progress(&mut self) -> Option<&mut Progress> {
        match self {
            Self::Form(form) => Some(&mut form.progress),
            Self::Dialog(dialog) => Some(&mut dialog.progress),
            _ => None,
        }
    }
}

/// Asks for one text.
pub struct Dialog {
    pub title: String,
    pub intro: String,
    pub field: Field,
    pub intent: Intent,
    pub progress: Progress,
}

impl Dialog {
    pub fn has_unsaved_file(&self) -> bool {
        matches!(&self.intent, Intent::Profile(ProfileIntent::Save { was, .. }) | Intent::Handover { was, .. } if **was != self.field.text())
    }

    pub fn layer(title: impl Into<String>, intro: impl Into<String>, field: Field, intent: Intent) -> Layer {
        Layer::Dialog(Box::new(Self {
            title: title.into(),
            intro: intro.into(),
            field,
            intent,
            progress: Progress::Editing,
        }))
    }
}

/// What a dialog's text is for.
#[derive(Clone, PartialEq)]
pub enum Intent {
    Line,
    Filter,
    /// Searches memory.
    Recall,
    Add(Addition),
    Theme,
    /// Of a new schedule.
    Timing,
    Host,
    Attach,
    /// One of these, by its name.
    OpenTemporaryFile(SessionId),
    Unarchive(Vec<(SessionId, String)>),
    Rename(SessionId),
    Model(SessionId),
    Effort(SessionId),
    EditTask(TaskId, SessionId),
    EditSchedule(ScheduleId),
    Reschedule(ScheduleId, Zone),
    /// An edit that came too late for its task, or a message whose pane lost the focus.
    Send(SessionId),
    /// Text whose session or host is gone.
    Copy,
    Mode(SessionId),
    Always(ApprovalId, Reach),
    Deny(ApprovalId),
    Land(SessionId),
    Find,
    OpenPane,
    RenameWindow(PaneId),
    /// The three steps to a team.
    TeamTemplate,
    TeamGoal(String),
    TeamAgent {
        template: String,
        goal: String,
    },
    Comment {
        session: SessionId,
        path: String,
        place: Place,
        code: String,
    },
    SendComments(SessionId),
    /// The two steps of a switch or a fork.
    Successor(Box<HandoverRequest>),
    Handover {
        request: Box<HandoverRequest>,
        was: Arc<str>,
    },
    Profile(ProfileIntent),
    /// The next of `questions` after those that have `replies`.
    Reply {
        approval: ApprovalId,
        questions: Vec<Question>,
        replies: Vec<String>,
    },
}

#[derive(Clone, PartialEq)]
pub enum ProfileIntent {
    /// The three steps to a new profile.
    Name,
    Agent(String),
    Preset {
        profile: String,
        agent: String,
    },
    Rename(String),
    Copy(String),
    Export(String),
    Import,
    File {
        profile: String,
        tab: String,
    },
    Save {
        part: Part,
        version: u32,
        was: Arc<str>,
    },
}

impl Intent {
    /// In a file, Enter starts a line, and another key saves.
    pub fn is_file(&self) -> bool {
        matches!(self, Self::Profile(ProfileIntent::Save { .. }) | Self::Handover { .. })
    }
}

/// Asks yes or no. Escape does neither.
pub struct Confirm {
    pub title: String,
    pub text: String,
    pub yes: (&'static str, Request),
    pub no: (&'static str, Option<Request>),
    pub scroll: Scroll,
}

impl Confirm {
    /// One whose no only closes it.
    pub fn layer(
        title: impl Into<String>,
        text: impl Into<String>,
        yes: (&'static str, Request),
        no: &'static str,
    ) -> Layer {
        Layer::Confirm(Box::new(Self {
            title: title.into(),
            text: text.into(),
            yes,
            no: (no, None),
            scroll: Scroll::default(),
        }))
    }
}

/// Shows a long text.
pub struct Reader {
    pub title: String,
    pub text: String,
    pub breaks: Breaks,
    pub scroll: Scroll,
    pub painted: Option<(usize, Lines)>,
}

impl Reader {
    pub fn layer(title: impl Into<String>, text: String) -> Layer {
        Layer::Reader(Self::new(title.into(), text, Breaks::Words))
    }

    /// For a text in which every space counts.
    pub fn verbatim(title: &str, text: String) -> Layer {
        Layer::Reader(Self::new(title.to_owned(), text, Breaks::Anywhere))
    }

    fn new(title: String, text: String, breaks: Breaks) -> Self {
        Self { title, text, breaks, scroll: Scroll::default(), painted: None }
    }
}

/// A long text that scrolls.
#[derive(Default)]
pub struct Sheet {
    pub scroll: Scroll,
    /// For one width and one revision of the painter.
    pub painted: Option<((usize, u64), Lines)>,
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

    pub fn by_half_pages(&mut self, pages: isize) {
        self.by(pages * (self.height / 2).max(1).cast_signed());
    }

    /// Other commands do nothing.
    pub fn go(&mut self, command: Option<Command>) {
        match command {
            Some(Command::Up) => self.by(-1),
            Some(Command::Down) => self.by(1),
            Some(Command::PageUp) => self.by_half_pages(-1),
            Some(Command::PageDown | Command::Fold) => self.by_half_pages(1),
            Some(Command::Top) => self.by(isize::MIN),
            Some(Command::Bottom) => self.by(isize::MAX),
            _ => {}
        }
    }

    /// The lines in sight.
    pub fn window(&mut self, lines: usize, height: usize) -> std::ops::Range<usize> {
        (self.last_top, self.height) = (lines.saturating_sub(height), height);
        self.top = self.top.min(self.last_top);
        self.top..lines.min(self.top + height)
    }

    /// Moves no further than it takes to have `line` in sight.
    pub fn window_with(&mut self, line: usize, lines: usize, height: usize) -> std::ops::Range<usize> {
        self.top = self.top.min(line).max((line + 1).saturating_sub(height));
        self.window(lines, height)
    }
}

#[test]
fn a_key_before_the_first_frame_scrolls() {
    let mut scroll = Scroll::default();
    scroll.go(Some(Command::Bottom));
    assert_eq!(scroll.window(100, 10), 90..100);
}
