//! Holds requests against the modes and the rules, and passes each decision on.

use anyhow::Result;
use jiff::Timestamp;

use super::{
    connections, inbox,
    inbox::{Approvals, Asked, Asker},
};
use crate::{
    agent::{AskId, Order},
    daemon::{
        context::{Context, Notification},
        runner::{assess::Assessed, machine::Input},
        settings::RuleSet,
        tasks,
    },
    model::{
        Action, AlertKind, Answer, Approval, ApprovalId, CallId, Decider, Effect, Need, NetworkMode, Session,
        SessionId, Subject, limits, text,
    },
    policy,
    policy::{Classifier, SessionPolicy, Verdict},
};

pub(super) fn request(
    cx: &Context,
    id: SessionId,
    asker: Asker,
    subject: Subject,
    assessed: Option<Assessed>,
) -> Result<Asked> {
    let (origin, session) = (cx.runs.origin(id), cx.sessions.get(id)?);
    let said =
        cx.runs.get(id).filter(|_| matches!(asker, Asker::Agent(_))).and_then(|run| run.last_said.clone());
    let rules = cx.settings.rules.of(session).unwrap_or_default();
    let worst = assessed
        .as_ref()
        .map(|assessed| assessed.assessment.under(&rules, session.network() == NetworkMode::Open).worst());
    let reason = match (&subject, &worst) {
        (_, Some(worst)) => worst.reason.clone(),
        (Subject::Plan(_), _) => "leaves plan mode to carry this out".to_owned(),
        _ => "needs your answer".to_owned(),
    };
    let cwd = match &subject {
        Subject::Action(Action::Command { cwd: Some(cwd), .. }) => session.cwd.join(cwd),
        _ => session.cwd.clone(),
    };
    // Nobody has looked at a command that the mode lets pass, so such a command opens no host.
    let is_weighed = |class| class > session.approvals.tolerates() && session.network() == NetworkMode::Ask;
    let mut hosts = Vec::new();
    for (_, host) in
        assessed.iter().flat_map(|assessed| &assessed.hosts).filter(|(class, _)| is_weighed(*class))
    {
        if !hosts.contains(host) {
            hosts.push(host.clone());
        }
    }
    let approval = Approval {
        id: ApprovalId::default(),
        session: id,
        task: origin.task,
        call: None,
        at: Timestamp::now(),
        kind: subject.kind(),
        summary: subject.summary(&session.workspace),
        class: worst.map(|worst| worst.class),
        reason,
        concerns: Vec::new(),
        always: Vec::new(),
        cwd,
        sandboxed: session.sandbox.contains(),
        needs: assessed.as_ref().map(|assessed| assessed.needs.clone()).unwrap_or_default(),
        hosts,
        caution: assessed.as_ref().and_then(|assessed| assessed.caution.clone()),
        said,
        subject,
    };
    Ok(Asked { approval, origin, asker, assessed })
}

/// Why a deny rule forbids a command that a hook reports, if one does. All else is decided when the agent
/// asks, or by a rule of the agent's own.
pub fn veto(
    cx: &mut Context,
    id: SessionId,
    call: u64,
    action: Action,
    assessed: Assessed,
) -> Option<String> {
    if let Some(Err(earlier)) = cx.runs.get(id).and_then(|run| run.answered.get(&call)) {
        return Some(earlier.clone());
    }
    let asked = request(cx, id, Asker::Hook, Subject::Action(action), Some(assessed)).ok()?;
    let Ok(Verdict::Deny(decider, message)) = weigh(cx, &asked) else { return None };
    if !matches!(&decider, Decider::Rule { rules } if rules.iter().all(|rule| rule.effect == Effect::Deny)) {
        return None;
    }
    settle(cx, asked, Answer::Deny { message: Some(message.clone()) }, decider).ok();
    if let Some(run) = cx.runs.get_mut(id) {
        run.answered.insert(call, Err(message.clone()));
    }
    Some(message)
}

pub(super) fn admit(
    inbox: &mut Approvals,
    cx: &mut Context,
    id: SessionId,
    ask: &AskId,
    call: Option<CallId>,
    subject: Subject,
) -> Result<()> {
    let assessed = cx.runs.get_mut(id).and_then(|run| run.assessed.remove(ask));
    let mut asked = request(cx, id, Asker::Agent(ask.clone()), subject, assessed)?;
    asked.approval.call = call;
    if serde_json::to_string(&asked.approval.subject).is_ok_and(|whole| whole.len() > limits::RECORD) {
        asked.approval.reason = format!("nothing over {} MiB can be reviewed", limits::RECORD / limits::MIB);
        let message = Some(format!("{}. Split it up.", asked.approval.reason));
        return settle(cx, asked, Answer::Deny { message }, Decider::Pilothouse);
    }
    match weigh(cx, &asked)? {
        Verdict::Allow(decider) => settle(cx, asked, Answer::Allow, decider),
        Verdict::Deny(decider, message) => {
            settle(cx, asked, Answer::Deny { message: Some(message) }, decider)
        }
        Verdict::Ask { concerns, always } => {
            asked.approval.explain(concerns, always);
            raise(inbox, cx, asked);
            cx.runs.order(id, Order::Deferred(ask.clone()), &mut cx.journal);
            Ok(())
        }
    }
}

/// Puts a request before the operator. Of those that one agent waits for, only the first raises an alert.
pub(super) fn raise(inbox: &mut Approvals, cx: &mut Context, asked: Asked) {
    let Approval { session, kind, ref summary, .. } = asked.approval;
    let news =
        format!("{} {}", kind.wording(), text::one_line(&cx.journal.masker().masked(summary.clone()), 120));
    let is_news = !matches!(asked.asker, Asker::Agent(_)) || inbox.blocking(session).is_none();
    inbox.raise(asked, &mut cx.journal);
    if is_news {
        cx.alert(session, AlertKind::Waiting, news);
    }
}

/// The mode, rules and surroundings against which the policy weighs an action of this session.
pub fn session_policy<'a>(
    session: &'a Session,
    rules: &'a RuleSet,
    classifier: &'a Classifier,
    needs: &'a [Need],
) -> SessionPolicy<'a> {
    SessionPolicy {
        mode: session.approvals,
        rules: rules.of(session),
        prohibitions: &classifier.prohibitions,
        context: &classifier.context,
        needs,
        is_open: session.network() == NetworkMode::Open,
    }
}

pub(super) fn weigh(cx: &Context, asked: &Asked) -> Result<Verdict> {
    let session = cx.sessions.get(asked.origin.session)?;
    if let Subject::Connection(connection) = &asked.approval.subject {
        return Ok(connections::weigh(cx, session, connection));
    }
    let Some(assessed) = &asked.assessed else {
        return Ok(Verdict::Ask { concerns: asked.approval.concerns.clone(), always: Vec::new() });
    };
    let session_policy = session_policy(session, &cx.settings.rules, &assessed.classifier, &assessed.needs);
    Ok(policy::decide(&assessed.assessment, &asked.approval.summary, &session_policy))
}

pub(super) fn settle(cx: &mut Context, asked: Asked, answer: Answer, decider: Decider) -> Result<()> {
    let Asked { approval, origin, asker, assessed } = asked;
    let pushes = Vec::from_iter(
        assessed.iter().flat_map(|all| &all.assessment.findings).flat_map(|one| one.pushes.clone()),
    );
    // Nobody has looked at a push that only the mode allows, so it does not get the user's login.
    let may_push = answer == Answer::Allow
        && decider != Decider::Mode
        && cx.sessions.get(origin.session)?.network() != NetworkMode::None;
    if may_push && !pushes.is_empty() {
        cx.runs.order(origin.session, Order::AllowPushes(approval.call.clone(), pushes), &mut cx.journal);
    }
    let replies =
        if asker == Asker::Questions { replies_as_prompt(&approval.subject, &answer) } else { None };
    match (&approval.subject, cx.runs.get_mut(origin.session)) {
        (Subject::Connection(connection), _) => {
            let destination = connection.destination.clone();
            let answer = answer.clone();
            let decider = decider.clone();
            cx.notify(Notification::ConnectionAnswered {
                session: origin.session,
                destination,
                answer,
                decider,
            });
        }
        (_, Some(run)) if answer == Answer::Allow => {
            run.hosts.extend(approval.hosts.iter().map(|host| (approval.call.clone(), host.clone())));
        }
        _ => {}
    }
    inbox::record(
        approval,
        origin,
        Some(&answer),
        decider,
        cx.sessions.get(origin.session)?,
        &mut cx.journal,
    );
    if let Some(text) = replies {
        tasks::steer(cx, origin.session, text.as_str().into());
    }
    if let Asker::Agent(ask) = asker {
        cx.step(origin.session, Input::Answered(ask, answer));
    }
    Ok(())
}

/// The prompt that brings an answer to an agent that has asked without waiting.
fn replies_as_prompt(asked: &Subject, answer: &Answer) -> Option<String> {
    Some(match (asked, answer) {
        (Subject::Questions(questions), Answer::Replies(replies)) => {
            let pairs =
                questions.iter().zip(replies).map(|(asked, reply)| format!("{}\n{reply}", asked.question));
            format!("My answer to what you asked:\n\n{}", Vec::from_iter(pairs).join("\n\n"))
        }
        (_, Answer::Deny { message: Some(message) }) => format!("About what you asked: {message}"),
        _ => return None,
    })
}

/// Takes the requests of an agent that has outlived a daemon. A rule may have changed meanwhile.
pub fn resume(cx: &mut Context, id: SessionId, asks: Vec<(AskId, Assessed)>) -> Result<()> {
    cx.with(|inbox: &mut Approvals, cx| {
        let waiting =
            asks.into_iter().filter_map(|(ask, assessed)| inbox.assess(id, ask, assessed)).collect();
        reconsider(inbox, cx, waiting)
    })
}

/// Holds requests that wait against the modes and rules as they are now.
pub(super) fn reconsider(inbox: &mut Approvals, cx: &mut Context, waiting: Vec<ApprovalId>) -> Result<()> {
    let mut settled = 0;
    for id in waiting {
        let (answer, decider) = match weigh(cx, inbox.get(id)?)? {
            Verdict::Allow(decider) => (Answer::Allow, decider),
            Verdict::Deny(decider, message) => (Answer::Deny { message: Some(message) }, decider),
            Verdict::Ask { concerns, always } => {
                inbox.change(id, &mut cx.journal, |approval| approval.explain(concerns, always));
                continue;
            }
        };
        if let Ok(asked) = inbox.take(id, &answer) {
            settle(cx, asked, answer, decider)?;
            settled += 1;
        }
    }
    if settled > 0 {
        cx.remarks += &format!(". That settled {}", text::plural(settled, "waiting request"));
    }
    Ok(())
}
