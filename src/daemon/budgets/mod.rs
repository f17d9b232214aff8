//! The budgets, and the work that is paused because it has used one up.

mod ledger;
mod requests;

use anyhow::Result;
use jiff::Timestamp;

use self::ledger::Unbilled;
pub use self::{ledger::Budgets, requests::handle};
use super::{
    context::{Area, Context, Notification},
    runner::{launch::Launch, machine::Input},
    teams::Teams,
};
use crate::{
    agent::Order,
    model::{
        Actor, AlertKind, Budget, BudgetScope, EventBody, Outcome, Problem, Reason, Session, SessionId,
        SessionState, Task, Usage,
    },
    protocol::Update,
};

const NO_COST: &str = "This agent reports no cost, so only a budget in tokens can pause it.";

impl Area for Budgets {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match *notification {
            Notification::Tick(now) => self.turn_day(now, &mut cx.journal),
            Notification::Scheduling => hold_tasks(self, cx)?,
            Notification::SessionCreated(id, allowance) if allowance.is_set() => self.save(
                ledger::begin(BudgetScope::Session(id), allowance, cx.sessions.iter()),
                &mut cx.journal,
            ),
            Notification::TeamStarted(id, allowance) if allowance.is_set() => self
                .save(ledger::begin(BudgetScope::Team(id), allowance, cx.sessions.iter()), &mut cx.journal),
            Notification::SessionRemoved(id) => drop(self.remove(BudgetScope::Session(id), &mut cx.journal)),
            Notification::TeamRemoved(id) => drop(self.remove(BudgetScope::Team(id), &mut cx.journal)),
            Notification::Recorded(ref event) if let EventBody::Usage(usage) = event.body => {
                spend(self, cx, event.session, usage)?
            }
            Notification::Acting(id) => cut_if_overspent(self, cx, id)?,
            _ => {}
        }
        Ok(())
    }

    fn board(&self, cx: &Context) -> Vec<Update> {
        current(self, cx).map(|budget| Update::Budget(Box::new(budget.clone()))).collect()
    }

    fn adjust_launch(&self, launch: &mut Launch) {
        launch.has_budget = self.of(&launch.session).next().is_some();
    }
}

/// All budgets but those of archived sessions.
fn current<'a>(budgets: &'a Budgets, cx: &Context) -> impl Iterator<Item = &'a Budget> {
    let is_archived = |id| cx.sessions.get(id).is_ok_and(|session| session.archived);
    budgets.iter().filter(move |budget| !matches!(budget.scope, BudgetScope::Session(id) if is_archived(id)))
}

fn name_of(cx: &Context, scope: BudgetScope) -> Option<String> {
    match scope {
        BudgetScope::Session(id) => Some(cx.sessions.get(id).ok()?.name.clone()),
        BudgetScope::Team(id) => Some(cx.area::<Teams>().find(&id.to_string()).ok()?.name.clone()),
        BudgetScope::Day => None,
    }
}

fn title_of(cx: &Context, scope: BudgetScope) -> String {
    match (scope, name_of(cx, scope)) {
        (BudgetScope::Team(_), Some(name)) => format!("The budget of the team {name}"),
        (_, Some(name)) => format!("The budget of {name}"),
        (_, None) => "The day's budget".to_owned(),
    }
}

fn spend(budgets: &mut Budgets, cx: &mut Context, id: SessionId, usage: Usage) -> Result<()> {
    if usage.tokens() == 0 && usage.cost_usd.is_none() {
        return Ok(());
    }
    let session = cx.sessions.get(id)?;
    budgets.spend(session, usage, Timestamp::now(), &mut cx.journal);
    let is_blind = session.usage.cost_usd.is_none()
        && budgets.of(session).any(|budget| budget.allowance.max_tokens.is_none());
    if is_blind && cx.sessions.is_new_warning(id, NO_COST) {
        cx.record(id, Actor::Pilothouse, EventBody::warning(NO_COST));
    }
    Ok(())
}

fn used_up<'a>(budgets: &'a Budgets, cx: &Context, session: &Session) -> Option<&'a Budget> {
    let running = || {
        cx.runs.iter().filter_map(|(id, run)| {
            Some(Unbilled { session: cx.sessions.get(id).ok()?, tokens: run.stats.unbilled })
        })
    };
    budgets.of(session).find(|budget| ledger::is_used_up(budget, running()))
}

fn complaint(cx: &Context, budget: &Budget) -> String {
    format!("{}, {}, is used up.", title_of(cx, budget.scope), budget.allowance.describe())
}

/// A turn in an agent's own interface is a person's, and is never stopped.
fn cut_if_overspent(budgets: &Budgets, cx: &mut Context, id: SessionId) -> Result<()> {
    let Some(run) = cx.runs.get_mut(id) else { return Ok(()) };
    let can_be_cut = run.turn.is_some() && !run.is_attended && !run.stats.is_checking();
    let is_waiting = std::mem::take(&mut run.awaits_budget);
    match used_up(budgets, cx, cx.sessions.get(id)?).filter(|_| can_be_cut) {
        Some(budget) => {
            cx.step(id, Input::Halt(Outcome::Failed(Problem::new(Reason::Budget, complaint(cx, budget)))))
        }
        None if is_waiting => cx.runs.order(id, Order::Proceed, &mut cx.journal),
        None => {}
    }
    Ok(())
}

/// Holds or releases each session's next task, according to its budgets.
fn hold_tasks(budgets: &mut Budgets, cx: &mut Context) -> Result<()> {
    let mut changes = Vec::new();
    for task in cx.queue.next_up() {
        let session = cx.sessions.get(task.session)?;
        let is_held = task.reason == Some(Reason::Budget);
        let is_next = session.state == SessionState::Idle;
        let budget = is_next.then(|| used_up(budgets, cx, session)).flatten();
        let detail = budget.map(|budget| format!("{}\n{}", complaint(cx, budget), ledger::remedy(budget)));
        if detail.as_ref() != task.detail.as_ref().filter(|_| is_held) {
            changes.push((task.id, task.session, detail.zip(budget.cloned())));
        }
    }
    for (id, session, hold) in changes {
        let Some((detail, budget)) = hold else {
            cx.queue.change(id, &mut cx.journal, Task::clear_hold);
            continue;
        };
        if budgets.get(budget.scope).is_some_and(|budget| !budget.reached) {
            cx.alert(session, AlertKind::Paused, format!("is paused: {}", complaint(cx, &budget)));
            budgets.save(Budget { reached: true, ..budget.clone() }, &mut cx.journal);
        }
        cx.queue.change(id, &mut cx.journal, |task| {
            task.hold(Problem::new(Reason::Budget, detail), budget.resets_at)
        });
    }
    Ok(())
}
