//! From a fresh ACP agent to an open session.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Acp, Purpose,
    choices::Choices,
    problem,
    wire::{Initialized, Opened},
};
use crate::{
    agent::{NotUnderstood, Output, Report, Understood, rpc::Refusal},
    config::DriverKind,
    model::{EventBody, OWN_SERVER, Problem, Reason},
};

const VERSION: u32 = 1;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Step {
    Initialize,
    Open,
}

impl Acp {
    pub(super) fn initialize(&mut self, out: &mut Output) {
        // No `fs` and no `terminal`: serving them would act in the daemon, on the agent's behalf.
        let params = json!({
            "protocolVersion": VERSION,
            "clientCapabilities": {"fs": {"readTextFile": false, "writeTextFile": false}, "terminal": false},
            "clientInfo": {"name": "pilothouse", "version": env!("CARGO_PKG_VERSION")},
        });
        self.peer.request("initialize", params, Purpose::Handshake(Step::Initialize), out);
    }

    pub(super) fn handshake(
        &mut self,
        step: Step,
        result: Result<Value, Refusal>,
        out: &mut Output,
    ) -> Understood {
        match result {
            Ok(result) => self.advance(step, result, out).inspect_err(|_| {
                let detail =
                    format!("{} gave a reply that is not ACP when it was started.", self.setup.spec.title);
                out.report(Report::Broken(Problem::new(Reason::Agent, detail)));
            })?,
            Err(refusal) => self.refused(&refusal, out),
        }
        Ok(())
    }

    fn advance(&mut self, step: Step, result: Value, out: &mut Output) -> Understood {
        match step {
            Step::Initialize => self.initialized(Initialized::deserialize(result)?, out),
            Step::Open => self.opened(Option::<Opened>::deserialize(result)?.unwrap_or_default(), out)?,
        }
        Ok(())
    }

    fn refused(&self, refusal: &Refusal, out: &mut Output) {
        let mut problem = problem(refusal, None);
        let lost_thread = self.setup.spec.acp.lost_thread.as_ref();
        let is_lost = lost_thread.is_some_and(|pattern| pattern.extract(&problem.detail).is_some());
        if is_lost && self.setup.thread.is_some() {
            problem.reason = Reason::ThreadLost;
        }
        out.report(Report::Broken(problem));
    }

    fn initialized(&mut self, said: Initialized, out: &mut Output) {
        let title = &self.setup.spec.title;
        if said.protocol_version != VERSION {
            let detail =
                format!("{title} speaks version {} of ACP, and Pilothouse {VERSION}.", said.protocol_version);
            return out.report(Report::Broken(Problem::new(Reason::Ungated, detail)));
        }
        out.check_version(&self.setup.spec, said.agent_info.and_then(|info| info.version).as_deref());
        self.capabilities = said.agent_capabilities;
        if !self.capabilities.load_session && self.setup.spec.driver != DriverKind::Generic {
            self.setup.thread = None;
            out.event(EventBody::warning(format!(
                "{title} cannot resume a conversation, so it forgets this one when it is stopped or ended for being idle."
            )));
        }
        let server =
            |(command, args)| json!({"name": OWN_SERVER, "command": command, "args": args, "env": []});
        let mut params = json!({"cwd": self.setup.cwd, "mcpServers": Vec::from_iter(self.setup.own_server.split_first().map(server))});
        let method = self.setup.thread.as_ref().map_or("session/new", |thread| {
            params["sessionId"] = json!(thread);
            "session/load"
        });
        self.peer.request(method, params, Purpose::Handshake(Step::Open), out);
    }

    fn opened(&mut self, mut opened: Opened, out: &mut Output) -> Understood {
        if !self.is_gated {
            let detail = format!("{} did not load the plugin that makes it ask.", self.setup.spec.title);
            out.report(Report::Broken(Problem::new(Reason::Ungated, detail)));
            return Ok(());
        }
        let session = opened.session_id.take().or(self.setup.thread.take()).ok_or(NotUnderstood)?;
        out.reports.extend(self.capabilities.load_session.then(|| Report::Thread(session.clone())));
        self.session = Some(session);
        (self.choices, self.catalog.models) = Choices::of(opened);
        if let Some(model) = &self.choices.default_model {
            out.report(Report::Catalog(self.catalog.clone()));
            out.report(Report::Model(model.clone()));
        }
        let wanted = std::mem::take(&mut self.setup.tuning);
        self.tune(wanted, out);
        Ok(())
    }
}
