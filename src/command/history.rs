//! The commands that search, add up, hand over, import and export.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use jiff::{Timestamp, tz::TimeZone};

use super::{Surroundings, prose, unless_default};
use crate::{
    model::{SandboxLevel, SessionRef},
    protocol::{Day, ExportFormat, HandoverRequest, HandoverTarget, HistoryOp},
};

pub const DEFAULT_DAYS: u16 = 14;

#[derive(Debug, Subcommand)]
pub enum HistoryCommand {
    /// Find words in all transcripts; "in quotes" they must follow each other, and word* is a prefix
    Search {
        /// Only in this one
        #[arg(long)]
        session: Option<SessionRef>,
        #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=2000))]
        limit: u32,
        #[arg(required = true)]
        query: Vec<String>,
    },
    /// Add up tokens and cost by day, agent and session, and show the rate limits
    Usage {
        /// So many days, up to today
        #[arg(long, value_name = "N", default_value_t = DEFAULT_DAYS, value_parser = clap::value_parser!(u16).range(1..=3660))]
        days: u16,
    },
}

#[derive(Debug, Subcommand)]
pub enum TransferCommand {
    /// Go on with another agent, which gets a hand-over; a turn that runs is stopped
    #[command(group = clap::ArgGroup::new("to").args(["agent", "profile"]).required(true))]
    Switch(HandoverFlags),
    /// Start a new session with a hand-over from this one, which goes on as it is
    Fork {
        #[command(flatten)]
        flags: HandoverFlags,
        /// [default: the session's, with -fork]
        #[arg(long)]
        name: Option<String>,
        /// Work in a checkout of its own, which starts from the session's work
        #[arg(long)]
        isolate: bool,
    },
    /// Print what a switch or a fork would tell the new agent
    Handover { session: SessionRef },
    /// Take in your conversations with Claude Code and Codex; their files are only read
    Import {
        /// Only those of this agent or profile
        #[arg(long, visible_alias = "profile")]
        agent: Option<String>,
    },
    /// List the conversations of Claude Code and Codex that are running outside Pilothouse
    Outside,
    /// Wait until the process of such a conversation has ended, and make a session of it
    Adopt {
        /// Its id, or the start of that
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        conversation: String,
    },
    /// Print a session's transcript
    Export {
        session: SessionRef,
        /// [default: markdown, or jsonl for a FILE that ends so]
        #[arg(long, value_enum)]
        format: Option<ExportFormat>,
        /// Write it to this new file
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(Debug, Args)]
pub struct HandoverFlags {
    session: SessionRef,
    /// `pilothouse doctor` lists the agents
    #[arg(long)]
    agent: Option<String>,
    /// `pilothouse profile list` lists them
    #[arg(long, conflicts_with = "agent")]
    profile: Option<String>,
    /// [default: the new agent's own]
    #[arg(long)]
    model: Option<String>,
    /// [default: the stricter of the session's and the profile's]
    #[arg(long, value_name = "LEVEL", value_enum)]
    sandbox: Option<SandboxLevel>,
    /// Edit the hand-over first
    #[arg(long)]
    pub edit: bool,
    /// Use this as the hand-over. `-` reads it from stdin
    #[arg(long, value_name = "TEXT", conflicts_with = "edit", allow_hyphen_values = true, value_parser = prose)]
    handover: Option<String>,
}

impl HistoryCommand {
    pub fn op(self) -> Result<HistoryOp> {
        match self {
            Self::Search { session, limit, query } => {
                Ok(HistoryOp::Search { query: query.join(" "), session, limit })
            }
            Self::Usage { days } => usage(days, Timestamp::now(), TimeZone::system()),
        }
    }
}

pub fn usage(days: u16, now: Timestamp, zone: TimeZone) -> Result<HistoryOp> {
    let today = now.to_zoned_datetime(zone.clone()).date();
    let day = |back: u16| {
        let day = today.checked_sub(jiff::Span::new().days(back))?;
        Ok(Day { day, start: day.to_zoned_datetime(zone.clone())?.timestamp() })
    };
    (0..days).rev().map(day).collect::<Result<_>>().map(HistoryOp::Usage)
}

impl TransferCommand {
    pub fn edits(&self) -> bool {
        matches!(self, Self::Switch(flags) | Self::Fork { flags, .. } if flags.edit)
    }

    pub fn op(self, here: &Surroundings) -> Result<HistoryOp> {
        let (to, target) = match self {
            Self::Switch(flags) => (flags, HandoverTarget::SameSession),
            Self::Fork { flags, name, isolate } => (flags, HandoverTarget::Fork { name, isolate }),
            Self::Handover { session } => return Ok(HistoryOp::Handover(session)),
            Self::Import { agent } => {
                return Ok(HistoryOp::Import { profile: agent, environment: here.environment.clone() });
            }
            Self::Outside => return Ok(HistoryOp::Outside(here.environment.clone())),
            Self::Adopt { conversation } => {
                return Ok(HistoryOp::Adopt {
                    thread: conversation.trim().to_lowercase(),
                    environment: here.environment.clone(),
                });
            }
            Self::Export { session, format, output } => {
                let is_jsonl = output
                    .as_ref()
                    .is_some_and(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
                let format =
                    format.unwrap_or(if is_jsonl { ExportFormat::Jsonl } else { ExportFormat::Markdown });
                return Ok(HistoryOp::Export {
                    session,
                    format,
                    to: output.filter(|path| path != "-").map(|path| here.path(&path)),
                    after: 0,
                });
            }
        };
        Ok(HistoryOp::HandOver(Box::new(HandoverRequest {
            session: to.session,
            target,
            profile: to.agent.or(to.profile),
            model: to.model.and_then(unless_default),
            sandbox: to.sandbox,
            handover: to.handover.map(|text| here.text(text)).transpose()?,
            environment: here.environment.clone(),
        })))
    }
}
