//! One running sandbox: starts it, adds mounts to it, and puts back those that it loses.

use std::{
    collections::BTreeSet,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    sync::mpsc::Sender,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;

use super::{
    Guard, Spec, Start, Streams,
    attach::{self, Attachment, Source},
    bwrap::Paused,
    git::{self, Filter, Rules, SettingsCheck, SettingsCopy},
    guards::Journal,
    mounts::Mounts,
    support::Support,
};
use crate::model::{Mount, MountKind};

/// Lets whoever deletes a whole folder get done before a placeholder reappears in it.
const AFTER_DELETION: Duration = Duration::from_millis(250);
const GIT_COPIES: &str = "git";

pub struct Sandbox {
    pub spec: Spec,
    pub mounts: Mounts,
    /// Its first process, once it runs.
    init: Option<Pid>,
    journal: Journal,
    copies: Vec<SettingsCopy>,
    settings_check: SettingsCheck,
    notices: Sender<String>,
}

fn git_folders(spec: &Spec) -> impl Iterator<Item = &PathBuf> {
    spec.plan.mounts().iter().filter(|mount| mount.kind == MountKind::Git).map(|mount| &mount.path)
}

fn settings_check(spec: &Spec) -> SettingsCheck {
    let writable = spec.reviewed.iter().map(|reviewed| reviewed.folder.clone()).collect();
    SettingsCheck::new(spec.git.clone(), spec.harmless.git.clone(), writable)
}

impl Sandbox {
    pub fn new(spec: Spec, support: Support, notices: Sender<String>) -> Result<Self> {
        let mounts = Mounts::new(&spec, support)?;
        let settings_check = settings_check(&spec);
        let mut sandbox = Self {
            spec: Spec::default(),
            mounts,
            init: None,
            journal: Journal::open(&spec.journal)?,
            copies: Vec::new(),
            settings_check,
            notices,
        };
        sandbox.adopt(spec)?;
        Ok(sandbox)
    }

    /// Adds what this machine needs beside the plan.
    fn adopt(&mut self, mut spec: Spec) -> Result<()> {
        let folders: Vec<_> = git_folders(&spec).cloned().collect();
        self.settings_check = settings_check(&spec);
        if self.mounts.support == Support::Full {
            spec.nested.filtered = folders;
        } else {
            for guard in folders
                .iter()
                .flat_map(|folder| git::guards_without_filter(folder, &self.settings_check.writable))
            {
                spec.plan.add(&guard.path, MountKind::ReadOnly(guard.path.clone()), "git runs it outside");
                spec.guards.push(guard);
            }
            let copies = self.mounts.scratch(GIT_COPIES);
            std::fs::create_dir_all(&copies)?;
            spec.plan.add(
                SettingsCopy::INSIDE.as_ref(),
                MountKind::Writable(copies),
                "copies of git's settings",
            );
            spec.plan.pin_folders(|outer| {
                outer.kind == MountKind::Git || outer.kind == MountKind::Writable(outer.path.clone())
            });
        }
        self.spec = spec;
        Ok(())
    }

    /// The guards that are mounts, and so can be lost.
    pub fn guards(&self) -> impl Iterator<Item = &Guard> {
        self.spec.guards.iter().filter(|guard| !self.mounts.is_filtered(&self.spec, &guard.path))
    }

    pub fn copies(&self) -> &[SettingsCopy] {
        &self.copies
    }

    /// Makes the placeholders, and all else that the mounts need.
    pub fn prepare(&mut self, mounts: &[Mount]) -> Result<()> {
        let guards: Vec<_> = self.guards().cloned().collect();
        let (spec, journal) = (&self.spec, &mut self.journal);
        let made = journal.make_placeholders(&Vec::from_iter(&guards))?;
        let files = made.iter().filter(|guard| guard.content.is_some());
        let files = files.filter_map(|guard| guard.path.strip_prefix(&spec.nested.workspace).ok());
        let files: Vec<_> = files.filter(|file| !file.iter().any(|part| part == ".git")).collect();
        if let Some(list) = &spec.exclude
            && !files.is_empty()
        {
            journal.exclude(list, &files)?;
        }
        if let Some(checkout) = &spec.nested.checkout {
            journal.skip_worktree(checkout, &spec.masked)?;
        }
        if self.mounts.support == Support::NoFuse {
            let files = git_folders(spec)
                .flat_map(|folder| git::with_submodules(folder))
                .map(|folder| folder.join("config"));
            for file in files.filter(|file| !file.is_symlink()) {
                if self.copies.iter().all(|copy| copy.real != file) {
                    self.copies.push(SettingsCopy::new(&file, &self.mounts.scratch(GIT_COPIES))?);
                }
            }
        }
        self.mounts.prepare(spec, mounts)
    }

    /// Gives bwrap's process. The inner error means that the machine lacks the support, and nothing runs.
    pub fn start(&mut self, program: &Start, streams: &Streams) -> Result<Result<Pid>> {
        let paused = Paused::start(&self.spec, self.mounts.arguments(&self.spec), program, streams)?;
        self.init = paused.init;
        let settings = self.copies.iter().filter_map(|copy| self.spec.plan.covering(&copy.real));
        let later: Vec<_> = self.mounts.later(&self.spec).into_iter().chain(settings).collect();
        match self.attach(&later) {
            Ok(()) => paused.release().map(Ok),
            Err(error) => paused.cancel().map(|()| Err(error)),
        }
    }

    pub fn attach(&self, mounts: &[&Mount]) -> Result<()> {
        let of_mount = |mount: &&Mount| match self.copies.iter().find(|copy| copy.real == mount.path) {
            Some(copy) => {
                let source = Source::Bind { from: copy.link(), is_writable: false };
                vec![Attachment { path: mount.path.clone(), source }]
            }
            None if self.mounts.support == Support::OnlyBwrap
                && [MountKind::ReadOnly(mount.path.clone()), MountKind::Generated].contains(&mount.kind) =>
            {
                vec![Attachment { path: mount.path.clone(), source: Source::Itself }]
            }
            None => self.mounts.attachments(&self.spec, mount),
        };
        let attachments: Vec<_> = mounts.iter().flat_map(of_mount).collect();
        let Some(init) = self.init.filter(|_| !attachments.is_empty()) else { return Ok(()) };
        attach::attach(init, &attachments, |folder, mount| {
            let read_only = self
                .spec
                .plan
                .mounts()
                .iter()
                .filter(|one| one.kind == MountKind::ReadOnly(one.path.clone()));
            let inner = read_only.map(|one| &one.path).filter(|path| path.starts_with(folder));
            // The rules know the hooks, and let git add its samples.
            let locked = inner.filter(|path| !path.ends_with("hooks")).cloned().collect();
            let rules =
                Rules { folder: folder.to_owned(), locked, settings_check: settings_check(&self.spec) };
            Ok(Filter::serve(rules, mount, self.notices.clone())?)
        })
    }

    /// Prepares the mounts of `spec` that it lacks, and again those that they would cover, and gives them to be attached.
    pub fn extend(&mut self, spec: Spec) -> Result<Vec<Mount>> {
        ensure!(
            self.mounts.support != Support::OnlyBwrap,
            "this machine cannot add a mount to a running sandbox"
        );
        let before = self.spec.plan.clone();
        self.adopt(spec)?;
        let all = self.spec.plan.mounts();
        let is_old = |mount: &Mount| {
            before.mounts().iter().any(|old| (&old.path, &old.kind) == (&mount.path, &mount.kind))
        };
        let new: Vec<_> = all.iter().filter(|mount| !is_old(mount)).map(|mount| &mount.path).collect();
        let wanted: Vec<_> =
            all.iter().filter(|mount| new.iter().any(|path| mount.path.starts_with(path))).cloned().collect();
        self.prepare(&wanted)?;
        Ok(wanted)
    }

    /// The kernel drops a mount when its path is replaced outside. An error means that the sandbox must end.
    pub fn restore(&mut self, paths: &[&Path]) -> Result<()> {
        if paths.iter().any(|path| !path.exists()) {
            std::thread::sleep(AFTER_DELETION);
        }
        let is_lost =
            |guard: &&Guard| paths.contains(&&*guard.path) && guard.path.parent().is_some_and(Path::exists);
        let lost: Vec<_> = self.spec.guards.iter().filter(is_lost).collect();
        self.journal.make_placeholders(&lost)?;
        let mounts = lost
            .iter()
            .filter_map(|guard| self.spec.plan.covering(&guard.path).filter(|one| one.path == guard.path));
        let restored = self.attach(&Vec::from_iter(mounts));
        // It may have ended meanwhile.
        restored.or_else(|error| if self.processes().is_empty() { Ok(()) } else { Err(error) }).with_context(
            || format!("{} was replaced, and cannot be made read-only again", paths[0].display()),
        )
    }

    /// Mounts a replaced file anew. The old mount stays with the old file, so writes to it would vanish.
    pub fn renew(&self, file: &Path) -> Result<()> {
        let is_plain =
            file.symlink_metadata().is_ok_and(|facts| facts.is_file() || facts.file_type().is_socket());
        let mount = self.spec.plan.covering(file).filter(|mount| mount.path == file && is_plain);
        let Some((init, mount)) = self.init.zip(mount) else { return Ok(()) };
        let mut attachments = self.mounts.attachments(&self.spec, mount);
        attachments.insert(0, Attachment { path: file.to_owned(), source: Source::Nothing });
        attach::attach(init, &attachments, |_, _| Ok(()))
    }

    pub fn sync_git_settings(&mut self) {
        for copy in &mut self.copies {
            if let Err(error) = copy.sync(&self.settings_check) {
                self.notices.send(git::refusal(&copy.real, &format!("{error:#}"))).ok();
            }
        }
    }

    /// The files that would send git to other settings, and that neither a filter nor a mount keeps from being made.
    pub fn unguarded_diversions(&self) -> Vec<PathBuf> {
        let folders = git_folders(&self.spec).filter(|_| self.mounts.support != Support::Full);
        let files =
            folders.flat_map(|folder| git::with_submodules(folder)).map(|folder| folder.join("commondir"));
        files.filter(|file| self.spec.guards.iter().all(|guard| guard.path != *file)).collect()
    }

    /// The processes in the sandbox, by the ids that they have inside.
    pub fn processes(&self) -> BTreeSet<u32> {
        let listed =
            self.init.into_iter().flat_map(|init| std::fs::read_dir(format!("/proc/{init}/root/proc")));
        listed.flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }
}
