//! What of an event can be found, and what a query means.

use std::{borrow::Cow, ops::Range};

use super::{Action, EventBody, text};

/// Bytes of a snippet before its match, and the columns of all of it.
const LEAD: usize = 30;
const SNIPPET: usize = 200;

impl EventBody {
    pub fn searchable(&self) -> Option<Cow<'_, str>> {
        Some(match self {
            Self::Prompt { text, .. }
            | Self::Message { text }
            | Self::Reasoning { text }
            | Self::Error { text, .. } => text.into(),
            Self::ToolCall { action, .. } => match action {
                Action::Mcp { arguments: more, .. }
                | Action::Tool { arguments: more, .. }
                | Action::Subagent { prompt: more, .. } => {
                    format!("{} {more}", action.summary("".as_ref())).into()
                }
                _ => action.summary("".as_ref()).into(),
            },
            // A colour's code would otherwise join the word behind it.
            Self::ToolResult(result) if result.output.contains('\x1b') => {
                text::settled_output(&result.output).into()
            }
            Self::ToolResult(result) => (&result.output).into(),
            Self::FileChange { file, .. } => format!("{}\n{}", file.path.display(), file.diff).into(),
            Self::Plan { text, steps } => {
                steps.iter().fold(text.clone(), |all, step| all + "\n" + &step.text).into()
            }
            Self::ApprovalResolved { text, .. } => text.as_deref()?.into(),
            _ => return None,
        })
    }
}

/// All its terms must be in one event. Nothing in it is an operator, but for quotes and a final `*`.
#[derive(Debug, PartialEq)]
pub struct Query(pub Vec<Term>);

/// Words that follow each other.
#[derive(Debug, PartialEq)]
pub struct Term {
    pub text: String,
    pub is_prefix: bool,
}

impl Query {
    pub fn parse(typed: &str) -> Self {
        let parts = typed.split(['"', '“', '”']).enumerate().flat_map(|(index, part)| match index % 2 {
            0 => part.split_whitespace().collect(),
            _ => vec![part.trim()],
        });
        let term =
            |part: &str| Term { text: part.trim_end_matches('*').to_owned(), is_prefix: part.ends_with('*') };
        Self(parts.filter(|part| part.contains(char::is_alphanumeric)).map(term).collect())
    }

    /// Where the query's words stand in `text`, in order. Only for highlighting: the index decides what matches.
    pub fn marks(&self, text: &str) -> Vec<Range<usize>> {
        // Only letters that keep their length, so that the places hold for the original.
        let fold = |text: &str| -> String {
            text.chars()
                .map(|c| {
                    c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8()).unwrap_or(c)
                })
                .collect()
        };
        let text = fold(text);
        let mut marks = Vec::new();
        let joins = |c: Option<char>| c.is_some_and(|c| c.is_alphanumeric() && !is_unspaced(c));
        for Term { text: term, is_prefix } in &self.0 {
            let term = fold(term);
            let words = match text.contains(&term) {
                true => vec![term.as_str()],
                false => term.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect(),
            };
            for (start, word) in words.into_iter().flat_map(|word| text.match_indices(word)) {
                let end = start + word.len();
                let is_inside = joins(text[..start].chars().next_back()) && joins(word.chars().next())
                    || !is_prefix && joins(text[end..].chars().next()) && joins(word.chars().next_back());
                marks.extend((!is_inside).then_some(start..end));
            }
        }
        marks.sort_by_key(|mark| mark.start);
        marks.dedup_by(|later, earlier| later.start < earlier.end);
        marks
    }

    pub fn snippet(&self, text: &str) -> String {
        let first = self.marks(text).first().map_or(0, |mark| mark.start);
        let start = text.floor_char_boundary(first.saturating_sub(LEAD));
        format!("{}{}", if start > 0 { "…" } else { "" }, text::one_line(&text[start..], SNIPPET))
    }
}

/// Whether it is of a script that puts no spaces between words: Chinese, Japanese or Korean.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3005}' | '\u{3007}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}'
        | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

#[test]
fn whole_words_are_marked_in_any_case_and_script() {
    let text = "Login: catalogin, LOGIN_test 迁移数据库, tokens";
    let marked = |typed| Vec::from_iter(Query::parse(typed).marks(text).into_iter().map(|mark| &text[mark]));
    assert_eq!(marked("login 数据 token"), ["Login", "LOGIN", "数据"]);
    assert_eq!(marked("tok* \"login test\" ( *"), ["Login", "LOGIN", "test", "tok"]);
}
