//! The inbox and the outbox of the chat channels, and their threads.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::{OptionalExtension, ToSql, Transaction, params};
use serde_json::to_string as json;
use uuid::Uuid;

use super::Db;
use crate::{
    model::{
        Sentence, Session,
        chat::{Channel, ChatThread, Inbound, OutboundMessage},
    },
    protocol::ThreadRecord,
};

/// How long the ids of handled messages are kept. No service redelivers after so long.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(7 * 24);

pub enum ChatWrite {
    Received(Box<Inbound>),
    Handled(Channel, String),
    Post(OutboundMessage),
    /// The message was sent, with the service's id for it, or was refused for good.
    Settled(OutboundMessage, Option<String>),
    Thread(ThreadRecord),
    Note(String, String),
}

impl ChatWrite {
    pub(super) fn apply(&self, transaction: &Transaction) -> Result<()> {
        let run = |sql: &str, values: &[&dyn ToSql]| {
            anyhow::Ok(transaction.prepare_cached(sql)?.execute(values).map(drop)?)
        };
        match self {
            Self::Received(inbound) => {
                let now = Timestamp::now();
                run(
                    "DELETE FROM inbox WHERE at < ? AND record IS NULL",
                    params![(now - REMEMBERED).as_second()],
                )?;
                let channel = inbound.via.thread.channel.to_string();
                let message = &inbound.via.message;
                run(
                    "INSERT OR IGNORE INTO inbox VALUES (?, ?, ?, ?)",
                    params![channel, message, now.as_second(), json(inbound)?],
                )
            }
            Self::Handled(channel, message) => run(
                "UPDATE inbox SET record = NULL WHERE channel = ? AND message = ?",
                params![channel.to_string(), message],
            ),
            Self::Post(outbound) => {
                let card = outbound.card.map(|card| card.id.to_string());
                if card.is_some() {
                    run(
                        "INSERT OR IGNORE INTO cards VALUES (?, ?, NULL)",
                        params![card, outbound.thread.to_string()],
                    )?;
                }
                // A card that is still waiting keeps its place.
                let sql = "INSERT INTO outbox VALUES (?1, ?2, ?3, ?4) ON CONFLICT (card) DO UPDATE SET id = ?1, record = ?4";
                run(
                    sql,
                    params![
                        outbound.id.to_string(),
                        outbound.thread.channel.to_string(),
                        card,
                        json(outbound)?
                    ],
                )
            }
            Self::Settled(outbound, posted) => {
                match outbound.card {
                    Some(card) if card.is_last => {
                        run("DELETE FROM cards WHERE id = ?", params![card.id.to_string()])?
                    }
                    Some(card) => run(
                        "UPDATE cards SET posted = ?2 WHERE id = ?1",
                        params![card.id.to_string(), posted],
                    )?,
                    None => {}
                }
                run("DELETE FROM outbox WHERE id = ?", params![outbound.id.to_string()])
            }
            Self::Thread(record) => run(
                "REPLACE INTO chat_threads VALUES (?, ?)",
                params![record.thread.to_string(), json(record)?],
            ),
            Self::Note(name, value) => run("REPLACE INTO channel_notes VALUES (?, ?)", params![name, value]),
        }
    }
}

impl Db {
    pub fn has_received(&self, channel: Channel, message: &str) -> Result<bool> {
        Ok(self
            .0
            .prepare_cached("SELECT 1 FROM inbox WHERE channel = ? AND message = ?")?
            .exists([&channel.to_string(), message])?)
    }

    /// The first message of each thread that is not handled, oldest first. A withdrawal waits for its message.
    pub fn next_inbound(&self, channel: Channel) -> Result<Vec<Inbound>> {
        let sql = "SELECT min(rowid), record FROM inbox AS own WHERE channel = ?1 AND record IS NOT NULL
            AND NOT (record ->> 'kind' = 'withdrawal' AND EXISTS
                (SELECT 1 FROM inbox WHERE channel = ?1 AND message = own.record ->> 'text' AND record IS NOT NULL))
            GROUP BY record ->> 'thread' ORDER BY 1";
        self.all(sql, [channel.to_string()])
    }

    /// The first message of each thread, oldest first, and the number of all.
    pub fn outbox(&self, channel: Channel) -> Result<(Vec<OutboundMessage>, usize)> {
        let sql =
            "SELECT min(rowid), record FROM outbox WHERE channel = ? GROUP BY record ->> 'thread' ORDER BY 1";
        let count: u32 = self
            .0
            .prepare_cached("SELECT count(*) FROM outbox WHERE channel = ?")?
            .query_one([channel.to_string()], |row| row.get(0))?;
        Ok((self.all(sql, [channel.to_string()])?, count.try_into()?))
    }

    pub fn posted_card(&self, card: Uuid) -> Result<Option<String>> {
        let mut query = self.0.prepare_cached("SELECT posted FROM cards WHERE id = ?")?;
        Ok(query.query_one([card.to_string()], |row| row.get(0)).optional()?.flatten())
    }

    /// The cards whose last message is not written yet.
    pub fn open_cards(&self) -> Result<Vec<(Uuid, ChatThread)>> {
        let sql = "SELECT rowid, json_array(id, thread) FROM cards WHERE id NOT IN (SELECT card FROM outbox WHERE record ->> '$.card.is_last')";
        self.all(sql, [])
    }

    /// Only a thread in which someone who is heard has written is known.
    pub fn check_chat_thread(&self, thread: &ChatThread) -> Result<()> {
        anyhow::ensure!(
            self.chat_thread(thread)?.is_some() || thread.channel == Channel::Http,
            Sentence::from(format!("there is no thread {thread}; write there once, and "))
                .command("channel list")
                .text(" shows it")
        );
        Ok(())
    }

    pub fn chat_thread(&self, thread: &ChatThread) -> Result<Option<ThreadRecord>> {
        self.one("SELECT rowid, record FROM chat_threads WHERE thread = ?", [thread.to_string()])
    }

    /// A channel's threads, the latest first, each with its session.
    pub fn chat_threads(&self, channel: Channel, most: u32) -> Result<Vec<ThreadRecord>> {
        let sql =
            "SELECT rowid, record FROM chat_threads WHERE thread LIKE ? || '/%' ORDER BY rowid DESC LIMIT ?";
        let complete = |record: ThreadRecord| {
            Ok(ThreadRecord { session: self.session_of(&record.thread)?.map(|session| session.id), ..record })
        };
        self.all(sql, params![channel.to_string(), most])?.into_iter().map(complete).collect()
    }

    pub fn session_of(&self, thread: &ChatThread) -> Result<Option<Session>> {
        self.one("SELECT id, record FROM sessions WHERE record ->> 'chat' = ?", [thread.to_string()])
    }

    pub fn channel_note(&self, name: &str) -> Result<Option<String>> {
        Ok(self
            .0
            .prepare_cached("SELECT value FROM channel_notes WHERE name = ?")?
            .query_one([name], |row| row.get(0))
            .optional()?)
    }
}
