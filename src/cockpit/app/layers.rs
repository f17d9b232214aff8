//! Opens forms and dialogs, and acts on what is typed into them.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use clap::ValueEnum;
use crossterm::event::{KeyCode, KeyEvent};
use strum::VariantArray;

use super::{App, Effect, View, commands::PAGE, context::purpose_of, replies::Purpose, standing};
use crate::{
    cockpit::{
        editor::find::Seek,
        field::{Field, Pressed, Shape, Source},
        layer::{
            Confirm, Dialog, Intent, Layer, Progress, Reader, Scroll,
            form::Form,
            line::{self, Typed},
        },
    },
    command::{Command as Shared, Surroundings, memory::MemoryVerb, model_named},
    config::{
        expand_home,
        keys::{Command, Scope},
        shorten_home,
    },
    model::{
        Answer, ApprovalId, Arrangement, Offer, Question, Reach, SandboxLevel, Session, TaskState, limits,
    },
    protocol::{
        CompletionKind, Folder, HistoryOp, MemoryOp, MemoryRequest, PaneOp, Request, SessionOp, Succession,
        Target, TaskOp, Trust,
    },
};

impl App {
    pub(super) fn surroundings(&self) -> Surroundings<'_> {
        let stdin = &|| Err(anyhow!("there is no stdin here; type the text itself"));
        Surroundings {
            cwd: &self.host.login.cwd,
            environment: &self.host.login.environment,
            own: &self.setting.own,
            stdin,
        }
    }

    pub(super) fn open_form(&mut self) {
        let hosts = self.fleet().hosts().into_iter().map(|host| (host.id, host.name.clone())).collect();
        let mut form = Box::new(Form::new(hosts, self.host.id, &self.host.login));
        if let Some(left) = self.set_aside.take() {
            (form.task, form.images) = left;
        }
        if let Some(one) = self.profiles.selected().filter(|_| self.view == View::Profiles) {
            self.last_agent = Some(one.name.clone());
        }
        self.layers.push(Layer::Form(form));
        self.fetch_agents();
    }

    pub(super) fn fetch_agents(&mut self) {
        self.ask(self.inspection(self.host.login.cwd.clone()), Purpose::Agents);
    }

    pub(super) fn inspection(&self, cwd: std::path::PathBuf) -> Request {
        Request::Inspect { cwd, environment: self.host.login.environment.clone() }
    }

    pub(super) fn open_attach(&mut self) {
        // Only a daemon completes paths, and that of a host knows none of this machine.
        let (source, whose) = match self.host.is_remote() {
            true => (Source::Nothing, " of this machine"),
            false => (Source::Whole(CompletionKind::Path, self.attaching_in().to_owned()), ""),
        };
        let intro = format!("The path of a PNG, JPEG, GIF or WebP file{whose}.");
        self.layers.push(Dialog::layer(
            "Attach an image",
            intro,
            Field::new(Shape::OneLine, source),
            Intent::Attach,
        ));
    }

    fn attaching_in(&self) -> &Path {
        match self.layers.first() {
            _ if self.host.is_remote() => &self.setting.own.cwd,
            Some(Layer::Form(form)) => form.cwd(),
            _ => self.cwd(),
        }
    }

    pub(super) fn open_question(
        &mut self,
        approval: ApprovalId,
        questions: Vec<Question>,
        replies: Vec<String>,
    ) {
        let Some(asked) = questions.get(replies.len()) else {
            return self.tell(Request::Answer(approval, Answer::Replies(replies)));
        };
        let options =
            asked.options.iter().map(|option| Offer::new(&option.label, &option.description)).collect();
        let (title, intro) =
            (format!("Question {} of {}: pick or type", replies.len() + 1, questions.len()), asked.wording());
        let field = Field::new(Shape::OneLine, Source::Choices(options));
        self.layers.push(Dialog::layer(title, intro, field, Intent::Reply { approval, questions, replies }));
    }

    pub(super) fn layer_key(&mut self, key: KeyEvent) {
        let keymap = &self.setting.keymap;
        let (in_text, elsewhere) = (keymap.command(Scope::Text, key), keymap.command(Scope::Transcript, key));
        let Some(layer) = self.layers.last_mut() else { return };
        if let Layer::Dialog(dialog) = layer
            && in_text == Some(Command::Leave)
            && matches!(dialog.progress, Progress::Editing)
            && dialog.has_unsaved_file()
        {
            return dialog.progress = Progress::Refused(format!(
                "Not saved. Press {} again to discard your changes.",
                keymap.label(Command::Leave)
            ));
        }
        match layer.progress() {
            Some(Progress::Awaiting(_)) if in_text != Some(Command::Leave) => return,
            Some(progress) => *progress = Progress::Editing,
            None => {}
        }
        if let Layer::Dialog(dialog) = layer
            && let Intent::Add(addition) = &mut dialog.intent
            && addition.press(key, in_text)
        {
            return;
        }
        let command = match layer {
            Layer::Form(form) => form.press(key, in_text),
            Layer::Dialog(dialog) if dialog.intent.is_file() && in_text == Some(Command::Steer) => {
                Some(Command::Send)
            }
            Layer::Dialog(dialog) if dialog.intent.is_file() && in_text == Some(Command::Send) => {
                dialog.field.press(key, Some(Command::Newline));
                None
            }
            Layer::Dialog(dialog) => match dialog.field.press(key, in_text) {
                Pressed::Command(command) => Some(command),
                _ => None,
            },
            Layer::Search(search) => match search.field.press(key, in_text) {
                Pressed::Command(Command::Send) => return self.go_to_hit(),
                Pressed::Command(command) => Some(command),
                Pressed::Edge(by) => return search.step(by),
                Pressed::Page(by) => return search.step(by * PAGE),
                Pressed::Handled => None,
            },
            Layer::Confirm(confirm) => {
                confirm.scroll.go(elsewhere);
                return self.confirm_key(key, in_text);
            }
            Layer::Reader(_) => return self.reader_key(elsewhere),
            Layer::Menu(_) => return self.menu_key(key),
            Layer::Editor(_) => return self.editor_key(key),
            Layer::Versions(_) => {
                return self.versions_key(in_text.filter(|command| *command == Command::Send).or(elsewhere));
            }
            Layer::Inspector(_) => return self.inspector_key(elsewhere),
        };
        self.layer_edited();
        match command {
            Some(Command::Send) => self.submit_layer(),
            Some(Command::Leave) => self.leave_layer(),
            Some(Command::Attach) if matches!(self.layers.last(), Some(Layer::Form(_))) => self.open_attach(),
            Some(Command::Complete)
                if let Some(Layer::Dialog(dialog)) = self.layers.last_mut()
                    && let Intent::Always(_, reach) = &mut dialog.intent =>
            {
                *reach = Reach::VARIANTS[(*reach as usize + 1) % Reach::VARIANTS.len()];
            }
            Some(Command::Complete) if let Some(field) = self.field() => field.open_menu(),
            _ => {}
        }
    }

    /// Brings up to date whatever depends on a layer's text.
    pub(super) fn layer_edited(&mut self) {
        self.follow_form();
        let scope = self.scope();
        let folder = match self.layers.last() {
            Some(Layer::Form(form)) => Some(self.surroundings().path(form.folder.text().trim().as_ref())),
            _ => None,
        };
        match self.layers.last_mut() {
            Some(Layer::Form(form)) => {
                if let Some(folder) = folder {
                    form.aim(folder);
                }
            }
            Some(Layer::Dialog(dialog)) if dialog.intent == Intent::Line => {
                let source = Source::Words(line::words_after(&dialog.field.text(), scope, &self.host.board));
                if dialog.field.source != source {
                    dialog.field.source = source;
                    dialog.field.refresh();
                }
            }
            Some(Layer::Dialog(dialog)) if dialog.intent == Intent::Filter => {
                let filter = dialog.field.text();
                self.set_filter(&filter);
                self.step_in(View::Sessions, 0);
            }
            Some(Layer::Dialog(dialog)) if dialog.intent == Intent::Recall => {
                self.memory.query = dialog.field.text().trim().to_owned()
            }
            Some(Layer::Editor(editor)) if let Some(field) = &editor.find.field => {
                editor.find.wanted = field.text();
                editor.seek(Seek::FromHere);
            }
            _ => {}
        }
    }

    /// The host that is chosen in the form comes to the front.
    fn follow_form(&mut self) {
        let Some(Layer::Form(form)) = self.layers.last().filter(|_| self.layers.len() == 1) else { return };
        if form.host() != self.host.id {
            self.turn_to(form.host());
            if let Some(Layer::Form(form)) = self.layers.last_mut() {
                form.move_to(&self.host.login);
            }
            self.fetch_agents();
        }
    }

    fn leave_layer(&mut self) {
        match self.layers.pop() {
            Some(Layer::Form(form)) => {
                self.turn_to(form.opened_on);
                self.set_aside = (!form.task.is_empty()).then_some((form.task, form.images));
            }
            Some(Layer::Dialog(dialog)) if dialog.intent == Intent::Filter => self.set_filter(""),
            Some(Layer::Dialog(dialog)) if dialog.intent == Intent::Recall => {
                self.memory.open(self.memory.tab)
            }
            _ => {}
        }
    }

    fn confirm_key(&mut self, key: KeyEvent, command: Option<Command>) {
        let answers = matches!(key.code, KeyCode::Char('y' | 'n')) && key.modifiers.is_empty();
        let Some(Layer::Confirm(confirm)) =
            self.layers.pop_if(|_| answers || command == Some(Command::Leave))
        else {
            return;
        };
        match key.code {
            KeyCode::Char('y') => self.await_in_layer(confirm.yes.1, Purpose::Layer),
            KeyCode::Char('n') => {
                if let Some(request) = confirm.no.1 {
                    self.await_in_layer(request, Purpose::Layer);
                }
            }
            _ => {}
        }
    }

    fn reader_key(&mut self, command: Option<Command>) {
        let Some(Layer::Reader(reader)) = self.layers.last_mut() else { return };
        reader.scroll.go(command);
        match command {
            Some(Command::Copy) => {
                if let Some(text) = reader.text.clone() {
                    self.copy(text);
                }
            }
            Some(Command::Back | Command::Quit | Command::Help | Command::Raw) => drop(self.layers.pop()),
            _ => {}
        }
    }

    pub(super) fn await_in_layer(&mut self, request: Request, purpose: Purpose) {
        let is_proposal = matches!(request, Request::Changes(_) | Request::Clean(_));
        let id = self
            .ask(request.clone(), if is_proposal { Purpose::Proposal(Box::new(request)) } else { purpose });
        self.set_progress(Progress::Awaiting(id));
    }

    pub(super) fn set_progress(&mut self, now: Progress) {
        if let Some(progress) = self.layers.last_mut().and_then(Layer::progress) {
            *progress = now;
        }
    }

    fn submit_layer(&mut self) {
        let submitted = match self.layers.last() {
            Some(Layer::Form(form)) => {
                self.await_in_layer(self.inspection(form.cwd().to_owned()), Purpose::Start);
                Ok(())
            }
            Some(Layer::Dialog(dialog)) => self.submit_dialog(dialog.intent.clone(), dialog.field.text()),
            _ => Ok(()),
        };
        submitted.unwrap_or_else(|error| self.set_progress(Progress::Refused(format!("{error:#}"))));
    }

    fn submit_dialog(&mut self, intent: Intent, text: String) -> Result<()> {
        let word = text.trim().to_owned();
        ensure!(
            !word.is_empty()
                || intent.is_file()
                || matches!(
                    intent,
                    Intent::Line
                        | Intent::Filter
                        | Intent::Recall
                        | Intent::Always(..)
                        | Intent::Comment { .. }
                        | Intent::RenameWindow(_)
                ),
            "Type something first, or pick with the arrows."
        );
        let request = match intent {
            Intent::Rename(session) => Request::Session(session.into(), SessionOp::Rename(word)),
            Intent::Model(session) => {
                Request::Session(session.into(), SessionOp::SetModel(model_named(word)))
            }
            Intent::EditTask(task, session)
                if self.host.board.tasks.get(task).is_none_or(|task| task.state != TaskState::Queued) =>
            {
                if let Some(Layer::Dialog(dialog)) = self.layers.last_mut() {
                    dialog.intent = Intent::Send(session);
                }
                bail!("{task} has left the queue meanwhile. Confirm again to send this as a new message.");
            }
            Intent::SendComments(session) => {
                self.await_in_layer(
                    self.submission(Target::Send(session.into()), Some(text), Vec::new()),
                    Purpose::Comments(session),
                );
                return Ok(());
            }
            Intent::Successor(wish) => {
                self.fetch_handover(Box::new(Succession { profile: Some(word), ..*wish }));
                return Ok(());
            }
            Intent::Handover { wish, .. } => {
                Request::Past(HistoryOp::Succeed(Box::new(Succession { handover: Some(text), ..*wish })))
            }
            Intent::Add(addition) => self.adding(addition, word),
            Intent::OpenPane => self.chosen_pane(&word)?,
            Intent::RenameWindow(pane) => Request::Pane(PaneOp::Arrange(pane, Arrangement::Rename(word))),
            Intent::TeamGoal(template) => self.new_team(template, text),
            Intent::Land(session) => self.landing(session, &word)?,
            Intent::Send(session) => self.submission(Target::Send(session.into()), Some(text), Vec::new()),
            Intent::EditTask(task, _) => {
                limits::check_prompt(&text).map(|()| Request::Task(task, TaskOp::Edit(text)))?
            }
            Intent::Mode(session) => {
                let mode = ValueEnum::from_str(&word, true)
                    .map_err(|_| anyhow!("There is no mode {word:?}; pick with the arrows."))?;
                Request::Session(session.into(), SessionOp::SetApprovals(mode))
            }
            Intent::Always(approval, reach) => standing::always(approval, reach, &text)?,
            Intent::Deny(approval) => Request::Answer(approval, Answer::Deny { message: Some(word) }),
            Intent::Profile(intent) => match self.submit_profile(intent, text)? {
                Some(request) => request,
                None => return Ok(()),
            },
            Intent::Host => {
                let host = self.host_named(&word)?;
                self.layers.pop();
                self.choose_host(host);
                return Ok(());
            }
            Intent::Timing => return self.take_timing(&word),
            Intent::Line if !word.is_empty() => return self.run_line(&word),
            local => {
                self.layers.pop();
                self.finish_locally(local, word);
                return Ok(());
            }
        };
        self.await_in_layer(request, Purpose::Layer);
        Ok(())
    }

    fn finish_locally(&mut self, intent: Intent, word: String) {
        match intent {
            Intent::Theme => self.effects.push(Effect::LoadTheme(word)),
            Intent::Copy => self.copy(word),
            Intent::TeamTemplate => self.ask_for_goal(word),
            Intent::Find => {
                self.host.panes.search = word;
                self.in_history(Command::FindAgain);
            }
            Intent::Comment { session, path, place, code } => {
                self.host.comments.entry(session).or_default().set(path, place, code, word);
                self.is_warned = false;
            }
            Intent::Reply { approval, questions, mut replies } => {
                replies.push(word);
                self.open_question(approval, questions, replies);
            }
            Intent::Attach => {
                // A file that is dropped onto a terminal arrives in quotes.
                let typed = Path::new(word.trim_matches(['\'', '"']));
                let path = self.attaching_in().join(expand_home(typed, self.setting.own.home()));
                match self.layers.last_mut() {
                    Some(Layer::Form(form)) => form.images.push(path),
                    _ => self.host.composer.images.push(path),
                }
            }
            _ => {}
        }
    }

    fn run_line(&mut self, typed: &str) -> Result<()> {
        self.turn_back();
        match line::parse(typed)? {
            Typed::Key(command) => {
                self.layers.pop();
                self.perform(command);
            }
            Typed::Theme(name) => {
                self.layers.pop();
                self.effects.push(Effect::LoadTheme(name));
            }
            Typed::Help(text) => self.layers.push(Reader::layer(typed, Some(text))),
            Typed::Shared(command, host) => {
                if let Some(name) = host {
                    let named = self.host_named(&name)?;
                    self.line_origin = Some(self.host.id).filter(|front| *front != named);
                    self.turn_to(named);
                }
                let mut edits = command.edits();
                if let Shared::Memory(memory) = &*command {
                    line::check_memory(&memory.verb)?;
                    edits = matches!(memory.verb, MemoryVerb::Edit { .. });
                }
                let mut request = command.request(&self.surroundings())?;
                if let Some(session) = request.session_mut().filter(|session| session.0 == ".") {
                    let Some(target) = self.target() else {
                        bail!("no session is selected, so `.` stands for none")
                    };
                    *session = target.id.into();
                }
                if let Request::Profile(asked) = &request {
                    self.profiles.cwd.clone_from(&asked.cwd);
                }
                match request {
                    Request::Past(HistoryOp::Succeed(wish)) if edits => self.fetch_handover(wish),
                    Request::Session(session, op @ SessionOp::ShowHandover) if edits => {
                        self.await_in_layer(Request::Session(session.clone(), op), Purpose::Summary(session))
                    }
                    Request::Memory(MemoryRequest { op, cwd, .. }) => {
                        let opens = edits && matches!(op, MemoryOp::Show(_) | MemoryOp::File(..));
                        let purpose = if opens { Purpose::Open(cwd.clone()) } else { Purpose::Layer };
                        self.await_in_layer(self.about_memory(op, cwd), purpose);
                    }
                    request => {
                        let purpose = purpose_of(&request);
                        self.await_in_layer(request, purpose);
                    }
                }
            }
        }
        Ok(())
    }

    /// Goes on with the form, now that its folder is known.
    pub(super) fn start_session(&mut self, folder: Folder) {
        let Some(Layer::Form(form)) = self.layers.last_mut() else { return };
        form.set_agents(folder.agents, self.last_agent.as_deref());
        let Some(agent) = form.agent().cloned() else { return };
        let is_writing = |session: &&Session| {
            let has_work = session.state.is_busy() || self.host.board.tasks.count_queued_of(session.id) > 0;
            has_work && session.workspace == folder.workspace && session.sandbox != SandboxLevel::ReadOnly
        };
        if let Some(rival) = self
            .host
            .board
            .sessions
            .values()
            .find(is_writing)
            .filter(|_| folder.is_repository && form.isolate.is_none() && form.timing.is_none())
        {
            return form.offer_isolation(&rival.name);
        }
        let (timing, text, images, wishes) = (
            form.timing.clone(),
            form.task.text(),
            form.images.clone(),
            [None, Some(true), Some(false)].map(|trust| form.wish(trust)),
        );
        let [plain, trusting, declining] = wishes.map(|wish| match timing.clone() {
            Some(timing) => self.new_schedule(timing, wish, text.clone()),
            None => self.submission(Target::New(wish), Some(text.clone()), images.clone()),
        });
        let no_images =
            (timing.is_some() && !images.is_empty()).then(|| "A schedule takes no images.".to_owned());
        let refusal =
            agent.missing.or(no_images).or(limits::check_prompt(&text).err().map(|error| error.to_string()));
        self.last_agent = Some(agent.name);
        match (refusal, agent.trust) {
            (Some(refusal), _) => self.set_progress(Progress::Refused(refusal)),
            (None, Trust::Unasked) => self.layers.push(Layer::Confirm(Box::new(Confirm {
                title: "Trust this folder?".to_owned(),
                text: format!(
                    "{}\n\nA repository can bring hooks, MCP servers and allow rules, which run without asking. They load \
                     only in a folder that you trust. Its instructions load either way.\n\nYou are asked once; `:trust add` and `:trust remove` change it.",
                    shorten_home(&folder.workspace, self.host.login.home())
                ),
                yes: ("trust it", trusting),
                no: ("start without them", Some(declining)),
                scroll: Scroll::default(),
            }))),
            (None, _) => self.await_in_layer(plain, Purpose::Layer),
        }
    }
}
