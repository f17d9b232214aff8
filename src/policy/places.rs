//! Judges one use of one path: whether it holds secrets or settings, and whether it leaves the workspace.

use std::path::{Path, PathBuf};

use super::{
    Classifier, disk,
    finding::{Finding, Target},
    value::{NAME, Value, is_stand_in},
};
use crate::{
    config::{knowledge::ListName, shorten_home, without_dots},
    model::{Class, Visibility},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Sees names and sizes only.
    Look,
    Read,
    /// Prints only the lines that match, so what a glob takes in is judged by those.
    Search,
    Write,
    /// Reads and writes.
    Edit,
    /// Is handed to a program, which may do anything with it.
    Any,
    Delete,
    DeleteTree,
}

impl Access {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Look => "looks at",
            Self::Read | Self::Search => "reads",
            Self::Write => "writes",
            Self::Edit => "changes",
            Self::Any => "uses",
            Self::Delete | Self::DeleteTree => "deletes",
        }
    }

    fn deletes(self) -> bool {
        matches!(self, Self::Delete | Self::DeleteTree)
    }

    fn target(self, path: &Path) -> Target {
        match self {
            Self::Look | Self::Read | Self::Search => Target::Read(path.to_owned()),
            Self::Write | Self::Edit | Self::Any => Target::Edit(path.to_owned()),
            Self::Delete | Self::DeleteTree => Target::Delete(path.to_owned()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Zone {
    Workspace,
    /// A sandbox's private /tmp, or the place where an agent keeps its notes.
    Scratch,
    /// Installed programs and libraries.
    Readable,
    /// Whatever else a sandbox shows.
    Shown,
    Outside,
}

/// Names of secrets that a glob could be after.
const SECRET_NAMES: [&str; 4] = [".env", ".ssh", ".netrc", ".npmrc"];

pub fn is_stream(path: &Path) -> bool {
    let named = |name: &str| {
        matches!(name, "null" | "zero" | "stdin" | "stdout" | "stderr" | "tty" | "random" | "urandom")
    };
    path.to_str().and_then(|path| path.strip_prefix("/dev/")).is_some_and(|name| {
        named(name) || name.strip_prefix("fd/").is_some_and(|number| number.parse::<u8>().is_ok())
    })
}

impl Classifier {
    /// A path as reasons and the registry's lists write it: relative in the workspace, else from `~` or the root.
    pub(super) fn short(&self, path: &Path) -> String {
        match path.strip_prefix(&self.context.workspace) {
            Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
            Ok(inside) if self.is_in_workspace(path) => inside.display().to_string(),
            _ => shorten_home(path, self.context.home.as_deref()),
        }
    }

    /// A session in the home folder does not make the dot files there its own.
    fn is_in_workspace(&self, path: &Path) -> bool {
        let home = self.context.home.as_deref().filter(|home| home.starts_with(&self.context.workspace));
        let in_home = home.and_then(|home| path.strip_prefix(home).ok());
        path.starts_with(&self.context.workspace)
            && !in_home.is_some_and(|below| below.as_os_str().as_encoded_bytes().starts_with(b"."))
    }

    pub(super) fn zone(&self, real: &Path) -> Zone {
        let holds = |list| self.knowledge.holds(list, &self.short(real));
        let is_temporary = real.starts_with("/tmp")
            && self.confinement.as_ref().is_none_or(|inside| inside.layout.is_scratch(real));
        if self.is_in_workspace(real) {
            Zone::Workspace
        } else if self.context.sandboxed && is_temporary || holds(ListName::AgentNotes) {
            Zone::Scratch
        } else if holds(ListName::Readable) || holds(ListName::Toolchains) {
            Zone::Readable
        } else if self.is_shared(real) || self.is_shown(real) {
            Zone::Shown
        } else {
            Zone::Outside
        }
    }

    fn is_shared(&self, real: &Path) -> bool {
        self.confinement
            .iter()
            .flat_map(|inside| &inside.layout.shared)
            .any(|shared| real.starts_with(shared))
    }

    /// Whether a sandbox keeps a program from changing the user's own file there.
    fn is_protected(&self, real: &Path) -> bool {
        match &self.confinement {
            Some(inside) => inside.layout.plan.visibility(real) != Visibility::Writable,
            None => self.usual_mounts.is_some(),
        }
    }

    pub(super) fn is_secret(&self, short: &str) -> bool {
        let holds = |path: &str| self.knowledge.holds(ListName::SecretFiles, path);
        // git names a file of a commit as `HEAD:.env`, and many programs expand a glob themselves.
        let path = short.rsplit(':').next().unwrap_or(short);
        let name = Value::unquoted(path.rsplit('/').next().unwrap_or(path));
        let is_after = |bait: &&str| name.starts_with('.') && fast_glob::glob_match(name.as_glob(), bait);
        holds(short)
            || path != short && holds(path)
            || !name.is_known()
                && (holds(&Value::unquoted(path).replace(is_stand_in, ""))
                    || SECRET_NAMES.iter().any(is_after))
    }

    /// `path` is absolute. The first finding is about the path as it is spelled; any others are
    /// about where its links and globs lead.
    pub(super) fn judge_path(&self, path: &Value, access: Access, entries: &mut usize) -> Vec<Finding> {
        let spelled = without_dots(Path::new(&**path));
        if path.is_unknown() {
            return vec![Finding::risky(format!("{} a path that is not known until it runs", access.verb()))];
        }
        if is_stream(&spelled) && !access.deletes() {
            return Vec::new();
        }
        let mut findings = vec![self.judge_place(&spelled, access)];
        let Some(matches) = (if path.is_glob() { disk::expand(path, entries) } else { Some(Vec::new()) })
        else {
            findings.push(Finding::risky("has a glob that takes in too many files to check"));
            return findings;
        };
        for path in std::iter::once(PathBuf::from(&**path)).chain(matches) {
            // Deleting a link leaves its target alone.
            let unlinks = access.deletes() && !path.as_os_str().as_encoded_bytes().ends_with(b"/");
            let real = match path.parent().zip(path.file_name()).filter(|_| unlinks) {
                Some((folder, name)) => {
                    disk::resolve(folder, &self.context.workspace).map(|folder| folder.join(name))
                }
                None => disk::resolve(&path, &self.context.workspace),
            };
            match real {
                None => findings.push(Finding::risky("follows links that never end")),
                Some(real) if real == spelled => {}
                Some(real) => {
                    let is_searched = access == Access::Search
                        && self.zone(&real) == Zone::Workspace
                        && real == without_dots(&path);
                    let mut finding =
                        self.judge_place(&real, if is_searched { Access::Look } else { access });
                    if real != without_dots(&path) {
                        finding.concern.reason += " (through a link)";
                    }
                    findings.push(finding);
                }
            }
        }
        // A path that only leads into the workspace through a link has not left it.
        let comes_back = |finding: &Finding| finding.concern.class < Class::Risky;
        if !findings[0].guarded
            && self.zone(&spelled) == Zone::Outside
            && !path.is_glob()
            && findings.get(1).is_some_and(comes_back)
        {
            findings[0] = findings[1].clone();
        }
        findings
    }

    fn judge_place(&self, path: &Path, access: Access) -> Finding {
        let short = Value::from(self.short(path));
        let verb = access.verb();
        let zone = self.zone(path);
        let only_reads = matches!(access, Access::Look | Access::Read | Access::Search);
        let sees = !matches!(access, Access::Look | Access::Write) || zone != Zone::Workspace;
        let holds_home = self.context.home.as_ref().is_some_and(|home| home.starts_with(path));
        let finding = match zone {
            _ if access != Access::Look
                && self.context.own_folders.iter().any(|own| path.starts_with(own)) =>
            {
                return Finding::risky(format!("{verb} {short}, which is Pilothouse's own"));
            }
            _ if sees && self.is_secret(&short) => {
                Finding::risky(format!("{verb} {short}, which may hold secrets")).guarded()
            }
            _ if access == Access::Write && self.is_secret(&short) && path.is_file() => {
                Finding::risky(format!("changes {short}, which may hold secrets")).guarded()
            }
            _ if matches!(access, Access::Read | Access::Search | Access::Any)
                && self.holds_git_login(path) =>
            {
                Finding::risky(format!("{verb} {short}, which holds a login")).guarded()
            }
            Zone::Outside => Finding {
                guarded: holds_home && access != Access::Look,
                sweeping: holds_home,
                ..Finding::risky(format!("{verb} {short}, outside the workspace"))
            },
            Zone::Readable | Zone::Shown
                if !(only_reads || access == Access::Any && self.is_protected(path)) =>
            {
                Finding::risky(format!("{verb} {short}, outside the workspace"))
            }
            Zone::Workspace if !only_reads && self.is_settings(&short) => {
                Finding::risky(format!("{verb} {short}, which decides what git or an agent runs")).guarded()
            }
            _ if only_reads || access == Access::Any => Finding::new(Class::Read, format!("{verb} {short}")),
            _ if access.deletes() => self.judge_deletion(&short, access, zone),
            _ => Finding::new(Class::Write, format!("{verb} {short}")),
        };
        Finding { access: Some(access), ..finding }
            .touching(access.target(Path::new(&Value::from(path.to_string_lossy()).spelled())))
    }

    fn is_settings(&self, short: &Value) -> bool {
        let could_be_git = |part: &str| {
            let part = Value::from(part);
            part.starts_with('.') && part.is_glob() && fast_glob::glob_match(part.as_glob(), ".git")
        };
        self.knowledge.holds(ListName::Settings, short) || short.split('/').any(could_be_git)
    }

    fn judge_deletion(&self, short: &Value, access: Access, zone: Zone) -> Finding {
        let is_output = zone == Zone::Scratch || self.knowledge.holds(ListName::BuildOutput, short);
        let is_named = access == Access::Delete && short.is_known();
        let class =
            if self.context.sandboxed && (is_output || is_named) { Class::Write } else { Class::Risky };
        Finding::new(
            class,
            match access {
                _ if &**short == "." => "deletes the whole workspace".to_owned(),
                _ if short.starts_with(NAME) && short.len() == NAME.len_utf8() => {
                    "deletes files in bulk".to_owned()
                }
                _ if !short.is_known() => format!("deletes all that matches {short}"),
                Access::DeleteTree => format!("deletes {short} and all in it"),
                _ => format!("deletes {short}"),
            },
        )
    }
}
