//! The first page of the help, with the commands grouped by their job.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Command, CommandFactory};

use super::grammar::{self, Cli};

const GROUPS: [(&str, &[&str]); 8] = [
    ("Get started", &["demo", "doctor", "config", "keys", "completions", "manual"]),
    ("Give agents work", &["run", "send", "steer", "stop", "resume", "wait", "session", "task", "team"]),
    ("Answer them", &["approval", "approve", "deny", "answer", "policy", "trust"]),
    ("Review and land their work", &["diff", "review", "undo", "redo", "land", "project", "clean"]),
    ("See what goes on", &["events", "search", "usage", "ports", "pane"]),
    ("Leave them at work", &["schedule", "budget", "channel", "away", "exec"]),
    ("Set agents up", &["profile", "launch", "memory"]),
    ("Look after machines", &["host", "daemon", "backup", "restore"]),
];

/// clap has no groups of commands, so it lays out each as a help of its own.
pub fn print() -> Result<()> {
    let whole = Cli::<grammar::Command>::command();
    let page = |template: &'static str| whole.clone().help_template(template).render_help().to_string();
    let mut text = page("{about}\n\n{usage-heading} {usage}\n\n");
    for (title, names) in GROUPS {
        let members = names.iter().filter_map(|name| whole.find_subcommand(name)).zip(0..);
        let members = members.map(|(member, place)| member.clone().display_order(place));
        let mut group = Command::new(title)
            .subcommands(members)
            .disable_help_subcommand(true)
            .help_template("{name}:\n{subcommands}");
        text = format!("{}\n\n{}", text.trim_end(), group.render_help());
    }
    Ok(write!(io::stdout(), "{}\n\n{}", text.trim_end(), page("Options:\n{options}{after-help}"))?)
}

#[test]
fn each_command_is_in_one_group() {
    let whole = Cli::<grammar::Command>::command();
    let mut all = Vec::from_iter(whole.get_subcommands().map(Command::get_name));
    let mut grouped = GROUPS.map(|(_, names)| names).concat();
    all.sort_unstable();
    grouped.sort_unstable();
    assert_eq!(grouped, all);
}
