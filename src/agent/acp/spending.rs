//! Turns what an ACP agent says of its tokens and its cost, much of it running totals, into what is new.

use serde::{Deserialize, Serialize};

use super::wire::{Cost, Tokens};
use crate::{config::driving::PromptUsage, model::Usage};

#[derive(Serialize, Deserialize)]
pub struct Spending {
    tokens: Usage,
    /// The cost of the whole conversation, earlier processes included.
    cost_usd: f64,
}

impl Spending {
    pub fn new(cost_usd: f64) -> Self {
        Self { tokens: Usage::default(), cost_usd }
    }

    pub fn of_prompt(&mut self, said: Tokens, counted: PromptUsage) -> Option<Usage> {
        let said = Usage::from(said);
        let before = std::mem::replace(&mut self.tokens, said);
        let new = match counted {
            PromptUsage::Ignored => return None,
            // A total that has fallen was begun anew, as when the model is switched.
            PromptUsage::Process if said.input_tokens >= before.input_tokens => said.since(&before),
            PromptUsage::Process | PromptUsage::Turn => said,
        };
        (new.tokens() > 0).then_some(new)
    }

    /// An agent that knows no price says 0.
    pub fn of_cost(&mut self, said: Cost) -> Option<f64> {
        let more = said.amount - self.cost_usd;
        (said.currency == "USD" && more > 1e-9).then(|| {
            self.cost_usd = said.amount;
            more
        })
    }
}

impl From<Tokens> for Usage {
    fn from(Tokens { input_tokens, output_tokens, cached_read_tokens }: Tokens) -> Self {
        Self {
            input_tokens,
            output_tokens,
            cached_tokens: cached_read_tokens.unwrap_or(0),
            ..Self::default()
        }
    }
}
