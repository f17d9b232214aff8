//! What a component draws on: the frame, with the borders, lists and hints that all share.

use std::ops::Range;

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Style,
    text::{Line, Span},
    widgets::{Block, BorderType, Clear, Padding, Paragraph, Widget},
};

use super::{Context, View};
use crate::{
    cockpit::{
        hosts::HostId,
        terminal::Caret,
        widgets::{Field, Lines, Painter, width_of},
    },
    config::{keys::Command, theme::Role},
    model::{ApprovalId, PaneId, ScheduleId, Seq, SessionId, TaskId},
};

const POPUP_WIDTH: u16 = 76;

/// Keys, with what they do.
pub type Hint = (String, &'static str);

/// What lies under a point of the screen.
#[derive(Clone, Copy)]
pub enum Spot {
    View(View),
    Host(HostId),
    Session(HostId, SessionId),
    Approval(HostId, ApprovalId),
    Task(HostId, TaskId),
    Schedule(HostId, ScheduleId),
    /// A row of a screen's list, by its place.
    Row(usize),
    /// A row of the second list, which belongs to the selected `Row`.
    InnerRow(usize),
    Tab(usize),
    /// The finished sessions that are folded away.
    Folded,
    /// A text that scrolls.
    Page,
    Entry(Option<Seq>),
    Card,
    Composer,
    /// A window, by its focused pane.
    Window(PaneId),
}

/// What a frame records for the keys and clicks that follow it.
#[derive(Default)]
pub struct Drawn {
    pub caret: Caret,
    /// The focused card, if any of it is on screen.
    pub card: Option<ApprovalId>,
    pub spots: Vec<(Rect, Spot)>,
}

pub struct Canvas<'a, 'b> {
    pub frame: &'a mut Frame<'b>,
    pub cx: &'a Context,
    pub painter: &'a Painter,
    /// An overlay lies over what is being drawn, so that has no focus.
    pub is_covered: bool,
    pub drawn: Drawn,
}

impl Canvas<'_, '_> {
    pub fn render(&mut self, widget: impl Widget, area: Rect) {
        self.frame.render_widget(widget, area);
    }

    pub fn lines(&mut self, lines: Lines, area: Rect) {
        self.render(Paragraph::new(lines), area);
    }

    pub fn spot(&mut self, area: Rect, spot: Spot) {
        self.drawn.spots.push((area, spot));
    }

    pub fn blank(&mut self, area: Rect) {
        self.render(Clear, area);
        self.frame.buffer_mut().set_style(area, self.painter.theme[Role::Text]);
    }

    /// Focus shows in the weight of the border, not only in its colour.
    pub fn panel(&self, title: Vec<Span<'static>>, is_focused: bool) -> Block<'static> {
        let (shape, role) = match is_focused && !self.is_covered {
            true => (BorderType::Thick, Role::BorderFocused),
            false => (BorderType::Rounded, Role::Border),
        };
        let block = Block::bordered().border_type(shape).border_style(self.painter.theme[role]);
        block.padding(Padding::horizontal(1)).title(self.label(title))
    }

    pub fn titled(&self, title: &str, is_focused: bool) -> Block<'static> {
        self.panel(vec![self.painter.span(title, Role::Heading)], is_focused)
    }

    /// Text for a border, which would otherwise lend it its style.
    pub fn label(&self, spans: Vec<Span<'static>>) -> Line<'static> {
        let space = (!spans.is_empty()).then(|| Span::raw(" "));
        let base = Style::reset().patch(self.painter.theme[Role::Text]);
        let spans = space.clone().into_iter().chain(spans).chain(space);
        spans.map(|span| Span::styled(span.content, base.patch(span.style))).collect()
    }

    pub fn note(&self, text: Option<String>, role: Role) -> Line<'static> {
        self.label(Vec::from_iter(text.map(|text| self.painter.span(text, role))))
    }

    /// "3 of 8" for the corner of a list that has more than `least` rows.
    pub fn counter(&self, place: usize, count: usize, least: usize) -> Line<'static> {
        self.note((count > least).then(|| format!("{} of {count}", place + 1)), Role::Muted).right_aligned()
    }

    /// Draws `block` and gives the area inside it.
    pub fn block(&mut self, block: Block, area: Rect) -> Rect {
        let inner = inside(&block, area);
        self.render(block, area);
        inner
    }

    /// Like `block`, but clears the area first, and puts hints into the bottom border.
    pub fn cover(&mut self, block: Block, hints: Line<'static>, area: Rect) -> Rect {
        self.blank(area);
        self.block(block.title_bottom(self.label(hints.spans)), area)
    }

    /// Draws an empty popup with room for `rows` rows, and gives the area inside. Its top is fixed, so that it does
    /// not jump as it grows.
    pub fn popup(&mut self, bounds: Rect, title: &str, hints: Line<'static>, rows: usize) -> Rect {
        let height = rows.saturating_add(2).min(bounds.height.into()) as u16;
        let area = bounds.centered_horizontally(Constraint::Length(POPUP_WIDTH));
        let area = Rect { y: bounds.y + (bounds.height / 6).min(bounds.height - height), height, ..area };
        self.cover(self.titled(title, true), hints, area)
    }

    /// One row of a list, which reaches into the panel's padding. The selected one has a mark, for
    /// terminals without colour.
    pub fn row(&mut self, area: Rect, line: Line<'static>, is_selected: bool) {
        self.render(line, area);
        if is_selected {
            let padded = Rect { x: area.x.saturating_sub(1), width: area.width + 2, ..area };
            self.mark(area);
            self.frame.buffer_mut().set_style(padded, self.painter.theme[Role::Selection]);
        }
    }

    /// Marks a row in the padding to its left.
    pub fn mark(&mut self, row: Rect) {
        let area = Rect { x: row.x.saturating_sub(1), width: 1, ..row }.intersection(self.frame.area());
        self.render(self.painter.span("▌", Role::Accent), area);
    }

    /// Draws those `items` whose places are in `window`.
    pub fn list<T>(
        &mut self,
        area: Rect,
        window: Range<usize>,
        selected: Option<usize>,
        items: impl IntoIterator<Item = T>,
        mut paint: impl FnMut(usize, T) -> (Line<'static>, Spot),
    ) {
        for (index, (place, item)) in window.clone().zip(items.into_iter().skip(window.start)).enumerate() {
            let (line, spot) = paint(place, item);
            self.row(row(area, index), line, Some(place) == selected);
            self.spot(row(area, index), spot);
        }
    }

    pub fn centred(&mut self, area: Rect, lines: Lines) {
        let middle = area.centered_vertically(Constraint::Length(lines.len() as u16));
        self.render(Paragraph::new(lines).centered(), middle);
    }

    /// For a view with nothing in it; `advice` says what to press.
    pub fn empty(&mut self, area: Rect, heading: &str, advice: &str) {
        let prose = |text, role| self.painter.prose(text, role, area.width.min(60).into());
        let lines = [prose(heading, Role::Heading), vec![Line::default()], prose(advice, Role::Text)];
        self.centred(area, lines.concat());
    }

    /// A field with the caret, behind a sign that takes two columns.
    pub fn input(&mut self, sign: Span<'static>, field: &mut Field, placeholder: &str, area: Rect) {
        let [left, right] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(area);
        self.render(sign, left);
        field.draw(self.frame, right, self.painter, placeholder);
        field.show_caret(self.frame, right);
    }

    /// A field on the last line, behind the key that opened it. Gives that line.
    pub fn last_line(&mut self, key: &str, field: &mut Field, placeholder: &str) -> Rect {
        let area = self.frame.area().rows().next_back().unwrap_or_default();
        self.blank(area);
        self.input(self.painter.span(format!(" {key}"), Role::Key), field, placeholder, area);
        area
    }

    /// The keys of `commands` with what they do, as many as fit.
    pub fn hints(&self, commands: &[Command], width: usize) -> Line<'static> {
        self.keys(
            &Vec::from_iter(commands.iter().map(|command| (self.cx.key(*command), command.hint()))),
            width,
        )
    }

    /// Drops hints from the right to fit, but keeps the last, which is Back or Help.
    pub fn keys(&self, hints: &[Hint], width: usize) -> Line<'static> {
        self.keys_keeping(1, hints, width)
    }

    /// The `last` hints stay until all the others have gone.
    pub fn keys_keeping(&self, last: usize, hints: &[Hint], width: usize) -> Line<'static> {
        let spans = |(key, does): &Hint| {
            [self.painter.span(format!(" {key}"), Role::Key), self.painter.muted(format!(" {does} "))]
        };
        let mut all: Vec<_> = hints.iter().map(spans).collect();
        while all.len() > 1 && width_of(all.as_flattened()) > width {
            all.remove(all.len().saturating_sub(last + 1));
        }
        all.into_iter().flatten().collect()
    }
}

pub fn inside(block: &Block, area: Rect) -> Rect {
    block.inner(area).intersection(area)
}

/// The width inside a popup.
pub fn popup_width(bounds: Rect) -> u16 {
    bounds.width.min(POPUP_WIDTH).saturating_sub(4)
}

pub fn row(area: Rect, index: usize) -> Rect {
    Rect { y: area.y.saturating_add(index.try_into().unwrap_or(u16::MAX)), height: 1, ..area }
        .intersection(area)
}

/// Splits `rows` rows off the bottom of `area`.
pub fn split_bottom(area: Rect, rows: usize) -> [Rect; 2] {
    Layout::vertical([Constraint::Fill(1), Constraint::Length(rows as u16)]).areas(area)
}

/// Splits `rows` rows off the top of `area`.
pub fn split_top(area: Rect, rows: usize) -> [Rect; 2] {
    Layout::vertical([Constraint::Length(rows as u16), Constraint::Fill(1)]).areas(area)
}

/// Splits `columns` columns off the left of `area`.
pub fn split_left(area: Rect, columns: u16) -> [Rect; 2] {
    Layout::horizontal([Constraint::Length(columns), Constraint::Fill(1)]).areas(area)
}
