//! A person's answer to a request, with the mount, the grant or the rule that may go with it.

use anyhow::{Result, ensure};

use super::{
    gate,
    inbox::{Approvals, Asked, Asker},
    review, rules,
};
use crate::{
    daemon::{
        context::{Context, Handled, Job, Renewal, Wait},
        sessions,
        sessions::mounts,
    },
    model::{Actor, Answer, Approval, ApprovalId, Decider, Effect, EventBody, Pattern, Reach, Rule, text},
    policy::Verdict,
    protocol::{Topic, Update},
};

pub fn answer(cx: &mut Context, id: ApprovalId, answer: &Answer, decider: Decider) -> Result<Handled> {
    let Asked { approval, asker, .. } = cx.area::<Approvals>().get(id)?;
    let session = approval.session;
    match (asker, answer) {
        // A job may be carrying out the same answer already.
        (Asker::Review(_), _) if cx.is_held(session) => Ok(Handled::Wait(Wait::Job(session))),
        (Asker::Review(held), Answer::Allow | Answer::Deny { .. }) => {
            review::conclude(cx, approval, held.clone(), answer.clone(), decider)
        }
        (_, Answer::Mount { .. }) | (Asker::Mount, Answer::Allow) => {
            let paths = Vec::from_iter(approval.mounts().cloned());
            ensure!(!paths.is_empty(), "{id} names no path that the sandbox could show");
            mounts::mount(
                cx,
                session,
                paths,
                *answer == Answer::Mount { for_good: true },
                move |shown, cx| Ok(format!("{}. {shown}", answer_as(cx, decider, id, &Answer::Allow)?)),
            )
        }
        (_, Answer::Grant) => grant(cx, approval),
        _ => answer_as(cx, decider, id, answer).map(Handled::done),
    }
}

fn grant(cx: &Context, approval: &Approval) -> Result<Handled> {
    let (id, session) = (approval.id, approval.session);
    let grants = Vec::from_iter(approval.grants().map(|offer| offer.name.clone()));
    ensure!(!grants.is_empty(), "no grant would help {id}; it can be run outside once");
    let profile = cx.sessions.get(session)?.profile.clone();
    let settings = cx.server.settings.clone();
    let granted = format!(
        "The profile {profile} has the grant {} from each session's next task on",
        grants.join(" and ")
    );
    let save = move || settings.add_to_profile(&profile, "grants", &grants).map(|()| profile);
    Ok(Handled::Job(Job::new(Vec::new(), save, move |profile, cx| {
        sessions::renew_profile(cx, &profile?, Renewal::Required);
        cx.record(session, Actor::Operator, EventBody::info(format!("{granted}.")));
        cx.journal.push(Topic::Board, Update::ProfilesChanged);
        Ok(Handled::done(format!("{}. {granted}", answer_as(cx, Decider::Operator, id, &Answer::Grant)?)))
    })))
}

/// Gives one answer to a request and to those like it. With `seen`, only to those that the operator has been shown.
pub fn answer_alike(
    cx: &mut Context,
    id: ApprovalId,
    seen: Option<&[ApprovalId]>,
    given: &Answer,
) -> Result<Handled> {
    ensure!(
        matches!(given, Answer::Allow | Answer::Deny { .. }),
        "several requests can only be allowed or denied"
    );
    let inbox = cx.area::<Approvals>();
    let first = &inbox.get(id)?.approval;
    let is_meant =
        |other: &&Approval| first.is_like(other) && seen.is_none_or(|seen| seen.contains(&other.id));
    let all = Vec::from_iter(inbox.iter().filter(is_meant).map(|other| other.id));
    if all.len() < 2 {
        return answer(cx, id, given, Decider::Operator);
    }
    for id in &all {
        answer_as(cx, Decider::Operator, *id, given)?;
    }
    let ids = Vec::from_iter(all.iter().map(ApprovalId::to_string));
    Ok(Handled::done(format!("{}: {}", text::some_of(&ids), given.resolution())))
}

/// Settles a request, and gives the sentence that confirms the answer.
pub fn answer_as(cx: &mut Context, decider: Decider, id: ApprovalId, answer: &Answer) -> Result<String> {
    let asked = cx.with(|inbox: &mut Approvals, _| inbox.take(id, answer))?;
    let sentence =
        format!("{id} of {}: {}", cx.sessions.get(asked.origin.session)?.name, answer.resolution());
    gate::settle(cx, asked, answer.clone(), decider).map(|()| sentence)
}

/// Without `patterns`, saves those that the approval offers.
pub fn allow_always(cx: &mut Context, id: ApprovalId, patterns: &[Pattern], reach: Reach) -> Result<Handled> {
    let Asked { approval, assessed, asker, .. } = cx.area::<Approvals>().get(id)?;
    let is_weighed = assessed.is_some() || *asker == Asker::Network;
    if !is_weighed && cx.is_held(approval.session) {
        return Ok(Handled::Wait(Wait::Job(approval.session)));
    }
    ensure!(is_weighed, "{id} is a {}, which no rule answers", approval.kind);
    let patterns = if patterns.is_empty() { &approval.always } else { patterns };
    ensure!(!patterns.is_empty(), "no rule can allow {id}: {}. It can be allowed once", approval.reason);
    let scope = reach.from(cx.sessions.get(approval.session)?);
    let rule =
        |pattern: &Pattern| Rule { effect: Effect::Allow, pattern: pattern.clone(), scope: scope.clone() };
    let added: Vec<_> = patterns.iter().map(rule).collect();
    let saved = Vec::from_iter(added.iter().map(|rule| format!("`{}`", rule.pattern))).join(" and ");
    Ok(rules::change(cx, added, Vec::new(), move |cx| {
        // The new rule may have settled it already, if another step of the loop came in between.
        let Ok(asked) = cx.area::<Approvals>().get(id) else {
            return Ok(format!("{id} no longer waits. Saved {saved} {scope}"));
        };
        let would_pass = matches!(gate::weigh(cx, asked)?, Verdict::Allow(_));
        let gap = if would_pass { "" } else { ", which does not cover all of this, so it will ask again" };
        Ok(format!("{}. Saved {saved} {scope}{gap}", answer_as(cx, Decider::Operator, id, &Answer::Allow)?))
    }))
}
