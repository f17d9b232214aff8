//! Decides who is heard, and stores what they say before their service is told that it has arrived.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};

use super::{ChannelState, Status, commands::ChatCommand, message_text};
use crate::{
    daemon::context::ServerContext,
    gateway::Inbox,
    model::{
        chat::{ChatThread, Inbound, InboundKind, OutboundMessage, label},
        limits, lock,
    },
    protocol::Stranger,
    store::{ChatWrite, Write},
};

const STRANGERS: usize = 20;
/// The most replies in an hour to all strangers together.
const STRANGERS_ANSWERED: usize = 20;
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const MINUTE: SignedDuration = SignedDuration::from_mins(1);

/// The times of what was let through lately.
#[derive(Default)]
pub struct RateWindow(VecDeque<Timestamp>);

impl RateWindow {
    pub fn admits(&mut self, at: Timestamp, most: usize, span: SignedDuration) -> bool {
        self.0.retain(|earlier| at.duration_since(*earlier).abs() < span);
        let has_room = self.0.len() < most;
        self.0.extend(has_room.then_some(at));
        has_room
    }
}

#[derive(Default)]
struct SenderRates {
    messages: RateWindow,
    /// Stops and answers are counted apart, so that they still get through during a flood.
    urgent: RateWindow,
    warnings: RateWindow,
}

pub struct MessageReceiver {
    channel_state: Arc<ChannelState>,
    server: ServerContext,
    senders: Mutex<HashMap<String, SenderRates>>,
    strangers: Mutex<RateWindow>,
}

pub fn context_of(thread: &ChatThread) -> String {
    format!("context/{thread}")
}

impl MessageReceiver {
    pub fn new(channel_state: Arc<ChannelState>, server: ServerContext) -> Self {
        Self { channel_state, server, senders: Mutex::default(), strangers: Mutex::default() }
    }

    /// Notes a stranger without keeping their message. Gives the reply to them, if they get one.
    fn turn_away(&self, inbound: &Inbound) -> Option<String> {
        let id = label(&inbound.via.sender);
        let now = Timestamp::now();
        let mut is_told = false;
        self.channel_state.note(|condition| {
            let known = condition
                .strangers
                .iter()
                .position(|stranger| stranger.id == id)
                .map(|place| condition.strangers.remove(place));
            let told_at = known.map(|stranger| stranger.at).filter(|at| now.duration_since(*at) < HOUR);
            condition.strangers.insert(
                0,
                Stranger { id: id.clone(), name: label(&inbound.name), at: told_at.unwrap_or(now) },
            );
            condition.strangers.truncate(STRANGERS);
            is_told = told_at.is_some();
        });
        (!is_told && lock(&self.strangers).admits(now, STRANGERS_ANSWERED, HOUR))
            .then(|| format!("Your id is {id}"))
    }

    /// Decides what is stored for a message: the message itself, a refusal to send, or nothing.
    async fn judge(&self, mut inbound: Inbound) -> Result<Option<ChatWrite>> {
        let (channel, via, text) = (self.channel_state.channel, inbound.via.clone(), inbound.text.clone());
        let (kind, command) = (inbound.kind, ChatCommand::parse(&text, channel).ok());
        // Talk to someone else, a sticker, or another bot's command.
        let is_for_others = command.is_none() && text.chars().count() <= limits::CHAT_MESSAGE
            || text.trim().starts_with('@')
            || text.trim().is_empty() && inbound.files.is_empty();
        let is_meant = self.server.reader.read(move |db| {
            Ok(!db.has_received(channel, &via.message)?
                && match kind {
                    InboundKind::Withdrawal => db.has_received(channel, &text)?,
                    InboundKind::Overheard => !is_for_others && db.chat_thread(&via.thread)?.is_some(),
                    InboundKind::Addressed | InboundKind::Press => true,
                })
        });
        // The store must be able to read again whatever it is given.
        if inbound.via.thread.to_string().parse::<ChatThread>().is_err() || !is_meant.await? {
            return Ok(None);
        }
        let Some(settings) = self.channel_state.current(&self.server).await.settings else { return Ok(None) };
        let reply = |text| ChatWrite::Post(OutboundMessage::new(&inbound.via.thread, text, None));
        match kind {
            InboundKind::Withdrawal => return Ok(Some(ChatWrite::Received(Box::new(inbound)))),
            _ if settings.hears(&inbound.via.sender) => {}
            InboundKind::Addressed => return Ok(self.turn_away(&inbound).map(reply)),
            InboundKind::Overheard | InboundKind::Press => return Ok(None),
        }
        let (most, mut senders) = (settings.messages_per_minute, lock(&self.senders));
        let habits = senders.entry(inbound.via.sender.clone()).or_default();
        let is_urgent =
            command.is_some_and(|command| command == ChatCommand::Stop || command.answers_a_request());
        let rate = if is_urgent { &mut habits.urgent } else { &mut habits.messages };
        // Messages count by when they were written, since all that waited during an outage come at once.
        if !rate.admits(inbound.sent_at, most, MINUTE) {
            return Ok(habits
                .warnings
                .admits(inbound.sent_at, 1, MINUTE)
                .then(|| reply(message_text::flooded(most))));
        }
        // The dispatcher refuses what is too long, so only enough is stored to show that it is.
        inbound.text = inbound.text.chars().take(limits::CHAT_MESSAGE + 1).collect();
        inbound.quote = inbound.quote.map(|quote| quote.chars().take(limits::CHAT_MESSAGE).collect());
        inbound.name = label(&inbound.name);
        inbound.files.truncate(limits::CHAT_FILES + 1);
        Ok(Some(ChatWrite::Received(Box::new(inbound))))
    }

    fn cursor_name(&self, account: &str) -> String {
        format!("cursor/{}/{account}", self.channel_state.channel)
    }
}

#[async_trait]
impl Inbox for MessageReceiver {
    async fn deliver(&self, inbound: Inbound, context: Option<String>) -> Result<()> {
        let (thread, name) = (inbound.via.thread.clone(), context_of(&inbound.via.thread));
        let (write, own) = (self.judge(inbound).await?, name.clone());
        // A message that gets no answer still outdates the context of a reply that is on its way.
        if write.is_none()
            && (context.is_none()
                || self.server.reader.read(move |db| db.channel_note(&own)).await?.is_none())
        {
            return Ok(());
        }
        let context = context.map(|context| ChatWrite::Note(name, context));
        self.server.reader.commit(context.into_iter().chain(write).map(Write::Chat).collect()).await?;
        lock(&self.channel_state.heard_from).insert(thread);
        self.channel_state.inbox_has_more.notify_one();
        self.channel_state.outbox_has_more.notify_one();
        Ok(())
    }

    fn connected(&self) {
        self.channel_state.note(|condition| condition.receiving = Status::UP);
    }

    async fn cursor(&self, account: &str) -> Result<Option<String>> {
        let name = self.cursor_name(account);
        self.server.reader.read(move |db| db.channel_note(&name)).await
    }

    async fn keep_cursor(&self, account: &str, cursor: String) -> Result<()> {
        self.server.reader.commit(vec![Write::Chat(ChatWrite::Note(self.cursor_name(account), cursor))]).await
    }
}
