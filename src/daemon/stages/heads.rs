//! Notices when a project goes to another commit, as by the user's own commit or pull, without polling.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use tokio::{sync::watch, task::spawn_blocking};

use crate::{
    daemon::{
        context::{Context, ServerContext},
        user_git::project_git,
    },
    model::Environment,
    sandbox::descriptors,
    workspace::git,
};

/// A rebase or a pull moves the head several times.
const SETTLING: Duration = Duration::from_millis(200);

pub type Heads = HashMap<PathBuf, String>;
/// For each folder, the names in it that git replaces when a head moves.
type Watched = HashMap<WatchDescriptor, BTreeSet<OsString>>;

/// `tell` gets the commit of each project that is sent here, and again whenever one may have moved.
pub fn watch(server: ServerContext, tell: fn(&mut Context, Heads)) -> watch::Sender<BTreeSet<PathBuf>> {
    let (sender, projects) = watch::channel(BTreeSet::new());
    tokio::spawn(async move {
        if let Err(error) = follow(server, projects, tell).await {
            tracing::warn!("commits in projects are no longer noticed: {error:#}");
        }
    });
    sender
}

async fn follow(
    server: ServerContext,
    mut projects: watch::Receiver<BTreeSet<PathBuf>>,
    tell: fn(&mut Context, Heads),
) -> Result<()> {
    if projects.changed().await.is_err() {
        return Ok(());
    }
    let inotify = Arc::new(Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?);
    let source = descriptors::watched(inotify.as_fd().try_clone_to_owned()?)?;
    let mut watched = Watched::new();
    loop {
        let (wanted, own) = (projects.borrow_and_update().clone(), inotify.clone());
        let heads;
        (watched, heads) = spawn_blocking(move || look(&own, watched, wanted)).await?;
        server.tell(move |cx| tell(cx, heads)).await?;
        let moved = async {
            loop {
                let mut ready = source.readable().await?;
                let Ok(events) = inotify.read_events() else {
                    ready.clear_ready();
                    continue;
                };
                let is_meant =
                    |wd, name: &OsString| watched.get(wd).is_some_and(|names| names.contains(name));
                if events.iter().any(|event| event.name.as_ref().is_none_or(|name| is_meant(&event.wd, name)))
                {
                    tokio::time::sleep(SETTLING).await;
                    while inotify.read_events().is_ok() {}
                    return anyhow::Ok(());
                }
            }
        };
        tokio::select! {
            changed = projects.changed() => if changed.is_err() { return Ok(()) },
            moved = moved => moved?,
        }
    }
}

/// Watches the projects and then reads their heads, so that no move falls between the two.
fn look(inotify: &Inotify, before: Watched, projects: BTreeSet<PathBuf>) -> (Watched, Heads) {
    let mut watched = Watched::new();
    for file in projects.iter().flat_map(|project| files_of_head(project)) {
        // A branch that is packed may have no folder yet.
        let add = |path: &Path| {
            let added =
                inotify.add_watch(path.parent()?, AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_CREATE);
            added.ok().zip(path.file_name().map(ToOwned::to_owned))
        };
        if let Some((watch, name)) = file.ancestors().find_map(add) {
            watched.entry(watch).or_default().insert(name);
        }
    }
    for old in before.into_keys().filter(|old| !watched.contains_key(old)) {
        inotify.rm_watch(old).ok();
    }
    let shell = Environment::current();
    let head =
        |project: PathBuf| project_git(&shell, &project).ok()?.commit("HEAD").map(|head| (project, head));
    (watched, projects.into_iter().filter_map(head).collect())
}

fn files_of_head(project: &Path) -> Vec<PathBuf> {
    let Some(own) = git::folder_of(project) else { return Vec::new() };
    let common = git::common_folder(&own);
    if common.join("reftable").is_dir() {
        return [own, common].map(|folder| folder.join("reftable/tables.list")).into();
    }
    let branch = git::branch(project).map(|branch| common.join("refs/heads").join(branch));
    [own.join("HEAD")].into_iter().chain(branch).collect()
}
