//! What each command of the table does.

use super::{App, Effect, Focus, Host, View, replies::Purpose};
use crate::{
    cockpit::{
        audit::Log,
        field::{Field, Shape, Source},
        layer::{Confirm, Dialog, Intent, Reader, help::Help},
        transcript::Motion,
    },
    config::keys::{Command, Scope},
    model::{Offer, Session, text},
    protocol::{CompletionKind, HandoverTarget, Request, SessionOp, Target, TeamOp},
};

/// Entries that a page key moves in a list.
pub(super) const PAGE: isize = 10;

impl App {
    pub(super) fn perform(&mut self, command: Command) {
        match command.scope() {
            Scope::Anywhere => self.anywhere(command),
            Scope::Prefix => self.on_panes(command),
            scope if scope != self.scope() => {
                self.complain(format!("{command} acts elsewhere: see the help"))
            }
            Scope::List if command == Command::Unarchive => self.fetch_archived(Vec::new(), 0),
            Scope::List => self.on_session(command),
            Scope::Transcript => self.in_transcript(command),
            Scope::Card => self.on_card(command),
            Scope::Review => self.in_review(command),
            Scope::Log => self.on_decision(),
            Scope::Rules => self.on_rule(command),
            Scope::Queue if command == Command::Schedules => self.show(View::Schedules),
            Scope::Queue => self.on_task(command),
            Scope::Schedules => self.on_schedule(command),
            Scope::Away => self.open_news(),
            Scope::Profiles => self.on_profile(command),
            Scope::History => self.in_history(command),
            Scope::Team => self.on_team(command),
            Scope::Channels => self.on_channel(command),
            Scope::Memory => self.on_memory(command),
            Scope::Text | Scope::Editor | Scope::Terminal => {}
        }
    }

    fn anywhere(&mut self, command: Command) {
        let line = |source| Field::new(Shape::OneLine, source);
        match command {
            Command::New => self.open_form(),
            Command::NextApproval => self.next_approval(),
            Command::Sessions => self.show(View::Sessions),
            Command::Approvals => self.show(View::Approvals),
            Command::Log => self.show(View::Log),
            Command::Rules => self.show(View::Rules),
            Command::Queue => self.show(View::Queue),
            Command::Away => self.show_news(),
            Command::Profiles => self.show(View::Profiles),
            Command::Panes => self.show(View::Panes),
            Command::Memory => self.show(View::Memory),
            Command::Channels => self.show(View::Channels),
            Command::Host => self.effects.push(Effect::LoadHosts),
            Command::NewTeam => drop(self.ask(Request::Team(TeamOp::Templates), Purpose::Templates)),
            Command::Up
            | Command::Down
            | Command::PageUp
            | Command::PageDown
            | Command::Top
            | Command::Bottom => self.navigate(command),
            Command::NextPane => self.next_pane(),
            Command::Back if self.view == View::Profiles && self.profiles.is_inside => {
                self.profiles.is_inside = false
            }
            Command::Back
                if let Some(review) = self.changes.review.as_mut().filter(|review| review.is_inside) =>
            {
                review.is_inside = false
            }
            Command::Back if self.view == View::Memory && !self.memory.query.is_empty() => {
                self.memory.open(self.memory.tab)
            }
            Command::Back if self.view == View::Review => self.show(self.origin),
            Command::Back if self.view == View::Panes && self.focus == Focus::Card => {
                self.focus = Focus::Transcript
            }
            Command::Back if self.view == View::Panes && self.host.panes.focus().is_some() => {}
            Command::Back if self.view != View::Sessions => self.show(View::Sessions),
            Command::Back if self.focus != Focus::List => self.focus = Focus::List,
            Command::Back => self.set_filter(""),
            Command::Filter if self.view == View::Memory => self.search_memory(),
            Command::Filter => {
                self.show(View::Sessions);
                self.layers.push(Dialog::layer(
                    "/",
                    "",
                    line(Source::Nothing).holding(self.host.board.filter()),
                    Intent::Filter,
                ));
            }
            Command::Line => self.open_line("", ""),
            Command::SetBudget => self.open_line(
                "budget set ",
                "Such as `budget set --day --cost 20`, or `budget set --session . --tokens 2M`.",
            ),
            Command::Search | Command::Usage | Command::ImportSessions | Command::Demo => {
                self.on_history(command)
            }
            Command::Theme => {
                let offer = |name: &String| Offer::new(name, if *name == self.theme { "as now" } else { "" });
                let themes = self.setting.themes.iter().map(offer).collect();
                self.layers.push(Dialog::layer(
                    "Theme",
                    "To keep one, set `theme` in config.toml.",
                    line(Source::Choices(themes)).starting_on(&self.theme),
                    Intent::Theme,
                ));
            }
            Command::Help => self.open_help(),
            Command::Redraw => {
                self.effects.push(Effect::Repaint);
                self.reconnect();
            }
            Command::Quit
                if !self.is_warned
                    && let Some(loss) = self.fleet().hosts().into_iter().find_map(lost_by_quitting) =>
            {
                self.is_warned = true;
                self.complain(loss);
            }
            Command::Quit => self.effects.push(Effect::Quit),
            _ => self.on_session(command),
        }
    }

    fn open_help(&mut self) {
        let mut first = Vec::from_iter(Some(self.scope()).filter(|scope| *scope != Scope::Anywhere));
        if self.view == View::Panes {
            first.extend([Scope::Terminal, Scope::Prefix, Scope::History, Scope::Team]);
        }
        self.layers.push(Help::layer(first));
    }

    pub(super) fn show(&mut self, view: View) {
        self.save_draft();
        (self.log, self.rules.is_fresh, self.channels.is_fresh) = (Log::default(), false, false);
        self.profiles.forget();
        self.profiles.cwd = self.cwd().to_owned();
        if view == View::Memory && self.view != view {
            self.aim_memory();
        }
        if view == View::Review {
            self.origin = if self.view == View::Panes { View::Panes } else { View::Sessions };
        }
        // A terminal selects no session, and the first of the list may be another host's.
        self.is_host_chosen |= self.view == View::Panes;
        (self.view, self.focus, self.line_origin) = (view, Focus::List, None);
    }

    fn next_pane(&mut self) {
        match self.view {
            View::Approvals => return self.show(View::Log),
            View::Log => return self.show(View::Rules),
            View::Rules => return self.show(View::Approvals),
            View::Profiles => return self.profiles.is_inside = !self.profiles.is_inside,
            View::Review => {
                return self
                    .changes
                    .review
                    .iter_mut()
                    .for_each(|review| review.is_inside = !review.is_inside);
            }
            View::Memory => return self.memory.turn_tab(1),
            View::Panes => return self.on_panes(Command::OtherPane),
            View::Queue => return self.show(View::Schedules),
            View::Schedules => return self.show(View::Queue),
            View::Sessions | View::Away | View::Channels => {}
        }
        self.focus = match self.focus {
            _ if self.view != View::Sessions => Focus::List,
            Focus::List => Focus::Transcript,
            Focus::Transcript if self.card().is_some() => Focus::Card,
            _ => Focus::List,
        };
    }

    fn navigate(&mut self, command: Command) {
        let by = if matches!(command, Command::Up | Command::PageUp | Command::Top) { -1 } else { 1 };
        let (by_step, by_page) = (
            matches!(command, Command::Up | Command::Down),
            matches!(command, Command::PageUp | Command::PageDown),
        );
        match self.scope() {
            Scope::Review => {
                self.move_in_review(if by_step || by_page { by } else { by * isize::MAX }, by_page)
            }
            Scope::Profiles | Scope::Memory if by_page => self.surface.page.by_half_pages(by),
            Scope::Card if by_page => self.surface.card.by_half_pages(by),
            Scope::Card if self.view != View::Approvals => {
                self.surface.card.by(if by_step { by } else { by * isize::MAX })
            }
            Scope::List | Scope::Transcript if by_page && !self.shows_list_only() => {
                self.scroll_transcript(Motion::HalfPages(by))
            }
            Scope::Transcript => self.scroll_transcript(match command {
                Command::Up => Motion::Previous,
                Command::Down => Motion::Next,
                Command::Top => Motion::Top,
                _ => Motion::End,
            }),
            // The key that the transcript's border names works from the list too.
            Scope::List
                if command == Command::Bottom
                    && self.transcript.as_ref().is_some_and(|shown| !shown.is_following()) =>
            {
                self.scroll_transcript(Motion::End);
            }
            _ if by_step => self.move_in_list(by),
            _ => self.move_in_list(by * if by_page { PAGE } else { isize::MAX }),
        }
    }

    pub fn shows_list_only(&self) -> bool {
        self.surface.is_narrow && self.focus == Focus::List && self.view != View::Panes
    }

    pub(super) fn move_in_list(&mut self, by: isize) {
        match self.view {
            View::Sessions | View::Queue | View::Schedules | View::Approvals => self.step_in(self.view, by),
            View::Away => self.select_news(self.presence.place.saturating_add_signed(by)),
            View::Review => self
                .changes
                .review
                .iter_mut()
                .for_each(|review| review.select(review.place().saturating_add_signed(by))),
            View::Panes => self.host.panes.member = self.host.panes.member.saturating_add_signed(by),
            View::Profiles => self.move_in_profiles(by),
            View::Memory => self.memory.step(by),
            View::Channels => self.channels.select(self.channels.place().saturating_add_signed(by)),
            View::Log => self.log.select(self.log.place().saturating_add_signed(by)),
            View::Rules => self.rules.select(self.rules.place().saturating_add_signed(by)),
        }
    }

    fn on_session(&mut self, command: Command) {
        let Some(session) = self.target().cloned() else {
            return self.say(format!(
                "No session is selected. Press {} to start one.",
                self.setting.keymap.label(Command::New)
            ));
        };
        let Session { id, name, agent, cwd, plan_mode, .. } = session.clone();
        let change = |op| Request::Session(id.into(), op);
        match command {
            Command::Open => self.focus = Focus::Transcript,
            Command::Message => self.write_to(id),
            Command::InPane => self.show_in_pane(id),
            Command::TakeOver => self.take_over(&session),
            Command::Stop => {
                self.say(format!("Stopping {name}…"));
                self.tell(change(SessionOp::Stop));
            }
            Command::Resume => {
                self.tell(self.submission(Target::Resume(id.into()), None, Vec::new()));
                self.scroll_transcript(Motion::End);
            }
            Command::PlanMode => self.tell(change(SessionOp::SetPlanMode(!plan_mode))),
            Command::Mode => self.open_modes(&session),
            Command::SwitchAgent => self.begin_handover(&session, HandoverTarget::SameSession),
            Command::Fork => {
                self.begin_handover(&session, HandoverTarget::Fork { name: None, isolate: false })
            }
            Command::TemporaryFiles => self.fetch_temporary_files(id),
            Command::MountPath => self.open_line("session mount . ", ""),
            Command::ExportSession => self.open_line(&format!("session export . --output {id}.md"), ""),
            Command::Diff | Command::UndoTurn | Command::Rewind | Command::Redo | Command::Land => {
                self.on_changes(&session, command)
            }
            Command::Archive => self.archive(&session),
            Command::Rollover => self.open_rollover(&session),
            Command::Why => self.open_inspector(&session),
            Command::Model => {
                let field = Field::new(Shape::OneLine, Source::Whole(CompletionKind::Model(agent), cwd));
                self.layers.push(Dialog::layer(
                    format!("Model of {name}"),
                    "Type its name; `default` is the agent's own.",
                    field,
                    Intent::Model(id),
                ));
            }
            Command::Effort => {
                let field = Field::new(Shape::OneLine, Source::Whole(CompletionKind::Effort(agent), cwd));
                let help = "Pick a level; `default` is the agent's own.";
                self.layers.push(Dialog::layer(format!("Effort of {name}"), help, field, Intent::Effort(id)));
            }
            Command::Rename => {
                let field = Field::new(Shape::OneLine, Source::Nothing).holding(&name);
                self.layers.push(Dialog::layer("Rename", "", field, Intent::Rename(id)));
            }
            Command::Remove => {
                let text = "This stops it, and deletes its queue and its history in Pilothouse. \
                            Your files and the audit log stay.";
                let yes = ("remove", change(SessionOp::Remove));
                self.layers.push(Confirm::layer(format!("Remove {name}?"), text, yes, "keep"));
            }
            _ => {}
        }
    }

    fn in_transcript(&mut self, command: Command) {
        let Some(transcript) = &mut self.transcript else { return };
        match (command, transcript.selected()) {
            (Command::FoldAll, _) => transcript.cycle_all_folds(),
            (Command::Fold, _) => transcript.view(&self.painter).toggle_fold(),
            (Command::Raw, Some(entry)) => {
                let events = entry.events.iter().filter_map(|event| serde_json::to_string_pretty(event).ok());
                self.layers.push(Reader::verbatim("Events as stored", events.collect::<Vec<_>>().join("\n")));
            }
            (Command::Copy, Some(entry)) => {
                let text = entry.plain_text();
                self.copy(text);
            }
            _ => {}
        }
    }

    pub(super) fn copy(&mut self, copied: String) {
        self.say(format!(
            "Sent {} to the terminal's clipboard",
            text::plural(copied.lines().count(), "line")
        ));
        self.host.panes.copied.clone_from(&copied);
        self.effects.push(Effect::Copy(copied));
    }
}

fn lost_by_quitting(host: &Host) -> Option<String> {
    if host.comments.values().any(|comments| comments.len() > 0) {
        return Some("You have comments on a diff that are not sent. Quit again to discard them.".to_owned());
    }
    let is_stranded =
        host.composer.has_refused() || host.is_offline() && !host.composer.unsaved_texts().is_empty();
    (host.is_remote() && (host.unconfirmed() > 0 || is_stranded))
        .then(|| format!("What you wrote has not all reached {}. Quit again to discard it.", host.name))
}
