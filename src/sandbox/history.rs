//! Shares conversations between an agent's real folder and a session's own, which shows no others.
//!
//! A file is hard-linked where that can be done, so that each line reaches both at once. Otherwise it is
//! copied at the end of each turn.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::SystemTime,
};

use anyhow::{Context, Result};
use cap_std::fs::Dir;
use serde::{Deserialize, Serialize};

use super::{record, spec::Program};

const RECORD: &str = "history.json";
const THREAD_ID_LENGTH: usize = 36;
const MOST_INDEXING_SECONDS: u32 = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    pub real: PathBuf,
    /// The session's own version of that folder.
    pub own: PathBuf,
    /// Globs for the files that are shared outwards, relative to both folders.
    pub globs: Vec<String>,
    /// The real files that are shared inwards.
    pub wanted: Vec<PathBuf>,
    pub indexer: Option<Indexer>,
}

/// Makes the bare agent list a conversation that it has not written itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Indexer {
    pub program: Program,
    /// The lines for its stdin, with `{thread}` for the conversation's id.
    pub input: Vec<String>,
    /// A part of the line that says it is done.
    pub done: String,
}

/// The files that both folders have had, each with whether it is indexed. No other real file is ever replaced.
type Shared = BTreeMap<PathBuf, bool>;

impl History {
    /// Brings each file that both have to its newer state. `state` is a folder out of the agent's reach.
    pub fn sync(&self, state: &Path) -> Result<()> {
        record::change(state, RECORD, |shared: &mut Shared| {
            let open = |path: &Path| {
                fs::create_dir_all(path)
                    .and_then(|()| Dir::open_ambient_dir(path, cap_std::ambient_authority()))
            };
            let own = open(&self.own)?;
            let written = self.written();
            if written.is_empty() && self.wanted.is_empty() {
                return Ok(());
            }
            // The user's folder may hold links to another disk, which the session's may not.
            for path in written.iter().chain(&self.wanted) {
                let (folder, name) = path.parent().zip(path.file_name()).context("it has no name")?;
                let (name, is_shared) = (Path::new(name), shared.contains_key(path));
                let real_folder = self.real.join(folder);
                own.create_dir_all(folder)?;
                let own = own.open_dir(folder)?;
                match (version(&own, name), real_folder.join(name).symlink_metadata().ok()) {
                    // The user has deleted or archived it.
                    (Some(_), None) if is_shared => continue,
                    (Some(_), None) => share(&own, &open(&real_folder)?, name)?,
                    (None, Some(_)) => share(&open(&real_folder)?, &own, name)?,
                    (Some(ours), Some(theirs)) if is_shared || self.wanted.contains(path) => {
                        match ours.cmp(&(theirs.modified()?, theirs.len())) {
                            std::cmp::Ordering::Greater if is_shared => {
                                share(&own, &open(&real_folder)?, name)?
                            }
                            std::cmp::Ordering::Equal => {}
                            _ => share(&open(&real_folder)?, &own, name)?,
                        }
                    }
                    _ => continue,
                }
                shared.entry(path.clone()).or_insert(self.wanted.contains(path));
            }
            Ok(())
        })
        .with_context(|| format!("sharing conversations with {}", self.real.display()))
    }

    fn written(&self) -> Vec<PathBuf> {
        let tops = self.globs.iter().filter_map(|glob| glob.split('/').next());
        let entries = tops.flat_map(|top| {
            let top = Some(self.own.join(top)).filter(|top| !top.is_symlink());
            top.into_iter()
                .flat_map(|top| ignore::WalkBuilder::new(top).standard_filters(false).build().flatten())
        });
        let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
        let names = files.filter_map(|file| Some(file.path().strip_prefix(&self.own).ok()?.to_owned()));
        let is_meant = |name: &PathBuf| {
            self.globs.iter().any(|glob| fast_glob::glob_match(glob, name.as_os_str().as_encoded_bytes()))
        };
        names.filter(is_meant).collect()
    }

    pub fn needs_index(&self, state: &Path) -> bool {
        self.indexer.is_some()
            && record::read::<Shared>(&state.join(RECORD)).values().any(|is_indexed| !is_indexed)
    }

    /// Indexes the shared conversations, which takes a while. What fails is tried again next time.
    pub fn index(&self, state: &Path) {
        let Some(indexer) = &self.indexer else { return };
        for (path, _) in
            record::read::<Shared>(&state.join(RECORD)).into_iter().filter(|(_, is_indexed)| !is_indexed)
        {
            let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
            let thread = stem.get(stem.len().saturating_sub(THREAD_ID_LENGTH)..);
            let thread = thread.and_then(|id| id.parse::<uuid::Uuid>().ok());
            if thread.is_none_or(|thread| indexer.run(&thread.to_string()).is_ok()) {
                let mark = |shared: &mut Shared| {
                    shared.insert(path, true);
                    Ok(())
                };
                record::change(state, RECORD, mark).ok();
            }
        }
    }
}

impl Indexer {
    fn run(&self, thread: &str) -> Result<()> {
        let (program, args) = self.program.command.split_first().context("it has no program")?;
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(&self.program.variables.0).current_dir("/").process_group(0);
        super::processes::limit_time(&mut command, MOST_INDEXING_SECONDS);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("it has no pipes")?;
        self.input.iter().try_for_each(|line| writeln!(input, "{}", line.replace("{thread}", thread)))?;
        let mut lines = BufReader::new(output).lines().map_while(Result::ok);
        let is_done = lines.any(|line| line.contains(&self.done));
        drop(input);
        // The reaper may have collected it.
        child.wait().ok();
        anyhow::ensure!(is_done, "it gave no answer");
        Ok(())
    }
}

/// None unless it is a plain file.
fn version(folder: &Dir, name: &Path) -> Option<(SystemTime, u64)> {
    let facts = folder.symlink_metadata(name).ok().filter(|facts| facts.is_file())?;
    Some((facts.modified().ok()?.into_std(), facts.len()))
}

fn share(from: &Dir, to: &Dir, name: &Path) -> io::Result<()> {
    let new = format!(".{}", uuid::Uuid::new_v4());
    let shared = (|| {
        if from.hard_link(name, to, &new).is_err() {
            let mut source = from.open(name)?.into_std();
            let facts = source.metadata()?;
            let mut copy = to.create(&new)?.into_std();
            copy.set_permissions(facts.permissions())?;
            io::copy(&mut (&mut source).take(facts.len()), &mut copy)?;
            copy.set_modified(facts.modified()?)?;
        }
        version(to, new.as_ref()).ok_or(io::ErrorKind::InvalidData)?;
        to.rename(&new, to, name)
    })();
    to.remove_file(&new).ok();
    shared
}
