//! The cockpit's copy of the chat channels, as the rows of one list.

use crate::protocol::{ChannelStatus, ChatMember, Stranger, ThreadRecord};

#[derive(Default)]
pub struct Channels {
    /// An error is a mistake in the settings.
    pub all: Option<Result<Vec<ChannelStatus>, String>>,
    pub is_fresh: bool,
    /// By what it is, since rows come and go as people write.
    selected: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Row<'a> {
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

impl Channels {
    pub fn rows(&self) -> impl Iterator<Item = (&ChannelStatus, Row<'_>)> {
        self.all.iter().flatten().flatten().flat_map(|status| {
            let people =
                status.strangers.iter().map(Row::Stranger).chain(status.senders.iter().map(Row::Sender));
            [Row::Channel]
                .into_iter()
                .chain(people)
                .chain(status.threads.iter().map(Row::Thread))
                .map(move |row| (status, row))
        })
    }

    pub fn place(&self) -> usize {
        self.rows().position(|row| Some(identity(row)) == self.selected).unwrap_or(0)
    }

    pub fn selected(&self) -> Option<(&ChannelStatus, Row<'_>)> {
        self.rows().nth(self.place())
    }

    pub fn select(&mut self, place: usize) {
        self.selected = self.rows().take(place.saturating_add(1)).last().map(identity);
    }
}
