//! The chat channels as plain text.

use super::{lines, table};
use crate::{
    model::{suggestion, text},
    protocol::{ChannelStatus, ChatMember},
};

pub fn health(status: &ChannelStatus) -> String {
    let unsent = (status.unsent > 0).then(|| format!("{} unsent", text::plural(status.unsent, "message")));
    Vec::from_iter([status.state.to_string()].into_iter().chain(unsent).chain(status.detail.clone()))
        .join("; ")
}

pub fn rights(member: &ChatMember) -> &'static str {
    if member.approves { "gives tasks and approves" } else { "gives tasks" }
}

pub fn list(all: &[ChannelStatus], host: Option<&str>) -> String {
    let one = |status: &ChannelStatus| {
        let channel = status.channel;
        let strangers = status.strangers.iter().map(|one| {
            [
                "  stranger".to_owned(),
                one.id.clone(),
                format!("{} wrote at {}", one.name, text::soon(one.at)).trim().to_owned(),
            ]
        });
        let senders =
            status.senders.iter().map(|one| ["  sender".to_owned(), one.id.clone(), rights(one).to_owned()]);
        let threads = status.threads.iter().map(|one| {
            let session =
                one.session.map_or_else(|| "no session".to_owned(), |session| format!("session {session}"));
            [
                "  thread".to_owned(),
                one.thread.to_string(),
                format!("{session}; {} wrote at {}", one.name, text::soon(one.at)),
            ]
        });
        let is_shut = status.senders.is_empty() || !status.strangers.is_empty();
        let allow = suggestion(host, format!("channel allow {channel} ID"));
        let hint = is_shut.then(|| format!("  Whoever writes is told their id, and {allow} admits them."));
        let rows = Some(table(&Vec::from_iter(strangers.chain(senders).chain(threads))))
            .filter(|rows| !rows.is_empty());
        lines([format!("{channel}: {}", health(status))].into_iter().chain(rows).chain(hint))
    };
    lines(all.iter().map(one))
}
