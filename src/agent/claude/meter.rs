//! Under a budget, holds Claude Code before each further request until its cost so far has been counted. It would
//! otherwise tell that only as a turn ends, when several sessions can each have spent all that was left.

use serde_json::{Value, json};

use super::gate::respond;
use crate::agent::{AskId, Output, Report};

const CALLBACK: &str = "meter";
/// The ids of its two requests.
const AT_START: &str = "cost-at-start";
const SO_FAR: &str = "cost-so-far";

#[derive(Default)]
pub struct Meter {
    /// Claude Code's own total, as far as events have told of it.
    pub billed_usd: f64,
    held: Vec<AskId>,
}

fn ask(id: &str, out: &mut Output) {
    let request = json!({"subtype": "get_usage", "skip_behaviors": true});
    out.lines.push(json!({"type": "control_request", "request_id": id, "request": request}));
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
        let total = response["session"]["total_cost_usd"].as_f64().unwrap_or(self.billed_usd);
        match request {
            AT_START => self.billed_usd = total,
            SO_FAR => out.report(Report::UnbilledCost((total - self.billed_usd).max(0.0))),
            _ => return false,
        }
        true
    }

    pub fn release(&mut self, out: &mut Output) {
        self.held.drain(..).for_each(|id| respond(&id, json!({}), out));
    }
}
