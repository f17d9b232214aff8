//! Decides on the connections that session hosts hold, and keeps the list of each session's ports.

pub mod sources;

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::{
    approvals::connections,
    context::{Area, Context, Handled, Job, Notification},
    runner::{NetworkSource, machine::Input},
    sessions,
    user_git::project_git,
};
use crate::{
    model::{
        Actor, Answer, Connection, Decider, Destination, Effect, Environment, EventBody, Expected,
        NetworkMode, Pattern, Port, Rule, Scope, SessionId, limits,
    },
    policy,
    protocol::{Topic, Update},
    session_host::{
        HostName,
        protocol::{ConnectionRequest, NetworkNews, Verdict},
    },
};

/// So many automatic decisions of a session are remembered, so that each is logged once.
const LOGGED: usize = 1024;
const FIRST_CARD: &str = "A session has a network of its own, and asks before it reaches a new place. \
    Allowing holds for the session.";
const OPTIONAL: &str = "the agent can do without it, and no rule allows it";
const DENIED: &str =
    "the user has denied it. Do not try another way there; go on without it, and say what was left undone.";

#[derive(Default)]
pub struct Networks(HashMap<SessionId, Network>);

#[derive(Default)]
struct Network {
    held: Vec<Held>,
    ports: BTreeMap<HostName, Vec<Port>>,
    /// A person's answers, kept until the next task. A program that tries again would otherwise ask again at once.
    answers: HashMap<Destination, Verdict>,
    logged: HashSet<(Destination, bool)>,
    is_reading_sources: bool,
    has_asked: bool,
}

struct Held {
    source: NetworkSource,
    id: u64,
    request: ConnectionRequest,
}

impl Held {
    fn destination(&self) -> &Destination {
        &self.request.connection.destination
    }

    /// Passes the verdict to the session host, once the decision is stored.
    fn release(self, verdict: Verdict, id: SessionId, cx: &mut Context) {
        let ConnectionRequest { is_optional, can_be_told, .. } = self.request;
        if let Verdict::Refuse(reason) = &verdict
            && !(is_optional || can_be_told || self.source.pane.is_some())
        {
            sessions::tell_later(
                cx,
                id,
                format!("The connection to {} was refused: {reason}", self.destination()),
            );
        }
        cx.journal.then(move |_| self.source.link.decide(self.id, verdict));
    }
}

/// No news means that the host has gone.
pub fn hear(cx: &mut Context, id: SessionId, source: NetworkSource, news: Option<NetworkNews>) -> Result<()> {
    if cx.sessions.get(id).is_err() {
        return Ok(());
    }
    cx.with(|networks: &mut Networks, cx| {
        let own = networks.0.entry(id).or_default();
        let is_it = |held: &Held, number: u64| held.source.host == source.host && held.id == number;
        match news {
            Some(NetworkNews::Wants(number, _)) if own.held.iter().any(|held| is_it(held, number)) => {}
            Some(NetworkNews::Wants(number, request)) => {
                own.decide(Held { source, id: number, request }, id, cx)?
            }
            // The card stays, since the program will be run again.
            Some(NetworkNews::GaveUp(number)) => own.held.retain(|held| !is_it(held, number)),
            Some(NetworkNews::Ports(ports)) => own.set_ports(&source.host, ports, id, cx),
            Some(NetworkNews::Notice(text)) if cx.sessions.is_new_warning(id, &text) => {
                cx.record(id, Actor::Pilothouse, EventBody::warning(text))
            }
            Some(NetworkNews::Notice(_)) => {}
            None => {
                own.held.retain(|held| held.source.host != source.host);
                own.set_ports(&source.host, Vec::new(), id, cx);
                own.withdraw_unwanted(id, cx)?;
            }
        }
        own.show_waiting(id, cx);
        Ok(())
    })
}

impl Network {
    fn decide(&mut self, held: Held, id: SessionId, cx: &mut Context) -> Result<()> {
        self.read_sources(id, cx)?;
        if self.is_reading_sources {
            self.held.push(held);
            return Ok(());
        }
        let (connection, place) = (describe(&held, id, cx)?, held.destination().clone());
        let refusal = |reason: String| Answer::Deny { message: Some(reason) };
        let cards = Vec::from_iter(connections::asked(cx, id));
        let (answer, decider) = match connections::weigh(cx, cx.sessions.get(id)?, &connection) {
            policy::Verdict::Allow(decider) => (Answer::Allow, decider),
            policy::Verdict::Deny(decider, reason) => (refusal(reason), decider),
            _ if let Some(verdict) = self.answers.get(&place) => {
                held.release(verdict.clone(), id, cx);
                return Ok(());
            }
            // An unknown process may belong to a running command, and then the connection is not optional.
            _ if held.request.is_optional
                && (connection.program.is_some() || connection.command.is_none()) =>
            {
                (refusal(OPTIONAL.to_owned()), Decider::Pilothouse)
            }
            _ if cards.contains(&&place) => {
                self.held.push(held);
                return Ok(());
            }
            _ if cards.len() >= limits::NETWORK_CARDS => (
                refusal(format!("{} other places wait for the user already", cards.len())),
                Decider::Pilothouse,
            ),
            policy::Verdict::Ask { concerns, always } => {
                let caution = (!std::mem::replace(&mut self.has_asked, true)).then(|| FIRST_CARD.to_owned());
                self.held.push(held);
                return connections::ask(cx, id, connection, (concerns, always), caution);
            }
        };
        if self.logged.len() >= LOGGED {
            self.logged.clear();
        }
        if self.logged.insert((place, answer == Answer::Allow)) {
            connections::record(cx, id, connection, &answer, decider)?;
        }
        held.release(answer.words().map_or(Verdict::Allow, Verdict::Refuse), id, cx);
        Ok(())
    }

    fn take_answer(
        &mut self,
        place: &Destination,
        answer: &Answer,
        decider: &Decider,
        id: SessionId,
        cx: &mut Context,
    ) -> Result<()> {
        let verdict = match answer {
            Answer::Deny { message: Some(words) } if decider.is_a_person() => {
                Verdict::Refuse(format!("the user has denied it, and says: {words}"))
            }
            Answer::Deny { message } => Verdict::Refuse(message.as_deref().unwrap_or(DENIED).to_owned()),
            _ => Verdict::Allow,
        };
        self.logged.insert((place.clone(), verdict == Verdict::Allow));
        if decider.is_a_person() {
            self.answers.insert(place.clone(), verdict.clone());
            if verdict == Verdict::Allow {
                allow_for_session(place, id, cx)?;
            }
        }
        let waiting = Vec::from_iter(self.held.extract_if(.., |held| held.destination() == place));
        if waiting.is_empty() && verdict == Verdict::Allow {
            sessions::tell_later(
                cx,
                id,
                format!("Connections to {place} are allowed now. What has timed out can be tried again."),
            );
        }
        waiting.into_iter().for_each(|held| held.release(verdict.clone(), id, cx));
        self.show_waiting(id, cx);
        Ok(())
    }

    /// Begins to read the package sources in the project's lock files, unless the session has them already.
    fn read_sources(&mut self, id: SessionId, cx: &mut Context) -> Result<()> {
        let session = cx.sessions.get(id)?;
        if session.sources.is_some() || self.is_reading_sources {
            return Ok(());
        } else if session.network() != NetworkMode::Ask {
            // They are not read after a later change of mode either, since the last commit may be the agent's
            // by then.
            cx.change_session(id, |session| session.sources = Some(Vec::new()));
            return Ok(());
        }
        self.is_reading_sources = true;
        let project = session.origin().to_owned();
        let config = cx.settings.config.clone();
        let shell = cx.sessions.shell(id);
        let read = move || {
            let git = project_git(&shell.unwrap_or_else(|| Environment::current().into()), &project)?;
            sources::read(&git.confined_to(&project), &config.containment.lock_files)
        };
        let then = move |found: Result<_>, cx: &mut Context| {
            let found =
                found.inspect_err(|error| tracing::info!(session = %id, "no lock file was read: {error:#}"));
            cx.change_session(id, |session| session.sources = Some(found.unwrap_or_default()));
            cx.with(|networks: &mut Networks, cx| {
                let Some(own) = networks.0.get_mut(&id) else { return Ok(Handled::done("")) };
                own.is_reading_sources = false;
                std::mem::take(&mut own.held).into_iter().try_for_each(|held| own.decide(held, id, cx))?;
                own.show_waiting(id, cx);
                Ok(Handled::done(""))
            })
        };
        Job::new(Vec::new(), read, then).start(cx, None);
        Ok(())
    }

    fn set_ports(&mut self, host: &HostName, ports: Vec<Port>, id: SessionId, cx: &mut Context) {
        self.ports.insert(host.clone(), ports);
        self.ports.retain(|_, ports| !ports.is_empty());
        let mut all = Vec::from_iter(self.ports.values().flatten().copied());
        all.sort();
        cx.change_session(id, |session| session.ports = all);
    }

    fn withdraw_unwanted(&self, id: SessionId, cx: &mut Context) -> Result<()> {
        connections::withdraw(cx, id, &Vec::from_iter(self.held.iter().map(Held::destination)))
    }

    fn show_waiting(&self, id: SessionId, cx: &mut Context) {
        let waits = !self.is_reading_sources && self.held.iter().any(|held| held.source.pane.is_none());
        if cx.runs.get(id).is_some_and(|run| run.awaits_connection != waits)
            && let Some(run) = cx.runs.get_mut(id)
        {
            run.awaits_connection = waits;
            cx.step(id, Input::Noted(Vec::new()));
        }
    }
}

/// Adds what the session host cannot know.
fn describe(held: &Held, id: SessionId, cx: &Context) -> Result<Connection> {
    let (wanted, place) = (&held.request.connection, held.destination());
    let run = cx.runs.get(id).filter(|_| held.source.pane.is_none());
    let is_of_action = run.is_some_and(|run| run.hosts.iter().any(|(_, host)| host.allows(place)));
    let is_locked = cx.sessions.get(id)?.sources.iter().flatten().any(|source| source == place);
    let doings = Vec::from_iter(run.into_iter().flat_map(|run| run.doings.values()).cloned());
    let command = match held.source.pane {
        Some(pane) => Some(format!("the pane {pane}")),
        None => (!doings.is_empty()).then(|| doings.join("; ")),
    };
    Ok(Connection {
        expected: wanted
            .expected
            .or(is_locked.then_some(Expected::Locked))
            .or(is_of_action.then_some(Expected::Action)),
        command,
        ..wanted.clone()
    })
}

/// Adds a rule for the session, unless one that was saved with the answer covers the place.
fn allow_for_session(place: &Destination, id: SessionId, cx: &mut Context) -> Result<()> {
    let session = cx.sessions.get(id)?;
    let rule = Rule { effect: Effect::Allow, pattern: Pattern::Net(place.into()), scope: Scope::Session(id) };
    let is_covered =
        matches!(connections::weigh(cx, session, &Connection::to(place.clone())), policy::Verdict::Allow(_));
    if !is_covered && !session.rules.contains(&rule) {
        cx.change_session(id, |session| session.rules.push(rule));
        cx.journal.push(Topic::Board, Update::RulesChanged);
    }
    Ok(())
}

impl Area for Networks {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match *notification {
            Notification::TaskStarted(id) => {
                let own = self.0.entry(id).or_default();
                own.answers.clear();
                own.logged.clear();
                own.read_sources(id, cx)?;
            }
            Notification::ConnectionAnswered { session, ref destination, ref answer, ref decider } => {
                self.0.entry(session).or_default().take_answer(destination, answer, decider, session, cx)?
            }
            // A rule that was just taken away must no longer hold through an answer.
            Notification::PolicyChanged => {
                for own in self.0.values_mut() {
                    own.answers.retain(|_, verdict| *verdict != Verdict::Allow);
                    own.logged.clear();
                }
            }
            Notification::SessionStopped(id) | Notification::SessionArchived(id) => {
                self.0.entry(id).or_default().withdraw_unwanted(id, cx)?
            }
            Notification::SessionRemoved(id) => {
                self.0.remove(&id);
                connections::withdraw(cx, id, &[])?;
            }
            _ => {}
        }
        Ok(())
    }
}
