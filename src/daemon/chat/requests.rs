//! What the operator asks about channels.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use tokio::task::spawn_blocking;

use super::{Channels, Status, actions, reach};
use crate::{
    config::{
        Config,
        channels::{self, Rights},
    },
    daemon::context::{Route, ServerContext},
    model::{
        Sentence, SessionRef,
        chat::{Channel, ChatThread, label},
        lock,
    },
    protocol::{ChannelOp, ChannelStatus, ChatMember, Health, Reply},
};

const THREADS: u32 = 100;
const CONNECTING: Duration = Duration::from_secs(45);

pub async fn admit(op: ChannelOp, chat: &Channels, server: &ServerContext) -> Result<Route> {
    Ok(Route::Reply(match op {
        ChannelOp::Hand(session, thread) => return hand(session, thread, chat, server).await,
        ChannelOp::Connect(channel, shell) => {
            let paths = server.paths.clone();
            spawn_blocking(move || channels::save_proxies(&paths, channel, &shell)).await??;
            let (chat, server) = (chat.clone(), server.clone());
            return Ok(Route::aside(async move { connect(channel, &chat, &server).await }));
        }
        ChannelOp::Add { channel, root, values, environment } => {
            let paths = server.paths.clone();
            let add = move || {
                channels::add(&paths, channel, &root, &values)
                    .and_then(|()| channels::save_proxies(&paths, channel, &environment))
            };
            spawn_blocking(add).await??;
            reload(None, chat, server).await?;
            Reply::done(Sentence::hint(
                format!("Added {channel}"),
                format!("channel login {channel}"),
                "connects it, or says why not",
            ))
        }
        ChannelOp::Look => list(chat, server).await?,
        ChannelOp::List => {
            reload(None, chat, server).await?;
            list(chat, server).await?
        }
        ChannelOp::Allow { channel, sender, approves } => {
            set_rights(channel, sender, Rights { writes: true, approves }, chat, server).await?
        }
        ChannelOp::Revoke(channel, sender) => {
            set_rights(channel, sender, Rights { writes: false, approves: false }, chat, server).await?
        }
    }))
}

async fn reload(
    again: Option<Channel>,
    chat: &Channels,
    server: &ServerContext,
) -> Result<std::sync::Arc<Config>> {
    let config = server.settings.load().await?;
    chat.apply(&config, again, server).await;
    Ok(config)
}

async fn list(chat: &Channels, server: &ServerContext) -> Result<Reply> {
    let channel_states = Vec::from_iter(lock(&chat.0.running).values().map(|one| one.channel_state.clone()));
    let mut all = Vec::new();
    for channel_state in channel_states {
        let channel = channel_state.channel;
        let condition = channel_state.condition.borrow().clone();
        let Some(settings) = channel_state.current(server).await.settings else { continue };
        let (unsent, threads) = server
            .reader
            .read(move |db| Ok((db.outbox(channel)?.1, db.chat_threads(channel, THREADS)?)))
            .await?;
        let ids =
            settings.allow.iter().chain(settings.approvers.iter().filter(|id| !settings.allow.contains(id)));
        let senders =
            ids.map(|id| ChatMember { id: id.clone(), approves: settings.lets_approve(id) }).collect();
        channel_state.note(|condition| condition.strangers.retain(|stranger| !settings.hears(&stranger.id)));
        let Status(state, detail) = condition.worst();
        let strangers = channel_state.condition.borrow().strangers.clone();
        all.push(ChannelStatus { channel, state, detail, unsent, senders, strangers, threads });
    }
    Ok(Reply::Channels(all))
}

async fn connect(channel: Channel, chat: &Channels, server: &ServerContext) -> Result<Reply> {
    reload(Some(channel), chat, server).await?;
    let channel_state = chat
        .channel_state(channel)
        .with_context(|| channels::not_set_up(channel, &server.paths.config_file()))?;
    let mut condition = channel_state.condition.subscribe();
    let known = tokio::time::timeout(
        CONNECTING,
        condition.wait_for(|condition| condition.receiving.0 != Health::Connecting),
    );
    match known
        .await
        .context(Sentence::hint("it is still connecting", "channel list", "shows how it stands"))??
        .receiving
        .clone()
    {
        Status(Health::Up, _) => Ok(Reply::done(format!("{channel} is up"))),
        Status(_, cause) => bail!("{channel} is not connected: {}", cause.unwrap_or_default()),
    }
}

async fn set_rights(
    channel: Channel,
    sender: String,
    rights: Rights,
    chat: &Channels,
    server: &ServerContext,
) -> Result<Reply> {
    let sender = sender.trim().to_owned();
    ensure!(
        channel != Channel::Http,
        "whoever has its token may use the HTTP channel; `approve = true` lets them approve"
    );
    ensure!(
        !sender.is_empty() && label(&sender) == sender,
        "that is no sender's id; a stranger who writes is told theirs"
    );
    let config = server.settings.load().await?;
    let settings = config
        .channels
        .get(&channel)
        .with_context(|| channels::not_set_up(channel, &server.paths.config_file()))?;
    let paths = server.paths.clone();
    let id = sender.clone();
    let was_heard = settings.hears(&sender);
    spawn_blocking(move || channels::set_rights(&paths, channel, &id, rights)).await??;
    reload(None, chat, server).await?;
    if let Some(channel_state) = chat.channel_state(channel) {
        channel_state.note(|condition| condition.strangers.retain(|stranger| stranger.id != sender));
    }
    chat.announce();
    Ok(Reply::done(match rights {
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

async fn hand(
    wanted: SessionRef,
    thread: Option<ChatThread>,
    chat: &Channels,
    server: &ServerContext,
) -> Result<Route> {
    let id = server.reader.read(move |db| db.find_session(&wanted)).await?.id;
    if let Some(thread) = &thread {
        let (config, channel) = (reload(None, chat, server).await?, thread.channel);
        let settings = config
            .channels
            .get(&channel)
            .with_context(|| channels::not_set_up(channel, &server.paths.config_file()))?;
        let own = thread.clone();
        server.reader.read(move |db| db.check_chat_thread(&own)).await?;
        reach::check(id, &settings.roots, server).await?;
    }
    Ok(Route::once(move |cx| actions::hand(cx, id, thread.as_ref())))
}
