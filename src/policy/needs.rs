//! Tells what an action wants that its sandbox keeps from it.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Assessment, Classifier, Finding, disk,
    finding::Target,
    places::{Zone, is_stream},
    value::NAME,
};
use crate::{
    config::{expand_home, knowledge::Entry, sandbox::SandboxDefaults},
    model::{
        Action, Class, Destination, GrantOffer, MountKind, MountPlan, Need, SharedPath, Sight, ToolResult,
        ToolStatus,
    },
};

/// The most needs or remedies that a card has room for.
const MOST_NEEDS: usize = 3;
/// What programs say of a path that is not there, and of one that takes no writes.
const NOT_FOUND: [&str; 7] =
    ["no such file", "enoent", "not found", "not exist", "cannot find", "can't open", "nonexistent"];
const NOT_WRITABLE: [&str; 4] = ["read-only file system", "erofs", "permission denied", "eacces"];
/// The most lines with such errors that are looked at in one output.
const MOST_COMPLAINTS: usize = 20;

/// What a sandbox shows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    pub plan: MountPlan,
    /// Where a write stays the session's own, and nobody would expect otherwise.
    pub scratch: Vec<PathBuf>,
    /// What is never shown whole.
    pub closed: Vec<PathBuf>,
    /// The folders of agents, which hold the conversations of all projects.
    pub agents: Vec<PathBuf>,
    /// What the user has shown to the session.
    pub shared: Vec<PathBuf>,
    pub is_read_only: bool,
    /// The provider's credentials, which the agent needs and its model does not.
    #[serde(default)]
    pub credentials: Vec<PathBuf>,
    #[serde(default)]
    pub has_own_network: bool,
    /// The places on the user's machine that are reached unasked, such as a local model.
    #[serde(default)]
    pub services: Vec<Destination>,
}

/// What the broker does outside the sandbox with the user's logins.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Brokered {
    /// The names and addresses that the project's remotes had when the agent started.
    pub remotes: Vec<(String, String)>,
    pub has_gh: bool,
}

impl Brokered {
    pub fn is_used(&self) -> bool {
        self.has_gh || !self.remotes.is_empty()
    }
}

impl Layout {
    /// Whether `path` lies in a scratch folder, and not in a folder of the user's that is mounted within one.
    pub(super) fn is_scratch(&self, path: &Path) -> bool {
        let mount = self.plan.covering(path).map_or(Path::new("/"), |mount| &mount.path);
        self.scratch.iter().any(|folder| path.starts_with(folder) && folder.starts_with(mount))
    }
}

/// What would let an action work that has failed on a path.
#[derive(Debug, PartialEq)]
pub enum Remedy {
    Show(SharedPath),
    /// A folder of this name in the sandbox's home.
    Provide(OsString),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Confinement {
    pub(super) layout: Layout,
    /// What the sandbox lacks, by the names that `registry/commands` uses.
    lacking: BTreeMap<String, Need>,
    has_ssh_remote: bool,
    #[serde(default)]
    pub(super) has_way_out: bool,
    #[serde(default)]
    pub broker: Brokered,
}

impl Confinement {
    /// Whether git outside may talk to this remote. That runs the hooks of one that is a folder.
    pub fn is_safe_remote(&self, address: &str, workspace: &Path, own_data: &Path) -> bool {
        if address.contains(['"', '\\', '\n']) || address.contains("::") || address.starts_with('-') {
            return false;
        } else if !address.starts_with("file://") && super::remote_destination(address).is_some() {
            return true;
        }
        let written = address.trim_start_matches("file://").trim_start_matches("../");
        let path = disk::folded(&workspace.join(address.trim_start_matches("file://")));
        !written.contains("..")
            && !written.contains('%')
            && path.canonicalize().is_ok_and(|real| real == path)
            && !path.starts_with(workspace)
            && !path.starts_with(own_data)
            && self.layout.plan.sight(&path) != Sight::Writable
    }

    pub fn new(layout: Layout, defaults: &SandboxDefaults, granted: &[String], has_ssh_remote: bool) -> Self {
        let need = |what, grant| Need {
            text: format!("needs {what}, which the sandbox keeps from it"),
            grant,
            mount: None,
            brokered: false,
        };
        let grants =
            defaults.grants.iter().filter(|(name, _)| !granted.contains(name)).map(|(name, grant)| {
                (
                    name.clone(),
                    need(
                        &grant.what,
                        Some(GrantOffer { name: name.clone(), warning: grant.warning.clone() }),
                    ),
                )
            });
        let others = defaults
            .ungranted
            .iter()
            .filter(|(name, _)| !granted.contains(name))
            .map(|(name, what)| (name.clone(), need(what, None)));
        let has_way_out =
            granted.iter().any(|name| defaults.grants.get(name).is_none_or(|grant| !grant.contained));
        Self {
            layout,
            lacking: grants.chain(others).collect(),
            has_ssh_remote,
            has_way_out,
            broker: Brokered::default(),
        }
    }
}

impl Classifier {
    /// The finding for a command that needs something which the sandbox lacks. `entries` are those of a
    /// subcommand and of its program, and `remotes` the addresses that git would use.
    /// A need that a grant would meet always asks, since no rule can make the command work, unless the
    /// broker meets it.
    pub(super) fn lack(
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
            (Some(Confinement { layout, .. }), _) => match layout.plan.sight(path) {
                Sight::Hidden => layout.plan.source(path).filter(|own| own.exists()),
                Sight::ReadOnly | Sight::Writable => Some(path.to_owned()),
            },
            (None, Some(usual)) => Some(path.to_owned()).filter(|_| usual.sight(path) != Sight::Hidden),
            (None, None) => None,
        };
        let is_private =
            |file: PathBuf| file.metadata().is_ok_and(|facts| facts.is_file() && facts.mode() & 0o004 == 0);
        outside.is_some_and(|file| !is_private(file))
            && !["/proc", "/dev", "/run"].iter().any(|live| path.starts_with(live))
            && !self.ground.home.as_ref().is_some_and(|home| home.starts_with(path))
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
        let how = match layout.plan.sight(path) {
            _ if !writes && self.is_there(path) => return None,
            _ if self.zone(path) == Zone::Scratch || is_stream(path) => return None,
            _ if writes && layout.is_scratch(path) => return None,
            Sight::Hidden => "hides",
            Sight::ReadOnly if writes => "keeps read-only",
            Sight::ReadOnly | Sight::Writable => return None,
        };
        let text = format!("needs {}, which the sandbox {how}", self.short(path));
        Some(Need { text, grant: None, mount: self.mount_for(path, writes), brokered: false })
    }

    /// Whether the session has something of its own there, such as the copy of a login.
    fn is_there(&self, path: &Path) -> bool {
        self.confinement
            .as_ref()
            .and_then(|inside| inside.layout.plan.source(path))
            .is_some_and(|source| source.exists())
    }

    /// What would have to be shown for `path` to be read or written. Of a glob or a new file, that is its folder.
    fn mount_for(&self, path: &Path, write: bool) -> Option<SharedPath> {
        let Layout { plan, closed, is_read_only, .. } = &self.confinement.as_ref()?.layout;
        let is_pattern = path.to_string_lossy().contains(['*', '?', '[']);
        let reach = if write || is_pattern { usize::MAX } else { 1 };
        let path = path.ancestors().take(reach).find(|part| part.exists())?;
        // A file that is mounted by itself can be neither replaced nor removed.
        let folder = path
            .parent()
            .filter(|folder| write && path.is_file() && !closed.iter().any(|one| one.starts_with(folder)));
        let path = folder.unwrap_or(path);
        let is_barred = closed.iter().any(|closed| closed.starts_with(path))
            || self.ground.own_folders.iter().any(|own| path.starts_with(own))
            || path.starts_with(&self.ground.workspace)
            || ["/proc", "/sys", "/dev", "/run"].iter().any(|system| path.starts_with(system))
            || write && (*is_read_only || plan.covering(path).is_none() && !is_writable_outside(path));
        (!is_barred).then(|| SharedPath { path: path.to_owned(), write })
    }

    /// The paths outside at which its writes would land in the session's own folders, though they were
    /// meant for the user's.
    pub fn misdirected(&self, assessment: &Assessment) -> Vec<PathBuf> {
        let Some(Confinement { layout, .. }) = &self.confinement else { return Vec::new() };
        let is_misdirected =
            |path: &&PathBuf| layout.plan.sight(path) == Sight::Hidden && !layout.is_scratch(path);
        assessment.written().filter(is_misdirected).filter_map(|path| layout.plan.source(path)).collect()
    }

    /// What would let an action through that has failed on a path. An agent can print what it likes, so no
    /// secret is ever offered.
    pub fn remedies(&self, action: &Action, result: &ToolResult) -> Vec<Remedy> {
        let Some(Confinement { layout, .. }) = &self.confinement else { return Vec::new() };
        let has_failed = result.status == ToolStatus::Failed;
        let (paths, command) = match action {
            Action::Read { path, .. } if has_failed => (vec![(path.clone(), false)], ""),
            Action::Edit { files } if has_failed => {
                (files.iter().map(|file| (file.path.clone(), true)).collect(), "")
            }
            Action::Command { command, .. } => (complaints(&result.output), command.as_str()),
            _ => return Vec::new(),
        };
        let mut remedies = Vec::new();
        for (written, write) in paths {
            let path = self.ground.cwd.join(expand_home(&written, self.ground.home.as_deref()));
            let Some(path) = disk::resolve(&path, &self.ground.workspace) else { continue };
            let is_kept_from_it = match layout.plan.sight(&path) {
                Sight::Hidden => write || !self.is_there(&path),
                Sight::ReadOnly => write,
                Sight::Writable => false,
            };
            let is_private = |part: &Path| {
                self.is_secret(&self.short(part)) || layout.agents.iter().any(|one| part.starts_with(one))
            };
            if !is_kept_from_it || is_private(&path) {
                continue;
            }
            let provided = write.then(|| self.new_tool_folder(&path, command)).flatten().map(Remedy::Provide);
            // The dot files of a home decide what runs later.
            let is_safe = |mount: &SharedPath| {
                !(is_private(&mount.path) || write && self.short(&mount.path).starts_with("~/."))
            };
            let shown = || self.mount_for(&path, write).filter(is_safe).map(Remedy::Show);
            remedies.extend(provided.or_else(shown).filter(|remedy| !remedies.contains(remedy)));
        }
        remedies.truncate(MOST_NEEDS);
        remedies
    }

    /// The folder at the top of the home that a program has tried to make for itself.
    fn new_tool_folder(&self, path: &Path, command: &str) -> Option<OsString> {
        let home = self
            .confinement
            .as_ref()?
            .layout
            .plan
            .covering(path)
            .filter(|one| matches!(one.kind, MountKind::Home(_)))?;
        let name = path.strip_prefix(&home.path).ok()?.iter().next()?.to_str()?;
        let top = home.path.join(name);
        let is_file = top == path
            && (name.rfind('.') != Some(0)
                || ["rc", "history", "hst", "hsts"].iter().any(|end| name.ends_with(end)));
        (name.starts_with('.')
            && !is_file
            && !command.contains(name)
            && !top.exists()
            && !self.is_there(&top))
        .then(|| name.into())
    }
}

fn is_writable_outside(path: &Path) -> bool {
    nix::unistd::access(path, nix::unistd::AccessFlags::W_OK).is_ok()
}

/// The paths that an output complains of, each with whether it was to be written.
fn complaints(output: &str) -> Vec<(PathBuf, bool)> {
    let complaint = |line: &str| {
        let lower = line.to_ascii_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
        let is_making = says(&["cannot create", "cannot move", "cannot touch", "mkdir"]);
        (says(&NOT_WRITABLE) || says(&NOT_FOUND)).then(|| says(&NOT_WRITABLE) || is_making)
    };
    let mut found = Vec::new();
    for (line, write) in
        output.lines().filter_map(|line| Some((line, complaint(line)?))).take(MOST_COMPLAINTS)
    {
        // A path with a space is quoted, or stands between colons.
        let parts = line.split(['\'', '"', '`', '‘', '’', ':']).map(str::trim);
        let words = parts.flat_map(|part| [part].into_iter().chain(part.split([' ', ',', '(', ')'])));
        let paths = words.filter(|word| ["/", "~/", "../"].iter().any(|start| word.starts_with(start)));
        // The first word names the program that complains.
        let paths = paths.filter(|word| !line.starts_with(&format!("{word}:")) || !write);
        found.extend(paths.map(|path| (PathBuf::from(path), write)));
    }
    found
}
