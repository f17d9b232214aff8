//! The three things that the queue does with git: it reads a checkout, builds a candidate, and lands that. All block.

use std::{path::Path, sync::Arc};

use anyhow::{Context as _, Result, anyhow};
use nix::unistd::Pid;

use super::{failure::Failure, gate::Gate, inputs::Inputs};
use crate::{
    config::knowledge::Knowledge,
    daemon::{
        checkpoints::{attribution::Call, runs_outside},
        settings,
    },
    forge::Proposal,
    model::{Fix, Landed, Landing, LandingState, QueueEntry, QueuedWork, text},
    policy::Footprint,
    sandbox::Suspended,
    workspace::{
        checkout::{self, Builder, Built, Candidate, Lander, hooks, target},
        commands,
        git::Git,
    },
};

/// A candidate, with all that checking and landing it takes.
pub struct Prepared {
    pub inputs: Inputs,
    pub entry: QueueEntry,
    pub work: QueuedWork,
    pub candidate: Candidate,
    pub gate: Gate,
    /// An earlier daemon has moved the target to it.
    pub has_landed: bool,
}

impl Prepared {
    /// Whether the target has got a commit that the candidate is not built on.
    pub fn is_outdated(&self) -> Result<bool> {
        let Some(onto) = self.work.onto.as_deref().filter(|_| self.entry.options.how.moves_target()) else {
            return Ok(false);
        };
        let git = self.inputs.git()?;
        Ok(!git.descends(&self.candidate.base, &target::tip(&git, onto)?))
    }
}

pub struct Finished {
    pub landed: Landed,
    pub fix: Option<Fix>,
    /// The address of its pull request, unless the session has that already.
    pub proposed: Option<String>,
}

/// `session_host` is that of the session's agent, if it runs.
pub fn read(inputs: &Inputs, entry: &QueueEntry, session_host: Option<Pid>) -> Result<QueuedWork, Failure> {
    let git = inputs.git()?;
    let _lock = inputs.lock(&git)?;
    let checkout = inputs.checkout()?;
    let recorder = inputs.recorder(git, &entry.options)?;
    let onto = entry.work.as_ref().map_or(&entry.options.onto, |first| &first.onto);
    // A command in the background could put a link in a file's place while git reads it.
    let _suspended = session_host.map(Suspended::below);
    let work =
        checkout::take(&recorder, &checkout, entry.options.how, onto.as_deref())?.map_err(Failure::Doubts)?;
    // What an agent says of its fix does not describe the work.
    let first = entry.work.as_ref().map(|first| first.message.clone()).filter(|message| !message.is_empty());
    Ok(QueuedWork { message: first.unwrap_or(work.message), ..work })
}

/// Without `base`, it builds on the target's tip.
pub fn build(inputs: Inputs, entry: QueueEntry, base: Option<String>) -> Result<Arc<Prepared>, Failure> {
    let git = inputs.git()?;
    let how = entry.options.how;
    let work = entry.work.clone().context("its checkout was not read")?;
    let gate = Gate::of(&inputs, &git, &entry.options)?;
    let _lock = inputs.lock(&git)?;
    let checkout = inputs.checkout()?;
    let recorder = inputs.recorder(git.clone(), &entry.options)?;
    let (_, tip) = target::choose(&git, &inputs.project(), how, work.onto.as_deref())?;
    let builder = Builder {
        recorder: &recorder,
        checkout: &checkout,
        entry: &entry,
        work: &work,
        is_checked: gate.check.is_some(),
    };
    if let Some(candidate) = builder.already_landed(&tip)? {
        return Ok(Arc::new(Prepared { inputs, entry, work, candidate, gate, has_landed: true }));
    }
    if let Some(own) = inputs.session.open_pull_request().filter(|_| how == Landing::Pr)
        && git.commit(&own.head).is_some()
        && !git.descends(&work.commit, &own.head)
    {
        return Err(Failure::Behind);
    }
    let candidate = match builder.build(&base.unwrap_or(tip))? {
        Built::Candidate(candidate) => candidate,
        Built::Conflict(files) => return Err(Failure::Conflict(files)),
        Built::Doubts(doubts) => return Err(Failure::Doubts(doubts)),
    };
    candidate.fix.iter().try_for_each(|fix| {
        check_fix(
            &inputs,
            &git,
            &gate,
            fix,
            [&candidate.base, entry.reviewed.as_ref().unwrap_or(&candidate.base)],
        )
    })?;
    Ok(Arc::new(Prepared { inputs, entry, work, candidate, gate, has_landed: false }))
}

/// Nobody has seen a fix, so it must leave alone what judges later work, or runs with the user's rights.
/// `seen` are the commits that the user knows.
fn check_fix(
    inputs: &Inputs,
    git: &Git,
    gate: &Gate,
    Fix { files, after, .. }: &Fix,
    seen: [&str; 2],
) -> Result<()> {
    let lists = Knowledge::only_lists(&inputs.server.paths)?;
    let guarded = [gate.scripts(), hooks::own_files(git, &inputs.project(), files)?].concat();
    let is_guarded = |file: &&String| {
        let text =
            |tree: &str| git.text(&["cat-file", "blob", &format!("{tree}:{file}")]).unwrap_or_default();
        runs_outside(&lists, file)
            || guarded.iter().any(|own| Path::new(file).starts_with(own))
            || !gate.is_open()
                && commands::redefines(file, gate.check.as_deref(), || (text(after), seen.map(text)))
    };
    match &Vec::from_iter(files.iter().filter(is_guarded).cloned())[..] {
        [] => Ok(()),
        touched => Err(anyhow!(
            "the agent's fix changes {}, which is part of a check or runs outside the sandbox; review it, and land it again",
            text::some_of(touched)
        )),
    }
}

/// None, with nothing changed, if the target has moved since the candidate was built, or the check or a hook has changed.
pub fn land(prepared: &Prepared) -> Result<Option<Finished>> {
    let Prepared { inputs, entry, work, candidate, gate, has_landed } = prepared;
    let git = inputs.git()?;
    let how = entry.options.how;
    if !has_landed && !Gate::of(inputs, &git, &entry.options)?.judges_like(gate) {
        return Ok(None);
    }
    let lock = inputs.lock(&git)?;
    let mut checkout = inputs.checkout()?;
    let branch = checkout.isolation.branch.clone();
    let mut lander = Lander { git: &git, checkout: &mut checkout, lock: &lock };
    let mut pushed = None;
    let mut warnings = warnings(prepared, &branch)?;
    let mut proposed = None;
    let mut sentence = match work.onto.as_deref().filter(|_| how.moves_target()) {
        Some(onto) => {
            // So that no session at work in the project takes what lands for its own.
            let footprint = Footprint { is_open: true, ..Footprint::default() };
            let _call = Call::new(inputs.session.id, &inputs.project(), footprint, "").open();
            if !has_landed && !lander.advance(onto, work, candidate)? {
                return Ok(None);
            }
            match how {
                Landing::Squash => format!("Squashed {branch} into {onto}"),
                Landing::Rebase => format!("Rebased {branch} onto {onto}"),
                _ => format!("Merged {branch} into {onto}"),
            }
        }
        None => {
            lander.make_branch(work)?;
            let sentence = match how {
                Landing::Pr => propose(prepared, &git, &branch, &mut proposed)?,
                _ => format!("The project has the work as the branch {branch}"),
            };
            lander.record_branch(work).map(|()| sentence)?
        }
    };
    lander.tell_stack(how.moves_target());
    sentence += &format!(" ({})", text::plural(candidate.files.len(), "file"));
    if let Some(onto) = work.onto.as_deref().filter(|_| entry.options.push) {
        let remote = target::remote_of(&git, onto);
        let result = target::push(&git, &remote, onto);
        pushed = Some(result.is_ok());
        match result {
            Ok(()) => sentence += &format!(", and pushed it to {remote}"),
            Err(error) => warnings.push(format!("{onto} is not pushed: {error:#}")),
        }
    }
    let landed = Landed {
        commit: Some(candidate.result.clone()),
        withheld: work.withheld.clone(),
        warnings,
        pushed,
        ..Landed::new(inputs.session.id, entry.id, LandingState::Landed, sentence)
    };
    Ok(Some(Finished { landed, fix: candidate.fix.clone().filter(|_| !entry.is_automatic), proposed }))
}

fn warnings(Prepared { inputs, work, candidate, gate, .. }: &Prepared, branch: &str) -> Result<Vec<String>> {
    let lists = Knowledge::only_lists(&inputs.server.paths)?;
    let flagged = Vec::from_iter(candidate.files.iter().filter(|file| runs_outside(&lists, file)).cloned());
    let moved = format!(
        "These submodules have their new commits as the branch {branch}; push it, and run `git submodule update`"
    );
    let all = [
        (&work.withheld, "These may hold secrets, and did not land"),
        (&flagged, "These later run outside the sandbox"),
        (&work.left_out, "The files in these repositories did not land"),
        (&work.submodules, &moved),
    ];
    let named = all.iter().filter(|(files, _)| !files.is_empty());
    Ok(named
        .map(|(files, what)| format!("{what}: {}", text::some_of(files)))
        .chain(gate.warning.clone())
        .collect())
}

/// Pushes the branch, and opens its pull request if it has none. Gives a sentence about that.
fn propose(
    Prepared { inputs, work, .. }: &Prepared,
    git: &Git,
    branch: &str,
    proposed: &mut Option<String>,
) -> Result<String> {
    let push = || {
        target::push(git, "origin", branch)
            .with_context(|| format!("the branch {branch} is made, but not pushed"))
    };
    if let Some(open) = inputs.session.open_pull_request() {
        return push().map(|()| format!("Pushed {branch} to {}", open.url));
    }
    let finding = settings::forge::of_project(inputs.project(), inputs.shell()?, &inputs.config);
    let mut forge = inputs.runtime.block_on(finding).context("no pull request can be opened")?;
    push()?;
    let (title, body) = work.message.split_once('\n').unwrap_or((&work.message, ""));
    let closes = inputs.session.issue.map(|number| format!("\n\nCloses #{number}")).unwrap_or_default();
    let body = format!("{}{closes}", body.trim());
    let opening = forge.propose(Proposal { branch, base: work.onto.as_deref(), title, body: body.trim() });
    let (url, is_new) = inputs
        .runtime
        .block_on(opening)
        .with_context(|| format!("the branch {branch} is pushed, but has no pull request"))?;
    let url = proposed.insert(text::one_line(&url, 300));
    Ok(if is_new { format!("Opened {url}") } else { format!("Pushed {branch} to {url}") })
}
