//! Shows what has come of a landing that this cockpit asked for. The board tells of that, however long it takes.

use crate::{
    cockpit::{
        context::{Context, calls},
        hosts::HostId,
        overlays::confirm,
    },
    model::{LandOptions, Landed, LandingState},
    protocol::LandOp,
};

/// `joined` is the daemon's first answer.
pub fn await_all(cx: &mut Context, host: HostId, options: &LandOptions, joined: Vec<Landed>) {
    let said = Vec::from_iter(joined.iter().map(|one| one.message.to_string())).join(". ");
    if joined.iter().all(|one| one.state == LandingState::Queued) {
        cx.say(said)
    } else {
        cx.complain(said)
    }
    let queued = joined.into_iter().filter(|one| one.state == LandingState::Queued);
    cx.hosts[host].landings.extend(queued.map(|one| (one, options.clone())));
    show_ended(cx, host);
}

pub fn show_ended(cx: &mut Context, host: HostId) {
    for (joined, options) in std::mem::take(&mut cx.hosts[host].landings) {
        let Some(session) = cx.hosts[host].board.sessions.get(&joined.session) else { continue };
        match session.work.last_landing.as_deref().filter(|last| last.entry == joined.entry).cloned() {
            Some(landed) => show(cx, host, landed, options),
            None => cx.hosts[host].landings.push((joined, options)),
        }
    }
}

fn show(cx: &mut Context, host: HostId, landed: Landed, mut options: LandOptions) {
    let sentences = [vec![landed.message.to_string()], landed.warnings.clone()].concat();
    // A question would take the keys from whatever the operator has gone on to.
    let is_watching =
        cx.selected_key() == Some((host, landed.session)) && !cx.scope.takes_text() && !cx.has_overlay;
    if is_watching && !landed.withheld.is_empty() {
        options.allow.extend(landed.withheld);
        let again = calls::land(cx, landed.session, LandOp::join(options));
        confirm::request(
            cx,
            "Some files need your word",
            sentences.join(".\n\n") + ".",
            ["land them too", "leave it"],
            again,
        );
    } else if landed.is_success() || landed.state == LandingState::Cancelled {
        cx.say(sentences.join(". "));
    } else {
        cx.complain(sentences.join(". "));
    }
}
