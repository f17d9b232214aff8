//! Opens the form for a new session, and starts what it describes.

use super::{App, View, replies::Purpose};
use crate::{
    cockpit::layer::{Confirm, Layer, Progress, Scroll, form::Form},
    config::shorten_home,
    model::{SandboxLevel, Session, limits},
    protocol::{Folder, Target, Trust},
};

impl App {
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

    /// The host that is chosen in the form comes to the front.
    pub(super) fn follow_form(&mut self) {
        let Some(Layer::Form(form)) = self.layers.last().filter(|_| self.layers.len() == 1) else { return };
        if form.host() != self.host.id {
            self.turn_to(form.host());
            if let Some(Layer::Form(form)) = self.layers.last_mut() {
                form.move_to(&self.host.login);
            }
            self.fetch_agents();
        }
    }

    /// Goes on with the form, now that its folder is known.
    pub(super) fn start_session(&mut self, folder: Folder) {
        let Some(Layer::Form(form)) = self.layers.last_mut() else { return };
        form.set_agents(folder.agents, self.last_agent.as_deref());
        let Some(agent) = form.agent().cloned() else { return };
        let board = &self.host.board;
        let may_write = |session: &&Session| {
            let has_work = session.state.is_busy() || board.tasks.count_queued_of(session.id) > 0;
            has_work && session.workspace == folder.workspace && session.sandbox != SandboxLevel::ReadOnly
        };
        let rival = board.sessions.values().filter(may_write).min_by_key(|session| !session.state.is_busy());
        if let Some(rival) =
            rival.filter(|_| folder.is_repository && form.isolate.is_none() && form.timing.is_none())
        {
            return form.offer_isolation(rival);
        }
        let (timing, text, images, settings) = (
            form.timing.clone(),
            form.task.text(),
            form.images.clone(),
            [None, Some(true), Some(false)].map(|trust| form.to_request(trust)),
        );
        let [plain, trusting, declining] = settings.map(|request| match timing.clone() {
            Some(timing) => self.new_schedule(timing, request, text.clone()),
            None => self.submission(Target::New(request), Some(text.clone()), images.clone()),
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
