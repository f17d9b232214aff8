//! Offers to adopt a conversation that runs outside Pilothouse.

use anyhow::Context as _;

use super::{Outcome, Prompt, tell};
use crate::{
    cockpit::{
        context::{Context, call},
        widgets::Field,
    },
    model::Offer,
    protocol::{HistoryOp, OutsideConversation, Reply, Request},
};

pub fn pick(cx: &mut Context) {
    call!(Request::Past(HistoryOp::Outside(cx.environment())), Reply::Outside(all) => all).then(cx, |cx, all| {
        if all.is_empty() {
            return cx.say("No conversation of Claude Code or Codex runs outside Pilothouse.");
        }
        let name = |one: &OutsideConversation| format!("{} {}", one.profile, &one.thread[one.thread.len() - 8..]);
        let offer = |one: &OutsideConversation| Offer::new(name(one), &format!("process {} in {}", one.pid, cx.path(&one.cwd)));
        let intro = "These run outside Pilothouse. The one that you pick becomes a session here once you have left it there.";
        Prompt::new("Adopt a conversation", intro, Field::choices(all.iter().map(offer))).ask(cx, move |cx, picked| {
            let one = all.iter().find(|one| name(one) == picked).context("Pick one with the arrows.")?;
            tell(cx, Request::Past(HistoryOp::Adopt { thread: one.thread.clone(), environment: cx.environment() }));
            cx.say(format!("It is adopted once process {} has ended.", one.pid));
            Ok(Outcome::Close)
        });
    });
}
