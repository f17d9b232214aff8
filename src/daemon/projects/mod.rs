//! Recognises a project's folder after a rename, so that its rules, trust, memory and sessions follow it.

pub mod preferences;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use tokio::{sync::Mutex, task::spawn_blocking};

use super::{
    context::{Context, Handled, Notification, Renewal, ServerContext},
    memory::MemoryService,
    sessions,
    settings::Settings,
    user_git::project_git,
};
use crate::{
    config::rules::RuleFile,
    model::{Effect, Environment, FolderId, Relocation, Rule, Scope, Session},
    store::Write,
    workspace::{Place, checkout::Isolated, checkpoint, identity},
};

#[derive(Clone)]
pub struct Projects {
    /// The lock ensures that only one folder is examined and followed at a time.
    known: Arc<Mutex<Known>>,
    server: ServerContext,
    memory: MemoryService,
}

struct Known {
    folders: BTreeMap<PathBuf, FolderId>,
    /// The linked worktrees that have been joined to their projects, each with that project.
    joined: HashSet<(PathBuf, PathBuf)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FolderUse {
    /// Nothing is stored about a folder that is only passed through.
    Passing,
    Used,
}

/// What has become of the folders that were known.
#[derive(Debug, Default, PartialEq)]
struct FolderChanges {
    moves: Vec<Relocation>,
    /// A different folder now lies at the known path.
    is_replaced: bool,
}

/// Compares the folder at `path` with the known ones. `now` is its id, if that can be read.
fn compare(path: &Path, now: Option<FolderId>, known: &BTreeMap<PathBuf, FolderId>) -> FolderChanges {
    let mut news = FolderChanges::default();
    if let Some(old) = known.get(path).filter(|old| Some(**old) != now) {
        match identity::find_beside(path, *old) {
            Some(to) => news.moves.push(Relocation { from: path.into(), to }),
            None => news.is_replaced = now.is_some(),
        }
    }
    // A snapshot of a file system repeats a folder's id, so it is a move only if the old path has lost that id.
    let has_left =
        |(old, id): &(&PathBuf, &FolderId)| Some(**id) == now && *old != path && identity::of(old) != now;
    news.moves.extend(
        known.iter().find(has_left).map(|(old, _)| Relocation { from: old.clone(), to: path.into() }),
    );
    news
}

impl Projects {
    pub fn new(folders: BTreeMap<PathBuf, FolderId>, server: ServerContext, memory: MemoryService) -> Self {
        Self { known: Arc::new(Mutex::new(Known { folders, joined: HashSet::new() })), server, memory }
    }

    /// Follows any move of the project around `folder`. Call it before anything that depends on that project.
    pub async fn notice(&self, folder: PathBuf, folder_use: FolderUse) {
        if let Err(error) = self.follow(folder, folder_use).await {
            tracing::warn!("cannot follow a project: {error:#}");
        }
    }

    /// Records the id of each project folder that the store, memory or rules know only by its path.
    pub async fn notice_all(self) -> Result<()> {
        let mut folders = BTreeSet::from_iter(self.server.reader.read(|db| db.project_paths()).await?);
        folders.extend(self.memory.run(|memory| memory.projects()).await.unwrap_or_default());
        let paths = self.server.paths.clone();
        for rule in spawn_blocking(move || RuleFile::load(&paths)).await?.unwrap_or_default().rules {
            if let Scope::Project(folder) = rule.scope {
                folders.insert(folder);
            }
        }
        for folder in folders {
            self.notice(folder, FolderUse::Used).await;
        }
        Ok(())
    }

    async fn follow(&self, folder: PathBuf, folder_use: FolderUse) -> Result<()> {
        let known = &mut *self.known.lock().await;
        let (worktree, project) = spawn_blocking(move || {
            // The folder of a project that has moved away leads to no workspace.
            let workspace = if folder.exists() { Place::find_or_assume(&folder).workspace } else { folder };
            let project = identity::main_worktree(&workspace);
            (workspace, project)
        })
        .await?;
        for path in
            project.iter().chain([&worktree]).filter(|path| !path.starts_with(&self.server.paths.checkouts))
        {
            let own = path.clone();
            let folders = known.folders.clone();
            let (now, news) = spawn_blocking(move || {
                let now = identity::of(&own);
                (now, compare(&own, now, &folders))
            })
            .await?;
            for moved in news.moves {
                self.relocate(&moved).await?;
                let (gone, stays): (BTreeMap<_, _>, _) = std::mem::take(&mut known.folders)
                    .into_iter()
                    .partition(|(old, _)| old.starts_with(&moved.from));
                known.folders = stays;
                known.folders.extend(gone.into_iter().map(|(old, id)| (moved.of(&old), id)));
            }
            let own = path.clone();
            if news.is_replaced
                && self.server.reader.read(move |db| db.trust(&own, &own)).await? == Some(true)
            {
                let path = path.clone();
                self.on_loop(move |cx| sessions::trust(cx, &path, false)).await?;
            }
            if let Some(id) = now.filter(|id| {
                (folder_use == FolderUse::Used || news.is_replaced) && known.folders.get(path) != Some(id)
            }) {
                self.server.reader.commit(vec![Write::Project(path.clone(), id)]).await?;
                known.folders.insert(path.clone(), id);
            }
        }
        if let Some(project) =
            project.filter(|project| known.joined.insert((worktree.clone(), project.clone())))
        {
            let (from, to) = (worktree.clone(), project.clone());
            self.on_loop(move |cx| {
                change_sessions(cx, |session| {
                    if session.origin() == worktree {
                        session.main_worktree = Some(project.clone())
                    }
                })
            })
            .await?;
            self.memory.run(move |memory| memory.join(&from, &to)).await?;
        }
        Ok(())
    }

    /// The database comes last, so that after a crash the move is noticed again.
    async fn relocate(&self, moved: &Relocation) -> Result<()> {
        tracing::info!("a project has moved");
        let settings = self.server.settings.clone();
        let own = moved.clone();
        spawn_blocking(move || relocate_files(&own, &settings)).await??;
        let own = moved.clone();
        if let Err(error) = self.memory.change(move |memory| memory.relocate(&own)).await {
            tracing::warn!("memory cannot follow a project: {error:#}");
        }
        let moved = moved.clone();
        self.on_loop(move |cx| {
            change_sessions(cx, |session| session.relocate(&moved));
            cx.journal.write(Write::Relocate(moved.clone()));
            cx.notify(Notification::ProjectMoved(moved.clone()));
        })
        .await
    }

    /// Runs `work` on the daemon's loop, and returns once it is committed.
    async fn on_loop(&self, work: impl Fn(&mut Context) + Send + 'static) -> Result<()> {
        let handler = async move |cx: &mut Context| {
            work(cx);
            Ok(Handled::done(""))
        };
        self.server.ask(None, handler).await.result.map(drop)
    }
}

/// Applies `edit` to every session, and restarts the agent of each one that changes.
fn change_sessions(cx: &mut Context, edit: impl Fn(&mut Session)) {
    for before in Vec::from_iter(cx.sessions.shared().cloned()) {
        cx.change_session(before.id, &edit);
        if cx.sessions.get(before.id).is_ok_and(|now| *now != before) {
            cx.runs.renew(before.id, Renewal::Required);
        }
    }
}

fn relocate_files(moved: &Relocation, settings: &Settings) -> Result<()> {
    let paths = &settings.paths;
    let mut add = Vec::new();
    let mut remove = Vec::new();
    for rule in RuleFile::load(paths)?.rules {
        let Scope::Project(folder) = &rule.scope else { continue };
        if folder.starts_with(&moved.from) {
            add.push(Rule { scope: Scope::Project(moved.of(folder)), ..rule.clone() });
            // An ask or deny rule stays, since it may be meant for the folder that is at the old path now.
            remove.extend((rule.effect == Effect::Allow || !folder.exists()).then(|| rule.clone()));
        }
    }
    settings.save_rules(&add, &remove)?;
    for workspace in
        checkpoint::workspaces(&paths.checkpoints()).iter().filter(|path| path.starts_with(&moved.from))
    {
        checkpoint::relocate(&paths.checkpoints(), workspace, &moved.of(workspace))?;
    }
    for mut checkout in Isolated::all(&paths.checkouts) {
        if checkout.isolation.project.starts_with(&moved.from) || checkout.source.starts_with(&moved.from) {
            let git = project_git(&Environment::current(), &moved.to)?;
            checkout.relocate(moved, &git)?;
        }
    }
    Ok(())
}
