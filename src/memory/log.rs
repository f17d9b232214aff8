//! The daily logs: what was said in each turn, without tools or thoughts.

use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt};

use anyhow::{Context, Result};
use jiff::{Timestamp, tz::TimeZone};

use super::Location;
use crate::{
    config::{Paths, assets, list_folder},
    model::{limits, text},
    policy::secrets,
};

/// The logs, newest first.
pub(super) fn locations(paths: &Paths) -> Vec<Location> {
    let files = list_folder(&paths.memory().join("logs"));
    let log = |path| {
        let own = Location::own(path, "what was said that day");
        Location { name: format!("logs/{}", own.name), ..own }
    };
    let mut logs: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|ending| ending == "md")).map(log).collect();
    logs.sort_by(|a, b| b.path.file_stem().cmp(&a.path.file_stem()));
    logs
}

/// What is said is quoted, so that none of it can pass for a heading of the log.
pub fn append(paths: &Paths, at: Timestamp, title: &str, said: &[(String, String)]) -> Result<()> {
    let (local, folder) = (at.to_zoned_datetime(TimeZone::system()), paths.memory().join("logs"));
    let mut section = format!("\n## {} {}\n", local.strftime("%H:%M"), text::one_line(title, 400));
    for (speaker, words) in said {
        let words = secrets::redact(&words.replace("\r\n", "\n"));
        section += &format!("\n**{}**\n\n", text::one_line(speaker, 100));
        section.extend(text::visible(words.trim()).lines().map(|line| format!("> {line}\n")));
    }
    // A busy day goes on in further files, so that the editor can open each.
    let name = |part| {
        if part == 1 { format!("{}.md", local.date()) } else { format!("{}-{part:02}.md", local.date()) }
    };
    let has_room = |path: &std::path::PathBuf| {
        path.metadata()
            .ok()
            .is_none_or(|facts| facts.len() as usize + section.len() < limits::MEMORY_FILE / 2)
    };
    let path = (1..).map(|part| folder.join(name(part))).find(has_room).context("there is no room")?;
    let write = || {
        std::fs::create_dir_all(&folder)?;
        let mut file = File::options().create(true).append(true).mode(0o600).open(&path)?;
        if file.metadata()?.len() == 0 {
            writeln!(
                file,
                "{}",
                assets::template(paths, "memory/log.md")?.replace("{date}", &local.date().to_string())
            )?;
        }
        anyhow::Ok(file.write_all(section.as_bytes())?)
    };
    write().with_context(|| format!("writing {}", path.display()))
}
