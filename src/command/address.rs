//! Lets any id or session's name on a command line be written `HOST:ID`.

use std::{any::TypeId, ffi::OsString};

use clap::{
    Arg, ArgMatches, Command, Parser,
    builder::{StringValueParser, TypedValueParser, ValueParser},
    error::ErrorKind,
};

use crate::model::{ApprovalId, EntryId, PaneId, SessionRef, TaskId};

/// The flag that names a host for a whole command.
const FLAG: &str = "host";
const ENTRY_OR_FILE: &str = "what";

/// Gives the command without its hosts, and the one host that it names, if any.
pub fn parse<P: Parser>(
    words: impl IntoIterator<Item: Into<OsString> + Clone>,
) -> Result<(P, Option<String>), clap::Error> {
    let mut grammar = lenient(P::command());
    let matches = grammar.try_get_matches_from_mut(words)?;
    let mut hosts = named(&grammar, &matches);
    hosts.dedup();
    if let [one, other, ..] = &hosts[..] {
        let message = format!("a command goes to one host, and this one names {one} and {other}");
        return Err(grammar.error(ErrorKind::ArgumentConflict, message));
    }
    Ok((P::from_arg_matches(&matches)?, hosts.pop()))
}

/// No id and no name has a colon, while a destination may.
fn split(text: &str) -> (Option<&str>, &str) {
    text.rsplit_once(':').map_or((None, text), |(host, id)| (Some(host), id))
}

/// Splits a host only off an entry's id, since a file's name can have a colon.
fn split_entry(text: &str) -> (Option<&str>, &str) {
    Some(split(text)).filter(|(_, id)| id.parse::<EntryId>().is_ok()).unwrap_or((None, text))
}

/// A parser that drops the `HOST:` of a value. None if the argument cannot have one.
fn parser_for(arg: &Arg) -> Option<ValueParser> {
    let bare = || StringValueParser::new().map(|text| split(&text).1.to_owned());
    Some(match arg.get_value_parser().type_id() {
        kind if kind == TypeId::of::<SessionRef>() => bare().map(SessionRef).into(),
        kind if kind == TypeId::of::<TaskId>() => bare().try_map(|id| id.parse::<TaskId>()).into(),
        kind if kind == TypeId::of::<ApprovalId>() => bare().try_map(|id| id.parse::<ApprovalId>()).into(),
        kind if kind == TypeId::of::<PaneId>() => bare().try_map(|id| id.parse::<PaneId>()).into(),
        kind if kind == TypeId::of::<EntryId>() => bare().try_map(|id| id.parse::<EntryId>()).into(),
        _ if arg.get_id() == "team" || arg.get_id() == "schedule" => bare().into(),
        _ if arg.get_id() == ENTRY_OR_FILE => {
            StringValueParser::new().map(|text| split_entry(&text).1.to_owned()).into()
        }
        _ => return None,
    })
}

fn lenient(command: Command) -> Command {
    let relax = |arg: Arg| match parser_for(&arg) {
        Some(parser) => arg.value_parser(parser),
        None => arg,
    };
    command.mut_args(relax).mut_subcommands(lenient)
}

fn named(command: &Command, matches: &ArgMatches) -> Vec<String> {
    let mut hosts = Vec::new();
    for arg in command.get_arguments().filter(|arg| arg.get_id() == FLAG || parser_for(arg).is_some()) {
        for text in
            matches.get_raw(arg.get_id().as_str()).into_iter().flatten().filter_map(|text| text.to_str())
        {
            let host = match arg.get_id().as_str() {
                FLAG => Some(text),
                ENTRY_OR_FILE => split_entry(text).0,
                _ => split(text).0,
            };
            hosts.extend(host.map(str::to_owned));
        }
    }
    let inner =
        matches.subcommand().and_then(|(name, inner)| Some(named(command.find_subcommand(name)?, inner)));
    hosts.extend(inner.unwrap_or_default());
    hosts
}
