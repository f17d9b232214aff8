//! Reads the JSON Lines that `memory import` takes.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde::Deserialize;

use super::{print, stdin::json_lines};
use crate::{
    command::Surroundings,
    model::{EntryKind, Fingerprint, limits},
    protocol::ImportedEntry,
};

#[derive(Deserialize)]
struct Line {
    text: String,
    #[serde(rename = "ref")]
    reference: Option<Scalar>,
    at: Option<Scalar>,
    author: Option<Scalar>,
    source: Option<Scalar>,
    kind: Option<String>,
    expires: Option<Scalar>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a field must be a text or a number")]
enum Scalar {
    Text(String),
    Number(serde_json::Number),
}

fn filled(field: Option<Scalar>) -> Option<String> {
    match field? {
        Scalar::Text(text) => Some(text).filter(|text| !text.trim().is_empty()),
        Scalar::Number(number) => Some(number.to_string()),
    }
}

/// A time without an offset is local.
fn time(name: &str, field: Option<Scalar>) -> Result<Option<Timestamp>> {
    let read = |text: String| {
        let local =
            || text.parse::<DateTime>()?.to_zoned_datetime(TimeZone::system()).map(|at| at.timestamp());
        // A row of digits could be seconds, milliseconds or a date.
        let at = text.parse().or_else(|_| local()).ok().filter(|_| text.contains('-'));
        at.with_context(|| {
            format!("{name:?} is {text:.40}; write it like 2027-03-01T12:00:00Z or 2027-03-01")
        })
    };
    filled(field).map(read).transpose()
}

impl Line {
    fn entry(self) -> Result<ImportedEntry> {
        let kind = |kind: String| {
            let known = EntryKind::from_str(kind.trim(), true).ok();
            known.with_context(|| {
                format!("\"kind\" is {kind:.40}; it can be fact, decision, preference, constraint or task")
            })
        };
        let entry = ImportedEntry {
            text: self.text,
            reference: filled(self.reference),
            at: time("at", self.at)?,
            author: filled(self.author),
            source: filled(self.source),
            kind: self.kind.map(kind).transpose()?,
            expires: time("expires", self.expires)?,
            repeat: 0,
        };
        entry.check().map(|()| entry)
    }
}

/// The whole file is read first, so that a mistake on any line imports nothing.
pub fn read(file: &Path, here: &Surroundings) -> Result<Vec<ImportedEntry>> {
    let input: Box<dyn Read> = match file == "-" {
        true => Box::new(std::io::stdin()),
        false => Box::new(
            File::open(here.own_path(file)).with_context(|| format!("cannot read {}", file.display()))?,
        ),
    };
    let mut input = BufReader::new(input.take(limits::MEMORY_IMPORT as u64 + 1));
    let mut entries = Vec::new();
    let mut seen = HashMap::new();
    let mut read = || {
        for line in json_lines::<Line>(&mut input) {
            let (number, parsed) = line.with_context(|| format!("cannot read {}", file.display()))?;
            // A chat's export has such a line for each picture.
            if parsed.as_ref().is_ok_and(|entry| entry.text.trim().is_empty()) {
                print::note(&format!("{}:{number} has no text, and is passed over", file.display()));
                continue;
            }
            let checked = parsed
                .map_err(|error| anyhow!("it is not like {{\"text\": \"…\"}}: {error}"))
                .and_then(Line::entry);
            let mut entry =
                checked.with_context(|| format!("nothing was imported: {}:{number}", file.display()))?;
            let key = Fingerprint::of(serde_json::to_vec(&(
                &entry.text,
                &entry.reference,
                &entry.source,
                entry.at,
            ))?);
            entry.repeat = *seen.entry(key).and_modify(|count| *count += 1).or_default();
            entries.push(entry);
        }
        anyhow::Ok(())
    };
    let result = read();
    ensure!(
        input.get_ref().limit() > 0,
        "an import has at most {} MiB; split the file",
        limits::MEMORY_IMPORT / limits::MIB
    );
    result.map(|()| entries)
}
