//! Brings Codex's requests to a decision, and words the answers.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    items::{Items, command_action},
    wire::ServerRequest,
};
use crate::{
    agent::{AskId, NotUnderstood, Output, Report, Understood, elicitation::Form, pretty, rpc::RequestId},
    model::{Action, Answer, Question, Subject},
};

/// The shape in which an answer is expected.
#[derive(Serialize, Deserialize)]
enum Expects {
    Decision,
    Grant(Value),
    Replies { ids: Vec<String> },
    Form(Form),
}

#[derive(Serialize, Deserialize)]
pub struct Pending {
    id: RequestId,
    pub thread: String,
    expects: Expects,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Gate(HashMap<AskId, Pending>);

impl Gate {
    pub fn request(
        &mut self,
        id: RequestId,
        method: &str,
        params: Value,
        items: &Items,
        out: &mut Output,
    ) -> Understood {
        let plain = Subject::Action(Action::Tool { name: method.to_owned(), arguments: pretty(&params) });
        let Ok(request) = serde_json::from_value(json!({"method": method, "params": params})) else {
            out.lines.push(id.unsupported());
            return Err(NotUnderstood);
        };
        let (thread, call, subject, expects) = match request {
            ServerRequest::Command { thread_id, item_id, command, cwd } => {
                let action = command.map(|command| command_action(&command, cwd));
                (thread_id, Some(item_id), action.map_or(plain, Subject::Action), Expects::Decision)
            }
            ServerRequest::FileChange { thread_id, item_id } => {
                let subject = items.action(&item_id).cloned().map_or(plain, Subject::Action);
                (thread_id, Some(item_id), subject, Expects::Decision)
            }
            ServerRequest::Permissions { thread_id, permissions } => {
                (thread_id, None, plain, Expects::Grant(permissions))
            }
            ServerRequest::UserInput { thread_id, questions } => {
                let (ids, questions) = questions
                    .into_iter()
                    .map(|asked| {
                        (
                            asked.id,
                            Question {
                                question: asked.question,
                                options: asked.options.unwrap_or_default(),
                                several: false,
                            },
                        )
                    })
                    .unzip();
                (thread_id, None, Subject::Questions(questions), Expects::Replies { ids })
            }
            ServerRequest::Elicitation { thread_id, server_name, message, meta, requested_schema, url } => {
                let form = requested_schema.unwrap_or_default();
                let (call, subject) = match meta
                    .filter(|meta| meta.codex_approval_kind.as_deref() == Some("mcp_tool_call"))
                {
                    Some(meta) => {
                        let tool = meta.tool_name.unwrap_or(message);
                        let arguments = pretty(&meta.tool_params);
                        let call = items.call_doing(&Action::mcp(&server_name, &tool, arguments.clone()));
                        let read_only =
                            meta.tool_annotations.and_then(|all| all.read_only_hint) == Some(true);
                        (
                            call,
                            Subject::Action(Action::Mcp { server: server_name, tool, arguments, read_only }),
                        )
                    }
                    None => (None, form.questions(&server_name, &message, url.as_deref())),
                };
                (thread_id, call, subject, Expects::Form(form))
            }
        };
        out.report(Report::Ask { id: id.ask(), call, subject });
        self.0.insert(id.ask(), Pending { id, thread, expects });
        Ok(())
    }

    pub fn take(&mut self, id: &AskId) -> Option<Pending> {
        self.0.remove(id)
    }
}

impl Pending {
    pub fn reply(self, answer: Answer) -> Value {
        let is_allowed = answer == Answer::Allow;
        self.id.reply(match self.expects {
            Expects::Decision => json!({"decision": if is_allowed { "accept" } else { "decline" }}),
            Expects::Grant(asked) => {
                json!({"permissions": if is_allowed { asked } else { json!({}) }, "scope": "turn"})
            }
            Expects::Replies { ids } => {
                let replies = if let Answer::Replies(replies) = answer { replies } else { Vec::new() };
                let answers =
                    ids.into_iter().zip(replies).map(|(id, reply)| (id, json!({"answers": [reply]})));
                json!({"answers": Map::from_iter(answers)})
            }
            Expects::Form(form) => form.reply(answer),
        })
    }
}
