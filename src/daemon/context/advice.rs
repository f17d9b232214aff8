//! The next step for each kind of problem.

use crate::{
    config::AgentSpec,
    model::{Problem, Reason, Session},
};

pub const RESUME: &str = "Resume to carry on.";

/// Adds the next step to a problem that ended its turn.
pub fn after_failure(problem: &Problem, spec: Option<&AgentSpec>, session: &Session) -> Problem {
    let step = match problem.reason {
        Reason::Auth if session.profile != session.agent => format!(
            "Log in within `pilothouse launch {}`, or apply a provider to it, then resume.",
            session.profile
        ),
        Reason::Auth => format!("{}, then resume.", spec.map_or("Log in", |spec| &spec.login_hint)),
        Reason::Missing => "Then resume.".into(),
        Reason::RateLimit => "Resume when the limit has reset, or switch the model or the agent.".into(),
        Reason::Refusal => format!(
            "The same request would be refused again. Reword it with `pilothouse resume {} PROMPT`, or switch the model.",
            session.id
        ),
        Reason::Model => {
            format!("Choose another with `pilothouse session model {} NAME`, then resume.", session.id)
        }
        Reason::Quota => {
            "Add credit or raise the limit with the provider, then resume. Or switch the agent.".into()
        }
        Reason::OutputLimit => "Resume with a prompt that asks for the work in smaller steps.".into(),
        Reason::ContextLimit => {
            format!("Make room with `pilothouse session rollover {}`, or switch the model.", session.id)
        }
        Reason::Api => "Check the network and the provider's status, then resume.".into(),
        Reason::ThreadLost => "The agent no longer has this conversation. Resume to begin a new one.".into(),
        Reason::Ungated => {
            "It was stopped, since it could act without asking. See `pilothouse doctor`.".into()
        }
        Reason::Settings => "Mend the file, then resume.".into(),
        Reason::Sandbox => "Mend that and resume; `pilothouse doctor` checks the sandbox.".into(),
        Reason::Workspace => "Mend that and resume, or remove the session.".into(),
        Reason::Crash => "Resume to carry on. If it happens again, see `pilothouse doctor`.".into(),
        Reason::Check => format!(
            "Resume to give the agent more rounds; `pilothouse resume {} HINT` adds a hint.",
            session.id
        ),
        Reason::TimeLimit => "Resume to give it as long again.".into(),
        Reason::Budget => "Raise the budget, then resume.".into(),
        Reason::Silent | Reason::Daemon | Reason::Agent | Reason::Dependency => RESUME.into(),
    };
    Problem { detail: format!("{}\n{step}", problem.detail), ..problem.clone() }
}

/// Adds the next step to a problem of a turn that still runs.
pub fn while_running(problem: Problem) -> Problem {
    let step = match problem.reason {
        Reason::Silent => "It may only be busy. Wait, or stop and resume it.",
        Reason::RateLimit => {
            "That is a rate limit, and the agent keeps trying. Wait, or stop it and resume later."
        }
        _ => "The agent keeps trying. Wait, or stop it and resume later.",
    };
    Problem { detail: format!("{}\n{step}", problem.detail), ..problem }
}
