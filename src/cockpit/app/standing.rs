//! Modes, rules and the audit log: what their keys do, and what their views need fetched.

use strum::VariantArray;

use super::{App, View, replies::Purpose};
use crate::{
    cockpit::{
        audit::Row,
        field::{Field, Shape, Source},
        layer::{Confirm, Dialog, Intent, Reader},
    },
    command::report,
    config::keys::Command,
    model::{ApprovalMode, Effect, Offer, Session, text},
    protocol::{Listing, NewRule, Offered, PolicyOp, Request},
};

impl App {
    pub(super) fn fetch_standing(&mut self) {
        match self.view {
            View::Log
                if let Some(after) = self.log.wanted_page()
                    && !self.awaits(|purpose| matches!(purpose, Purpose::Log(_))) =>
            {
                self.ask(Request::List { listing: Listing::LatestDecisions, after }, Purpose::Log(after));
            }
            // The inbox offers the agents' own rules too.
            View::Rules | View::Approvals if !self.rules.is_fresh => {
                self.rules.is_fresh = true;
                let cwd = self.cwd().to_owned();
                self.ask(
                    Request::Policy(PolicyOp::List { cwd, environment: self.host.login.environment.clone() }),
                    Purpose::Rules,
                );
            }
            _ => {}
        }
    }

    pub(super) fn open_modes(&mut self, session: &Session) {
        let possible = ApprovalMode::VARIANTS.iter().filter(|mode| mode.check(session.sandbox).is_ok());
        let offer = |mode: &ApprovalMode| {
            let mark = if *mode == session.approvals { "as now: " } else { "" };
            Offer::new(mode.to_string(), &format!("{mark}{}", mode.description()))
        };
        let offers = possible.map(offer).collect();
        let caution = if session.sandbox.contains() {
            ""
        } else {
            " It has no sandbox: a write runs the project's code with all your rights."
        };
        self.layers.push(Dialog::layer(
            format!("Approvals of {}", session.name),
            format!("It is in {} mode.{caution}", session.approvals),
            Field::new(Shape::OneLine, Source::Choices(offers)).starting_on(&session.approvals.to_string()),
            Intent::Mode(session.id),
        ));
    }

    pub(super) fn on_decision(&mut self) {
        if let Some(decision) = self.log.selected() {
            self.layers.push(Reader::verbatim("Decision", report::decision(decision)));
        }
    }

    pub(super) fn on_rule(&mut self, command: Command) {
        let confirm = |title: String, text: String, does, op| {
            Confirm::layer(title, text, (does, Request::Policy(op)), "leave it")
        };
        let offered = self.rules.offered();
        match (command, self.rules.selected()) {
            (Command::AddRule, _) => self.open_line(
                "policy add ",
                "Such as `policy add allow 'cargo test *'`; with `--global`, in every project.",
            ),
            (Command::RemoveRule, Some(Row::Saved(rule))) => {
                let NewRule { effect, pattern, scope } = rule.clone().into();
                let op = PolicyOp::Remove { pattern, effect: Some(effect), scope: Some(scope) };
                self.layers.push(confirm("Remove this rule?".into(), rule.to_string(), "remove", op));
            }
            (Command::Import, Some(Row::Offered(chosen))) => {
                // Without them, it would reach further than it did.
                let limits = |offer: &Offered| {
                    chosen.rule.effect == Effect::Allow
                        && offer.rule.effect != Effect::Allow
                        && offer.source == chosen.source
                };
                let rules = offered.iter().filter(|offer| *offer == chosen || limits(offer));
                self.tell(Request::Policy(PolicyOp::Add(
                    rules.map(|offer| offer.rule.clone().into()).collect(),
                )));
            }
            (Command::ImportAll, _) if offered.is_empty() => {
                self.say("Your agents' own settings have no rule that is not here already.")
            }
            (Command::ImportAll, _) => {
                let title = format!("Import {}?", text::plural(offered.len(), "rule"));
                let op = PolicyOp::Add(offered.iter().map(|offer| offer.rule.clone().into()).collect());
                let skipped = self.rules.book.iter().flatten().flat_map(|book| &book.own.skipped).count();
                let left = if skipped == 0 {
                    String::new()
                } else {
                    format!(" {skipped} more cannot be carried over; `:policy import` says which.")
                };
                let text =
                    format!("They then hold for every agent. The agents' own files stay as they are.{left}");
                self.layers.push(confirm(title, text, "import", op));
            }
            _ => {}
        }
    }
}
