//! Classifies each kind of action. Commands have the `shell` module to themselves.

use std::{path::Path, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};

use super::{
    Classifier,
    finding::{Assessment, Finding, Target},
    places::Access,
    shell,
    value::Value,
};
use crate::{
    config::{expand_home, knowledge::ListName},
    model::{Action, Class, FileDiff, FileStatus, OWN_SERVER, limits},
};

/// Takes no user name and no backslash, on which parsers of addresses disagree.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)^https?://([a-z0-9.-]+)(?::\d+)?([/?#][^\s\\]*)?$";
    RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is valid")
});

/// A longer address could carry data out, even to a site that only serves documentation.
const PLAIN_ADDRESS: usize = 200;

impl Classifier {
    pub fn assess(&self, action: &Action) -> Assessment {
        let one = |finding| vec![finding];
        let findings = match action {
            Action::Command { command, cwd } => return self.command(command, cwd.as_deref()),
            Action::Read { path, pattern } => {
                let path = path.to_string_lossy();
                self.file(if pattern.is_some() { Value::unquoted(&path) } else { path.into() }, Access::Read)
            }
            Action::Edit { files } if files.is_empty() => {
                one(Finding::risky("edits files that it does not name"))
            }
            Action::Edit { files } => files.iter().flat_map(|file| self.edit(file)).collect(),
            Action::Search { .. } => {
                one(Finding::new(Class::Read, "searches the web").touching(Target::Web("search".into())))
            }
            Action::Web { target } => one(self.fetch(target)),
            Action::Mcp { server, tool, .. } => {
                let finding = match self.has_own_server && server == OWN_SERVER {
                    true => Finding::new(Class::Read, "uses a tool of Pilothouse's own"),
                    false => Finding::risky("calls an MCP server, which can do anything"),
                };
                one(finding.touching(Target::Mcp(format!("{server}.{tool}"))))
            }
            Action::Subagent { .. } => {
                let finding = Finding::new(Class::Read, "starts a sub-agent, whose own calls are judged");
                one(finding.touching(Target::Tool("Agent".into())))
            }
            Action::Tool { name, .. } => {
                one(Finding::risky("uses a tool that is not known").touching(Target::Tool(name.clone())))
            }
            // No agent can ask for one.
            Action::Check { command } => return self.command(command, None),
        };
        Assessment { findings }
    }

    pub fn command(&self, command: &str, cwd: Option<&Path>) -> Assessment {
        shell::assess(self, command, &self.ground.cwd.join(cwd.unwrap_or(Path::new(""))))
    }

    fn edit(&self, file: &FileDiff) -> Vec<Finding> {
        let access = match file.status {
            FileStatus::Deleted => Access::Delete,
            FileStatus::Added | FileStatus::Written => Access::Write,
            FileStatus::Modified => Access::Edit,
        };
        self.file(file.path.to_string_lossy().into(), access)
    }

    fn file(&self, path: Value, access: Access) -> Vec<Finding> {
        let path = expand_home(Path::new(&*path), self.ground.home.as_deref());
        if path.as_os_str().as_encoded_bytes().starts_with(b"~") || path.as_os_str().len() > limits::PATH {
            return vec![Finding::risky("names a file that cannot be placed")];
        }
        // An agent may fold `..` before it follows links, or after.
        let path = self.ground.cwd.join(path);
        let mut ways = vec![super::disk::folded(&path), path];
        ways.dedup();
        let judge = |path: &std::path::PathBuf| {
            self.judge_path(&path.to_string_lossy().into(), access, &mut { limits::GLOB_ENTRIES })
        };
        ways.iter().flat_map(judge).collect()
    }

    fn fetch(&self, address: &str) -> Finding {
        let Some(parts) = ADDRESS.captures(address.as_bytes()) else {
            return Finding::opaque("fetches an address that is not plain HTTP");
        };
        let host = String::from_utf8_lossy(&parts[1]).trim_end_matches('.').to_lowercase();
        let is_plain = address.len() <= PLAIN_ADDRESS && !address.contains('?');
        let finding = match is_plain && self.knowledge.holds(ListName::DocumentationHosts, &host) {
            true => Finding::new(Class::Read, format!("reads documentation on {host}")),
            false => Finding::risky(format!("contacts {host}, which can carry data out")),
        };
        finding.touching(Target::Web(host))
    }
}
