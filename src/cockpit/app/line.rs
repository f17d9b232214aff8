//! Opens the `:` line, and runs what is typed on it.

use anyhow::{Result, anyhow, bail};

use super::{App, Effect, context::purpose_of, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{
            Dialog, Intent, Reader,
            line::{self, Typed},
        },
    },
    command::{Command as Shared, Surroundings, memory::MemoryVerb},
    protocol::{HistoryOp, MemoryOp, MemoryRequest, Request, SessionOp},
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

    /// `example` shows above it, for a start that the operator has to complete.
    pub(super) fn open_line(&mut self, start: &str, example: &str) {
        self.layers.push(Dialog::layer(
            ":",
            example,
            Field::new(Shape::OneLine, Source::Nothing).holding(start),
            Intent::Line,
        ));
        self.layer_edited();
    }

    pub(super) fn run_line(&mut self, typed: &str) -> Result<()> {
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
            Typed::Help(text) => self.layers.push(Reader::layer(format!(":{typed}"), text)),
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
                    Request::Past(HistoryOp::HandOver(request)) if edits => self.fetch_handover(request),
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
}
