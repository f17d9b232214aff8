//! Takes in prompts: for a new session, behind a queue, into a running turn, or to resume.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::task::spawn_blocking;

use super::{
    requests,
    resume::{pick_up, resume_with},
    ticket,
};
use crate::{
    agent::{Message, Order},
    daemon::{
        context,
        context::{Context, Handled, Route, ServerContext, Wait},
        queue::Placement,
        sessions,
        settings::{opening, opening::ResolvedSession},
    },
    model::{Actor, Environment, Image, Prompt, Seq, Session, SessionId, Task, TaskId, TaskOptions, limits},
    protocol::{ImageFile, Reply, Submission, Submitted, Target},
    store::Db,
    workspace,
};

/// A submission with its images read, and its new session decided.
struct Prepared {
    target: Target,
    opening: Option<ResolvedSession>,
    text: Option<String>,
    origin: Option<ticket::Origin>,
    images: Vec<(String, Image)>,
    options: TaskOptions,
    environment: Arc<Environment>,
    warnings: Vec<String>,
}

pub async fn admit_submission(submission: Submission, server: &ServerContext) -> Result<Route> {
    let Submission { mut target, text, images, options, environment } = submission;
    options.check_limits()?;
    if text.is_some() || !images.is_empty() || target.needs_prompt() {
        limits::check_prompt(text.as_deref().unwrap_or_default())?;
    }
    limits::check_image_count(images.len())?;
    let read = |ImageFile { path, content }| {
        let image = match content {
            Some(content) => workspace::image_of(BASE64_STANDARD.decode(content)?),
            None => workspace::read_image(&path),
        };
        let image = image.with_context(|| format!("cannot attach {}", path.display()))?;
        anyhow::Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), image))
    };
    let images = spawn_blocking(move || images.into_iter().map(read).collect::<Result<_>>()).await??;
    let (config, environment) = (server.settings.load().await?, Arc::new(environment));

    let origin = match &mut target {
        Target::New(new) => ticket::read(new, text.as_deref(), &environment, &config).await?,
        _ => None,
    };

    let mut warnings = Vec::new();
    let opening = match &target {
        Target::New(new) => {
            let (ServerContext { paths, reader, .. }, after) = (server, options.after.clone());
            let parents = match new.isolate && !after.is_empty() {
                true => reader.read(move |db| sessions_of(db, &after)).await?,
                false => Vec::new(),
            };
            Some(
                opening::decide_after(
                    (**new).clone(),
                    parents,
                    &config,
                    &environment,
                    paths,
                    reader,
                    &mut warnings,
                )
                .await?,
            )
        }
        _ => None,
    };
    let mut prepared =
        Prepared { target, opening, text, origin, images, options: *options, environment, warnings };
    Ok(Route::on_loop(async move |cx| submit(cx, &mut prepared).await))
}

fn sessions_of(db: &Db, tasks: &[TaskId]) -> Result<Vec<Session>> {
    tasks.iter().map(|task| db.find_session(&db.task(*task)?.session.into())).collect()
}

async fn submit(cx: &mut Context, submission: &mut Prepared) -> Result<Handled> {
    cx.check_open()?;
    let parents = requests::parents(cx, &submission.options.after).await?;
    let session = match &submission.target {
        Target::Send(session)
        | Target::Steer(session)
        | Target::Resume(session)
        | Target::Review(session, _) => cx.sessions.find(session)?,
        Target::New(_) => {
            let opening = submission.opening.as_ref().context("the new session was not decided")?;
            let about = submission.origin.as_ref().map(|origin| &origin.title).or(submission.text.as_ref());
            let id = sessions::create(cx, opening, about.map_or("", String::as_str))?;
            let pull_request = submission.origin.as_mut().and_then(|origin| origin.pull_request.take());
            cx.change_session(id, |session| session.pull_request = pull_request.map(Box::new));
            id
        }
    };
    if cx.runs.is_ending(session) {
        return Ok(Handled::Wait(Wait::Exit(session)));
    }
    if let Target::Review(_, sent) = &mut submission.target
        && submission.text.is_none()
    {
        let Session { name, comments, .. } = &**cx.sessions.get(session)?;
        ensure!(!comments.is_empty(), "{name} has no comments that wait to be sent");
        (*sent, submission.text) = (comments.all().to_vec(), Some(comments.prompt()));
    }
    let since = cx.journal.last_seq();
    let images = cx.sessions.store_images(session, std::mem::take(&mut submission.images), &mut cx.journal);
    let quoting = submission.origin.take().map(|origin| Prompt::quoting(&origin.prompt));
    let prompt = quoting.or(submission.text.take().map(|text| text.as_str().into()));
    let prompt = prompt.map(|prompt| Prompt { images, ..prompt });
    let task = match (prompt, &submission.target) {
        (Some(prompt), Target::New(_) | Target::Send(_) | Target::Review(..)) => {
            let mut task = Task { options: submission.options.clone(), ..cx.queue.draft(session, prompt) };
            cx.queue.place(&mut task, Placement::Back);
            Some(cx.queue.admit(task, &parents, &[], &mut cx.journal)?)
        }
        (Some(prompt), Target::Steer(_)) => steer(cx, session, prompt),
        (Some(prompt), Target::Resume(_)) => Some(resume_with(cx, session, prompt).await?),
        (None, _) => pick_up(cx, session).await?,
    };
    if let Target::Review(_, sent) = &submission.target {
        cx.change_session(session, |session| session.comments.remove(sent));
    }
    sessions::release(cx, session, submission.environment.clone())?;
    let name = cx.sessions.get(session)?.name.clone();
    let mut warnings = std::mem::take(&mut submission.warnings);
    Ok(Handled::Later(Box::new(move |cx| {
        warnings.extend(task.and_then(|task| obstacle(cx, session, task)));
        Ok(Reply::Submitted(Submitted { session, name, task, since, warnings }))
    })))
}

/// Why a task that was just sent will not start soon.
fn obstacle(cx: &Context, session: SessionId, id: TaskId) -> Option<String> {
    let head = cx
        .queue
        .head(session)
        .filter(|head| head.id != id && head.reason.is_some() && cx.runs.origin(session).task != Some(id));
    let behind = head.map(|head| format!("{id} is queued behind {}: {}.", head.id, head.standing()));
    behind.or_else(|| cx.queue.get(id)?.detail.clone())
}

/// `since` is the last event from before the task.
pub fn submitted(cx: &Context, session: SessionId, task: Option<TaskId>, since: Seq) -> Result<Handled> {
    let name = cx.sessions.get(session)?.name.clone();
    Ok(Handled::Reply(Reply::Submitted(Submitted { session, name, task, since, warnings: Vec::new() })))
}

/// Sends a prompt into the running turn, or ahead of the queue if there is none.
pub fn steer(cx: &mut Context, session: SessionId, prompt: Prompt) -> Option<TaskId> {
    if cx.runs.origin(session).turn.is_none() {
        cx.should_schedule = true;
        return Some(cx.queue.add(session, prompt, Placement::Steer, &mut cx.journal));
    }
    cx.record(session, Actor::Operator, context::prompt_event(&prompt, true));
    let message = Message { prompt, images: Vec::new(), recall_query: "".into(), check: None };
    cx.runs.order(session, Order::Steer(message), &mut cx.journal);
    cx.runs.origin(session).task
}
