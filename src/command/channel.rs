//! The commands about chat channels.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;

use super::Surroundings;
use crate::{
    model::{
        SessionRef,
        chat::{Channel, ChatThread},
    },
    protocol::ChannelOp,
};

#[derive(Debug, Subcommand)]
pub enum ChannelCommand {
    /// Take in changed settings, and list each channel with its health, its senders and its threads
    List,
    /// Write a channel into config.toml, and start it
    Add {
        channel: Channel,
        /// The folder in which its sessions may work
        #[arg(long, value_name = "DIR", default_value = ".")]
        root: PathBuf,
        /// Such as token=123:abc; with - for the value, it is a line of stdin
        #[arg(value_name = "KEY=VALUE")]
        values: Vec<String>,
    },
    /// Connect now, and say what came of it. For WeChat, show the code to scan
    Login { channel: Channel },
    /// Hear this sender from now on; a stranger who writes is told their id
    Allow {
        channel: Channel,
        sender: String,
        /// Let them answer approvals too; without it, they lose that right
        #[arg(long)]
        approve: bool,
    },
    /// No longer hear this sender
    Revoke { channel: Channel, sender: String },
    /// Give a session to a thread, which then sends it tasks and hears of its results
    Hand {
        session: SessionRef,
        /// As `channel list` names it, such as telegram/4711
        #[arg(required_unless_present = "back")]
        thread: Option<ChatThread>,
        /// Take it back from its thread
        #[arg(long, conflicts_with = "thread")]
        back: bool,
    },
}

impl ChannelCommand {
    pub fn op(self, here: &Surroundings) -> Result<ChannelOp> {
        Ok(match self {
            Self::Add { channel, root, values } => {
                let piped = values
                    .iter()
                    .any(|written| written.ends_with("=-"))
                    .then(here.stdin)
                    .transpose()?
                    .unwrap_or_default();
                let mut lines = piped.lines();
                let pair = |written: &String| {
                    let (key, value) =
                        written.split_once('=').context("each setting is written like KEY=VALUE")?;
                    Ok((
                        key.to_owned(),
                        if value == "-" { lines.next().unwrap_or_default() } else { value }.to_owned(),
                    ))
                };
                let values = values.iter().map(pair).collect::<Result<_>>()?;
                ChannelOp::Add {
                    channel,
                    root: here.path(&root),
                    values,
                    environment: here.environment.clone(),
                }
            }
            Self::List => ChannelOp::List,
            Self::Login { channel } => ChannelOp::Connect(channel, here.environment.clone()),
            Self::Allow { channel, sender, approve } => {
                ChannelOp::Allow { channel, sender, approves: approve }
            }
            Self::Revoke { channel, sender } => ChannelOp::Revoke(channel, sender),
            Self::Hand { session, thread, .. } => ChannelOp::Hand(session, thread),
        })
    }
}
