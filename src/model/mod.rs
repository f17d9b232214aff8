//! The nouns as plain types, and all else that crosses the wire.

mod action;
mod alert;
mod approval;
mod budget;
mod catalog;
mod changes;
pub mod chat;
mod decision;
mod desktop;
mod diff;
mod environment;
mod event;
mod id;
mod isolation;
mod landing;
mod layout;
pub mod limits;
mod loss;
#[cfg(test)]
pub mod mangle;
mod memory;
mod mutex;
mod network;
mod pattern;
mod problem;
mod program_status;
mod project;
mod prompt;
mod pull_request;
mod push;
mod review;
mod risk;
mod rule;
mod sandbox;
pub mod saving;
mod screen;
pub mod search;
mod sentence;
mod session;
mod session_name;
mod stage;
mod task;
mod team;
pub mod text;
mod timing;
mod usage;

pub use action::{Action, LineMatching};
pub use alert::{Alert, AlertKind};
pub use approval::{Answer, Approval, ApprovalKind, Choice, Question, Resolution, Subject};
pub use budget::{Allowance, Budget, BudgetScope};
pub use catalog::{Catalog, Offer};
pub use changes::{
    Amendment, ChangedFile, Checkpoint, FileUndo, NamedUndo, RefChange, SavedPrompt, Step, ThreadHead,
    TurnBrief, TurnCheckpoints, UndoAction, UndoRecord,
};
pub use decision::{Decider, Decision};
pub use desktop::{Arrangement, Content, Desktop, Pane, Window};
pub use diff::{FileDiff, FileStatus};
pub use environment::{Environment, Login};
pub use event::{
    Actor, Delta, Event, EventBody, Level, PlanStep, StepStatus, Stream, ToolResult, ToolStatus, Unfinished,
};
pub use id::{
    ApprovalId, CallId, EntryId, ImageId, PaneId, ScheduleId, Seq, SessionId, TaskId, TeamId, TurnId,
    WindowId,
};
pub use isolation::{Isolation, StartPoint};
pub use landing::{
    Fix, LandOptions, Landed, Landing, LandingState, MergeMethod, QueueEntry, QueueStep, QueuedWork,
};
pub use layout::{Divider, Layout, Preset, Side};
pub use loss::{Discards, Loss};
pub use memory::{
    Block, BlockItem, ContextLayer, Entry, EntryKind, EntryOrigin, EntryState, FileEdit, Fingerprint, Link,
    PromptContext, Statement,
};
pub use mutex::lock;
pub use network::{
    AddressScope, Connection, Destination, Expected, HostPattern, LOCALHOST, NetworkMode, Port,
    canonical_host,
};
pub use pattern::{Pattern, Wildcard};
pub use problem::{Problem, Reason};
pub use program_status::{ProgramState, ProgramStatus};
pub use project::{CheckAnswer, FolderId, FormChoices, Preference, Preferences, Relocation, SetupAnswer};
pub use prompt::{Attachment, Image, Prompt};
pub use pull_request::{Checks, PullRequest, PullRequestState, Review};
pub use push::{Push, PushedRefs};
pub use review::{Comment, Comments, Place, Viewed};
pub use risk::{ApprovalMode, Class, Concern, Span};
pub use rule::{Effect, Reach, Rule, Scope};
pub use sandbox::{GrantOffer, Mount, MountKind, MountPlan, Need, SandboxLevel, SharedPath, Visibility};
pub use screen::{
    Colour, Copying, Cursor, Look, Palette, Row, Run, Screen, ScreenChange, ScreenStatus, Size, TerminalInput,
};
pub use sentence::{Sentence, suggestion};
pub use session::{AttentionOrder, Session, SessionState, Tuning};
pub use session_name::{SessionRef, check_name, name_from_prompt};
pub use stage::{ChangeSum, CheckResult, Overlap, Stage, Work};
pub use task::{AfterSummary, Outcome, Priority, Progress, Rank, Task, TaskOptions, TaskState};
pub use team::{Member, MessageKind, OWN_SERVER, Sender, Team, TeamCall, TeamMessage};
pub use timing::{Timing, Zone};
pub use usage::{RateLimit, Usage};
