//! Sends requests, and brings each reply to whoever asked.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Context, Effect};
use crate::{
    client,
    cockpit::hosts::{HostId, Outage, Pending},
    protocol::{Reply, Request},
};

/// A request, with the way to take a `T` out of its reply.
pub struct Call<T> {
    pub request: Request,
    pub reply: fn(Reply) -> Option<T>,
}

/// Makes a [`Call`]: `call!(Request::Task(id, TaskOp::Show), Reply::Task(task) => task)`.
macro_rules! call {
    ($request:expr, $reply:pat => $value:expr) => {
        $crate::cockpit::context::Call {
            request: $request,
            reply: |reply| if let $reply = reply { Some($value) } else { None },
        }
    };
}
pub(crate) use call;

impl From<Request> for Call<Reply> {
    fn from(request: Request) -> Self {
        Self { request, reply: Some }
    }
}

#[derive(PartialEq)]
pub enum RequestKind {
    /// A read for the screen. Its reply is dropped when another host becomes the current one.
    Read,
    /// A command of the operator's, with their message if it has one. A refusal is shown on any host.
    Command(Option<String>),
    /// A request that keeps a host up to date, whether or not that is the current one.
    Background,
}

type Handler = Box<dyn FnOnce(&mut Context, Result<Reply, String>)>;

#[derive(Default)]
pub struct Requests {
    last_id: u64,
    awaited: BTreeMap<(HostId, u64), (RequestKind, Handler)>,
}

impl Requests {
    /// The commands that `host` has not answered, each with its message if it has one.
    pub fn unconfirmed(&self, host: HostId) -> impl Iterator<Item = Option<&str>> {
        self.awaited.range((host, 0)..=(host, u64::MAX)).filter_map(|(_, (kind, _))| match kind {
            RequestKind::Command(message) => Some(message.as_deref()),
            RequestKind::Read | RequestKind::Background => None,
        })
    }

    pub fn drop_reads(&mut self) {
        self.awaited.retain(|_, (kind, _)| *kind != RequestKind::Read);
    }

    pub fn drop_host(&mut self, gone: HostId) {
        self.awaited.retain(|(host, _), _| *host != gone);
    }
}

pub fn take_reply(cx: &mut Context, host: HostId, id: u64, result: Result<Reply, String>) {
    if let Some((_, handler)) = cx.requests.awaited.remove(&(host, id)) {
        handler(cx, result);
    }
}

/// Sends a request whose reply nobody needs.
pub fn send(cx: &mut Context, host: HostId, request: Request) {
    cx.requests.last_id += 1;
    cx.effects.push(Effect::Send(host, Box::new(client::envelope(cx.requests.last_id, request))));
}

impl<T: 'static> Call<T> {
    pub fn send_to(
        self,
        cx: &mut Context,
        host: HostId,
        kind: RequestKind,
        then: impl FnOnce(&mut Context, Result<T, String>) + 'static,
    ) {
        let typed =
            move |reply| (self.reply)(reply).ok_or_else(|| "the daemon answered something else".to_owned());
        send(cx, host, self.request);
        let handler: Handler = Box::new(move |cx, result| then(cx, result.and_then(typed)));
        cx.requests.awaited.insert((host, cx.requests.last_id), (kind, handler));
    }

    /// Reads from the current host, for a component that looks for the reply.
    pub fn fetch<K: 'static>(self, cx: &mut Context, key: K) -> Pending<K, T> {
        let (pending, sender) = Pending::channel();
        self.send_to(cx, cx.hosts.current, RequestKind::Read, |_, result| sender.send(key, result));
        pending
    }

    /// Reads from the current host, and shows a refusal.
    pub fn then(self, cx: &mut Context, then: impl FnOnce(&mut Context, T) + 'static) {
        self.send_to(cx, cx.hosts.current, RequestKind::Read, |cx, result| {
            if let Some(value) = accepted(cx, result) {
                then(cx, value);
            }
        });
    }

    /// Reads for an overlay that waits. `then` runs only if it still does, and a refusal goes to the overlay.
    pub fn submit(self, cx: &mut Context, then: impl FnOnce(&mut Context, T) + 'static) -> Pending {
        let (pending, sender) = Pending::channel();
        self.send_to(cx, cx.hosts.current, RequestKind::Read, |cx, result| {
            if sender.is_awaited() {
                sender.send((), result.map(|value| then(cx, value)));
            }
        });
        pending
    }
}

/// A command that the daemon has carried out.
pub struct Done {
    pub host: HostId,
    /// An overlay has waited for it to the end.
    pub is_awaited: bool,
    pub reply: Reply,
}

/// Sends a command of the operator's. A refusal goes to whoever keeps the result, and is otherwise shown.
pub fn command(
    cx: &mut Context,
    request: Request,
    then: impl FnOnce(&mut Context, Done) + 'static,
) -> Pending {
    let host = cx.hosts.current;
    let (pending, sender) = Pending::channel();
    Call::from(request).send_to(cx, host, RequestKind::Command(None), move |cx, result| {
        let is_awaited = sender.is_awaited();
        match result {
            Err(refusal) if !is_awaited => show_refusal(cx, host, refusal),
            result => sender.send((), result.map(|reply| then(cx, Done { host, is_awaited, reply }))),
        }
    });
    pending
}

/// Sends a command whose effect shows by itself.
pub fn quietly(cx: &mut Context, request: Request) {
    command(cx, request, |_, _| {});
}

/// The value of a read, unless the current host has refused it, which is shown.
pub fn accepted<T>(cx: &mut Context, result: Result<T, String>) -> Option<T> {
    result.map_err(|refusal| show_refusal(cx, cx.hosts.current, refusal)).ok()
}

pub fn show_refusal(cx: &mut Context, id: HostId, refusal: String) {
    let host = &cx.hosts[id];
    let is_on_screen = matches!(&host.outage, Some(Outage::Lost { reason, .. }) if *reason == refusal)
        || host.stall.as_ref() == Some(&refusal);
    if id != cx.hosts.current {
        cx.complain(format!("{}: {refusal}", host.name));
    } else if !is_on_screen {
        cx.complain(refusal);
    }
}

/// The host that pushes something for a component. Over a link, only what is on screen is streamed.
#[derive(Default)]
pub struct Subscription(Option<HostId>);

impl Subscription {
    /// Subscribes on the current host, and says whether there was no subscription before.
    pub fn start(&mut self, cx: &Context) -> bool {
        self.0.replace(cx.hosts.current).is_none()
    }

    pub fn stop(&mut self, cx: &mut Context, request: Request) {
        if let Some(host) =
            self.0.take().filter(|id| cx.hosts.get(*id).is_some_and(|host| !host.is_offline()))
        {
            send(cx, host, request);
        }
    }
}
