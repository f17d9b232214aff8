//! Classifies each kind of action. Commands have the `shell` module to themselves.

use std::{path::Path, sync::LazyLock};

use regex::bytes::{Regex, RegexBuilder};

use super::{
    Classifier,
    finding::{Assessment, Finding, Network, Target},
    places::Access,
    search::{Files, Lines, Search},
    shell,
    value::Value,
};
use crate::{
    config::{expand_home, knowledge::ListName, without_dots},
    model::{Action, Class, Destination, FileDiff, FileStatus, LineMatching, OWN_SERVER, limits},
};

/// A plain HTTP address. It has no user name and no backslash, on which parsers of addresses disagree.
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
            Action::Read { path, pattern: None, .. } => {
                self.file(path.to_string_lossy().into(), Access::Read)
            }
            Action::Read { path, pattern: Some(pattern), lines } => {
                let mut findings = self.file(Value::unquoted(&path.to_string_lossy()), Access::Read);
                findings.extend(lines.iter().flat_map(|matching| self.search(path, pattern, *matching)));
                findings
            }
            Action::Edit { files } if files.is_empty() => {
                one(Finding::risky("edits files that it does not name"))
            }
            Action::Edit { files } => files.iter().flat_map(|file| self.edit(file)).collect(),
            Action::Search { .. } => {
                one(Finding::new(Class::Read, "searches the web").touching(Target::Web("search".into())))
            }
            Action::Web { target } => one(self.fetch(target)),
            Action::Mcp { server, tool, arguments, read_only } => {
                let finding = match self.has_own_server && server == OWN_SERVER {
                    true => Finding::new(Class::Read, "uses a tool of Pilothouse's own"),
                    false if *read_only => self.read_only_call(arguments),
                    false => Finding::risky("calls an MCP server, which can do anything"),
                };
                one(finding.touching(Target::Mcp(format!("{server}.{tool}"))))
            }
            Action::Subagent { .. } => {
                let finding = Finding::new(Class::Read, "starts a sub-agent, whose own calls are judged");
                one(finding.touching(Target::Tool("Agent".into())))
            }
            Action::Tool { name, .. } => {
                let finding = match self.harmless_tools.contains(name) {
                    true => Finding::new(Class::Read, "uses a tool that changes nothing by itself"),
                    false => Finding::risky("uses a tool that is not known"),
                };
                one(finding.touching(Target::Tool(name.clone())))
            }
            // Only the operator can set a check.
            Action::Check { command } => return self.command(command, None),
        };
        Assessment { findings }
    }

    pub fn command(&self, command: &str, cwd: Option<&Path>) -> Assessment {
        shell::assess(self, command, &self.context.cwd.join(cwd.unwrap_or(Path::new(""))))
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
        let path = expand_home(Path::new(&*path), self.context.home.as_deref());
        if path.as_os_str().as_encoded_bytes().starts_with(b"~") || path.as_os_str().len() > limits::PATH {
            return vec![Finding::risky("names a file that cannot be placed")];
        }
        // An agent may fold `..` before it follows links, or after.
        let path = self.context.cwd.join(path);
        let mut ways = vec![without_dots(&path), path];
        ways.dedup();
        let judge = |path: &std::path::PathBuf| {
            self.judge_path(&path.to_string_lossy().into(), access, &mut { limits::GLOB_ENTRIES })
        };
        ways.iter().flat_map(judge).collect()
    }

    /// An agent's own search is ripgrep's, with hidden files. `path` may end in a glob for the files.
    fn search(&self, path: &Path, pattern: &str, matching: LineMatching) -> Vec<Finding> {
        let path = self.context.cwd.join(expand_home(path, self.context.home.as_deref()));
        let Some(root) = path.ancestors().find(|part| part.exists()) else { return Vec::new() };
        let glob = path.strip_prefix(root).ok().map(|glob| glob.to_string_lossy().into_owned());
        let search = Search {
            lines: Lines {
                patterns: Some(vec![pattern.to_owned()]),
                ignores_case: matching.ignore_case,
                is_multiline: matching.multiline,
                ..Lines::default()
            },
            files: Files {
                skips_ignored: true,
                globs: glob.iter().flat_map(|all| all.split_whitespace()).map(str::to_owned).collect(),
                ..Files::default()
            },
            cwd: root.to_owned(),
        };
        search.findings(self, root)
    }

    /// A tool that changes nothing can still read a secret, or carry data out in an address.
    fn read_only_call(&self, arguments: &str) -> Finding {
        let mut strings = arguments.split('"').filter(|text| !text.contains(char::is_whitespace));
        if let Some(secret) = strings.find(|text| text.contains(['.', '/']) && self.is_secret(text)) {
            Finding::risky(format!("hands {} to an MCP server, which may hold secrets", Value::from(secret)))
        } else if arguments.contains("://") && !self.context.has_own_network {
            Finding::risky("hands an address to an MCP server, which can carry data out")
        } else {
            Finding::new(Class::Read, "calls a tool that its MCP server marks read-only")
        }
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
        let network = Destination::of_url(address).map_or(Network::Unused, Network::Fetch);
        Finding { network, ..finding.touching(Target::Web(host)) }
    }
}
