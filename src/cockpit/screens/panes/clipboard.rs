//! What a program in a pane copies with OSC 52. Only the user's own panes may do so unasked.

use super::pane_name;
use crate::{
    cockpit::{
        context::{Call, Context},
        overlays::confirm,
    },
    config::keys::Command,
    model::{Content, PaneId, text},
    protocol::{Reply, Request, TerminalOp},
};

pub fn fetch(cx: &mut Context, pane: PaneId) {
    Call::from(Request::Terminal(TerminalOp::Copied(pane))).then(cx, move |cx, reply| {
        let Reply::Text(Some(copied)) = reply else { return };
        if matches!(cx.host().panes.content(pane), Some(Content::Command { .. })) {
            return cx.copy(&copied);
        }
        // A dialog would take a `y` that was typed for the pane.
        let name = pane_name(cx, pane);
        let key = cx.prefixed(Command::AllowCopy);
        cx.say(format!(
            "{name} wants to copy {}. Press {key} to see it.",
            text::plural(copied.lines().count(), "line")
        ));
        cx.host_mut().panes.offered_copy = Some((name, copied));
    });
}

pub fn ask(cx: &mut Context) {
    let Some((name, copied)) = cx.host_mut().panes.offered_copy.take() else {
        return cx.say("No pane wants to copy anything.");
    };
    let shown = text::visible(&copied).into_owned();
    confirm::ask(
        cx,
        format!("Copy this from {name}?"),
        shown,
        ["copies it", "leaves the clipboard as it is"],
        move |cx, is_yes| {
            if is_yes {
                cx.copy(&copied);
            }
        },
    );
}
