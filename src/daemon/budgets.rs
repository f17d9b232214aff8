//! The budgets, and what has been spent of each.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::journal::Journal;
use crate::{
    model::{Budget, BudgetScope, Session, Usage},
    protocol::{Topic, Update},
    store::Write,
};

pub struct Budgets(BTreeMap<BudgetScope, Budget>);

/// Those that a session's work counts towards.
pub fn scopes(session: &Session) -> impl Iterator<Item = BudgetScope> + use<> {
    [BudgetScope::Session(session.id)]
        .into_iter()
        .chain(session.team.map(BudgetScope::Team))
        .chain([BudgetScope::Day])
}

impl Budgets {
    pub fn new(saved: Vec<Budget>) -> Self {
        Self(saved.into_iter().map(|budget| (budget.scope, budget)).collect())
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

    /// Says whether there was one.
    pub fn remove(&mut self, scope: BudgetScope, journal: &mut Journal) -> bool {
        let was_there = self.0.remove(&scope).is_some();
        if was_there {
            journal.write(Write::RemoveBudget(scope));
            journal.push(Topic::Board, Update::BudgetRemoved(scope));
        }
        was_there
    }

    pub fn spend(&mut self, session: &Session, usage: Usage, journal: &mut Journal) {
        self.turn_day(Timestamp::now(), journal);
        for mut budget in Vec::from_iter(self.of(session).cloned()) {
            budget.spent.add(Usage { context_used: None, context_size: None, ..usage });
            self.save(budget, journal);
        }
    }

    /// Only a task that waits for midnight sets the alarm for it; otherwise this comes with whatever happens next.
    pub fn turn_day(&mut self, now: Timestamp, journal: &mut Journal) {
        if let Some(day) = self.get(BudgetScope::Day).filter(|day| day.resets_at.is_some_and(|at| at <= now))
        {
            let resets_at = day.zone.day_around(now).map(|(_, end)| end).ok();
            self.save(Budget { spent: Usage::default(), reached: false, resets_at, ..day.clone() }, journal);
        }
    }
}
