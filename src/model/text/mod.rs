//! Makes untrusted text fit to store and to show.

mod figures;

use std::borrow::Cow;

pub use figures::{age, bytes, clock, dollars, duration, minute, moment, plural, quantity, soon};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Drops the byte-order mark and the CRLF line endings that an editor on Windows may have written.
pub fn without_bom_and_crlf(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Cuts the middle out of `text` if it has more than `limit` bytes, and says so in the gap.
pub fn clip(text: &mut String, limit: usize) {
    if text.len() > limit {
        let gap = text.floor_char_boundary(limit / 2)..text.ceil_char_boundary(text.len() - limit / 2);
        text.replace_range(gap.clone(), &clip_mark(gap.len()));
        text.shrink_to_fit();
    }
}

fn clip_mark(bytes: usize) -> String {
    format!("\n[… {bytes} bytes clipped …]\n")
}

/// Collects bytes without end, and keeps so many of the first and of the last.
pub struct Ends {
    each: usize,
    bytes: Vec<u8>,
    dropped: usize,
}

impl Ends {
    pub fn new(each: usize) -> Self {
        Self { each, bytes: Vec::new(), dropped: 0 }
    }

    pub fn push(&mut self, more: &[u8]) {
        self.bytes.extend_from_slice(more);
        if self.bytes.len() > 2 * self.each {
            self.dropped += self.bytes.drain(self.each..self.bytes.len() - self.each).len();
        }
    }

    pub fn is_clipped(&self) -> bool {
        self.dropped > 0
    }

    pub fn text(&self) -> String {
        if self.is_clipped() {
            let (start, end) = self.bytes.split_at(self.each);
            [String::from_utf8_lossy(start), clip_mark(self.dropped).into(), String::from_utf8_lossy(end)]
                .concat()
        } else {
            String::from_utf8_lossy(&self.bytes).into_owned()
        }
    }
}

/// Replaces every character that could act on a terminal or disguise the text with a visible
/// sign. Newlines and tabs stay.
pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !is_hidden(c) => shown.push(c),
            '\0'..='\x1f' => shown.extend(char::from_u32(0x2400 + u32::from(c))),
            _ => shown.push_str(&format!("<U+{:04X}>", u32::from(c))),
        }
    }
    Cow::Owned(shown)
}

/// Joiners are left alone, since emoji and several scripts need them.
fn is_hidden(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// A program's output as a terminal would have left it: no colours, and only the last state of a
/// progress bar.
pub fn settled_output(output: &str) -> String {
    let settle = |line: &str| {
        let last = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
        if last.contains('\x1b') { strip_ansi_escapes::strip_str(last) } else { last.to_owned() }
    };
    output.lines().map(settle).collect::<Vec<_>>().join("\n")
}

/// `text` on one safe line of at most `width` columns.
pub fn one_line(text: &str, width: usize) -> String {
    // Bounds the work on a huge text; no column takes anywhere near this many bytes.
    let text = text.trim();
    let start = &text[..text.floor_char_boundary(width.saturating_mul(32))];
    let lines: Vec<_> = start.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let joined = visible(&lines.join(" ↵ ")).replace('\t', " ");
    truncate(&joined, width).into_owned()
}

/// [`one_line`], padded to exactly `width` columns.
pub fn fit(text: &str, width: usize) -> String {
    let line = one_line(text, width);
    format!("{line}{}", " ".repeat(width.saturating_sub(line.width())))
}

pub fn truncate(line: &str, width: usize) -> Cow<'_, str> {
    if line.width() <= width {
        return Cow::Borrowed(line);
    }
    let mut used = 1;
    let fits = |grapheme: &&str| {
        used += grapheme.width();
        used <= width
    };
    let kept: String = line.graphemes(true).take_while(fits).collect();
    Cow::Owned(if width == 0 { kept } else { kept + "…" })
}

/// The last `bytes` of `text`, from the start of a line if it has several.
pub fn end_of(text: &str, bytes: usize) -> &str {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..];
    end.split_once('\n')
        .filter(|(_, rest)| end.len() < text.len() && !rest.is_empty())
        .map_or(end, |(_, rest)| rest)
}

/// The last line of some output that speaks of a failure, or else the very last.
pub fn failure_line(output: &str) -> String {
    let end = settled_output(end_of(output, 4096));
    let lines = || end.lines().rev().filter(|line| line.contains(char::is_alphanumeric));
    let line = lines().find(|line| line.to_lowercase().contains("fail")).or_else(|| lines().next());
    let words = line.unwrap_or_default().trim_matches(['=', '-', '#', ' ']).split_whitespace();
    one_line(&Vec::from_iter(words).join(" "), 200)
}

/// Somebody else's words, between two lines of more tildes than they hold in a row.
pub fn quoted(words: &str) -> String {
    let longest = words.split(|sign| sign != '~').map(str::len).max().unwrap_or(0);
    let fence = "~".repeat(longest.max(3) + 1);
    format!("{fence}\n{}\n{fence}", visible(words.replace("\r\n", "\n").trim_matches('\n')))
}

/// The first few of some names, for one sentence.
pub fn some_of(names: &[String]) -> String {
    const NAMED: usize = 20;
    let first: Vec<_> = names.iter().take(NAMED).map(|name| one_line(name, 200)).collect();
    let more = (names.len() > NAMED).then(|| format!(" and {} more", names.len() - NAMED));
    first.join(", ") + &more.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn clipping_keeps_both_ends_and_counts_the_gap() {
        let mut text = format!("start{}end", "界".repeat(100));
        clip(&mut text, 20);
        assert_eq!(text, "start界\n[… 291 bytes clipped …]\n界界end");
    }

    #[test]
    fn escapes_and_direction_marks_become_visible() {
        assert_eq!(visible("a\x1b[2J\rb\u{202e}c\u{9b}\n👩‍💻"), "a␛[2J␍b<U+202E>c<U+009B>\n👩‍💻");
    }

    #[test]
    fn output_loses_its_colours_and_overwritten_progress() {
        assert_eq!(settled_output("\x1b[32mok\x1b[0m\r\n10%\r100%\na\tb"), "ok\n100%\na\tb");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn one_line_fits_and_holds_no_control_character(text in "(?s).{0,80}", width in 0usize..40) {
            let line = one_line(&text, width);
            prop_assert!(line.width() <= width);
            prop_assert!(!line.chars().any(char::is_control));
        }
    }

    #[test]
    fn a_failed_check_is_told_by_its_count_failure_lines() {
        let jest =
            "FAIL a.test.js\nTests:       2 failed, 212 passed\nTime:        1 s\nRan all test suites.\n";
        assert_eq!(failure_line(jest), "Tests: 2 failed, 212 passed");
        assert_eq!(failure_line("\x1b[31m==== 1 failed in 0.02s ====\x1b[0m\n"), "1 failed in 0.02s");
        assert_eq!(failure_line("one\nno such file\n\n"), "no such file");
    }

    #[test]
    fn quoted_words_cannot_end_their_block() {
        assert_eq!(quoted("a\r\n~~~~\nb\n"), "~~~~~\na\n~~~~\nb\n~~~~~");
    }
}
