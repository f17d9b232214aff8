//! What the keys do to chat channels, their senders and their threads.

use super::{App, Effect, View, replies::Purpose};
use crate::{
    cockpit::{channels::Row, guest::Guest, layer::Confirm},
    config::keys::Command,
    model::chat::Channel,
    protocol::{ChannelOp, Health, Request},
    sandbox::OWN_BINARY,
};

impl App {
    pub(super) fn fetch_channels(&mut self) {
        if self.view == View::Channels
            && !self.channels.is_fresh
            && !self.awaits(|purpose| matches!(purpose, Purpose::Channels))
        {
            self.channels.is_fresh = true;
            self.ask(Request::Channel(ChannelOp::List), Purpose::Channels);
        }
    }

    fn confirm(&mut self, title: String, text: &str, yes: &'static str, op: ChannelOp) {
        self.layers.push(Confirm::layer(title, text, (yes, Request::Channel(op)), "leave it"));
    }

    pub(super) fn on_channel(&mut self, command: Command) {
        let Some((status, row)) = self.channels.selected() else { return };
        let channel = status.channel;
        let allow = |id: &str, approves| ChannelOp::Allow { channel, sender: id.to_owned(), approves };
        match (command, row) {
            (Command::OpenChannel, Row::Channel)
                if channel == Channel::Wechat
                    && status.state == Health::NeedsLogin
                    && !self.host.is_remote() =>
            {
                self.effects.push(Effect::Yield(Guest::Command(
                    [OWN_BINARY, "channel", "login", "wechat"].map(Into::into).into(),
                )))
            }
            (Command::OpenChannel, Row::Channel) => self.tell(Request::Channel(ChannelOp::Connect(channel))),
            (Command::OpenChannel, Row::Thread(record)) if let Some(session) = record.session => {
                self.go_to_session(session)
            }
            (Command::Admit, Row::Stranger(stranger)) => {
                let text = "They can then have agents read and change all within the channel's folders, at your cost. \
                            Anyone can choose any name, so compare the id with the one that they were told.";
                self.confirm(
                    format!("Hear {} through {channel}?", stranger.id),
                    text,
                    "admit",
                    allow(&stranger.id, false),
                )
            }
            (Command::Approver, Row::Sender(sender)) if sender.approves => {
                self.tell(Request::Channel(allow(&sender.id, false)))
            }
            (Command::Approver, Row::Sender(sender)) => {
                let text = "They can then allow risky commands inside the sandbox, one at a time.";
                self.confirm(format!("Let {} approve?", sender.id), text, "let them", allow(&sender.id, true))
            }
            (Command::Revoke, Row::Sender(sender)) => self.confirm(
                format!("No longer hear {}?", sender.id),
                "The tasks that they have given go on.",
                "remove",
                ChannelOp::Revoke(channel, sender.id.clone()),
            ),
            (Command::Revoke, Row::Stranger(stranger)) => {
                self.quietly(Request::Channel(ChannelOp::Revoke(channel, stranger.id.clone())))
            }
            (Command::Revoke, Row::Thread(record)) if let Some(session) = record.session => {
                self.tell(Request::Channel(ChannelOp::Hand(session.into(), None)))
            }
            (Command::Hand, Row::Thread(record)) if let Some(session) = self.selected() => {
                let text = "Its results and its requests go there, and what is written there comes to it.";
                let op = ChannelOp::Hand(session.id.into(), Some(record.thread.clone()));
                self.confirm(format!("Hand {} to {}?", session.name, record.thread), text, "hand it over", op)
            }
            _ => {}
        }
    }
}
