//! One file's hunks as rows with a cursor, for one column or for two.

use std::ops::Range;

use crate::{
    cockpit::widgets::paint::diff::starts,
    model::{ChangedFile, Comment, Place},
};

/// Lines are coloured so many at a time, so that only those in sight cost anything.
const CHUNK: usize = 200;
/// The most bytes of a line that show. The editor shows the rest.
const LONGEST_LINE: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Same,
    Removed,
    Added,
    /// Between two hunks.
    Gap,
    /// A note of git's, such as that the file ends in no line break.
    Remark,
}

pub struct DiffLine {
    pub kind: Kind,
    pub old: usize,
    pub new: usize,
    /// The line's bytes in its chunk.
    text: Range<usize>,
    /// The line that it replaces, or that replaces it.
    pub partner: Option<usize>,
}

impl DiffLine {
    pub fn place(&self) -> Option<Place> {
        match self.kind {
            Kind::Removed => Some(Place { line: self.old, removed: true }),
            Kind::Same | Kind::Added => Some(Place { line: self.new, removed: false }),
            Kind::Gap | Kind::Remark => None,
        }
    }
}

pub struct FileView {
    pub file: ChangedFile,
    pub lines: Vec<DiffLine>,
    chunks: Vec<String>,
    /// The index of each row's line. In two columns, the line's partner shows beside it.
    pub rows: Vec<usize>,
    pub is_split: bool,
    /// An index into `rows`.
    pub cursor: usize,
    pub top: usize,
    /// How many rows the last frame had room for.
    pub in_sight: usize,
    /// The comments, each with the index of its line if the diff has that.
    pub comments: Vec<(Option<usize>, Comment)>,
}

impl FileView {
    pub fn new(mut file: ChangedFile) -> Self {
        let diff = std::mem::take(&mut file.diff);
        // A line's CR is noise, unless the ends of the lines are what has changed.
        let ends_alike =
            |sign| diff.split('\n').filter(|line| line.starts_with(sign)).all(|line| line.ends_with('\r'));
        let is_crlf = ends_alike('+') && ends_alike('-');
        let mut lines = Vec::new();
        let mut chunks = Vec::<String>::new();
        let mut next = (0, 0);
        for row in diff.split_terminator('\n') {
            let (kind, text) = match row.split_at_checked(1) {
                Some(("+", text)) => (Kind::Added, text),
                Some(("-", text)) => (Kind::Removed, text),
                Some((" ", text)) => (Kind::Same, text),
                Some(("\\", text)) => (Kind::Remark, text.trim()),
                _ => (Kind::Gap, ""),
            };
            next = starts(row).unwrap_or(next);
            if kind == Kind::Gap && lines.is_empty() {
                continue;
            }
            chunks.resize(lines.len() / CHUNK + 1, String::new());
            let chunk = &mut chunks[lines.len() / CHUNK];
            let text = text.strip_suffix('\r').filter(|_| is_crlf).unwrap_or(text);
            let start = chunk.len();
            let (shown, rest) = text.split_at(text.floor_char_boundary(LONGEST_LINE));
            chunk.push_str(shown);
            chunk.extend((!rest.is_empty()).then(|| format!(" … and {} bytes more", rest.len())));
            lines.push(DiffLine { kind, old: next.0, new: next.1, text: start..chunk.len(), partner: None });
            chunk.push('\n');
            next.0 += usize::from(matches!(kind, Kind::Same | Kind::Removed));
            next.1 += usize::from(matches!(kind, Kind::Same | Kind::Added));
        }
        pair_up(&mut lines);
        Self {
            file,
            rows: (0..lines.len()).collect(),
            lines,
            chunks,
            is_split: false,
            cursor: 0,
            top: 0,
            in_sight: 0,
            comments: Vec::new(),
        }
    }

    pub fn text(&self, line: usize) -> &str {
        &self.chunks[line / CHUNK][self.lines[line].text.clone()]
    }

    /// A comment follows its line when others are added or removed above it.
    pub fn place_comments(&mut self, comments: Vec<Comment>) {
        if self.comments.iter().map(|(_, comment)| comment).eq(&comments) {
            return;
        }
        let line_of = |Comment { place, code, .. }: &Comment| {
            let on_its_side =
                |line: usize| self.lines[line].place().filter(|own| own.removed == place.removed);
            let mut lines = Vec::from_iter(
                (0..self.lines.len())
                    .filter_map(|line| Some((on_its_side(line)?.line.abs_diff(place.line), line))),
            );
            lines.sort_unstable();
            lines.into_iter().map(|(_, line)| line).find(|line| Comment::quote(self.text(*line)) == *code)
        };
        self.comments = comments.into_iter().map(|comment| (line_of(&comment), comment)).collect();
    }

    pub fn comments_on(&self, line: Option<usize>) -> impl Iterator<Item = &Comment> {
        self.comments.iter().filter(move |(own, _)| *own == line).map(|(_, comment)| comment)
    }

    /// The code with which a line is coloured, and its place in that.
    pub fn chunk(&self, line: usize) -> (&str, usize) {
        (&self.chunks[line / CHUNK], line % CHUNK)
    }

    /// Keeps the cursor on its line.
    pub fn split(&mut self, is_split: bool) {
        if std::mem::replace(&mut self.is_split, is_split) == is_split {
            return;
        }
        let [cursor, top] = [self.cursor, self.top].map(|row| self.rows.get(row).copied().unwrap_or(0));
        let is_beside = |line: &DiffLine| is_split && line.kind == Kind::Removed && line.partner.is_some();
        self.rows = (0..self.lines.len()).filter(|&line| !is_beside(&self.lines[line])).collect();
        // What was only removed goes below the pairs.
        self.rows.sort_by_key(|&line| self.lines[line].partner.filter(|_| is_split).unwrap_or(line));
        [self.cursor, self.top] = [cursor, top].map(|line| {
            let shown = self
                .lines
                .get(line)
                .filter(|line| is_beside(line))
                .and_then(|line| line.partner)
                .unwrap_or(line);
            self.rows.iter().position(|&row| row == shown).unwrap_or(0)
        });
    }

    pub fn current(&self) -> Option<usize> {
        self.rows.get(self.cursor).copied()
    }

    pub fn step(&mut self, rows: isize) {
        self.cursor = self.cursor.saturating_add_signed(rows).min(self.rows.len().saturating_sub(1));
    }

    /// Moves the text, and the cursor with it.
    pub fn scroll(&mut self, rows: isize) {
        self.top = self.top.saturating_add_signed(rows).min(self.rows.len().saturating_sub(self.in_sight));
        self.step(rows);
    }

    /// To the start of the next or the last run of changed lines, if there is one.
    pub fn jump(&mut self, forward: bool) {
        let is_changed = |row: usize| matches!(self.lines[self.rows[row]].kind, Kind::Added | Kind::Removed);
        let mut beginnings =
            (0..self.rows.len()).filter(|&row| is_changed(row) && (row == 0 || !is_changed(row - 1)));
        let found = if forward {
            beginnings.find(|&row| row > self.cursor)
        } else {
            beginnings.rfind(|&row| row < self.cursor)
        };
        if let Some(row) = found {
            (self.cursor, self.top) =
                (row, row.saturating_sub(3).min(self.rows.len().saturating_sub(self.in_sight)));
        }
    }
}

/// The nth removed line of a change is taken to have become its nth added one.
fn pair_up(lines: &mut [DiffLine]) {
    let mut removed = std::collections::VecDeque::new();
    for index in 0..lines.len() {
        match lines[index].kind {
            Kind::Removed => removed.push_back(index),
            Kind::Added if let Some(old) = removed.pop_front() => {
                (lines[old].partner, lines[index].partner) = (Some(index), Some(old))
            }
            Kind::Added | Kind::Remark => {}
            Kind::Same | Kind::Gap => removed.clear(),
        }
    }
}
