//! Takes the decisions, preferences and open work out of an agent's summary.

use jiff::SignedDuration;

use super::{Writer, entries::Entries};
use crate::{
    model::{Entry, EntryKind},
    protocol::NewEntry,
};

const POINTS: usize = 30;
/// Open work that nobody has come back to by then is no longer news.
const OPEN_WORK_LASTS: SignedDuration = SignedDuration::from_hours(30 * 24);
const HEADINGS: [(&str, EntryKind); 4] = [
    ("decision", EntryKind::Decision),
    ("preference", EntryKind::Preference),
    ("constraint", EntryKind::Constraint),
    ("open work", EntryKind::Task),
];

fn bullet(line: &str) -> Option<&str> {
    let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let marks: &[&str] =
        if unnumbered.len() < line.len() { &[". ", ") "] } else { &["- ", "* ", "+ ", "• "] };
    marks.iter().find_map(|mark| unnumbered.strip_prefix(mark))
}

fn points(summary: &str) -> Vec<(EntryKind, String)> {
    let (mut points, mut kind, mut is_open) = (Vec::<(_, String)>::new(), None, false);
    for line in summary.lines().filter(|line| !line.trim().is_empty()) {
        match (bullet(line.trim()), kind, points.last_mut()) {
            (_, _, Some((_, last))) if is_open && line.starts_with("  ") => last.extend([" ", line.trim()]),
            (Some(point), Some(kind), _) => {
                points.push((kind, point.trim().to_owned()));
                is_open = true;
            }
            (None, ..) if line.starts_with(['#', '*']) || line.trim_end().ends_with(':') => {
                let title = line.trim_start_matches(['#', '*', ' ']).to_lowercase();
                (kind, is_open) = (
                    HEADINGS.iter().find(|(start, _)| title.starts_with(start)).map(|(_, kind)| *kind),
                    false,
                );
            }
            _ => is_open = false,
        }
    }
    let is_nothing = |text: &str| {
        let text = text.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        let denied = text.strip_prefix("no ").unwrap_or_default();
        ["", "n/a", "nothing"].contains(&text.as_str())
            || text.len() < 50
                && (text.starts_with("none") && !text.starts_with("none of")
                    || HEADINGS.iter().any(|(title, _)| denied.starts_with(title)))
    };
    points.retain(|(_, text)| !is_nothing(text));
    points
}

/// Adds the points of a summary as entries. Gives those, and the last reason why one was refused.
pub fn keep(entries: Entries, summary: &str, writer: Writer) -> (Vec<Entry>, Option<anyhow::Error>) {
    let (mut kept, mut refusal) = (Vec::new(), None);
    for (kind, text) in points(summary).into_iter().take(POINTS) {
        let expires = writer.now.checked_add(OPEN_WORK_LASTS).ok().filter(|_| kind == EntryKind::Task);
        match entries.add(NewEntry { text, kind: Some(kind), expires, ..NewEntry::default() }, false, writer)
        {
            Ok(entry) => kept.push(entry),
            Err(error) => refusal = Some(error),
        }
    }
    if summary.to_lowercase().contains("open work")
        && let Some((session, _)) = writer.agent
    {
        refusal = entries.retire_open_work(session, &kept).err().or(refusal);
    }
    (kept, refusal)
}

#[test]
fn points_are_found_under_headings_as_models_write_them() {
    let summary = "## State\n- Not a point\n\n**Decisions:**\n1. Use SQLite,\n   for one file.\n* No ORM\n### Preferences\n- None.\n- No preferences were stated.\nOpen work:\r\n- Index it\r\n";
    let expected = [
        (EntryKind::Decision, "Use SQLite, for one file."),
        (EntryKind::Decision, "No ORM"),
        (EntryKind::Task, "Index it"),
    ];
    assert_eq!(points(summary), expected.map(|(kind, text)| (kind, text.to_owned())));
}
