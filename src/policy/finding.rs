//! What the classifier found in an action, with all that a rule needs in order to match it.

use std::{borrow::Cow, path::PathBuf, sync::Arc};

use super::{places::Access, value::Value};
use crate::model::{Class, Concern, Destination, Discards, Effect, Need, Pattern, Push, Rule, Span};

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub concern: Concern,
    pub cause: Option<Cause>,
    pub target: Option<Target>,
    /// What is done to a target that is a path.
    pub(super) access: Option<Access>,
    /// What the command throws away without naming it, and the folder in which it runs.
    pub(super) discards: Option<(Discards, PathBuf)>,
    pub(super) spares_files: bool,
    /// No wildcard can allow it.
    pub guarded: bool,
    /// What runs cannot be told, so it may be something that a rule denies.
    pub opaque: bool,
    /// It matters only through other findings, like a variable through the command that gets it.
    pub incidental: bool,
    /// No rule is offered for it, since any would reach much further than it seems to.
    pub sweeping: bool,
    pub need: Option<Need>,
    pub(super) network: Network,
    /// What the broker would carry out for it.
    pub pushes: Vec<Push>,
}

/// What a finding's class owes to the network.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Network {
    #[default]
    Unused,
    /// It counts as a write only while no rule allows a service such as a database.
    Contained,
    /// It counts as a write only while this port of `localhost` is the session's own.
    Local(Destination),
    /// It only fetches from there, so a rule for that host allows it.
    Fetch(Destination),
    /// The destinations of the remote with which git transfers.
    Remote(Vec<Destination>),
}

/// The words of a command that give a finding.
#[derive(Clone, Debug)]
pub struct Cause {
    pub line: Arc<[Value]>,
    /// Where each wrapper begins, and last, where the program itself does.
    pub starts: Vec<usize>,
    /// The program and its subcommands.
    pub command: Vec<usize>,
    pub words: Vec<usize>,
    /// Options that mean much the same as one that was given.
    pub synonyms: Vec<String>,
    /// A further word could make it risky, without any one word being the reason.
    pub is_closed: bool,
    /// The word after which "always" leaves its rule open, even if it is risky.
    pub routine: Option<usize>,
}

/// What is touched. A path has its links resolved.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Read(PathBuf),
    Edit(PathBuf),
    Delete(PathBuf),
    Web(String),
    Net(Destination),
    Mcp(String),
    Tool(String),
}

impl Finding {
    pub fn new(class: Class, reason: impl Into<String>) -> Self {
        let concern = Concern { class, reason: reason.into(), span: None };
        Self {
            concern,
            cause: None,
            target: None,
            access: None,
            discards: None,
            spares_files: false,
            guarded: false,
            opaque: false,
            incidental: false,
            sweeping: false,
            need: None,
            network: Network::Unused,
            pushes: Vec::new(),
        }
    }

    pub fn risky(reason: impl Into<String>) -> Self {
        Self::new(Class::Risky, reason)
    }

    pub fn opaque(reason: impl Into<String>) -> Self {
        Self { opaque: true, ..Self::risky(reason) }
    }

    pub fn unclear(self) -> Self {
        Self { opaque: true, ..self }
    }

    pub fn guarded(self) -> Self {
        Self { guarded: true, ..self }
    }

    pub fn touching(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    pub fn at(mut self, span: Span) -> Self {
        self.concern.span = Some(span);
        self
    }
}

impl Assessment {
    pub fn of(finding: Finding) -> Self {
        Self { findings: vec![finding] }
    }

    /// The paths that it is known to change or delete, or hands to a program that may.
    pub(super) fn written(&self) -> impl Iterator<Item = &PathBuf> {
        self.findings.iter().filter_map(|finding| match &finding.target {
            Some(Target::Edit(path) | Target::Delete(path)) => Some(path),
            _ => None,
        })
    }

    /// The assessment under these rules. A finding that is only a write because it cannot reach the network
    /// becomes risky once they let it.
    pub fn under(&self, rules: &[&Rule], is_open: bool) -> Cow<'_, Self> {
        let allowed = || {
            rules.iter().filter_map(|rule| match &rule.pattern {
                Pattern::Net(host) if rule.effect == Effect::Allow => Some(host),
                _ => None,
            })
        };
        let mut judged = Cow::Borrowed(self);
        for (index, finding) in self.findings.iter().enumerate() {
            let reached = match &finding.network {
                Network::Contained | Network::Local(_) if is_open => Some("your network".to_owned()),
                Network::Contained => allowed().find(|host| host.is_service()).map(ToString::to_string),
                Network::Local(to) => allowed().find(|host| host.allows(to)).map(ToString::to_string),
                Network::Unused | Network::Fetch(_) | Network::Remote(_) => None,
            };
            if let Some(host) = reached {
                let Finding { concern, network, .. } = &mut judged.to_mut().findings[index];
                (concern.class, *network) = (Class::Risky, Network::Unused);
                concern.reason += &format!(", and can reach {host}, which you have allowed");
            }
        }
        judged
    }

    /// The first of the worst findings.
    pub fn worst(&self) -> Concern {
        let weight =
            |finding: &&Finding| (finding.concern.class, !finding.incidental || finding.cause.is_some());
        let worst = self.findings.iter().rev().max_by_key(weight);
        worst.map_or_else(
            || Finding::new(Class::Read, "changes nothing").concern,
            |finding| finding.concern.clone(),
        )
    }
}
