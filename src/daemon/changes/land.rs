//! Lands the work of an isolated session, or words what stands in its way.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use nix::unistd::Pid;

use super::files::SessionFiles;
use crate::{
    config::{Paths, knowledge::Knowledge},
    daemon::checkpoints::{attribution::Call, project_git, recorder, runs_outside},
    model::{Environment, Fingerprint, Landing, Sentence, Task, limits, text},
    policy::Footprint,
    protocol::Landed,
    sandbox::{self, Suspended},
    workspace::checkout::{Doubt, Isolated, Lander, Outcome, Recorder},
};

pub struct Request {
    pub how: Landing,
    pub message: Option<String>,
    pub allow: Vec<String>,
}

/// Its lock lets one landing at a time go on in a project.
fn lock_file(paths: &Paths, project: &Path) -> Result<File> {
    let name = format!("landing-{:016x}.lock", Fingerprint::of(project.as_os_str().as_encoded_bytes()).0);
    Ok(File::options().create(true).append(true).read(true).open(paths.runtime().join(name))?)
}

/// Completes or takes back each landing that an earlier daemon has left.
pub fn recover_all(paths: &Paths) {
    for found in Isolated::all(&paths.checkouts).into_iter().filter(Isolated::is_landing) {
        let Ok(lock) = lock_file(paths, &found.isolation.project) else { continue };
        let (is_dead, checkouts) = (lock.try_lock().is_ok(), paths.checkouts.clone());
        let recover = move || {
            let recovered = lock.lock().map_err(Into::into).and_then(|()| {
                let mut checkout = Isolated::at(&checkouts, &found.path).context("its record is gone")?;
                checkout.recover(&project_git(&Environment::current(), &found.isolation.project)?)
            });
            if let Err(error) = recovered {
                tracing::warn!(session = %found.session, "cannot end a landing: {error:#}");
            }
        };
        // A process that lives on ends its landing by itself, unless it dies too.
        if is_dead { recover() } else { drop(std::thread::spawn(recover)) }
    }
}

fn names(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<String> {
    paths.into_iter().map(|path| path.as_ref().to_string_lossy().into_owned()).collect()
}

/// With a conflict comes the prompt that would resolve it. `session_host` is that of the session's agent, if it runs.
pub fn run(
    subject: &SessionFiles,
    request: Request,
    tasks: &[Task],
    session_host: Option<Pid>,
) -> Result<(Landed, Option<String>)> {
    let SessionFiles { paths, shell, session, .. } = subject;
    let name = &session.name;
    let isolation = session.isolation.as_ref().with_context(|| {
        let cause = format!("{name} works in the project itself, so there is nothing to land. ");
        Sentence::from(cause).command("run --isolate").text(" starts one that does not")
    })?;
    let (project, git) = (&isolation.project, project_git(shell, &isolation.project)?);
    let lock = lock_file(paths, project)?;
    lock.lock()?;
    for mut other in
        Isolated::all(&paths.checkouts).into_iter().filter(|other| other.isolation.project == *project)
    {
        other.recover(&git)?;
    }
    let found = Isolated::present(&paths.checkouts, &session.workspace);
    let mut checkout =
        found.with_context(|| format!("{name} has no checkout now: it has not begun, or was cleaned up"))?;
    ensure!(!checkout.is_landing(), "an earlier landing could not be ended");
    let first = tasks.iter().find(|task| checkout.landed_at().is_none_or(|at| task.created_at > at));
    let subject = first.and_then(|task| Some(text::one_line(task.prompt.text.trim().lines().next()?, 72)));
    let (gh, lists) = (sandbox::find_program("gh", shell, project), Knowledge::only_lists(paths)?);
    // So that no session at work in the project takes what lands for its own.
    let _call =
        Call::new(session.id, project, Footprint { is_open: true, ..Footprint::default() }, "").open();
    // A command in the background could put a link in a file's place while git reads it.
    let suspended = session_host.map(Suspended::below);
    let recorder = Recorder {
        message: request.message.or(subject).unwrap_or_else(|| name.clone()),
        allowed: request.allow,
        is_landing: true,
        ..recorder(paths, git, [&session.workspace])?
    };
    let lander = Lander { recorder, gh: gh.as_deref(), how: request.how, lock: &lock };
    Ok(match lander.land(&mut checkout, suspended)? {
        Outcome::Landed { sentence, commit, mut files, withheld, left_out, submodules } => {
            let (message, withheld) =
                (format!("{sentence} ({})", text::plural(files.len(), "file")), names(withheld));
            files.retain(|file| runs_outside(&lists, file));
            let moved = format!(
                "These submodules have their new commits as the branch {}; push it, and run `git submodule update`",
                isolation.branch
            );
            let warnings = [
                (&withheld, "These may hold secrets, and did not land"),
                (&files, "These later run outside the sandbox"),
                (&names(left_out), "The files in these repositories did not land"),
                (&names(submodules), &moved),
            ];
            let warnings = warnings.iter().filter(|(files, _)| !files.is_empty());
            let warnings =
                warnings.map(|(files, what)| format!("{what}: {}", text::some_of(files))).collect();
            (Landed { message, commit: Some(commit), warnings, withheld, ..Landed::default() }, None)
        }
        Outcome::Conflict { onto, mut files } => {
            let (remote, named) =
                (shlex::try_quote(&format!("project/{onto}"))?.into_owned(), text::some_of(&files));
            let prompt = format!(
                "Your work conflicts with the project's branch {onto}, in: {named}\n\nCommit what you have. Then run `git fetch project` and \
                 `git merge {remote}`, resolve the conflicts so that both sides keep their intent, and commit the merge. Do not push."
            );
            files.truncate(limits::DIFF_FILES);
            let message = format!("Nothing was changed: the work conflicts with {onto} in {named}");
            (Landed { message, conflicts: files, ..Landed::default() }, Some(prompt))
        }
        Outcome::Doubts(doubts) => {
            let withheld = names(doubts.keys().take(limits::DIFF_FILES));
            (
                Landed {
                    message: format!("Nothing was changed. {}", explain(&doubts)),
                    withheld,
                    ..Landed::default()
                },
                None,
            )
        }
    })
}

fn explain(doubts: &BTreeMap<PathBuf, Doubt>) -> String {
    let mut by_reason = BTreeMap::<Doubt, Vec<&PathBuf>>::new();
    doubts.iter().for_each(|(path, doubt)| by_reason.entry(*doubt).or_default().push(path));
    let sentence = |(doubt, paths): (Doubt, Vec<_>)| {
        format!(
            "{} {doubt}: {}",
            if paths.len() == 1 { "This file" } else { "Each of these files" },
            text::some_of(&names(paths))
        )
    };
    Vec::from_iter(by_reason.into_iter().map(sentence)).join(". ")
}
