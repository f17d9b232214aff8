//! The commands that work on any screen.

pub mod approvals;
pub mod changes;
pub mod hosts;
pub mod marked;
pub mod panes;
pub mod rollover;
pub mod session;
mod team;

use jiff::tz::TimeZone;

use super::{
    context::{Context, Effect, Focus, View},
    external::ExternalCommand,
    hosts::Host,
    overlays::{Filter, Help, Prompt, Search, form, line, outside, tell},
    presence,
    selection::{select_host, set_filter, step_sessions},
    widgets::Field,
};
use crate::{
    command::history,
    config::keys::Command,
    model::{Offer, PaneId, Stage},
    protocol::{HistoryOp, Request},
};

/// Says whether `command` is one that needs no session.
pub fn perform(cx: &mut Context, command: Command) -> bool {
    match command {
        Command::New => form::open(cx, None),
        Command::NextApproval if cx.hosts.approvals().is_empty() => go_to_next_needing_operator(cx),
        Command::NextApproval => approvals::go_to_next(cx),
        Command::Away => presence::show_away_report(cx),
        Command::Diff | Command::Compare => session::perform(cx, command),
        Command::Host => cx.effects.push(Effect::LoadHosts),
        Command::NewTeam => team::ask_for_template(cx),
        Command::NextPane => {}
        Command::Back => cx.show(View::SESSIONS),
        Command::Filter => {
            cx.show(View::SESSIONS);
            cx.open(Filter::new(
                cx.board().filter(),
                "a name, stage:to_review, project:shop or agent:codex",
                |cx, text| {
                    set_filter(cx, &text);
                    step_sessions(cx, 0);
                },
            ));
        }
        Command::Line => line::open(cx, "", ""),
        Command::SetBudget => line::open(
            cx,
            "budget set ",
            "Such as `budget set --day --cost 20`, or `budget set --session . --tokens 2M`.",
        ),
        Command::Search => Search::open(cx),
        Command::Usage => match history::usage(history::DEFAULT_DAYS, cx.now, TimeZone::system()) {
            Ok(op) => tell(cx, Request::Past(op)),
            Err(error) => cx.complain(error.to_string()),
        },
        Command::ImportSessions => {
            tell(cx, Request::Past(HistoryOp::Import { profile: None, environment: cx.environment() }))
        }
        Command::Adopt => outside::pick(cx),
        Command::Doctor => {
            let host = cx.host().is_remote().then(|| format!("--host={}", cx.host().name));
            cx.say("Checking…");
            cx.effects.push(Effect::Run(["doctor".to_owned()].into_iter().chain(host).collect()));
        }
        Command::Demo if cx.board().sessions.is_empty() => {
            cx.effects.push(Effect::RunInTerminal(ExternalCommand::own(["demo"])))
        }
        Command::Demo => cx.say("Run `pilothouse demo` in a shell."),
        Command::Theme => {
            let offer = |name: &String| Offer::new(name, if *name == cx.theme { "as now" } else { "" });
            let field = Field::choices(cx.settings.themes.iter().map(offer)).starting_on(&cx.theme);
            Prompt::new("Theme", "It is saved in config.toml.", field)
                .then(cx, |cx, name| cx.effects.push(Effect::LoadTheme(name.to_owned())));
        }
        Command::Help => cx.open(Help::new(vec![cx.scope])),
        Command::Quit
            if !cx.recent.is_warned
                && let Some(loss) = cx.hosts.all.iter().find_map(|host| lost_by_quitting(cx, host)) =>
        {
            cx.recent.is_warned = true;
            cx.complain(loss);
        }
        Command::Quit => cx.effects.push(Effect::Quit),
        _ => return false,
    }
    true
}

/// With no card waiting, a blocked pane, a failure or a review is next.
fn go_to_next_needing_operator(cx: &mut Context) {
    let is_in_sight = |pane: &PaneId| cx.view == View::PANES && cx.host().panes.focused_id() == Some(*pane);
    let blocked = cx.host().panes.blocked().find(|pane| !is_in_sight(pane));
    if let Some(pane) = blocked {
        cx.show(View::PANES);
        return panes::focus(cx, pane);
    }
    let in_need = cx
        .hosts
        .sessions()
        .into_iter()
        .filter(|(host, one)| !host.is_offline() && Stage::of(one).needs_operator());
    let all = Vec::from_iter(in_need.map(|(host, one)| (host.id, one.id, Stage::of(one))));
    let place =
        all.iter().position(|(host, id, _)| (*host, Some(*id)) == (cx.hosts.current, cx.selected.session));
    let next = place.map_or(0, |place| place + usize::from(cx.is_session_open()));
    let Some(&(host, id, stage)) = all.get(next).or(all.first()) else {
        return cx.say("Nothing waits for you.");
    };
    select_host(cx, host);
    cx.show_session(id, Focus::Transcript);
    if matches!(stage, Stage::ToReview | Stage::Conflict) {
        let is_entry = cx.session().and_then(|one| cx.board().race_of(one)).is_some();
        cx.show(if is_entry { View::COMPARE } else { View::REVIEW });
    }
}

fn lost_by_quitting(cx: &Context, host: &Host) -> Option<String> {
    let composer = host.composer.borrow();
    let is_stranded = composer.has_refused() || host.is_offline() && !composer.unsaved_texts().is_empty();
    (host.is_remote() && (cx.requests.unconfirmed(host.id).next().is_some() || is_stranded))
        .then(|| format!("What you wrote has not all reached {}. Quit again to discard it.", host.name))
}
