//! Tells what an action wants that its sandbox keeps from it.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    Assessment, Classifier, Confinement, Finding, SandboxLayout,
    finding::Target,
    places::{Zone, is_stream},
    value::NAME,
};
use crate::{
    config::knowledge::Entry,
    model::{Class, Need, SharedPath, Visibility},
};

/// The most needs or remedies that a card has room for.
pub(super) const MOST_NEEDS: usize = 3;

impl Classifier {
    /// The finding for a command that needs something which the sandbox lacks. `entries` are those of a
    /// subcommand and of its program, and `remotes` the addresses that git would use.
    /// A need that a grant would meet always asks, since no rule can make the command work, unless the
    /// broker meets it.
    pub(super) fn unmet_need(
        &self,
        entries: [&Entry; 2],
        class: Class,
        remotes: Option<&[String]>,
        is_brokered: bool,
    ) -> Option<Finding> {
        let Confinement { lacking, has_ssh_remote, .. } = self.confinement.as_ref()?;
        let is_ssh = |address: &String| {
            address.contains("ssh://")
                || !address.contains("://") && super::remote_destination(address).is_some()
        };
        let is_over_ssh =
            remotes.filter(|all| !all.is_empty()).map_or(*has_ssh_remote, |all| all.iter().any(is_ssh));
        let name = entries.iter().find_map(|entry| {
            entry.needs_over_ssh.as_ref().filter(|_| is_over_ssh).or(entry.needs.as_ref())
        })?;
        let need = lacking.get(name).filter(|need| need.grant.is_some() || class == Class::Risky)?;
        if is_brokered {
            let text = format!("{}; Pilothouse uses that for it, outside", need.text);
            let need = Need { text, brokered: true, ..need.clone() };
            return Some(Finding { need: Some(need.clone()), ..Finding::new(Class::Read, need.text) });
        }
        let class = if need.grant.is_some() { Class::Risky } else { Class::Read };
        Some(Finding { need: Some(need.clone()), ..Finding::new(class, &need.text) })
    }

    /// Whether the sandbox shows a path outside the workspace, and nothing says that it is private.
    pub(super) fn is_shown(&self, path: &Path) -> bool {
        let lies_in = |folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        let outside = match (&self.confinement, &self.usual_mounts) {
            (Some(Confinement { layout, .. }), _)
                if lies_in(&layout.agents) || lies_in(&layout.credentials) =>
            {
                None
            }
            (Some(Confinement { layout, .. }), _) => match layout.plan.visibility(path) {
                Visibility::Hidden => layout.plan.source(path).filter(|own| own.exists()),
                Visibility::ReadOnly | Visibility::Writable => Some(path.to_owned()),
            },
            (None, Some(usual)) => {
                Some(path.to_owned()).filter(|_| usual.visibility(path) != Visibility::Hidden)
            }
            (None, None) => None,
        };
        let is_private =
            |file: PathBuf| file.metadata().is_ok_and(|facts| facts.is_file() && facts.mode() & 0o004 == 0);
        outside.is_some_and(|file| !is_private(file))
            && !["/proc", "/dev", "/run"].iter().any(|live| path.starts_with(live))
            && !self.context.home.as_ref().is_some_and(|home| home.starts_with(path))
            && !path.to_string_lossy().contains(NAME)
    }

    pub fn needs(&self, assessment: &Assessment) -> Vec<Need> {
        let mut needs = Vec::new();
        for need in assessment
            .findings
            .iter()
            .filter_map(|finding| finding.need.clone().or_else(|| self.out_of_reach(finding)))
        {
            if needs.len() < MOST_NEEDS && !needs.contains(&need) {
                needs.push(need);
            }
        }
        needs
    }

    fn out_of_reach(&self, finding: &Finding) -> Option<Need> {
        let (path, writes) = match finding.target.as_ref().filter(|_| finding.concern.class > Class::Read)? {
            Target::Read(path) => (path, false),
            Target::Edit(path) | Target::Delete(path) => (path, true),
            Target::Web(_) | Target::Net(_) | Target::Mcp(_) | Target::Tool(_) => return None,
        };
        let layout = &self.confinement.as_ref()?.layout;
        let how = match layout.plan.visibility(path) {
            _ if !writes && self.is_there(path) => return None,
            _ if self.zone(path) == Zone::Scratch || is_stream(path) => return None,
            _ if writes && layout.is_scratch(path) => return None,
            Visibility::Hidden => "hides",
            Visibility::ReadOnly if writes => "keeps read-only",
            Visibility::ReadOnly | Visibility::Writable => return None,
        };
        let text = format!("needs {}, which the sandbox {how}", self.short(path));
        Some(Need { text, grant: None, mount: self.mount_for(path, writes), brokered: false })
    }

    /// Whether the session has something of its own there, such as the copy of a login.
    pub(super) fn is_there(&self, path: &Path) -> bool {
        self.confinement
            .as_ref()
            .and_then(|inside| inside.layout.plan.source(path))
            .is_some_and(|source| source.exists())
    }

    /// What would have to be shown for `path` to be read or written. Of a glob or a new file, that is its folder.
    pub(super) fn mount_for(&self, path: &Path, write: bool) -> Option<SharedPath> {
        let SandboxLayout { plan, closed, is_read_only, .. } = &self.confinement.as_ref()?.layout;
        let is_pattern = path.to_string_lossy().contains(['*', '?', '[']);
        let reach = if write || is_pattern { usize::MAX } else { 1 };
        let path = path.ancestors().take(reach).find(|part| part.exists())?;
        // A file that is mounted by itself can be neither replaced nor removed.
        let folder = path
            .parent()
            .filter(|folder| write && path.is_file() && !closed.iter().any(|one| one.starts_with(folder)));
        let path = folder.unwrap_or(path);
        let is_barred = closed.iter().any(|closed| closed.starts_with(path))
            || self.context.own_folders.iter().any(|own| path.starts_with(own))
            || path.starts_with(&self.context.workspace)
            || ["/proc", "/sys", "/dev", "/run"].iter().any(|system| path.starts_with(system))
            || write && (*is_read_only || plan.covering(path).is_none() && !is_writable_outside(path));
        (!is_barred).then(|| SharedPath { path: path.to_owned(), write })
    }

    /// The paths outside at which its writes would land in the session's own folders, though they were
    /// meant for the user's.
    pub fn misdirected(&self, assessment: &Assessment) -> Vec<PathBuf> {
        let Some(Confinement { layout, .. }) = &self.confinement else { return Vec::new() };
        let is_misdirected =
            |path: &&PathBuf| layout.plan.visibility(path) == Visibility::Hidden && !layout.is_scratch(path);
        assessment.written().filter(is_misdirected).filter_map(|path| layout.plan.source(path)).collect()
    }
}

fn is_writable_outside(path: &Path) -> bool {
    nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).is_ok()
}
