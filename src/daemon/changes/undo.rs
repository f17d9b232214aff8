//! Takes a turn back, or one file of it, and brings it back again.

use std::{path::Path, sync::Arc};

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;

use super::{diff, files::SessionFiles, rewind};
use crate::{
    config::Config,
    daemon::{
        checkpoints::{TrackedWorkspace, attribution::Call},
        memory::MemoryService,
        user_git::project_git,
    },
    model::{
        Amendment, ChangedFile, Entry, EntryId, Environment, FileStatus, NamedUndo, RefChange, Step, TaskId,
        ThreadHead, TurnCheckpoints, UndoAction, UndoRecord, limits, text,
    },
    policy::Footprint,
    profile::Profile,
    protocol::{Extent, UndoKind, UndoOptions, UndoPlan},
    workspace::{
        checkpoint::{self, Changes},
        git,
        hunks::Hunk,
        refs::{self, RestorePlan},
    },
};

/// The most files that are named to the agent.
const NAMED: usize = 20;

pub struct UndoOutcome {
    pub undo_plan: UndoPlan,
    /// The turns as they are to be stored now.
    pub turn_checkpoints: Vec<TurnCheckpoints>,
    /// For the transcript, and for the agent. None if nothing was touched.
    pub told: Option<(String, Option<String>)>,
    /// Where the conversation is to go on, if that changes.
    pub head: Option<ThreadHead>,
}

/// Each change goes from its `before` to its `after`.
#[derive(Default)]
struct Plan {
    what: String,
    changes: Changes,
    refs: Vec<RefChange>,
    /// The refs that someone else may have changed.
    uncertain_refs: Vec<RefChange>,
    entries: Vec<EntryId>,
    reverted: Option<String>,
}

fn choose<'a>(
    subject: &'a SessionFiles,
    undo_kind: &UndoKind,
    extent: Extent,
    with_conversation: bool,
) -> Result<Vec<&'a TurnCheckpoints>> {
    let all = subject.turn_checkpoints.iter();
    let latest = match undo_kind {
        UndoKind::Redo => all.max_by_key(|turn| last_taken_back(turn)),
        _ if with_conversation => all.rev().find(|turn| {
            (turn.prompt.is_some() || turn.has_changes()) && !turn.is_forgotten(&subject.turn_checkpoints)
        }),
        _ => all
            .rev()
            .find(|turn| turn.has_changes() && turn.undone.as_ref().is_none_or(|undone| undone.from > 0)),
    };
    ensure!(
        !extent.is_whole() || matches!(undo_kind, UndoKind::File(_) | UndoKind::Hunk(..)),
        "a session is undone one turn at a time"
    );
    let mut turns = subject.turns(extent, latest)?;
    turns.retain(|turn| {
        if *undo_kind == UndoKind::Redo {
            last_taken_back(turn).is_some()
        } else {
            with_conversation || turn.has_changes()
        }
    });
    let name = &subject.session.name;
    match (turns.is_empty(), undo_kind, extent) {
        (false, ..) => Ok(turns),
        (_, UndoKind::Redo, _) => bail!("{name} has nothing to redo"),
        _ if with_conversation => bail!("{name} has no prompt that its conversation can go back to"),
        (_, _, Extent::Task(_) | Extent::Turn(_)) => bail!("that changed no file that checkpoints cover"),
        _ => bail!(
            "{name} has nothing to undo: it has changed no file that checkpoints cover, or all is undone"
        ),
    }
}

fn last_taken_back(turn: &TurnCheckpoints) -> Option<Timestamp> {
    let reverts = turn.amendments.iter().filter(|step| step.reverted.is_some()).map(|step| step.at);
    reverts.chain(turn.undone.as_ref().map(|undone| undone.at)).max()
}

/// The net changes of these steps. Without `with_uncertain`, a file that only an uncertain step has changed is marked.
fn changes_of(tracked: &TrackedWorkspace, steps: &[&Step], with_uncertain: bool) -> Result<Changes> {
    let (meant, doubted): (Vec<&Step>, Vec<_>) =
        steps.iter().partition(|step| with_uncertain || !step.is_uncertain);
    let compose =
        |steps: Vec<&Step>| tracked.store.changes(steps.into_iter().map(|step| (&step.before, &step.after)));
    let mut changes = compose(doubted)?;
    changes.values_mut().for_each(|change| change.is_uncertain = true);
    changes.extend(compose(meant)?);
    Ok(changes)
}

fn plan_undo(
    tracked: &TrackedWorkspace,
    turn_checkpoints: &mut [TurnCheckpoints],
    to_risky: bool,
    options: UndoOptions,
    label: &str,
) -> Result<Plan> {
    let (mut steps, mut entries) = (Vec::new(), Vec::new());
    for turn in turn_checkpoints {
        // An undo that has left something can be repeated.
        let end = turn
            .undone
            .as_ref()
            .map(|undone| undone.from)
            .filter(|from| *from > 0)
            .unwrap_or(turn.steps.len());
        let from = match to_risky {
            true => turn.steps[..end].iter().rposition(|step| step.is_risky),
            false => Some(0),
        };
        let from =
            from.with_context(|| format!("{label} has no risky action that was followed by a change"))?;
        let undone = turn.undone.get_or_insert_default();
        (undone.at, undone.from) = (Timestamp::now(), from);
        undone.with_uncertain |= options.uncertain;
        entries.extend(turn.remembered.iter().filter(|_| !to_risky));
        steps.extend(&turn.steps[from..end]);
    }
    let refs = |is_meant: bool| {
        let steps = steps.iter().filter(|step| is_meant == (options.uncertain || !step.is_uncertain));
        refs::compose(steps.flat_map(|step| &step.refs)).into_iter().map(RefChange::reversed).collect()
    };
    Ok(Plan {
        what: format!("undo {label}{}", if to_risky { " from its last risky action on" } else { "" }),
        changes: checkpoint::reversed(changes_of(tracked, &steps, options.uncertain)?),
        refs: refs(true),
        uncertain_refs: refs(false),
        entries,
        reverted: None,
    })
}

fn plan_redo(
    subject: &SessionFiles,
    tracked: &TrackedWorkspace,
    turn_checkpoints: &mut [TurnCheckpoints],
    label: &str,
) -> Result<Plan> {
    let newest = turn_checkpoints.iter().filter_map(last_taken_back).max();
    let mut amendments = turn_checkpoints.iter_mut().flat_map(|turn| &mut turn.amendments);
    if let Some(Amendment { before, after, reverted, .. }) = amendments.find(|step| Some(step.at) == newest)
        && let Some(path) = reverted.take()
    {
        let mut changes = tracked.store.changes([(&*after, &*before)])?;
        changes.retain(|changed, _| is_at_or_below(changed, &path));
        return Ok(Plan { what: format!("bring back the changes to {path}"), changes, ..Plan::default() });
    }
    let (mut steps, mut refs, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    let began = turn_checkpoints.first().map(|turn| turn.began_at);
    for turn in turn_checkpoints {
        let Some(UndoRecord { from, with_uncertain, refs: moved, withdrawn, .. }) = turn.undone.take() else {
            continue;
        };
        steps.extend(turn.steps[from..].iter().filter(|step| with_uncertain || !step.is_uncertain));
        refs.extend(moved);
        entries.extend(withdrawn);
    }
    // What was reverted before the undo stays reverted.
    let amendments = subject.turn_checkpoints.iter().flat_map(|turn| &turn.amendments);
    let mut reverts = Vec::from_iter(amendments.filter(|one| one.reverted.is_some() && Some(one.at) > began));
    reverts.sort_by_key(|one| one.at);
    let mut changes = changes_of(tracked, &steps, true)?;
    if !reverts.is_empty() {
        let own = steps.iter().map(|step| (&step.before, &step.after));
        let mut all =
            tracked.store.changes(own.chain(reverts.iter().map(|one| (&one.before, &one.after))))?;
        all.retain(|path, _| changes.contains_key(path));
        changes = all;
    }
    Ok(Plan {
        what: format!("redo {label}"),
        changes,
        refs: refs::compose(&refs).into_iter().map(RefChange::reversed).collect(),
        entries,
        ..Plan::default()
    })
}

/// Clients know a name that is not UTF-8 only as it is shown.
fn is_at_or_below(path: &Path, named: &str) -> bool {
    named == "." || Path::new(&*path.to_string_lossy()).starts_with(named)
}

fn plan_revert(
    subject: &SessionFiles,
    mut changes: Changes,
    wanted: &str,
    options: UndoOptions,
    label: &str,
) -> Result<Plan> {
    let named = subject.meanings(wanted).find(|named| changes.keys().any(|path| is_at_or_below(path, named)));
    if named.is_none()
        && diff::checkout(subject).is_some()
        && diff::find(subject, Extent::Session, wanted).is_ok()
    {
        bail!(
            "the agent has not changed {wanted} in {label}; edit it in the checkout, or revert a hunk of it"
        );
    }
    let named = named.with_context(|| diff::not_among(wanted))?;
    changes.retain(|path, _| is_at_or_below(path, &named));
    for (path, change) in &mut changes {
        // A file that the user names is reverted even if it is uncertain.
        change.is_uncertain &= !options.uncertain && path.to_string_lossy() != named;
    }
    let what = format!("revert {named} in {label}");
    Ok(Plan { what, changes: checkpoint::reversed(changes), reverted: Some(named), ..Plan::default() })
}

fn plan_hunk(tracked: &TrackedWorkspace, file: ChangedFile, line: usize) -> Result<Plan> {
    let path = &file.path;
    ensure!(!file.is_opaque && !file.is_link(), "{path} has no lines that can be reverted; revert all of it");
    let hunk = Hunk::all(&file.diff).into_iter().find(|hunk| hunk.holds(line));
    let hunk = hunk.with_context(|| format!("no hunk of {path} has line {line}"))?;
    Ok(Plan {
        what: format!(
            "revert the change in lines {} to {} of {path}",
            hunk.span().start(),
            hunk.span().end()
        ),
        changes: checkpoint::edited(&tracked.store, path.as_ref(), |text| hunk.revert(text))?,
        reverted: Some(path.clone()),
        ..Plan::default()
    })
}

pub struct Request {
    pub undo_kind: UndoKind,
    pub extent: Extent,
    pub options: UndoOptions,
    /// False for a dry run, which only lists what it would do.
    pub is_real: bool,
    /// `config` and `agent_shell` say where the agent saves its conversations.
    pub config: Arc<Config>,
    pub agent_shell: Arc<Environment>,
}

pub fn run(
    subject: &SessionFiles,
    memory: &MemoryService,
    Request { mut undo_kind, extent, options, is_real, config, agent_shell }: Request,
) -> Result<UndoOutcome> {
    let mut turn_checkpoints =
        Vec::from_iter(choose(subject, &undo_kind, extent, options.conversation)?.into_iter().cloned());
    let tracked = subject.tracked()?;
    close_turns(&tracked, &mut turn_checkpoints)?;
    let last = turn_checkpoints.last().context("no turn was chosen")?;
    let brief = last.brief();
    let label = last.brief().to_string();
    let began_on = last.branch.clone();
    let is_redo = undo_kind == UndoKind::Redo;
    let began_at = turn_checkpoints[0].began_at;
    let head = if options.conversation {
        let spec = config.profile(&subject.paths, &subject.session.profile)?.spec(subject.session.sandbox);
        Some(rewind::head_before(&turn_checkpoints, subject, &Profile { spec, shell: agent_shell })?)
    } else if is_redo {
        rewind::head_to_restore(&turn_checkpoints[0], subject)
    } else {
        None
    };
    let mut warnings = Vec::new();
    let revert = |wanted: &str, turns: &[TurnCheckpoints]| {
        let changes = diff::standing(&tracked, &Vec::from_iter(turns), extent)?;
        plan_revert(
            subject,
            changes,
            wanted,
            options,
            if extent.is_whole() { "the whole session" } else { &label },
        )
    };
    let plan = match &mut undo_kind {
        UndoKind::Undo => plan_undo(&tracked, &mut turn_checkpoints, false, options, &label)?,
        UndoKind::LastRisky => plan_undo(&tracked, &mut turn_checkpoints, true, options, &label)?,
        UndoKind::Redo => plan_redo(subject, &tracked, &mut turn_checkpoints, &label)?,
        UndoKind::File(wanted) => revert(wanted, &turn_checkpoints)?,
        UndoKind::Hunk(wanted, line, shown) => {
            let file = diff::find(subject, extent, wanted)?;
            // If the file has changed since it was shown, the line may lie in another hunk.
            ensure!(
                *shown.get_or_insert(file.version) == file.version,
                "{wanted} has changed again; look at it once more"
            );
            warnings.extend(file.note.as_ref().map(|note| format!("{}: {note}.", file.path)));
            match file.status {
                FileStatus::Modified => plan_hunk(&tracked, file, *line)?,
                // A file that is new or gone has one hunk.
                _ => revert(wanted, &turn_checkpoints)?,
            }
        }
    };

    let spared = Some(began_at).filter(|_| !is_redo && !options.commits);
    let (ref_plan, mut refs) = plan_refs(subject, &tracked, &plan, spared)?;
    if let Some((then, now)) = began_on.zip(git::branch(&tracked.workspace)).filter(|(then, now)| then != now)
        && !ref_plan.as_ref().is_some_and(RestorePlan::moves_head)
    {
        warnings.push(format!("The turn began on {then}, and you are on {now}. You stay there."));
    }
    // So that no session at work in this folder takes these changes for its own.
    let named = plan.changes.keys().filter(|_| is_real).map(|path| tracked.workspace.join(path)).collect();
    let _call = Call::new(
        subject.session.id,
        &tracked.workspace,
        Footprint { named, is_open: false, moves_refs: is_real && ref_plan.is_some() },
        "git",
    )
    .open();
    let mut restored = checkpoint::carry_over(&tracked.store, &plan.changes, is_real)?;
    restored.files.sort_by_key(|file| (!file.action.is_failure(), file.action.is_done()));
    let mut moved = Vec::new();
    if let Some(mut ref_plan) = ref_plan {
        if restored.files.iter().any(|file| file.action.is_failure()) {
            ref_plan.spare_stashes();
        }
        if is_real {
            moved = ref_plan.apply().context(
                "the files are done, but not git's refs. Nothing is lost: mend that, and run it again",
            )?;
        }
        refs.splice(..0, ref_plan.listed);
    }
    let entries = plan.entries;
    let taken = match entries.is_empty() {
        true => Vec::new(),
        false => tokio::runtime::Handle::current()
            .block_on(memory.change(move |memory| memory.review().take_back(&entries, is_redo, is_real)))?,
    };

    let more = restored.files.len().saturating_sub(limits::DIFF_FILES);
    let memory = Vec::from_iter(taken.iter().map(|entry| memory_row(entry, is_redo)));
    let conversation = head.as_ref().map(|_| conversation_row(&label, is_redo));
    let extent = if extent == Extent::Latest { Extent::Turn(brief.turn) } else { extent };
    let mut undo_plan = UndoPlan {
        what: plan.what,
        undo_kind,
        extent,
        options,
        files: restored.files,
        refs,
        memory,
        conversation,
        more,
        warnings,
        done: is_real,
    };
    let touched = Vec::from_iter(
        undo_plan.rows().filter(|(_, action)| is_real && action.is_done()).map(|(name, _)| name.to_owned()),
    );
    if !is_real || has_action(&undo_plan, UndoAction::Conflict) && touched.is_empty() {
        turn_checkpoints.clear();
    }
    add_hints(&mut undo_plan, brief.task, !turn_checkpoints.is_empty());
    if let Some(last) = turn_checkpoints.last_mut() {
        last.amendments.extend(restored.amendment.map(|step| Amendment { reverted: plan.reverted, ..step }));
        if let Some(undone) = last.undone.as_mut().filter(|_| !is_redo) {
            undone.refs.extend(moved);
            undone.withdrawn.extend(taken.iter().map(|entry| entry.id));
        }
    }
    if let Some(undone) =
        turn_checkpoints.first_mut().and_then(|first| first.undone.as_mut()).filter(|_| head.is_some())
    {
        undone.conversation = Some(subject.session.head());
    }
    // If the conversation goes back with the files, the agent need not be told of them.
    let told = (!touched.is_empty())
        .then(|| (record(&undo_plan), head.is_none().then(|| for_agent(is_redo, &touched))));
    undo_plan.files.truncate(limits::DIFF_FILES);
    undo_plan.refs.truncate(limits::DIFF_FILES);
    Ok(UndoOutcome { undo_plan, turn_checkpoints, told, head: head.filter(|_| is_real) })
}

/// Takes the last checkpoint of each turn that lacks it.
fn close_turns(tracked: &TrackedWorkspace, turns: &mut [TurnCheckpoints]) -> Result<()> {
    for turn in turns {
        if let Some(known) = turn.unclosed.take() {
            let steps = tracked
                .salvage(&known, Some(turn.seen_at))
                .context("nothing was changed, since no checkpoint could be made first")?;
            steps.into_iter().for_each(|step| turn.add(step));
        }
    }
    Ok(())
}

/// Plans the changes to git's refs, and lists the refs that are left alone.
fn plan_refs<'a>(
    subject: &SessionFiles,
    tracked: &'a TrackedWorkspace,
    plan: &Plan,
    spared: Option<Timestamp>,
) -> Result<(Option<RestorePlan<'a>>, Vec<NamedUndo>)> {
    let mut left = Vec::from_iter(plan.uncertain_refs.iter().map(|change| NamedUndo {
        name: text::one_line(&change.name, 200),
        action: UndoAction::Uncertain,
        detail: String::new(),
    }));
    if plan.refs.is_empty() {
        return Ok((None, left));
    }
    let git = project_git(&subject.shell, &tracked.workspace)?;
    match RestorePlan::plan(&git, &tracked.workspace, &tracked.store.history, &plan.refs, spared) {
        Ok(planned) => Ok((Some(planned), left)),
        Err(error) => {
            left.push(NamedUndo {
                name: "git".into(),
                action: UndoAction::Uncovered,
                detail: format!("{error:#}"),
            });
            Ok((None, left))
        }
    }
}

fn memory_row(entry: &Entry, is_redo: bool) -> NamedUndo {
    NamedUndo {
        name: format!("memory {}", entry.id),
        action: if is_redo { UndoAction::Restore } else { UndoAction::Delete },
        detail: text::one_line(&entry.text, 200),
    }
}

fn conversation_row(label: &str, is_redo: bool) -> NamedUndo {
    let before = if is_redo { "the undo" } else { label };
    NamedUndo {
        name: "conversation".to_owned(),
        action: UndoAction::Restore,
        detail: format!("as it was before {before}"),
    }
}

fn has_action(undo_plan: &UndoPlan, wanted: UndoAction) -> bool {
    undo_plan.rows().any(|(_, action)| action == wanted)
}

/// Tells the user how to take back what this undo leaves. `is_recorded` says whether the turn now counts as undone.
fn add_hints(undo_plan: &mut UndoPlan, task: Option<TaskId>, is_recorded: bool) {
    let task = task.filter(|_| undo_plan.done).map(|task| format!(" --task {task}")).unwrap_or_default();
    if has_action(undo_plan, UndoAction::Conflict)
        && !task.is_empty()
        && undo_plan.undo_kind == UndoKind::Undo
    {
        undo_plan.warnings.push(match is_recorded {
            true => {
                format!("The next undo goes one turn further back. To try the conflicts again, add{task}.")
            }
            false => "To go further back all the same, name an earlier task with --task.".to_owned(),
        });
    }
    if has_action(undo_plan, UndoAction::Uncertain) {
        undo_plan.warnings.push(format!("To take back what is uncertain too, add{task} --uncertain."));
    }
    if has_action(undo_plan, UndoAction::Keep) && !undo_plan.options.commits {
        undo_plan.warnings.push(format!("To take back the turn's commits too, add{task} --commits."));
    }
}

fn record(undo_plan: &UndoPlan) -> String {
    let left = undo_plan.rows().filter(|(_, action)| !action.is_done()).count();
    let left = if left == 0 { String::new() } else { format!(", and left {left} alone") };
    format!("You chose to {}, which changed {}{left}.", undo_plan.what, undo_plan.count(0))
}

fn for_agent(is_redo: bool, touched: &[String]) -> String {
    let mut names: Vec<_> = touched.iter().take(NAMED).map(|name| format!("{name:?}")).collect();
    names.extend((touched.len() > NAMED).then(|| format!("and {} more", touched.len() - NAMED)));
    let what =
        if is_redo { "brought back your changes, which they had undone," } else { "undid changes of yours" };
    format!("The user {what} in these, so look at them again before you rely on them: {}.", names.join(", "))
}
