//! Brings archived sessions back, which no board holds.

use anyhow::Context as _;

use super::{Outcome, Prompt};
use crate::{
    cockpit::{
        context::{Context, call, requests},
        widgets::Field,
    },
    config::keys::Command,
    model::{Offer, Session, SessionId},
    protocol::{Listing, Reply, Request, SessionOp},
};

/// `found` are the archived sessions of the pages before `after`.
pub fn pick(cx: &mut Context, mut found: Vec<Session>, after: i64) {
    let request = Request::List { listing: Listing::Sessions { archived_too: true }, after };
    call!(request, Reply::Sessions(page) => page).then(cx, move |cx, page| {
        found.extend(page.items.into_iter().filter(|session| session.archived));
        match page.next {
            Some(after) => pick(cx, found, after),
            None if found.is_empty() => cx.say("No session is archived."),
            None => offer(cx, found),
        }
    });
}

fn offer(cx: &mut Context, mut found: Vec<Session>) {
    found.sort_by_key(|session| std::cmp::Reverse(session.active_at));
    let offer =
        |one: &Session| Offer::new(&one.name, &format!("{} · {}", one.agent_label(), cx.path(one.origin())));
    Prompt::new("Bring back an archived session", "", Field::choices(found.iter().map(offer))).ask(
        cx,
        move |cx, name| {
            let session = found.iter().find(|session| session.name == name);
            let session = session
                .with_context(|| format!("No archived session is called {name:?}; pick with the arrows."))?;
            restore(cx, session.id, session.name.clone());
            Ok(Outcome::Close)
        },
    );
}

pub fn restore(cx: &mut Context, session: SessionId, name: String) {
    requests::command(cx, Request::Session(session.into(), SessionOp::Archive(false)), move |cx, done| {
        // A search has selected the session already, and the focus must stay on its hit.
        if done.host == cx.hosts.current && cx.selected.session != Some(session) {
            cx.selected.arriving = Some(session);
        }
        let name = cx.hosts[done.host].qualify(&name);
        let key = cx.key(Command::Archive);
        cx.say(format!("{name} was archived, and is back in the list, where {key} archives it again."));
    });
}
