//! Asks which host to go to, and offers to install Pilothouse on one that lacks it.

use crate::{
    cockpit::{
        context::{Context, Effect},
        hosts::{Host, Outage, Recovery},
        overlays::{Outcome, Prompt, confirm, line},
        selection::choose_host,
        widgets::Field,
    },
    model::{Offer, text},
};

pub fn pick(cx: &mut Context) {
    if cx.has_overlay {
        return;
    } else if !cx.hosts.are_several() {
        return match cx.host().is_remote() {
            true => cx.say("Without --host, the cockpit shows all saved hosts."),
            false => line::open(
                cx,
                "host add ",
                "No host is saved. Give it a name, and what you would give ssh: `host add box me@box.example`.",
            ),
        };
    }
    let offer = |host: &Host| match &host.outage {
        None => Offer::new(&host.name, &text::plural(host.board.sessions.len(), "session")),
        Some(Outage::Connecting) => Offer::new(&host.name, "connecting"),
        Some(Outage::Lost { reason, .. }) => Offer::new(&host.name, reason),
    };
    // The next host comes first, so that confirming goes round.
    let mut hosts = Vec::from_iter(&cx.hosts.all);
    hosts.sort_by_key(|host| host.id <= cx.hosts.current);
    let intro = "Panes, memory, profiles, rules, search and new sessions are those of this host. `:host add` saves another.";
    Prompt::new("Go to a host", intro, Field::choices(hosts.into_iter().map(offer))).ask(cx, |cx, name| {
        let id = cx.hosts.named(name)?;
        choose_host(cx, id);
        if matches!(cx.hosts[id].outage, Some(Outage::Lost { recovery: Recovery::AfterInstall, .. })) {
            offer_to_install(cx, name.to_owned());
        }
        Ok(Outcome::Close)
    });
}

fn offer_to_install(cx: &mut Context, name: String) {
    let text = "It has no Pilothouse, or another version. This binary is copied there, as ~/.local/bin/pilothouse or as the host's `program`.";
    confirm::ask(
        cx,
        format!("Install Pilothouse on {name}?"),
        text,
        ["install it", "leave it"],
        move |cx, is_yes| {
            if is_yes {
                cx.say(format!("Copying it to {name}…"));
                cx.effects.push(Effect::Run(vec!["host".to_owned(), "install".to_owned(), name]));
            }
        },
    );
}
