//! Takes in the conversations that agents have saved. It only reads their files, and hands the daemon's
//! loop a piece at a time, each with the place that it has reached, so an import can be cut off and repeated.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch},
    task::spawn_blocking,
};

use crate::{
    agent::{
        Output, Report,
        transcript::{Known, Skipped, Transcript},
    },
    config::{Config, Paths, ProfileEntry},
    daemon::{call::Opening, connection::Door, intake::load, opening},
    model::{Environment, EventBody, SandboxLevel, SessionId, limits},
    profile::Profile,
    protocol::{ImportProgress, ImportStage, NewSession},
    store::KnownThread,
    workspace::Place,
};

/// Bytes of a file for one piece, and pieces that may wait for their commit. They bound the memory, and
/// how long a live session waits behind an import.
const PIECE: u64 = limits::MIB as u64;
const IN_FLIGHT: usize = 4;
const BETWEEN_REPORTS: Duration = Duration::from_millis(100);
const MOST_PROBLEMS: usize = 20;

pub struct Piece {
    pub thread: String,
    pub home: Home,
    pub events: Vec<(Timestamp, EventBody)>,
    pub model: Option<String>,
    /// How much of the file is in the store with it.
    pub bytes: u64,
    /// The replies whose tokens it counts.
    pub replies: Vec<i64>,
    /// To be held until it is committed.
    pub permit: OwnedSemaphorePermit,
}

/// The session that a piece belongs to.
pub enum Home {
    /// With the words that name it.
    New(Box<Opening>, String),
    /// That of the piece before.
    Same,
    Known(SessionId),
}

#[derive(Clone)]
pub struct Importer {
    progress: watch::Sender<ImportProgress>,
    pieces: mpsc::Sender<Piece>,
}

impl Importer {
    pub fn new() -> (Self, mpsc::Receiver<Piece>) {
        let (pieces, received) = mpsc::channel(IN_FLIGHT);
        (Self { progress: watch::Sender::default(), pieces }, received)
    }

    pub async fn next_progress(&self) -> ImportProgress {
        let mut progress = self.progress.subscribe();
        tokio::time::timeout(BETWEEN_REPORTS, progress.wait_for(|now| now.stage == ImportStage::Done))
            .await
            .ok();
        progress.borrow().clone()
    }

    fn note(&self, edit: impl FnOnce(&mut ImportProgress)) {
        self.progress.send_modify(edit);
    }
}

pub async fn start(only: Option<String>, shell: Environment, door: &Door) -> Result<ImportProgress> {
    let (config, shell, paths) = (load(&door.paths).await?, Arc::new(shell), door.paths.clone());
    let (listing, settings, variables) = (paths.clone(), config.clone(), shell.clone());
    let sources = spawn_blocking(move || sources(only, &settings, &listing, &variables)).await??;
    let fresh = ImportProgress {
        stage: ImportStage::Reading,
        files: sources.len() as u64,
        ..ImportProgress::default()
    };
    let is_first = door
        .importer
        .progress
        .send_if_modified(|now| (now.stage == ImportStage::Done).then(|| *now = fresh.clone()).is_some());
    ensure!(is_first, "an import is going on; try again when it is done");
    let door = door.clone();
    tokio::spawn(async move {
        let work = async {
            let (threads, replies) =
                door.reader.read(|db| Ok((db.threads()?, db.imported_replies()?))).await?;
            let permits = Arc::new(Semaphore::new(IN_FLIGHT));
            let job = Job {
                importer: door.importer.clone(),
                runtime: Handle::current(),
                permits: permits.clone(),
                config,
                paths,
                shell,
                threads,
                replies,
            };
            spawn_blocking(move || job.run(sources)).await?;
            let _all_committed = permits.acquire_many(IN_FLIGHT as u32).await?;
            anyhow::Ok(())
        };
        let failure = work.await.err().map(|error| format!("{error:#}"));
        door.importer.note(|now| {
            now.problems.extend(failure);
            now.stage = ImportStage::Indexing;
        });
        door.searcher.catch_up().await;
        door.importer.note(|now| now.stage = ImportStage::Done);
    });
    Ok(fresh)
}

struct Source {
    entry: Arc<ProfileEntry>,
    path: PathBuf,
    thread: String,
    size: u64,
}

/// Oldest first, so that a conversation comes before its forks.
fn sources(
    only: Option<String>,
    config: &Config,
    paths: &Paths,
    shell: &Arc<Environment>,
) -> Result<Vec<Source>> {
    let entries = match &only {
        Some(name) => vec![config.profile(paths, name)?],
        None => {
            config.profile_names(paths).iter().filter_map(|name| config.profile(paths, name).ok()).collect()
        }
    };
    let mut found = Vec::new();
    for entry in entries.into_iter().map(Arc::new) {
        let Some(folder) =
            Profile { spec: entry.spec(SandboxLevel::Config), shell: shell.clone() }.transcripts()
        else {
            ensure!(
                only.is_none(),
                "the conversations of {} cannot be imported; those of Claude Code and Codex can",
                entry.agent.title
            );
            continue;
        };
        for file in ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten() {
            // Both agents end the name with the conversation's id. That of a sub-agent's file differs.
            let stem = file.file_name().to_str().and_then(|name| name.strip_suffix(".jsonl"));
            let id = stem.and_then(|stem| {
                stem.get(stem.len().checked_sub(uuid::fmt::Hyphenated::LENGTH)?..)?.parse::<uuid::Uuid>().ok()
            });
            if let Some((id, facts)) = id.zip(file.metadata().ok().filter(|facts| facts.is_file())) {
                let source = Source {
                    entry: entry.clone(),
                    path: file.into_path(),
                    thread: id.to_string(),
                    size: facts.len(),
                };
                found.push((facts.created().or(facts.modified()).ok(), source));
            }
        }
    }
    found.sort_by_key(|(age, _)| *age);
    Ok(found.into_iter().map(|(_, source)| source).collect())
}

struct Job {
    importer: Importer,
    runtime: Handle,
    permits: Arc<Semaphore>,
    config: Arc<Config>,
    paths: Paths,
    shell: Arc<Environment>,
    threads: HashMap<String, KnownThread>,
    /// The fingerprint of each reply that was counted, with that of its conversation.
    replies: HashMap<i64, i64>,
}

impl Job {
    fn run(mut self, mut sources: Vec<Source>) {
        let mut seen = HashSet::new();
        sources.retain(|source| seen.insert(source.thread.clone()));
        // One that ran here adds nothing, but a fork beside it repeats its replies, and is known by those.
        let growing: HashSet<_> = sources
            .iter()
            .filter(|source| self.taken(source) < source.size)
            .filter_map(|source| source.path.parent().map(Path::to_owned))
            .collect();
        sources.retain(|source| match self.taken(source) {
            u64::MAX => source.path.parent().is_some_and(|folder| growing.contains(folder)),
            taken => taken < source.size,
        });
        self.importer.note(|now| now.bytes = sources.iter().map(|source| source.size).sum());
        for source in sources {
            let before = self.importer.progress.borrow().bytes_read;
            let problem =
                self.read(&source).err().map(|error| format!("{}: {error:#}", source.path.display()));
            self.importer.note(|now| {
                now.bytes_read = before + source.size;
                now.problems.extend(problem.filter(|_| now.problems.len() < MOST_PROBLEMS));
            });
            if self.importer.pieces.is_closed() {
                return;
            }
        }
    }

    /// How much of its file the log has.
    fn taken(&self, source: &Source) -> u64 {
        let known = self.threads.get(&source.thread).filter(|known| known.session.is_some());
        known.map_or(0, |known| known.imported_bytes.unwrap_or(u64::MAX))
    }

    /// A file that has grown is read from its start, since a result needs its call; only the new part is kept.
    fn read(&mut self, source: &Source) -> Result<()> {
        let known = self.threads.get(&source.thread).copied();
        let (mut home, taken) = (known.and_then(|known| known.session).map(Home::Known), self.taken(source));
        let is_counted = known.is_some_and(|known| known.imported_bytes.is_none());
        let mut transcript = Transcript::new(source.entry.agent.driver).context("its format is not known")?;
        let mut file =
            BufReader::with_capacity(256 * limits::KIB, File::open(&source.path)?.take(source.size));
        let (mut line, mut events, mut replies, own) =
            (Vec::new(), Vec::new(), Vec::new(), fingerprint(&source.thread));
        let (mut offset, mut sent) = (0, 0);
        loop {
            line.clear();
            let mut length = file.by_ref().take(limits::AGENT_LINE as u64).read_until(b'\n', &mut line)?;
            if length == limits::AGENT_LINE && !line.ends_with(b"\n") {
                length += file.skip_until(b'\n')?;
            }
            let (mut out, is_new) = (Output::default(), offset >= taken);
            let mut is_own = |id: &str| {
                let reply = fingerprint(id);
                own == *self.replies.entry(reply).or_insert_with(|| {
                    replies.push(reply);
                    own
                })
            };
            let skipped = transcript.read(&String::from_utf8_lossy(&line), &mut is_own, &mut out).err();
            if let Some(skipped) = skipped.as_ref().filter(|_| is_new) {
                self.importer.note(|now| {
                    *if *skipped == Skipped::Torn { &mut now.torn_lines } else { &mut now.unknown_lines } += 1
                });
            }
            // The agent may be in the middle of writing the last line, which the next import then gets.
            let is_end = length == 0
                || skipped == Some(Skipped::Torn) && length == line.len() && !line.ends_with(b"\n");
            offset += if is_end { 0 } else { length as u64 };
            for report in out.reports.into_iter().filter(|_| is_new) {
                if let Report::Event { mut body, .. } = report
                    && !(is_counted && matches!(body, EventBody::Usage(_)))
                {
                    if length > limits::TEXT {
                        body.bound();
                    }
                    events.push((transcript.known.at.unwrap_or_else(Timestamp::now), body));
                }
            }
            if transcript.known.is_nested {
                return Ok(());
            } else if is_end || offset - sent >= PIECE {
                self.importer.note(|now| now.bytes_read += offset - sent);
                sent = offset;
                if home.is_none()
                    && events.iter().any(|(_, body)| {
                        matches!(
                            body,
                            EventBody::Prompt { .. } | EventBody::Message { .. } | EventBody::ToolCall { .. }
                        )
                    })
                {
                    home = Some(self.new_home(source, &transcript.known, &events)?);
                }
                if let Some(home) =
                    home.as_mut().filter(|_| offset > taken).map(|home| std::mem::replace(home, Home::Same))
                {
                    self.importer.note(|now| {
                        now.events += events.len() as u64;
                        now.new_sessions += u64::from(matches!(home, Home::New(..)));
                        now.extended_sessions += u64::from(matches!(home, Home::Known(_)));
                    });
                    let (events, replies) = (std::mem::take(&mut events), std::mem::take(&mut replies));
                    let permit = self.runtime.block_on(self.permits.clone().acquire_owned())?;
                    let piece = Piece {
                        thread: source.thread.clone(),
                        home,
                        events,
                        model: transcript.known.model.clone(),
                        bytes: offset,
                        replies,
                        permit,
                    };
                    self.importer
                        .pieces
                        .blocking_send(piece)
                        .map_err(|_| anyhow!("the daemon is stopping"))?;
                }
            }
            if is_end {
                return Ok(());
            }
        }
    }

    fn new_home(&self, source: &Source, known: &Known, events: &[(Timestamp, EventBody)]) -> Result<Home> {
        let cwd = known
            .cwd
            .as_ref()
            .filter(|cwd| cwd.is_absolute())
            .context("it does not say in which folder it ran")?;
        let typed = events.iter().filter_map(|(_, body)| {
            if let EventBody::Prompt { text, .. } = body { Some(text) } else { None }
        });
        let words = known.title.iter().chain(typed).find(|text| !text.starts_with('/'));
        let (entry, place) = (ProfileEntry::clone(&source.entry), Place::imagine(cwd));
        let opening =
            opening::settle(NewSession::default(), entry, place, &self.config, &self.paths, &self.shell)?;
        Ok(Home::New(Box::new(opening), words.cloned().unwrap_or_default()))
    }
}

/// It is stored, so it must not change between versions.
pub fn fingerprint(id: &str) -> i64 {
    Sha256::digest(id).iter().take(8).fold(0, |number, byte| number << 8 | i64::from(*byte))
}
