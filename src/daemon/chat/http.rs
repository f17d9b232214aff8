//! The HTTP channel. Its bearer sees the sessions within its roots, and no others.

use std::{
    collections::{HashMap, VecDeque},
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Context as _, Result};
use axum::{
    Extension, Json, Router,
    body::Bytes,
    extract::{
        DefaultBodyLimit, Path, Query, Request, State,
        rejection::{BytesRejection, QueryRejection},
    },
    http::{HeaderMap, StatusCode, header},
    middleware,
    middleware::Next,
    response::{IntoResponse, Response, Sse, sse},
    routing::{get, post},
};
use futures_util::{Stream, stream};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{net::TcpListener, sync::broadcast::error::RecvError};

use super::{ChannelState, Status, dispatcher, message_text, pause_after, reach, receiver::RateWindow};
use crate::{
    config::channels::{BEARER, ChannelSettings, Service},
    daemon::{
        approvals,
        context::{Context, Handled, ServerContext},
        journal::Journal,
        replies::{Feed, Responder, Subscription},
    },
    gateway::Fault,
    model::{
        Answer, Approval, ApprovalId, Decider, Event, Seq, Session, SessionId, SessionRef,
        chat::{Channel, ChatThread, Inbound, InboundKind, Via},
        limits,
    },
    protocol::{Reply, Topic, Update},
    store::Db,
};
use crate::{model::lock, protocol::ports::OwnPort};

/// Room for the longest message, with every character escaped.
const BODY: usize = 16 * limits::CHAT_MESSAGE;
const LONGEST_KEY: usize = 200;

struct Server {
    channel_state: Arc<ChannelState>,
    daemon: ServerContext,
    messages: Mutex<RateWindow>,
}

struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.0, Json(json!({"error": self.1}))).into_response();
        match self.0 {
            StatusCode::UNAUTHORIZED => response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, header::HeaderValue::from_static("Bearer")),
            StatusCode::TOO_MANY_REQUESTS => response.headers_mut().insert(header::RETRY_AFTER, 60.into()),
            _ => None,
        };
        response
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self(StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}"))
    }
}

fn refuse<T>(status: StatusCode, cause: impl ToString) -> Result<T, Refusal> {
    Err(Refusal(status, cause.to_string()))
}

/// What a request with the right token may do.
#[derive(Clone)]
struct Bearer {
    settings: Arc<ChannelSettings>,
    /// The channel's roots, with links resolved.
    roots: Arc<[PathBuf]>,
    is_stale: bool,
}

impl Bearer {
    fn sees(&self, session: &Session) -> bool {
        self.roots.iter().any(|root| session.origin().starts_with(root))
    }

    fn sees_id(&self, session: SessionId, db: &Db) -> anyhow::Result<bool> {
        Ok(db.session(session)?.is_some_and(|session| self.sees(&session)))
    }
}

pub async fn serve(address: SocketAddr, channel_state: Arc<ChannelState>, daemon: ServerContext) {
    let mut faults = 0;
    let listener = loop {
        match TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))
            .map_err(Fault::from)
        {
            Ok(listener) => break listener,
            Err(fault) => {
                channel_state.note(|condition| condition.receiving = Status::after(&fault));
                tokio::time::sleep(pause_after(&fault, faults)).await;
                faults += 1;
            }
        }
    };
    let address = listener.local_addr().unwrap_or(address);
    let _out_of_reach = OwnPort::mark(address.port());
    channel_state.note(|condition| {
        (condition.receiving, condition.sending.1) = (Status::UP, Some(format!("http://{address}")))
    });
    let server = Arc::new(Server { channel_state, daemon, messages: Mutex::default() });
    let routes = Router::new()
        .route("/v1/threads/{thread}/messages", post(post_message))
        .route("/v1/sessions", get(sessions))
        .route("/v1/events", get(events))
        .route("/v1/approvals", get(approvals))
        .route("/v1/approvals/{approval}", post(answer))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "there is no such route".to_owned()))
        .method_not_allowed_fallback(async || {
            Refusal(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method".to_owned())
        })
        .layer(DefaultBodyLimit::max(BODY))
        .layer(middleware::from_fn_with_state(server.clone(), authenticate));
    axum::serve(listener, routes.with_state(server)).await.ok();
}

impl Server {
    /// Checks a token against the current settings, since a connection can outlast its token.
    async fn bearer(&self, shown: &str) -> Option<Bearer> {
        let current = self.channel_state.current(&self.daemon).await;
        let settings = current.settings?;
        // Digests take the same time to compare, however much of the token is right.
        matches!(&settings.service, Service::Http { token, .. } if Sha256::digest(token) == Sha256::digest(shown)).then_some(())?;
        let mut roots = Vec::new();
        for root in &settings.roots {
            roots.extend(tokio::fs::canonicalize(root).await);
        }
        Some(Bearer { settings: Arc::new(settings), roots: roots.into(), is_stale: current.is_stale })
    }
}

async fn authenticate(
    State(server): State<Arc<Server>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let header =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let shown = header
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim().to_owned());
    let bearer = if let Some(shown) = shown { server.bearer(&shown).await } else { None };
    let Some(bearer) = bearer else {
        return refuse(
            StatusCode::UNAUTHORIZED,
            "it needs the header `Authorization: Bearer TOKEN`, with the right token",
        );
    };
    if bearer.is_stale {
        return refuse(StatusCode::SERVICE_UNAVAILABLE, message_text::BROKEN_SETTINGS);
    }
    request.extensions_mut().insert(bearer);
    Ok(next.run(request).await)
}

/// Reads the body as JSON whatever its content type, which webhooks seldom set right.
fn read<T: DeserializeOwned>(body: Result<Bytes, BytesRejection>) -> Result<T, Refusal> {
    let body = body.or_else(|rejection| refuse(rejection.status(), rejection.body_text()))?;
    serde_json::from_slice(&body)
        .or_else(|error| refuse(StatusCode::BAD_REQUEST, format!("the body cannot be read: {error}")))
}

#[derive(Deserialize)]
struct Message {
    text: String,
}

async fn post_message(
    State(server): State<Arc<Server>>,
    Extension(bearer): Extension<Bearer>,
    Path(thread): Path<String>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, Refusal> {
    let (Message { text }, most) = (read(body)?, bearer.settings.messages_per_minute);
    let thread: ChatThread = format!("{}/{thread}", Channel::Http)
        .parse()
        .or_else(|error| refuse(StatusCode::BAD_REQUEST, error))?;
    let key = headers.get("idempotency-key").map_or_else(
        || uuid::Uuid::new_v4().to_string(),
        |key| String::from_utf8_lossy(key.as_bytes()).into_owned(),
    );
    if text.chars().count() > limits::CHAT_MESSAGE {
        return refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a message has at most {} characters", limits::CHAT_MESSAGE),
        );
    } else if !(1..=LONGEST_KEY).contains(&key.len()) {
        return refuse(StatusCode::BAD_REQUEST, format!("an idempotency key has 1 to {LONGEST_KEY} bytes"));
    } else if !lock(&server.messages).admits(Timestamp::now(), most, SignedDuration::from_mins(1)) {
        return refuse(StatusCode::TOO_MANY_REQUESTS, message_text::flooded(most));
    }
    let via = Via { message: format!("{}/{key}", thread.id), thread, sender: BEARER.to_owned() };
    Ok(Json(
        match dispatcher::take(
            Inbound::new(via, InboundKind::Addressed, text),
            None,
            &server.channel_state,
            &server.daemon,
        )
        .await?
        {
            Reply::Submitted(done) => json!({"session": done.session, "task": done.task}),
            Reply::Done(message) => json!({"message": message.to_string()}),
            _ => json!({}),
        },
    ))
}

async fn sessions(
    State(server): State<Arc<Server>>,
    Extension(bearer): Extension<Bearer>,
) -> Result<Response, Refusal> {
    let all = server.daemon.reader.read(|db| db.all_sessions()).await?;
    let seen = all.iter().filter(|session| !session.archived && bearer.sees(session));
    Ok(Json(Vec::from_iter(seen.map(crate::command::json::session))).into_response())
}

async fn approvals(
    State(server): State<Arc<Server>>,
    Extension(bearer): Extension<Bearer>,
) -> Result<Json<Vec<Approval>>, Refusal> {
    let read = move |db: &Db| {
        let seen = |approval: Approval| {
            bearer.sees_id(approval.session, db).map(|is_seen| is_seen.then_some(approval)).transpose()
        };
        db.all_approvals()?.into_iter().filter_map(seen).collect()
    };
    let reader = &server.daemon.reader;
    let mask = |text: &mut String| server.daemon.reader.masker().mask(text);
    let mut waiting: Vec<Approval> = reader.read(read).await?;
    waiting.iter_mut().for_each(|approval| approval.each_text(&mask));
    Ok(Json(waiting))
}

#[derive(Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case", deny_unknown_fields)]
enum Verdict {
    Allow {},
    Deny { text: Option<String> },
    Reply { texts: Vec<String> },
}

async fn answer(
    State(server): State<Arc<Server>>,
    Extension(bearer): Extension<Bearer>,
    Path(id): Path<String>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Value>, Refusal> {
    if !bearer.settings.lets_approve(BEARER) {
        return refuse(
            StatusCode::FORBIDDEN,
            "this channel may not answer requests; `approve = true` in its settings lets it",
        );
    }
    let answer = match read(body)? {
        Verdict::Allow {} => Answer::Allow,
        Verdict::Deny { text } => Answer::Deny { message: text },
        Verdict::Reply { texts } => Answer::Replies(texts),
    };
    let wanted = id.parse::<ApprovalId>().ok();
    let waiting = approvals(State(server.clone()), Extension(bearer.clone())).await?.0;
    let Some(approval) = waiting.into_iter().find(|approval| Some(approval.id) == wanted) else {
        return refuse(StatusCode::NOT_FOUND, "no such request waits");
    };
    if let Err(cause) =
        reach::check_answer(&answer, approval.session, &bearer.settings.roots, &server.daemon).await
    {
        return refuse(StatusCode::FORBIDDEN, format!("it can only be denied here, without a text: {cause}"));
    } else if answer == Answer::Allow && !approval.sandboxed {
        return refuse(StatusCode::FORBIDDEN, "it has no sandbox, so only the operator can allow it");
    }
    let decider = Decider::Chat { channel: Channel::Http, sender: BEARER.to_owned() };
    let handler = async move |cx: &mut Context| approvals::answer(cx, approval.id, &answer, decider.clone());
    match server.daemon.ask(None, handler).await.result? {
        Reply::Done(message) => Ok(Json(json!({"message": message.to_string()}))),
        _ => Ok(Json(json!({}))),
    }
}

#[derive(Deserialize)]
struct Wanted {
    session: Option<String>,
    since: Option<i64>,
}

/// Reads from the store, and takes the feed only as word that there is more, so a slow client misses nothing.
struct Follower {
    server: Arc<Server>,
    token: String,
    session: Option<SessionId>,
    since: Seq,
    feed: Feed,
    unsent: VecDeque<Event>,
}

impl Follower {
    async fn next(&mut self) -> Option<Event> {
        while self.unsent.is_empty() {
            self.feed = self.feed.resubscribe();
            let (session, since, reader) = (self.session, self.since, self.server.daemon.reader.clone());
            let mut page = reader.read(move |db| db.events_after(session, since)).await.ok()?.items;
            let Some(last) = page.last() else {
                self.wait().await?;
                continue;
            };
            self.since = last.seq;
            // The token may have been changed, or its roots narrowed, since the last page.
            let bearer = self.server.bearer(&self.token).await.filter(|bearer| !bearer.is_stale)?;
            let masker = reader.masker().clone();
            let filter = move |db: &Db| {
                let mut seen = HashMap::new();
                page.retain(|event| {
                    *seen
                        .entry(event.session)
                        .or_insert_with(|| bearer.sees_id(event.session, db).unwrap_or(false))
                });
                page.iter_mut().for_each(|event| event.body.each_text(&|text| masker.mask(text)));
                Ok(page)
            };
            self.unsent = reader.read(filter).await.ok()?.into();
        }
        self.unsent.pop_front()
    }

    async fn wait(&mut self) -> Option<()> {
        let mut closing = self.server.daemon.closing.clone();
        loop {
            let update = tokio::select! {
                update = self.feed.recv() => update,
                _ = closing.wait_for(Option::is_some) => return None,
            };
            match update.as_deref() {
                Ok(Update::Event(_)) | Err(RecvError::Lagged(_)) => return Some(()),
                Err(RecvError::Closed) => return None,
                Ok(_) => {}
            }
        }
    }
}

async fn events(
    State(server): State<Arc<Server>>,
    Extension(bearer): Extension<Bearer>,
    wanted: Result<Query<Wanted>, QueryRejection>,
    headers: HeaderMap,
) -> Result<Sse<impl Stream<Item = Result<sse::Event, axum::Error>>>, Refusal> {
    let Query(wanted) = wanted.or_else(|rejection| refuse(rejection.status(), rejection.body_text()))?;
    let subscribe = |responder: Responder, journal: &mut Journal| {
        journal.subscribe(Topic::Events, |_, feed| {
            responder.subscribe(Ok(Reply::Watching), Subscription::Events { sessions: None, feed })
        })
    };
    let Some(Subscription::Events { feed, .. }) = server
        .daemon
        .ask(None, async move |_| Ok(Handled::Delegated(Box::new(subscribe))))
        .await
        .subscription
    else {
        return refuse(StatusCode::SERVICE_UNAVAILABLE, "the daemon is stopping");
    };
    let (own, name) = (bearer.clone(), wanted.session.clone());
    let find = move |db: &Db| {
        Ok((
            name.and_then(|name| db.find_session(&SessionRef(name)).ok()).filter(|session| own.sees(session)),
            db.newest_event()?,
        ))
    };
    let (session, newest) = server.daemon.reader.read(find).await?;
    if session.is_none() && wanted.session.is_some() {
        return refuse(StatusCode::NOT_FOUND, "there is no such session");
    }
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let since = resumed.or(wanted.since).map_or(if session.is_some() { Seq::default() } else { newest }, Seq);
    let token = if let Service::Http { token, .. } = &bearer.settings.service {
        token.clone()
    } else {
        String::new()
    };
    let follower = Follower {
        server,
        token,
        session: session.map(|session| session.id),
        since,
        feed,
        unsent: VecDeque::new(),
    };
    Ok(Sse::new(stream::unfold(follower, |mut follower| async move {
        let event = follower.next().await?;
        Some((sse::Event::default().id(event.seq.0.to_string()).json_data(&event), follower))
    })))
}
