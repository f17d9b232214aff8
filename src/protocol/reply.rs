//! What the daemon answers to a request.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    Arranged, Away, ChannelStatus, Checked, Diff, Editable, Found, ImportProgress, LandingPlan, Leftovers,
    MemoryReply, NamedBudget, OutsideConversation, OwnRules, ProfileDetails, ProfileList, ProjectCommands,
    Rulebook, Schedule, StartedTeam, Suggestion, Tab, UndoPlan, UsageReport,
};
use crate::model::{
    Approval, Comments, Decision, Event, FormChoices, Landed, Offer, Sentence, Seq, Session, SessionId, Task,
    TaskId, Team, Unfinished,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// With a sentence that says what was done.
    Done(Sentence),
    Submitted(Submitted),
    Session(Box<Session>),
    Task(Box<Task>),
    Folder(Box<Folder>),
    Project(ProjectCommands),
    Comments(Comments),
    Offers(Vec<Offer>),
    Sessions(Page<Session>),
    Tasks(Page<Task>),
    Approvals(Page<Approval>),
    Decisions(Page<Decision>),
    Rules(Rulebook),
    OwnRules(OwnRules),
    Suggestions(Vec<Suggestion>),
    Checked(Checked),
    Profiles(ProfileList),
    Profile(Box<ProfileDetails>),
    Tab(Tab),
    Editable(Editable),
    Models(Vec<Offer>),
    Arranged(Box<Arranged>),
    /// A hand-over, or what was captured or copied from a terminal, if anything.
    Text(Option<String>),
    TemporaryFiles(TemporaryFiles),
    TeamStarted(Box<StartedTeam>),
    Team(Box<Team>),
    Teams(Vec<Team>),
    Templates(Vec<Offer>),
    Schedule(Box<Schedule>),
    /// Their prompts are abridged.
    Schedules(Vec<Schedule>),
    /// A new schedule, with warnings.
    Scheduled(Box<Schedule>, Vec<String>),
    Budgets(Vec<NamedBudget>),
    Away(Box<Away>),
    Channels(Vec<ChannelStatus>),
    Transcripts(Vec<Transcript>),
    Found(Found),
    Memory(MemoryReply),
    Usage(UsageReport),
    Importing(ImportProgress),
    Outside(Vec<OutsideConversation>),
    Exported(Page<String>),
    /// The session after a switch, or the fork, with warnings.
    HandedOver(Box<Session>, Vec<String>),
    Diff(Box<Diff>),
    UndoPlan(Box<UndoPlan>),
    /// One for each session that was named.
    Landings(Vec<Landed>),
    LandingPlan(Box<LandingPlan>),
    Leftovers(Leftovers),
    Events(Page<Event>),
    TrustedFolders(Page<PathBuf>),
    Watching,
    /// Of a board, only the first screenful has come. `Update::CaughtUp` follows the rest.
    Begun,
    Transcript(Transcript),
}

impl Reply {
    pub fn done(sentence: impl Into<Sentence>) -> Self {
        Self::Done(sentence.into())
    }

    /// Where the next page of a list begins.
    pub fn next_page(&self) -> Option<i64> {
        match self {
            Self::Sessions(page) => page.next,
            Self::Tasks(page) => page.next,
            Self::Approvals(page) => page.next,
            Self::Decisions(page) => page.next,
            Self::TrustedFolders(page) => page.next,
            Self::Diff(diff) => diff.files.next,
            Self::Exported(page) => page.next,
            Self::Memory(MemoryReply::Entries(page)) => page.next,
            _ => None,
        }
    }

    pub fn append_page(&mut self, more: Self) {
        match (self, more) {
            (Self::Sessions(page), Self::Sessions(more)) => page.append(more),
            (Self::Tasks(page), Self::Tasks(more)) => page.append(more),
            (Self::Approvals(page), Self::Approvals(more)) => page.append(more),
            (Self::Decisions(page), Self::Decisions(more)) => page.append(more),
            (Self::TrustedFolders(page), Self::TrustedFolders(more)) => page.append(more),
            (Self::Diff(diff), Self::Diff(more)) => diff.files.append(more.files),
            (Self::Memory(MemoryReply::Entries(page)), Self::Memory(MemoryReply::Entries(more))) => {
                page.append(more)
            }
            (reply, more) => *reply = more,
        }
    }
}

impl<T> Page<T> {
    pub fn append(&mut self, more: Self) {
        self.items.extend(more.items);
        self.next = more.next;
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Present if there is more.
    pub next: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submitted {
    pub session: SessionId,
    pub name: String,
    /// None if a resumed session had nothing left to do.
    pub task: Option<TaskId>,
    /// The task's events come after this one.
    pub since: Seq,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transcript {
    pub session: SessionId,
    /// Oldest first; `next` leads further back.
    pub events: Page<Event>,
    pub unfinished: Unfinished,
    pub draft: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folder {
    pub workspace: PathBuf,
    pub is_repository: bool,
    /// The default one first.
    pub agents: Vec<AgentStatus>,
    /// What the form last started a session with in this project.
    pub choices: Option<FormChoices>,
    /// The set-up that the operator has yet to be asked about.
    pub offered_setup: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AgentStatus {
    /// The name of the profile.
    pub name: String,
    pub agent: String,
    pub title: String,
    pub scripted: bool,
    /// How to get it, if it is not installed.
    pub missing: Option<String>,
    pub trust: Trust,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    Trusted,
    Declined,
    Unasked,
    /// The agent's driver cannot keep a repository's settings off.
    NoEffect,
}

/// What a session has in its `/tmp`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TemporaryFiles {
    /// Where that `/tmp` lies outside the sandbox.
    pub folder: PathBuf,
    pub files: Vec<TemporaryFile>,
    /// How many older files are left out.
    pub more: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TemporaryFile {
    pub name: String,
    pub bytes: u64,
    pub modified: jiff::Timestamp,
}
