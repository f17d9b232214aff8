//! The review: a list of changed files, and the selected one's lines.

mod comments;
mod lines;

use std::path::{Path, PathBuf};

use ratatui::layout::Rect;

use crate::{
    cockpit::{
        actions,
        context::{
            Canvas, Context, Effect, Notice, Query, Screen, Spot, View, accepted, calls, commands,
            split_bottom, split_left, split_top,
        },
        conversation::changes,
        guest::Guest,
        hosts::{Comments, Pending},
        overlays::{editor::own_editor, tell},
        widgets::{Scroll, around, hunks::FileView, pages, stepped, width_of},
    },
    command::report,
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{ChangedFile, FileStatus, SessionId, TurnId, text},
    protocol::{ChangeOp, Diff, Extent, Hunks, NewPane, Page, PaneOf, UndoKind, UndoOptions},
};

/// Two columns need this much, and take the list's place below the second.
const TWO_COLUMNS: u16 = 60;
const TWO_COLUMNS_AND_LIST: u16 = 150;

#[derive(Default)]
pub struct ReviewScreen {
    is_split: bool,
    /// It was opened from the panes, and goes back there.
    is_from_panes: bool,
    review: Review,
}

/// All that lasts only while one session's review is open.
#[derive(Default)]
struct Review {
    /// None is the whole session.
    turn: Option<TurnId>,
    list: Query<(SessionId, Extent), Diff>,
    next_page: Pending<(), Diff>,
    /// The path of the selected file.
    selected: String,
    hunks: Query<(SessionId, Extent, String), Diff>,
    file: Option<FileView>,
    /// The keys move through the lines, not the files.
    is_inside: bool,
    scroll: Scroll,
}

impl Review {
    fn extent(&self) -> Extent {
        self.turn.map_or(Extent::Session, Extent::Turn)
    }

    fn files(&self) -> &[ChangedFile] {
        self.list.value().map_or(&[], |diff| &diff.files.items)
    }

    /// The selection follows its file, and where that has gone, moves on to the next.
    fn place(&self) -> usize {
        let before = self.files().partition_point(|file| Path::new(&file.path) < Path::new(&self.selected));
        stepped(before, 0, self.files().len())
    }

    fn selected(&self) -> Option<&ChangedFile> {
        self.files().get(self.place())
    }

    fn go_to(&mut self, place: usize) {
        self.selected =
            self.files().get(place).or(self.files().last()).map(|file| file.path.clone()).unwrap_or_default();
    }

    /// The lines of the selected file, once they have come.
    fn view(&mut self) -> Option<&mut FileView> {
        let wanted = self.selected()?.path.clone();
        self.file.as_mut().filter(|view| view.file.path == wanted)
    }

    fn fetch(&mut self, cx: &mut Context, session: SessionId) {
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
        if let Some(next) = self.list.value().and_then(|diff| diff.files.next)
            && !(self.list.is_loading() || self.next_page.is_waiting() || cx.host().is_offline())
        {
            self.next_page = calls::diff(cx, session, extent, Hunks::None, next).fetch(cx, ());
        }
    }

    /// Goes round through the turns and the whole session.
    fn step_turns(&mut self, by: isize) {
        let Some(diff) = self.list.value() else { return };
        let all = Vec::from_iter(diff.turns.iter().map(|turn| Some(turn.turn)).chain([None]));
        self.turn = all[around(all.iter().position(|turn| *turn == self.turn).unwrap_or(0), by, all.len())];
        (self.list, self.next_page, self.hunks, self.file) = Default::default();
    }

    fn draw_list(&mut self, canvas: &mut Canvas, comments: &Comments, extent: &str, area: Rect) {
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
        let (files, width) = (&diff.files.items, usize::from(inner.width));
        let mut notes = match &diff.to_land {
            Some(to_land) => {
                let obstacles = report::changes::obstacles(to_land);
                let commits =
                    to_land.commits.iter().map(|commit| painter.muted(text::truncate(commit, width)).into());
                let wrapped =
                    obstacles.iter().flat_map(|one| painter.prose(one, Role::Attention, width.max(1)));
                wrapped.chain(commits).collect()
            }
            None => painter.prose(report::changes::COVERAGE, Role::Muted, width.max(1)),
        };
        let most = if diff.to_land.is_some() { usize::from(inner.height) / 3 } else { 4 };
        notes.truncate(if inner.height >= 12 { most } else { 0 });
        let [top, bottom] = split_bottom(inner, notes.len());
        canvas.lines(notes, bottom);
        canvas.list(
            top,
            self.scroll.window_with(place, files.len(), top.height.into()),
            Some(place),
            files,
            |place, file| {
                let mark =
                    Vec::from_iter(comments.are_on(&file.path).then(|| painter.span(" »", Role::Accent)));
                let mut line = changes::file_row(file, painter, width.saturating_sub(width_of(&mark)));
                line.spans.extend(mark);
                (line, Spot::Row(place))
            },
        );
    }

    fn draw_file(
        &mut self,
        canvas: &mut Canvas,
        comments: &Comments,
        context: &str,
        is_split: bool,
        area: Rect,
    ) {
        let (painter, is_inside) = (canvas.painter, self.is_inside);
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
        let remarks = painter.prose(
            remarks,
            if file.runs_outside { Role::Attention } else { Role::Muted },
            inner.width.max(1).into(),
        );
        let [top, body] = split_top(inner, remarks.len());
        canvas.lines(remarks, top);
        canvas.spot(area, Spot::Page);
        lines::draw(canvas, view, comments, is_inside, body);
    }
}

fn edit(cx: &mut Context, workspace: PathBuf, file: &ChangedFile, line: usize) {
    let path = workspace.join(&file.path);
    if file.status == FileStatus::Deleted || file.is_link() {
        cx.say(format!("{} is deleted or a link, so it is not opened.", file.path));
    } else if cx.host().is_remote() {
        // The host's editor and its file, which reaches the shell only as an argument.
        let command =
            ["/bin/sh", "-c", "${VISUAL:-${EDITOR:-vi}} \"$1\"", "editor", &path.display().to_string()];
        let pane = actions::panes::new_pane(cx, PaneOf::Command, None);
        actions::panes::open(
            cx,
            NewPane { command: command.map(String::from).into(), cwd: workspace, ..pane },
        );
    } else {
        cx.effects.push(Effect::Yield(Guest::Command([own_editor(cx, line), vec![path.into()]].concat())));
    }
}

impl Screen for ReviewScreen {
    fn scope(&self, _: &Context) -> Scope {
        Scope::Review
    }

    fn target(&self, cx: &Context) -> Option<SessionId> {
        cx.selected.session
    }

    fn hints(&self, cx: &Context) -> Vec<Command> {
        let (diff, has_file, is_inside) =
            (self.review.list.value(), self.review.selected().is_some(), self.review.is_inside);
        let (has_turns, is_undone) = (
            diff.is_none_or(|diff| !diff.turns.is_empty()),
            diff.and_then(|diff| diff.of).is_some_and(|turn| turn.is_undone),
        );
        commands![
            NextApproval, SendComments if comments::unsent(cx).is_some(), Comment if has_file && is_inside,
            OpenFile if has_file && !is_inside, NextFile if has_file && is_inside, OlderTurn if has_turns,
            Split if has_file, Revert if has_file, Redo if has_turns && is_undone, UndoTurn if has_turns && !is_undone,
            Land, Editor if has_file, NextChange if has_file, Back, Help,
        ]
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        let (review, Some(session)) = (&mut self.review, cx.session()) else { return false };
        let (id, file) = (session.id, review.selected().cloned());
        match command {
            Command::OpenFile => review.is_inside = true,
            Command::NextPane => review.is_inside = !review.is_inside,
            Command::Back if review.is_inside => review.is_inside = false,
            Command::Back if self.is_from_panes => cx.show(View::PANES),
            _ if let Some((by, rows)) = pages(command).zip(review.view().map(|view| view.in_sight)) => {
                self.scroll(Spot::Page, by * (rows / 2).max(1).cast_signed(), cx)
            }
            Command::NextFile => review.go_to(review.place() + 1),
            Command::PreviousFile => review.go_to(review.place().saturating_sub(1)),
            Command::NextChange | Command::PreviousChange => {
                review.is_inside = true;
                if let Some(view) = review.view() {
                    view.jump(command == Command::NextChange);
                }
            }
            Command::OlderTurn => review.step_turns(-1),
            Command::NewerTurn => review.step_turns(1),
            Command::Split if cx.is_narrow => cx.say("Two columns need a wider screen."),
            Command::Split => self.is_split = !self.is_split,
            Command::UndoTurn | Command::Rewind | Command::Redo if let Some(turn) = review.turn => {
                actions::changes::undo(cx, id, command, Extent::Turn(turn))
            }
            Command::Revert if let Some(file) = file => {
                let (undo_kind, extent, options) =
                    (UndoKind::File(file.path), review.extent(), UndoOptions::default());
                tell(
                    cx,
                    calls::changes(cx, id, ChangeOp::Undo { undo_kind, extent, options, is_real: false }),
                );
            }
            Command::Editor if let Some(file) = file => {
                let line = review.view().and_then(|view| Some(view.lines[view.current()?].new));
                edit(cx, session.workspace.clone(), &file, line.unwrap_or(1));
            }
            Command::Comment if !review.is_inside => {
                review.is_inside = true;
                cx.say(format!("Move to a line, and press {} again.", cx.key(command)));
            }
            Command::Comment if let Some(view) = review.view() => comments::write(cx, id, view),
            Command::SendComments => comments::send(cx),
            _ => return false,
        }
        true
    }

    fn step(&mut self, by: isize, cx: &mut Context) {
        cx.painter.highlights.make_room();
        if !self.review.is_inside {
            self.review.go_to(self.review.place().saturating_add_signed(by));
        } else if let Some(view) = self.review.view() {
            view.step(by);
        }
    }

    fn click(&mut self, spot: Spot, _: &mut Context) {
        match spot {
            Spot::Row(place) => self.review.go_to(place),
            Spot::InnerRow(row) if let Some(view) = self.review.view() => {
                view.step(row.cast_signed() - view.cursor.cast_signed())
            }
            _ => return,
        }
        self.review.is_inside = matches!(spot, Spot::InnerRow(_));
    }

    fn scroll(&mut self, spot: Spot, lines: isize, cx: &mut Context) {
        if let (Spot::Page | Spot::InnerRow(_), Some(view)) = (spot, self.review.view()) {
            cx.painter.highlights.make_room();
            view.scroll(lines);
        }
    }

    fn select(&mut self, cx: &mut Context) {
        if cx.session().is_none() {
            // The operator has gone nowhere, so a host that the line has named is still left afterwards.
            let origin = cx.recent.host;
            cx.show(View::SESSIONS);
            cx.recent.host = origin;
        }
    }

    fn fetch(&mut self, cx: &mut Context) {
        if let Some(session) = cx.selected.session {
            if self.review.list.asked().is_some_and(|(asked, _)| *asked != session) {
                self.review = Review::default();
            }
            self.review.fetch(cx, session);
        }
    }

    fn notify(&mut self, notice: &Notice, cx: &mut Context) {
        changes::notify(&mut self.review.list, notice, |key| key.0);
        changes::notify(&mut self.review.hunks, notice, |key| key.0);
        match notice {
            Notice::Shown { from } if cx.view == View::REVIEW => self.is_from_panes = *from == View::PANES,
            Notice::Shown { .. } | Notice::HostChanged => self.review = Review::default(),
            _ => {}
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let (cx, review) = (canvas.cx, &mut self.review);
        let name = cx.session().map(|session| cx.host().qualify(&session.name)).unwrap_or_default();
        let extent = match (review.list.value(), review.turn) {
            (Some(diff), None) => changes::whole(diff),
            (None, None) => "whole session".to_owned(),
            (diff, Some(_)) => diff.and_then(changes::turn).unwrap_or_default(),
        };
        if review.files().is_empty() {
            let inner = canvas.block(canvas.titled(&format!("{name} · {extent}"), false), area);
            let [back, older, newer] =
                [Command::Back, Command::OlderTurn, Command::NewerTurn].map(|command| cx.key(command));
            let (heading, advice) = match review.list.result() {
                None => ("Reading the changes…", String::new()),
                Some(Err(error)) => ("The changes cannot be read", error.clone()),
                Some(Ok(diff)) if diff.turns.is_empty() => {
                    ("No changes", format!("{} Press {back} to go back.", report::changes::COVERAGE))
                }
                Some(Ok(_)) => (
                    "No changes are left",
                    format!("Press {older} and {newer} for each turn, or {back} to go back."),
                ),
            };
            return canvas.empty(inner, heading, &advice);
        }
        let is_alone = cx.is_narrow || self.is_split && review.is_inside && area.width < TWO_COLUMNS_AND_LIST;
        let alone = if review.is_inside { 0 } else { area.width };
        let [left, right] =
            split_left(area, if is_alone { alone } else { (area.width / 10 * 3).clamp(27, 44) });
        let none = Comments::default();
        let comments = comments::unsent(cx).unwrap_or(&none);
        review.draw_list(canvas, comments, &extent, left);
        review.draw_file(
            canvas,
            comments,
            if is_alone { &extent } else { &name },
            self.is_split && right.width >= TWO_COLUMNS,
            right,
        );
    }
}
