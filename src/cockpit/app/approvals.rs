//! Going to an approval's card, and answering it.

use anyhow::{Result, ensure};
use jiff::SignedDuration;

use super::{App, Focus, View};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Confirm, Dialog, Intent},
    },
    config::keys::Command,
    model::{Answer, Approval, ApprovalId, Offer, Pattern, Question, Reach, SharedPath, Subject, text},
    protocol::Request,
};

/// A card's keys act only once it has had the focus, on screen, for this long without another key.
pub const ARMING: SignedDuration = SignedDuration::from_millis(400);

impl App {
    pub fn is_armed(&self) -> bool {
        let ripe = |(id, since)| {
            self.focused_card().is_some_and(|card| card.id == id) && self.now.duration_since(since) >= ARMING
        };
        self.card_shown.is_some_and(ripe)
    }

    pub(super) fn next_approval(&mut self) {
        let (front, mut all) = (self.host.id, self.fleet().approvals());
        // Those that cannot be answered come last.
        all.sort_by_key(|(host, _)| host.is_offline());
        let shown = self
            .card()
            .and_then(|card| all.iter().position(|(host, one)| (host.id, one.id) == (front, card.id)));
        let place = match (self.focused_card(), shown) {
            (Some(_), Some(place)) => place + 1,
            (None, Some(place)) if !self.host.is_offline() => place,
            _ => 0,
        };
        let Some((next, session)) =
            all.get(place).or(all.first()).map(|(host, next)| ((host.id, next.id), next.session))
        else {
            return self.say("Nothing waits for you.");
        };
        self.select_approval(next);
        self.card_shown = None;
        if self.focus_session(session) {
            self.focus = Focus::Card;
        } else if self.view != View::Approvals {
            (self.view, self.focus, self.session) = (View::Sessions, Focus::Card, Some(session));
        }
    }

    pub(super) fn on_card(&mut self, command: Command) {
        let armed = self.is_armed();
        self.card_shown = None;
        let Some(approval) = self.focused_card().filter(|_| armed) else { return };
        let id = approval.id;
        match (command, &approval.subject) {
            (Command::Allow | Command::Answer, Subject::Questions(questions)) => {
                self.open_question(id, questions.clone(), Vec::new())
            }
            (Command::Allow, _) => self.quietly(Request::Answer(id, Answer::Allow)),
            (Command::Always, _) => self.open_always(&approval.clone()),
            (Command::Outside | Command::Grant, _) => self.open_outside(&approval.clone(), command),
            (Command::Mount | Command::MountForGood, _) => {
                self.open_mount(&approval.clone(), command == Command::MountForGood)
            }
            (Command::Deny, _) => self.quietly(Request::Answer(id, Answer::Deny { message: None })),
            (Command::DenyWithMessage, _) => {
                let (about, field) =
                    (text::one_line(&approval.summary, 200), Field::new(Shape::ManyLines, Source::Nothing));
                self.layers.push(Dialog::layer(
                    "Deny, and tell the agent why",
                    about,
                    field,
                    Intent::Deny(id),
                ));
            }
            _ => {}
        }
    }

    pub(super) fn open_question(
        &mut self,
        approval: ApprovalId,
        questions: Vec<Question>,
        replies: Vec<String>,
    ) {
        let Some(asked) = questions.get(replies.len()) else {
            return self.tell(Request::Answer(approval, Answer::Replies(replies)));
        };
        let options =
            asked.options.iter().map(|option| Offer::new(&option.label, &option.description)).collect();
        let (title, intro) =
            (format!("Question {} of {}: pick or type", replies.len() + 1, questions.len()), asked.wording());
        let field = Field::new(Shape::OneLine, Source::Choices(options));
        self.layers.push(Dialog::layer(title, intro, field, Intent::Reply { approval, questions, replies }));
    }

    fn open_always(&mut self, approval: &Approval) {
        if approval.always.is_empty() {
            return self.complain(format!(
                "No rule can allow this. {} allows it once.",
                self.setting.keymap.label(Command::Allow)
            ));
        }
        let rules: Vec<_> = approval.always.iter().map(Pattern::to_string).collect();
        self.layers.push(Dialog::layer(
            "Allow this, and from now on",
            "One rule a line. A * stands for any text, but never for more risk.",
            Field::new(Shape::ManyLines, Source::Nothing).holding(&rules.join("\n")),
            Intent::Always(approval.id, Reach::default()),
        ));
    }

    fn open_mount(&mut self, approval: &Approval, for_good: bool) {
        let paths = Vec::from_iter(approval.mounts().map(SharedPath::describe)).join("\n");
        let Some(session) = self.host.board.sessions.get(&approval.session).filter(|_| !paths.is_empty())
        else {
            return self.complain("It names no path that the sandbox could show.");
        };
        let (who, lasts) = match for_good {
            true => (&session.profile, "It is saved in the profile, for all of its sessions."),
            false => (&session.name, "It holds at once, and for as long as the session does."),
        };
        let yes = ("show it, and allow this", Request::Answer(approval.id, Answer::Mount { for_good }));
        self.layers.push(Confirm::layer(
            format!("Show this to {who}?"),
            format!("{paths}\n\n{lasts}"),
            yes,
            "leave it waiting",
        ));
    }

    fn open_outside(&mut self, approval: &Approval, command: Command) {
        let profile = self.host.board.sessions.get(&approval.session).map_or("", |session| &session.profile);
        let grants: Vec<_> = approval.grants().collect();
        let once = format!(
            "{}\n\nAll of it runs once with all your rights, and the agent gets its output.",
            text::one_line(&approval.summary, 400)
        );
        let (title, text, does, answer) = match command {
            _ if !approval.can_run_outside() => {
                return self.complain("Only a command in a sandbox can be run outside it.");
            }
            Command::Outside => ("Run it outside the sandbox?".to_owned(), once, "run it", Answer::Outside),
            _ if grants.is_empty() => return self.complain("No grant would help this command."),
            _ => {
                let names: Vec<_> = grants.iter().map(|grant| grant.name.as_str()).collect();
                let warnings: Vec<_> = grants.iter().map(|grant| grant.warning.as_str()).collect();
                let text = format!(
                    "{}\n\nIt holds for all of the profile's sessions, from their next task on.\n\nThis command goes outside now: {once}",
                    warnings.join("\n")
                );
                (
                    format!("Give {profile} the grant {}?", names.join(" and ")),
                    text,
                    "grant it, and run this outside",
                    Answer::Grant,
                )
            }
        };
        let yes = (does, Request::Answer(approval.id, answer));
        self.layers.push(Confirm::layer(title, text, yes, "leave it waiting"));
    }
}

pub fn always(approval: ApprovalId, reach: Reach, typed: &str) -> Result<Request> {
    let lines = typed.lines().filter(|line| !line.trim().is_empty());
    let patterns: Vec<Pattern> = lines.map(str::parse).collect::<Result<_>>()?;
    ensure!(!patterns.is_empty(), "Write a rule, or cancel and allow it once.");
    Ok(Request::Always { approval, patterns, reach })
}
