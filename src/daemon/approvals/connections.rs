//! Weighs connections against the policy, logs the decisions, and raises cards. One card serves all that wait
//! for one place.

use anyhow::Result;

use super::{
    gate,
    inbox::{self, Approvals, Asked, Asker},
};
use crate::{
    daemon::context::Context,
    model::{
        Answer, Approval, ApprovalMode, Concern, Connection, Decider, Destination, NetworkMode, Pattern,
        Session, SessionId, Subject, text,
    },
    policy::{self, ActionContext, SessionPolicy, Verdict, secrets},
};

const PROGRAM_WIDTH: usize = 300;
const ONLY_PROVIDER: &str = "this session's network is `none`, so it reaches only your model. Go on without the network, \
    and say what was left undone.";
const UNATTENDED: &str = "this session runs unattended, and no rule allows that host. Go on without it, and say at the end \
    which host the user would have to allow.";

pub fn weigh(cx: &Context, session: &Session, connection: &Connection) -> Verdict {
    match session.network {
        NetworkMode::None => return Verdict::Deny(Decider::Pilothouse, ONLY_PROVIDER.to_owned()),
        // The session's sandbox was built before its network was opened, and so still asks.
        NetworkMode::Open => return Verdict::Allow(Decider::Pilothouse),
        NetworkMode::Ask => {}
    }
    let standing = SessionPolicy {
        mode: session.approvals,
        rules: cx.settings.rules.of(session),
        prohibitions: &[],
        context: &ActionContext::default(),
        needs: &[],
        is_open: false,
    };
    match policy::decide(&policy::assess_connection(connection), "", &standing) {
        Verdict::Deny(Decider::Mode, _) if session.approvals == ApprovalMode::Unattended => {
            Verdict::Deny(Decider::Mode, UNATTENDED.to_owned())
        }
        verdict => verdict,
    }
}

fn request(cx: &Context, id: SessionId, mut connection: Connection) -> Result<Asked> {
    // The agent's own words are stored anyway, but a program's arguments may come from a secret file.
    connection.program =
        connection.program.map(|line| text::one_line(&secrets::redact(&line), PROGRAM_WIDTH));
    let Concern { class, reason, .. } = policy::assess_connection(&connection).worst();
    let asked = gate::request(cx, id, Asker::Network, Subject::Connection(connection), None)?;
    Ok(Asked { approval: Approval { class: Some(class), reason, ..asked.approval }, ..asked })
}

/// Writes a decision that no person has made to the audit log.
pub fn record(
    cx: &mut Context,
    id: SessionId,
    connection: Connection,
    answer: &Answer,
    decider: Decider,
) -> Result<()> {
    let Asked { approval, origin, .. } = request(cx, id, connection)?;
    inbox::record(approval, origin, Some(answer), decider, cx.sessions.get(id)?, &mut cx.journal);
    Ok(())
}

pub fn ask(
    cx: &mut Context,
    id: SessionId,
    connection: Connection,
    (concerns, always): (Vec<Concern>, Vec<Pattern>),
    caution: Option<String>,
) -> Result<()> {
    let mut asked = request(cx, id, connection)?;
    asked.approval.explain(concerns, always);
    asked.approval.caution = caution;
    cx.with(|inbox, cx| gate::raise(inbox, cx, asked));
    Ok(())
}

fn destination_of(approval: &Approval) -> Option<&Destination> {
    if let Subject::Connection(connection) = &approval.subject { Some(&connection.destination) } else { None }
}

/// The places for which the session has a card.
pub fn asked(cx: &Context, id: SessionId) -> impl Iterator<Item = &Destination> {
    cx.area::<Approvals>().iter().filter(move |approval| approval.session == id).filter_map(destination_of)
}

/// Takes the session's cards away, but for those of these places.
pub fn withdraw(cx: &mut Context, id: SessionId, kept: &[&Destination]) -> Result<()> {
    let is_over = |asked: &Asked| destination_of(&asked.approval).is_some_and(|place| !kept.contains(&place));
    let session = cx.sessions.get(id)?.clone();
    cx.with(|inbox: &mut Approvals, cx| inbox.withdraw(&session, is_over, &mut cx.journal));
    Ok(())
}
