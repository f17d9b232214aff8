//! Asks for what is to be added to memory, and where it is to hold.

use std::{cell::Cell, path::PathBuf, rc::Rc};

use clap::ValueEnum;

use super::{MemoryScreen, list::Tab};
use crate::{
    cockpit::{
        context::{Context, calls},
        overlays::{Prompt, Radio},
        widgets::Field,
    },
    model::{Entry, EntryKind},
    protocol::{CompletionKind, MemoryOp, NewEntry},
};

/// The choice between one project and all, with a way to read it.
fn reach(cx: &Context, project: PathBuf, is_global: bool) -> (Radio, impl Fn() -> Option<PathBuf> + use<>) {
    let labels = vec![format!("in {}", cx.path(&project)), "in every project".to_owned()];
    let chosen = Rc::new(Cell::new(is_global.into()));
    let radio =
        Radio { uses_shift_tab: true, hint: "where", labels, is_stacked: false, chosen: chosen.clone() };
    (radio, move || (chosen.get() == 0).then(|| project.clone()))
}

pub fn folder(cx: &mut Context, project: PathBuf) {
    let (reach, project) = reach(cx, project, false);
    let intro = "Its Markdown and text files are recalled, and indexed again as they change.";
    let prompt =
        Prompt::new("Add a folder", intro, Field::completing(CompletionKind::Path, &cx.host().login.cwd));
    prompt.with_options(vec![reach]).request(cx, move |cx, path| {
        Ok(calls::memory(cx, MemoryOp::AddFolder(calls::surroundings(cx).path(path.as_ref())), project()))
    });
}

/// The new entry supersedes `old`, if there is one.
pub fn entry(cx: &mut Context, project: PathBuf, old: Option<&Entry>) {
    let (reach, project) = reach(cx, project, old.is_some_and(|old| old.project.is_none()));
    let kinds = EntryKind::value_variants();
    let supersedes = old.map(|old| old.id);
    let chosen = Rc::new(Cell::new(old.map(|old| old.kind).unwrap_or_default() as usize));
    let labels = kinds.iter().map(ToString::to_string).collect();
    let kind =
        Radio { uses_shift_tab: false, hint: "kind", labels, is_stacked: false, chosen: chosen.clone() };
    let title = supersedes.map_or("Remember".to_owned(), |old| format!("Supersede {old}"));
    let prompt = Prompt::new(title, "", Field::many_lines(old.map_or("", |old| &old.text)));
    prompt.with_options(vec![kind, reach]).request(cx, move |cx, text| {
        cx.update(move |memory: &mut MemoryScreen, _| {
            if memory.list.tab != Tab::Entries || supersedes.is_none() {
                memory.list.open(Tab::Entries);
            }
        });
        let entry = NewEntry {
            text: text.trim().to_owned(),
            kind: Some(kinds[chosen.get()]),
            supersedes,
            ..NewEntry::default()
        };
        Ok(calls::memory(cx, MemoryOp::Add(entry), project()))
    });
}
