//! The package sources that a project's committed lock files name.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader},
    process::Stdio,
};

use anyhow::{Context, Result};
use regex::bytes::RegexBuilder;

use crate::{
    config::network::LockFiles,
    model::{AddressScope, Destination, limits},
    workspace::git::Git,
};

/// It reads the last commit, since the working tree has whatever an earlier session has left.
pub fn read(git: &Git, kinds: &[LockFiles]) -> Result<Vec<Destination>> {
    let names = kinds.iter().flat_map(|kind| &kind.names).map(|name| format!(":(top,glob)**/{name}"));
    let mut search = git.command(&[
        "grep",
        "-z",
        "-F",
        "--no-line-number",
        "--no-column",
        "--no-color",
        "--no-recurse-submodules",
        "--threads=1",
        "-a",
        "://",
        "HEAD",
        "--",
    ]);
    let mut search = search.args(names).stderr(Stdio::null()).spawn()?;
    let (mut found, mut patterns) = (BTreeSet::new(), vec![None; kinds.len()]);
    for line in BufReader::new(search.stdout.take().context("git has no stdout")?).split(b'\n') {
        let line = line?;
        let Some(end) = memchr::memchr(0, &line) else { continue };
        let name = line[..end].rsplit(|byte| b"/:".contains(byte)).next().unwrap_or_default();
        let is_its = |kind: &LockFiles| kind.names.iter().any(|glob| fast_glob::glob_match(glob, name));
        let Some(kind) = kinds.iter().position(is_its) else { continue };
        let pattern = match &mut patterns[kind] {
            Some(pattern) => pattern,
            unbuilt => unbuilt.insert(RegexBuilder::new(&kinds[kind].source).unicode(false).build()?),
        };
        let addresses = pattern.captures_iter(&line[end + 1..]).filter_map(|groups| groups.get(1));
        let sources = addresses
            .filter_map(|address| Destination::all_in(&String::from_utf8_lossy(address.as_bytes())).next());
        for source in sources.filter(|source| source.scope() != Some(AddressScope::LinkLocal)) {
            if found.len() < limits::SOURCES {
                found.insert(source);
            }
        }
    }
    search.wait()?;
    Ok(found.into_iter().collect())
}
