//! The commands behind the prefix, which arrange windows and panes.

use anyhow::bail;
use ratatui::layout::Rect;
use strum::VariantArray;

use super::PanesScreen;
use crate::{
    cockpit::{
        actions::panes::{self, arrange},
        context::{Context, Deferred, View, calls},
        hosts::Panes,
        overlays::{Prompt, confirm},
        widgets::{Field, step_wrapping},
    },
    config::keys::Command,
    model::{Arrangement, Offer, PaneId, Preset, Session, Side, Size},
    protocol::{AgentStatus, PaneOf, PaneOp, Request},
};

/// What one key moves a divider by, in columns and in rows.
const STEPS: [i16; 2] = [4, 2];
/// The least size of a pane that a key makes.
const LEAST: Size = Size { columns: 8, rows: 3 };
const OPEN_BESIDE: &str = "Open beside this pane";

/// `area` is that of the window.
pub fn perform(cx: &mut Context, command: Command, area: Rect) {
    let own = &cx.host().panes;
    let focused =
        own.visible(area).into_iter().find(|(pane, _)| Some(*pane) == own.focused_id()).map(|(_, area)| area);
    let shell = |cx: &mut Context, split| panes::open(cx, panes::new_pane(cx, PaneOf::Command, split));
    match command {
        Command::NewWindow => shell(cx, None),
        Command::SplitRight if focused.unwrap_or(area).width >= 2 * LEAST.columns => {
            shell(cx, Some(Side::Right))
        }
        Command::SplitDown if focused.unwrap_or(area).height >= 2 * LEAST.rows => shell(cx, Some(Side::Down)),
        Command::SplitRight | Command::SplitDown => cx.say("There is no room for another pane."),
        Command::OpenPane if focused.is_some_and(|area| area.width < 3 * area.height) => {
            pick_content(cx, Side::Down)
        }
        Command::OpenPane => pick_content(cx, Side::Right),
        Command::Paste => cx.deferred.push_back(Deferred::Paste(cx.recent.copied.clone())),
        Command::Leaving => cx.show(View::SESSIONS),
        Command::Detach => cx.deferred.push_back(Deferred::Perform(Command::Quit)),
        _ => change_window(cx, command, area),
    }
}

fn change_window(cx: &mut Context, command: Command, area: Rect) {
    let Panes { desktop, focused: [_, last], .. } = &cx.host().panes;
    let Some(window) = desktop.current() else { return };
    let focus = window.focus;
    let panes = window.layout.panes();
    let next = |all: &[PaneId], by| {
        all[step_wrapping(all.iter().position(|pane| *pane == focus).unwrap_or(0), by, all.len())]
    };
    let of_windows = Vec::from_iter(desktop.windows.iter().map(|window| window.focus));
    let (side, is_forward) = match command {
        Command::PaneLeft | Command::GrowLeft => (Side::Right, false),
        Command::PaneRight | Command::GrowRight => (Side::Right, true),
        Command::PaneUp | Command::GrowUp => (Side::Down, false),
        _ => (Side::Down, true),
    };
    let (pane, change) = match command {
        Command::PaneLeft | Command::PaneRight | Command::PaneUp | Command::PaneDown => {
            (window.layout.neighbour(focus, side, is_forward, area).unwrap_or(focus), Arrangement::Focus)
        }
        Command::OtherPane => (next(&panes, 1), Arrangement::Focus),
        Command::LastPane => {
            (last.filter(|pane| desktop.panes.contains_key(pane)).unwrap_or(focus), Arrangement::Focus)
        }
        Command::NextWindow => (next(&of_windows, 1), Arrangement::Focus),
        Command::PreviousWindow => (next(&of_windows, -1), Arrangement::Focus),
        Command::SwapNext => (focus, Arrangement::Swap(next(&panes, 1))),
        Command::SwapPrevious => (focus, Arrangement::Swap(next(&panes, -1))),
        Command::NextLayout => (
            focus,
            Arrangement::Preset(
                Preset::VARIANTS[step_wrapping(window.preset as usize, 1, Preset::VARIANTS.len())],
            ),
        ),
        Command::Zoom => (focus, Arrangement::Zoom),
        Command::Sync => (focus, Arrangement::Sync),
        Command::BreakPane => (focus, Arrangement::Break),
        Command::GrowLeft | Command::GrowRight | Command::GrowUp | Command::GrowDown => {
            let path = window.layout.path_to(focus).unwrap_or_default();
            let mut dividers = window.layout.dividers(area).into_iter();
            let Some(divider) = dividers.rfind(|one| one.side == side && path.starts_with(&one.path)) else {
                return;
            };
            let to = divider.at.saturating_add_signed(STEPS[side as usize] * if is_forward { 1 } else { -1 });
            cx.update(|screen: &mut PanesScreen, _| screen.keyboard.go_on_resizing());
            (focus, Arrangement::Share(divider.path.clone(), divider.share_at(to)))
        }
        Command::RenameWindow => {
            let prompt = Prompt::new(
                "Name of the window",
                "",
                Field::one_line(window.name.as_deref().unwrap_or_default()),
            );
            let rename =
                move |name: &str| Request::Pane(PaneOp::Arrange(focus, Arrangement::Rename(name.to_owned())));
            return prompt.may_be_empty().request(cx, move |_, name| Ok(rename(name)));
        }
        Command::ClosePane => return close(cx, PaneOp::Close(focus), &[focus]),
        Command::CloseWindow => return close(cx, PaneOp::CloseWindow(focus), &panes),
        _ => return,
    };
    arrange(cx, PaneOp::Arrange(pane, change));
}

/// Asks only if a program would end.
fn close(cx: &mut Context, op: PaneOp, panes: &[PaneId]) {
    if !panes.iter().any(|pane| cx.host().panes.desktop.get(*pane).is_ok_and(|pane| pane.running)) {
        return arrange(cx, op);
    }
    let title = format!("Close {}?", Vec::from_iter(panes.iter().map(PaneId::to_string)).join(", "));
    confirm::request(
        cx,
        title,
        "What runs in its terminals ends. Sessions go on.",
        ["close it", "keep it"],
        Request::Pane(op),
    );
}

/// `agents` says which profiles cannot start, once that is known.
fn contents(cx: &Context, agents: &[AgentStatus]) -> Vec<Offer> {
    let sessions = cx.board().listed_sessions().take(200).flat_map(|Session { name, .. }| {
        [
            Offer::new(format!("session {name}"), "its transcript and composer"),
            Offer::new(format!("shell {name}"), "in its sandbox"),
        ]
    });
    let is_missing =
        |name: &String| agents.iter().any(|agent| agent.name == *name && agent.missing.is_some());
    let mut profiles = Vec::from_iter(&cx.host().interfaces);
    profiles.sort_by_key(|name| is_missing(name));
    let about =
        |name| if is_missing(name) { "not installed" } else { "the agent's own interface, unsupervised" };
    sessions
        .chain(profiles.into_iter().map(|name| Offer::new(format!("profile {name}"), about(name))))
        .collect()
}

/// The picker opens before the daemon answers, or what is typed next would reach a terminal.
fn pick_content(cx: &mut Context, side: Side) {
    calls::inspect(cx, None).then(cx, |cx, folder| {
        cx.update(move |prompt: &mut Prompt, cx| {
            if prompt.title == OPEN_BESIDE {
                prompt.field.set_choices(contents(cx, &folder.agents));
            }
        })
    });
    let intro = format!("For any command, use `{}pane open -- COMMAND`.", cx.key(Command::Line));
    Prompt::new(OPEN_BESIDE, intro, Field::choices(contents(cx, &[]))).request(cx, move |cx, choice| {
        let of = match choice.split_once(' ') {
            Some(("session", name)) => PaneOf::Session(name.to_owned().into()),
            Some(("shell", name)) => PaneOf::Sandbox(name.to_owned().into()),
            Some(("profile", name)) => PaneOf::Profile(name.to_owned()),
            _ => bail!("Pick one with the arrows."),
        };
        Ok(Request::Pane(PaneOp::Open(Box::new(panes::new_pane(cx, of, Some(side))))))
    });
}
