//! Marks rows of the board, and acts on all that are marked.

use std::{cell::RefCell, collections::HashSet, rc::Rc};

use crate::{
    cockpit::{
        context::{Call, Context, RequestKind, calls},
        hosts::{Board, SessionKey},
        overlays::{Outcome, Prompt, Reader, land},
        selection::step_sessions,
        widgets::Field,
    },
    config::keys::Command,
    model::{LandOptions, Session, limits, text},
    protocol::{LandOp, Request, SessionOp, Target},
};

/// Says whether `command` has marked something, or has acted on what is marked.
pub fn perform(cx: &mut Context, command: Command) -> bool {
    let selected = cx.selected_key();
    let outline = &mut cx.hosts.outline;
    let about = |op: SessionOp| {
        move |_: &Context, _: &Board, session: &Session| Request::Session(session.id.into(), op.clone())
    };
    match command {
        Command::Mark => {
            if let Some(key) = selected.filter(|key| !outline.marked.remove(key)) {
                outline.marked.insert(key);
            }
            step_sessions(cx, 1);
        }
        Command::MarkAll => outline.marked.extend(Vec::from_iter(outline.sessions())),
        _ if outline.marked.is_empty() => return false,
        Command::Back => outline.marked.clear(),
        Command::Stop => send_to_each(cx, "Stopped", None, about(SessionOp::Stop)),
        Command::Archive => send_to_each(cx, "Archived", None, about(SessionOp::Archive(true))),
        Command::Resume => send_to_each(cx, "Resumed", None, |cx, _, one| {
            calls::submit(cx, Target::Resume(one.id.into()), None, &[])
        }),
        Command::Message => {
            let title = format!("Send to {}", text::plural(outline.marked.len(), "session"));
            Prompt::new(title, names(cx), Field::many_lines("")).ask(cx, |cx, text| {
                limits::check_prompt(text)?;
                send_to_each(cx, "Sent to", Some(text), |cx, _, one| calls::message(cx, one.id, text));
                Ok(Outcome::Close)
            });
        }
        Command::Land => land(cx),
        _ => return false,
    }
    true
}

/// The marked sessions in the board's order, with those that the filter hides last.
fn marked(cx: &Context) -> Vec<SessionKey> {
    let outline = &cx.hosts.outline;
    let listed = Vec::from_iter(cx.hosts.outline.sessions());
    let mut all = Vec::from_iter(outline.marked.iter().copied());
    all.sort_by_cached_key(|key| listed.iter().position(|one| one == key).unwrap_or(usize::MAX));
    all
}

fn names(cx: &Context) -> String {
    let all = marked(cx).into_iter().filter_map(|key| cx.hosts.session(key));
    text::some_of(&Vec::from_iter(all.map(|(host, session)| host.qualify(&session.name))))
}

fn land(cx: &mut Context) {
    let has_landed = |key: &SessionKey| cx.hosts.session(*key).is_some_and(|(_, one)| one.work.is_merged());
    let left = Vec::from_iter(marked(cx).into_iter().filter(|key| !has_landed(key)));
    if left.is_empty() {
        return cx.say("All that are marked have landed.");
    }
    cx.hosts.outline.marked.retain(|key| left.contains(key));
    let all = Vec::from_iter(marked(cx).into_iter().filter_map(|key| cx.hosts.session(key)));
    let mut races = HashSet::new();
    let mut entries = all.iter().filter_map(|(host, one)| Some((host.id, host.board.race_of(one)?)));
    if let Some((_, race)) = entries.find(|(host, race)| !races.insert((*host, race.id))) {
        return cx.complain(format!(
            "Several entries of {} are marked, and only its winner lands. Unmark the others.",
            race.name
        ));
    }
    let sessions = marked(cx);
    land::open_for_many(cx, sessions, |cx, options| {
        send_to_each(cx, "Queued", None, |cx, board, one| match one.isolation {
            Some(_) => {
                let options = LandOptions { is_winner: board.race_of(one).is_some(), ..options.clone() };
                calls::land(cx, one.id, LandOp::join(options))
            }
            None => Request::Session(one.id.into(), SessionOp::MarkReviewed),
        })
    });
}

/// What has come of the requests so far.
#[derive(Default)]
struct Results {
    answered: usize,
    done: Vec<String>,
    remarks: Vec<String>,
}

/// A session loses its mark once its request has succeeded. `message` is the operator's text in the requests, which
/// is offered back if its host goes.
fn send_to_each(
    cx: &mut Context,
    verb: &'static str,
    message: Option<&str>,
    make: impl Fn(&Context, &Board, &Session) -> Request,
) {
    let request = |key| {
        let (host, session) = cx.hosts.session(key)?;
        let mut request = make(cx, &host.board, session);
        if let Some(shell) = request.environment_mut() {
            shell.clone_from(&host.login.environment);
        }
        Some((key, host.qualify(&session.name), request))
    };
    let all = Vec::from_iter(marked(cx).into_iter().filter_map(request));
    let count = all.len();
    let results = Rc::new(RefCell::new(Results::default()));
    cx.say(format!("Working on {}…", text::plural(count, "session")));
    for (key, name, request) in all {
        let results = results.clone();
        Call::from(request).send_to(
            cx,
            key.0,
            RequestKind::Command(message.map(str::to_owned)),
            move |cx, reply| {
                let results = &mut *results.borrow_mut();
                results.answered += 1;
                if reply.is_ok() {
                    results.done.push(name.clone());
                    cx.hosts.outline.marked.remove(&key);
                }
                results.remarks.extend(reply.err().map(|remark| {
                    if remark.starts_with(&name) { remark } else { format!("{name}: {remark}") }
                }));
                if results.answered == count {
                    report(cx, verb, results);
                }
            },
        );
    }
}

fn report(cx: &mut Context, verb: &str, Results { answered, done, remarks }: &Results) {
    let all = text::plural(*answered, "session");
    let summary = if done.len() == *answered {
        // The filter may hide some of them.
        format!("{verb} {all}: {}", text::some_of(done))
    } else {
        format!("{verb} {} of {all}; the rest stay marked", done.len())
    };
    match &remarks[..] {
        [] => cx.say(summary),
        // An overlay would take the keys from what the operator is typing.
        _ if cx.has_overlay || cx.scope.takes_text() => {
            cx.complain(format!("{summary}. {}", remarks.join(" ")))
        }
        _ => {
            cx.toast = None;
            cx.open(Reader::new(&summary, remarks.join("\n\n")))
        }
    }
}
