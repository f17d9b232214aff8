//! Words a waiting request for a chat.

use super::message_text::{defuse, pieces};
use crate::model::{Action, Approval, Choice, Question, Subject, chat::Channel, text};

/// The whole request, since nobody should allow what they have not seen. Each line of the agent's is marked
/// as a quote.
pub fn request(approval: &Approval) -> String {
    let whole = match &approval.subject {
        Subject::Action(Action::Edit { files }) => {
            files.iter().map(|file| format!("{}\n{}\n", file.path.display(), file.diff)).collect()
        }
        Subject::Action(_) | Subject::Mount(_) | Subject::Connection(_) => {
            format!("{} {}", approval.summary, approval.subject.arguments().unwrap_or_default())
        }
        Subject::Plan(plan) => plan.clone(),
        Subject::Questions(all) => {
            let line = |Choice { label, description }: &Choice| {
                format!("- {label}{}{description}\n", if description.is_empty() { "" } else { ": " })
            };
            let options = |asked: &Question| asked.options.iter().map(line).collect::<String>();
            all.iter().map(|asked| format!("{}\n{}", asked.wording(), options(asked))).collect()
        }
    };
    let quoted: String = whole.trim_end().split('\n').map(|line| format!("\n│ {line}")).collect();
    let why = approval
        .class
        .map(|class| format!("\n{class}: {}", text::one_line(&approval.reason, 300)))
        .unwrap_or_default();
    let notes = approval
        .needs
        .iter()
        .map(|need| format!("It {}.", need.text))
        .chain(approval.reach())
        .chain(approval.caution.clone());
    let notes: String = notes.map(|note| format!("\n{note}")).collect();
    defuse(&format!("{}: it {}{quoted}{why}{notes}", approval.id, approval.kind.wording()))
}

pub fn can_be_allowed(approval: &Approval, channel: Channel) -> bool {
    let is_whole = channel == Channel::Http || pieces(&request(approval), channel).len() <= channel.room().1;
    approval.sandboxed && is_whole && !matches!(approval.subject, Subject::Questions(_))
}

pub fn how_to_answer(approval: &Approval, channel: Channel) -> String {
    let (id, sigil) = (approval.id, channel.sigil());
    match &approval.subject {
        Subject::Questions(all) if approval.sandboxed => {
            let each = if all.len() > 1 { " with a line for each" } else { "" };
            format!("Reply {sigil}answer {id} TEXT{each}, or {sigil}deny {id}")
        }
        _ if can_be_allowed(approval, channel) => format!("Reply {sigil}approve {id}, or {sigil}deny {id}"),
        _ if approval.sandboxed => format!(
            "It is too long to show here, so only the cockpit can allow it. {sigil}deny {id} refuses it"
        ),
        _ => format!("It has no sandbox, so only the cockpit can allow it. {sigil}deny {id} refuses it"),
    }
}
