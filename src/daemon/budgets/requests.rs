//! The operator's requests about budgets.

use anyhow::{Result, ensure};
use jiff::Timestamp;

use super::ledger::{self, Budgets};
use crate::{
    daemon::{
        context::{Context, Handled, Renewal},
        teams::Teams,
    },
    model::{Allowance, Budget, BudgetScope, Sentence},
    protocol::{BudgetOp, BudgetRef, NamedBudget, Reply},
};

pub async fn handle(cx: &mut Context, op: &BudgetOp) -> Result<Handled> {
    let (BudgetOp::Set(wanted, _) | BudgetOp::Remove(wanted)) = op else {
        let named =
            |budget: &Budget| NamedBudget { name: super::name_of(cx, budget.scope), budget: budget.clone() };
        return Ok(Handled::Reply(Reply::Budgets(super::current(cx.area(), cx).map(named).collect())));
    };
    let scope = match wanted {
        BudgetRef::Session(session) => BudgetScope::Session(cx.sessions.find(session)?),
        BudgetRef::Team(team) => BudgetScope::Team(cx.area::<Teams>().find(team)?.id),
        BudgetRef::Day(_) => BudgetScope::Day,
    };
    let title = super::title_of(cx, scope);
    let sentence = if let BudgetOp::Set(_, request) = op {
        let old = cx.area::<Budgets>().get(scope).map(|old| old.allowance).unwrap_or_default();
        let allowance = Allowance {
            max_cost_usd: request.max_cost_usd.or(old.max_cost_usd),
            max_tokens: request.max_tokens.or(old.max_tokens),
        };
        let mut budget = ledger::begin(scope, allowance, cx.sessions.iter());
        if let BudgetRef::Day(zone) = wanted {
            let (start, end) = zone.day_around(Timestamp::now())?;
            budget.spent = cx.read(move |db| db.spent_since(start)).await?;
            (budget.zone, budget.resets_at) = (zone.clone(), Some(end));
        }
        let is_used_up = budget.is_used_up(0);
        budget.reached = is_used_up && cx.area::<Budgets>().get(scope).is_some_and(|old| old.reached);
        let effect = if is_used_up { ". That is all of it, so its work is paused" } else { "" };
        let sentence = format!("{title} is {}; used so far: {}{effect}", allowance.describe(), budget.used());
        cx.with(|budgets: &mut Budgets, cx| budgets.save(budget, &mut cx.journal));
        sentence
    } else {
        ensure!(
            cx.with(|budgets: &mut Budgets, cx| budgets.remove(scope, &mut cx.journal)),
            Sentence::hint("there is no such budget", "budget list", "shows them")
        );
        format!("{title} is removed")
    };
    // An agent that enforces a budget itself still has the old amount.
    for id in cx.sessions.ids_where(|session| ledger::counts_towards(session, scope)) {
        cx.runs.renew(id, Renewal::Wanted);
    }
    Ok(Handled::done(sentence))
}
