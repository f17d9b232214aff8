//! Requests about budgets.

use serde::{Deserialize, Serialize};

use crate::model::{Allowance, Budget, SessionRef, Zone};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BudgetOp {
    List,
    /// A unit that is left out keeps its limit.
    Set(BudgetRef, Allowance),
    Remove(BudgetRef),
}

impl BudgetOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::List => false,
            Self::Set(..) | Self::Remove(_) => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BudgetRef {
    Session(SessionRef),
    Team(String),
    Day(Zone),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedBudget {
    /// The name of its session or its team.
    pub name: Option<String>,
    #[serde(flatten)]
    pub budget: Budget,
}
