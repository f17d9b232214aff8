//! The commands about all sessions at once: opening the search, usage, importing, and the demo.

use jiff::tz::TimeZone;

use super::{App, Effect};
use crate::{
    cockpit::{
        guest::Guest,
        layer::{Layer, Reader},
    },
    command::{history, report},
    config::keys::Command,
    protocol::{HistoryOp, ImportProgress, ImportStage, Request},
    sandbox::OWN_BINARY,
};

impl App {
    pub(super) fn on_history(&mut self, command: Command) {
        match command {
            Command::Search => self.layers.push(Layer::Search(self.last_search.take().unwrap_or_default())),
            Command::Usage => match history::usage(history::USUAL_DAYS, self.now, TimeZone::system()) {
                Ok(op) => self.tell(Request::Past(op)),
                Err(error) => self.complain(error.to_string()),
            },
            Command::ImportSessions => self.tell(Request::Past(HistoryOp::Import {
                profile: None,
                environment: self.host.login.environment.clone(),
            })),
            _ if self.host.board.sessions.is_empty() => {
                self.effects.push(Effect::Yield(Guest::Command(vec![OWN_BINARY.into(), "demo".into()])))
            }
            _ => self.say("Run `pilothouse demo` in a shell."),
        }
    }

    pub(super) fn follow_import(&mut self, progress: &ImportProgress) {
        let text = report::history::import(progress);
        if progress.stage != ImportStage::Done {
            self.tell(Request::Past(HistoryOp::ImportProgress));
        }
        match progress.problems.is_empty() || progress.stage != ImportStage::Done || !self.layers.is_empty() {
            true => self.say(text),
            false => self.layers.push(Reader::layer("Import", text)),
        }
    }
}
