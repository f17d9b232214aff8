//! Reads what a person or a script gives a command: a text, a yes or no, or JSON Lines.

use std::io::{BufRead, Read, Write};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use crate::model::limits;

/// Reads no more than it takes to know that the text is too long.
pub fn read_text() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(limits::PROMPT as u64 + 1).read_to_end(&mut bytes).context("reading stdin")?;
    limits::check_prompt_size(bytes.len())?;
    String::from_utf8(bytes).context("stdin is not UTF-8 text")
}

/// Asks on stderr. Anything but a yes is a no.
pub fn confirm(question: &str) -> Result<bool> {
    write!(std::io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Parses each line that is not blank, and gives it with its number. A line that is too long fails to parse.
pub fn json_lines<T: DeserializeOwned>(
    mut input: impl BufRead,
) -> impl Iterator<Item = Result<(usize, serde_json::Result<T>)>> {
    let mut next = move || {
        let mut line = Vec::new();
        input.by_ref().take(limits::FRAME as u64).read_until(b'\n', &mut line)?;
        if line.len() == limits::FRAME && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        std::io::Result::Ok(Some(line).filter(|line| !line.is_empty()))
    };
    let parse = |(line, number): (Result<Vec<u8>>, usize)| {
        let parsed = line.map(|line| {
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            (!line.is_empty()).then(|| (number, serde_json::from_slice(line)))
        });
        parsed.transpose()
    };
    std::iter::from_fn(move || next().context("reading the lines").transpose()).zip(1..).filter_map(parse)
}
