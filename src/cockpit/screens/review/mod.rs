//! The review: a list of changed files, and the selected one's lines.

mod comments;
mod files;
mod lines;

use std::path::PathBuf;

use ratatui::layout::Rect;

use self::files::Review;
use crate::{
    cockpit::{
        actions,
        context::{Canvas, Context, Effect, Notice, Screen, Spot, View, calls, commands, split_left},
        conversation::changes,
        external::{ExternalCommand, editor_command},
        overlays::tell,
        widgets::{hunks::Kind, pages},
    },
    command::report,
    config::keys::{Command, Scope},
    model::{ChangedFile, FileStatus, SessionId, Viewed},
    protocol::{ChangeOp, Extent, NewPane, PaneOf, UndoKind, UndoOptions},
};

/// The width for a side-by-side diff, and the width from which the list fits beside that.
const TWO_COLUMNS: u16 = 60;
const TWO_COLUMNS_AND_LIST: u16 = 150;

#[derive(Default)]
pub struct ReviewScreen {
    is_split: bool,
    /// The view that it goes back to, unless that is the board.
    came_from: Option<View>,
    review: Review,
}

fn revert(cx: &mut Context, session: SessionId, undo_kind: UndoKind, extent: Extent) {
    let op = ChangeOp::Undo { undo_kind, extent, options: UndoOptions::default(), is_real: false };
    tell(cx, calls::changes(cx, session, op));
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
        let mut words = editor_command(&cx.settings.own.environment, line);
        words.push(path.into());
        cx.effects.push(Effect::RunInTerminal(ExternalCommand::Command(words)));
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
        let diff = self.review.list.value();
        let has_file = self.review.selected().is_some();
        let is_inside = self.review.is_inside;
        let has_turns = diff.is_none_or(|diff| !diff.turns.is_empty());
        let is_undone = diff.and_then(|diff| diff.of).is_some_and(|turn| turn.is_undone);
        if self.review.extent() == Extent::Fix {
            return commands![Land, OpenFile if !is_inside, NextFile if is_inside, OlderTurn, Split, NextChange, Back, Help];
        }
        let has_comments = cx.session().is_some_and(|session| !session.comments.is_empty());
        let has_viewed =
            self.review.is_unviewed_only || self.review.files().iter().any(|file| file.viewed != Viewed::No);
        commands![
            NextApproval, SendComments if has_comments, Comment if has_file && is_inside, OpenFile if has_file && !is_inside,
            MarkViewed if has_file && self.review.turn.is_none(), Land, Unviewed if has_viewed, OlderTurn if has_turns,
            RevertHunk if has_file && is_inside, Revert if has_file, NextFile if has_file && is_inside, Split if has_file,
            Redo if has_turns && is_undone, UndoTurn if has_turns && !is_undone, Editor if has_file, NextChange if has_file,
            Back, Help,
        ]
    }

    fn hint(&self, command: Command) -> &'static str {
        if command == Command::Unviewed && self.review.is_unviewed_only { "all" } else { command.hint() }
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        let (review, Some(session)) = (&mut self.review, cx.session()) else { return false };
        let id = session.id;
        let file = review.selected().cloned();
        match command {
            Command::MarkViewed | Command::Revert | Command::RevertHunk | Command::Unviewed
                if review.extent() == Extent::Fix =>
            {
                cx.say(format!(
                    "This has landed. {} marks it as reviewed, and then offers to take it back.",
                    cx.key(Command::Land)
                ))
            }
            Command::OpenFile => review.is_inside = true,
            Command::NextPane => review.is_inside = !review.is_inside,
            Command::Back if review.is_inside => review.is_inside = false,
            Command::Back if let Some(view) = self.came_from => cx.show(view),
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
                revert(cx, id, UndoKind::File(file.path), review.extent())
            }
            Command::Editor if let Some(file) = file => {
                let line = review.view().and_then(|view| Some(view.lines[view.current()?].new));
                edit(cx, session.workspace.clone(), &file, line.unwrap_or(1));
            }
            Command::Comment | Command::RevertHunk if !review.is_inside => {
                review.is_inside = true;
                cx.say(format!("Move to a line, and press {} again.", cx.key(command)));
            }
            Command::Comment if let Some(view) = review.view() => comments::write(cx, id, view),
            Command::RevertHunk if let (extent, Some(view)) = (review.extent(), review.view()) => {
                match view.current().map(|line| &view.lines[line]).filter(|line| line.kind != Kind::Gap) {
                    Some(line) => revert(
                        cx,
                        id,
                        UndoKind::Hunk(view.file.path.clone(), line.new.max(1), Some(view.file.version)),
                        extent,
                    ),
                    None => cx.say("Move to a line of the hunk first."),
                }
            }
            Command::MarkViewed if review.turn.is_some() => {
                cx.say("Files are marked in the whole session's changes, and not by turn.")
            }
            Command::MarkViewed => review.toggle_viewed(cx, id),
            Command::Unviewed => {
                (review.is_unviewed_only, review.turn) = (review.extent() != Extent::Unviewed, None);
                review.start_over();
            }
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
            // The operator did not ask for this view, so the cockpit must still return from a host that the `:`
            // line named.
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
            Notice::Shown { from } if cx.view == View::REVIEW => {
                self.came_from = Some(*from).filter(|from| matches!(*from, View::PANES | View::COMPARE))
            }
            Notice::Shown { .. } | Notice::HostChanged => self.review = Review::default(),
            _ => {}
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let (cx, review) = (canvas.cx, &mut self.review);
        let name = cx.session().map(|session| cx.host().qualify(&session.name)).unwrap_or_default();
        let extent = match (review.list.value(), review.turn) {
            (_, None) if review.is_of_fix => "its fix, which has landed".to_owned(),
            (_, None) if review.is_unviewed_only => "not yet viewed".to_owned(),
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
                Some(Ok(_)) if review.extent() == Extent::Unviewed => (
                    "You have viewed everything",
                    format!("Press {} for all changes, or {back} to go back.", cx.key(Command::Unviewed)),
                ),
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
        review.draw_list(canvas, &extent, left);
        review.draw_file(
            canvas,
            if is_alone { &extent } else { &name },
            self.is_split && right.width >= TWO_COLUMNS,
            right,
        );
    }
}
