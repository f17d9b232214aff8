//! Finds the words in which two lines differ, and makes them stand out.

use std::ops::Range;

use ratatui::{style::Style, text::Span};
use similar::{Algorithm, DiffTag};
use unicode_segmentation::UnicodeSegmentation;

/// The most bytes of a line that is compared, since the work grows with their square.
const LONGEST: usize = 400;

/// The bytes of `line` that `other` lacks. Empty if the two have too little in common for that to help.
pub fn differing(line: &str, other: &str) -> Vec<Range<usize>> {
    if line.len().max(other.len()) > LONGEST {
        return Vec::new();
    }
    // Unicode takes `config.ttl` for one word.
    let [own, others] = [line, other].map(|text| {
        Vec::from_iter(text.split_word_bounds().flat_map(|word| word.split_inclusive(['.', ':'])))
    });
    let offset = |word: usize| own[..word].iter().map(|word| word.len()).sum::<usize>();
    let steps = similar::capture_diff_slices(Algorithm::Myers, &own, &others);
    let changed = steps.iter().filter(|step| matches!(step.tag(), DiffTag::Delete | DiffTag::Replace));
    let ranges: Vec<_> =
        changed.map(|step| offset(step.old_range().start)..offset(step.old_range().end)).collect();
    let shared = line.trim_start().len().saturating_sub(ranges.iter().map(Range::len).sum());
    if shared * 4 < line.trim().len().max(other.trim().len()) { Vec::new() } else { ranges }
}

/// `parts` cover `line` from its start, in order.
pub fn emphasised<'a>(
    line: &'a str,
    parts: &[(Range<usize>, Style)],
    words: &[Range<usize>],
    emphasis: Style,
) -> Vec<Span<'a>> {
    let mut cuts: Vec<_> =
        parts.iter().map(|(part, _)| part).chain(words).flat_map(|range| [range.start, range.end]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    let piece = |cut: &[usize]| {
        let style = parts
            .get(parts.partition_point(|(part, _)| part.end <= cut[0]))
            .map_or(Style::new(), |(_, style)| *style);
        let is_changed = words.iter().any(|word| word.contains(&cut[0]));
        Span::styled(&line[cut[0]..cut[1]], if is_changed { style.patch(emphasis) } else { style })
    };
    cuts.windows(2).map(piece).collect()
}

#[test]
fn only_the_changed_words_of_similar_lines_stand_out() {
    let words = |line: &'static str, other| {
        Vec::from_iter(differing(line, other).into_iter().map(|range| &line[range]))
    };
    assert_eq!(words("let ttl = config.ttl * 60;", "let ttl = config.age * 60;"), ["ttl"]);
    assert_eq!(words("名字 = 登录(user)", "名字 = 登出(user)"), ["录"]);
    assert!(words("return cached", "panic!(\"no such thing\")").is_empty());
}
