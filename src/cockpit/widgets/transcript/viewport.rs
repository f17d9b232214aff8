//! The part of a transcript that is in sight. Only entries near it are ever painted.

use std::rc::Rc;

use ratatui::text::{Line, Span};

use super::{Entry, Transcript, entry::PaintContext};
use crate::{
    cockpit::widgets::paint::{Lines, Painter, hang, markdown::Progress},
    config::theme::Role,
    model::{Seq, Stream},
};

/// Stands for the text that is still arriving, which comes after every entry.
pub const UNFINISHED: Seq = Seq(i64::MAX);
const MOST_PAINTED: usize = 300;
/// How far a step moves within an entry that is taller than the view.
const STEP: usize = 3;

/// The scroll position and the selection. Both are by entry and not by line, so they stay put when other entries
/// change.
#[derive(Default)]
pub struct Place {
    /// None follows the end.
    top: Option<(Seq, usize)>,
    /// None is the last entry.
    selected: Option<Seq>,
    /// The width, the height and the closing lines of the last frame.
    frame: (usize, usize, Rc<Lines>),
}

#[derive(Clone, Copy)]
pub enum Motion {
    Lines(isize),
    HalfPages(isize),
    Previous,
    Next,
    Top,
    End,
}

/// Blocks are the entries, then the unfinished text, then the closing lines.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Position {
    block: usize,
    line: usize,
}

pub struct Row {
    pub line: Line<'static>,
    pub entry: Option<Seq>,
    pub selected: bool,
}

pub struct Viewport<'a> {
    transcript: &'a mut Transcript,
    painter: &'a Painter,
}

impl Transcript {
    pub fn is_following(&self) -> bool {
        self.place.top.is_none()
    }

    /// `closing` is shown after everything else.
    pub fn set_frame(&mut self, width: usize, height: usize, closing: Lines) {
        self.place.frame = (width, height, Rc::new(closing));
    }

    pub fn view<'a>(&'a mut self, painter: &'a Painter) -> Viewport<'a> {
        let now = (self.place.frame.0, painter.revision);
        if std::mem::replace(&mut self.painted_for, now) != now || self.painted.len() > MOST_PAINTED {
            self.painted.clear();
        }
        Viewport { transcript: self, painter }
    }

    pub fn selected(&self) -> Option<&Entry> {
        self.selected_index().map(|index| &self.entries[index])
    }

    pub fn select(&mut self, seq: Seq) {
        self.place.selected = Some(seq);
    }

    pub(super) fn put_at_top(&mut self, seq: Seq) {
        (self.place.top, self.place.selected) = (Some((seq, 0)), Some(seq));
    }

    fn selected_index(&self) -> Option<usize> {
        let chosen = self.place.selected.and_then(|seq| self.index_of(seq));
        chosen.or_else(|| self.entries.iter().rposition(|entry| !self.is_hidden(entry)))
    }

    fn index_of(&self, seq: Seq) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.seq() == seq)
    }

    fn fold_of(&self, entry: &Entry) -> Option<bool> {
        // Folding everything is about tool calls; what was said stays readable.
        let general = self.all_unfolded.filter(|&unfolded| unfolded || entry.call().is_some());
        self.unfolded.get(&entry.seq()).copied().or(general)
    }

    fn is_hidden(&self, entry: &Entry) -> bool {
        entry.ancestors.iter().any(|seq| self.unfolded.get(seq).copied().or(self.all_unfolded) == Some(false))
    }

    /// Unfolds all, then folds all, then goes back to previews.
    pub fn cycle_all_folds(&mut self) {
        self.all_unfolded = match self.all_unfolded {
            None => Some(true),
            Some(true) => Some(false),
            Some(false) => None,
        };
        self.unfolded.clear();
        self.painted.clear();
    }
}

impl Viewport<'_> {
    fn height(&self) -> usize {
        self.transcript.place.frame.1
    }

    fn block_count(&self) -> usize {
        self.transcript.entries.len() + 2
    }

    fn lines(&mut self, block: usize) -> Rc<Lines> {
        let transcript = &*self.transcript;
        let entry = transcript.entries.get(block);
        if block > transcript.entries.len() {
            return transcript.place.frame.2.clone();
        } else if entry.is_some_and(|entry| transcript.is_hidden(entry)) {
            return Rc::default();
        }
        let seq = entry.map_or(UNFINISHED, Entry::seq);
        let lines = transcript.painted.get(&seq).cloned().unwrap_or_else(|| Rc::new(self.paint(block)));
        self.transcript.painted.insert(seq, lines.clone());
        lines
    }

    fn paint(&self, block: usize) -> Lines {
        let transcript = &*self.transcript;
        let entry = transcript.entries.get(block);
        let depth = entry.map_or(0, |entry| entry.ancestors.len().min(4));
        let cx = PaintContext {
            painter: self.painter,
            workspace: &transcript.workspace,
            unfinished: &transcript.unfinished,
            width: transcript.place.frame.0.saturating_sub(2 * depth).max(1),
            unfolded: entry.and_then(|entry| transcript.fold_of(entry)),
        };
        let Some(entry) = entry else {
            let thought = cx
                .unfinished
                .text(&Stream::Reasoning)
                .and_then(|text| text.lines().rfind(|line| !line.trim().is_empty()));
            let said = cx
                .unfinished
                .text(&Stream::Message)
                .map(|text| [vec![Line::default()], cx.message(text, Progress::Streaming)].concat());
            return thought.map(|text| cx.thought(text)).into_iter().chain(said).flatten().collect();
        };
        let rail: Span = self.painter.span("│ ".repeat(depth), Role::Border);
        let apart = block > 0 && entry.stands_apart(&transcript.entries[block - 1]);
        apart.then(Line::default).into_iter().chain(hang(entry.paint(&cx), rail.clone(), rail)).collect()
    }

    fn back(&mut self, Position { mut block, mut line }: Position, mut lines: usize) -> Position {
        while lines > line && block > 0 {
            (lines, block) = (lines - line, block - 1);
            line = self.lines(block).len();
        }
        Position { block, line: line.saturating_sub(lines) }
    }

    fn forward(&mut self, Position { mut block, mut line }: Position, lines: usize) -> Position {
        line += lines;
        while block < self.block_count() && line >= self.lines(block).len() {
            (line, block) = (line - self.lines(block).len(), block + 1);
        }
        Position { block, line }
    }

    /// The top of the view when the end is at its bottom.
    fn last_top(&mut self) -> Position {
        self.back(Position { block: self.block_count(), line: 0 }, self.height())
    }

    fn top(&mut self) -> Position {
        let last = self.last_top();
        let Some((seq, line)) = self.transcript.place.top else { return last };
        let block = if seq == UNFINISHED {
            Some(self.transcript.entries.len())
        } else {
            self.transcript.index_of(seq)
        };
        let top =
            block.map(|block| Position { block, line: line.min(self.lines(block).len().saturating_sub(1)) });
        top.filter(|top| *top < last).unwrap_or(last)
    }

    fn hold(&mut self, top: Position) {
        self.transcript.place.top =
            Some((self.transcript.entries.get(top.block).map_or(UNFINISHED, Entry::seq), top.line));
    }

    /// Reaching the end takes up following it again.
    fn scroll(&mut self, by: isize) {
        let top = self.top();
        let top =
            if by < 0 { self.back(top, by.unsigned_abs()) } else { self.forward(top, by.unsigned_abs()) };
        if top < self.last_top() {
            self.hold(top);
            let bottom = self.forward(top, self.height().saturating_sub(1));
            let selected = self
                .transcript
                .selected_index()
                .map(|index| index.clamp(top.block, bottom.block.max(top.block)));
            self.transcript.place.selected =
                selected.and_then(|index| self.transcript.entries.get(index)).map(Entry::seq);
        } else {
            self.go(Motion::End);
        }
    }

    pub fn go(&mut self, motion: Motion) {
        let (top, Some(selected)) = (self.top(), self.transcript.selected_index()) else { return };
        let below = self.forward(top, self.height());
        let transcript = &*self.transcript;
        let shown = |index: &usize| !transcript.is_hidden(&transcript.entries[*index]);
        match motion {
            Motion::Lines(by) => self.scroll(by),
            Motion::HalfPages(by) => self.scroll(by * (self.height() / 2).max(1).cast_signed()),
            Motion::Top => self.reveal(0),
            Motion::End => (self.transcript.place.top, self.transcript.place.selected) = (None, None),
            Motion::Previous if top.block == selected && top.line > 0 => {
                self.scroll(-STEP.min(top.line).cast_signed())
            }
            Motion::Previous => self.reveal((0..selected).rfind(shown).unwrap_or(selected)),
            Motion::Next if below.block == selected => self.scroll(STEP.cast_signed()),
            Motion::Next => match (selected + 1..transcript.entries.len()).find(shown) {
                Some(next) => self.reveal(next),
                None => self.go(Motion::End),
            },
        }
    }

    /// Selects an entry, and scrolls no further than it takes to show it.
    fn reveal(&mut self, block: usize) {
        let top = self.top();
        let start = Position { block, line: 0 };
        let ending_at_bottom = self.back(Position { block: block + 1, line: 0 }, self.height());
        let (first, last) =
            if ending_at_bottom < start { (ending_at_bottom, start) } else { (start, ending_at_bottom) };
        self.hold(if top < first {
            first
        } else if top > last && block > 0 {
            last
        } else if block == 0 {
            start
        } else {
            top
        });
        self.transcript.place.selected = Some(self.transcript.entries[block].seq());
    }

    /// Scrolls within the selected entry, if the first such line of it would be out of sight.
    pub fn reveal_line(&mut self, is_it: impl Fn(&str) -> bool) {
        let Some(block) = self.transcript.selected_index() else { return };
        let found = self.lines(block).iter().position(|line| is_it(&line.to_string()));
        if let Some(line) = found.filter(|line| *line >= self.height()) {
            self.hold(Position { block, line: line - self.height() / 3 });
        }
    }

    pub fn toggle_fold(&mut self) {
        let (top, Some(block)) = (self.top(), self.transcript.selected_index()) else { return };
        let seq = self.transcript.entries[block].seq();
        let before = self.lines(block).len();
        let was = self.transcript.fold_of(&self.transcript.entries[block]);
        for unfolded in [true, false].into_iter().skip(usize::from(was == Some(true))) {
            self.transcript.unfolded.insert(seq, unfolded);
            self.transcript.painted.remove(&seq);
            // A preview that already showed everything folds at once.
            if was.is_some() || self.lines(block).len() != before {
                break;
            }
        }
        self.hold(if top.block < block { top } else { Position { block, line: 0 } });
        self.transcript.place.selected = Some(seq);
    }

    /// Whether the start of what is loaded is in sight, or nearly.
    pub fn nears_start(&mut self) -> bool {
        let top = self.top();
        self.back(top, self.height()).block == 0
    }

    /// The same for its end.
    pub fn nears_end(&mut self) -> bool {
        let top = self.top();
        self.forward(top, 3 * self.height()).block >= self.block_count()
    }

    /// Whether there is more below the view.
    pub fn hides_end(&mut self) -> bool {
        self.top() < self.last_top()
    }

    pub fn rows(&mut self) -> Vec<Row> {
        let top = self.top();
        let selected = self.transcript.selected_index();
        let mut rows = Vec::new();
        for block in top.block..self.block_count() {
            let lines = self.lines(block);
            let entry = self.transcript.entries.get(block).map(Entry::seq);
            let lines = lines
                .iter()
                .skip(if block == top.block { top.line } else { 0 })
                .take(self.height() - rows.len());
            rows.extend(lines.map(|line| Row {
                line: line.clone(),
                entry,
                selected: selected == Some(block) && !line.spans.is_empty(),
            }));
            if rows.len() == self.height() {
                break;
            }
        }
        rows
    }
}
