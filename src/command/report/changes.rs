//! Diffs, undos and clean-ups as text.

use std::{fmt::Write, path::Path};

use strum::EnumMessage;

use super::{facts, lines, paragraphs, table, titled};
use crate::{
    config::shorten_home,
    model::{ChangeSum, ChangedFile, Comment, Comments, FileStatus, UndoAction, Viewed, limits, text},
    protocol::{CleanAction, Diff, LandingPlan, Leftover, Leftovers, ProjectCommands, ToLand, UndoPlan},
};

pub const RUNS_OUTSIDE: &str = "later runs outside the sandbox";

pub const COVERAGE: &str = "Not covered: installed packages, compiler output, git's index.";

/// The notes on a changed file that its diff does not show.
pub fn remarks(note: Option<&str>, runs_outside: bool) -> String {
    Vec::from_iter(runs_outside.then_some(RUNS_OUTSIDE).into_iter().chain(note)).join("; ")
}

pub(super) fn change_sum(sum: &ChangeSum) -> String {
    format!("{}, +{} -{}", text::plural(sum.files, "file"), sum.added, sum.removed)
}

pub fn stat(diff: &Diff) -> String {
    let row = |file: &ChangedFile| {
        let counts = format!("+{} -{}", file.added, file.removed);
        let viewed = match file.viewed {
            Viewed::No => "",
            Viewed::Yes => "viewed",
            Viewed::Outdated => "changed since you viewed it",
        };
        let notes = [remarks(file.note.as_deref(), file.runs_outside), viewed.to_owned()];
        [
            file.status.letter().to_string(),
            text::one_line(&file.path, limits::PATH),
            counts,
            Vec::from_iter(notes.into_iter().filter(|note| !note.is_empty())).join("; "),
        ]
    };
    let files = match diff.count {
        0 => "No changes.".to_owned(),
        _ => table(&Vec::from_iter(diff.files.items.iter().map(row))),
    };
    let about = diff.to_land.as_ref().map(|to_land| [obstacles(to_land), to_land.commits.clone()].concat());
    match about.or(diff.caveat.clone().map(|caveat| vec![caveat])).filter(|about| !about.is_empty()) {
        Some(about) => format!("{files}\n\n{}", about.join("\n")),
        None => files,
    }
}

/// A sentence on each thing that would keep files from landing.
pub fn obstacles(ToLand { onto, began_elsewhere, conflicts, withheld, .. }: &ToLand) -> Vec<String> {
    let conflict = format!("It conflicts with {} in", onto.as_deref().unwrap_or("the project"));
    let all = [(conflicts, conflict.as_str()), (withheld, "Left out, since they may hold secrets:")];
    let found = all.into_iter().filter(|(files, _)| !files.is_empty());
    let elsewhere = "It began on another branch, whose commits only a squash leaves out".to_owned();
    let named = found.map(|(files, what)| format!("{what} {}", text::some_of(files)));
    named.chain(began_elsewhere.then_some(elsewhere)).collect()
}

/// A patch that `git apply` takes. It is not yet safe for a terminal.
pub fn patch(file: &ChangedFile) -> String {
    let [a, b] = ["a", "b"].map(|side| quoted(&format!("{side}/{}", file.path)));
    if !file.fits_a_patch() {
        return format!("# Not in this patch: {} {b}\n", file.status.letter());
    }
    let mut patch = format!("diff --git {a} {b}\n");
    match &file.modes {
        [None, Some(mode)] => writeln!(patch, "new file mode {mode}"),
        [Some(mode), None] => writeln!(patch, "deleted file mode {mode}"),
        [Some(old), Some(new)] if old != new => writeln!(patch, "old mode {old}\nnew mode {new}"),
        // git knows no other change of a mode.
        _ if file.diff.is_empty() => return String::new(),
        _ => Ok(()),
    }
    .ok();
    let side =
        |name: String, lacks: FileStatus| if file.status == lacks { "/dev/null".to_owned() } else { name };
    let (a, b) = (side(a, FileStatus::Added), side(b, FileStatus::Deleted));
    match file.diff.as_str() {
        "" => patch,
        hunks => patch + &format!("--- {a}\n+++ {b}\n{hunks}"),
    }
}

fn quoted(name: &str) -> String {
    let is_special = |c: char| c.is_ascii_control() || matches!(c, '"' | '\\');
    if !name.contains(is_special) && !name.contains(' ') {
        return name.to_owned();
    }
    let escaped: String = name
        .chars()
        .map(|c| if is_special(c) { format!("\\{:03o}", u32::from(c)) } else { c.to_string() })
        .collect();
    format!("\"{escaped}\"")
}

pub fn undo_files(undo_plan: &UndoPlan) -> String {
    let row = |name: &str, action: UndoAction, detail: &str| {
        let detail = if detail.is_empty() { action.get_documentation().unwrap_or_default() } else { detail };
        [action.to_string(), text::one_line(name, limits::PATH), text::one_line(detail, 200)]
    };
    let named = undo_plan.named_rows().map(|one| row(&one.name, one.action, &one.detail));
    let rows =
        Vec::from_iter(named.chain(undo_plan.files.iter().map(|file| row(&file.path, file.action, ""))));
    let more = (undo_plan.more > 0).then(|| format!("and {} more", undo_plan.more));
    lines([table(&rows)].into_iter().filter(|listed| !listed.is_empty()).chain(more))
}

pub fn undo_summary(undo_plan: &UndoPlan) -> String {
    let count = undo_plan.count(undo_plan.more);
    let left = undo_plan.rows().filter(|(_, action)| !action.is_done()).count();
    let left = if left == 0 { String::new() } else { format!(", {left} left alone") };
    match undo_plan.done {
        true => format!("Done: {} ({count} changed{left})", undo_plan.what),
        false => format!("To {}: {count} to change{left}", undo_plan.what),
    }
}

pub fn undo_plan(undo_plan: &UndoPlan) -> String {
    let parts =
        [undo_summary(undo_plan), undo_files(undo_plan)].into_iter().chain(undo_plan.warnings.clone());
    lines(parts.chain([COVERAGE.to_owned()]).filter(|part| !part.is_empty()))
}

pub fn leftovers(Leftovers { items, done }: &Leftovers, home: Option<&Path>) -> String {
    let row = |item: &Leftover| {
        let name = text::one_line(&shorten_home(Path::new(&item.name), home), 80);
        [
            item.action.to_string(),
            item.kind.to_string(),
            name,
            text::bytes(item.bytes),
            text::one_line(&item.reason, 200),
        ]
    };
    let sum = |size: fn(&Leftover) -> u64| text::bytes(items.iter().map(size).sum());
    let total = match done {
        _ if items.is_empty() => return "There are no checkouts and no checkpoints.".to_owned(),
        true => format!("Freed {} of {}.", sum(|item| item.freed), sum(|item| item.bytes)),
        false if items.iter().all(|item| item.action != CleanAction::Remove) => {
            format!("{} in all.", sum(|item| item.bytes))
        }
        false => format!(
            "{} in all, of which at least {} can go.",
            sum(|item| item.bytes),
            sum(|item| if item.action == CleanAction::Remove { item.bytes } else { 0 })
        ),
    };
    let verb = if *done { "went" } else { "go" };
    let results = items
        .iter()
        .filter(|item| !item.ignored.is_empty() && item.action == CleanAction::Remove)
        .map(|item| {
            format!(
                "These ignored files {verb} with {}: {}\n",
                text::one_line(&item.name, 80),
                text::some_of(&item.ignored)
            )
        });
    format!(
        "{}\n\n{}{total}",
        titled(["ACTION", "KIND", "OF", "SIZE", "WHY"], items.iter().map(row)),
        String::from_iter(results)
    )
}

/// What runs on a candidate, such as "make test, and your pre-commit hook".
pub fn gate(LandingPlan { check, hooks, refusal, .. }: &LandingPlan) -> String {
    let hooks = (!hooks.is_empty())
        .then(|| format!("your {} hook{}", hooks.join(" and "), if hooks.len() > 1 { "s" } else { "" }));
    match (check.as_ref().map(|check| text::one_line(check, 200)), hooks) {
        (Some(check), Some(hooks)) => format!("{check}, and {hooks}"),
        (None, Some(hooks)) => format!("only {hooks}"),
        _ if refusal.is_some() => "cannot run".to_owned(),
        (check, None) => check.unwrap_or_else(|| "none".to_owned()),
    }
}

pub fn landing_plan(plan: &LandingPlan) -> String {
    let LandingPlan { onto, message, commits, files, size, offered_check, warnings, .. } = plan;
    let about = facts([
        ("target", onto.clone()),
        ("check", Some(gate(plan))),
        ("offered check", offered_check.clone()),
        ("changes", Some(change_sum(size))),
    ]);
    let row = |file: &ChangedFile| {
        [
            file.status.letter().to_string(),
            text::one_line(&file.path, limits::PATH),
            format!("+{} -{}", file.added, file.removed),
        ]
    };
    let parts = [
        about,
        message.clone(),
        commits.join("\n"),
        table(&Vec::from_iter(files.iter().map(row))),
        lines(plan.refusal.iter().chain(&plan.gate_warning).chain(warnings).cloned()),
    ];
    paragraphs(parts)
}

pub fn comments(all: &Comments) -> String {
    let comment = |Comment { path, place, code, text }: &Comment| {
        let side = if place.removed { " (removed)" } else { "" };
        format!("{}:{}{side}\n> {code}\n{text}", text::one_line(path, limits::PATH), place.line)
    };
    match all.is_empty() {
        true => "No comments wait to be sent.".to_owned(),
        false => Vec::from_iter(all.all().iter().map(comment)).join("\n\n"),
    }
}

pub fn project(found: &ProjectCommands, home: Option<&Path>) -> String {
    let or_none = |command: &Option<String>| Some(command.clone().unwrap_or("none".to_owned()));
    facts([
        ("project", Some(shorten_home(&found.project, home))),
        ("set-up", or_none(&found.setup)),
        ("offered", found.offered_setup.clone()),
        ("dev", or_none(&found.dev)),
        ("check", or_none(&found.check)),
        ("untrusted check", found.untrusted_check.clone()),
        ("offered check", found.offered_check.clone()),
    ])
}
