//! The chat channels: how each stands, who is heard, who was not, and their threads.

use ratatui::{layout::Rect, text::Line};

use crate::{
    cockpit::{
        context::{
            Canvas, Context, Effect, Notice, Query, Screen, Spot, call, commands, quietly, split_bottom,
        },
        external::ExternalCommand,
        overlays::{confirm, new_channel, tell},
        selection::go_to_session,
        widgets::{Scroll, spread},
    },
    command::report::channels::{health, rights},
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{chat::Channel, text},
    protocol::{
        ChannelCounts, ChannelOp, ChannelStatus, ChatMember, Health, Reply, Request, Stranger, ThreadRecord,
        Update,
    },
};

#[derive(Default)]
pub struct ChannelsScreen {
    all: Query<(), Vec<ChannelStatus>>,
    /// The `identity` of the selected row. An index would not do, since rows come and go as people write.
    selected: Option<String>,
    scroll: Scroll,
}

#[derive(Clone, Copy)]
enum Row<'a> {
    Channel,
    Stranger(&'a Stranger),
    Sender(&'a ChatMember),
    Thread(&'a ThreadRecord),
}

fn identity((status, row): (&ChannelStatus, Row)) -> String {
    match row {
        Row::Channel => status.channel.to_string(),
        Row::Stranger(Stranger { id, .. }) | Row::Sender(ChatMember { id, .. }) => {
            format!("{} {id}", status.channel)
        }
        Row::Thread(record) => record.thread.to_string(),
    }
}

impl ChannelsScreen {
    fn rows(&self) -> impl Iterator<Item = (&ChannelStatus, Row<'_>)> {
        self.all.items().iter().flat_map(|status| {
            let people =
                status.strangers.iter().map(Row::Stranger).chain(status.senders.iter().map(Row::Sender));
            let rows = [Row::Channel].into_iter().chain(people).chain(status.threads.iter().map(Row::Thread));
            rows.map(move |row| (status, row))
        })
    }

    fn place(&self) -> usize {
        self.rows().position(|row| Some(identity(row)) == self.selected).unwrap_or(0)
    }

    fn selected(&self) -> Option<(&ChannelStatus, Row<'_>)> {
        self.rows().nth(self.place())
    }

    fn go_to(&mut self, place: usize) {
        self.selected = self.rows().take(place.saturating_add(1)).last().map(identity);
    }
}

impl Screen for ChannelsScreen {
    fn scope(&self, _: &Context) -> Scope {
        Scope::Channels
    }

    fn hints(&self, _: &Context) -> Vec<Command> {
        let own = match self.selected().map(|(_, row)| row) {
            None => Vec::new(),
            Some(Row::Channel) => commands![OpenChannel],
            Some(Row::Stranger(_)) => commands![Admit, Revoke],
            Some(Row::Sender(_)) => commands![Approver, Revoke],
            Some(Row::Thread(one)) => {
                commands![OpenChannel if one.session.is_some(), Hand, Revoke if one.session.is_some()]
            }
        };
        [commands![NextApproval], own, commands![AddChannel, Back, Help]].concat()
    }

    fn hint(&self, command: Command) -> &'static str {
        match (command, self.selected().map(|(_, row)| row)) {
            (Command::OpenChannel, Some(Row::Channel)) => "connect",
            (Command::Revoke, Some(Row::Stranger(_))) => "dismiss",
            (Command::Revoke, Some(Row::Thread(_))) => "take back",
            _ => command.hint(),
        }
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        if command == Command::AddChannel {
            new_channel::open(cx);
            return true;
        }
        let Some((&ChannelStatus { channel, ref state, .. }, row)) = self.selected() else { return false };
        let allow = |id: &str, approves| ChannelOp::Allow { channel, sender: id.to_owned(), approves };
        let ask = |cx: &mut Context, title: String, text: &str, yes, op| {
            confirm::request(cx, title, text, [yes, "leave it"], Request::Channel(op))
        };
        match (command, row) {
            (Command::OpenChannel, Row::Channel)
                if channel == Channel::Wechat && *state == Health::NeedsLogin && !cx.host().is_remote() =>
            {
                cx.effects.push(Effect::RunInTerminal(ExternalCommand::own(["channel", "login", "wechat"])))
            }
            (Command::OpenChannel, Row::Channel) => {
                tell(cx, Request::Channel(ChannelOp::Connect(channel, cx.environment())))
            }
            (Command::OpenChannel, Row::Thread(ThreadRecord { session: Some(session), .. })) => {
                go_to_session(cx, *session)
            }
            (Command::Admit, Row::Stranger(Stranger { id, .. })) => {
                let text = "They can then have agents read and change all within the channel's folders, at your cost. \
                            Anyone can choose any name, so compare the id with the one that they were told.";
                ask(cx, format!("Hear {id} through {channel}?"), text, "admit", allow(id, false))
            }
            (Command::Approver, Row::Sender(sender)) if sender.approves => {
                tell(cx, Request::Channel(allow(&sender.id, false)))
            }
            (Command::Approver, Row::Sender(ChatMember { id, .. })) => {
                let text = "They can then allow risky commands inside the sandbox, one at a time.";
                ask(cx, format!("Let {id} approve?"), text, "let them", allow(id, true))
            }
            (Command::Revoke, Row::Sender(ChatMember { id, .. })) => {
                let text = "The tasks that they have given go on.";
                ask(
                    cx,
                    format!("No longer hear {id}?"),
                    text,
                    "remove",
                    ChannelOp::Revoke(channel, id.clone()),
                )
            }
            (Command::Revoke, Row::Stranger(one)) => {
                quietly(cx, Request::Channel(ChannelOp::Revoke(channel, one.id.clone())))
            }
            (Command::Revoke, Row::Thread(record)) if let Some(session) = record.session => {
                tell(cx, Request::Channel(ChannelOp::Hand(session.into(), None)))
            }
            (Command::Hand, Row::Thread(ThreadRecord { thread, .. })) if let Some(session) = cx.session() => {
                let text = "Its results and its requests go there, and what is written there comes to it.";
                let op = ChannelOp::Hand(session.id.into(), Some(thread.clone()));
                ask(cx, format!("Hand {} to {thread}?", session.name), text, "hand it over", op)
            }
            _ => return false,
        }
        true
    }

    fn step(&mut self, by: isize, _: &mut Context) {
        self.go_to(self.place().saturating_add_signed(by));
    }

    fn click(&mut self, spot: Spot, _: &mut Context) {
        if let Spot::Row(place) = spot {
            self.go_to(place);
        }
    }

    fn fetch(&mut self, cx: &mut Context) {
        self.all.fetch(cx, (), |_, ()| call!(Request::Channel(ChannelOp::List), Reply::Channels(all) => all));
    }

    fn notify(&mut self, notice: &Notice, _: &mut Context) {
        match notice {
            Notice::HostChanged => *self = Self::default(),
            Notice::Shown { .. } | Notice::Outdated | Notice::Pushed(Update::ChannelsChanged(_)) => {
                self.all.expire()
            }
            _ => {}
        }
    }

    fn needs_tab(&self, cx: &Context) -> bool {
        cx.host().channel_counts.channels > 0
    }

    fn badge(&self, cx: &Context) -> (&'static str, usize, Role) {
        let ChannelCounts { ailing, strangers, .. } = cx.host().channel_counts;
        if ailing > 0 { ("✗", ailing, Role::Error) } else { ("?", strangers, Role::Attention) }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let cx = canvas.cx;
        let inner = canvas.block(canvas.titled("Chat", true), area);
        let note = match (self.all.result(), self.selected()) {
            (None, _) => return,
            (Some(Err(mistake)), _) => return canvas.empty(inner, "The settings cannot be read", mistake),
            (_, None) => {
                let advice = &format!(
                    "Give tasks and answer approvals from Feishu, WeChat, Telegram, Slack or over HTTP. Press {} to add one.",
                    cx.key(Command::AddChannel)
                );
                return canvas.empty(inner, "No channel is set up", advice);
            }
            (_, Some((status, _))) if status.senders.is_empty() && !status.state.is_bad() => {
                format!(
                    "Nobody is heard through {} yet. Write to its bot, and admit yourself here.",
                    status.channel
                )
            }
            (_, Some((status, _))) => format!("{}: {}", status.channel, health(status)),
        };
        let note = cx.painter.prose(&note, Role::Muted, inner.width.into());
        let [list, bottom] = split_bottom(inner, note.len().min((inner.height / 3).into()));
        canvas.lines(note, bottom);
        let window = self.scroll.window_with(self.place(), self.rows().count(), list.height.into());
        canvas.list(list, window, Some(self.place()), self.rows(), |place, (status, row)| {
            (line(cx, status, row, list.width.into()), Spot::Row(place))
        });
    }
}

fn line(cx: &Context, status: &ChannelStatus, row: Row, width: usize) -> Line<'static> {
    let ((sign, role), name, about) = match row {
        Row::Channel => {
            let sign = match status.state {
                Health::Up => ("●", Role::Success),
                Health::Connecting => ("◌", Role::Muted),
                Health::Retrying | Health::NeedsLogin => ("✗", Role::Error),
            };
            (sign, status.channel.to_string(), health(status))
        }
        Row::Stranger(Stranger { id, name, at, .. }) => {
            (("  ?", Role::Attention), id.clone(), format!("a stranger, at {}  {name}", text::soon(*at)))
        }
        Row::Sender(one) => (("  ✓", Role::Muted), one.id.clone(), rights(one).to_owned()),
        Row::Thread(ThreadRecord { thread, session, name, at, .. }) => {
            let session =
                session.and_then(|id| cx.board().sessions.get(&id)).map_or("no session", |one| &one.name);
            (("  ›", Role::Muted), thread.to_string(), format!("{session} · {name}, {}", text::soon(*at)))
        }
    };
    let name = text::fit(&name, (width / 2).min(44).saturating_sub(sign.chars().count())) + " ";
    let name = cx.painter.span(name, if matches!(row, Row::Channel) { Role::Heading } else { Role::Text });
    spread(
        vec![cx.painter.span(format!("{sign} "), role), name, cx.painter.span(about, role)],
        Vec::new(),
        width,
    )
}
