//! What the operator asks about channels.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::task::spawn_blocking;

use super::{Way, reach};
use crate::{
    config::{
        Config,
        channels::{self, Rights},
    },
    daemon::{
        call::{Call, Responder, Work},
        connection::Door,
        intake,
    },
    model::{
        SessionRef,
        chat::{Channel, ChatThread, label},
    },
    protocol::{ChannelOp, ChannelStatus, ChatMember, Health, Reply},
};

const THREADS: u32 = 100;
const CONNECTING: Duration = Duration::from_secs(45);

pub async fn admit(op: ChannelOp, responder: Responder, door: &Door) {
    match op {
        ChannelOp::Hand(session, thread) => match hand(session, thread, door).await {
            Ok(work) => drop(door.calls.send(Call { work, responder }).await),
            Err(error) => responder.send(Err(error)),
        },
        ChannelOp::Connect(channel) => {
            let door = door.clone();
            tokio::spawn(async move { responder.send(connect(channel, &door).await) });
        }
        ChannelOp::Look => responder.send(list(door).await),
        ChannelOp::List => responder.send(
            async {
                reload(None, door).await?;
                list(door).await
            }
            .await,
        ),
        ChannelOp::Allow { channel, sender, approves } => {
            responder.send(set_rights(channel, sender, Rights { writes: true, approves }, door).await)
        }
        ChannelOp::Revoke(channel, sender) => {
            responder.send(set_rights(channel, sender, Rights { writes: false, approves: false }, door).await)
        }
    }
}

async fn reload(again: Option<Channel>, door: &Door) -> Result<std::sync::Arc<Config>> {
    let config = intake::load(&door.paths).await?;
    door.chat.apply(&config, again, door).await;
    Ok(config)
}

async fn list(door: &Door) -> Result<Reply> {
    let (stations, mut all) = (
        Vec::from_iter(super::lock(&door.chat.0.running).values().map(|one| one.station.clone())),
        Vec::new(),
    );
    for station in stations {
        let (channel, condition) = (station.channel, station.condition.borrow().clone());
        let Some(settings) = station.current(door).await.settings else { continue };
        let (unsent, threads) = door
            .reader
            .read(move |db| Ok((db.outbox(channel)?.1, db.chat_threads(channel, THREADS)?)))
            .await?;
        let ids =
            settings.allow.iter().chain(settings.approvers.iter().filter(|id| !settings.allow.contains(id)));
        let senders =
            ids.map(|id| ChatMember { id: id.clone(), approves: settings.lets_approve(id) }).collect();
        station.note(door, |condition| condition.strangers.retain(|stranger| !settings.hears(&stranger.id)));
        let (Way(state, detail), strangers) =
            (condition.worst(), station.condition.borrow().strangers.clone());
        all.push(ChannelStatus { channel, state, detail, unsent, senders, strangers, threads });
    }
    Ok(Reply::Channels(all))
}

async fn connect(channel: Channel, door: &Door) -> Result<Reply> {
    reload(Some(channel), door).await?;
    let station = door
        .chat
        .station(channel)
        .with_context(|| channels::not_set_up(channel, &door.paths.config_file()))?;
    let mut condition = station.condition.subscribe();
    let known = tokio::time::timeout(
        CONNECTING,
        condition.wait_for(|condition| condition.receiving.0 != Health::Connecting),
    );
    match known
        .await
        .context("it is still connecting; `pilothouse channel list` shows how it stands")??
        .receiving
        .clone()
    {
        Way(Health::Up, _) => Ok(Reply::Done(format!("{channel} is up"))),
        Way(_, cause) => bail!("{channel} is not connected: {}", cause.unwrap_or_default()),
    }
}

async fn set_rights(channel: Channel, sender: String, rights: Rights, door: &Door) -> Result<Reply> {
    let sender = sender.trim().to_owned();
    ensure!(
        channel != Channel::Http,
        "whoever has its token may use the HTTP channel; `approve = true` lets them approve"
    );
    ensure!(
        !sender.is_empty() && label(&sender) == sender,
        "that is no sender's id; a stranger who writes is told theirs"
    );
    let config = intake::load(&door.paths).await?;
    let settings = config
        .channels
        .get(&channel)
        .with_context(|| channels::not_set_up(channel, &door.paths.config_file()))?;
    let (paths, id, was_heard) = (door.paths.clone(), sender.clone(), settings.hears(&sender));
    spawn_blocking(move || channels::set_rights(&paths, channel, &id, rights)).await??;
    reload(None, door).await?;
    door.chat.station(channel).iter().for_each(|station| {
        station.note(door, |condition| condition.strangers.retain(|stranger| stranger.id != sender))
    });
    door.chat.announce();
    Ok(Reply::Done(match rights {
        Rights { approves: true, .. } => {
            format!("{sender} may give tasks and answer requests through {channel}")
        }
        Rights { writes: true, .. } => {
            format!("{sender} may give tasks through {channel}, but not answer requests")
        }
        _ if was_heard => {
            format!("{sender} is no longer heard through {channel}; tasks that they gave go on")
        }
        _ => format!("{sender} was not heard through {channel}, and still is not"),
    }))
}

/// Only a thread in which someone who is heard has written is known.
pub async fn check_known(thread: &ChatThread, door: &Door) -> Result<()> {
    let own = thread.clone();
    let known = door.reader.read(move |db| db.chat_thread(&own)).await?;
    ensure!(
        known.is_some() || thread.channel == Channel::Http,
        "there is no thread {thread}; write there once, and `pilothouse channel list` shows it"
    );
    Ok(())
}

async fn hand(wanted: SessionRef, thread: Option<ChatThread>, door: &Door) -> Result<Work> {
    let id = door.reader.read(move |db| db.find_session(&wanted)).await?.id;
    if let Some(thread) = &thread {
        let (config, channel) = (reload(None, door).await?, thread.channel);
        let settings = config
            .channels
            .get(&channel)
            .with_context(|| channels::not_set_up(channel, &door.paths.config_file()))?;
        check_known(thread, door).await?;
        reach::check(id, &settings.roots, door).await?;
    }
    Ok(Work::Hand(id, thread))
}
