//! How much a session, a team or a day may use.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{SessionId, TeamId, Usage, Zone, text};

/// Limits on cost and on tokens. Whichever is reached first counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    pub max_cost_usd: Option<f64>,
    pub max_tokens: Option<u64>,
}

impl Allowance {
    pub fn is_set(self) -> bool {
        self != Self::default()
    }

    /// `$5.00 or 2.0M tokens`.
    pub fn describe(self) -> String {
        let tokens = self.max_tokens.map(|count| format!("{} tokens", text::quantity(count)));
        Vec::from_iter(self.max_cost_usd.map(text::dollars).into_iter().chain(tokens)).join(" or ")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "scope", content = "of", rename_all = "snake_case")]
pub enum BudgetScope {
    Session(SessionId),
    Team(TeamId),
    Day,
}

impl BudgetScope {
    /// The flag that names this scope to `pilothouse budget`.
    pub fn flag(self) -> String {
        match self {
            Self::Session(id) => format!("--session {id}"),
            Self::Team(id) => format!("--team {id}"),
            Self::Day => "--day".to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    #[serde(flatten)]
    pub scope: BudgetScope,
    #[serde(flatten)]
    pub allowance: Allowance,
    pub spent: Usage,
    /// It has paused work, and the operator was told.
    pub reached: bool,
    /// The time zone in which a daily budget resets at midnight.
    pub zone: Zone,
    pub resets_at: Option<Timestamp>,
}

impl Budget {
    /// `unbilled` are the tokens of running turns that are not in `spent` yet.
    pub fn is_used_up(&self, unbilled: u64) -> bool {
        self.cost_left().is_some_and(|left| left <= 0.0)
            || self
                .allowance
                .max_tokens
                .is_some_and(|most| self.spent.tokens().saturating_add(unbilled) >= most)
    }

    pub fn cost_left(&self) -> Option<f64> {
        Some(self.allowance.max_cost_usd? - self.spent.cost_usd.unwrap_or_default())
    }

    /// The share that is used of whichever limit is nearer.
    pub fn percent_used(&self) -> u64 {
        let cost = self.allowance.max_cost_usd.map(|most| self.spent.cost_usd.unwrap_or_default() / most);
        let tokens = self.allowance.max_tokens.map(|most| self.spent.tokens() as f64 / most as f64);
        (cost.into_iter().chain(tokens).fold(0.0, f64::max) * 100.0) as u64
    }

    /// What is spent, in the units of the allowance.
    pub fn used(&self) -> String {
        let Allowance { max_cost_usd, max_tokens } = self.allowance;
        let cost = max_cost_usd.map(|_| self.spent.cost_usd.unwrap_or_default());
        Allowance { max_cost_usd: cost, max_tokens: max_tokens.map(|_| self.spent.tokens()) }
            .describe()
            .replace(" or ", ", ")
    }
}
