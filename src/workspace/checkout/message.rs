//! Draws commit messages from the work itself.

use anyhow::Result;

use super::index;
use crate::{
    model::{limits, text},
    workspace::git::Git,
};

const SUBJECT: usize = 72;
/// How an agent begins a sentence that says what it has done.
const OPENINGS: [&str; 4] = ["I've ", "I’ve ", "I have ", "I "];
/// How it begins one that does not.
const CHATTER: [&str; 12] = [
    "all ",
    "here",
    "the tests",
    "tests ",
    "everything",
    "that's",
    "let me",
    "i can",
    "i could",
    "i'",
    "i am",
    "sorry",
];

#[derive(Clone)]
pub enum Message {
    Given(String),
    /// From the agent's last words if they say what was done, and otherwise from the files.
    Drawn(Option<String>),
}

impl Message {
    /// For the commit that takes `parent` to `tree`.
    pub(super) fn for_changes(&self, git: &Git, parent: &str, tree: &str) -> Result<String> {
        let last_words = match self {
            Self::Given(message) => return Ok(message.clone()),
            Self::Drawn(last_words) => last_words.as_deref(),
        };
        if let Some(subject) = last_words.and_then(subject_in) {
            return Ok(subject);
        }
        let changes = index::differences(git, parent, tree)?;
        let verb = match () {
            _ if changes.iter().all(|change| change.old.is_none()) => "Add",
            _ if changes.iter().all(|change| change.new.is_none()) => "Remove",
            _ => "Update",
        };
        let names = Vec::from_iter(changes.iter().map(|change| change.path.display().to_string()));
        Ok(match &names[..] {
            [] => "Join the work that has landed".to_owned(),
            [_] | [_, _] => text::one_line(&format!("{verb} {}", names.join(" and ")), 2 * SUBJECT),
            [first, rest @ ..] => {
                text::one_line(&format!("{verb} {first} and {} other files", rest.len()), 2 * SUBJECT)
            }
        })
    }

    /// For all commits of `work` that `target` lacks: the message of the largest, with the subjects of the others.
    pub(super) fn for_work(&self, git: &Git, target: &str, work: &str) -> Result<String> {
        if let Self::Given(message) = self {
            return Ok(message.clone());
        }
        let most = format!("--max-count={}", limits::CHECKED_COMMITS);
        let flags =
            ["--no-show-signature", "--no-merges", "--no-renames", "--numstat", "--format=%x00%B%x00"];
        let listed = git.text(&[&["log"], &flags[..], &[&most, work, "--not", target]].concat())?;
        let fields = Vec::from_iter(listed.split('\0').skip(1));
        let size = |counts: &str| -> usize {
            counts
                .lines()
                .flat_map(|line| line.split('\t').take(2))
                .filter_map(|n| n.parse::<usize>().ok())
                .sum()
        };
        let mut commits = Vec::from_iter(fields.chunks_exact(2).map(|pair| (pair[0].trim(), size(pair[1]))));
        commits.retain(|(message, _)| !message.is_empty());
        // Among commits of equal size this picks the last in the list, which is the oldest.
        let Some(largest) = (0..commits.len()).max_by_key(|place| commits[*place].1) else {
            return self.for_changes(git, target, work);
        };
        let (main, _) = commits.remove(largest);
        let others = commits.iter().rev().filter_map(|(message, _)| message.lines().next());
        let list = String::from_iter(others.map(|subject| format!("\n- {subject}")));
        // Trailers must stay at the end.
        let (subject, body) = main.split_once("\n\n").unwrap_or((main, ""));
        let parts = [subject, list.trim_start(), body];
        let mut message = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n\n");
        message.truncate(message.floor_char_boundary(limits::COMMIT_MESSAGE));
        Ok(message)
    }
}

/// The first sentence that reads as a subject.
fn subject_in(words: &str) -> Option<String> {
    let sentences = words.split_inclusive(' ').scan(String::new(), |sentence, word| {
        *sentence += word;
        let has_ended = word.trim_end().ends_with(['.', '!', '?', ':', ';']) || !word.ends_with(' ');
        Some(has_ended.then(|| std::mem::take(sentence)))
    });
    sentences.flatten().find_map(|sentence| {
        let sentence = sentence.trim().trim_end_matches(['.', '!', ':', ';']);
        let is_chatter = CHATTER.iter().any(|start| sentence.to_lowercase().starts_with(start));
        let rest = OPENINGS.iter().find_map(|start| sentence.strip_prefix(start));
        let rest = rest
            .filter(|_| !is_chatter || sentence.starts_with(OPENINGS[0]))
            .or((!is_chatter).then_some(sentence))?;
        let fits =
            rest.split(' ').count() >= 3 && rest.chars().count() <= SUBJECT && !rest.ends_with(['?', '…']);
        let mut letters = rest.chars();
        Some(letters.next().filter(|_| fits)?.to_uppercase().chain(letters).collect())
    })
}

#[test]
fn a_subject_says_what_was_done_or_there_is_none() {
    for (words, subject) in [
        ("Done! I've rounded each line in sum.rs. The tests pass.", Some("Rounded each line in sum.rs")),
        ("Rounded per line; the tests pass.", Some("Rounded per line")),
        ("All 214 tests pass. Here is what I changed:", None),
        ("I could not find the cause. Shall I try the other way?", None),
        ("ok", None),
    ] {
        assert_eq!(subject_in(words).as_deref(), subject, "{words}");
    }
}
