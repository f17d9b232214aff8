//! Results go to stdout, as JSON or as text. Messages go to stderr.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::{
    command::{json, report},
    model::{Session, text},
    protocol::{MemoryReply, Reply, UndoPlan},
};

#[derive(Clone, Copy)]
pub struct Printer {
    pub json: bool,
    /// The other machine that the results are from.
    pub host: Option<&'static str>,
}

pub fn note(message: &str) {
    writeln!(std::io::stderr(), "pilothouse: {}", text::visible(message)).ok();
}

pub fn notes(messages: impl IntoIterator<Item: AsRef<str>>) {
    for message in messages {
        note(message.as_ref());
    }
}

impl Printer {
    /// Adds the host to each command in a text that was stored as prose, such as a notice in the log.
    pub fn with_host(self, hint: &str) -> String {
        match self.host {
            Some(host) => hint.replace("`pilothouse ", &format!("`pilothouse --host {host} ")),
            None => hint.to_owned(),
        }
    }

    /// Prints `value` with `--json`, and otherwise the text that `plain` gives.
    pub fn print(self, value: &impl Serialize, plain: impl FnOnce() -> String) -> Result<()> {
        let line =
            if self.json { serde_json::to_string(value)? } else { text::visible(&plain()).into_owned() };
        Ok(writeln!(std::io::stdout(), "{line}")?)
    }

    pub fn reply(self, reply: &Reply) -> Result<()> {
        let home = std::env::home_dir().filter(|_| self.host.is_none());
        let plain = || report::reply(reply, home.as_deref(), self.host);
        match reply {
            Reply::Submitted(done) => {
                self.print(&json!({"session": done.session, "name": done.name, "task": done.task}), plain)
            }
            Reply::Session(session) => {
                let shown = Session {
                    detail: session.detail.as_deref().map(|stored| self.with_host(stored)),
                    ..(**session).clone()
                };
                self.print(&json::session(session), || {
                    report::reply(&Reply::Session(shown.into()), home.as_deref(), None)
                })
            }
            Reply::Task(task) => self.print(&json::task(task), plain),
            Reply::Sessions(page) => self.print(&Vec::from_iter(page.items.iter().map(json::session)), plain),
            Reply::Tasks(page) => self.print(&Vec::from_iter(page.items.iter().map(json::task)), plain),
            Reply::Schedule(schedule) => self.print(schedule, plain),
            Reply::Schedules(all) => self.print(all, plain),
            Reply::Scheduled(one, warnings) => {
                notes(warnings);
                self.print(&json!({"schedule": one.id, "name": one.name, "next_at": one.next_at}), plain)
            }
            Reply::Budgets(all) => self.print(all, plain),
            Reply::Channels(all) => {
                let mut shown = all.clone();
                for detail in shown.iter_mut().filter_map(|status| status.detail.as_mut()) {
                    *detail = self.with_host(detail);
                }
                self.print(all, || report::reply(&Reply::Channels(shown), None, self.host))
            }
            Reply::Away(away) => self.print(away, plain),
            Reply::Approvals(page) => self.print(&page.items, plain),
            Reply::Decisions(page) => self.print(&page.items, plain),
            Reply::Rules(book) => self.print(&book.rules, plain),
            Reply::Profiles(list) => self.print(&list.profiles, plain),
            Reply::Profile(details) => self.print(details, plain),
            Reply::TemporaryFiles(found) => self.print(found, plain),
            Reply::Tab(tab) => self.print(tab, plain),
            Reply::Models(models) | Reply::Templates(models) => self.print(models, plain),
            Reply::Comments(all) => self.print(all, plain),
            Reply::Project(found) => self.print(found, plain),
            Reply::Diff(diff) => self.print(&diff.files.items, plain),
            Reply::UndoPlan(undo_plan) => {
                let UndoPlan { files, refs, memory, conversation, more, warnings, done, .. } = &**undo_plan;
                self.print(&json!({"done": done, "files": files, "refs": refs, "memory": memory, "conversation": conversation.is_some(), "more": more, "warnings": warnings}), plain)
            }
            Reply::Arranged(done) if done.message.is_empty() => {
                self.print(&report::panes::listed(&done.desktop), plain)
            }
            Reply::Arranged(done) => self.print(&json!({"pane": done.pane, "message": done.message}), plain),
            Reply::Text(Some(text)) => self.print(&json!({"text": text}), plain),
            Reply::TeamStarted(started) => {
                notes(&started.warnings);
                self.print(&json!({"team": started.team.id, "name": started.team.name, "members": started.team.members}), plain)
            }
            Reply::Found(found) => {
                notes(report::history::unindexed(found));
                self.print(&found.hits, plain)
            }
            Reply::Memory(reply) => match reply {
                MemoryReply::Entry(entry, _) | MemoryReply::Outdated(entry) => self.print(entry, plain),
                MemoryReply::Imported { added, known } => {
                    self.print(&json!({"added": added, "known": known}), plain)
                }
                MemoryReply::Recalled(found, warning) => {
                    notes(warning);
                    self.print(found, plain)
                }
                MemoryReply::Entries(page) => self.print(&page.items, plain),
                MemoryReply::Proposals(all) => self.print(all, plain),
                MemoryReply::Files(all) => self.print(all, plain),
                MemoryReply::Opened(document) => self.print(
                    &json!({"name": document.file.name, "path": document.file.path, "text": document.text}),
                    plain,
                ),
                MemoryReply::Saved(document) | MemoryReply::Conflict(document) => {
                    self.print(&document.file, plain)
                }
                MemoryReply::Versions(all) => self.print(all, plain),
                MemoryReply::Version { version, text, diff } => self.print(
                    &json!({"number": version.number, "at": version.at, "text": text, "diff": diff.diff}),
                    plain,
                ),
                MemoryReply::Folders(all) => self.print(all, plain),
                MemoryReply::Context(all) => self.print(all, plain),
            },
            Reply::Usage(report) => self.print(report, plain),
            Reply::Outside(all) => self.print(all, plain),
            Reply::Importing(progress) => self.print(progress, plain),
            Reply::HandedOver(session, warnings) => {
                notes(warnings);
                self.print(&json!({"session": session.id, "name": session.name, "agent": session.agent, "profile": session.profile}), plain)
            }
            Reply::Team(team) => self.print(team, plain),
            Reply::Teams(teams) => self.print(teams, plain),
            Reply::LandingPlan(plan) => self.print(plan, plain),
            Reply::Leftovers(leftovers) => self.print(&leftovers.items, plain),
            Reply::Suggestions(all) => self.print(all, plain),
            Reply::OwnRules(own) => self.print(own, plain),
            Reply::TrustedFolders(page) => self.print(&page.items, plain),
            _ => self.print(&json!({"message": plain()}), plain),
        }
    }
}
