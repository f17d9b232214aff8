//! Runs the chat channels, and knows how each stands.
//!
//! For each, `receiver` decides who is heard and stores their messages, `dispatcher` takes those to the daemon's
//! loop, and `sender` sends what the loop has put into the outbox.

mod actions;
mod attachments;
mod cards;
mod commands;
mod dispatcher;
mod http;
mod markdown;
mod message_text;
mod reach;
mod receiver;
mod request_text;
mod requests;
mod sender;
mod uploads;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
};

pub use self::{cards::Cards, requests::admit};
use super::{context::ServerContext, journal::Announcer};
use crate::{
    config::{
        Config,
        channels::{ChannelSettings, Service},
        web::Proxies,
    },
    gateway,
    gateway::{Adapter, Fault},
    model::{
        ApprovalId,
        chat::{Channel, ChatThread},
        lock, text,
    },
    protocol::{ChannelCounts, Health, Stranger, Update},
};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The pause after a refused login. Mending the settings ends it at once.
const AFTER_BAD_LOGIN: Duration = Duration::from_secs(3600);

/// How long to wait after so many faults in a row.
fn pause_after(fault: &Fault, faults: u32) -> Duration {
    match fault {
        Fault::Throttled(pause) => (*pause).clamp(FIRST_PAUSE, AFTER_BAD_LOGIN),
        Fault::Login(_) => AFTER_BAD_LOGIN,
        _ => FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(faults)).min(LONGEST_PAUSE),
    }
}

/// How one direction of a channel stands.
#[derive(Clone, Default, PartialEq)]
struct Status(Health, Option<String>);

impl Status {
    const UP: Self = Self(Health::Up, None);

    fn after(fault: &Fault) -> Self {
        let health = if matches!(fault, Fault::Login(_)) { Health::NeedsLogin } else { Health::Retrying };
        Self(health, Some(text::one_line(&fault.to_string(), 300)))
    }
}

#[derive(Clone, Default, PartialEq)]
struct ChannelHealth {
    receiving: Status,
    sending: Status,
    /// The latest first.
    strangers: Vec<Stranger>,
}

impl ChannelHealth {
    fn worst(&self) -> Status {
        match (&self.receiving, &self.sending) {
            (Status(Health::Up, _), Status(health, detail)) => {
                Status(if health.is_bad() { *health } else { Health::Up }, detail.clone())
            }
            (receiving, _) => receiving.clone(),
        }
    }
}

/// What the tasks of one channel share.
struct ChannelState {
    channel: Channel,
    /// All channels, whose counts change with this one's condition.
    all: Weak<Shared>,
    /// The settings as they were last read without a mistake.
    config: Mutex<Arc<Config>>,
    condition: watch::Sender<ChannelHealth>,
    /// The threads for which an agent works.
    busy: watch::Sender<BTreeSet<ChatThread>>,
    inbox_has_more: Notify,
    outbox_has_more: Notify,
    /// Held from sending a message until it leaves the outbox, since a restart in between would send it twice.
    sending: tokio::sync::Mutex<()>,
    /// The threads whose user has written since the sender last looked.
    heard_from: Mutex<BTreeSet<ChatThread>>,
    /// The requests of which the service has refused a part.
    unshown: Mutex<BTreeSet<ApprovalId>>,
}

/// The settings as they are now.
struct Current {
    config: Arc<Config>,
    /// None if the channel was turned off.
    settings: Option<ChannelSettings>,
    /// The settings file has a mistake, so these are earlier settings, and may give a right that is gone.
    is_stale: bool,
}

impl ChannelState {
    /// Read afresh, so that a right that was taken away is gone at once.
    async fn current(&self, server: &ServerContext) -> Current {
        let is_stale = server.settings.load().await.map(|fresh| *lock(&self.config) = fresh).is_err();
        let config = lock(&self.config).clone();
        Current { settings: config.channels.get(&self.channel).cloned(), config, is_stale }
    }

    fn note(&self, edit: impl FnOnce(&mut ChannelHealth)) {
        let is_news = self.condition.send_if_modified(|condition| {
            let before = condition.clone();
            edit(condition);
            if condition.worst().0 != before.worst().0 {
                tracing::info!(channel = %self.channel, state = %condition.worst().0, "a channel has changed");
            }
            *condition != before
        });
        if is_news && let Some(all) = self.all.upgrade() {
            Channels(all).announce();
        }
    }
}

struct Running {
    service: Service,
    proxies: Proxies,
    channel_state: Arc<ChannelState>,
    tasks: JoinSet<()>,
}

#[derive(Clone)]
pub struct Channels(Arc<Shared>);

struct Shared {
    running: Mutex<BTreeMap<Channel, Running>>,
    /// Lets only one caller at a time start and stop channels.
    turn: tokio::sync::Mutex<()>,
    announcer: Announcer,
}

impl Channels {
    pub fn new(announcer: Announcer) -> Self {
        Self(Arc::new(Shared { running: Mutex::default(), turn: Default::default(), announcer }))
    }

    fn channel_state(&self, channel: Channel) -> Option<Arc<ChannelState>> {
        lock(&self.0.running).get(&channel).map(|running| running.channel_state.clone())
    }

    pub fn news(&self) -> Update {
        let mut counts = ChannelCounts::default();
        for running in lock(&self.0.running).values() {
            let condition = running.channel_state.condition.borrow();
            counts.channels += 1;
            counts.ailing += usize::from(condition.worst().0.is_bad());
            counts.strangers += condition.strangers.len();
        }
        Update::ChannelsChanged(counts)
    }

    pub fn announce(&self) {
        self.0.announcer.announce(self.news());
    }

    pub fn wake_sender(&self, channel: Channel) {
        if let Some(channel_state) = self.channel_state(channel) {
            channel_state.outbox_has_more.notify_one();
        }
    }

    pub fn set_busy(&self, thread: &ChatThread, is_busy: bool) {
        if let Some(channel_state) = self.channel_state(thread.channel) {
            channel_state.busy.send_if_modified(|busy| {
                if is_busy { busy.insert(thread.clone()) } else { busy.remove(thread) }
            });
        }
    }

    /// Starts, ends and restarts channels as the settings say. `again` is restarted in any case.
    pub async fn apply(&self, config: &Arc<Config>, again: Option<Channel>, server: &ServerContext) {
        let _turn = self.0.turn.lock().await;
        let is_outdated = |channel: &Channel, running: &mut Running| {
            Some(*channel) == again
                || config.channels.get(channel).is_none_or(|settings| {
                    settings.service != running.service || settings.proxies != running.proxies
                })
        };
        let mut ended = BTreeMap::from_iter(lock(&self.0.running).extract_if(.., is_outdated));
        for running in ended.values_mut() {
            let _quiet = running.channel_state.sending.lock().await;
            // Its port must be free, and its poll over, before the next begins.
            running.tasks.shutdown().await;
        }
        let mut is_news = !ended.is_empty();
        for (&channel, settings) in
            config.channels.iter().filter(|(channel, _)| self.channel_state(**channel).is_none())
        {
            let channel_state = ended
                .remove(&channel)
                .map_or_else(|| new_channel_state(channel, config, self), |old| old.channel_state);
            channel_state
                .condition
                .send_modify(|condition| (condition.receiving, condition.sending) = Default::default());
            let tasks = start(settings, &channel_state, server);
            lock(&self.0.running).insert(
                channel,
                Running {
                    service: settings.service.clone(),
                    proxies: settings.proxies.clone(),
                    channel_state,
                    tasks,
                },
            );
            is_news = true;
        }
        if is_news {
            self.announce();
        }
    }

    /// Ends all channels, whose tasks would keep the daemon alive.
    pub fn stop(&self) {
        lock(&self.0.running).clear();
    }
}

fn new_channel_state(channel: Channel, config: &Arc<Config>, all: &Channels) -> Arc<ChannelState> {
    Arc::new(ChannelState {
        all: Arc::downgrade(&all.0),
        channel,
        config: Mutex::new(config.clone()),
        condition: Default::default(),
        busy: Default::default(),
        inbox_has_more: Notify::new(),
        outbox_has_more: Notify::new(),
        sending: Default::default(),
        heard_from: Mutex::default(),
        unshown: Mutex::default(),
    })
}

fn start(
    settings: &ChannelSettings,
    channel_state: &Arc<ChannelState>,
    server: &ServerContext,
) -> JoinSet<()> {
    let mut tasks = JoinSet::new();
    match (&settings.service, gateway::adapter(settings)) {
        (Service::Http { listen, .. }, _) => {
            drop(tasks.spawn(http::serve(*listen, channel_state.clone(), server.clone())))
        }
        (_, Ok(Some(adapter))) => {
            tasks.spawn(listen(adapter.clone(), channel_state.clone(), server.clone()));
            tasks.spawn(dispatcher::run(adapter.clone(), channel_state.clone(), server.clone()));
            tasks.spawn(sender::run(adapter.clone(), channel_state.clone(), server.clone()));
            tasks.spawn(sender::show_typing(adapter, channel_state.clone(), server.clone()));
        }
        (_, Err(error)) => channel_state
            .condition
            .send_modify(|condition| condition.receiving = Status::after(&error.into())),
        (_, Ok(None)) => {}
    }
    tasks
}

async fn listen(adapter: Arc<dyn Adapter>, channel_state: Arc<ChannelState>, server: ServerContext) {
    let receiver = receiver::MessageReceiver::new(channel_state.clone(), server.clone());
    let mut faults = 0;
    loop {
        let began = tokio::time::Instant::now();
        let Err(fault) = adapter.listen(&receiver).await;
        faults = if began.elapsed() > LONGEST_PAUSE { 0 } else { faults + 1 };
        channel_state.note(|condition| condition.receiving = Status::after(&fault));
        tokio::time::sleep(pause_after(&fault, faults)).await;
    }
}
