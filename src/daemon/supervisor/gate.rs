//! Brings each request of an agent to a decision: by the policy, or else by a person.

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::{Handled, Supervisor};
use crate::{
    agent::{AskId, Order},
    daemon::{
        approvals::{self, Asked, Asker},
        assess::Assessed,
        machine::Input,
    },
    model::{
        Action, Actor, AlertKind, Answer, Approval, ApprovalId, CallId, Decider, Effect, EventBody, Pattern,
        Reach, Rule, SessionId, Subject, limits, text,
    },
    policy::{self, Standing, Verdict},
    protocol::{Topic, Update},
};

impl Supervisor {
    fn request(
        &self,
        id: SessionId,
        asker: Asker,
        call: Option<CallId>,
        subject: Subject,
        assessed: Option<Assessed>,
    ) -> Asked {
        let (origin, session) = (self.runs.origin(id), &self.sessions[id]);
        let said = self.runs.get(id).and_then(|run| run.last_said.clone());
        let worst = assessed.as_ref().map(|assessed| assessed.assessment.worst());
        let reason = match (&subject, &worst) {
            (_, Some(worst)) => worst.reason.clone(),
            (Subject::Plan(_), _) => "leaves plan mode to carry this out".to_owned(),
            _ => "needs your answer".to_owned(),
        };
        let cwd = match &subject {
            Subject::Action(Action::Command { cwd: Some(cwd), .. }) => session.cwd.join(cwd),
            _ => session.cwd.clone(),
        };
        let approval = Approval {
            id: ApprovalId::default(),
            session: id,
            task: origin.task,
            call,
            at: Timestamp::now(),
            kind: subject.kind(),
            summary: subject.summary(&session.workspace),
            class: worst.map(|worst| worst.class),
            reason,
            concerns: Vec::new(),
            always: Vec::new(),
            cwd,
            sandboxed: session.sandbox.contains(),
            needs: assessed.as_ref().map(|assessed| assessed.needs.clone()).unwrap_or_default(),
            caution: assessed.as_ref().and_then(|assessed| assessed.caution.clone()),
            said,
            subject,
        };
        Asked { approval, origin, asker, assessed }
    }

    /// Only a deny rule counts here. All else is decided when the agent asks, or by a rule of its own.
    pub(super) fn veto(&mut self, id: SessionId, action: Action, assessed: Assessed) -> Option<String> {
        self.refresh_rules();
        let asked = self.request(id, Asker::Hook, None, Subject::Action(action), Some(assessed));
        let Verdict::Deny(decider, message) = self.weigh(&asked) else { return None };
        matches!(&decider, Decider::Rule { rules } if rules.iter().all(|rule| rule.effect == Effect::Deny))
            .then(|| {
                self.settle_request(asked, Answer::Deny { message: Some(message.clone()) }, decider);
                message
            })
    }

    pub(super) fn admit(&mut self, id: SessionId, ask: AskId, call: Option<CallId>, subject: Subject) {
        let assessed = self.runs.get_mut(id).and_then(|run| run.assessed.remove(&ask));
        let mut asked = self.request(id, Asker::Agent(ask.clone()), call, subject, assessed);
        if serde_json::to_string(&asked.approval.subject).is_ok_and(|whole| whole.len() > limits::RECORD) {
            asked.approval.reason =
                format!("nothing over {} MiB can be reviewed", limits::RECORD / limits::MIB);
            let message = Some(format!("{}. Split it up.", asked.approval.reason));
            return self.settle_request(asked, Answer::Deny { message }, Decider::Pilothouse);
        }
        self.refresh_rules();
        match self.weigh(&asked) {
            Verdict::Allow(decider) => self.settle_request(asked, Answer::Allow, decider),
            Verdict::Deny(decider, message) => {
                self.settle_request(asked, Answer::Deny { message: Some(message) }, decider)
            }
            Verdict::Ask { concerns, always } => {
                asked.approval.explain(concerns, always);
                let news = format!(
                    "{} {}",
                    asked.approval.kind.wish(),
                    text::one_line(&asked.approval.summary, 120)
                );
                let is_first = self.approvals.blocking(id).is_none();
                self.approvals.raise(asked, &mut self.journal);
                if let Some(run) = self.runs.get(id) {
                    run.order(Order::Deferred(ask), &mut self.journal);
                }
                if is_first {
                    self.alert(id, AlertKind::Waiting, news);
                }
            }
        }
    }

    fn weigh(&self, asked: &Asked) -> Verdict {
        let session = &self.sessions[asked.origin.session];
        let Some(assessed) = &asked.assessed else {
            return Verdict::Ask { concerns: asked.approval.concerns.clone(), always: Vec::new() };
        };
        let standing = Standing {
            mode: session.approvals,
            rules: self.rules.of(session),
            prohibitions: &assessed.classifier.prohibitions,
            ground: &assessed.classifier.ground,
        };
        policy::decide(&assessed.assessment, &asked.approval.summary, &standing)
    }

    fn settle_request(&mut self, asked: Asked, answer: Answer, decider: Decider) {
        let Asked { approval, origin, asker, .. } = asked;
        let questions = (asker == Asker::Questions).then(|| approval.subject.clone());
        approvals::record(
            approval,
            origin,
            Some(&answer),
            decider,
            &self.sessions[origin.session],
            &mut self.journal,
        );
        questions.iter().for_each(|asked| self.pass_on_replies(origin.session, asked, &answer));
        if let Asker::Agent(ask) = asker {
            self.step(origin.session, Input::Answered(ask, answer));
        }
    }

    /// Takes in what was edited by hand.
    pub(super) fn refresh_rules(&mut self) {
        if self.rules.refresh() {
            self.journal.push(Topic::Board, Update::RulesChanged);
            self.reconsider();
        }
    }

    /// Holds all that waits against the modes and rules as they are now. Says how many that settled.
    pub(super) fn reconsider(&mut self) -> String {
        if self.rules.refresh() {
            self.journal.push(Topic::Board, Update::RulesChanged);
        }
        let mut settled = 0;
        for id in self.approvals.iter().map(|approval| approval.id).collect::<Vec<_>>() {
            let (answer, decider) = match self.approvals.get(id).map(|asked| self.weigh(asked)) {
                Ok(Verdict::Allow(decider)) => (Answer::Allow, decider),
                Ok(Verdict::Deny(decider, message)) => (Answer::Deny { message: Some(message) }, decider),
                Ok(Verdict::Ask { concerns, always }) => {
                    self.approvals
                        .change(id, &mut self.journal, |approval| approval.explain(concerns, always));
                    continue;
                }
                Err(_) => continue,
            };
            if let Ok(asked) = self.approvals.take(id, &answer) {
                self.settle_request(asked, answer, decider);
                settled += 1;
            }
        }
        if settled == 0 {
            String::new()
        } else {
            format!(". That settled {}", text::plural(settled, "waiting request"))
        }
    }

    pub(super) fn answer(&mut self, id: ApprovalId, answer: &Answer, decider: &Decider) -> Result<Handled> {
        let Asked { approval, asker, .. } = self.approvals.get(id)?;
        let (session, mounts) = (approval.session, Vec::from_iter(approval.mounts().cloned()));
        match (asker.clone(), answer) {
            (Asker::Review(held), Answer::Allow | Answer::Deny { .. }) => {
                self.conclude_review(session, &held, *answer == Answer::Allow)?;
                let answered = self.answer_as(decider.clone(), id, answer)?;
                self.renew_review(session);
                return Ok(Handled::done(answered));
            }
            (_, Answer::Mount { .. }) | (Asker::Mount, Answer::Allow) => {
                ensure!(!mounts.is_empty(), "{id} names no path that the sandbox could show");
                let shown = self.mount(session, &mounts, *answer == Answer::Mount { for_good: true })?;
                return Ok(Handled::done(format!(
                    "{}. {shown}",
                    self.answer_as(decider.clone(), id, &Answer::Allow)?
                )));
            }
            _ => {}
        }
        let approval = &self.approvals.get(id)?.approval;
        let (profile, grants): (_, Vec<_>) = (
            self.sessions[approval.session].profile.clone(),
            approval.grants().map(|offer| offer.name.clone()).collect(),
        );
        if *answer != Answer::Grant {
            return self.answer_as(decider.clone(), id, answer).map(Handled::done);
        }
        ensure!(!grants.is_empty(), "no grant would help {id}; it can be run outside once");
        self.config.add_to_profile(&self.paths, &profile, "grants", &grants)?;
        let granted = format!(
            "The profile {profile} has the grant {} from each session's next task on",
            grants.join(" and ")
        );
        self.record_event(approval.session, Actor::Operator, None, EventBody::info(format!("{granted}.")));
        self.renew_profile(&profile);
        self.journal.push(Topic::Board, Update::ProfilesChanged);
        Ok(Handled::done(format!("{}. {granted}", self.answer_as(Decider::Operator, id, answer)?)))
    }

    pub(super) fn answer_as(&mut self, decider: Decider, id: ApprovalId, answer: &Answer) -> Result<String> {
        let asked = self.approvals.take(id, answer)?;
        let sentence =
            format!("{id} of {}: {}", self.sessions[asked.origin.session].name, answer.resolution());
        self.settle_request(asked, answer.clone(), decider);
        Ok(sentence)
    }

    /// Without `patterns`, saves those that the approval offers.
    pub(super) fn always(&mut self, id: ApprovalId, patterns: &[Pattern], reach: Reach) -> Result<Handled> {
        let Asked { approval, assessed, .. } = self.approvals.get(id)?;
        ensure!(assessed.is_some(), "{id} is a {}, which no rule answers", approval.kind);
        let patterns = if patterns.is_empty() { &approval.always } else { patterns };
        ensure!(!patterns.is_empty(), "no rule can allow {id}: {}. It can be allowed once", approval.reason);
        let scope = reach.from(&self.sessions[approval.session]);
        let rule = |pattern: &Pattern| Rule {
            effect: Effect::Allow,
            pattern: pattern.clone(),
            scope: scope.clone(),
        };
        let rules: Vec<_> = patterns.iter().map(rule).collect();
        self.rules.change(&rules, &[], &mut self.sessions, &mut self.journal)?;

        let would_pass = matches!(self.weigh(self.approvals.get(id)?), Verdict::Allow(_));
        let answered = self.answer_as(Decider::Operator, id, &Answer::Allow)?;
        let saved: Vec<_> = rules.iter().map(|rule| format!("`{}`", rule.pattern)).collect();
        let gap = if would_pass { "" } else { ", which does not cover all of this, so it will ask again" };
        Ok(Handled::done(format!(
            "{answered}. Saved {} {scope}{gap}{}",
            saved.join(" and "),
            self.reconsider()
        )))
    }
}
