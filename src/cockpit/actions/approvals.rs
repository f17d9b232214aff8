//! Going to an approval's card, and answering it.

use std::{cell::Cell, rc::Rc};

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use strum::VariantArray;

use super::panes;
use crate::{
    cockpit::{
        context::{Context, Focus, View, quietly},
        overlays::{Prompt, Radio, confirm, tell},
        selection::select_host,
        widgets::Field,
    },
    command::report,
    config::keys::Command,
    model::{
        Answer, Approval, ApprovalId, ApprovalKind, Offer, Pattern, Question, Reach, Session, SharedPath,
        Subject, text,
    },
    protocol::Request,
};

/// A card's keys act only once it has had the focus, on screen, for this long without another key.
pub const ARMING: SignedDuration = SignedDuration::from_millis(400);

pub fn is_armed(cx: &Context) -> bool {
    let card = cx.focused_card().map(|card| card.id);
    cx.selected
        .card_shown
        .is_some_and(|(id, since)| card == Some(id) && cx.now.duration_since(since) >= ARMING)
}

pub fn go_to_next(cx: &mut Context) {
    let mut all = cx.hosts.approvals();
    // The approvals of offline hosts come last, since they cannot be answered.
    all.sort_by_key(|(host, _)| host.is_offline());
    let card = cx.card().map(|card| card.id);
    let place = match all.iter().position(|(host, one)| (host.id, Some(one.id)) == (cx.hosts.current, card)) {
        Some(place) if cx.focused_card().is_some() => place + 1,
        Some(place) if !cx.host().is_offline() => place,
        _ => 0,
    };
    let Some((host, next, session)) =
        all.get(place).or(all.first()).map(|(host, next)| (host.id, next.id, next.session))
    else {
        return cx.say("Nothing waits for you.");
    };
    select_host(cx, host);
    (cx.selected.approval, cx.selected.card_shown) = (Some(next), None);
    if panes::focus_session(cx, session) {
        cx.focus = Focus::Card;
    } else if cx.view != View::APPROVALS {
        cx.show_session(session, Focus::Card);
    }
}

pub fn answer(cx: &mut Context, command: Command) {
    let approval = cx.focused_card().filter(|_| is_armed(cx)).cloned();
    cx.selected.card_shown = None;
    let Some(approval) = approval else { return };
    let Some(session) = cx.board().sessions.get(&approval.session).cloned() else { return };
    let id = approval.id;
    match (command, &approval.subject) {
        (Command::Allow | Command::Answer, Subject::Questions(questions)) => {
            ask_question(cx, id, questions.clone(), Vec::new())
        }
        (Command::Allow, _) => quietly(cx, Request::Answer(id, Answer::Allow)),
        (Command::Always, _) => always(cx, &approval, &session),
        (Command::AllowAlike | Command::DenyAlike, _) => answer_alike(cx, &approval, command),
        (Command::Outside | Command::Grant, _) => run_outside(cx, &approval, &session, command),
        (Command::Mount | Command::MountForGood, _) => {
            mount(cx, &approval, &session, command == Command::MountForGood)
        }
        (Command::Deny, _) => quietly(cx, Request::Answer(id, Answer::Deny { message: None })),
        (Command::DenyWithMessage, _) => Prompt::new(
            "Deny, and tell the agent why",
            text::one_line(&approval.summary, 200),
            Field::many_lines(""),
        )
        .request(cx, move |_, why| {
            Ok(Request::Answer(id, Answer::Deny { message: Some(why.trim().to_owned()) }))
        }),
        _ => {}
    }
}

/// The current host's approvals that are like `approval`, including itself.
pub fn alike<'a>(cx: &'a Context, approval: &'a Approval) -> impl Iterator<Item = &'a Approval> {
    cx.board().approvals.values().filter(|other| approval.is_like(other))
}

/// Lists them all in full before it asks. One that arrives meanwhile is not answered.
fn answer_alike(cx: &mut Context, approval: &Approval, command: Command) {
    let all = Vec::from_iter(alike(cx, approval));
    if all.len() < 2 {
        return cx.complain("Nothing else that waits is like this.");
    }
    let line = |one: &&Approval| {
        let name = cx.board().sessions.get(&one.session).map_or("", |session| &session.name);
        let notes = one
            .caution
            .iter()
            .filter(|_| one.kind != ApprovalKind::Network)
            .map(|note| format!("\n! {note}"));
        format!(
            "{name}: {} {}{}",
            one.summary,
            one.subject.arguments().unwrap_or_default(),
            notes.collect::<String>()
        )
    };
    let text = Vec::from_iter(all.iter().map(line)).join("\n");
    let seen = all.iter().map(|one| one.id).collect();
    let (title, does, answer) = match command {
        Command::AllowAlike => (format!("Allow these {}?", all.len()), "allow them all", Answer::Allow),
        _ => (format!("Deny these {}?", all.len()), "deny them all", Answer::Deny { message: None }),
    };
    let request = Request::AnswerAlike { approval: approval.id, seen: Some(seen), answer };
    confirm::request(cx, title, text, [does, "leave them waiting"], request);
}

/// Asks the next of `questions` after those that have `replies`.
fn ask_question(cx: &mut Context, approval: ApprovalId, questions: Vec<Question>, replies: Vec<String>) {
    let Some(asked) = questions.get(replies.len()) else {
        return tell(cx, Request::Answer(approval, Answer::Replies(replies)));
    };
    let field =
        Field::choices(asked.options.iter().map(|option| Offer::new(&option.label, &option.description)));
    let title = format!("Question {} of {}: pick or type", replies.len() + 1, questions.len());
    Prompt::new(title, asked.wording(), field).then(cx, move |cx, reply| {
        ask_question(cx, approval, questions.clone(), [&replies[..], &[reply.to_owned()]].concat())
    });
}

fn always(cx: &mut Context, approval: &Approval, session: &Session) {
    if approval.always.is_empty() {
        return cx.complain(format!("No rule can allow this. {} allows it once.", cx.key(Command::Allow)));
    }
    let label = |reach: &Reach| match reach {
        Reach::Session => format!("in the session {}", session.name),
        _ => report::scope(&reach.from(session), cx.home()),
    };
    let labels = Reach::VARIANTS.iter().map(label).collect();
    let chosen = Rc::new(Cell::new(Reach::default() as usize));
    let reach =
        Radio { uses_shift_tab: false, hint: "scope", labels, is_stacked: true, chosen: chosen.clone() };
    let rules = Vec::from_iter(approval.always.iter().map(Pattern::to_string)).join("\n");
    let approval = approval.id;
    let intro = "One rule a line. A * stands for any text, but never for more risk.";
    let prompt = Prompt::new("Allow this, and from now on", intro, Field::many_lines(&rules));
    prompt.may_be_empty().with_options(vec![reach]).request(cx, move |_, typed| {
        let lines = typed.lines().filter(|line| !line.trim().is_empty());
        let patterns: Vec<Pattern> = lines.map(str::parse).collect::<Result<_>>()?;
        ensure!(!patterns.is_empty(), "Write a rule, or cancel and allow it once.");
        Ok(Request::Always { approval, patterns, reach: Reach::VARIANTS[chosen.get()] })
    });
}

fn mount(cx: &mut Context, approval: &Approval, session: &Session, for_good: bool) {
    let paths = Vec::from_iter(approval.mounts().map(SharedPath::describe)).join("\n");
    let (who, lasts) = match for_good {
        _ if paths.is_empty() => return cx.complain("It names no path that the sandbox could show."),
        true => (&session.profile, "It is saved in the profile, for all of its sessions."),
        false => (&session.name, "It holds at once, and for as long as the session does."),
    };
    let title = format!("Show this to {who}?");
    let request = Request::Answer(approval.id, Answer::Mount { for_good });
    confirm::request(
        cx,
        title,
        format!("{paths}\n\n{lasts}"),
        ["show it, and allow this", "leave it waiting"],
        request,
    );
}

fn run_outside(cx: &mut Context, approval: &Approval, session: &Session, command: Command) {
    let summary = text::one_line(&approval.summary, 400);
    let once =
        format!("{summary}\n\nAll of it runs once with all your rights, and the agent gets its output.");
    let (names, warnings): (Vec<_>, Vec<_>) =
        approval.grants().map(|grant| (&*grant.name, &*grant.warning)).unzip();
    let (title, text, does, answer) = match command {
        _ if !approval.can_run_outside() => {
            return cx.complain("Only a command in a sandbox can be run outside it.");
        }
        Command::Outside => ("Run it outside the sandbox?".to_owned(), once, "run it", Answer::Outside),
        _ if names.is_empty() => return cx.complain("No grant would help this command."),
        _ => {
            let title = format!("Give {} the grant {}?", session.profile, names.join(" and "));
            let lasts = "It holds for all of the profile's sessions, from their next task on.";
            let text = format!("{}\n\n{lasts}\n\nThis command goes outside now: {once}", warnings.join("\n"));
            (title, text, "grant it, and run this outside", Answer::Grant)
        }
    };
    confirm::request(cx, title, text, [does, "leave it waiting"], Request::Answer(approval.id, answer));
}
