//! Wraps styled text by its width on screen. Control characters are made visible on the way.

use ratatui::{
    style::Style,
    text::{Line, Span},
};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::Lines;
use crate::model::text;

#[derive(Clone, Copy, PartialEq)]
pub enum Breaks {
    /// After a space or a wide character, where there is one.
    Words,
    Anywhere,
}

struct Glyph<'a> {
    text: &'a str,
    width: usize,
    style: Style,
}

/// Wraps one line; an empty one stays one empty line.
pub fn wrap(spans: &[Span], width: usize, breaks: Breaks) -> Lines {
    let shown: Vec<_> = spans
        .iter()
        .map(|span| text::visible(&span.content).replace('\t', "    ").replace('\n', " "))
        .collect();
    let glyphs: Vec<_> = shown
        .iter()
        .zip(spans)
        .flat_map(|(text, span)| {
            text.graphemes(true).map(|text| Glyph { text, width: text.width(), style: span.style })
        })
        .collect();
    let mut lines = Vec::new();
    let mut rest = glyphs.as_slice();
    loop {
        let (line, after) = rest.split_at(line_end(rest, width, breaks));
        let join = |run: &[Glyph]| {
            Span::styled(run.iter().map(|glyph| glyph.text).collect::<String>(), run[0].style)
        };
        lines.push(Line::from_iter(line.chunk_by(|a, b| a.style == b.style).map(join)));
        let spaces = after.iter().take_while(|glyph| breaks == Breaks::Words && glyph.text == " ").count();
        rest = &after[spaces..];
        if rest.is_empty() {
            return lines;
        }
    }
}

fn line_end(glyphs: &[Glyph], width: usize, breaks: Breaks) -> usize {
    let mut used = 0;
    let overflows = |glyph: &Glyph| {
        used += glyph.width;
        used > width
    };
    let Some(full) = glyphs.iter().position(overflows) else { return glyphs.len() };
    let can_break =
        |&at: &usize| glyphs[at].text == " " || glyphs[at - 1].text == " " || glyphs[at - 1].width > 1;
    // At least one glyph goes on each line, however narrow that is.
    (1..=full).rev().filter(|_| breaks == Breaks::Words).find(can_break).unwrap_or(full).max(1)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn wrapped(text: &str, width: usize, breaks: Breaks) -> Vec<String> {
        wrap(&[Span::raw(text)], width, breaks).iter().map(|line| line.to_string()).collect()
    }

    #[test]
    fn prose_breaks_between_words_and_between_wide_characters() {
        assert_eq!(wrapped("one two three", 7, Breaks::Words), ["one two", "three"]);
        assert_eq!(wrapped("修复登录 test", 5, Breaks::Words), ["修复", "登录 ", "test"]);
        assert_eq!(wrapped("unbreakable", 6, Breaks::Words), ["unbrea", "kable"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn verbatim_text_fits_and_loses_nothing(text in "[a-c 界😀\\x1b\\r]{0,60}", width in 2usize..20) {
            let lines = wrapped(&text, width, Breaks::Anywhere);
            prop_assert!(lines.iter().all(|line| line.width() <= width));
            prop_assert_eq!(lines.concat(), text::visible(&text));
        }
    }
}
