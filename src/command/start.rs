//! The flags that set a new session's options, its budget, and a task's options.

use std::path::PathBuf;

use clap::Args;

use super::{Surroundings, amounts, unless_default};
use crate::{
    model::{Allowance, ApprovalMode, NetworkMode, Priority, SandboxLevel, TaskId, TaskOptions},
    protocol::NewSession,
};

#[derive(Debug, Args)]
pub struct SessionFlags {
    /// `pilothouse doctor` lists the agents [default: the first one installed]
    #[arg(long)]
    agent: Option<String>,
    /// `pilothouse profile list` lists them. Each agent has one of its own name, with your login and settings
    #[arg(long, conflicts_with = "agent")]
    profile: Option<String>,
    /// Where the agent works [default: here]
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// [default: the agent's own]
    #[arg(long)]
    model: Option<String>,
    /// How hard the model reasons, in the agent's own levels, such as low or high [default: the profile's, or the agent's own]
    #[arg(long, value_name = "LEVEL")]
    effort: Option<String>,
    /// Begin in plan mode
    #[arg(long)]
    plan: bool,
    /// What goes unasked [default: careful, and inside a sandbox normal]
    #[arg(long, value_name = "MODE", value_enum)]
    approvals: Option<ApprovalMode>,
    /// What contains the agent [default: the profile's, or workspace wherever bwrap works]
    #[arg(long, value_name = "LEVEL", value_enum)]
    sandbox: Option<SandboxLevel>,
    /// What its sandbox can connect to [default: the profile's, or ask]
    #[arg(long, value_name = "MODE", value_enum)]
    network: Option<NetworkMode>,
    /// Let it read and write one more folder of yours; can be repeated
    #[arg(long, value_name = "DIR")]
    add_dir: Vec<PathBuf>,
    /// Work in a checkout and on a branch of its own; `pilothouse land` brings the work back
    #[arg(long)]
    isolate: bool,
    /// Isolate it, starting from a branch, a commit, a session's work, or with `uncommitted` your own
    #[arg(long, value_name = "REF|SESSION")]
    from: Option<String>,
    /// Isolate it, on a branch of this name; one that the project has is continued
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Trust the workspace from now on: its hooks, MCP servers and rules load
    #[arg(long)]
    trust: bool,
}

impl SessionFlags {
    pub fn into_request(self, name: Option<String>, budget: BudgetFlags, here: &Surroundings) -> NewSession {
        NewSession {
            issue: None,
            pull_request: None,
            setup: None,
            remember: None,
            profile: self.agent.or(self.profile),
            cwd: here.folder(self.cwd),
            name,
            model: self.model.and_then(unless_default),
            effort: self.effort.and_then(unless_default),
            plan_mode: self.plan,
            approvals: self.approvals,
            sandbox: self.sandbox,
            network: self.network,
            isolate: self.isolate || self.from.is_some() || self.branch.is_some(),
            from: self.from,
            branch: self.branch,
            add_dirs: self.add_dir.iter().map(|folder| here.path(folder)).collect(),
            trust: self.trust.then_some(true),
            allowance: budget.allowance(),
        }
    }
}

#[derive(Clone, Copy, Debug, Args)]
pub struct BudgetFlags {
    /// Pause the work when it has cost this much
    #[arg(long, value_name = "DOLLARS", value_parser = amounts::dollars)]
    max_cost: Option<f64>,
    /// Pause the work when it has used so many, such as 500k or 2M
    #[arg(long, value_name = "COUNT", value_parser = amounts::tokens)]
    max_tokens: Option<u64>,
}

impl BudgetFlags {
    pub fn allowance(self) -> Allowance {
        Allowance { max_cost_usd: self.max_cost, max_tokens: self.max_tokens }
    }
}

#[derive(Debug, Args)]
pub struct TaskOptionFlags {
    /// Higher ones start first
    #[arg(long, value_enum, default_value_t)]
    priority: Priority,
    /// Fail the task when it has worked for this long, such as 45m or 2h
    #[arg(long, value_name = "SPAN", value_parser = amounts::span)]
    time_limit: Option<u32>,
    /// How often a passing fault of the model's service is retried [default: 3]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Run this in the sandbox when the agent has finished; a failure goes back to the agent
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// How often it goes back [default: 3]
    #[arg(long, value_name = "N", requires = "check")]
    check_rounds: Option<u32>,
}

impl TaskOptionFlags {
    pub fn options(self) -> TaskOptions {
        let Self { priority, time_limit, retries, check, check_rounds } = self;
        TaskOptions {
            after: Vec::new(),
            priority,
            time_limit_seconds: time_limit,
            retries,
            check,
            check_rounds,
        }
    }
}

#[derive(Debug, Args)]
pub struct TaskFlags {
    /// Start only when that task is done; can be repeated
    #[arg(long, value_name = "TASK", value_delimiter = ',')]
    after: Vec<TaskId>,
    #[command(flatten)]
    rest: TaskOptionFlags,
}

impl TaskFlags {
    pub fn options(self) -> TaskOptions {
        TaskOptions { after: self.after, ..self.rest.options() }
    }
}
