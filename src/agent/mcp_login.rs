//! `/mcp login SERVER`, which both agents offer only in their own interfaces. The driver carries it out as a turn.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{AskId, Output, Report};
use crate::model::{Answer, EventBody, Outcome, Problem, Question, Reason, Subject};

const ASK: &str = "mcp-login";

#[derive(Serialize, Deserialize)]
pub struct McpLogin {
    pub server: String,
    began: SystemTime,
}

impl McpLogin {
    /// None for any other prompt.
    pub fn begin(prompt: &str, out: &mut Output) -> Option<Self> {
        let server = prompt.trim().strip_prefix("/mcp login ")?.trim().to_owned();
        out.report(Report::TurnStarted);
        Some(Self { server, began: SystemTime::now() })
    }

    pub fn needed(server: &str) -> EventBody {
        EventBody::warning(format!("The MCP server {server} needs a login. Send `/mcp login {server}`."))
    }

    pub fn is_its_card(id: &AskId) -> bool {
        id.0 == ASK
    }

    pub fn show_page(&self, page: &str, out: &mut Output) {
        let question = format!(
            "To log in to {}, open {page} in your browser. `pilothouse approval list` prints that address in one piece. Have you finished there?",
            self.server
        );
        let subject = Subject::Questions(vec![Question::among(question, ["Yes".to_owned()])]);
        out.report(Report::Ask { id: AskId(ASK.to_owned()), call: None, subject });
    }

    /// What the operator has replied, unless they declined.
    pub fn reply(answer: Answer) -> Option<String> {
        match answer {
            Answer::Replies(replies) => replies.into_iter().next(),
            _ => None,
        }
    }

    pub fn end(self, error: Option<&str>, out: &mut Output) -> Outcome {
        out.report(Report::Withdrawn(AskId(ASK.to_owned())));
        match error {
            Some(error) => {
                let detail =
                    format!("The login to {} has failed: {}.", self.server, error.trim_end_matches('.'));
                Outcome::Failed(Problem::new(Reason::Agent, detail))
            }
            None => {
                out.report(Report::LoggedIn { since: self.began });
                out.event(EventBody::info(format!("You are logged in to {}.", self.server)));
                Outcome::Done
            }
        }
    }
}
