//! Results go to stdout, as JSON or as text. Messages go to stderr.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::{
    command::{json, report},
    config::keys::{Keymap, Section},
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

impl Printer {
    /// Adds the host to each command in a text that was stored as prose, such as a notice in the log.
    pub fn aim(self, hint: &str) -> String {
        match self.host {
            Some(host) => hint.replace("`pilothouse ", &format!("`pilothouse --host {host} ")),
            None => hint.to_owned(),
        }
    }

    pub fn either(self, value: &impl Serialize, plain: impl FnOnce() -> String) -> Result<()> {
        let line =
            if self.json { serde_json::to_string(value)? } else { text::visible(&plain()).into_owned() };
        Ok(writeln!(std::io::stdout(), "{line}")?)
    }

    pub fn reply(self, reply: &Reply) -> Result<()> {
        let home = std::env::home_dir().filter(|_| self.host.is_none());
        let plain = || report::reply(reply, home.as_deref(), self.host);
        match reply {
            Reply::Submitted(done) => {
                self.either(&json!({"session": done.session, "name": done.name, "task": done.task}), plain)
            }
            Reply::Session(session) => {
                let shown = Session {
                    detail: session.detail.as_deref().map(|stored| self.aim(stored)),
                    ..(**session).clone()
                };
                self.either(&json::session(session), || {
                    report::reply(&Reply::Session(shown.into()), home.as_deref(), None)
                })
            }
            Reply::Task(task) => self.either(&json::task(task), plain),
            Reply::Sessions(page) => {
                self.either(&Vec::from_iter(page.items.iter().map(json::session)), plain)
            }
            Reply::Tasks(page) => self.either(&Vec::from_iter(page.items.iter().map(json::task)), plain),
            Reply::Schedule(schedule) => self.either(schedule, plain),
            Reply::Schedules(all) => self.either(all, plain),
            Reply::Scheduled(one, warnings) => {
                warnings.iter().for_each(|warning| note(warning));
                self.either(&json!({"schedule": one.id, "name": one.name, "next_at": one.next_at}), plain)
            }
            Reply::Budgets(all) => self.either(all, plain),
            Reply::Channels(all) => {
                let mut shown = all.clone();
                for detail in shown.iter_mut().filter_map(|status| status.detail.as_mut()) {
                    *detail = self.aim(detail);
                }
                self.either(all, || report::reply(&Reply::Channels(shown), None, self.host))
            }
            Reply::Away(away) => self.either(away, plain),
            Reply::Approvals(page) => self.either(&page.items, plain),
            Reply::Decisions(page) => self.either(&page.items, plain),
            Reply::Rules(book) => self.either(&book.rules, plain),
            Reply::Profiles(list) => self.either(&list.profiles, plain),
            Reply::Profile(details) => self.either(details, plain),
            Reply::TemporaryFiles(found) => self.either(found, plain),
            Reply::Tab(tab) => self.either(tab, plain),
            Reply::Models(models) | Reply::Templates(models) => self.either(models, plain),
            Reply::Comments(all) => self.either(all, plain),
            Reply::Project(found) => self.either(found, plain),
            Reply::Diff(diff) => self.either(&diff.files.items, plain),
            Reply::UndoPlan(undo_plan) => {
                let UndoPlan { files, refs, memory, conversation, more, warnings, done, .. } = &**undo_plan;
                self.either(&json!({"done": done, "files": files, "refs": refs, "memory": memory, "conversation": conversation.is_some(), "more": more, "warnings": warnings}), plain)
            }
            Reply::Arranged(done) if done.message.is_empty() => {
                self.either(&report::panes::listed(&done.desktop), plain)
            }
            Reply::Arranged(done) => self.either(&json!({"pane": done.pane, "message": done.message}), plain),
            Reply::Text(Some(text)) => self.either(&json!({"text": text}), plain),
            Reply::TeamStarted(started) => {
                started.warnings.iter().for_each(|warning| note(warning));
                self.either(&json!({"team": started.team.id, "name": started.team.name, "members": started.team.members}), plain)
            }
            Reply::Found(found) => {
                report::history::unindexed(found).iter().for_each(|text| note(text));
                self.either(&found.hits, plain)
            }
            Reply::Memory(reply) => match reply {
                MemoryReply::Entry(entry, _) | MemoryReply::Outdated(entry) => self.either(entry, plain),
                MemoryReply::Imported { added, known } => {
                    self.either(&json!({"added": added, "known": known}), plain)
                }
                MemoryReply::Recalled(found, warning) => {
                    warning.iter().for_each(|warning| note(warning));
                    self.either(found, plain)
                }
                MemoryReply::Entries(page) => self.either(&page.items, plain),
                MemoryReply::Proposals(all) => self.either(all, plain),
                MemoryReply::Files(all) => self.either(all, plain),
                MemoryReply::Opened(document) => self.either(
                    &json!({"name": document.file.name, "path": document.file.path, "text": document.text}),
                    plain,
                ),
                MemoryReply::Saved(document) | MemoryReply::Conflict(document) => {
                    self.either(&document.file, plain)
                }
                MemoryReply::Versions(all) => self.either(all, plain),
                MemoryReply::Version { version, text, diff } => self.either(
                    &json!({"number": version.number, "at": version.at, "text": text, "diff": diff.diff}),
                    plain,
                ),
                MemoryReply::Folders(all) => self.either(all, plain),
                MemoryReply::Context(all) => self.either(all, plain),
            },
            Reply::Usage(report) => self.either(report, plain),
            Reply::Outside(all) => self.either(all, plain),
            Reply::Importing(progress) => self.either(progress, plain),
            Reply::HandedOver(session, warnings) => {
                warnings.iter().for_each(|warning| note(warning));
                self.either(&json!({"session": session.id, "name": session.name, "agent": session.agent, "profile": session.profile}), plain)
            }
            Reply::Team(team) => self.either(team, plain),
            Reply::Teams(teams) => self.either(teams, plain),
            Reply::LandingPlan(plan) => self.either(plan, plain),
            Reply::Leftovers(leftovers) => self.either(&leftovers.items, plain),
            Reply::Suggestions(all) => self.either(all, plain),
            Reply::OwnRules(own) => self.either(own, plain),
            Reply::TrustedFolders(page) => self.either(&page.items, plain),
            _ => self.either(&json!({"message": plain()}), plain),
        }
    }

    /// As text, this is the Markdown of the key reference.
    pub fn keys(self, keymap: &Keymap) -> Result<()> {
        let (mut rows, mut sections) = (Vec::new(), Vec::new());
        for Section { title, commands } in keymap.reference() {
            let mut table = vec![
                ["| Keys", "| Command", "| Does", "|"].map(String::from),
                ["| ---", "| ---", "| ---", "|"].map(String::from),
            ];
            for (command, keys) in commands {
                let quoted: Vec<_> = keys.iter().map(|key| format!("`{key}`")).collect();
                table.push(
                    [quoted.join(" "), format!("`{command}`"), command.description().into(), String::new()]
                        .map(|cell| format!("| {cell}")),
                );
                rows.push(json!({"command": command.to_string(), "keys": keys, "where": title, "description": command.description()}));
            }
            sections.push(format!("## {title}\n\n{}", report::table(&table)));
        }
        self.either(&rows, || sections.join("\n\n"))
    }
}
