//! Why work cannot land, in words for the operator and for its agent.

use std::collections::BTreeMap;

use crate::{
    model::{Destination, Landed, Landing, LandingState, QueueEntry, Sentence, Session, limits, text},
    workspace::checkout::{Doubt, Doubts},
};

pub enum Failure {
    Conflict(Vec<String>),
    /// Its pull request has commits that the checkout lacks.
    Behind,
    FailedCommand(FailedCommand),
    /// The target has moved during a check that has failed.
    Outdated,
    Doubts(Doubts),
    Refused(Sentence),
}

/// A check or a hook that has failed.
#[derive(Clone)]
pub struct FailedCommand {
    /// Such as "the check `make test`".
    pub what: String,
    pub kind: CommandKind,
    pub output: String,
    /// The places that it could not connect to.
    pub refused: Vec<Destination>,
    /// The scripts of the check that the work has changed, and that ran as the target has them.
    pub kept_scripts: Vec<String>,
    /// The target fails it without this work too.
    pub fails_on_target: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CommandKind {
    /// The check, or the set-up before a run. These can fail without the work.
    Check,
    /// A hook that judges the work's own changes.
    Hook,
    /// The hook that judges its messages.
    Message,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Refused(Sentence::of(&error))
    }
}

fn onto(entry: &QueueEntry) -> &str {
    entry.work.as_ref().and_then(|work| work.onto.as_deref()).unwrap_or("the project")
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

/// The command with which a checkout gets what the project has fetched of `branch`, which is `REMOTE/NAME`.
pub fn fetch_command(branch: &str) -> String {
    format!("git fetch project {}", quote(&format!("+refs/remotes/{branch}:refs/remotes/{branch}")))
}

/// The prompt that has an agent take in the commits that others have pushed to its pull request.
pub fn catch_up(session: &Session) -> String {
    let branch = format!("origin/{}", session.isolation.as_ref().map_or("", |own| &own.branch));
    format!(
        "The pull request has commits that your checkout lacks. Commit what you have, run `{}` and `git merge {}`, and resolve any conflict.",
        fetch_command(&branch),
        quote(&branch)
    )
}

impl Failure {
    /// The cause in a few words, for the board.
    pub fn cause(&self, entry: &QueueEntry) -> String {
        match self {
            Self::Conflict(files) => {
                format!("the work conflicts with {} in {}", onto(entry), text::some_of(files))
            }
            Self::Behind => "the pull request has commits that the checkout lacks".to_owned(),
            Self::FailedCommand(FailedCommand { what, output, fails_on_target, .. }) => {
                let also = if *fails_on_target {
                    format!(", and fails on {} by itself too", onto(entry))
                } else {
                    String::new()
                };
                let line = Some(text::failure_line(output)).filter(|line| !line.is_empty());
                format!("{what} fails{also}{}", line.map(|line| format!(": {line}")).unwrap_or_default())
            }
            Self::Outdated => format!("{} has moved", onto(entry)),
            Self::Doubts(doubts) => explain(doubts),
            Self::Refused(sentence) => sentence.to_string(),
        }
    }

    /// The prompt that asks the agent to mend this failure. None if it could not.
    pub fn prompt(&self, session: &Session, entry: &QueueEntry) -> Option<String> {
        let (onto, remote) = (onto(entry), quote(&format!("project/{}", onto(entry))));
        let verb = if entry.options.how == Landing::Rebase { "rebase" } else { "merge" };
        let update = format!("Commit what you have. Then run `git fetch project` and `git {verb} {remote}`");
        let prompt = match self {
            Self::Conflict(files) => format!(
                "Your work conflicts with the project's branch {onto}, in:\n{}\n\n{update}, resolve the conflicts so that both sides keep their intent, and finish the {verb}.",
                text::quoted(&text::some_of(files))
            ),
            Self::Behind => catch_up(session),
            Self::FailedCommand(FailedCommand { fails_on_target: true, .. })
            | Self::Outdated
            | Self::Doubts(_)
            | Self::Refused(_) => {
                return None;
            }
            // The hook lacks something that it would download.
            Self::FailedCommand(FailedCommand {
                kind: CommandKind::Hook | CommandKind::Message,
                refused,
                ..
            }) if !refused.is_empty() => {
                return None;
            }
            Self::FailedCommand(FailedCommand { kind: CommandKind::Message, .. })
                if entry.options.message.is_some() && entry.options.how == Landing::Squash =>
            {
                return None;
            }
            Self::FailedCommand(FailedCommand { what, kind: CommandKind::Message, output, .. }) => format!(
                "Your work cannot land, because {what} fails:\n{}\n\nCommit what you have, and give each of your commits a message that passes.",
                text::quoted(output)
            ),
            Self::FailedCommand(FailedCommand { what, kind: CommandKind::Check, output, .. }) => format!(
                "Your work was merged with the project's branch {onto}, and {what} fails on the result:\n{}\n\n{update}, since other work may have landed. Mend the cause, without weakening the check or any test.{}",
                text::quoted(output),
                if verb == "rebase" { " Each of your commits must pass by itself." } else { "" }
            ),
            Self::FailedCommand(FailedCommand { what, output, .. }) => format!(
                "Your work cannot land, because {what} fails on it:\n{}\n\nMend the cause, and leave the hook as it is.",
                text::quoted(output)
            ),
        };
        Some(prompt + " Do not push. It is tried again when you have finished.")
    }

    pub fn into_result(self, session: &Session, entry: &QueueEntry) -> Landed {
        let id = entry.id;
        let cause = self.cause(entry);
        let tries = match entry.fixes.len() {
            0 => String::new(),
            rounds => format!(", after {} with the agent", text::plural(rounds, "round")),
        };
        let result =
            |state| Landed::new(session.id, id, state, format!("Nothing was changed{tries}: {cause}"));
        match self {
            Self::Conflict(mut conflicts) => {
                conflicts.truncate(limits::CHANGE_EVENTS);
                Landed { conflicts, ..result(LandingState::Conflict) }
            }
            Self::Behind => result(LandingState::Conflict),
            Self::FailedCommand(FailedCommand { kind, output, refused, kept_scripts, .. }) => {
                let rule = |place: &Destination| {
                    format!(
                        "It could not connect to {place}; `pilothouse policy add allow 'net: {place}'` lets it"
                    )
                };
                let script = |path: &String| {
                    format!(
                        "The work changes {path}, which ran as {} has it; with `--allow {}` only the new one counts",
                        onto(entry),
                        quote(path)
                    )
                };
                let way_past =
                    (kind != CommandKind::Check).then(|| "`--no-verify` leaves your hooks out".to_owned());
                let warnings =
                    refused.iter().map(rule).chain(kept_scripts.iter().map(script)).chain(way_past).collect();
                Landed { output: Some(output), warnings, ..result(LandingState::CheckFailed) }
            }
            Self::Doubts(doubts) => Landed {
                withheld: doubts
                    .keys()
                    .take(limits::CHANGE_EVENTS)
                    .map(|path| path.display().to_string())
                    .collect(),
                ..Landed::new(session.id, id, LandingState::Withheld, format!("Nothing was changed. {cause}"))
            },
            Self::Outdated => result(LandingState::Refused),
            Self::Refused(sentence) => Landed::new(session.id, id, LandingState::Refused, sentence),
        }
    }
}

fn explain(doubts: &Doubts) -> String {
    let mut by_reason = BTreeMap::<Doubt, Vec<String>>::new();
    doubts
        .iter()
        .for_each(|(path, doubt)| by_reason.entry(*doubt).or_default().push(path.display().to_string()));
    let sentence = |(doubt, paths): (Doubt, Vec<_>)| {
        let subject = if paths.len() == 1 { "This file" } else { "Each of these files" };
        format!("{subject} {doubt}: {}", text::some_of(&paths))
    };
    Vec::from_iter(by_reason.into_iter().map(sentence)).join(". ")
}
