//! Decides what goes over a slow link, and when. News of the board never waits; a screen is sent only as it
//! last was; a transcript that falls behind is dropped, for the client to fetch its end anew.

use std::{
    collections::{HashMap, VecDeque},
    io,
};

use super::backlog::Backlog;
use crate::{
    model::{Event, ScreenChange, Sentence, limits},
    protocol::{Envelope, Frame, Lane, Listing, Page, Reply, Request, Topic, Update, encode},
};

/// A longer reply goes in the bulk lane.
const LONGEST_URGENT_REPLY: usize = 4 * limits::KIB;
/// How many updates of a board's backlog are queued at a time.
const BACKLOG_BATCH: usize = 16;
/// A page of events is cut to this many times what the link carries in a round trip, since JSON compresses well.
const PAGE_ROUND_TRIPS: usize = 4;
/// Pushes of events are dropped once this many pages of them wait.
const PAGES_BEHIND: usize = 4;

/// The requests whose replies must keep their place among the pushes.
#[derive(Clone, Copy, PartialEq)]
enum Asked {
    Board,
    Watch,
    Older,
    Newer,
}

#[derive(Default)]
pub struct Outbox {
    asked: HashMap<u64, Asked>,
    urgent: Vec<u8>,
    bulk: Vec<u8>,
    backlog: Backlog,
    /// The event lane up to its latest reply. Unlike `events`, this is never dropped.
    settled_events: Vec<u8>,
    events: Vec<u8>,
    /// The client has been told that it fell behind, and has not watched again.
    is_cut_off: bool,
    screens: VecDeque<ScreenChange>,
}

impl Outbox {
    pub fn expect(&mut self, Envelope { id, request, .. }: &Envelope) {
        let asked = match request {
            Request::WatchBoard => Asked::Board,
            Request::WatchEvents(_) | Request::WatchSessions(_) => Asked::Watch,
            Request::History { .. } => Asked::Older,
            Request::List { listing: Listing::Events(_), .. } => Asked::Newer,
            _ => return,
        };
        if asked == Asked::Board {
            self.backlog = Backlog::default();
        }
        self.asked.insert(*id, asked);
    }

    /// `capacity` is what the link carries in a round trip.
    pub fn put(&mut self, frame: Frame, capacity: usize) -> io::Result<()> {
        match frame {
            Frame::Reply { id, result } => self.reply(id, result, PAGE_ROUND_TRIPS * capacity)?,
            Frame::Push(Update::Screen(change)) => {
                match self.screens.iter_mut().find(|old| old.pane == change.pane) {
                    Some(old) => old.absorb(change),
                    None => self.screens.push_back(change),
                }
            }
            Frame::Push(
                Update::Event(_) | Update::Delta(..) | Update::Draft(..) | Update::TranscriptCleared(_),
            )
            | Frame::Lagged(Topic::Events) => {
                if self.events.len() > PAGES_BEHIND * PAGE_ROUND_TRIPS * capacity {
                    (self.events, self.is_cut_off) = (encode(&Frame::Lagged(Topic::Events))?, true);
                } else if !self.is_cut_off {
                    self.events.extend(encode(&frame)?);
                }
            }
            Frame::Push(update) => self.urgent.extend(pushes(self.backlog.pass(update))?),
            Frame::Stalled(_) => self.urgent.extend(encode(&frame)?),
            Frame::Lagged(Topic::Board) | Frame::Closing(_) | Frame::Restarting => {
                self.backlog = Backlog::default();
                self.urgent.extend(encode(&frame)?);
            }
        }
        Ok(())
    }

    fn reply(&mut self, id: u64, mut result: Result<Reply, Sentence>, page: usize) -> io::Result<()> {
        let asked = self.asked.remove(&id);
        match &mut result {
            Ok(Reply::Begun) => self.backlog = Backlog::filling(),
            Ok(Reply::Events(events)) if asked == Some(Asked::Newer) => keep_oldest(events, page),
            Ok(Reply::Events(events)) => keep_newest(events, page),
            Ok(Reply::Transcript(transcript)) => keep_newest(&mut transcript.events, page),
            Ok(Reply::Transcripts(all)) => {
                let share = page / all.len().max(1);
                all.iter_mut().for_each(|transcript| keep_newest(&mut transcript.events, share));
            }
            _ => {}
        }
        if asked == Some(Asked::Watch) && result.is_ok() {
            (self.events, self.is_cut_off) = Default::default();
        }
        let line = encode(&Frame::Reply { id, result })?;
        match asked {
            Some(Asked::Watch | Asked::Older | Asked::Newer) => {
                self.settled_events.extend(self.events.drain(..).chain(line))
            }
            None if line.len() > LONGEST_URGENT_REPLY => self.bulk.extend(line),
            None | Some(Asked::Board) => self.urgent.extend(line),
        }
        Ok(())
    }

    /// Gives the lines to send in `lane`. Those that could still be replaced or dropped are given only if it
    /// `has_room`.
    pub fn take(&mut self, lane: Lane, has_room: bool) -> io::Result<Vec<u8>> {
        Ok(match lane {
            Lane::Urgent if self.urgent.is_empty() && has_room => pushes(self.backlog.take(BACKLOG_BATCH))?,
            Lane::Urgent => std::mem::take(&mut self.urgent),
            Lane::Bulk => std::mem::take(&mut self.bulk),
            Lane::Events if self.settled_events.is_empty() && has_room => std::mem::take(&mut self.events),
            Lane::Events => std::mem::take(&mut self.settled_events),
            Lane::Tunnels => Vec::new(),
            Lane::Screens => pushes(self.screens.pop_front_if(|_| has_room).map(Update::Screen))?,
        })
    }

    pub fn is_empty(&self) -> bool {
        [&self.urgent, &self.bulk, &self.settled_events, &self.events].iter().all(|lines| lines.is_empty())
            && self.backlog.is_empty()
    }
}

fn pushes(updates: impl IntoIterator<Item = Update>) -> io::Result<Vec<u8>> {
    Ok(updates
        .into_iter()
        .map(|update| encode(&Frame::Push(update)))
        .collect::<io::Result<Vec<_>>>()?
        .concat())
}

/// How many of `events` it takes to fill `room` bytes, and at least one.
fn count_fitting<'a>(events: impl Iterator<Item = &'a Event>, mut room: usize) -> usize {
    let fits = |event: &&Event| {
        let had_room = room > 0;
        room = room.saturating_sub(encode(event).map_or(0, |line| line.len()));
        had_room
    };
    events.take_while(fits).count().max(1)
}

fn keep_oldest(page: &mut Page<Event>, bytes: usize) {
    let count = count_fitting(page.items.iter(), bytes);
    if count < page.items.len() {
        page.items.truncate(count);
        page.next = page.items.last().map(|event| event.seq.0);
    }
}

fn keep_newest(page: &mut Page<Event>, bytes: usize) {
    page.items.reverse();
    keep_oldest(page, bytes);
    page.items.reverse();
}
