//! Fetches diffs, and acts on them: the review's keys, undo, redo and landing.

use std::{ffi::OsString, path::Path};

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use strum::{EnumMessage, VariantArray};

use super::{App, Effect, View, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        guest::Guest,
        layer::{Confirm, Dialog, Intent, Reader},
        review::{Changes, Fetched, Review, hunks::FileView},
    },
    command::report,
    config::{keys::Command, shorten_home},
    model::{ChangedFile, Content, FileStatus, Landing, Offer, SandboxLevel, Session, SessionId, text},
    protocol::{ChangeOp, ChangeRequest, Extent, Hunks, PaneOf, Reply, Request, UndoKind, UndoOptions},
};

/// These take `+LINE`.
const EDITORS: [&str; 9] = ["vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "hx"];

#[derive(Clone, PartialEq)]
pub enum Wanted {
    Latest,
    Whole,
    Member,
    /// The page that begins there.
    List(Extent, i64),
    File(Extent, String),
}

impl App {
    fn about_changes(&self, session: SessionId, op: ChangeOp) -> Request {
        Request::Changes(ChangeRequest {
            session: session.into(),
            // Paths are named from the top of the workspace.
            cwd: "/".into(),
            op,
            environment: self.host.login.environment.clone(),
        })
    }

    /// One request is out at a time, so a stream of changes costs no more than the daemon can answer.
    pub(super) fn fetch_changes(&mut self) {
        if self.changes.session != self.session {
            self.changes = Changes {
                session: self.session,
                of_members: std::mem::take(&mut self.changes.of_members),
                ..Changes::default()
            };
        }
        match self.view {
            View::Review => drop(self.changes.review.get_or_insert_with(|| Review::new(Extent::Session))),
            _ => self.changes.review = None,
        }
        let is_idle = !self.host.is_offline() && !self.awaits(|purpose| matches!(purpose, Purpose::Diff(..)));
        if !is_idle {
            return;
        }
        let own = self.session.and_then(|session| Some((session, self.next_wanted()?)));
        let Some((session, wanted)) = own.or_else(|| Some((self.next_member()?, Wanted::Member))) else {
            return;
        };
        let (extent, hunks, after) = match wanted.clone() {
            Wanted::Latest => (Extent::Latest, Hunks::Glimpse, 0),
            Wanted::Whole | Wanted::Member => (Extent::Session, Hunks::Glimpse, 0),
            Wanted::List(extent, after) => (extent, Hunks::None, after),
            Wanted::File(extent, path) => (extent, Hunks::Of(path), 0),
        };
        self.ask(
            self.about_changes(session, ChangeOp::Diff { extent, hunks, after }),
            Purpose::Diff(session, wanted),
        );
    }

    fn next_member(&mut self) -> Option<SessionId> {
        let panes = self.host.panes.visible().into_iter().filter(|_| self.view == View::Panes);
        let teams = panes.filter_map(|(pane, _)| {
            if let Content::Team { team } = self.host.panes.content(pane)? {
                self.host.board.teams.get(team)
            } else {
                None
            }
        });
        // One who cannot write has nothing of its own.
        let writes = |session: &SessionId| {
            self.host
                .board
                .sessions
                .get(session)
                .is_some_and(|session| session.sandbox != SandboxLevel::ReadOnly)
        };
        let mut members = teams.flat_map(|team| &team.members).map(|member| member.session).filter(writes);
        members.find(|session| {
            !std::mem::replace(&mut self.changes.of_members.entry(*session).or_default().is_fresh, true)
        })
    }

    /// It counts as fresh from now on, so that a change meanwhile is fetched again.
    fn next_wanted(&mut self) -> Option<Wanted> {
        let is_stale = |is_fresh: &mut bool| !std::mem::replace(is_fresh, true);
        let Changes { latest, whole, review, .. } = &mut self.changes;
        let Some(review) = review else {
            return match self.view {
                View::Sessions | View::Panes if is_stale(&mut whole.is_fresh) => Some(Wanted::Whole),
                View::Sessions if whole.has_turns() && is_stale(&mut latest.is_fresh) => Some(Wanted::Latest),
                _ => None,
            };
        };
        let (extent, path) = (review.extent, review.selected().map(|file| file.path.clone()));
        if let Some(path) = path.filter(|_| is_stale(&mut review.is_file_fresh) | review.view().is_none()) {
            return Some(Wanted::File(extent, path));
        }
        if is_stale(&mut review.list.is_fresh) {
            return Some(Wanted::List(extent, 0));
        }
        review.list.diff()?.files.next.map(|next| Wanted::List(extent, next))
    }

    pub(super) fn take_diff(&mut self, session: SessionId, wanted: Wanted, result: Result<Reply, String>) {
        let Changes { latest, whole, review, session: shown, of_members } = &mut self.changes;
        let result = result.and_then(|reply| {
            if let Reply::Diff(diff) = reply { Ok(diff) } else { Err("the daemon sent no diff".to_owned()) }
        });
        match (wanted, review) {
            (Wanted::Member, _) => of_members.entry(session).or_default().shown = Some(result),
            _ if *shown != Some(session) => {}
            (Wanted::Latest, _) => latest.shown = Some(result),
            (Wanted::Whole, _) => whole.shown = Some(result),
            (Wanted::List(extent, after), Some(review)) if review.extent == extent => {
                match (&mut review.list.shown, result) {
                    (Some(Ok(known)), Ok(more)) if after > 0 => known.files.append(more.files),
                    (shown, result) => *shown = Some(result),
                }
            }
            (Wanted::File(extent, path), Some(review)) if review.extent == extent => {
                let Some(listed) = review.selected().filter(|file| file.path == path).cloned() else {
                    return;
                };
                let found = result.and_then(|diff| {
                    diff.files.items.into_iter().next().ok_or("it is no longer among the changes".to_owned())
                });
                let mut view =
                    FileView::new(found.unwrap_or_else(|error| ChangedFile { note: Some(error), ..listed }));
                if let Some(old) = review.view() {
                    view.split(old.is_split);
                    view.step(old.cursor.cast_signed());
                    view.top = old.top;
                }
                review.file = Some(view);
                self.painter.highlights.make_room();
            }
            (Wanted::List(..) | Wanted::File(..), _) => {}
        }
    }

    /// Makes a request that may need a second word from the operator.
    fn propose(&mut self, session: SessionId, op: ChangeOp) {
        let request = self.about_changes(session, op);
        self.ask(request.clone(), Purpose::Proposal(Box::new(request)));
    }

    pub(super) fn on_changes(&mut self, session: &Session, command: Command) {
        let shown = self
            .changes
            .review
            .as_ref()
            .map(|review| review.extent)
            .filter(|extent| *extent != Extent::Session);
        let reverse = |undo_kind| ChangeOp::Undo {
            undo_kind,
            extent: shown.unwrap_or(Extent::Latest),
            options: UndoOptions { conversation: command == Command::Rewind, ..UndoOptions::default() },
            is_real: false,
        };
        match (command, &session.isolation) {
            (Command::Diff, _) => {
                self.session = Some(session.id);
                self.show(View::Review);
            }
            (Command::UndoTurn | Command::Rewind, _) => self.propose(session.id, reverse(UndoKind::Undo)),
            (Command::Redo, _) => self.propose(session.id, reverse(UndoKind::Redo)),
            (_, None) => self
                .say(format!("{} works in the project itself, so there is nothing to land.", session.name)),
            (_, Some(isolation)) => {
                let offer =
                    |how: &Landing| Offer::new(how.to_string(), how.get_documentation().unwrap_or_default());
                let field = Field::new(
                    Shape::OneLine,
                    Source::Choices(Landing::VARIANTS.iter().map(offer).collect()),
                );
                let intro = format!(
                    "Into {}. A conflict changes nothing.",
                    shorten_home(&isolation.project, self.host.login.home())
                );
                self.layers.push(Dialog::layer(
                    format!("Land {}", session.name),
                    intro,
                    field,
                    Intent::Land(session.id),
                ));
            }
        }
    }

    pub(super) fn landing(&self, session: SessionId, word: &str) -> Result<Request> {
        let how = Landing::from_str(word, true)
            .map_err(|_| anyhow!("There is no way {word:?}; pick with the arrows."))?;
        Ok(self
            .about_changes(session, ChangeOp::Land { how, message: None, resolve: false, allow: Vec::new() }))
    }

    /// Shows what came of `request`, and asks if there is more to decide.
    pub(super) fn follow_up(&mut self, request: &Request, reply: Reply) {
        let whole = report::reply(&reply, self.host.login.home());
        let (title, text, yes) = match (&reply, request.confirmed(&reply), request) {
            (Reply::UndoPlan(undo_plan), Some(confirmed), _) => {
                let parts = undo_plan
                    .warnings
                    .iter()
                    .map(|warning| format!("! {warning}"))
                    .chain([report::changes::undo_files(undo_plan), report::changes::COVERAGE.to_owned()]);
                (
                    report::changes::undo_summary(undo_plan),
                    Vec::from_iter(parts).join("\n\n"),
                    ("go ahead", confirmed),
                )
            }
            (_, Some(confirmed), _) => ("Clean up?".to_owned(), whole, ("go ahead", confirmed)),
            (Reply::UndoPlan(undo_plan), ..) if undo_plan.is_whole() => {
                return self.say(report::changes::undo_summary(undo_plan));
            }
            (Reply::Landed(landed), _, Request::Changes(asked)) => match asked.op.clone() {
                ChangeOp::Land { how, message, resolve: false, allow } if !landed.conflicts.is_empty() => {
                    let again = ChangeRequest {
                        op: ChangeOp::Land { how, message, resolve: true, allow },
                        ..asked.clone()
                    };
                    (
                        "It cannot land as it is".to_owned(),
                        format!("{whole}."),
                        ("hand the conflicts to the agent", Request::Changes(again)),
                    )
                }
                ChangeOp::Land { how, message, resolve, mut allow } if !landed.withheld.is_empty() => {
                    allow.extend(landed.withheld.clone());
                    let again = ChangeRequest {
                        op: ChangeOp::Land { how, message, resolve, allow },
                        ..asked.clone()
                    };
                    (
                        "Some files need your word".to_owned(),
                        [vec![whole], landed.warnings.clone()].concat().join(".\n\n") + ".",
                        ("land them too", Request::Changes(again)),
                    )
                }
                _ => return self.say([vec![whole], landed.warnings.clone()].concat().join(". ")),
            },
            _ => return self.layers.push(Reader::layer("Result", whole)),
        };
        self.layers.push(Confirm::layer(title, text, yes, "leave it"));
    }

    pub(super) fn move_in_review(&mut self, by: isize, is_by_page: bool) {
        let Some(review) = &mut self.changes.review else { return };
        self.painter.highlights.make_room();
        match (review.is_inside, review.view()) {
            (_, Some(view)) if is_by_page => view.scroll(by * (view.in_sight / 2).max(1).cast_signed()),
            (true, Some(view)) => view.step(by),
            (true, None) => {}
            (false, _) => review.select(review.place().saturating_add_signed(by)),
        }
    }

    pub(super) fn in_review(&mut self, command: Command) {
        let (Some(session), Some(review)) = (self.selected().cloned(), &mut self.changes.review) else {
            return;
        };
        let (extent, file) = (review.extent, review.selected().cloned());
        match command {
            Command::OpenFile => review.is_inside = true,
            Command::NextFile => review.select(review.place() + 1),
            Command::PreviousFile => review.select(review.place().saturating_sub(1)),
            Command::NextChange | Command::PreviousChange => {
                review.is_inside = true;
                review.view().into_iter().for_each(|view| view.jump(command == Command::NextChange));
            }
            Command::OlderTurn | Command::NewerTurn => {
                let Some(diff) = review.list.diff() else { return };
                let all: Vec<_> =
                    diff.turns.iter().map(|turn| Extent::Turn(turn.turn)).chain([Extent::Session]).collect();
                let place = all.iter().position(|known| *known == extent).unwrap_or(0);
                review.extent =
                    all[(place + if command == Command::NewerTurn { 1 } else { all.len() - 1 }) % all.len()];
                (review.list, review.file) = (Fetched::default(), None);
            }
            Command::Split if self.surface.is_narrow => self.say("Two columns need a wider screen."),
            Command::Split => self.is_split = !self.is_split,
            Command::Revert if let Some(file) = file => {
                self.propose(
                    session.id,
                    ChangeOp::Undo {
                        undo_kind: UndoKind::File(file.path),
                        extent,
                        options: UndoOptions::default(),
                        is_real: false,
                    },
                );
            }
            Command::Editor if let Some(file) = file => {
                let line = review.view().and_then(|view| Some(view.lines[view.current()?].new));
                self.open_in_editor(&session.workspace, &file, line.unwrap_or(1));
            }
            Command::Comment if !review.is_inside => {
                review.is_inside = true;
                self.say(format!("Move to a line, and press {} again.", self.setting.keymap.label(command)));
            }
            Command::Comment => self.open_comment(session.id),
            Command::SendComments => {
                match self.host.comments.get(&session.id).filter(|comments| comments.len() > 0) {
                    Some(comments) => {
                        let field = Field::new(Shape::ManyLines, Source::Nothing).holding(&comments.prompt());
                        let title =
                            format!("Send {} to {}", text::plural(comments.len(), "comment"), session.name);
                        self.layers.push(Dialog::layer(title, "", field, Intent::SendComments(session.id)));
                    }
                    None => self.say(format!(
                        "There is no comment yet. Press {} on a line.",
                        self.setting.keymap.label(Command::Comment)
                    )),
                }
            }
            _ => {}
        }
    }

    fn open_comment(&mut self, session: SessionId) {
        let Some(view) = self.changes.review.as_mut().and_then(Review::view) else { return };
        let Some((line, place)) = view.current().and_then(|line| Some((line, view.lines[line].place()?)))
        else {
            return self.say("A comment needs a line of the file.");
        };
        let (path, code) = (view.file.path.clone(), text::one_line(view.text(line), 200));
        let known = self.host.comments.get(&session).and_then(|comments| comments.at(&path, place));
        let field = Field::new(Shape::ManyLines, Source::Nothing).holding(known.unwrap_or_default());
        let title = format!("Comment on {path}:{}", place.number);
        self.layers.push(Dialog::layer(
            title,
            code.clone(),
            field,
            Intent::Comment { session, path, place, code },
        ));
    }

    fn open_in_editor(&mut self, workspace: &Path, file: &ChangedFile, line: usize) {
        if file.status == FileStatus::Deleted || file.is_link() {
            return self.say(format!("{} is deleted or a link, so it is not opened.", file.path));
        }
        if self.host.is_remote() {
            // Its editor and its file, which reaches the shell only as an argument.
            let editor = ["/bin/sh", "-c", "${VISUAL:-${EDITOR:-vi}} \"$1\"", "editor"].map(String::from);
            let command = editor.into_iter().chain([workspace.join(&file.path).display().to_string()]);
            return self.open_window(PaneOf::Command, command.collect(), workspace.to_owned());
        }
        let mut words = self.editor_words(line);
        words.push(workspace.join(&file.path).into());
        self.effects.push(Effect::Yield(Guest::Command(words)));
    }

    /// The operator's own editor, but for its file.
    pub(super) fn editor_words(&self, line: usize) -> Vec<OsString> {
        let editor = ["VISUAL", "EDITOR"]
            .into_iter()
            .find_map(|name| self.setting.own.environment.get(name))
            .unwrap_or("vi");
        let program =
            editor.split(' ').next().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
        // As with git, the variable can hold arguments.
        let mut words =
            vec!["/bin/sh".into(), "-c".into(), format!("{editor} \"$@\"").into(), "editor".into()];
        words.extend(EDITORS.contains(&program).then(|| format!("+{}", line.max(1)).into()));
        words
    }
}
