//! The requests to the current host that several components make.

use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::{Call, Context, call};
use crate::{
    command::Surroundings,
    model::{Environment, Login, SessionId},
    protocol::{
        ChangeOp, ChangeRequest, Diff, Document, Extent, FileOp, Folder, Hunks, LandOp, LandRequest,
        MemoryOp, MemoryReply, MemoryRequest, PolicyOp, ProfileOp, ProfileRequest, Reply, Request, Rulebook,
        Submission, Target,
    },
};

pub fn surroundings(cx: &Context) -> Surroundings<'_> {
    let Login { cwd, environment } = &cx.host().login;
    let stdin = &|| Err(anyhow!("there is no stdin here; type the text itself"));
    Surroundings { cwd, environment, own: &cx.settings.own, stdin }
}

pub fn submit(cx: &Context, target: Target, text: Option<&str>, images: &[PathBuf]) -> Request {
    let text = text.map(str::to_owned);
    let images = images.iter().cloned().map(Into::into).collect();
    Request::Submit(Submission {
        target,
        text,
        images,
        options: Box::default(),
        environment: cx.environment(),
    })
}

pub fn message(cx: &Context, session: SessionId, text: &str) -> Request {
    submit(cx, Target::Send(session.into()), Some(text), &[])
}

/// Asks for the agents and defaults of a new session in `cwd`, or else in the folder of the host's login.
pub fn inspect(cx: &Context, cwd: Option<&Path>) -> Call<Folder> {
    let cwd = cwd.unwrap_or(&cx.host().login.cwd).to_owned();
    call!(Request::Inspect { cwd, environment: cx.environment() }, Reply::Folder(folder) => *folder)
}

pub fn changes(cx: &Context, session: SessionId, op: ChangeOp) -> Request {
    // Paths are named from the top of the workspace.
    Request::Changes(ChangeRequest {
        session: session.into(),
        cwd: "/".into(),
        op,
        environment: cx.environment(),
    })
}

pub fn land(cx: &Context, session: SessionId, op: LandOp) -> Request {
    Request::Land(LandRequest { sessions: vec![session.into()], op, environment: cx.environment() })
}

pub fn diff(cx: &Context, session: SessionId, extent: Extent, hunks: Hunks, after: i64) -> Call<Diff> {
    call!(changes(cx, session, ChangeOp::Diff { extent, hunks, after }), Reply::Diff(diff) => *diff)
}

pub fn rules(cx: &Context) -> Call<Rulebook> {
    let op = PolicyOp::List { cwd: cx.cwd().to_owned(), environment: cx.environment() };
    call!(Request::Policy(op), Reply::Rules(book) => book)
}

pub fn profile(cx: &Context, cwd: &Path, op: ProfileOp) -> Request {
    Request::Profile(ProfileRequest { op, cwd: cwd.to_owned(), environment: cx.environment() })
}

pub fn memory(cx: &Context, op: MemoryOp, cwd: Option<PathBuf>) -> Request {
    let is_about_files = matches!(op, MemoryOp::Files | MemoryOp::File(..) | MemoryOp::Preview { .. });
    let environment = if is_about_files { cx.environment() } else { Environment::default() };
    Request::Memory(MemoryRequest { op, cwd, environment })
}

/// A file of memory, as requests name it.
#[derive(Clone, PartialEq)]
pub struct FileRef {
    pub name: String,
    pub cwd: Option<PathBuf>,
}

impl FileRef {
    pub fn request(&self, cx: &Context, op: FileOp) -> Request {
        memory(cx, MemoryOp::File(self.name.clone(), op), self.cwd.clone())
    }

    pub fn open(&self, cx: &Context) -> Call<Document> {
        call!(self.request(cx, FileOp::Open), Reply::Memory(MemoryReply::Opened(document)) => document)
    }
}
