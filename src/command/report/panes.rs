//! Panes and teams as text.

use std::path::Path;

use serde::Serialize;

use super::{lines, titled};
use crate::{
    config::shorten_home,
    model::{Content, Desktop, Pane, PaneId, Team, TeamMessage, WindowId, text},
};

#[derive(Serialize)]
pub struct Listed<'a> {
    id: PaneId,
    window: WindowId,
    focused: bool,
    #[serde(flatten)]
    pane: &'a Pane,
}

/// Window by window.
pub fn listed(desktop: &Desktop) -> Vec<Listed<'_>> {
    let places =
        desktop.windows.iter().flat_map(|window| window.layout.panes().into_iter().map(|id| (window.id, id)));
    let focused = desktop.focused().map(|(id, _)| id);
    places
        .filter_map(|(window, id)| {
            Some(Listed { id, window, focused: Some(id) == focused, pane: desktop.panes.get(&id)? })
        })
        .collect()
}

pub fn list(desktop: &Desktop, home: Option<&Path>) -> String {
    let row = |Listed { id, window, focused, pane }: Listed| {
        let words =
            |command: &[String]| if command.is_empty() { "shell".to_owned() } else { command.join(" ") };
        let what = match &pane.content {
            Content::Session { session } => format!("session {session}"),
            Content::Team { team } => format!("team {team}"),
            Content::Command { command } => words(command),
            Content::Profile { profile, command } => format!("profile {profile} {}", command.join(" ")),
            Content::Sandbox { session, command } => format!("{} in {session}", words(command)),
            Content::Takeover { session } => format!("session {session}, taken over"),
        };
        [
            format!("{id}{}", if focused { " *" } else { "" }),
            window.to_string(),
            text::one_line(&what, 60),
            state(pane),
            text::one_line(&shorten_home(&pane.cwd, home), 80),
        ]
    };
    titled(["ID", "WINDOW", "SHOWS", "STATE", "FOLDER"], listed(desktop).into_iter().map(row))
}

pub fn state(pane: &Pane) -> String {
    match pane.exit_code {
        _ if !pane.content.is_terminal() => String::new(),
        Some(code) => format!("exit {code}"),
        None if let Some(status) = &pane.status => status.state.to_string(),
        None => if pane.running { "running" } else { "ended" }.to_owned(),
    }
}

fn members(team: &Team) -> String {
    Vec::from_iter(team.members.iter().map(|member| format!("{} ({})", member.role, member.session)))
        .join(", ")
}

pub fn started(team: &Team) -> String {
    format!("Team {} ({}): {}", team.name, team.id, members(team))
}

pub fn teams(teams: &[Team]) -> String {
    let row = |team: &Team| {
        [
            team.id.to_string(),
            team.name.clone(),
            members(team),
            format!("{} of {}", team.turns, team.max_turns),
            text::one_line(&team.goal, 50),
        ]
    };
    titled(["ID", "NAME", "MEMBERS", "TURNS", "GOAL"], teams.iter().map(row))
}

pub fn message_kind(message: &TeamMessage) -> String {
    message.task.map_or_else(|| "not sent".to_owned(), |task| format!("{} {task}", message.kind))
}

pub fn team(team: &Team) -> String {
    let message = |one: &TeamMessage| {
        format!("{} {} → {} ({}): {}", text::clock(one.at), one.from, one.to, message_kind(one), one.text)
    };
    lines(
        [teams(std::slice::from_ref(team)), String::new()]
            .into_iter()
            .chain(team.messages.iter().map(message)),
    )
    .trim_end()
    .to_owned()
}
