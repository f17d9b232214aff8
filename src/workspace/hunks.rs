//! The hunks between two texts: making them, finding one by a line, and taking one back.

use std::{ops::RangeInclusive, time::Duration};

use anyhow::{Context, Result};

/// After this timeout a diff is still right, but may be longer than it need be.
const TIMEOUT: Duration = Duration::from_millis(500);
const MERGED_BYTES: usize = 512 * crate::model::limits::KIB;

/// A carriage return alone ends no line.
fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// A unified diff, without file headers.
pub fn between(old: &str, new: &str) -> String {
    similar::TextDiff::configure()
        .timeout(TIMEOUT)
        .newline_terminated(true)
        .diff_slices(&lines(old), &lines(new))
        .unified_diff()
        .to_string()
}

/// What comes of two edits of `base`. None if they conflict, or a text is so long that the merge could take minutes.
pub fn merge(base: &str, one: &str, other: &str) -> Option<String> {
    let merged = [base, one, other]
        .iter()
        .all(|text| text.len() <= MERGED_BYTES)
        .then(|| similar::TextMerge::from_lines(base, one, other))?;
    (!merged.is_conflicted()).then(|| merged.to_string())
}

/// The lines that these hunks add, and those that they remove.
pub fn counts(hunks: &str) -> (usize, usize) {
    ['+', '-'].map(|sign| hunks.split('\n').filter(|line| line.starts_with(sign)).count()).into()
}

/// The first line and the number of lines on each side, from a header such as `@@ -41,3 +41 @@`.
pub fn header(line: &str) -> Option<[(usize, usize); 2]> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let side = |range: &str| {
        let (first, count) = range.split_once(',').unwrap_or((range, "1"));
        first.parse().ok().zip(count.parse().ok())
    };
    Some([side(old)?, side(new)?])
}

#[derive(Debug, Default)]
pub struct Hunk<'a> {
    /// Its first line on each side, counted from 1.
    old_start: usize,
    new_start: usize,
    /// Each with its line break, if it has one.
    old: Vec<&'a str>,
    new: Vec<&'a str>,
}

impl<'a> Hunk<'a> {
    pub fn all(hunks: &'a str) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        let mut rows = hunks.split_inclusive('\n').peekable();
        while let Some(row) = rows.next() {
            if let Some([(old_start, _), (new_start, _)]) = header(row) {
                all.push(Self { old_start, new_start, ..Self::default() });
            } else if let Some((hunk, (sign, line))) = all.last_mut().zip(row.split_at_checked(1)) {
                let lacks_break = rows.next_if(|next| next.starts_with('\\')).is_some();
                let line = line.strip_suffix('\n').filter(|_| lacks_break).unwrap_or(line);
                hunk.old.extend((sign != "+").then_some(line));
                hunk.new.extend((sign != "-").then_some(line));
            }
        }
        all
    }

    /// The hunk's lines in the new file, with the unchanged ones around the change.
    pub fn span(&self) -> RangeInclusive<usize> {
        self.new_start..=self.new_start + self.new.len().saturating_sub(1)
    }

    /// What is removed from a file's end counts as the line after its last.
    pub fn holds(&self, line: usize) -> bool {
        (self.new_start..=self.new_start + self.new.len().max(1)).contains(&line)
    }

    /// The number and the text of each of its lines in the new file, or if `is_old`, in the old.
    pub fn lines(&self, is_old: bool) -> impl Iterator<Item = (usize, &'a str)> {
        let (start, lines) = if is_old { (self.old_start, &self.old) } else { (self.new_start, &self.new) };
        (start..).zip(lines.iter().map(|line| line.trim_end_matches(['\r', '\n'])))
    }

    /// `text` without this change. Its lines may have moved, and git may store them with other line breaks.
    pub fn revert(&self, text: &str) -> Result<String> {
        let now = lines(text);
        let with_crlf = |lines: &[&str]| Vec::from_iter(lines.iter().map(|line| line.replace('\n', "\r\n")));
        let as_they_are = |lines: &[&str]| Vec::from_iter(lines.iter().map(|&line| line.to_owned()));
        let revert = |(new, old): (Vec<String>, Vec<String>)| {
            let mut found = Vec::from_iter(
                (0..=now.len().checked_sub(new.len())?).filter(|at| now[*at..*at + new.len()] == new),
            );
            // Of several places that read alike, only the one that it names is certain.
            let is_alone = found.len() == 1;
            found.retain(|at| is_alone || at + 1 == self.new_start);
            let at = found.pop()?;
            Some([now[..at].concat(), old.concat(), now[at + new.len()..].concat()].concat())
        };
        revert((as_they_are(&self.new), as_they_are(&self.old)))
            .or_else(|| revert((with_crlf(&self.new), with_crlf(&self.old))))
            .context("the file no longer has those lines as they are shown; revert all of it, or edit it")
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn numbered(change: impl Fn(usize) -> Option<&'static str>) -> String {
        (1..=30).map(|number| change(number).map_or(format!("line {number}\n"), str::to_owned)).collect()
    }

    #[test]
    fn one_hunk_goes_back_where_its_lines_have_moved_and_have_other_line_breaks() {
        let new =
            numbered(|number| [(3, "three\n"), (20, "")].iter().find(|one| one.0 == number).map(|one| one.1));
        let hunks = between(&numbered(|_| None), &new);
        let second = Hunk::all(&hunks).into_iter().find(|hunk| hunk.holds(20)).unwrap();
        let on_disk = |text: &str| format!("added above\n{text}").replace('\n', "\r\n");
        let expected = numbered(|number| (number == 3).then_some("three\n"));
        assert_eq!(second.revert(&on_disk(&new)).unwrap(), on_disk(&expected));
        assert!(second.revert(&new.replace("line 21", "edited")).is_err());
    }

    #[test]
    fn a_hunk_that_could_be_in_two_other_places_is_refused() {
        let hunks = between("a\nb\n", "a\nc\n");
        assert!(Hunk::all(&hunks)[0].revert("x\na\nc\na\nc\n").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn reverting_each_hunk_from_the_last_gives_the_old_text(old in "([a-h\\\\@+-]?\r?\n){0,40}a?", new in "([a-h]?\n){0,40}b?") {
            let hunks = between(&old, &new);
            let reverted = Hunk::all(&hunks).iter().rev().fold(new.clone(), |text, hunk| hunk.revert(&text).unwrap());
            prop_assert_eq!(reverted, old);
        }
    }
}
