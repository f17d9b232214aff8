//! Tells what an action wants that its sandbox keeps from it.

use std::collections::BTreeMap;

use super::{
    Assessment, Classifier, Finding,
    finding::Target,
    places::{Zone, is_stream},
};
use crate::{
    config::{knowledge::Entry, sandbox::SandboxDefaults},
    model::{Class, GrantOffer, MountPlan, Need, Sight},
};

/// As many as a card has room for.
const MOST_NEEDS: usize = 3;

pub struct Confinement {
    plan: MountPlan,
    /// By the names that `registry/commands` uses.
    lacking: BTreeMap<String, Need>,
    has_ssh_remote: bool,
}

impl Confinement {
    pub fn new(
        plan: MountPlan,
        defaults: &SandboxDefaults,
        granted: &[String],
        has_ssh_remote: bool,
    ) -> Self {
        let need =
            |what, grant| Need { text: format!("needs {what}, which the sandbox keeps from it"), grant };
        let grants =
            defaults.grants.iter().filter(|(name, _)| !granted.contains(name)).map(|(name, grant)| {
                (
                    name.clone(),
                    need(
                        &grant.what,
                        Some(GrantOffer { name: name.clone(), warning: grant.warning.clone() }),
                    ),
                )
            });
        let others = defaults
            .ungranted
            .iter()
            .filter(|(name, _)| !granted.contains(name))
            .map(|(name, what)| (name.clone(), need(what, None)));
        Self { plan, lacking: grants.chain(others).collect(), has_ssh_remote }
    }
}

impl Classifier {
    /// `entries` are those of a subcommand and of its program. What a grant would give always
    /// asks, since no rule can make it work.
    pub(super) fn lack(&self, entries: [&Entry; 2], class: Class) -> Option<Finding> {
        let Confinement { lacking, has_ssh_remote, .. } = self.confinement.as_ref()?;
        let name = entries.iter().find_map(|entry| {
            entry.needs_over_ssh.as_ref().filter(|_| *has_ssh_remote).or(entry.needs.as_ref())
        })?;
        let need = lacking.get(name).filter(|need| need.grant.is_some() || class == Class::Risky)?;
        let class = if need.grant.is_some() { Class::Risky } else { Class::Read };
        Some(Finding { need: Some(need.clone()), ..Finding::new(class, &need.text) })
    }

    pub fn needs(&self, assessment: &Assessment) -> Vec<Need> {
        let mut needs = Vec::new();
        for need in assessment
            .findings
            .iter()
            .filter_map(|finding| finding.need.clone().or_else(|| self.out_of_reach(finding)))
        {
            if needs.len() < MOST_NEEDS && !needs.contains(&need) {
                needs.push(need);
            }
        }
        needs
    }

    fn out_of_reach(&self, finding: &Finding) -> Option<Need> {
        let (path, writes) = match finding.target.as_ref().filter(|_| finding.concern.class > Class::Read)? {
            Target::Read(path) => (path, false),
            Target::Edit(path) | Target::Delete(path) => (path, true),
            Target::Web(_) | Target::Mcp(_) | Target::Tool(_) => return None,
        };
        let plan = &self.confinement.as_ref()?.plan;
        let how = match plan.sight(path) {
            // The profile's home has its own, such as the copy of a login.
            _ if !writes && plan.source(path).is_some_and(|source| source.exists()) => return None,
            _ if self.zone(path) == Zone::Scratch || is_stream(path) => return None,
            Sight::Hidden => "hides",
            Sight::ReadOnly if writes => "keeps read-only",
            Sight::ReadOnly | Sight::Writable => return None,
        };
        Some(Need { text: format!("needs {}, which the sandbox {how}", self.short(path)), grant: None })
    }
}
