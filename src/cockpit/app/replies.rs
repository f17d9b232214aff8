//! Takes in what the daemon of the host in front pushes and replies.

use std::path::PathBuf;

use super::{App, Outage, View, away::Occasion, changes::Wanted, saving::Errand};
use crate::{
    cockpit::{
        composer::Draft,
        editor::FileRef,
        layer::{Layer, Progress, Reader},
    },
    command::report,
    model::{Seq, Session, SessionId, SessionRef, Task, TurnId, search::Query},
    protocol::{
        Completion, HandoverRequest, MemoryOp, MemoryReply, Page, ProfileLook, Reply, Request, Update,
    },
};

/// Why a request was made.
pub enum Purpose {
    /// Only a refusal is worth a word.
    Quiet,
    /// Not even that.
    Unseen,
    Toast,
    /// The topmost layer waits for it, and closes if all is well.
    Layer,
    /// The same, and the session that it starts is selected.
    Run,
    Board,
    Away(Occasion),
    /// Input waits for it.
    Arranged,
    /// Nothing shows of it, but for text that was copied.
    Terminal,
    /// Which of those on offer for a pane are installed.
    Interfaces,
    Transcripts,
    Templates,
    /// Who could play in a new team.
    Players {
        template: String,
        goal: String,
    },
    Transcript(SessionId),
    Older(SessionId, Seq),
    Newer(SessionId, Seq),
    /// The page that ends at this event.
    Hit(SessionId, Seq),
    Search(String),
    /// With those of the pages before.
    Archived(Vec<Session>),
    TemporaryFiles(SessionId),
    /// With its name.
    Unarchived(SessionId, String),
    Successors(SessionId, Box<HandoverRequest>),
    Handover(Box<HandoverRequest>),
    /// Whether the first screen is to offer the demo.
    Welcome,
    Offers(Completion),
    /// The draft goes back into the composer if it is refused.
    Sent(SessionId, Draft),
    Draft(SessionId),
    /// They are forgotten once they are sent.
    Comments(SessionId),
    Edit,
    /// The page that begins there.
    Log(i64),
    Rules,
    Channels,
    Profiles(ProfileLook),
    /// For the Memory view, about this project.
    Memory(PathBuf, Box<MemoryOp>),
    /// The editor opens on the file or the entry, which is that of this project.
    Open(Option<PathBuf>),
    /// The editor opens on it.
    Summary(SessionRef),
    /// The summary is to be corrected once it is written.
    Correction,
    /// With the editor's serial.
    Editor(u64, Errand),
    /// One of them, or else their list.
    Versions(FileRef, Option<u32>),
    Context(SessionId, Option<TurnId>),
    Diff(SessionId, Wanted),
    /// Its reply may need a second word from the operator.
    Proposal(Box<Request>),
    /// For the form to offer.
    Agents,
    /// The form is being submitted.
    Start,
}

impl Purpose {
    /// The operator asked for it, and wants to hear of a refusal wherever they have gone since.
    pub fn is_a_wish(&self) -> bool {
        matches!(
            self,
            Self::Quiet
                | Self::Toast
                | Self::Layer
                | Self::Run
                | Self::Sent(..)
                | Self::Comments(_)
                | Self::Unarchived(..)
                | Self::TemporaryFiles(_)
                | Self::Correction
                | Self::Proposal(_)
        )
    }
}

impl App {
    pub(super) fn push(&mut self, update: Update) {
        let transcript =
            self.transcript.as_mut().filter(|transcript| Some(transcript.session) == self.watched);
        let about = match &update {
            Update::Event(event) => Some(event.session),
            Update::Delta(session, _) => Some(*session),
            _ => None,
        };
        match (update, about.and_then(|session| self.host.panes.transcripts.get_mut(&session)).or(transcript))
        {
            (Update::Screen(change), _) => self.take_screen(change),
            (Update::Desktop(desktop), _) => self.take_desktop(*desktop),
            (Update::Event(event), Some(transcript)) if event.session == transcript.session => {
                self.painter.highlights.make_room();
                transcript.push(event);
            }
            (Update::Delta(session, delta), Some(transcript)) if session == transcript.session => {
                transcript.extend(&delta)
            }
            (Update::TranscriptCleared(session), Some(transcript)) if session == transcript.session => {
                transcript.clear()
            }
            (Update::Draft(session, text), _) => self.host.composer.load(session, &text),
            (Update::Decision(decision), _) if self.view == View::Log => self.log.push(decision),
            (Update::ChannelsChanged(counts), _) => {
                (self.host.channel_counts, self.channels.is_fresh) = (counts, false)
            }
            (Update::RulesChanged, _) => self.rules.is_fresh = false,
            (Update::ProfilesChanged, _) => self.profiles.forget(),
            (Update::MemoryChanged { proposals }, _) => {
                self.host.proposals = proposals;
                self.forget_memory();
            }
            (Update::FilesChanged(session), _) => self.changes.note(session),
            (Update::Approval(changed), _) if self.host.board.approvals.contains_key(&changed.id) => {
                self.painter.revision += 1;
                self.host.apply(Update::Approval(changed));
            }
            (update, _) => self.host.apply(update),
        }
    }

    pub(super) fn reply(&mut self, id: u64, purpose: Purpose, result: Result<Reply, String>) {
        let layer_waits = matches!(self.layers.last_mut().and_then(Layer::progress), Some(Progress::Awaiting(awaited)) if *awaited == id);
        if layer_waits {
            self.set_progress(result.as_ref().err().cloned().map_or(Progress::Editing, Progress::Refused));
        }
        let typed = self.layers.last().filter(|_| layer_waits).and_then(Layer::typed);
        match (purpose, result) {
            (_, Err(_)) if layer_waits => {}
            (Purpose::Unseen, _) => {}
            (Purpose::Profiles(asked), result) => self.take_profiles(asked, result),
            (Purpose::Diff(session, wanted), result) => self.take_diff(session, wanted, result),
            (Purpose::Memory(cwd, asked), result) => self.take_memory(cwd, *asked, result),
            (Purpose::Editor(serial, errand), result) => self.take_errand(serial, errand, result),
            (Purpose::Versions(file, number), result) => self.take_versions(file, number, result),
            (Purpose::Context(session, turn), result) => self.take_context(session, turn, result),
            (Purpose::Search(query), result) => self.take_hits(query, result),
            (Purpose::Channels, Ok(Reply::Channels(all))) => self.channels.all = Some(Ok(all)),
            (Purpose::Channels, Err(mistake)) => self.channels.all = Some(Err(mistake)),
            (Purpose::Rules, Err(mistake)) => self.rules.book = Some(Err(mistake)),
            (purpose, Err(error)) => self.refused(purpose, error),
            (Purpose::Welcome, Ok(Reply::Folder(folder))) => {
                self.lacks_agents =
                    folder.agents.iter().all(|agent| agent.scripted || agent.missing.is_some())
            }
            (Purpose::Hit(session, seq), Ok(Reply::Events(page))) => {
                if let Some(transcript) = self.transcript.as_mut().filter(|shown| shown.session == session) {
                    transcript.load_up_to(seq, page);
                    let query = Query::parse(self.last_search.as_ref().map_or("", |search| &search.answered));
                    transcript.view(&self.painter).reveal_line(|line| !query.marks(line).is_empty());
                }
            }
            (Purpose::Newer(session, after), Ok(Reply::Events(page))) => {
                if let Some(transcript) = self
                    .transcript
                    .as_mut()
                    .filter(|shown| (shown.session, shown.newer) == (session, Some(after)))
                {
                    transcript.append(page);
                }
            }
            (Purpose::Archived(found), Ok(Reply::Sessions(page))) => self.take_archived(found, page),
            (Purpose::TemporaryFiles(session), Ok(Reply::TemporaryFiles(found))) => {
                self.offer_temporary_files(session, found)
            }
            (Purpose::Unarchived(session, name), Ok(_)) => self.take_unarchived(session, &name),
            (Purpose::Successors(session, request), Ok(Reply::Folder(folder))) => {
                self.choose_successor(session, request, folder)
            }
            (Purpose::Handover(request), Ok(Reply::Text(Some(text)))) if layer_waits => {
                self.layers.pop();
                self.edit_handover(request, text);
            }
            (Purpose::Transcript(session), Ok(Reply::Transcript(loaded))) => {
                if let Some(transcript) =
                    self.transcript.as_mut().filter(|transcript| transcript.session == session)
                {
                    self.painter.highlights.make_room();
                    self.host.composer.load(session, &loaded.draft);
                    transcript.load(loaded);
                    self.watched = Some(session);
                }
            }
            (Purpose::Older(session, before), Ok(Reply::Events(page))) => {
                if let Some(transcript) = self
                    .transcript
                    .as_mut()
                    .filter(|shown| (shown.session, shown.older) == (session, Some(before)))
                {
                    transcript.prepend(page);
                }
            }
            (Purpose::Offers(asked), Ok(Reply::Offers(offers))) => {
                if let Some(field) = self.field() {
                    field.offer(asked, offers);
                }
            }
            (Purpose::Terminal, Ok(Reply::Text(Some(text)))) => self.copy(text),
            (Purpose::Terminal, Ok(_)) => self.is_unchanged = true,
            (Purpose::Arranged, Ok(Reply::Arranged(done))) => self.take_arranged(*done),
            (Purpose::Interfaces, Ok(Reply::Folder(folder))) => self.mark_missing(&folder.agents),
            (Purpose::Transcripts, Ok(Reply::Transcripts(all))) => self.take_transcripts(all),
            (Purpose::Templates, Ok(Reply::Templates(templates))) => self.open_team_form(templates),
            (Purpose::Players { template, goal }, Ok(Reply::Folder(folder))) if layer_waits => {
                self.ask_for_agent(template, goal, folder.agents)
            }
            (Purpose::Log(asked), Ok(Reply::Decisions(page))) => self.log.add_page(asked, page),
            (Purpose::Rules, Ok(Reply::Rules(book))) => self.rules.book = Some(Ok(book)),
            (Purpose::Edit, Ok(Reply::Task(task))) => self.edit_task(&task),
            (Purpose::Edit, Ok(Reply::Schedule(schedule))) => self.edit_schedule(&schedule),
            (Purpose::Agents, Ok(Reply::Folder(folder))) => {
                if let Some(Layer::Form(form)) = self.layers.first_mut() {
                    form.set_agents(folder.agents, self.last_agent.as_deref());
                    self.layer_edited();
                }
            }
            (Purpose::Start, Ok(Reply::Folder(folder))) if layer_waits => self.start_session(folder),
            (Purpose::Proposal(request), Ok(reply)) => {
                self.layers.pop_if(|_| layer_waits);
                self.follow_up(&request, reply);
            }
            (Purpose::Comments(session), Ok(reply)) => {
                self.layers.pop_if(|_| layer_waits);
                self.host.comments.remove(&session);
                self.announce(reply, false);
            }
            (Purpose::Open(cwd), Ok(Reply::Memory(reply))) => {
                self.layers.pop_if(|_| layer_waits);
                match reply {
                    MemoryReply::Opened(document) => self.edit_file(cwd, document),
                    MemoryReply::Entry(entry, _) => self.edit_entry(*entry),
                    _ => {}
                }
            }
            (Purpose::Summary(session), Ok(Reply::Text(Some(text)))) => {
                self.layers.pop_if(|_| layer_waits);
                self.edit_summary(session, text);
            }
            (Purpose::Correction, Ok(Reply::Submitted(submitted))) => {
                self.layers.pop_if(|_| layer_waits);
                self.await_summary(&submitted);
            }
            (Purpose::Run, Ok(reply)) => {
                // One who has left the line has gone on to something else.
                if let Reply::Submitted(done) = &reply
                    && layer_waits
                {
                    self.arriving = Some(done.session);
                }
                self.layers.pop_if(|_| layer_waits);
                self.announce(reply, false);
            }
            (Purpose::Toast | Purpose::Layer | Purpose::Summary(_) | Purpose::Correction, Ok(reply)) => {
                let closed = self.layers.pop_if(|_| layer_waits);
                self.announce(reply, matches!(closed, Some(Layer::Form(_))));
            }
            _ => {}
        }
        if let (Some(typed), Some(Layer::Reader(result))) = (typed, self.layers.last_mut()) {
            result.title = typed;
        }
    }

    fn refused(&mut self, purpose: Purpose, error: String) {
        match purpose {
            Purpose::Sent(session, draft) => self.host.composer.give_back(session, draft),
            Purpose::Draft(session) => self.host.composer.not_saved(session),
            // Counted as answered, or they would be asked for again at once.
            Purpose::Transcript(session) => (self.watched, self.refused_gap) = (Some(session), Some(session)),
            Purpose::Log(asked) => self.log.add_page(asked, Page { items: Vec::new(), next: None }),
            Purpose::Older(session, before) => {
                if let Some(transcript) = self.transcript.as_mut().filter(|shown| shown.session == session) {
                    transcript.older.take_if(|older| *older == before);
                }
            }
            // The gap stays, or what is pushed would follow on from the wrong place.
            Purpose::Newer(session, _) => self.refused_gap = Some(session),
            Purpose::Offers(asked) => {
                if let Some(field) = self.field() {
                    field.offer(asked, Vec::new());
                }
            }
            _ => {}
        }
        let is_shown = matches!(&self.host.outage, Some(Outage::Lost { reason, .. }) if *reason == error)
            || self.host.stall.as_ref() == Some(&error);
        if !is_shown {
            self.complain(error);
        }
    }

    pub(super) fn announce(&mut self, mut reply: Reply, from_form: bool) {
        if let Reply::Tasks(page) = &mut reply {
            page.items.sort_by_key(Task::rank);
        }
        let mut text = report::reply(&reply, self.host.login.home());
        match reply {
            Reply::Submitted(done) if from_form => self.arriving = Some(done.session),
            Reply::Importing(progress) => self.follow_import(&progress),
            Reply::Usage(used) => self
                .layers
                .push(Reader::layer("Usage", report::history::usage(&used, self.surface.is_narrow))),
            Reply::HandedOver(session, warnings) => {
                self.arriving = Some(session.id);
                self.say(format!("{text}. {}", warnings.join(" ")));
            }
            Reply::Memory(reply) => self.announce_memory(&reply),
            Reply::Editable(editable) => self.open_text(editable),
            Reply::Arranged(done) if !done.message.is_empty() => self.take_arranged(*done),
            Reply::TeamStarted(started) => {
                self.close_team_form();
                self.show(View::Panes);
                self.say([vec![text], started.warnings].concat().join(". "));
            }
            Reply::Scheduled(schedule, warnings) => {
                self.show(View::Schedules);
                self.schedule = Some(schedule.id);
                self.host.apply(Update::Schedule(schedule));
                self.say([vec![text], warnings].concat().join(". "));
            }
            Reply::Submitted(done) => {
                if self.view == View::Away {
                    self.show_news();
                }
                self.say([vec![text], done.warnings].concat().join(". "));
            }
            Reply::Done(_) | Reply::Text(None) => self.say(text),
            reply => {
                text.extend(
                    reply.next_page().map(|_| "\n\nThere are more; the command line lists them all."),
                );
                self.layers.push(Reader::layer("Result", text));
            }
        }
    }
}
