//! Empties a channel's outbox, in order within each thread, and no faster than its service allows.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context as _, Result};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep_until, timeout_at},
};

use super::{ChannelState, Status, message_text::defuse, pause_after, receiver::context_of, uploads};
use crate::{
    daemon::context::ServerContext,
    gateway::{Adapter, Fault, ReplyContext, TRANSFER},
    model::{
        chat::{ChatThread, OutboundMessage},
        lock, text,
    },
    protocol::Health,
    store::{ChatWrite, Write},
};

/// A held thread is tried again after this, if its user has not written by then.
const HOLD: Duration = Duration::from_secs(3600);
/// The least time between two edits of a card that only show progress.
const CARD_PACE: Duration = Duration::from_secs(2);
/// So many unclear refusals of one message take about three minutes.
const UNCLEAR_TRIES: u32 = 10;
const TYPING: Duration = Duration::from_secs(5);
const REFUSED: &str = "A message could not be delivered here. The cockpit has it.";

struct MessageSender {
    adapter: Arc<dyn Adapter>,
    channel_state: Arc<ChannelState>,
    server: ServerContext,
    /// When each chat was last sent to.
    sent_at: HashMap<String, Instant>,
    paused: HashMap<ChatThread, Pause>,
    /// Nothing goes to any thread before this.
    quiet_until: Instant,
}

struct Pause {
    until: Instant,
    faults: u32,
    /// How many of those were unclear refusals.
    unclear: u32,
    /// The pause ends as soon as the thread's user writes.
    is_held: bool,
}

pub async fn run(adapter: Arc<dyn Adapter>, channel_state: Arc<ChannelState>, server: ServerContext) {
    let mut sender = MessageSender {
        adapter,
        channel_state,
        server,
        sent_at: HashMap::new(),
        paused: HashMap::new(),
        quiet_until: Instant::now(),
    };
    let Err(error) = sender.work().await;
    sender.channel_state.note(|condition| condition.sending = Status::after(&error.into()));
}

impl MessageSender {
    async fn work(&mut self) -> Result<std::convert::Infallible> {
        let channel = self.channel_state.channel;
        loop {
            let (heads, _) = self.server.reader.read(move |db| db.outbox(channel)).await?;
            let heard_from = std::mem::take(&mut *lock(&self.channel_state.heard_from));
            self.paused.retain(|thread, pause| !(pause.is_held && heard_from.contains(thread)));
            match heads
                .into_iter()
                .map(|outbound| (self.due(&outbound), outbound))
                .min_by_key(|(due, _)| *due)
            {
                None => self.channel_state.outbox_has_more.notified().await,
                Some((due, outbound)) if due <= Instant::now() => self.send(outbound).await?,
                Some((due, _)) => drop(timeout_at(due, self.channel_state.outbox_has_more.notified()).await),
            }
        }
    }

    fn due(&self, outbound: &OutboundMessage) -> Instant {
        let is_a_step = outbound.is_progress() && outbound.card.is_some_and(|card| !card.is_last);
        let pace =
            self.adapter.pace(&outbound.thread).max(if is_a_step { CARD_PACE } else { Duration::ZERO });
        let paced = self.sent_at.get(outbound.thread.parts().0).map(|at| *at + pace);
        paced
            .into_iter()
            .chain(self.paused.get(&outbound.thread).map(|pause| pause.until))
            .fold(self.quiet_until, Instant::max)
    }

    async fn deliver(&self, outbound: &OutboundMessage, earlier: &ReplyContext) -> Result<String, Fault> {
        let Some(id) = outbound.file_of else { return self.adapter.send(outbound, earlier).await };
        let path = PathBuf::from(&outbound.text);
        let server = self.server.clone();
        let began = Instant::now();
        let read = async {
            let session =
                server.reader.read(move |db| db.session(id)).await?.context("its session is removed")?;
            spawn_blocking(move || uploads::read(&session, &path, &server)).await?
        };
        match read.await {
            Ok(file) => match self.adapter.send_file(outbound, file, earlier).await {
                // Another try would take as long, and all other messages would wait meanwhile.
                Err(Fault::Passing(_)) if began.elapsed() >= TRANSFER => {
                    Err(Fault::Refused("the link is too slow for that file".to_owned()))
                }
                sent => sent,
            },
            Err(error) => {
                let notice = format!("{} is not sent: {error}", text::one_line(&outbound.text, 200));
                let text = defuse(&self.server.reader.masker().masked(notice));
                self.adapter.send(&OutboundMessage { text, ..outbound.clone() }, earlier).await
            }
        }
    }

    async fn send(&mut self, outbound: OutboundMessage) -> Result<()> {
        let card = outbound.card;
        let context = context_of(&outbound.thread);
        let thread = outbound.thread.clone();
        let earlier = self.server.reader.read(move |db| {
            Ok(ReplyContext {
                posted: card.map(|card| db.posted_card(card.id)).transpose()?.flatten(),
                context: db.channel_note(&context)?,
            })
        });
        let earlier = earlier.await?;
        if card.is_some_and(|card| card.is_last) && earlier.posted.is_none() {
            // The turn ended before its card was ever posted, so there is nothing to close.
            return self.server.reader.commit(vec![Write::Chat(ChatWrite::Settled(outbound, None))]).await;
        }
        let channel_state = self.channel_state.clone();
        let _sending = channel_state.sending.lock().await;
        let (result, now) = (self.deliver(&outbound, &earlier).await, Instant::now());
        self.sent_at.retain(|_, at| now - *at < Duration::from_secs(60));
        self.sent_at.insert(thread.parts().0.to_owned(), now);
        let (faults, mut unclear) =
            self.paused.remove(&thread).map_or((0, 0), |pause| (pause.faults, pause.unclear));
        let (way, writes) = match result.map_err(|fault| count_unclear(fault, &mut unclear)) {
            Ok(posted) => (Status::UP, vec![ChatWrite::Settled(outbound, Some(posted))]),
            Err(Fault::Refused(cause)) => {
                let request = outbound.shows.or(card.and_then(|card| card.asks));
                lock(&channel_state.unshown).extend(request.filter(|_| earlier.posted.is_none()));
                let detail = format!("it has refused a message to {thread}: {cause}");
                (Status(Health::Up, Some(detail)), given_up(outbound, &earlier))
            }
            Err(fault) => {
                let is_held = matches!(fault, Fault::Held);
                let until = now + if is_held { HOLD } else { pause_after(&fault, faults) };
                if matches!(fault, Fault::Throttled(_) | Fault::Login(_)) {
                    self.quiet_until = until;
                }
                self.paused.insert(thread.clone(), Pause { until, faults: faults + 1, unclear, is_held });
                (
                    if is_held {
                        Status(Health::Up, Some(format!("{thread}: {fault}")))
                    } else {
                        Status::after(&fault)
                    },
                    Vec::new(),
                )
            }
        };
        self.server.reader.commit(writes.into_iter().map(Write::Chat).collect()).await?;
        self.channel_state.note(|condition| condition.sending = way);
        Ok(())
    }
}

/// An unclear refusal that keeps coming is taken for a final one, or its message would block the thread for ever.
fn count_unclear(fault: Fault, count: &mut u32) -> Fault {
    *count += u32::from(matches!(fault, Fault::Unclear(_)));
    match fault {
        Fault::Unclear(cause) if *count >= UNCLEAR_TRIES => Fault::Refused(cause),
        fault => fault,
    }
}

/// The user is told of a loss, if anything gets through at all. A card that cannot be changed is posted anew with its next message.
fn given_up(outbound: OutboundMessage, earlier: &ReplyContext) -> Vec<ChatWrite> {
    let mattered = !outbound.is_progress() && earlier.posted.is_none();
    let notice = (mattered && outbound.text != REFUSED)
        .then(|| ChatWrite::Post(OutboundMessage::new(&outbound.thread, REFUSED.to_owned(), None)));
    [ChatWrite::Settled(outbound, None)].into_iter().chain(notice).collect()
}

pub async fn show_typing(adapter: Arc<dyn Adapter>, channel_state: Arc<ChannelState>, server: ServerContext) {
    let mut busy = channel_state.busy.subscribe();
    loop {
        let threads: BTreeSet<_> = match busy.wait_for(|threads| !threads.is_empty()).await {
            Ok(threads) => threads.clone(),
            Err(_) => return,
        };
        let next = Instant::now() + TYPING;
        for thread in threads {
            let name = context_of(&thread);
            let context = server.reader.read(move |db| db.channel_note(&name)).await.ok().flatten();
            adapter.show_typing(&thread, context.as_deref()).await.ok();
        }
        sleep_until(next).await;
    }
}

#[test]
fn only_unclear_refusals_use_up_the_tries_of_a_message() {
    let mut count = 0;
    let mut is_final = |fault| matches!(count_unclear(fault, &mut count), Fault::Refused(_));
    for _ in 1..UNCLEAR_TRIES {
        assert!(!is_final(Fault::Unclear("-7".into())));
        assert!(!is_final(anyhow::anyhow!("the network is down").into()));
    }
    assert!(is_final(Fault::Unclear("-7".into())));
}
