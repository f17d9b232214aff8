//! Lands the work of an isolated session, or words its conflicts as a task for the agent.

use anyhow::{Context, Result, ensure};

use super::{Job, project_git, runs_outside};
use crate::{
    config::knowledge::Knowledge,
    model::{Landing, Task, limits, text},
    protocol::Landed,
    sandbox,
    workspace::checkout::{Isolated, Lander, Outcome},
};

/// Of the files in one sentence.
const NAMED: usize = 20;

fn some_of(files: &[String]) -> String {
    let names: Vec<_> = files.iter().take(NAMED).map(|file| text::one_line(file, 200)).collect();
    format!("{}{}", names.join(", "), if files.len() > NAMED { ", …" } else { "" })
}

/// With a conflict comes the prompt that would resolve it.
pub fn run(
    job: &Job,
    how: Landing,
    message: Option<String>,
    tasks: &[Task],
) -> Result<(Landed, Option<String>)> {
    let Job { paths, shell, session, .. } = job;
    let (name, project) = (&session.name, session.project());
    ensure!(
        session.isolation.is_some(),
        "{name} works in the project itself, so there is nothing to land. `pilothouse run --isolate` starts one that does not"
    );
    let found = Isolated::at(&paths.checkouts, &session.workspace).filter(|checkout| checkout.path.is_dir());
    let mut checkout =
        found.with_context(|| format!("{name} has no checkout now: it has not begun, or was cleaned up"))?;
    let first = tasks.iter().find(|task| checkout.landed_at().is_none_or(|at| task.created_at > at));
    let subject = first.and_then(|task| Some(text::one_line(task.prompt.text.trim().lines().next()?, 72)));
    let message = &message.or(subject).unwrap_or_else(|| name.clone());
    let (gh, lists) = (sandbox::find_program("gh", shell, project), Knowledge::only_lists(paths)?);
    Ok(
        match (Lander { git: project_git(shell, project)?, gh: gh.as_deref(), how, message })
            .land(&mut checkout)?
        {
            Outcome::Landed { sentence, commit, mut files, left_out } => {
                let message = format!("{sentence} ({})", text::plural(files.len(), "file"));
                files.retain(|file| runs_outside(&lists, file));
                let warnings = [
                    (files, "These later run outside the sandbox"),
                    (left_out, "The files in these repositories did not land"),
                ];
                let warnings = warnings
                    .iter()
                    .filter(|(files, _)| !files.is_empty())
                    .map(|(files, what)| format!("{what}: {}", some_of(files)));
                (
                    Landed {
                        message,
                        commit: Some(commit),
                        warnings: warnings.collect(),
                        ..Landed::default()
                    },
                    None,
                )
            }
            Outcome::Conflict { onto, mut files } => {
                let (remote, named) =
                    (shlex::try_quote(&format!("project/{onto}"))?.into_owned(), some_of(&files));
                let prompt = format!(
                    "Your work conflicts with the project's branch {onto}, in: {named}\n\nCommit what you have. Then run `git fetch project` and \
                 `git merge {remote}`, resolve the conflicts so that both sides keep their intent, and commit the merge. Do not push."
                );
                files.truncate(limits::DIFF_FILES);
                let message = format!("Nothing was changed: the work conflicts with {onto} in {named}");
                (Landed { message, conflicts: files, ..Landed::default() }, Some(prompt))
            }
        },
    )
}
