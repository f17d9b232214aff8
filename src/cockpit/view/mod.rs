//! Draws the cockpit. It does no I/O, and costs what is visible.

mod approvals;
mod audit;
mod away;
mod card;
mod changes;
mod channels;
mod chrome;
mod conversation;
mod editor;
mod form;
mod help;
mod hints;
mod hosts;
mod inspector;
mod layers;
mod memory;
mod menu;
mod panes;
mod profiles;
mod queue;
mod review;
mod schedules;
mod search;
mod sessions;
mod sheet;
mod team;
mod versions;

use jiff::Timestamp;
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Position, Rect},
    text::{Line, Span},
    widgets::{Block, BorderType, Clear, Padding, Paragraph},
};

pub use self::panes::caret;
use super::{
    app::{App, View},
    layer::Scroll,
    link::HostId,
    memory::Tab,
    paint::{Lines, Painter},
    terminal::Caret,
};
use crate::{
    config::{keys::Command, theme::Role},
    model::{ApprovalId, PaneId, ScheduleId, Seq, SessionId, TaskId},
};

/// Below this width, one pane shows at a time.
const NARROW: u16 = 72;

/// What lies under a point of the screen.
#[derive(Clone, Copy)]
pub enum Hit {
    Tab(View),
    Host(HostId),
    Session((HostId, SessionId)),
    Approval((HostId, ApprovalId)),
    Task((HostId, TaskId)),
    Schedule((HostId, ScheduleId)),
    Profile(usize),
    ProfileTab(usize),
    MemoryTab(Tab),
    /// Of a menu, or of a file's versions.
    Choice(usize),
    /// The text of a profile's tab, of a row of memory, or of a file under review.
    Page,
    /// Of the log, the rules, a profile's tab, memory, the changed files or an absence.
    Row(usize),
    /// Of a file under review.
    Line(usize),
    Entry(Option<Seq>),
    Card,
    Composer,
    /// By its focused pane.
    Window(PaneId),
    /// Of a team.
    Member(usize),
}

/// What the last frame leaves for the next one, and for the keys and clicks between them.
#[derive(Default)]
pub struct Surface {
    pub is_narrow: bool,
    pub caret: Caret,
    pub card: Scroll,
    painted_card: Option<card::Painted>,
    sessions: Scroll,
    approvals: Scroll,
    log: Scroll,
    rules: Scroll,
    tasks: Scroll,
    schedules: Scroll,
    news: Scroll,
    channels: Scroll,
    profiles: Scroll,
    memory: Scroll,
    /// The row of memory that `page` is about.
    memory_row: Option<(Tab, usize)>,
    page_rows: Scroll,
    pub page: Scroll,
    files: Scroll,
    hits: Vec<(Rect, Hit)>,
}

impl Surface {
    pub fn forget_card(&mut self) {
        self.painted_card = None;
    }

    pub fn hit(&self, point: Position) -> Option<Hit> {
        self.hits.iter().rfind(|(area, _)| area.contains(point)).map(|(_, hit)| *hit)
    }
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame, now: Timestamp) {
        let area = frame.area();
        (self.now, self.surface.is_narrow) = (now, area.width < NARROW);
        self.surface.hits.clear();
        self.surface.caret = None;
        blank(frame, area, &self.painter);

        let footer = chrome::footer(self, area.width.into());
        let [links, footing] = [hosts::height(self), footer.len() as u16].map(Constraint::Length);
        let [top, links, body, bottom] =
            Layout::vertical([Constraint::Length(1), links, Constraint::Fill(1), footing]).areas(area);
        chrome::header(self, frame, top);
        hosts::draw(self, frame, links);
        match self.view {
            _ if !self.is_loaded() => {}
            View::Sessions => sessions::draw(self, frame, body),
            View::Review => review::draw(self, frame, body),
            // A long message lies over the panes, whose terminals would otherwise change their size.
            View::Panes => panes::draw(
                self,
                frame,
                Rect { height: area.height.saturating_sub(2 + links.height), ..body }.intersection(area),
            ),
            View::Approvals => approvals::draw(self, frame, body),
            View::Log => audit::log(self, frame, body),
            View::Rules => audit::rules(self, frame, body),
            View::Profiles => profiles::draw(self, frame, body),
            View::Memory => memory::draw(self, frame, body),
            View::Queue | View::Schedules => queue::draw(self, frame, body),
            View::Channels => channels::draw(self, frame, body),
            View::Away => away::draw(self, frame, body),
        }
        blank(frame, bottom, &self.painter);
        frame.render_widget(Paragraph::new(footer), bottom);
        if self.view == View::Panes && self.toast.is_none() {
            let keys = if self.layers.is_empty() { hints::commands(self) } else { Vec::new() };
            panes::windows(self, frame, row(bottom, usize::from(bottom.height).saturating_sub(1)), &keys);
        }
        layers::draw(self, frame, body, bottom);
    }

    /// Keys with what they do, as many as fit.
    fn hints(&self, commands: &[Command], width: usize) -> Line<'static> {
        let own = |command| {
            memory::hint(self, command)
                .filter(|_| self.view == View::Memory)
                .or_else(|| channels::hint(self, command))
        };
        let hint = |&command: &Command| (self.key(command), own(command).unwrap_or(command.hint()));
        let hints: Vec<_> = commands.iter().map(hint).collect();
        hints_of(&hints, &self.painter, width)
    }

    fn key(&self, command: Command) -> String {
        self.setting.keymap.label(command)
    }
}

/// The last hint is the way out or to more, so it is the last to be left out.
fn hints_of(hints: &[(String, &str)], painter: &Painter, width: usize) -> Line<'static> {
    hints_keeping(1, hints, painter, width)
}

/// The `last` ones stay until all the others have gone.
fn hints_keeping(last: usize, hints: &[(String, &str)], painter: &Painter, width: usize) -> Line<'static> {
    let spans = |(key, does): &(String, &str)| {
        [painter.span(format!(" {key}"), Role::Key), painter.span(format!(" {does} "), Role::Muted)]
    };
    let mut all: Vec<_> = hints.iter().map(spans).collect();
    while all.len() > 1 && all.iter().flatten().map(Span::width).sum::<usize>() > width {
        all.remove(all.len().saturating_sub(last + 1));
    }
    all.into_iter().flatten().collect()
}

fn blank(frame: &mut Frame, area: Rect, painter: &Painter) {
    frame.render_widget(Clear, area);
    frame.buffer_mut().set_style(area, painter.theme[Role::Text]);
}

/// Focus shows in the weight of the border, not only in its colour.
fn panel(title: Vec<Span<'static>>, focused: bool, painter: &Painter) -> Block<'static> {
    let (shape, role) =
        if focused { (BorderType::Thick, Role::BorderFocused) } else { (BorderType::Rounded, Role::Border) };
    let block = Block::bordered()
        .border_type(shape)
        .border_style(painter.theme[role])
        .padding(Padding::horizontal(1));
    block.title(label(title, painter))
}

/// Text for a border, which would otherwise lend it its style.
fn label(spans: Vec<Span<'static>>, painter: &Painter) -> Line<'static> {
    let space = (!spans.is_empty()).then(|| Span::raw(" "));
    let base = ratatui::style::Style::reset().patch(painter.theme[Role::Text]);
    Line::from_iter(
        space
            .clone()
            .into_iter()
            .chain(spans)
            .chain(space)
            .map(|span| Span::styled(span.content, base.patch(span.style))),
    )
}

fn titled(title: &str, focused: bool, painter: &Painter) -> Block<'static> {
    panel(vec![painter.span(title, Role::Heading)], focused, painter)
}

/// Draws `block` and gives the area inside it.
fn frame_with(frame: &mut Frame, block: Block, area: Rect) -> Rect {
    let inner = block.inner(area);
    frame.render_widget(block, area);
    inner.intersection(area)
}

fn row(area: Rect, index: usize) -> Rect {
    Rect { y: area.y.saturating_add(index.try_into().unwrap_or(u16::MAX)), height: 1, ..area }
        .intersection(area)
}

/// One row of a list, which reaches into the panel's padding. The selected one has a mark, for
/// terminals without colour.
fn list_row(frame: &mut Frame, area: Rect, line: Line<'static>, selected: bool, painter: &Painter) {
    if !selected {
        return frame.render_widget(line, area);
    }
    let padded =
        Rect { x: area.x.saturating_sub(1), width: area.width + 2, ..area }.intersection(frame.area());
    frame.render_widget(line, area);
    frame.render_widget(painter.span("▌", Role::Accent), padded);
    frame.buffer_mut().set_style(padded, painter.theme[Role::Selection]);
}

fn centred(frame: &mut Frame, area: Rect, lines: Lines) {
    let middle = area.centered_vertically(Constraint::Length(lines.len() as u16));
    frame.render_widget(Paragraph::new(lines).centered(), middle);
}

/// For a view with nothing in it; `advice` says what to press.
fn empty_view(frame: &mut Frame, area: Rect, heading: &str, advice: &str, painter: &Painter) {
    let width = usize::from(area.width.min(60));
    let (heading, advice) =
        (painter.prose(heading, Role::Heading, width), painter.prose(advice, Role::Text, width));
    centred(frame, area, [heading, vec![Line::default()], advice].concat());
}
