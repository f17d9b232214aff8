//! Sets budgets, and pauses the work that has used one up.

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::{Handled, Supervisor};
use crate::{
    daemon::{budgets::scopes, runs::Renewal},
    model::{
        Actor, AlertKind, Allowance, Budget, BudgetScope, EventBody, Problem, Reason, SessionId,
        SessionState, Task, Usage, Zone,
    },
    protocol::{BudgetOp, BudgetRef, NamedBudget, Reply},
};

const NO_COST: &str = "This agent reports no cost, so only a budget in tokens can pause it.";

impl Supervisor {
    pub(super) async fn on_budget(&mut self, op: &BudgetOp) -> Result<Handled> {
        let (BudgetOp::Set(wanted, _) | BudgetOp::Remove(wanted)) = op else {
            let named =
                |budget: &Budget| NamedBudget { name: self.name_of(budget.scope), budget: budget.clone() };
            return Ok(Handled::Reply(Reply::Budgets(self.current_budgets().map(named).collect())));
        };
        let scope = match wanted {
            BudgetRef::Session(session) => BudgetScope::Session(self.sessions.find(session)?),
            BudgetRef::Team(team) => BudgetScope::Team(self.teams.find(team)?.id),
            BudgetRef::Day(_) => BudgetScope::Day,
        };
        let title = self.title_of(scope);
        let sentence = if let BudgetOp::Set(_, wish) = op {
            let old = self.budgets.get(scope).map(|old| old.allowance).unwrap_or_default();
            let allowance = Allowance {
                max_cost_usd: wish.max_cost_usd.or(old.max_cost_usd),
                max_tokens: wish.max_tokens.or(old.max_tokens),
            };
            let mut budget = self.new_budget(scope, allowance);
            if let BudgetRef::Day(zone) = wanted {
                let (start, end) = zone.day_around(Timestamp::now())?;
                budget.spent = self.journal.read(move |db| db.spent_since(start)).await?;
                (budget.zone, budget.resets_at) = (zone.clone(), Some(end));
            }
            let is_used_up = budget.is_used_up(0);
            budget.reached = is_used_up && self.budgets.get(scope).is_some_and(|old| old.reached);
            let effect = if is_used_up { ". That is all of it, so its work is paused" } else { "" };
            let sentence =
                format!("{title} is {}; used so far: {}{effect}", allowance.describe(), budget.used());
            self.budgets.save(budget, &mut self.journal);
            sentence
        } else {
            ensure!(
                self.budgets.remove(scope, &mut self.journal),
                "there is no such budget; `pilothouse budget list` shows them"
            );
            format!("{title} is removed")
        };
        // An agent that keeps to a budget by itself has been told the old one.
        for id in self.running().into_iter().filter(|id| scopes(&self.sessions[*id]).any(|own| own == scope))
        {
            self.runs.renew(id, Renewal::Wanted);
        }
        Ok(Handled::done(sentence))
    }

    /// Without those of archived sessions.
    pub(super) fn current_budgets(&self) -> impl Iterator<Item = &Budget> {
        self.budgets
            .iter()
            .filter(|budget| !matches!(budget.scope, BudgetScope::Session(id) if self.sessions[id].archived))
    }

    /// For a new session or team.
    pub(super) fn allow(&mut self, scope: BudgetScope, allowance: Allowance) {
        if allowance.is_set() {
            self.budgets.save(self.new_budget(scope, allowance), &mut self.journal);
        }
    }

    fn new_budget(&self, scope: BudgetScope, allowance: Allowance) -> Budget {
        let mut spent = Usage::default();
        for session in self.sessions.iter().filter(|session| scopes(session).any(|own| own == scope)) {
            spent.add(Usage { context_used: None, context_size: None, ..session.usage });
        }
        Budget { scope, allowance, spent, reached: false, zone: Zone::default(), resets_at: None }
    }

    fn name_of(&self, scope: BudgetScope) -> Option<String> {
        match scope {
            BudgetScope::Session(id) => Some(self.sessions[id].name.clone()),
            BudgetScope::Team(id) => Some(self.teams.find(&id.to_string()).ok()?.name.clone()),
            BudgetScope::Day => None,
        }
    }

    fn title_of(&self, scope: BudgetScope) -> String {
        match (scope, self.name_of(scope)) {
            (BudgetScope::Team(_), Some(name)) => format!("The budget of the team {name}"),
            (_, Some(name)) => format!("The budget of {name}"),
            (_, None) => "The day's budget".to_owned(),
        }
    }

    pub(super) fn spend(&mut self, id: SessionId, usage: Usage) {
        self.budgets.spend(&self.sessions[id], usage, &mut self.journal);
        let is_uncounted = usage.cost_usd.is_none() && self.sessions[id].usage.cost_usd.is_none();
        let is_blind = |budget: &Budget| budget.allowance.max_tokens.is_none();
        if is_uncounted
            && self.budgets.of(&self.sessions[id]).any(is_blind)
            && self.sessions.is_new_warning(id, NO_COST)
        {
            self.record_event(id, Actor::Pilothouse, None, EventBody::warning(NO_COST));
        }
    }

    pub(super) fn cost_left(&self, id: SessionId) -> Option<f64> {
        self.budgets
            .of(&self.sessions[id])
            .filter_map(Budget::cost_left)
            .reduce(f64::min)
            .filter(|left| *left > 0.0)
    }

    fn used_up(&self, id: SessionId) -> Option<&Budget> {
        self.budgets.of(&self.sessions[id]).find(|budget| {
            let counted = self
                .runs
                .iter()
                .filter(|(other, _)| scopes(&self.sessions[*other]).any(|scope| scope == budget.scope));
            let (tokens, dollars) = counted.fold((0_u64, 0.0), |(tokens, dollars), (_, run)| {
                (tokens.saturating_add(run.tally.unbilled), dollars + run.tally.unbilled_usd)
            });
            budget.is_used_up(tokens) || budget.cost_left().is_some_and(|left| left <= dollars)
        })
    }

    fn complaint(&self, budget: &Budget) -> Problem {
        Problem::new(
            Reason::Budget,
            format!("{}, {}, is used up.", self.title_of(budget.scope), budget.allowance.describe()),
        )
    }

    /// Why its turn must not act any more. What a person does in an agent's own interface counts, but is not stopped.
    pub(super) fn overspent(&self, id: SessionId) -> Option<Problem> {
        self.runs.get(id).filter(|run| run.turn.is_some() && !run.is_attended && !run.tally.is_checking())?;
        self.used_up(id).map(|budget| self.complaint(budget))
    }

    /// Holds each session's next task, or lets it go, as its budgets stand.
    pub(super) fn mind_budgets(&mut self) {
        self.budgets.turn_day(Timestamp::now(), &mut self.journal);
        let verdict = |task: &Task| {
            let is_held = task.reason == Some(Reason::Budget);
            let is_next =
                (is_held || task.is_ready()) && self.sessions[task.session].state == SessionState::Idle;
            let budget = is_next.then(|| self.used_up(task.session)).flatten();
            let problem = budget.map(|budget| {
                let step = format!(
                    "The task goes on once you raise it, with `pilothouse budget set {} {}`",
                    budget.scope.flag(),
                    if budget.allowance.max_tokens.is_none()
                        || budget.cost_left().is_some_and(|left| left <= 0.0)
                    {
                        "--cost DOLLARS"
                    } else {
                        "--tokens COUNT"
                    }
                );
                let end = if budget.resets_at.is_some() { ", or at midnight." } else { "." };
                Problem::new(Reason::Budget, format!("{}\n{step}{end}", self.complaint(budget).detail))
            });
            let is_news =
                problem.as_ref().map(|problem| &problem.detail) != task.detail.as_ref().filter(|_| is_held);
            is_news.then(|| (task.id, task.session, problem.zip(budget.cloned())))
        };
        for (id, session, hold) in Vec::from_iter(self.queue.heads().into_iter().filter_map(verdict)) {
            let Some((problem, budget)) = hold else {
                self.queue.change(id, &mut self.journal, Task::let_go);
                continue;
            };
            if self.budgets.get(budget.scope).is_some_and(|budget| !budget.reached) {
                self.alert(
                    session,
                    AlertKind::Paused,
                    format!("is paused: {}", self.complaint(&budget).detail),
                );
                self.budgets.save(Budget { reached: true, ..budget.clone() }, &mut self.journal);
            }
            self.queue.change(id, &mut self.journal, |task| task.hold(problem, budget.resets_at));
        }
    }
}
