//! The files under review: fetching them, the one that is selected, and drawing both.

use std::path::Path;

use ratatui::layout::Rect;

use super::lines;
use crate::{
    cockpit::{
        context::{Canvas, Context, Query, Spot, accepted, calls, quietly, split_bottom, split_top},
        conversation::changes,
        hosts::Pending,
        widgets::{Scroll, hunks::FileView, paint::file::file_row, step_clamped, step_wrapping, width_of},
    },
    command::report,
    config::theme::Role,
    model::{ChangedFile, SessionId, TurnId, Viewed, text},
    protocol::{ChangeOp, Diff, Extent, Hunks, Page},
};

/// The most comments that show above a file because their lines are gone.
const LOOSE_COMMENTS: usize = 2;

/// All that lasts only while one session's review is open.
#[derive(Default)]
pub struct Review {
    /// None is the whole session.
    pub turn: Option<TurnId>,
    /// Of the whole session, only what the operator has not viewed is shown.
    pub is_unviewed_only: bool,
    /// The session has nothing left but what its agent has changed in the merge queue.
    pub is_of_fix: bool,
    pub list: Query<(SessionId, Extent), Diff>,
    next_page: Pending<(), Diff>,
    /// The path of the selected file.
    selected: String,
    pub hunks: Query<(SessionId, Extent, String), Diff>,
    file: Option<FileView>,
    /// The keys move through the lines, not the files.
    pub is_inside: bool,
    scroll: Scroll,
}

impl Review {
    pub fn extent(&self) -> Extent {
        match self.turn {
            Some(turn) => Extent::Turn(turn),
            None if self.is_of_fix => Extent::Fix,
            None if self.is_unviewed_only => Extent::Unviewed,
            None => Extent::Session,
        }
    }

    pub fn files(&self) -> &[ChangedFile] {
        self.list.value().map_or(&[], |diff| &diff.files.items)
    }

    /// The selection follows its file, and where that has gone, moves on to the next.
    pub fn place(&self) -> usize {
        let before = self.files().partition_point(|file| Path::new(&file.path) < Path::new(&self.selected));
        step_clamped(before, 0, self.files().len())
    }

    pub fn selected(&self) -> Option<&ChangedFile> {
        self.files().get(self.place())
    }

    pub fn go_to(&mut self, place: usize) {
        self.selected =
            self.files().get(place).or(self.files().last()).map(|file| file.path.clone()).unwrap_or_default();
    }

    /// The lines of the selected file, once they have come.
    pub fn view(&mut self) -> Option<&mut FileView> {
        let wanted = self.selected()?.path.clone();
        self.file.as_mut().filter(|view| view.file.path == wanted)
    }

    pub fn fetch(&mut self, cx: &mut Context, session: SessionId) {
        self.is_of_fix = cx.session().is_some_and(|one| one.work.fix.is_some() && !one.work.has_changes);
        let extent = self.extent();
        if let Some(((), more)) = self.next_page.take()
            && let Some(diff) = self.list.value_mut()
        {
            // A refusal ends the list, or it would be asked for again at once.
            diff.files
                .append(accepted(cx, more).map_or(Page { items: Vec::new(), next: None }, |more| more.files));
        }
        if self.list.fetch(cx, (session, extent), |cx, _| calls::diff(cx, session, extent, Hunks::None, 0)) {
            self.next_page = Pending::default();
        }
        let Some(listed) = self.selected().cloned() else { return };
        let key = (session, extent, listed.path.clone());
        let call = |cx: &Context, _: &_| calls::diff(cx, session, extent, Hunks::Of(listed.path.clone()), 0);
        if self.hunks.fetch(cx, key.clone(), call)
            && let Some(result) = self.hunks.of(&key)
        {
            let note =
                result.as_ref().err().map_or("it is no longer among the changes", String::as_str).to_owned();
            let found = self.hunks.value_mut().and_then(|diff| diff.files.items.pop());
            let mut view = FileView::new(found.unwrap_or(ChangedFile { note: Some(note), ..listed }));
            if let Some(old) = self.view() {
                view.split(old.is_split);
                view.step(old.cursor.cast_signed());
                view.top = old.top;
            }
            self.file = Some(view);
            cx.painter.highlights.make_room();
        }
        if let Some((view, session)) = self.view().zip(cx.session()) {
            view.place_comments(session.comments.on(&view.file.path).cloned().collect());
        }
        if let Some(next) = self.list.value().and_then(|diff| diff.files.next)
            && !(self.list.is_loading() || self.next_page.is_waiting() || cx.host().is_offline())
        {
            self.next_page = calls::diff(cx, session, extent, Hunks::None, next).fetch(cx, ());
        }
    }

    /// Goes round through the turns and the whole session.
    pub fn step_turns(&mut self, by: isize) {
        let Some(diff) = self.list.value() else { return };
        let all = Vec::from_iter(diff.turns.iter().map(|turn| Some(turn.turn)).chain([None]));
        self.turn =
            all[step_wrapping(all.iter().position(|turn| *turn == self.turn).unwrap_or(0), by, all.len())];
        self.start_over();
    }

    pub fn start_over(&mut self) {
        (self.list, self.next_page, self.hunks, self.file) = Default::default();
    }

    /// Marks the selected file and goes on to the next that is not viewed, or takes its mark away.
    pub fn toggle_viewed(&mut self, cx: &mut Context, session: SessionId) {
        let place = self.place();
        let shown = self.view().map(|view| view.file.version);
        let Some(file) = self.list.value_mut().and_then(|diff| diff.files.items.get_mut(place)) else {
            return;
        };
        let path = file.path.clone();
        let version = shown.or(Some(file.version));
        if file.viewed == Viewed::Yes {
            file.viewed = Viewed::No;
            return quietly(cx, calls::changes(cx, session, ChangeOp::Unview { path }));
        }
        file.viewed = Viewed::Yes;
        quietly(cx, calls::changes(cx, session, ChangeOp::View { path, version }));
        let mut others = (place..self.files().len()).chain(0..place);
        if let Some(next) = others.find(|other| self.files()[*other].viewed != Viewed::Yes) {
            self.go_to(next);
        }
    }

    pub fn draw_list(&mut self, canvas: &mut Canvas, extent: &str, area: Rect) {
        let (painter, place, Some(diff)) = (canvas.painter, self.place(), self.list.value()) else { return };
        let counter = [
            vec![painter.muted(format!("{} of {} ", place + 1, diff.count))],
            changes::totals(diff, painter),
        ]
        .concat();
        let inner = canvas.block(
            canvas.titled(extent, !self.is_inside).title_bottom(canvas.label(counter).right_aligned()),
            area,
        );
        let comments = canvas.cx.session().map(|session| &session.comments);
        let files = &diff.files.items;
        let width = usize::from(inner.width);
        let mut notes = match &diff.to_land {
            Some(to_land) => {
                let obstacles = report::changes::obstacles(to_land);
                let commits =
                    to_land.commits.iter().map(|commit| painter.muted(text::truncate(commit, width)).into());
                let wrapped =
                    obstacles.iter().flat_map(|one| painter.prose(one, Role::Attention, width.max(1)));
                wrapped.chain(commits).collect()
            }
            None if let Some(caveat) = &diff.caveat => painter.prose(caveat, Role::Attention, width.max(1)),
            None => painter.prose(report::changes::COVERAGE, Role::Muted, width.max(1)),
        };
        let most =
            if diff.to_land.is_some() || diff.caveat.is_some() { usize::from(inner.height) / 3 } else { 4 };
        notes.truncate(if inner.height >= 12 { most } else { 0 });
        let [top, bottom] = split_bottom(inner, notes.len());
        canvas.lines(notes, bottom);
        canvas.list(
            top,
            self.scroll.window_with(place, files.len(), top.height.into()),
            Some(place),
            files,
            |place, file| {
                let has_comments = comments.is_some_and(|comments| comments.on(&file.path).next().is_some());
                let mut mark = Vec::from_iter(has_comments.then(|| painter.span(" »", Role::Accent)));
                mark.extend(match file.viewed {
                    Viewed::No => None,
                    Viewed::Yes => Some(painter.span(" ✓", Role::Success)),
                    Viewed::Outdated => Some(painter.span(" •", Role::Attention)),
                });
                let mut line = file_row(file, painter, width.saturating_sub(width_of(&mark)));
                line.spans.extend(mark);
                (line, Spot::Row(place))
            },
        );
    }

    pub fn draw_file(&mut self, canvas: &mut Canvas, context: &str, is_split: bool, area: Rect) {
        let painter = canvas.painter;
        let is_inside = self.is_inside;
        let is_unviewed_only = self.extent() == Extent::Unviewed;
        let Some(file) = self.selected().cloned().filter(|_| !area.is_empty()) else { return };
        let block = canvas.panel(
            vec![painter.span(&file.path, Role::Heading), painter.muted(format!(" · {context}"))],
            is_inside,
        );
        let Some(view) = self.view() else { return canvas.render(block, area) };
        view.split(is_split);
        let inner = canvas.block(block.title_bottom(canvas.counter(view.cursor, view.rows.len(), 0)), area);
        let remarks = report::changes::remarks(view.file.note.as_deref(), file.runs_outside);
        let remarks = if remarks.is_empty() && view.rows.is_empty() { "an empty file" } else { &remarks };
        let mut remarks = painter.prose(
            remarks,
            if file.runs_outside { Role::Attention } else { Role::Muted },
            inner.width.max(1).into(),
        );
        if file.viewed == Viewed::Outdated {
            let note = if is_unviewed_only {
                "Only what has changed since you viewed it."
            } else {
                "It has changed since you viewed it."
            };
            remarks.extend(painter.prose(note, Role::Attention, inner.width.max(1).into()));
        }
        for comment in view.comments_on(None).take(LOOSE_COMMENTS) {
            let text = format!("On a line that is not shown here: {}", text::one_line(&comment.text, 200));
            remarks.extend(painter.marked(
                painter.span("» ", Role::Accent),
                &text,
                Role::Prompt,
                inner.width.max(5).into(),
            ));
        }
        let [top, body] = split_top(inner, remarks.len());
        canvas.lines(remarks, top);
        canvas.spot(area, Spot::Page);
        lines::draw(canvas, view, is_inside, body);
    }
}
