//! The daemon's one loop: it takes a call or a piece of news, lets the areas act on it, and commits.

use std::{collections::HashSet, sync::Arc, time::Instant};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use tokio::sync::watch;

use super::{
    approvals,
    context::{Area, Call, Context, Handled, LaterReply, Notification, Wait},
    network, panes,
    panes::Panes,
    replies::Responder,
    runner::{News, machine::Input},
    tasks, teams,
};
use crate::{
    model::{Alert, AlertKind, SessionId},
    protocol::{Reply, Topic, Update},
    session_host::Found,
};

pub struct Supervisor {
    cx: Context,
    /// Calls that are handled again once their wait is over.
    parked: Vec<(Wait, Call)>,
    /// Replies that go out at the end of this step, so that a client who asks again at once finds its task running.
    replies: Vec<(Responder, LaterReply)>,
    /// The sessions whose hosts have yet to answer this daemon.
    unheard: HashSet<SessionId>,
}

impl Supervisor {
    pub fn new(cx: Context) -> Self {
        Self { cx, parked: Vec::new(), replies: Vec::new(), unheard: HashSet::new() }
    }

    /// The one place where the loop takes up what others have read.
    fn refresh_settings(&mut self) {
        let before = std::mem::replace(&mut self.cx.settings, self.cx.server.settings.latest());
        if !Arc::ptr_eq(&before.rules, &self.cx.settings.rules) {
            self.cx.journal.push(Topic::Board, Update::RulesChanged);
            self.cx.notify(Notification::PolicyChanged);
        }
    }

    pub async fn handle(&mut self, mut call: Call) {
        self.refresh_settings();
        let cx = &mut self.cx;
        let earlier =
            call.responder.as_ref().and_then(|responder| cx.journal.earlier_reply(responder.key.as_ref()?));
        cx.remarks.clear();
        let handled = match earlier {
            Some(reply) => Ok(Handled::Delegated(Box::new(|responder, journal| {
                journal.then(|_| responder.send(Ok(reply)))
            }))),
            None => tracing::Instrument::instrument(call.handler.handle(cx), call.span.clone()).await,
        };
        let _span = call.span.clone().entered();
        cx.deliver();
        cx.should_schedule |= !matches!(handled, Ok(Handled::Delegated(_)));
        match (handled, call.responder) {
            (Ok(Handled::Wait(wait)), responder) => self.parked.push((wait, Call { responder, ..call })),
            (Ok(Handled::Job(job)), responder) => job.start(cx, responder),
            (Ok(Handled::Delegated(answer)), Some(responder)) => answer(responder, &mut cx.journal),
            (Ok(Handled::Later(reply)), Some(responder)) => self.replies.push((responder, reply)),
            (Ok(Handled::Reply(mut reply)), Some(responder)) => {
                if let Reply::Done(sentence) = &mut reply {
                    *sentence = std::mem::take(sentence).text(&cx.remarks);
                }
                self.replies.push((responder, Box::new(|_| Ok(reply))));
            }
            (Err(error), Some(responder)) => cx.journal.reply(responder, Err(error)),
            (Err(error), None) => tracing::warn!(%error, "work in the background has failed"),
            (Ok(_), None) => {}
        }
    }

    /// Takes over the agents and panes of earlier daemons, and leaves the hosts that nothing is stored about.
    pub fn adopt(&mut self, hosts: &mut Vec<Found>, all_adopted: &watch::Receiver<bool>) -> Result<()> {
        let cx = &mut self.cx;
        for id in cx.runs.sessions() {
            let launch = cx.plan_launch(id).map_err(|problem| anyhow!(problem.detail))?;
            cx.runs.resume(launch, hosts, all_adopted.clone(), &mut cx.journal);
            self.unheard.extend(cx.is_held(id).then_some(id));
            cx.step(id, Input::Noted(Vec::new()));
        }
        cx.with(|panes: &mut Panes, cx| panes.adopt(hosts, cx));
        Ok(())
    }

    pub fn has_heard_all_hosts(&self) -> bool {
        self.unheard.is_empty()
    }

    pub fn has_jobs(&self) -> bool {
        self.cx.has_jobs()
    }

    pub fn hear(&mut self, id: SessionId, news: News) {
        let _span = tracing::info_span!("session", %id).entered();
        self.refresh_settings();
        if !matches!(news, News::Network(..)) {
            self.unheard.remove(&id);
        }
        self.take(id, news);
    }

    fn take(&mut self, id: SessionId, news: News) {
        let cx = &mut self.cx;
        let log = |error: anyhow::Error| tracing::error!("{error:#}");
        // A shell in the session's sandbox needs no agent.
        if let News::Network(source, news) = news {
            network::hear(cx, id, source, news).unwrap_or_else(log);
            return cx.deliver();
        }
        let Some(run) = cx.runs.get_mut(id) else { return };
        match news {
            News::Network(..) => {}
            News::Step(progress, all) => {
                run.advance(progress);
                if let Some(link) = run.link().filter(|_| progress.is_awaited).cloned() {
                    cx.journal.then(move |_| link.commit(progress.step));
                }
                return all.into_iter().for_each(|news| self.take(id, news));
            }
            News::Started(facts) => {
                (run.referred, run.session_host) = (facts.referred, facts.session_host);
                cx.change_session(id, |session| session.fully_gated = facts.fully_gated);
            }
            News::Adopted { session_host, shell } => {
                run.session_host = session_host;
                cx.sessions.recover_shell(id, shell);
            }
            News::Resumed(asks) => {
                (run.is_being_adopted, cx.should_schedule) = (false, true);
                approvals::resume(cx, id, asks).unwrap_or_else(log);
            }
            News::Assessed(ask, assessed) => drop(run.assessed.insert(ask, assessed)),
            News::AboutToRun { call, action, assessed, reply } => {
                let reason = approvals::veto(cx, id, call, action, assessed);
                cx.journal.then(move |_| drop(reply.send(reason)));
            }
            News::Sandbox(news) => approvals::hear_sandbox(cx, id, news).unwrap_or_else(log),
            News::Tool { call, wanted, reply } => teams::call_tool(cx, id, call, wanted, reply),
            News::Lost => {
                cx.vacate(
                    id,
                    tasks::cut_by_daemon("The daemon could not take the agent over after a restart."),
                );
                return self.take(id, News::Exited(None));
            }
            News::Exited(problem) => {
                run.interface_state = None;
                if run.is_attended {
                    panes::handed_back(cx, id, problem.as_ref());
                }
                cx.step(id, Input::Exited(problem));
            }
            News::Heard(reports) => cx.step(id, Input::Heard(reports)),
            News::Noted(reports) => cx.step(id, Input::Noted(reports)),
        }
        cx.deliver();
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.cx.runs.iter().flat_map(|(_, run)| [run.machine.deadline(), run.time_limit()]).flatten().min()
    }

    pub fn reach_deadline(&mut self) {
        for id in self.cx.runs.sessions() {
            self.cx.step(id, Input::Clock);
            tasks::end_overtime(&mut self.cx, id);
        }
    }

    /// The next thing that is due by the wall clock.
    pub fn alarm(&self) -> Option<Timestamp> {
        let times = self.cx.areas().filter_map(Area::alarm).chain(self.cx.queue.next_timer());
        times.min().filter(|_| !self.cx.is_closing)
    }

    /// Ends a step: takes up the calls that have waited, starts what may start, and commits.
    pub async fn settle(&mut self) {
        if !self.cx.is_closing {
            self.cx.deliver();
            self.cx.notify(Notification::Tick(Timestamp::now()));
        }
        loop {
            self.cx.deliver();
            let is_over = |(wait, _): &(Wait, Call)| match *wait {
                Wait::Exit(id) => !self.cx.runs.has(id),
                Wait::Job(id) => !self.cx.is_held(id),
                Wait::Landing(id) => !self.cx.sessions.get(id).is_ok_and(|one| one.work.entry.is_some()),
            };
            if let Some(ready) = self.parked.iter().position(is_over) {
                let (_, call) = self.parked.remove(ready);
                self.handle(call).await;
            } else if std::mem::take(&mut self.cx.should_schedule) && !self.cx.is_closing {
                self.cx.begin_scheduling();
            } else {
                break;
            }
        }
        for (responder, reply) in self.replies.drain(..) {
            let reply = reply(&self.cx);
            self.cx.journal.reply(responder, reply);
        }
        self.cx.flush().await;
    }

    pub fn begin_closing(&mut self) {
        self.cx.is_closing = true;
        for id in self.cx.runs.sessions() {
            self.cx.vacate(id, tasks::cut_by_daemon("The daemon was stopped during this turn."));
        }
    }

    pub fn is_closing(&self) -> bool {
        self.cx.is_closing
    }

    pub fn has_closed(&self) -> bool {
        self.cx.is_closing && self.cx.runs.iter().next().is_none()
    }

    pub async fn committed(&mut self) -> Result<()> {
        self.cx.read(|_| Ok(())).await
    }

    /// `done` says what a repair of the database has done.
    pub fn repaired(&mut self, done: String) {
        tracing::warn!("{done}");
        self.cx.sessions.save_all(&mut self.cx.journal);
        self.cx.runs.forget_what_is_stored();
        self.cx.raise(Alert {
            kind: AlertKind::Failed,
            session: None,
            pane: None,
            name: "Pilothouse".to_owned(),
            text: done,
        });
    }
}
