//! Under a budget, holds Claude Code before each further request until what it has used so far has been counted. It would
//! otherwise tell that only as a turn ends, when several sessions can each have spent all that was left.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    control::{self, respond},
    wire::Tokens,
};
use crate::{
    agent::{AskId, Output, Report},
    model::{EventBody, Usage},
};

const CALLBACK: &str = "meter";
/// The ids of its two requests.
const AT_START: &str = "cost-at-start";
const SO_FAR: &str = "cost-so-far";

#[derive(Default, Serialize, Deserialize)]
pub struct Meter {
    /// Claude Code's own totals, as far as events have told of them.
    counted: Usage,
    /// The part of that which the next result will repeat.
    early: Usage,
    held: Vec<AskId>,
}

fn ask(id: &str, out: &mut Output) {
    control::request(id, json!({"subtype": "get_usage", "skip_behaviors": true}), out);
}

fn less(all: &Usage, part: &Usage) -> Usage {
    let cost_usd = all.cost_usd.map(|all| (all - part.cost_usd.unwrap_or_default()).max(0.0));
    Usage { cost_usd, ..all.since(part) }
}

impl Meter {
    pub fn add_hook(hooks: &mut Value) {
        hooks["PostToolBatch"] = json!([{"hookCallbackIds": [CALLBACK]}]);
    }

    /// The total of a conversation that is resumed does not start at nothing.
    pub fn start(out: &mut Output) {
        ask(AT_START, out);
    }

    /// Whether the request was its callback.
    pub fn hold(&mut self, id: &AskId, request: &Value, out: &mut Output) -> bool {
        let is_own = request["callback_id"] == CALLBACK;
        if is_own {
            self.held.push(id.clone());
            ask(SO_FAR, out);
        }
        is_own
    }

    /// Whether the response was to one of its requests.
    pub fn read(&mut self, request: &str, response: &Value, out: &mut Output) -> bool {
        if ![AT_START, SO_FAR].contains(&request) {
            return false;
        }
        let mut total = Usage::default();
        for tokens in BTreeMap::<String, Tokens>::deserialize(&response["session"]["model_usage"])
            .unwrap_or_default()
            .values()
        {
            total.add(tokens.usage_with_cost());
        }
        let more = less(&total, &self.counted);
        self.counted.add(more);
        if request == SO_FAR {
            self.early.add(more);
            if more.tokens() > 0 {
                out.event(EventBody::Usage(more));
            }
            out.report(Report::AwaitsBudget);
        }
        true
    }

    /// Of what a result reports, the part that has not been counted yet.
    pub fn uncounted(&mut self, reported: Usage) -> Usage {
        let rest = less(&reported, &std::mem::take(&mut self.early));
        self.counted.add(rest);
        Usage { context_used: reported.context_used, context_size: reported.context_size, ..rest }
    }

    /// A new conversation starts at nothing.
    pub fn reset(&mut self) {
        self.counted = Usage::default();
    }

    pub fn release(&mut self, out: &mut Output) {
        self.held.drain(..).for_each(|id| respond(&id, json!({}), out));
    }
}
