//! From a fresh app-server to an open thread on which everything asks.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    Codex, Purpose, Thread,
    wire::{Config, Hooks, List, Model, Opened, Skills},
};
use crate::{
    agent::{Output, Report, Understood, rpc},
    model::{OWN_SERVER, Offer, Problem, Reason},
};

/// The only policy that asks about every command and patch.
const POLICY: &str = "untrusted";
const REVIEWER: &str = "user";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Initialize,
    Account,
    Models,
    Skills,
    Config,
    Hooks,
    Open,
}

impl Codex {
    pub(super) fn ask(&mut self, step: Step, method: &str, params: Value, out: &mut Output) {
        self.peer.request(method, params, Purpose::Handshake(step), out);
    }

    pub(super) fn handshake(
        &mut self,
        step: Step,
        result: Result<Value, rpc::Refusal>,
        out: &mut Output,
    ) -> Understood {
        let broken =
            |reason, detail: &str, out: &mut Output| out.report(Report::Broken(Problem::new(reason, detail)));
        let result = match (step, result) {
            (_, Ok(result)) => result,
            (Step::Account | Step::Models | Step::Skills, Err(_)) => return Ok(()),
            (_, Err(refusal)) => {
                let lost = refusal.message.contains("no rollout found");
                broken(if lost { Reason::ThreadLost } else { Reason::Agent }, &refusal.message, out);
                return Ok(());
            }
        };
        match step {
            Step::Initialize => {
                out.check_version(&self.setup.spec, result["userAgent"].as_str());
                out.lines.push(rpc::notification("initialized", json!({})));
                self.ask(Step::Account, "account/read", json!({}), out);
                self.ask(Step::Config, "config/read", json!({"cwd": self.setup.cwd}), out);
                self.ask(Step::Models, "model/list", json!({}), out);
                self.ask(Step::Skills, "skills/list", json!({"cwds": [self.setup.cwd]}), out);
            }
            Step::Account if result["requiresOpenaiAuth"] == true && result["account"].is_null() => {
                broken(Reason::Auth, "Codex is not logged in.", out);
            }
            Step::Account => {}
            Step::Models => {
                let models = List::<Model>::deserialize(result)?.data;
                let default = models.iter().find(|model| model.is_default).map(|model| model.model.clone());
                self.default_model = self.default_model.take().or(default);
                self.catalog.models =
                    models.iter().map(|model| Offer::new(&model.model, &model.description)).collect();
                out.report(Report::Catalog(self.catalog.clone()));
            }
            Step::Skills => {
                let skills =
                    List::<Skills>::deserialize(result)?.data.into_iter().flat_map(|folder| folder.skills);
                let enabled = skills.filter(|skill| skill.enabled);
                self.catalog.commands.extend(enabled.map(|skill| Offer::new(skill.name, &skill.description)));
                out.report(Report::Catalog(self.catalog.clone()));
            }
            Step::Config => match Config::deserialize(&result["config"]) {
                Ok(config) => {
                    self.overrides = ask_for_every_tool(&config);
                    // These take the place of the arguments that named it.
                    if let Some((command, args)) = self.setup.own_server.split_first() {
                        let own = &mut self.overrides["mcp_servers"][OWN_SERVER];
                        (own["command"], own["args"]) = (json!(command), json!(args));
                    }
                    self.default_effort = config.model_reasoning_effort;
                    self.default_model = config.model.or(self.default_model.take());
                    if self.setup.vouched_hooks.is_empty() {
                        let resumed = self.setup.thread.take();
                        self.open_thread(resumed, out);
                    } else {
                        self.ask(Step::Hooks, "hooks/list", json!({"cwds": [self.setup.cwd]}), out);
                    }
                }
                Err(error) => broken(
                    Reason::Ungated,
                    &format!("Codex's list of MCP servers is unreadable: {error}"),
                    out,
                ),
            },
            // Codex passes over a hook in silence until it is given that hook's hash.
            Step::Hooks => {
                let hooks = List::<Hooks>::deserialize(result)
                    .into_iter()
                    .flat_map(|list| list.data)
                    .flat_map(|folder| folder.hooks);
                let vouched = hooks.filter(|hook| {
                    hook.command.as_ref().is_some_and(|command| self.setup.vouched_hooks.contains(command))
                });
                self.overrides["hooks"]["state"] =
                    vouched.map(|hook| (hook.key, json!({"trusted_hash": hook.current_hash}))).collect();
                let resumed = self.setup.thread.take();
                self.open_thread(resumed, out);
            }
            Step::Open => match Opened::deserialize(result) {
                Ok(opened) if opened.approval_policy == POLICY && opened.approvals_reviewer == REVIEWER => {
                    let Opened { thread, model, .. } = opened;
                    out.report(Report::Model(model.clone()));
                    self.thread = Some(Thread { id: thread.id, model });
                    self.thread_opened(out);
                }
                Ok(Opened { approval_policy, approvals_reviewer, .. }) => {
                    let detail = format!(
                        "Codex chose the approval policy {approval_policy} with the reviewer {approvals_reviewer}, \
                         and would not ask about every command."
                    );
                    broken(Reason::Ungated, &detail, out);
                }
                Err(error) => broken(
                    Reason::Ungated,
                    &format!("Codex did not confirm its approval policy: {error}"),
                    out,
                ),
            },
        }
        Ok(())
    }

    pub(super) fn open_thread(&mut self, resumed: Option<String>, out: &mut Output) {
        // No `cwd`: with one, Codex trusts the folder and writes that into the user's config.toml.
        // No sandbox of its own: inside one, an allowed command sometimes runs twice.
        let mut params = json!({
            "approvalPolicy": POLICY, "approvalsReviewer": REVIEWER, "sandbox": "danger-full-access",
            "model": self.setup.tuning.model, "config": self.overrides,
        });
        self.thread = None;
        match resumed {
            None => self.ask(Step::Open, "thread/start", params, out),
            Some(thread) => {
                (params["threadId"], params["excludeTurns"]) = (json!(thread), json!(true));
                match self.setup.fork_at.take() {
                    Some(turn) => {
                        params["beforeTurnId"] = json!(turn);
                        self.ask(Step::Open, "thread/fork", params, out);
                    }
                    None => self.ask(Step::Open, "thread/resume", params, out),
                }
            }
        }
    }
}

/// Left alone, Codex asks neither about tools that call themselves read-only nor about those that
/// its configuration approves.
fn ask_for_every_tool(config: &Config) -> Value {
    let servers = config.mcp_servers.iter().map(|(name, server)| {
        let tools =
            server.tools.iter().flatten().map(|(tool, _)| (tool.clone(), json!({"approval_mode": "prompt"})));
        (name.clone(), json!({"default_tools_approval_mode": "prompt", "tools": Map::from_iter(tools)}))
    });
    json!({"mcp_servers": Map::from_iter(servers)})
}
