//! The files that an agent sends back. They leave the machine, so each lies in its workspace, and is one that it may read unasked.

use std::{io::Read, os::fd::AsRawFd, path::Path, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use cap_std::{ambient_authority, fs::Dir};

use super::attachments::plain_name;
use crate::{
    daemon::{approvals, context::ServerContext},
    gateway::Upload,
    model::{Action, ApprovalMode, Environment, Session, chat::ATTACH, limits},
    policy::{self, Classifier, SessionPolicy, Verdict},
    profile::Profile,
    workspace::{Place, open_nonblocking},
};

/// Gives an answer without its `Attach:` lines, and the paths that those name. A line in a block of code is only text.
pub fn split(answer: &str) -> (String, Vec<&str>) {
    let mut kept = Vec::new();
    let mut paths = Vec::new();
    let mut is_in_code = false;
    for line in answer.lines() {
        is_in_code ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        let path =
            line.trim_matches(['`', ' ']).strip_prefix(ATTACH).map(|path| path.trim_matches(['`', ' ', '"']));
        match path.filter(|path| !is_in_code && !path.is_empty() && paths.len() < limits::CHAT_FILES) {
            Some(path) => paths.push(path),
            None => kept.push(line),
        }
    }
    (kept.join("\n"), paths)
}

/// Reads a file to send. No link is followed out of the workspace. It blocks.
pub fn read(session: &Session, path: &Path, server: &ServerContext) -> Result<Upload> {
    let (workspace, path) = (&session.workspace, session.cwd.join(path));
    let open = || {
        let root = Dir::open_ambient_dir(workspace, ambient_authority()).ok()?;
        open_nonblocking(&root, path.strip_prefix(workspace).ok()?).ok()
    };
    let file = open().context("the workspace has no such file")?;
    ensure!(file.metadata()?.is_file(), "it is no file");
    // The agent may change a link at any moment, so the file that is open is the one that is judged.
    let real = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    ensure!(
        real.exists() && !real.iter().any(|part| part == ".git") && may_read(session, &real, server)?,
        "it may hold secrets, or a rule guards it"
    );
    let mut bytes = Vec::new();
    file.take(limits::CHAT_FILE as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limits::CHAT_FILE, "it is over {} MiB", limits::CHAT_FILE / limits::MIB);
    ensure!(!bytes.is_empty(), "it is empty");
    let text = String::from_utf8_lossy(&bytes);
    ensure!(server.reader.masker().masked(text.to_string()) == text, "it holds a secret");
    Ok(Upload { name: plain_name(&real.to_string_lossy()), bytes })
}

/// Whether the agent could read `file` unasked in `normal` mode, whatever the session's own mode is.
fn may_read(session: &Session, file: &Path, server: &ServerContext) -> Result<bool> {
    let paths = &server.paths;
    let settings = server.settings.latest();
    let shell = Arc::new(Environment::current());
    let mut classifier =
        Classifier::new(paths, &session.workspace, &session.cwd, shell.home(), session.sandbox)?;
    let profile =
        Profile { spec: settings.config.profile(paths, &session.profile)?.spec(session.sandbox), shell };
    let places = Place::find(&session.cwd)?.with_original(session.origin());
    classifier.prohibitions = profile.prohibitions(&Vec::from_iter(&places)).0;
    let session_policy = SessionPolicy {
        mode: ApprovalMode::Normal,
        ..approvals::session_policy(session, &settings.rules, &classifier, &[])
    };
    let action = Action::Read { path: file.to_owned(), pattern: None, lines: None };
    Ok(matches!(policy::decide(&classifier.assess(&action), "", &session_policy), Verdict::Allow(_)))
}

#[test]
fn a_line_in_a_block_of_code_attaches_nothing() {
    let answer = "Done.\nAttach: `a b.txt`\n```\nAttach: quoted\n```";
    assert_eq!(split(answer), ("Done.\n```\nAttach: quoted\n```".to_owned(), vec!["a b.txt"]));
}
