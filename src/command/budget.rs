//! The commands about budgets.

use clap::{ArgGroup, Args, Subcommand};

use super::amounts;
use crate::{
    model::{Allowance, SessionRef, Zone},
    protocol::{BudgetOp, BudgetRef},
};

#[derive(Debug, Subcommand)]
pub enum BudgetCommand {
    /// Set or raise a budget; what it has paused goes on
    #[command(group(ArgGroup::new("limit").args(["cost", "tokens"]).required(true).multiple(true)))]
    Set {
        #[command(flatten)]
        of: BudgetScopeFlags,
        /// Such as 5 or 0.50
        #[arg(long, value_name = "DOLLARS", value_parser = amounts::dollars)]
        cost: Option<f64>,
        /// Input and output together, such as 500k or 2M
        #[arg(long, value_name = "COUNT", value_parser = amounts::tokens)]
        tokens: Option<u64>,
    },
    /// List the budgets, with what is used of each
    List,
    /// Remove a budget; what it has paused goes on
    Remove {
        #[command(flatten)]
        of: BudgetScopeFlags,
    },
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub struct BudgetScopeFlags {
    /// For all that this session does
    #[arg(long)]
    session: Option<SessionRef>,
    /// For its members together
    #[arg(long)]
    team: Option<String>,
    /// For all sessions together, each day anew
    #[arg(long)]
    day: bool,
}

impl BudgetCommand {
    pub fn op(self) -> BudgetOp {
        let scope = |BudgetScopeFlags { session, team, .. }| {
            session
                .map(BudgetRef::Session)
                .or(team.map(BudgetRef::Team))
                .unwrap_or_else(|| BudgetRef::Day(Zone::here()))
        };
        match self {
            Self::Set { of, cost, tokens } => {
                BudgetOp::Set(scope(of), Allowance { max_cost_usd: cost, max_tokens: tokens })
            }
            Self::List => BudgetOp::List,
            Self::Remove { of } => BudgetOp::Remove(scope(of)),
        }
    }
}
