//! Reads the files of one import, off the daemon's thread.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use tokio::{runtime::Handle, sync::Semaphore};

use super::{
    Importer, PIECE, VERSION, fingerprint, piece,
    piece::{Piece, Target},
    sources::Source,
};
use crate::{
    agent::{
        Output, Report,
        transcript::{Known, Skipped, Transcript},
    },
    config::{Config, ProfileEntry},
    daemon::{context::ServerContext, settings::opening},
    model::{Environment, EventBody, SessionId, limits, lock},
    protocol::NewSession,
    store::KnownThread,
    workspace::Place,
};

const MOST_PROBLEMS: usize = 20;
/// The value of `taken` for a conversation that ran here, of which the log has everything.
const ALL: u64 = u64::MAX;

/// One file on its way in.
struct Reading<'a> {
    source: &'a Source,
    transcript: Transcript,
    /// None until it is known to be a conversation.
    target: Option<Target>,
    /// Its usage was counted when it ran here.
    is_counted: bool,
    /// In bytes: what the log had before, what has been read, and what has been handed on.
    taken: u64,
    offset: u64,
    sent: u64,
    events: Vec<(Timestamp, EventBody)>,
    replies: Vec<i64>,
}

pub struct Job {
    pub importer: Importer,
    pub runtime: Handle,
    pub permits: Arc<Semaphore>,
    pub config: Arc<Config>,
    pub server: ServerContext,
    /// The session of the piece that the loop took last.
    pub last: Arc<Mutex<Option<SessionId>>>,
    pub shell: Arc<Environment>,
    pub threads: HashMap<String, KnownThread>,
    /// The fingerprint of each reply that was counted, with that of its conversation.
    pub replies: HashMap<i64, i64>,
}

impl Job {
    pub fn run(mut self, mut sources: Vec<Source>) {
        let mut seen = HashSet::new();
        sources.retain(|source| seen.insert(source.thread.clone()));
        // A conversation that ran here adds nothing. It is still read if one beside it grows, since a fork
        // repeats its replies, and must not count them again.
        let growing: HashSet<_> = sources
            .iter()
            .filter(|source| self.taken(source) < source.size)
            .filter_map(|source| source.path.parent().map(Path::to_owned))
            .collect();
        sources.retain(|source| match self.taken(source) {
            ALL => source.path.parent().is_some_and(|folder| growing.contains(folder)),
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
            if self.server.calls.is_closed() {
                return;
            }
        }
    }

    /// Whether Pilothouse ran the conversation, and so has counted its sub-agents' tokens already.
    fn has_run_here(&self, thread: &str) -> bool {
        self.threads.get(thread).is_some_and(|known| known.imported_bytes.is_none())
    }

    /// How many bytes of the source the log has.
    fn taken(&self, source: &Source) -> u64 {
        let known = self.threads.get(&source.thread).filter(|known| known.session.is_some());
        known.filter(|_| !self.is_outdated(source)).map_or(0, |known| known.imported_bytes.unwrap_or(ALL))
    }

    /// Whether an older importer has read the source. One that has shrunk never counts, since the log may
    /// hold more than the file.
    fn is_outdated(&self, source: &Source) -> bool {
        self.threads.get(&source.thread).is_some_and(|known| {
            known.importer < VERSION && known.imported_bytes.is_some_and(|bytes| bytes <= source.size)
        })
    }

    /// A file that has grown is read from its start, since a result needs its call; only the new part is kept.
    fn read(&mut self, source: &Source) -> Result<()> {
        let known = self.threads.get(&source.thread);
        let target = if self.is_outdated(source) { Target::Outdated } else { Target::Known };
        let mut reading = Reading {
            source,
            transcript: Transcript::new(source.entry.agent.driver).context("its format is not known")?,
            target: known.and_then(|known| known.session).map(target),
            is_counted: known.is_some_and(|known| known.imported_bytes.is_none()),
            taken: self.taken(source),
            offset: 0,
            sent: 0,
            events: Vec::new(),
            replies: Vec::new(),
        };
        (reading.transcript.known.is_nested, reading.transcript.known.parent) =
            (source.parent.is_some(), source.parent.clone());
        let mut file =
            BufReader::with_capacity(256 * limits::KIB, File::open(&source.path)?.take(source.size));
        let mut line = Vec::new();
        while let mut length @ 1.. =
            file.by_ref().take(limits::AGENT_LINE as u64).read_until(b'\n', &mut line)?
        {
            let is_overlong = length == limits::AGENT_LINE && !line.ends_with(b"\n");
            if is_overlong {
                length += file.skip_until(b'\n')?;
            }
            let skipped = self.take_line(&mut reading, &String::from_utf8_lossy(&line));
            // The agent may be in the middle of writing the last line, which the next import then gets.
            if skipped != Some(Skipped::Torn) || line.ends_with(b"\n") || is_overlong {
                reading.offset += length as u64;
            }
            let Known { is_nested, parent, .. } = &reading.transcript.known;
            if *is_nested && parent.as_ref().is_none_or(|parent| self.has_run_here(parent)) {
                return Ok(());
            } else if reading.offset - reading.sent >= PIECE {
                self.hand_on(&mut reading)?;
            }
            line.clear();
        }
        self.hand_on(&mut reading)
    }

    fn take_line(&mut self, reading: &mut Reading, line: &str) -> Option<Skipped> {
        let mut is_own = |id: &str| {
            let (reply, own) = (fingerprint(id), fingerprint(&reading.source.thread));
            own == *self.replies.entry(reply).or_insert_with(|| {
                reading.replies.push(reply);
                own
            })
        };
        let mut out = Output::default();
        let skipped = reading.transcript.read(line, &mut is_own, &mut out).err();
        if reading.offset < reading.taken {
            return skipped;
        }
        match skipped {
            Some(Skipped::Torn) => self.importer.note(|now| now.torn_lines += 1),
            Some(Skipped::Unknown) => self.importer.note(|now| now.unknown_lines += 1),
            None => {}
        }
        for report in out.reports {
            if let Report::Event { mut body, .. } = report
                && !(reading.is_counted && matches!(body, EventBody::Usage(_)))
            {
                match &mut body {
                    _ if !reading.transcript.known.is_nested => {}
                    EventBody::Usage(usage) => (usage.context_used, usage.context_size) = (None, None),
                    _ => continue,
                }
                if line.len() > limits::TEXT {
                    body.bound();
                }
                reading.events.push((reading.transcript.known.at.unwrap_or_else(Timestamp::now), body));
            }
        }
        skipped
    }

    /// Sends what has been read to the loop. It waits while too many pieces are on their way.
    fn hand_on(&self, reading: &mut Reading) -> Result<()> {
        let Reading { source, transcript, target, events, replies, offset, .. } = reading;
        self.importer.note(|now| now.bytes_read += *offset - reading.sent);
        reading.sent = *offset;
        let is_talk = |body: &EventBody| {
            matches!(body, EventBody::Prompt { .. } | EventBody::Message { .. } | EventBody::ToolCall { .. })
        };
        if let Some(parent) = transcript.known.parent.clone() {
            *target = Some(Target::Parent(parent));
        } else if target.is_none() && events.iter().any(|(_, body)| is_talk(body)) {
            *target = Some(self.new_target(source, &transcript.known, events)?);
        }
        let Some(target) = target.as_mut().filter(|_| *offset > reading.taken) else { return Ok(()) };
        self.importer.note(|now| {
            now.events += events.len() as u64;
            now.new_sessions += u64::from(matches!(target, Target::New(..)));
            now.extended_sessions += u64::from(matches!(target, Target::Known(_) | Target::Outdated(_)));
        });
        let piece = Piece {
            thread: source.thread.clone(),
            target: std::mem::replace(target, Target::Same),
            events: std::mem::take(events),
            model: transcript.known.model.clone(),
            is_archived: source.is_archived,
            bytes: *offset,
            replies: std::mem::take(replies),
            permit: self.runtime.block_on(self.permits.clone().acquire_owned())?,
        };
        let last = self.last.clone();
        self.runtime.block_on(self.server.tell(move |cx| {
            let mut last = lock(&last);
            *last = piece::take(cx, piece, *last);
        }))
    }

    fn new_target(
        &self,
        source: &Source,
        known: &Known,
        events: &[(Timestamp, EventBody)],
    ) -> Result<Target> {
        let cwd = known
            .cwd
            .as_ref()
            .filter(|cwd| cwd.is_absolute())
            .context("it does not say in which folder it ran")?;
        let typed = events.iter().filter_map(|(_, body)| {
            if let EventBody::Prompt { text, .. } = body { Some(text) } else { None }
        });
        let words = source.title.iter().chain(&known.title).chain(typed).find(|text| !text.starts_with('/'));
        let (entry, place) = (ProfileEntry::clone(&source.entry), Place::find_or_assume(cwd));
        let opening = opening::settle(
            NewSession::default(),
            entry,
            place,
            &self.config,
            &self.server.paths,
            &self.shell,
        )?;
        Ok(Target::New(Box::new(opening), words.cloned().unwrap_or_default()))
    }
}
