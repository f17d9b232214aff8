//! The commands of the binary, beside those that it shares with the cockpit.

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand};

use super::{daemon::DaemonCommand, host, launch};
use crate::{
    bridge::login::Stage,
    command,
    model::{SessionRef, TaskId},
};

/// A terminal supervisor for CLI coding agents. Without a command, it opens the cockpit.
#[derive(Parser)]
#[command(
    name = "pilothouse",
    version,
    after_help = "A SESSION is its id or its name. HOST:ID names one of another machine. Exit codes: 0 success, 1 failure, 2 usage, 124 timeout."
)]
pub struct Cli<C: Subcommand> {
    /// Print one JSON value, or for a stream one object a line
    #[arg(long, global = true, display_order = 100)]
    pub json: bool,
    /// Work with the daemon of a saved host, or of any ssh destination
    #[arg(long, global = true, display_order = 100)]
    pub host: Option<String>,
    #[command(subcommand)]
    pub command: Option<C>,
}

#[derive(Subcommand)]
pub enum AnyCommand {
    #[command(flatten)]
    Public(Box<Command>),
    #[command(flatten)]
    Internal(Internal),
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Shared(Box<command::Command>),
    /// Wait until a task ends; exit 1 unless it is done
    Wait {
        task: TaskId,
        /// Give up, with exit code 124; the task goes on
        #[arg(long, value_name = "SECONDS", value_parser = command::seconds)]
        timeout: Option<Duration>,
    },
    /// Print the events of one session, or of all
    Events {
        session: Option<SessionRef>,
        /// Go on with new ones
        #[arg(long)]
        follow: bool,
        /// Only those after this sequence number
        #[arg(long, value_name = "SEQ", default_value_t = 0)]
        since: i64,
    },
    /// List the links to what sessions serve
    Ports {
        /// Print the list anew when it changes. With --host, the links then work on this machine
        #[arg(long)]
        follow: bool,
    },
    /// Run an agent's own interface in a profile's sandbox; this is also how a profile logs in
    Launch(launch::Launch),
    /// Check the settings and the agents, and say how to mend what fails
    Doctor {
        /// Salvage what can be read from a damaged database into a new one, and keep the original
        #[arg(long)]
        repair: bool,
        /// Also list what each agent does without asking, and how to install the others
        #[arg(long)]
        all: bool,
    },
    /// Write the databases, the memory files and the settings into one archive; the daemon can go on
    Backup { file: PathBuf },
    /// Put a backup in the place of the databases and the memory files, which are kept aside
    Restore { file: PathBuf },
    /// Control the daemon, which otherwise starts on first use
    #[command(subcommand)]
    Daemon(DaemonCommand),
    /// Keep the machines whose sessions show in the cockpit
    #[command(subcommand)]
    Host(host::HostCommand),
    /// List the cockpit's commands and their keys
    Keys,
    /// Print where the settings live, and a sample of them
    Config,
    /// Try the cockpit with scripted agents in a scratch folder; it needs no account
    Demo,
    /// Run commands, parted by `;` or lines, until one fails
    Exec {
        /// It takes a shell's quotes and # comments, and expands nothing. `-` reads it from stdin
        #[arg(default_value = "-")]
        script: String,
    },
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each command
    Manual {
        /// Such as ~/.cargo/share/man/man1
        folder: Option<PathBuf>,
    },
}

/// What this binary is to its own children, and to a client on another machine.
#[derive(Subcommand)]
pub enum Internal {
    #[command(hide = true)]
    Bridge {
        stage: Option<Stage>,
        #[arg(long)]
        watch: bool,
    },
    /// Prints what the cockpit shows at a first start.
    #[command(hide = true)]
    Welcome,
    #[command(hide = true)]
    ScriptAgent,
    #[command(hide = true)]
    GenericAgent { tool: String, program: PathBuf },
}

/// Scripts rely on each line of it, so it may only grow.
#[test]
fn the_commands_and_their_flags_stay() {
    use clap::CommandFactory;

    fn describe(command: &clap::Command, above: &str, lines: &mut Vec<String>) {
        let path = format!("{above}{} ", command.get_name());
        lines.push(path.trim_end().to_owned());
        for argument in command.get_arguments() {
            let name = argument
                .get_long()
                .map_or_else(|| argument.get_id().as_str().to_uppercase(), |long| format!("--{long}"));
            let short = argument.get_short().map(|short| format!(" -{short}")).unwrap_or_default();
            let need = if argument.is_required_set() { " (required)" } else { "" };
            lines.push(format!("{path}{name}{short}{need}"));
            let values =
                argument.get_possible_values().into_iter().filter(|_| argument.get_action().takes_values());
            lines.extend(values.map(|value| format!("{path}{name} = {}", value.get_name())));
        }
        command.get_subcommands().for_each(|below| describe(below, &path, lines));
    }
    let mut lines = Vec::new();
    describe(&Cli::<Command>::command(), "", &mut lines);
    insta::assert_snapshot!(lines.join("\n"));
}
