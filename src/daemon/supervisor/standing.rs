//! What the operator does to rules.

use anyhow::{Result, bail, ensure};

use super::{Handled, Supervisor};
use crate::{
    daemon::call::RuleWork,
    model::{Rule, Scope, text},
    protocol::{NewRule, OwnRules, Reply, Rulebook, ScopeRef},
};

impl Supervisor {
    pub(super) fn on_rules(&mut self, work: &mut RuleWork) -> Result<Handled> {
        self.refresh_rules();
        let rules = self.rules.all(&self.sessions)?;
        let unsaved = |own: &mut OwnRules| {
            own.offered.retain(|offer| !rules.contains(&offer.rule));
            std::mem::take(own)
        };
        let (add, remove) = match work {
            RuleWork::List(own) => {
                return Ok(Handled::Reply(Reply::Rules(Rulebook { own: unsaved(own), rules })));
            }
            RuleWork::Preview(own) => return Ok(Handled::Reply(Reply::OwnRules(unsaved(own)))),
            RuleWork::Add(wishes) => {
                let rule = |wish: &NewRule| {
                    Ok(Rule {
                        effect: wish.effect,
                        pattern: wish.pattern.clone(),
                        scope: self.scope(&wish.scope)?,
                    })
                };
                let mut add = wishes.iter().map(rule).collect::<Result<Vec<_>>>()?;
                add.retain(|rule| !rules.contains(rule));
                (add, Vec::new())
            }
            RuleWork::Remove { pattern, effect, scope } => {
                let scope = scope.as_ref().map(|scope| self.scope(scope)).transpose()?;
                let is_it = |rule: &Rule| {
                    rule.pattern == *pattern
                        && effect.is_none_or(|effect| effect == rule.effect)
                        && scope.as_ref().is_none_or(|scope| *scope == rule.scope)
                };
                let mut found: Vec<_> = rules.into_iter().filter(is_it).collect();
                found.dedup();
                ensure!(!found.is_empty(), "there is no such rule; `pilothouse policy list` shows them");
                if found.len() > 1 {
                    let all: Vec<_> = found.iter().map(Rule::to_string).collect();
                    bail!("that could be {}; say which with --effect or a scope", all.join(", or "));
                }
                (Vec::new(), found)
            }
        };
        self.rules.change(&add, &remove, &mut self.sessions, &mut self.journal)?;
        let done = match (add.as_slice(), remove.as_slice()) {
            ([], []) => "Nothing new to save".to_owned(),
            ([one], _) => format!("Saved: {one}"),
            (_, [one]) => format!("Removed: {one}"),
            (many, _) => format!("Saved {}", text::plural(many.len(), "rule")),
        };
        Ok(Handled::done(done + &self.reconsider()))
    }

    fn scope(&self, wanted: &ScopeRef) -> Result<Scope> {
        Ok(match wanted {
            ScopeRef::Session(session) => Scope::Session(self.sessions.find(session)?),
            ScopeRef::Project(workspace) => Scope::Project(workspace.clone()),
            ScopeRef::Profile(name) => Scope::Profile(name.clone()),
            ScopeRef::Global => Scope::Global,
        })
    }
}
