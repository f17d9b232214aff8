//! Shows an agent the conversations of this project, or of this session, and no others.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    Planner, SandboxRequest, Use,
    agent::{Folders, source},
};
use crate::{
    config::agent_home::{AgentHome, Index},
    model::{Environment, MountKind, limits},
    profile::own_memory::slug,
    sandbox::{self, History, Indexer, Program},
    workspace,
};

/// An agent shortens a longer slug in a way of its own.
const LONGEST_SLUG: usize = 200;
/// How many of the newest conversations are opened to find those of a launch's project.
const MOST_OPENED: usize = 2000;
/// The start of a conversation says where it was held, and what it was forked from.
const HEAD: usize = 2 * limits::KIB;

pub fn show(planner: &mut Planner, layout: &AgentHome, folders: &Folders) -> Result<()> {
    let SandboxRequest { place, purpose, session, .. } = planner.request;
    let repository = super::shared_folder(&place.workspace);
    let repository = repository.parent().filter(|_| repository.ends_with(".git")).unwrap_or(&place.workspace);
    let slugs = [("{slug}", &*place.cwd), ("{workspace}", &place.workspace), ("{repository}", repository)];
    let slugs = slugs.map(|(mark, folder)| (mark, slug(folder)));
    let fill = |name: &str| {
        slugs.iter().fold(name.to_owned(), |name, (mark, slug)| {
            name.replace(mark, &slug[..slug.len().min(LONGEST_SLUG)])
        })
    };
    let is_known =
        |name: &&String| slugs.iter().all(|(mark, slug)| slug.len() <= LONGEST_SLUG || !name.contains(mark));
    let mut mounted: Vec<PathBuf> = Vec::new();
    for name in layout.history.iter().filter(is_known).map(|name| fill(name.trim_end_matches('/'))) {
        if !mounted.iter().any(|outer| Path::new(&name).starts_with(outer)) {
            let source = source(planner, &folders.real, &name)?;
            planner.mount(
                &folders.inside.join(&name),
                MountKind::Writable(source.clone()),
                "the agent's history",
            );
            planner.found.spec.pinned.push(source);
            mounted.push(name.into());
        }
    }
    let Some(transcripts) = layout.transcripts.as_ref().filter(|_| !layout.published.is_empty()) else {
        return Ok(());
    };
    let all = source(planner, &folders.real, transcripts)?;
    let is_mounted = |thread: &str| {
        mounted
            .iter()
            .any(|folder| folders.real.join(folder).join(thread).with_added_extension("jsonl").exists())
    };
    let found = match session.map(|session| session.thread.as_deref()) {
        Some(Some(thread)) if !is_mounted(thread) => find_thread(&all, thread),
        None if purpose == Use::Interactive
            && !mounted.iter().any(|folder| folder.starts_with(transcripts)) =>
        {
            of_project(&all, &place.workspace)
        }
        _ => Vec::new(),
    };
    planner.found.spec.history = Some(History {
        real: folders.real.clone(),
        own: planner.found.mounted.join(&folders.own),
        globs: layout.published.iter().map(|glob| fill(glob)).collect(),
        wanted: found
            .iter()
            .filter_map(|file| Some(Path::new(transcripts).join(file.strip_prefix(&all).ok()?)))
            .collect(),
        indexer: layout.index.as_ref().and_then(|index| indexer(planner, layout, index, &folders.real)),
    });
    Ok(())
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries =
        ignore::WalkBuilder::new(folder).standard_filters(false).max_depth(Some(4)).build().flatten();
    entries
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
}

fn head(file: &Path) -> String {
    String::from_utf8_lossy(&workspace::read_start(file, HEAD).unwrap_or_default()).into_owned()
}

/// The files of a conversation in the folder of all, and of those that it was forked from.
pub fn find_thread(all: &Path, thread: &str) -> Vec<PathBuf> {
    let (files, mut found, mut next) = (Vec::from_iter(files(all)), Vec::new(), Some(thread.to_owned()));
    while let Some(thread) = next.take() {
        let ending = format!("{thread}.jsonl");
        let is_of_it =
            |file: &&PathBuf| file.file_name().is_some_and(|name| name.to_string_lossy().contains(&ending));
        for file in files.iter().filter(is_of_it).filter(|file| !found.contains(*file)).collect::<Vec<_>>() {
            let parent = head(file)
                .split_once(r#""forked_from_id":""#)
                .and_then(|(_, rest)| rest.split('"').next()?.parse::<uuid::Uuid>().ok());
            // The agent can write its own file, and must not be given another project's by naming it.
            let place =
                |file: &Path| Some(head(file).split_once(r#""cwd":""#)?.1.split('"').next()?.to_owned());
            if found.first().is_none_or(|own: &PathBuf| place(own) == place(file)) {
                next = parent.map(|parent| parent.to_string());
                found.push(file.clone());
            }
        }
    }
    found
}

fn of_project(all: &Path, workspace: &Path) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(files(all));
    files.sort();
    let quoted = serde_json::Value::from(workspace.to_string_lossy()).to_string();
    let marks = ["\"", "/"].map(|end| format!("\"cwd\":{}{end}", quoted.trim_end_matches('"')));
    files
        .into_iter()
        .rev()
        .take(MOST_OPENED)
        .filter(|file| marks.iter().any(|mark| head(file).contains(mark)))
        .collect()
}

/// The command that updates the agent's list of conversations. It runs on the real folder, so it gets no network, and
/// no program that an agent could have written.
fn indexer(planner: &Planner, layout: &AgentHome, index: &Index, folder: &Path) -> Option<Indexer> {
    let SandboxRequest { profile, place, .. } = planner.request;
    folder
        .read_dir()
        .ok()?
        .flatten()
        .find(|entry| fast_glob::glob_match(&index.database, entry.file_name().as_encoded_bytes()))?;
    let is_safe = |path: &Path| {
        path.is_absolute()
            && !planner.found.spec.nested.writable.iter().any(|open| super::real(path).starts_with(open))
    };
    let search =
        Vec::from_iter(profile.shell.get("PATH")?.split(':').filter(|folder| is_safe(folder.as_ref())));
    let variables = [
        ("PATH", search.join(":")),
        ("HOME", planner.home.display().to_string()),
        (&layout.variable, folder.display().to_string()),
    ];
    let mut command =
        sandbox::offline(&sandbox::find_bwrap(&profile.shell, &place.workspace).ok()?, &super::real(folder));
    command.push(profile.program().ok().filter(|program| is_safe(program))?);
    command.extend(profile.args(&index.args).into_iter().map(PathBuf::from));
    let variables = Environment(variables.map(|(name, value)| (name.to_owned(), value)).into());
    Some(Indexer {
        program: Program { command, variables },
        input: index.input.clone(),
        done: index.done.clone(),
    })
}
