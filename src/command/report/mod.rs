//! Replies and events as plain text for a person. What comes from an agent is made safe for a terminal here.

mod approvals;
pub mod away;
pub mod changes;
pub mod channels;
mod events;
pub mod history;
mod layout;
pub mod markdown;
pub mod memory;
pub mod panes;
mod policy;
pub mod profile;
mod sessions;
pub mod tasks;

use std::path::Path;

use layout::{facts, lines, or_else, paragraphs, titled, with_reason};

use crate::{
    config::shorten_home,
    model::{suggestion, text},
    protocol::Reply,
};

pub use approvals::{class_or_kind, containment, decision};
pub use events::event;
pub use layout::table;
pub use policy::{checked, scope};
pub use sessions::usage;

/// The commands that it suggests name `host`, if there is one.
pub fn reply(reply: &Reply, home: Option<&Path>, host: Option<&str>) -> String {
    let try_with = |start: &str, command: &str| format!("{start} {}.", suggestion(host, command));
    let plain = match reply {
        Reply::Done(sentence) => sentence.for_host(host),
        Reply::TemporaryFiles(found) => sessions::temporary_files(found, home),
        Reply::Submitted(done) => match done.task {
            Some(task) => format!("Task {task} in session {} ({})", done.name, done.session),
            None => format!("{} has nothing left to do; send it a task", done.name),
        },
        Reply::Session(one) => sessions::session(one, home),
        Reply::Task(task) => tasks::task(task),
        Reply::Sessions(page) => {
            or_else(sessions::list(&page.items, home), try_with("No sessions. Start one with", "run PROMPT"))
        }
        Reply::Tasks(page) => or_else(tasks::list(&page.items), "No tasks."),
        Reply::Schedule(one) => tasks::schedule(one, home),
        Reply::Schedules(all) => or_else(
            tasks::schedules(all),
            try_with("No schedules. Add one with", "schedule add --every 1h PROMPT"),
        ),
        Reply::Scheduled(one, _) => format!(
            "Schedule {} ({}); first run: {} your time",
            one.name,
            one.id,
            one.next_at.map(text::moment).unwrap_or_default()
        ),
        Reply::Budgets(all) => {
            or_else(tasks::budgets(all), try_with("No budgets. Set one with", "budget set --day --cost 20"))
        }
        Reply::Channels(all) => {
            or_else(channels::list(all, host), try_with("No channel is set up. Add one with", "channel add"))
        }
        Reply::Away(report) => away::report(report),
        Reply::Approvals(page) => or_else(
            lines(page.items.iter().map(|one| approvals::approval(one, home))),
            "Nothing waits for you.",
        ),
        Reply::Decisions(page) => or_else(approvals::decisions(&page.items), "Nothing has been decided yet."),
        Reply::Rules(book) => policy::rulebook(book, home, host),
        Reply::Suggestions(all) => policy::suggestions(all, home, host),
        Reply::OwnRules(own) => policy::own_rules(own, home),
        Reply::Profiles(list) => profile::list(&list.profiles),
        Reply::Profile(details) => profile::details(details, home),
        Reply::Tab(tab) => profile::tab(tab, home),
        Reply::Editable(editable) => editable.text.clone(),
        Reply::Models(models) | Reply::Templates(models) => or_else(
            table(&Vec::from_iter(
                models.iter().map(|model| [model.name.clone(), model.description.clone()]),
            )),
            "It lists no models.",
        ),
        Reply::Arranged(done) if done.message.is_empty() => {
            or_else(panes::list(&done.desktop, home), try_with("No panes. Open one with", "pane open"))
        }
        Reply::Arranged(done) => done.message.clone(),
        Reply::Text(text) => text.clone().unwrap_or_else(|| "Sent".to_owned()),
        Reply::TeamStarted(started) => panes::started(&started.team),
        Reply::Team(team) => panes::team(team),
        Reply::Teams(teams) => {
            or_else(panes::teams(teams), try_with("No teams. Start one with", "team start pair GOAL"))
        }
        Reply::Found(found) => history::found(found),
        Reply::Memory(reply) => memory::reply(reply, home, host),
        Reply::Usage(report) => history::usage(report, false),
        Reply::Importing(progress) => history::import(progress),
        Reply::Outside(all) => {
            or_else(history::outside(all, home), "No conversation runs outside Pilothouse.")
        }
        Reply::Exported(page) => page.items.concat(),
        Reply::HandedOver(session, _) => history::handed_over(session),
        Reply::Comments(all) => changes::comments(all),
        Reply::Project(found) => changes::project(found, home),
        Reply::Diff(diff) => changes::stat(diff),
        Reply::UndoPlan(undo_plan) => changes::undo_plan(undo_plan),
        Reply::Landings(all) => lines(all.iter().map(|one| one.message.for_host(host))),
        Reply::LandingPlan(plan) => changes::landing_plan(plan),
        Reply::Leftovers(leftovers) => changes::leftovers(leftovers, home),
        Reply::Checked(one) => checked(one),
        Reply::TrustedFolders(page) => or_else(
            lines(page.items.iter().map(|path| shorten_home(path, home))),
            try_with("No folder is trusted. See", "trust add"),
        ),
        Reply::Events(_)
        | Reply::Folder(_)
        | Reply::Offers(_)
        | Reply::Watching
        | Reply::Begun
        | Reply::Transcript(_)
        | Reply::Transcripts(_) => String::new(),
    };
    text::visible(&plain).into_owned()
}
