//! Turns an agent's Markdown into plain text with styles beside it, so that no service has markup to interpret.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::message_text::{JOINER, defuse, live_signs};
use crate::model::{chat::Style, text};

/// Telegram takes 100 in a message, and one of ours can be three of its own.
const MOST_STYLES: usize = 33;

#[derive(Default)]
pub struct Styled {
    pub text: String,
    styles: Vec<(Range<usize>, Style)>,
}

impl Styled {
    pub fn plain(text: String) -> Self {
        Self { text, styles: Vec::new() }
    }

    /// The text is defused. A link shows its address, so that no label can disguise it.
    pub fn of(markdown: &str) -> Self {
        let mut own = Self::default();
        let mut styles = vec![Style::default()];
        let mut lists = Vec::new();
        let mut links = Vec::new();
        let mut is_item_empty = false;
        for event in Parser::new_ext(markdown, Options::ENABLE_STRIKETHROUGH) {
            let mut style = styles.last().copied().unwrap_or_default();
            let is_first_of_item = std::mem::take(&mut is_item_empty);
            match event {
                Event::Start(tag) => {
                    let is_inline = matches!(
                        tag,
                        Tag::Strong
                            | Tag::Emphasis
                            | Tag::Strikethrough
                            | Tag::Link { .. }
                            | Tag::Image { .. }
                    );
                    if !is_inline && !is_first_of_item {
                        own.break_lines(if lists.is_empty() { 2 } else { 1 });
                    }
                    match tag {
                        Tag::Strong | Tag::Heading { .. } => style.is_bold = true,
                        Tag::Emphasis | Tag::BlockQuote(_) => style.is_italic = true,
                        Tag::Strikethrough => style.is_struck = true,
                        Tag::CodeBlock(_) => style = Style { is_code_block: true, ..Style::default() },
                        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                            links.push((own.text.len(), dest_url))
                        }
                        Tag::List(first) => lists.push(first),
                        Tag::Item => {
                            let number = lists
                                .last_mut()
                                .and_then(Option::as_mut)
                                .map(|next| std::mem::replace(next, *next + 1));
                            let marker = number.map_or("• ".to_owned(), |number| format!("{number}. "));
                            own.text += &("  ".repeat(lists.len().clamp(1, 8) - 1) + &marker);
                            is_item_empty = true;
                        }
                        _ => {}
                    }
                    styles.push(style);
                }
                Event::End(tag) => {
                    styles.pop();
                    match tag {
                        TagEnd::List(_) => drop(lists.pop()),
                        TagEnd::Link | TagEnd::Image
                            if let Some((start, url)) = links.pop()
                                && own.text[start..] != *url =>
                        {
                            own.push(&format!(" ({url})"), Style::default())
                        }
                        _ => {}
                    }
                }
                Event::Code(code) => own.push(&code, Style { is_code: true, ..Style::default() }),
                Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => own.push(&words, style),
                Event::SoftBreak | Event::HardBreak => own.text.push('\n'),
                _ => {}
            }
        }
        own.defused()
    }

    fn push(&mut self, words: &str, style: Style) {
        let start = self.text.len();
        self.text += &text::visible(words);
        match self.styles.last_mut() {
            Some((range, last)) if range.end == start && *last == style => range.end = self.text.len(),
            _ if style == Style::default() => {}
            _ => self.styles.push((start..self.text.len(), style)),
        }
    }

    fn break_lines(&mut self, count: usize) {
        let there = self.text.chars().rev().take(count).take_while(|sign| *sign == '\n').count();
        if !self.text.is_empty() {
            self.text += &"\n".repeat(count - there);
        }
    }

    /// Defusing comes last, since taking the markup out can bring a sign and a word together.
    fn defused(mut self) -> Self {
        let places = Vec::from_iter(live_signs(&self.text));
        let moved = |at: usize| at + places.partition_point(|place| *place <= at) * JOINER.len_utf8();
        self.styles.iter_mut().for_each(|(range, _)| *range = moved(range.start)..moved(range.end));
        Self { text: defuse(&self.text), ..self }
    }

    /// The styles of a part of the text, counted from that part's start.
    pub fn styles_in(&self, part: Range<usize>) -> Vec<(Range<usize>, Style)> {
        let first = self.styles.partition_point(|(range, _)| range.end <= part.start);
        let inside = self.styles[first..].iter().take_while(|(range, _)| range.start < part.end);
        let clip = |at: usize| at.clamp(part.start, part.end) - part.start;
        inside.take(MOST_STYLES).map(|(range, style)| (clip(range.start)..clip(range.end), *style)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(markdown: &str) -> String {
        let Styled { mut text, styles } = Styled::of(markdown);
        for (range, style) in styles.into_iter().rev() {
            let flags = [style.is_bold, style.is_italic, style.is_struck, style.is_code, style.is_code_block];
            let letters = String::from_iter(
                "bisc`".chars().zip(flags).filter_map(|(letter, is_on)| is_on.then_some(letter)),
            );
            text.insert(range.end, '}');
            text.insert_str(range.start, &format!("{letters}{{"));
        }
        text.replace(JOINER, "·")
    }

    #[test]
    fn blocks_keep_their_shape_and_links_show_where_they_lead() {
        let markdown = "# Done\n\nSee **the `sum` fix** in [main](https://example.com/x).\n\n1. one\n   - *two*\n2. three\n\n```sh\nmake <all>\n```\nThe end";
        assert_eq!(
            marked(markdown),
            "b{Done}\n\nSee b{the }c{sum}b{ fix} in main (https://example.com/x).\n\n1. one\n  • i{two}\n2. three\n\n`{make <all>\n}\nThe end"
        );
    }

    #[test]
    fn markup_cannot_build_a_mention_or_a_command() {
        assert_eq!(
            marked("&#64;all @*here* \\/approve **now** &#x202e;"),
            "@·all @·i{here} /·approve b{now} <U+202E>"
        );
    }
}
