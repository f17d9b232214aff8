//! Words the prompt of each turn of a task.

use crate::model::{Actor, Prompt, Session, Task};

const BEGUN: &str =
    "This task was begun earlier, and cut short. Check what is already done before you go on.";

/// What an agent answers to stay silent.
const NOTHING: &str = "NOTHING_TO_REPORT";

fn preface() -> String {
    format!(
        "This is a scheduled run, and the user may be away. If it finds nothing that they need to know, answer with {NOTHING} alone."
    )
}

/// Whether the agent has nothing to report. Any further word may be a finding.
pub fn is_silence(said: Option<&str>) -> bool {
    said.is_none_or(|said| {
        ["", NOTHING].contains(&said.trim_matches(|sign: char| sign.is_whitespace() || "*`.".contains(sign)))
    })
}

/// A slash command must stand first, and reaches no model.
pub fn is_slash_command(prompt: &Prompt) -> bool {
    prompt.heading().is_none() && prompt.text.trim_start().starts_with('/')
}

/// A task that has begun goes on without its prompt, as long as that is the last one in the conversation.
pub fn next(task: &Task, session: &Session, resume_prompt: &str) -> (Actor, Prompt) {
    let follow_up = task.progress.follow_up.as_deref();
    let is_known =
        task.delivered && session.remembers_last_turn() && task.progress.turn_at == Some(session.active_at);
    let is_prose = task.sequel.is_none() && !is_slash_command(&task.prompt);
    let with =
        |more: &str| Prompt { text: format!("{}\n\n{more}", task.prompt.text).into(), ..task.prompt.clone() };
    let prompt = match follow_up {
        Some(follow_up) if is_known || !is_prose => follow_up.into(),
        Some(follow_up) => with(follow_up),
        None if is_prose && is_known => resume_prompt.into(),
        None if is_prose && task.delivered => with(BEGUN),
        None => task.prompt.clone(),
    };
    let has_output = follow_up.is_some() && task.progress.checks_failed > 0;
    let prompt = Prompt { quotes: prompt.quotes || has_output, ..prompt };
    let by = match &task.prompt.from {
        _ if task.sequel.is_some() || task.progress.turns > 0 => Actor::Pilothouse,
        Some(_) => Actor::Agent,
        None => Actor::Operator,
    };
    (by, prompt)
}

/// Puts before a prompt who has sent it, and all that the session has yet to tell its agent.
pub fn introduced(mut prompt: Prompt, task: &Task, session: &Session) -> Prompt {
    let preface = task.schedule.filter(|_| prompt == task.prompt).map(|_| preface());
    if let Some(heading) = prompt.heading().or(preface) {
        prompt.text = format!("[Pilothouse] {heading}\n\n{}", prompt.text).into();
    }
    if !session.untold.is_empty() {
        prompt.text =
            format!("[Pilothouse] {}\n\n{}", session.untold.join("\n[Pilothouse] "), prompt.text).into();
    }
    if let Some(handover) = &session.handover {
        prompt.text = format!("{handover}\n\n# Your task now\n\n{}", prompt.text).into();
    }
    prompt
}

#[test]
fn a_begun_task_is_repeated_only_to_a_conversation_that_lacks_it() {
    use crate::model::{SessionId, TaskId};
    let mut session = Session::stand_in(SessionId(1), jiff::Timestamp::UNIX_EPOCH);
    let mut task = Task::new(TaskId(1), session.id, "Mend it".into());
    let words = |task: &Task, session: &Session| next(task, session, "Go on").1.text.to_string();
    assert_eq!(words(&task, &session), "Mend it");
    (task.delivered, task.progress.turn_at) = (true, Some(session.active_at));
    assert_eq!(words(&task, &session), format!("Mend it\n\n{BEGUN}"));
    session.thread = Some("known".to_owned());
    assert_eq!(words(&task, &session), "Go on");
    task.progress.follow_up = Some("The check fails".to_owned());
    assert_eq!(words(&task, &session), "The check fails");
}
