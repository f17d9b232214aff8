//! The commands about memory.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::{Surroundings, prose};
use crate::{
    model::{EntryId, EntryKind, Link, SessionRef, limits},
    protocol::{
        EntryFilter, Expiry, FileOp, Judgement, MemoryOp, MemoryRequest, NewEntry, Revision, TurnRef,
    },
};

#[derive(Debug, Args)]
pub struct MemoryCommand {
    /// The project, by a folder in it [default: here]
    #[arg(long, value_name = "DIR", global = true, display_order = 90)]
    cwd: Option<PathBuf>,
    /// What holds in every project
    #[arg(long, global = true, conflicts_with = "cwd", display_order = 91)]
    global: bool,
    #[command(subcommand)]
    pub verb: MemoryVerb,
}

#[derive(Clone, Debug, Subcommand)]
pub enum MemoryVerb {
    /// Remember something, from the next turn on
    Add {
        /// By default a fact, or the kind of the entry that it supersedes
        #[arg(long, value_enum)]
        kind: Option<EntryKind>,
        /// The entry that this one replaces
        #[arg(long, value_name = "ID")]
        supersedes: Option<EntryId>,
        #[command(flatten)]
        details: Details,
        /// `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        text: String,
    },
    /// Take in JSON Lines of {text, ref?, at?, author?, source?, kind?, expires?}; twice adds nothing
    Import {
        /// `-` is stdin
        file: PathBuf,
    },
    /// Find entries and passages of knowledge folders, the best first
    Search {
        #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=limits::RECALLED as i64))]
        limit: u16,
        /// Answer each line of stdin that is like {"query": "…"}
        #[arg(long, conflicts_with = "query")]
        batch: bool,
        /// `-` reads it from stdin
        #[arg(required_unless_present = "batch", value_parser = prose)]
        query: Vec<String>,
    },
    /// List the entries of the project and the global ones, newest first
    List {
        #[arg(long, value_enum)]
        kind: Option<EntryKind>,
        /// Those that wait, have expired, or were superseded, withdrawn or rejected too
        #[arg(long)]
        all: bool,
        /// Those of every project
        #[arg(long, conflicts_with_all = ["cwd", "global"])]
        everywhere: bool,
    },
    /// List the files: USER.md, SOUL.md, notes, logs, each CLAUDE.md and AGENTS.md, and the agents' own
    Files,
    /// Print an entry or a file
    Show {
        /// An entry's id, or a file as `memory files` lists it
        what: String,
    },
    /// Change an entry, a proposal or a file; without a flag or a text, in your editor
    Edit {
        /// An entry's id, or a file as `memory files` lists it
        what: String,
        #[arg(long, value_enum)]
        kind: Option<EntryKind>,
        #[command(flatten)]
        details: Details,
        /// Its new text. `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        text: Option<String>,
    },
    /// Withdraw entries; `memory restore` brings one back
    Forget {
        #[arg(required = true)]
        ids: Vec<EntryId>,
        /// Delete them for good
        #[arg(long)]
        purge: bool,
    },
    /// List what agents have proposed, or decide on it
    Review {
        #[command(subcommand)]
        decision: Option<ReviewVerb>,
    },
    /// List the versions of a file, or show what one changed
    History { file: String, version: Option<u32> },
    /// Bring back an entry, or a version of a file
    Restore {
        /// An entry's id, or a file as `memory files` lists it
        what: String,
        /// As `memory history` numbers it
        version: Option<u32>,
    },
    /// Show exactly what an agent was given, why, and its size
    Context {
        /// Without one, what a new session would be given
        session: Option<SessionRef>,
        /// Only in this turn (u3) or task (t3) [default: all that its conversation holds]
        #[arg(long, visible_alias = "task", requires = "session", value_parser = turn)]
        turn: Option<TurnRef>,
        /// The first prompt of that new session
        #[arg(long, conflicts_with = "session")]
        prompt: Option<String>,
        /// Its agent or profile
        #[arg(long, visible_alias = "profile", conflicts_with = "session")]
        agent: Option<String>,
    },
    /// Print the project's active entries and the global ones as JSON Lines, which `memory import` reads
    Export {
        /// Those of every project
        #[arg(long, conflicts_with_all = ["cwd", "global"])]
        everywhere: bool,
    },
    /// Choose the folders whose Markdown and text files are recalled
    #[command(subcommand)]
    Folder(FolderVerb),
}

#[derive(Clone, Debug, Args)]
pub struct Details {
    /// A date, a time in RFC 3339, a span such as 30d or 12h, or never
    #[arg(long, value_name = "WHEN", value_parser = expiry)]
    expires: Option<Expiry>,
    /// An entry that is recalled with it, at a weight up to 1 [default: 0.5]; 0 unlinks. Can be repeated
    #[arg(long, value_name = "ID[:WEIGHT]", value_parser = link)]
    link: Vec<Link>,
}

#[derive(Clone, Debug, Subcommand)]
pub enum ReviewVerb {
    /// Make entries active, and apply edits to their files
    Accept {
        #[arg(required = true)]
        ids: Vec<EntryId>,
    },
    /// Turn them down
    Reject {
        #[arg(required = true)]
        ids: Vec<EntryId>,
    },
}

#[derive(Clone, Debug, Subcommand)]
pub enum FolderVerb {
    /// List the knowledge folders of every project
    List,
    /// Recall from a folder, in this project or with --global in all; it is indexed again as it changes
    Add { dir: PathBuf },
    /// Stop recalling from it; its files stay
    Remove { dir: PathBuf },
}

fn expiry(text: &str) -> Result<Expiry> {
    let zone = TimeZone::system();
    let after = |span: jiff::Span| Timestamp::now().to_zoned_datetime(zone.clone()).checked_add(span).ok();
    let later = || text.parse().ok().and_then(after).map(|end| end.timestamp());
    let local = || Some(text.parse::<DateTime>().ok()?.to_zoned_datetime(zone.clone()).ok()?.timestamp());
    match text.parse().ok().or_else(later).or_else(local) {
        _ if text == "never" => Ok(Expiry::Never),
        end => {
            end.map(Expiry::At).context("write it like 2027-03-01, 2027-03-01T12:00:00Z, 30d, 12h or never")
        }
    }
}

fn link(text: &str) -> Result<Link> {
    let (to, weight) = text.split_once(':').unwrap_or((text, "0.5"));
    let weight = weight.parse().ok().filter(|weight| (0.0..=1.0).contains(weight));
    Ok(Link { to: to.parse()?, weight: weight.context("a weight is a number from 0 to 1")? })
}

fn turn(text: &str) -> Result<TurnRef> {
    Ok(text.parse().map(TurnRef::Task).or_else(|_| text.parse().map(TurnRef::Turn))?)
}

impl MemoryCommand {
    /// An import, a batch and an edit of a file take more requests than one. This is then the first.
    pub fn request(self, here: &Surroundings) -> Result<MemoryRequest> {
        let list = |filter| MemoryOp::List { filter, after: 0 };
        let op = match self.verb {
            MemoryVerb::Add { kind, supersedes, details, text } => {
                let expires = details.expires.and_then(|expiry| match expiry {
                    Expiry::At(end) => Some(end),
                    Expiry::Never => None,
                });
                MemoryOp::Add(NewEntry {
                    text: here.text(text)?,
                    kind,
                    expires,
                    supersedes,
                    links: details.link,
                })
            }
            MemoryVerb::Import { .. } => MemoryOp::Import(Vec::new()),
            MemoryVerb::Search { limit, query, .. } => {
                MemoryOp::Search { query: here.text(query.join(" "))?, limit: limit.into() }
            }
            MemoryVerb::List { kind, all, everywhere } => {
                list(EntryFilter { kind, any_state: all, any_project: everywhere, oldest_first: false })
            }
            MemoryVerb::Export { everywhere } => {
                list(EntryFilter { any_project: everywhere, oldest_first: true, ..EntryFilter::default() })
            }
            MemoryVerb::Files => MemoryOp::Files,
            MemoryVerb::Show { what } => {
                what.parse().map_or(MemoryOp::File(what, FileOp::Open), MemoryOp::Show)
            }
            MemoryVerb::Edit { what, kind, details, text } => {
                let mut revision =
                    Revision { kind, expires: details.expires, links: details.link, ..Revision::default() };
                match what.parse() {
                    Ok(id) => {
                        revision.text = text.map(|text| here.text(text)).transpose()?;
                        if revision == Revision::default() {
                            MemoryOp::Show(id)
                        } else {
                            MemoryOp::Amend(id, revision)
                        }
                    }
                    Err(_) => {
                        ensure!(
                            revision == Revision::default(),
                            "only an entry has a kind, an expiry or links"
                        );
                        MemoryOp::File(what, FileOp::Open)
                    }
                }
            }
            MemoryVerb::Forget { ids, purge } => {
                MemoryOp::Judge(ids, if purge { Judgement::Purge } else { Judgement::Withdraw })
            }
            MemoryVerb::Review { decision: None } => MemoryOp::Review,
            MemoryVerb::Review { decision: Some(ReviewVerb::Accept { ids }) } => {
                MemoryOp::Judge(ids, Judgement::Accept)
            }
            MemoryVerb::Review { decision: Some(ReviewVerb::Reject { ids }) } => {
                MemoryOp::Judge(ids, Judgement::Reject)
            }
            MemoryVerb::History { file, version } => {
                MemoryOp::File(file, version.map_or(FileOp::History, FileOp::Version))
            }
            MemoryVerb::Restore { what, version: Some(version) } => {
                MemoryOp::File(what, FileOp::Restore(version))
            }
            MemoryVerb::Restore { what, version: None } => {
                let id = what
                    .parse()
                    .ok()
                    .with_context(|| format!("name a version; `memory history {what}` lists them"))?;
                MemoryOp::Judge(vec![id], Judgement::Restore)
            }
            MemoryVerb::Context { session: Some(session), turn, .. } => MemoryOp::Context { session, turn },
            MemoryVerb::Context { prompt, agent, .. } => {
                MemoryOp::Preview { profile: agent, prompt: prompt.unwrap_or_default() }
            }
            MemoryVerb::Folder(FolderVerb::List) => MemoryOp::Folders,
            MemoryVerb::Folder(FolderVerb::Add { dir }) => MemoryOp::AddFolder(here.path(&dir)),
            MemoryVerb::Folder(FolderVerb::Remove { dir }) => MemoryOp::RemoveFolder(here.path(&dir)),
        };
        Ok(MemoryRequest {
            op,
            cwd: (!self.global).then(|| here.folder(self.cwd)),
            environment: here.environment.clone(),
        })
    }
}

#[test]
fn an_expiry_keeps_its_time_of_day() {
    let [day, midnight, noon] =
        ["2027-03-01", "2027-03-01 00:00", "2027-03-01 12:00"].map(|text| expiry(text).unwrap());
    assert_eq!(day, midnight);
    assert_ne!(day, noon);
}
