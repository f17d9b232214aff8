//! Decides what follows from a forge's report on a pull request.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    forge::{Check, Report},
    model::{Checks, MergeMethod, PullRequest, PullRequestState, Review, limits, text},
};

/// A report, with what was fetched for it.
#[derive(Clone, Default, PartialEq)]
pub struct Findings {
    pub report: Report,
    /// The log of each failed check that has one, by the check's name.
    pub logs: HashMap<String, String>,
    /// The conflicting files as git finds them, and not as the forge says.
    pub conflicts: Vec<String>,
    /// Tells the agent how to merge the base into its checkout.
    pub merge_commands: String,
}

pub struct Situation {
    /// Its agent has nothing else to do, and all that the session holds is pushed.
    pub is_free: bool,
    pub rounds: u32,
    /// A head is merged once it has been green for so long, since checks appear one by one.
    pub settling: SignedDuration,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Wait,
    /// Feedback that goes to the agent.
    Send(String),
    /// There is feedback, but the rounds are used up, so it is left to the operator.
    GiveUp,
    /// Its checks have passed, and the merge is the operator's.
    Green,
    Merge(MergeMethod),
    Ended,
}

/// Something that goes to the agent once.
struct Feedback {
    key: String,
    is_comment: bool,
    text: String,
}

pub fn check_key(head: &str, check: &Check) -> String {
    format!("check {head} {}", check.name)
}

fn feedback(Findings { report, logs, conflicts, merge_commands }: &Findings) -> Vec<Feedback> {
    let head = &report.head;
    let block =
        |heading: &str, body: &str| text::quoted(&format!("{}\n{body}", text::one_line(heading, 300)));
    let failed = report.checks.iter().filter(|check| check.state == Checks::Failed).map(|check| {
        let mut summary = check.summary.clone();
        text::clip(&mut summary, limits::FEEDBACK / 4);
        let log = logs.get(&check.name).map(|log| text::settled_output(text::end_of(log, limits::FEEDBACK)));
        let body = Vec::from_iter([summary].into_iter().chain(log)).join("\n\n");
        Feedback {
            key: check_key(head, check),
            is_comment: false,
            text: format!("This check has failed:\n{}", block(&check.name, &body)),
        }
    });
    let conflict = (!conflicts.is_empty()).then(|| Feedback {
        key: format!("conflict {head}"),
        is_comment: false,
        text: format!(
            "It conflicts with its base in these files:\n{}\nCommit what you have, run {merge_commands}, and resolve the conflicts so that both sides keep their intent.",
            text::quoted(&text::some_of(conflicts))
        ),
    });
    let comments = report.comments.iter().map(|comment| {
        let (mut body, author) = (comment.body.clone(), text::one_line(&comment.author, 80));
        text::clip(&mut body, limits::FEEDBACK);
        let quoted = comment.place.as_ref().map_or_else(|| text::quoted(&body), |place| block(place, &body));
        Feedback {
            key: format!("comment {}", comment.id),
            is_comment: true,
            text: format!("{author}, who has write access, comments:\n{quoted}"),
        }
    });
    conflict.into_iter().chain(failed).chain(comments).collect()
}

/// Brings `own` up to date, and marks what is to be sent as sent.
pub fn decide(own: &mut PullRequest, findings: &Findings, situation: &Situation) -> Next {
    let (report, now) = (&findings.report, situation.now);
    if report.state != PullRequestState::Open {
        (own.state, own.problem) = (report.state, None);
        return Next::Ended;
    } else if own.replaced.as_ref() == Some(&report.head) {
        return Next::Wait;
    }
    // After a merge was refused, its cause stays until the next try.
    own.problem.take_if(|_| own.green_since.is_none_or(|since| since <= now));
    if own.head != report.head {
        (own.head, own.green_since) = (report.head.clone(), None);
    }
    let failing = report
        .checks
        .iter()
        .filter(|check| check.state == Checks::Failed)
        .map(|check| text::one_line(&check.name, 80));
    own.failing = failing.take(limits::CHANGE_EVENTS).collect();
    own.checks = report.checks.iter().map(|check| check.state).max();
    (own.base, own.review, own.replaced) = (Some(report.base.clone()), report.review, None);
    own.unresolved = report.comments.iter().filter(|comment| comment.place.is_some()).count();
    own.conflicts = findings.conflicts.iter().take(limits::CHANGE_EVENTS).cloned().collect();

    let mut new = feedback(findings);
    new.retain(|one| !own.sent.contains(&one.key));
    let is_green =
        own.checks == Some(Checks::Passed) && new.is_empty() && own.conflicts.is_empty() && situation.is_free;
    own.green_since = is_green.then(|| own.green_since.unwrap_or(now));
    own.is_given_up &= !new.is_empty();
    if !new.is_empty() {
        return match situation.is_free {
            true if own.rounds < situation.rounds => Next::Send(take_round(own, new)),
            true if !std::mem::replace(&mut own.is_given_up, true) => Next::GiveUp,
            _ => Next::Wait,
        };
    } else if own.green_since.is_none_or(|since| now.duration_since(since) < situation.settling) {
        return Next::Wait;
    }
    let is_ours = report.head == own.pushed;
    let is_agreed = own.review != Some(Review::ChangesRequested) && own.unresolved == 0 && !report.is_cut;
    match own.merge_when_green.filter(|_| is_ours && is_agreed && !report.is_draft) {
        Some(method) if report.is_mergeable == Some(true) => Next::Merge(method),
        None if own.sent.insert(format!("green {}", report.head)) => Next::Green,
        _ => Next::Wait,
    }
}

/// Gives as much of `new` as fits into one task. The rest waits for the next.
fn take_round(own: &mut PullRequest, new: Vec<Feedback>) -> String {
    let mut texts = Vec::<String>::new();
    for Feedback { key, is_comment, text } in new {
        if texts.iter().map(String::len).sum::<usize>() + text.len() > limits::TICKET && !texts.is_empty() {
            break;
        }
        own.sent.insert(key);
        own.comments_sent += usize::from(is_comment);
        texts.push(text);
    }
    own.rounds += 1;
    texts.join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forge::Comment;

    fn at(seconds: i64) -> Situation {
        let settling = SignedDuration::from_secs(30);
        let now = Timestamp::from_second(seconds).unwrap();
        Situation { is_free: true, rounds: 2, settling, now }
    }

    fn findings(head: &str, checks: &[Checks]) -> Findings {
        let check = |(place, state): (usize, &Checks)| Check {
            name: format!("ci {place}"),
            state: *state,
            summary: String::new(),
            job: None,
        };
        let checks = checks.iter().enumerate().map(check).collect();
        Findings {
            report: Report { head: head.to_owned(), checks, is_mergeable: Some(true), ..Report::default() },
            ..Findings::default()
        }
    }

    fn comment() -> Comment {
        Comment {
            id: "1".into(),
            author: "reviewer".into(),
            place: Some("a.rs:3".into()),
            body: "Round it".into(),
        }
    }

    #[test]
    fn a_failure_goes_once_for_each_head_and_a_comment_once_until_the_rounds_are_used_up() {
        let (mut own, mut red) = (PullRequest::default(), findings("a", &[Checks::Failed]));
        red.report.comments.push(comment());
        assert_eq!(decide(&mut own, &red, &Situation { is_free: false, ..at(0) }), Next::Wait);
        assert!(
            matches!(decide(&mut own, &red, &at(0)), Next::Send(text) if text.contains("ci 0") && text.contains("Round it"))
        );
        // An answer that lacks them for a moment does not make them new.
        assert_eq!(decide(&mut own, &findings("a", &[]), &at(1)), Next::Wait);
        assert_eq!(decide(&mut own, &red, &at(2)), Next::Wait);
        red.report.head = "b".into();
        assert!(matches!(decide(&mut own, &red, &at(3)), Next::Send(text) if !text.contains("Round it")));
        red.report.head = "c".into();
        assert_eq!([4, 5].map(|second| decide(&mut own, &red, &at(second))), [Next::GiveUp, Next::Wait]);
    }

    #[test]
    fn a_report_on_the_head_that_was_just_replaced_is_passed_over() {
        let mut own = PullRequest { head: "b".into(), replaced: Some("a".into()), ..PullRequest::default() };
        assert_eq!(decide(&mut own, &findings("a", &[Checks::Failed]), &at(0)), Next::Wait);
        assert_eq!((own.head.as_str(), own.checks), ("b", None));
    }

    #[test]
    fn only_our_own_head_is_merged_once_it_has_stayed_green_with_nothing_open() {
        let merges = |edit: fn(&mut Findings, &mut PullRequest)| {
            let mut own = PullRequest {
                pushed: "a".into(),
                merge_when_green: Some(MergeMethod::Squash),
                ..PullRequest::default()
            };
            let mut found = findings("a", &[Checks::Passed]);
            edit(&mut found, &mut own);
            [0, 29, 30, 90]
                .map(|second| decide(&mut own, &found, &at(second)) == Next::Merge(MergeMethod::Squash))
        };
        assert_eq!(merges(|_, _| {}), [false, false, true, true]);
        let obstacles: [fn(&mut Findings, &mut PullRequest); 9] = [
            |_, own| own.merge_when_green = None,
            |found, _| *found = findings("a", &[]),
            |found, _| *found = findings("a", &[Checks::Passed, Checks::Pending]),
            |found, _| *found = findings("someone else's", &[Checks::Passed]),
            |found, _| found.report.review = Some(Review::ChangesRequested),
            |found, _| found.report.comments.push(comment()),
            |found, _| found.report.is_draft = true,
            |found, _| found.report.is_cut = true,
            |found, _| found.report.is_mergeable = None,
        ];
        assert_eq!(obstacles.map(merges), [[false; 4]; 9]);
    }
}
