//! The budgets, and what has been spent of each.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    daemon::journal::Journal,
    model::{Allowance, Budget, BudgetScope, Session, Usage, Zone},
    protocol::{Topic, Update},
    store::{Db, Write},
};

pub struct Budgets(BTreeMap<BudgetScope, Budget>);

/// The budget scopes that a session's work counts towards.
pub fn scopes(session: &Session) -> impl Iterator<Item = BudgetScope> + use<> {
    [BudgetScope::Session(session.id)]
        .into_iter()
        .chain(session.team.map(BudgetScope::Team))
        .chain([BudgetScope::Day])
}

impl Budgets {
    pub fn restore(db: &Db) -> Result<Self> {
        Ok(Self(db.budgets()?.into_iter().map(|budget| (budget.scope, budget)).collect()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Budget> {
        self.0.values()
    }

    pub fn get(&self, scope: BudgetScope) -> Option<&Budget> {
        self.0.get(&scope)
    }

    pub fn of(&self, session: &Session) -> impl Iterator<Item = &Budget> {
        scopes(session).filter_map(|scope| self.get(scope))
    }

    pub fn save(&mut self, budget: Budget, journal: &mut Journal) {
        journal.write(Write::Budget(budget.clone()));
        journal.push(Topic::Board, Update::Budget(Box::new(budget.clone())));
        self.0.insert(budget.scope, budget);
    }

    /// Returns whether the scope had a budget.
    pub fn remove(&mut self, scope: BudgetScope, journal: &mut Journal) -> bool {
        let was_there = self.0.remove(&scope).is_some();
        if was_there {
            journal.write(Write::RemoveBudget(scope));
            journal.push(Topic::Board, Update::BudgetRemoved(scope));
        }
        was_there
    }

    pub fn spend(&mut self, session: &Session, usage: Usage, now: Timestamp, journal: &mut Journal) {
        self.turn_day(now, journal);
        for mut budget in Vec::from_iter(self.of(session).cloned()) {
            budget.spent.add(usage.without_context());
            self.save(budget, journal);
        }
    }

    /// Starts a new day if one is due. The alarm rings at midnight only if a task waits for it; otherwise the next event
    /// calls this.
    pub fn turn_day(&mut self, now: Timestamp, journal: &mut Journal) {
        if let Some(day) = self.get(BudgetScope::Day).filter(|day| day.resets_at.is_some_and(|at| at <= now))
        {
            let resets_at = day.zone.day_around(now).map(|(_, end)| end).ok();
            self.save(Budget { spent: Usage::default(), reached: false, resets_at, ..day.clone() }, journal);
        }
    }
}

/// What a running turn has used, and not yet reported.
pub struct Unbilled<'a> {
    pub session: &'a Session,
    pub tokens: u64,
}

pub fn counts_towards(session: &Session, scope: BudgetScope) -> bool {
    scopes(session).any(|own| own == scope)
}

/// A new budget counts what its sessions have used so far.
pub fn begin<'a>(
    scope: BudgetScope,
    allowance: Allowance,
    sessions: impl Iterator<Item = &'a Session>,
) -> Budget {
    let mut spent = Usage::default();
    for session in sessions.filter(|session| counts_towards(session, scope)) {
        spent.add(session.usage.without_context());
    }
    Budget { scope, allowance, spent, reached: false, zone: Zone::default(), resets_at: None }
}

pub fn is_used_up<'a>(budget: &Budget, running: impl Iterator<Item = Unbilled<'a>>) -> bool {
    let counted = running.filter(|turn| counts_towards(turn.session, budget.scope));
    budget.is_used_up(counted.map(|turn| turn.tokens).fold(0, u64::saturating_add))
}

pub fn remedy(budget: &Budget) -> String {
    let is_cost = budget.allowance.max_tokens.is_none() || budget.cost_left().is_some_and(|left| left <= 0.0);
    format!(
        "The task goes on once you raise it, with `pilothouse budget set {} {}`{}",
        budget.scope.flag(),
        if is_cost { "--cost DOLLARS" } else { "--tokens COUNT" },
        if budget.resets_at.is_some() { ", or at midnight." } else { "." }
    )
}

#[test]
fn a_budget_counts_its_own_running_turns_and_a_day_begins_anew() {
    use crate::model::SessionId;
    let (now, mut journal) = (Timestamp::UNIX_EPOCH, Journal::detached());
    let [own, other] = [1, 2].map(|id| Session::stand_in(SessionId(id), now));
    let mut budgets = Budgets(BTreeMap::new());
    for (scope, tokens, resets_at) in
        [(BudgetScope::Session(own.id), 50, None), (BudgetScope::Day, 40, Timestamp::from_second(60).ok())]
    {
        let allowance = Allowance { max_cost_usd: None, max_tokens: Some(tokens) };
        budgets.save(Budget { resets_at, ..begin(scope, allowance, [].into_iter()) }, &mut journal);
    }
    budgets.spend(&own, Usage { input_tokens: 30, ..Usage::default() }, now, &mut journal);
    let used_up = |budgets: &Budgets, session| {
        Vec::from_iter(
            budgets.of(&own).map(|budget| is_used_up(budget, [Unbilled { session, tokens: 25 }].into_iter())),
        )
    };
    assert_eq!([used_up(&budgets, &other), used_up(&budgets, &own)], [[false, true], [true, true]]);
    budgets.turn_day(Timestamp::from_second(60).unwrap(), &mut journal);
    assert_eq!(used_up(&budgets, &own), [true, false]);
}
