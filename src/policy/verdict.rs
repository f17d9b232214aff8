//! Weighs an action's findings against the session's mode and rules: deny, then ask, then allow.

use super::{
    ActionContext,
    finding::{Assessment, Finding},
    matching, suggest,
};
use crate::model::{ApprovalMode, Concern, Decider, Effect, Need, Pattern, Rule, text};

/// The mode, the rules and the sandbox against which a session's action is weighed.
pub struct SessionPolicy<'a> {
    pub mode: ApprovalMode,
    /// The session's rules, or else why they cannot be read.
    pub rules: Result<Vec<&'a Rule>, &'a str>,
    /// The ask and deny rules in the agent's own settings. They hold in every mode.
    pub prohibitions: &'a [Rule],
    pub context: &'a ActionContext,
    /// What the action wants that its sandbox keeps from it.
    pub needs: &'a [Need],
    /// No connection asks, even if its sandbox was built with a network of its own.
    pub is_open: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Allow(Decider),
    /// The worst concern comes first. `always` would let the action pass, and is empty if no rule could.
    Ask {
        concerns: Vec<Concern>,
        always: Vec<Pattern>,
    },
    /// Denied, with the message for the agent.
    Deny(Decider, String),
}

/// The most concerns that a card can mark.
const MOST_CONCERNS: usize = 8;

/// `summary` is the text to which the spans refer.
pub fn decide(assessment: &Assessment, summary: &str, session: &SessionPolicy) -> Verdict {
    let assessment = assessment.under(session.rules.as_deref().unwrap_or_default(), session.is_open);
    let (findings, SessionPolicy { mode, context, .. }) = (&assessment.findings, session);
    let rules = match &session.rules {
        Ok(rules) => rules,
        Err(mistake) => {
            let reason = format!("the rules cannot be read: {mistake}");
            return match mode {
                ApprovalMode::Unattended => Verdict::Deny(
                    Decider::Pilothouse,
                    format!("{reason}. Nothing can run until the user mends that; stop, and say so."),
                ),
                _ => Verdict::Ask {
                    concerns: vec![Concern { reason, span: None, ..assessment.worst() }],
                    always: Vec::new(),
                },
            };
        }
    };
    let having = |effect| rules.iter().copied().filter(move |rule: &&Rule| rule.effect == effect);
    let caught = |effect| {
        let ours = having(effect).filter(|_| effect == Effect::Deny || *mode != ApprovalMode::Trusting);
        ours.chain(session.prohibitions.iter().filter(|rule| rule.effect == effect)).find_map(|rule| {
            Some((rule, findings.iter().find(|finding| matching::catches(&rule.pattern, finding, context))?))
        })
    };
    if let Some((rule, _)) = caught(Effect::Deny) {
        let message = format!(
            "a standing rule forbids `{}`. Do not try to get the same result another way; go on without it, and say \
             what was left undone.",
            rule.pattern
        );
        return Verdict::Deny(Decider::Rule { rules: vec![rule.clone()] }, message);
    }
    let asking = caught(Effect::Ask);
    if *mode == ApprovalMode::Trusting && asking.is_none() {
        return match findings.iter().find(|finding| finding.opaque).zip(having(Effect::Deny).next()) {
            // The broker pushes for a rule, and never for a mode.
            None => {
                let pushes = findings.iter().filter(|finding| !finding.pushes.is_empty());
                let allowing =
                    |push| having(Effect::Allow).find(|rule| matching::allows(&rule.pattern, push, context));
                let rules: Option<Vec<_>> = pushes.map(|push| allowing(push).cloned()).collect();
                let rules = rules.filter(|rules| !rules.is_empty());
                Verdict::Allow(rules.map_or(Decider::Mode, |rules| Decider::Rule { rules }))
            }
            Some((finding, _)) => Verdict::Deny(
                Decider::Mode,
                format!(
                    "this {}, so it cannot be checked against the deny rules. Write it out plainly.",
                    finding.concern.reason
                ),
            ),
        };
    }
    if let Some((rule, finding)) = asking {
        let reason = format!("your rule asks about `{}`", rule.pattern);
        let concerns = vec![Concern { reason, ..finding.concern.clone() }];
        let worst = Some(assessment.worst()).filter(|worst| worst.class > mode.tolerates());
        return match ask(concerns.into_iter().chain(worst).collect(), Vec::new(), summary, *mode) {
            Verdict::Deny(_, message) => Verdict::Deny(Decider::Rule { rules: vec![rule.clone()] }, message),
            verdict => verdict,
        };
    }

    let (mut used, mut open) = (Vec::new(), Vec::<&Finding>::new());
    for finding in findings.iter().filter(|finding| finding.concern.class > mode.tolerates()) {
        match having(Effect::Allow).find(|rule| matching::allows(&rule.pattern, finding, context)) {
            Some(rule) if used.contains(rule) => {}
            Some(rule) => used.push(rule.clone()),
            None => open.push(finding),
        }
    }
    if open.iter().any(|finding| !finding.incidental) || !used.is_empty() {
        // A program's incidental findings stay while anything else is open, since they say best what it does.
        let is_settled = open.iter().all(|finding| finding.incidental);
        open.retain(|finding| !finding.incidental || !is_settled && finding.cause.is_some());
    }
    let Some(worst) = open.iter().map(|finding| finding.concern.class).max() else {
        return match session.needs.iter().find(|need| !need.brokered) {
            _ if used.is_empty() => Verdict::Allow(Decider::Mode),
            // It would fail inside, and only its card offers the way through.
            Some(need) if *mode != ApprovalMode::Unattended => {
                let reason = format!("your rule allows it, but it {}", need.text);
                Verdict::Ask { concerns: vec![Concern { reason, ..assessment.worst() }], always: Vec::new() }
            }
            _ => Verdict::Allow(Decider::Rule { rules: used }),
        };
    };
    let mut concerns = Vec::new();
    for finding in open.iter().filter(|finding| finding.concern.class == worst) {
        if concerns.len() < MOST_CONCERNS && !concerns.contains(&finding.concern) {
            concerns.push(finding.concern.clone());
        }
    }
    ask(concerns, suggest::patterns(&open, findings, context), summary, *mode)
}

fn ask(concerns: Vec<Concern>, always: Vec<Pattern>, summary: &str, mode: ApprovalMode) -> Verdict {
    if mode != ApprovalMode::Unattended {
        return Verdict::Ask { concerns, always };
    }
    let word = |concern: &Concern| match concern.span.clone().and_then(|span| summary.get(span)) {
        Some(part) => format!("`{}`: {}", text::one_line(part, 120), concern.reason),
        None => concern.reason.clone(),
    };
    let message = format!(
        "this session runs unattended, so nobody can approve it ({}). None of it was run. Reading, editing, building \
         and testing inside the workspace need no approval: go on without that part, and say at the end what is left \
         for the user to do.",
        concerns.iter().map(word).collect::<Vec<_>>().join("; ")
    );
    Verdict::Deny(Decider::Mode, message)
}
