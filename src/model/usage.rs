//! What agents have used: tokens, money and a share of their provider's limits.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// In an event, what was used since the last such event; on a session, the sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Includes the cached ones.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// Only where the agent reports it.
    pub cost_usd: Option<f64>,
    pub context_used: Option<u64>,
    pub context_size: Option<u64>,
}

impl Usage {
    pub fn add(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cost_usd = self.cost_usd.into_iter().chain(more.cost_usd).reduce(|a, b| a + b);
        self.context_used = more.context_used.or(self.context_used);
        self.context_size = more.context_size.or(self.context_size);
    }

    /// For a total, in which the fill of one conversation's context means nothing.
    pub fn without_context(self) -> Self {
        Self { context_used: None, context_size: None, ..self }
    }

    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The tokens that a running total has gained.
    pub fn since(&self, before: &Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_sub(before.input_tokens),
            cached_tokens: self.cached_tokens.saturating_sub(before.cached_tokens),
            output_tokens: self.output_tokens.saturating_sub(before.output_tokens),
            ..Self::default()
        }
    }

    /// How full the model's context is, in percent.
    pub fn context_fill(&self) -> Option<u64> {
        Some(self.context_used?.saturating_mul(100).checked_div(self.context_size?)?.min(100))
    }
}

/// One window of a provider's limit, as an agent last told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RateLimit {
    pub window: String,
    pub used_percent: Option<f64>,
    pub resets_at: Option<Timestamp>,
}
