//! Takes each stored message to the daemon's loop, with its rights checked, its folder confined and its files fetched.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context as _, Result, ensure};
use tokio::task::{JoinSet, spawn_blocking};

use super::{
    ChannelState, Current, Status, actions,
    attachments::Attachments,
    commands::{self, ChatCommand},
    message_text, reach,
};
use crate::{
    config::{Config, Paths, ProfileEntry, channels::ChannelSettings, expand_home},
    daemon::{
        context::ServerContext,
        settings::{opening, opening::ResolvedSession},
    },
    gateway::Adapter,
    model::{
        Answer, ApprovalId, Environment, Image, SandboxLevel, Session, SessionId,
        chat::{Inbound, InboundKind},
        limits, lock,
    },
    profile::Profile,
    protocol::{NewSession, Reply, ThreadRecord},
    workspace::Place,
};

/// Bounds the memory, since each thread may hold the files of one message.
const THREADS_AT_ONCE: usize = 8;

/// A message, with all that needs a disk or a network done.
pub struct Delivery {
    pub inbound: Inbound,
    /// The thread's record, with the changes that this message makes.
    pub record: ThreadRecord,
    /// An error is what the sender is told.
    pub action: Result<ChatAction>,
}

pub enum ChatAction {
    Task {
        to: Recipient,
        text: String,
        images: Vec<(String, Image)>,
    },
    /// The thread lets go of its session, and is told this.
    Afresh(String),
    Say(String),
    Withdraw,
    Resume(SessionId),
    Answer {
        wanted: Option<ApprovalId>,
        answer: Answer,
        /// For each request that can be meant, whether this channel may give it that answer.
        checked: HashMap<ApprovalId, Result<()>>,
    },
    Status,
    Stop,
    Reset,
}

pub enum Recipient {
    New(Box<ResolvedSession>),
    Existing(SessionId),
}

/// The messages of a thread keep their order, and no thread waits for another's download.
pub(super) async fn run(adapter: Arc<dyn Adapter>, channel_state: Arc<ChannelState>, server: ServerContext) {
    let channel = channel_state.channel;
    let dispatch = |inbound: Inbound| {
        let (adapter, channel_state, server) = (adapter.clone(), channel_state.clone(), server.clone());
        async move {
            let (thread, handled) = (inbound.via.thread.clone(), actions::handled(&inbound));
            take(inbound, Some(&*adapter), &channel_state, &server).await?;
            // The loop marks a message as handled too, but not one that it knows from before.
            server.reader.commit(vec![handled]).await.map(|()| thread)
        }
    };
    let work = async {
        let (mut running, mut busy) = (JoinSet::new(), HashSet::new());
        loop {
            for inbound in server.reader.read(move |db| db.next_inbound(channel)).await? {
                if busy.len() < THREADS_AT_ONCE && busy.insert(inbound.via.thread.clone()) {
                    running.spawn(dispatch(inbound));
                }
            }
            tokio::select! {
                Some(thread) = running.join_next() => drop(busy.remove(&thread??)),
                () = channel_state.inbox_has_more.notified() => {}
            }
        }
    };
    let Err(error): Result<Infallible> = work.await;
    channel_state.note(|condition| condition.sending = Status::after(&error.into()));
}

/// The message's id is the request's key, so it acts once even if two dispatchers take it.
pub(super) async fn take(
    inbound: Inbound,
    adapter: Option<&dyn Adapter>,
    channel_state: &ChannelState,
    server: &ServerContext,
) -> Result<Reply> {
    let Current { config, settings, is_stale } = channel_state.current(server).await;
    let thread = inbound.via.thread.clone();
    let key = format!("{}/{}", thread.channel, inbound.via.message);
    let own = thread.clone();
    let (known, session) =
        server.reader.read(move |db| Ok((db.chat_thread(&own)?, db.session_of(&own)?))).await?;
    let (agent, cwd) =
        known.as_ref().map(|known| (known.agent.clone(), known.cwd.clone())).unwrap_or_default();
    let name = if inbound.name.is_empty() { inbound.via.sender.clone() } else { inbound.name.clone() };
    let mut record = ThreadRecord { thread, name, at: inbound.sent_at, agent, cwd, session: None };
    let action = match settings {
        Some(settings) => {
            Incoming {
                inbound: &inbound,
                record: &mut record,
                session,
                config: &config,
                settings,
                is_stale,
                adapter,
                channel_state,
                server,
            }
            .action()
            .await
        }
        None => Err(anyhow::anyhow!("this channel is turned off")),
    };
    let mut delivery = Delivery { inbound, record, action };
    server.ask(Some(key), async move |cx| actions::deliver(cx, &mut delivery).await).await.result
}

struct Incoming<'a> {
    inbound: &'a Inbound,
    record: &'a mut ThreadRecord,
    session: Option<Session>,
    config: &'a Arc<Config>,
    settings: ChannelSettings,
    is_stale: bool,
    adapter: Option<&'a dyn Adapter>,
    channel_state: &'a ChannelState,
    server: &'a ServerContext,
}

impl Incoming<'_> {
    /// The one place where a channel's rights are checked against what is asked.
    async fn action(mut self) -> Result<ChatAction> {
        let Inbound { via, kind, text, .. } = self.inbound;
        if *kind == InboundKind::Withdrawal {
            return Ok(ChatAction::Withdraw);
        }
        ensure!(self.settings.hears(&via.sender), "you are no longer heard here");
        let command = ChatCommand::parse(text, via.thread.channel)?;
        ensure!(!self.is_stale || command == ChatCommand::Stop, message_text::BROKEN_SETTINGS);
        ensure!(*kind != InboundKind::Press || command.answers_a_request(), "that button does nothing");
        ensure!(
            !command.answers_a_request() || self.settings.lets_approve(&via.sender),
            "you may give tasks here, but not answer requests. `pilothouse channel allow {} {} --approve` lets you",
            via.thread.channel,
            via.sender
        );
        Ok(match command {
            ChatCommand::Prompt(text) => self.task(text).await?,
            ChatCommand::New(Some(text)) => {
                self.session = None;
                self.task(text).await?
            }
            ChatCommand::New(None) => {
                ChatAction::Afresh("Your next message begins a new session.".to_owned())
            }
            ChatCommand::Agent(wanted) => self.choose_agent(wanted).await?,
            ChatCommand::Cwd(wanted) => self.choose_folder(wanted).await?,
            ChatCommand::Reset => {
                (self.record.agent, self.record.cwd) = (None, None);
                ChatAction::Reset
            }
            ChatCommand::Resume => self.resume().await?,
            ChatCommand::Approve(wanted) => self.answer(wanted, Answer::Allow).await?,
            ChatCommand::Deny(wanted, message) => self.answer(wanted, Answer::Deny { message }).await?,
            ChatCommand::Answer(wanted, text) => self.answer(wanted, Answer::Replies(vec![text])).await?,
            ChatCommand::Status => ChatAction::Status,
            ChatCommand::Stop => ChatAction::Stop,
            ChatCommand::Help => ChatAction::Say(commands::help(via.thread.channel)),
        })
    }

    async fn check_reach(&self, session: SessionId) -> Result<()> {
        reach::check(session, &self.settings.roots, self.server).await
    }

    /// Resumes the thread's own session if that was cut short, and otherwise the latest former one that was.
    async fn resume(&self) -> Result<ChatAction> {
        let all = self.server.reader.read(|db| db.all_sessions()).await?;
        let thread = &self.inbound.via.thread;
        let cut = all
            .iter()
            .filter(|session| session.listens_to(thread) && session.state.holds_queue())
            .max_by_key(|session| (session.chat.is_some(), session.active_at));
        let id = cut.or(self.session.as_ref()).context("there is nothing to carry on with")?.id;
        self.check_reach(id).await.map(|()| ChatAction::Resume(id))
    }

    /// Without an id, only the loop knows which request the thread was shown, so all are checked.
    async fn answer(&self, wanted: Option<ApprovalId>, answer: Answer) -> Result<ChatAction> {
        let waiting = self.server.reader.read(|db| db.all_approvals()).await?;
        let mut checked = HashMap::new();
        for approval in waiting.into_iter().filter(|approval| wanted.is_none_or(|id| id == approval.id)) {
            let verdict =
                if answer == Answer::Allow && lock(&self.channel_state.unshown).contains(&approval.id) {
                    Err(anyhow::anyhow!("a part of it could not be delivered here"))
                } else {
                    reach::check_answer(&answer, approval.session, &self.settings.roots, self.server).await
                };
            checked.insert(approval.id, verdict);
        }
        Ok(ChatAction::Answer { wanted, answer, checked })
    }

    async fn confined(&self, folder: PathBuf) -> Result<Place> {
        let roots = self.settings.roots.clone();
        spawn_blocking(move || reach::confine(&folder, &roots)).await?
    }

    fn folder(&self) -> PathBuf {
        self.record.cwd.as_ref().unwrap_or(&self.settings.roots[0]).clone()
    }

    fn agents(&self) -> Vec<String> {
        let own = || {
            self.config
                .registry
                .iter()
                .filter(|agent| agent.is_gated() && !agent.scripted)
                .map(|agent| agent.name.clone())
                .collect()
        };
        let mut all: Vec<_> = self.settings.agents.clone().unwrap_or_else(own);
        all.extend(self.settings.agent.clone().filter(|agent| !all.contains(agent)));
        all
    }

    /// The names of the channel's agents that are installed.
    async fn choices(&self) -> Result<String> {
        let agents = self.agents();
        let config = self.config.clone();
        let paths = self.server.paths.clone();
        Ok(spawn_blocking(move || list_installed(agents, &config, &paths, Environment::current())).await?)
    }

    async fn choose_agent(&mut self, wanted: Option<String>) -> Result<ChatAction> {
        let choices = self.choices().await?;
        let Some(wanted) = wanted else {
            let next = self
                .record
                .agent
                .as_ref()
                .or(self.settings.agent.as_ref())
                .map_or("the first that is installed", String::as_str);
            return Ok(ChatAction::Say(format!("A new session gets {next}. You can choose: {choices}")));
        };
        let agent = self.agents().into_iter().find(|agent| agent.eq_ignore_ascii_case(&wanted));
        let agent =
            agent.with_context(|| format!("that is no agent of this channel. You can choose: {choices}"))?;
        let entry = self.open(Some(agent.clone())).await?.entry;
        spawn_blocking(move || check_installed(&entry, &Arc::new(Environment::current()))).await??;
        Ok(ChatAction::Afresh(format!(
            "Your next message begins a session with {}.",
            self.record.agent.insert(agent)
        )))
    }

    async fn choose_folder(&mut self, wanted: Option<String>) -> Result<ChatAction> {
        let Some(wanted) = wanted else {
            let roots =
                Vec::from_iter(self.settings.roots.iter().map(|root| root.display().to_string())).join(", ");
            return Ok(ChatAction::Say(format!(
                "A new session works in {}. You can choose a folder within: {roots}",
                self.folder().display()
            )));
        };
        let place = self
            .confined(self.folder().join(expand_home(wanted.as_ref(), std::env::home_dir().as_deref())))
            .await?;
        Ok(ChatAction::Afresh(format!(
            "Your next message begins a session in {}.",
            self.record.cwd.insert(place.cwd).display()
        )))
    }

    async fn open(&self, agent: Option<String>) -> Result<ResolvedSession> {
        let config = self.config;
        let ServerContext { paths, reader, .. } = self.server;
        let place = self.confined(self.folder()).await?;
        let profile =
            agent.filter(|agent| self.agents().contains(agent)).or_else(|| self.settings.agent.clone());
        // Naming a level makes it an error if no sandbox can be had.
        let sandbox = Some(SandboxLevel::Workspace);
        let approvals = Some(self.settings.approvals);
        let command = NewSession { profile, cwd: place.cwd, sandbox, approvals, ..NewSession::default() };
        let mut warnings = Vec::new();
        let mut opening =
            opening::decide(command, config, &Arc::new(Environment::current()), paths, reader, &mut warnings)
                .await?;
        if opening.entry.settings.sandbox.or(config.sandbox) == Some(SandboxLevel::ReadOnly) {
            opening.sandbox = SandboxLevel::ReadOnly;
        }
        Ok(opening)
    }

    async fn task(&mut self, mut text: String) -> Result<ChatAction> {
        let files = &self.inbound.files;
        ensure!(!text.is_empty() || !files.is_empty(), "there is no text or file in that message");
        ensure!(files.len() <= limits::CHAT_FILES, "a message has at most {} files", limits::CHAT_FILES);
        let (to, workspace) = match &self.session {
            Some(session) => {
                self.check_reach(session.id).await?;
                (Recipient::Existing(session.id), session.workspace.clone())
            }
            None => {
                let opening = self.open(self.record.agent.clone()).await?;
                let workspace = opening.place.workspace.clone();
                (Recipient::New(Box::new(opening)), workspace)
            }
        };
        if let Some(quote) = &self.inbound.quote {
            text += "\n\nThis is a reply to:";
            text.extend(quote.lines().map(|line| format!("\n> {line}")));
        }
        let Attachments { images, saved } = Attachments::take(files, self.adapter, &workspace).await?;
        text.extend(saved.iter().map(|path| format!("\n\nAttached: {}", path.display())));
        Ok(ChatAction::Task {
            to,
            text: if text.is_empty() { "See the image.".to_owned() } else { text.trim().to_owned() },
            images,
        })
    }
}

fn check_installed(entry: &ProfileEntry, shell: &Arc<Environment>) -> Result<()> {
    Profile { spec: entry.spec(SandboxLevel::Workspace), shell: shell.clone() }.program().map(drop)
}

fn list_installed(mut agents: Vec<String>, config: &Config, paths: &Paths, shell: Environment) -> String {
    let shell = Arc::new(shell);
    agents
        .retain(|name| config.profile(paths, name).and_then(|entry| check_installed(&entry, &shell)).is_ok());
    if agents.is_empty() {
        "nothing, since no agent of this channel is installed".to_owned()
    } else {
        agents.join(", ")
    }
}

#[test]
fn only_agents_that_are_installed_are_offered() {
    let home = tempfile::tempdir().unwrap();
    let paths = Paths::under(home.path());
    let shell = Environment([("PATH".to_owned(), home.path().display().to_string())].into());
    let offered = |agents: [&str; 2]| {
        list_installed(
            agents.map(str::to_owned).into(),
            &Config::load(&paths).unwrap(),
            &paths,
            shell.clone(),
        )
    };
    assert_eq!(offered(["claude", "script"]), "script");
    assert!(offered(["claude", "no-such-profile"]).starts_with("nothing"));
}
