//! What the `:` line takes: the cockpit's own commands by name, and those of the command line.

use anyhow::{Context as _, Result, anyhow};
use clap::{
    CommandFactory, Parser,
    error::{ContextKind, ContextValue, ErrorKind},
};
use strum::IntoEnumIterator;

use crate::{
    cockpit::hosts::Board,
    command::{self, address, memory::MemoryVerb},
    config::keys::{Command, Scope},
    model::{EntryId, Offer},
};

const MOST_FLAG_WORDS: usize = 20;

/// Type a key's command by its name, or one of these. `.` is the selected session.
#[derive(Parser)]
#[command(name = ":", no_binary_name = true, disable_help_subcommand = true)]
// The reader wraps a help to its own width.
#[command(term_width = 0)]
struct Grammar {
    /// Another host of this cockpit
    #[arg(long, global = true)]
    host: Option<String>,
    #[command(subcommand)]
    command: command::Command,
}

pub enum Typed {
    Key(Command),
    Theme(String),
    /// The words of a command about the saved hosts.
    Host(Vec<String>),
    /// A command of the command line, with the host that its ids name.
    Shared(Box<command::Command>, Option<String>),
    /// A command's `--help`.
    Help(String),
}

pub fn parse(line: &str) -> Result<Typed> {
    let own = line.parse().ok().filter(|command: &Command| !command.scope().takes_text());
    match (own, line.split_once(' ').unwrap_or((line, ""))) {
        (Some(command), _) => Ok(Typed::Key(command)),
        (_, ("undo", "")) => Ok(Typed::Key(Command::UndoTurn)),
        (_, ("q", "")) => Ok(Typed::Key(Command::Quit)),
        (_, ("host", _)) => shlex::split(line).map(Typed::Host).context("a quote is not closed"),
        (_, ("theme", name)) => Ok(Typed::Theme(name.trim().to_owned())),
        (
            _,
            (
                word @ ("daemon" | "events" | "wait" | "config" | "keys" | "launch" | "exec" | "completions"
                | "ports" | "backup" | "restore" | "manual"),
                _,
            ),
        ) => Err(anyhow!("`pilothouse {word}` runs only in a shell")),
        _ => shlex::split(line)
            .context("a quote is not closed")
            .and_then(shared)
            .or_else(|error| with_unquoted_prompt(line).ok_or(error)),
    }
}

/// A command that ends in a prompt, which is taken as it was typed.
fn with_unquoted_prompt(line: &str) -> Option<Typed> {
    let mut words = line.split(' ');
    let before_prompt = match (words.next()?, words.next()?) {
        ("run", _) => 1,
        ("send" | "steer" | "resume", _) => 2,
        ("policy", "check") | ("memory", "add" | "search") | ("schedule", "add") => 2,
        ("task" | "memory" | "schedule", "edit")
        | ("policy", "add")
        | ("session", "summary")
        | ("team", "start") => 3,
        _ => return None,
    };
    // Flags come first, so the prompt begins at the first word from which the whole parses.
    let split = |head: usize| line.splitn(head + 1, ' ').map(str::to_owned).collect::<Vec<_>>();
    let ways = (before_prompt..before_prompt + MOST_FLAG_WORDS).map(split);
    let (parsed, host) = ways
        .filter(|words| words.last().is_some_and(|prompt| !prompt.starts_with("--")))
        .find_map(|words| address::parse::<Grammar>(words).ok())?;
    Some(Typed::Shared(Box::new(parsed.command), host))
}

/// Refuses what takes a file or stdin, or is only of use when piped.
pub fn check_memory(verb: &MemoryVerb) -> Result<()> {
    let words = match verb {
        MemoryVerb::Import { .. } => "import",
        MemoryVerb::Export { .. } => "export",
        MemoryVerb::Search { batch: true, .. } => "search --batch",
        MemoryVerb::Edit { what, text: Some(_), .. } if what.parse::<EntryId>().is_err() => "edit FILE TEXT",
        _ => return Ok(()),
    };
    Err(anyhow!("`pilothouse memory {words}` runs only in a shell"))
}

fn shared(words: Vec<String>) -> Result<Typed> {
    match address::parse::<Grammar>(words) {
        Ok((parsed, host)) => Ok(Typed::Shared(Box::new(parsed.command), host)),
        Err(error)
            if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            Ok(Typed::Help(error.to_string()))
        }
        Err(error) => {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            let guess =
                likely_word(&error).map(|word| format!("; did you mean '{word}'?")).unwrap_or_default();
            Err(anyhow!("{}{guess}", cause.split_whitespace().collect::<Vec<_>>().join(" ")))
        }
    }
}

fn likely_word(error: &clap::Error) -> Option<&String> {
    let kinds = [ContextKind::SuggestedSubcommand, ContextKind::SuggestedArg, ContextKind::SuggestedValue];
    match kinds.into_iter().find_map(|kind| error.get(kind))? {
        ContextValue::String(word) => Some(word),
        // clap puts the likeliest last.
        ContextValue::Strings(words) => words.last(),
        _ => None,
    }
}

/// What can stand in the place of the line's last word.
pub fn words_after(line: &str, scope: Scope, board: &Board) -> Vec<Offer> {
    let mut words: Vec<_> = line.split(' ').collect();
    let last = words.pop().unwrap_or_default();
    words.retain(|word| !word.is_empty());
    let mut grammar = Grammar::command();
    grammar.build();
    let (mut command, mut given) = (&grammar, 0);
    for word in &words {
        match command.find_subcommand(word) {
            Some(inner) => command = inner,
            None => given += 1,
        }
    }
    let about = |text: Option<&clap::builder::StyledStr>| text.map(ToString::to_string).unwrap_or_default();
    let mut offers: Vec<_> = command
        .get_subcommands()
        .filter(|_| given == 0)
        .map(|inner| Offer::new(inner.get_name(), &about(inner.get_about())))
        .collect();
    let next = command
        .get_positionals()
        .nth(given)
        .or(command.get_positionals().find(|list| given > 0 && list.get_id() == "parents"));
    if words.is_empty() {
        let own = Command::iter().filter(|own| {
            [Scope::Anywhere, scope].contains(&own.scope())
                && grammar.find_subcommand(own.to_string()).is_none()
        });
        offers.extend(own.map(|own| Offer::new(own.to_string(), own.description())));
    } else if last.starts_with('-') {
        offers = command
            .get_arguments()
            .filter_map(|flag| Some(Offer::new(format!("--{}", flag.get_long()?), &about(flag.get_help()))))
            .collect();
    } else if let Some(next) = next {
        offers = match next.get_id().as_str() {
            "session" => {
                let quoted = |name: &str| shlex::try_quote(name).map_or_else(|_| name.to_owned(), Into::into);
                board
                    .listed_sessions()
                    .map(|one| Offer::new(quoted(&one.name), &one.state.to_string()))
                    .collect()
            }
            "task" | "parents" => board
                .tasks
                .iter()
                .take(200)
                .map(|task| Offer::new(task.id.to_string(), &task.prompt.text))
                .collect(),
            "schedule" => {
                board.schedules.values().map(|one| Offer::new(one.id.to_string(), &one.name)).collect()
            }
            "id" => board
                .approvals
                .values()
                .map(|approval| Offer::new(approval.id.to_string(), &approval.summary))
                .collect(),
            _ => next.get_possible_values().iter().map(|value| Offer::new(value.get_name(), "")).collect(),
        };
    }
    offers
}
