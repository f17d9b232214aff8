//! Runs a script of commands. It has a shell's quotes and comments, and expands nothing.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};

use super::{
    Cli, Command, DaemonCommand, Endpoint, conclude, dispatch,
    print::{self, Printer},
    stdin,
};
use crate::{command::address, model::text};

const USAGE: u8 = 2;

/// The whole script is parsed first, so that one with a mistake does nothing.
pub async fn run(script: String, endpoint: Endpoint, out: Printer) -> Result<ExitCode> {
    let script = if script == "-" { stdin::read_text()? } else { script };
    let parse_step = |Step { line, words }| {
        let own = usize::from(words.first().is_some_and(|first| first == "pilothouse"));
        let parsed = address::parse::<Cli<Command>>(["pilothouse".to_owned()].iter().chain(&words[own..]));
        match parsed.map_err(|error| {
            anyhow!("line {line}: {}", error.to_string().trim_start_matches("error: ").trim_end())
        })? {
            (
                Cli {
                    command: None | Some(Command::Exec { .. } | Command::Daemon(DaemonCommand::Run { .. })),
                    ..
                },
                _,
            ) => {
                bail!("line {line}: this cannot be part of a script")
            }
            (Cli { command, json, .. }, host) => {
                Ok((line, command, host, Printer { json: json || out.json, ..out }))
            }
        }
    };
    let steps: Vec<_> = match parse(&script).and_then(|steps| steps.into_iter().map(parse_step).collect()) {
        Ok(steps) => steps,
        Err(mistake) => {
            print::note(&format!("{mistake}\nNothing was run."));
            return Ok(ExitCode::from(USAGE));
        }
    };
    for (number, (line, command, host, out)) in (1..).zip(steps) {
        let step = async { Box::pin(dispatch(command, endpoint.clone().at(host.as_deref())?, out)).await };
        let code = conclude(step.await);
        if code != ExitCode::SUCCESS {
            print::note(&format!("the script stopped at its command {number}, on line {line}"));
            return Ok(code);
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[derive(Debug, PartialEq)]
struct Step {
    /// The line on which the command begins.
    line: usize,
    words: Vec<String>,
}

fn parse(script: &str) -> Result<Vec<Step>> {
    let script = text::without_bom_and_crlf(script);
    let step = |(start, text): (usize, String)| {
        let line = 1 + memchr::memchr_iter(b'\n', &script.as_bytes()[..start]).count();
        Ok(Step {
            line,
            words: shlex::split(&text).with_context(|| format!("line {line}: a quote is not closed"))?,
        })
    };
    commands(&script).into_iter().filter(|(_, text)| !text.trim().is_empty()).map(step).collect()
}

/// Splits a script into commands, each with its byte offset. Comments and escaped line breaks are dropped.
fn commands(script: &str) -> Vec<(usize, String)> {
    let mut commands = Vec::new();
    let mut current = (0, String::new());
    let mut quote = None;
    let mut begins_word = true;
    let mut characters = script.char_indices().peekable();
    while let Some((at, c)) = characters.next() {
        match (quote, c) {
            (None | Some('"'), '\\') => match characters.next() {
                Some((_, '\n')) => continue,
                escaped => current.1.extend(std::iter::once(c).chain(escaped.map(|(_, c)| c))),
            },
            (None, '#') if begins_word => while characters.next_if(|(_, c)| *c != '\n').is_some() {},
            (None, ';' | '\n') => commands.push(std::mem::replace(&mut current, (at + 1, String::new()))),
            _ => {
                quote = if quote.is_none() && matches!(c, '"' | '\'') {
                    Some(c)
                } else {
                    quote.filter(|open| *open != c)
                };
                current.1.push(c);
            }
        }
        begins_word = matches!(c, ' ' | '\t' | '\n' | ';');
    }
    commands.push(current);
    commands
}

#[test]
fn quotes_and_comments_hold_their_semicolons() {
    let steps =
        parse("\u{feff}# it's; a note\r\na 'b; #c' \"d\\\"\r\ne\";; f#g \\; $HOME # h; i\r\n\r\nj \\\n k")
            .unwrap();
    let steps: Vec<_> = steps.iter().map(|step| (step.line, step.words.join("|"))).collect();
    assert_eq!(steps, [(2, "a|b; #c|d\"\ne".into()), (3, "f#g|;|$HOME".into()), (5, "j|k".into())]);
    assert_eq!(parse("a\nb 'c").unwrap_err().to_string(), "line 2: a quote is not closed");
}
