//! Calls the shell parser, and first refuses what would make it backtrack without end, exhaust
//! the stack, or overflow a number.

use std::sync::LazyLock;

use brush_parser::{
    ParserOptions, Token,
    ast::Program,
    word::{self, BraceExpressionOrText, WordPieceWithSource},
};

use crate::model::limits;

pub const UNPARSABLE: &str = "cannot be parsed as a shell command";
pub const TOO_DEEP: &str = "is nested too deeply to check";

/// The most substitutions, and the most compound commands. Both parsers recurse once for each.
const MOST_OPENINGS: usize = 400;
/// The depth of `case`, `${…}`, subscripts and braces, each level of which multiplies the parser's work.
const COSTLY_NESTING: usize = 3;
/// The most digits that the parser's numbers are sure to hold.
const MOST_DIGITS: usize = 9;

/// Without extended globs, a pattern with brackets does not parse. In zsh it could run a command.
static OPTIONS: LazyLock<ParserOptions> =
    LazyLock::new(|| ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() });

type Parsed<T> = Result<T, &'static str>;

pub fn program(text: &str) -> Parsed<Program> {
    let openings =
        text.as_bytes().windows(2).filter(|pair| matches!(pair, [b'$', b'(' | b'{' | b'['])).count();
    if openings > MOST_OPENINGS || text.len() > limits::COMMAND {
        return Err("has too many parts to check");
    }
    // A here-document that begins in or before a substitution can make the tokenizer read on, by a
    // character for each closing bracket. At the end of the text it would panic or go round in circles.
    let spare = if text.contains("<<") { text.matches([')', '}', ']', '<']).count() } else { 0 };
    let padded = format!("{text}\n{}", "\n".repeat(spare));
    let tokens = brush_parser::uncached_tokenize_str(&padded, &OPTIONS.tokenizer_options());
    let tokens = tokens.map_err(|_| UNPARSABLE)?;
    check_tokens(&tokens, &padded.chars().collect::<Vec<_>>())?;
    brush_parser::parse_tokens(&tokens, &OPTIONS).map_err(|_| UNPARSABLE)
}

/// The tokenizer can move the inside of a substitution out of it, without an error.
fn is_as_written(token: &Token, text: &[char]) -> bool {
    let counts = |c: &char| !matches!(c, ' ' | '\t' | '\n' | '\\');
    let written = text.get(token.location().start.index..token.location().end.index).unwrap_or_default();
    written.iter().copied().filter(counts).eq(token.to_str().chars().filter(counts))
}

fn check_tokens(tokens: &[Token], text: &[char]) -> Parsed<()> {
    let mut brackets = 0_usize;
    let mut cases = 0;
    let mut open_cases = 0_usize;
    let mut openings = 0;
    for (index, token) in tokens.iter().enumerate() {
        let is_after_opening = |by| {
            let before = index.checked_sub(by).map(|before| &tokens[before]);
            matches!(before, Some(Token::Operator(operator, _)) if operator == "<<" || operator == "<<-")
        };
        let redirects = tokens.get(index + 1).is_some_and(|next| next.to_str().starts_with(['<', '>']));
        match token.to_str() {
            // A here-document and its last line.
            _ if is_after_opening(2) || is_after_opening(3) => {}
            word if word.contains('$') && !is_as_written(token, text) => return Err(UNPARSABLE),
            "(" => (brackets, openings) = (brackets + 1, openings + 1),
            ")" => brackets = brackets.saturating_sub(1),
            "case" => (cases, open_cases) = (cases + 1, open_cases + 1),
            "esac" if index > 0 && matches!(tokens[index - 1].to_str(), ";;" | "\n" | ";") => {
                open_cases = open_cases.saturating_sub(1)
            }
            "{" | "if" | "for" | "while" | "until" | "!" | "coproc" | "function" => openings += 1,
            number
                if has_long_number(number)
                    && number.bytes().all(|byte| byte.is_ascii_digit())
                    && redirects =>
            {
                return Err(UNPARSABLE);
            }
            // The parser takes an assignment apart as it meets it.
            word => check_subscript(word)?,
        }
        if brackets > limits::NESTING
            || cases > limits::NESTING
            || open_cases > COSTLY_NESTING
            || openings > MOST_OPENINGS
        {
            return Err(TOO_DEEP);
        }
    }
    Ok(())
}

/// `name[…`, which is tried as the start of an assignment.
fn check_subscript(word: &str) -> Parsed<()> {
    let after_name = word.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    match after_name.starts_with('[') && after_name.matches(['[', '(', '{']).count() > COSTLY_NESTING {
        true => Err(TOO_DEEP),
        false => Ok(()),
    }
}

fn has_long_number(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > MOST_DIGITS)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    Word,
    /// Quotes are plain characters, as in a here-document.
    Document,
}

pub fn pieces(text: &str, quoting: Quoting) -> Parsed<Vec<WordPieceWithSource>> {
    if text.starts_with('~') && has_long_number(text.split('/').next().unwrap_or_default()) {
        return Err(UNPARSABLE);
    }
    check_nesting(text, quoting)?;
    let parse = if quoting == Quoting::Word { word::parse } else { word::parse_heredoc };
    parse(text, &OPTIONS).map_err(|_| UNPARSABLE)
}

pub fn braces(text: &str) -> Parsed<Vec<BraceExpressionOrText>> {
    let depths = text.chars().scan(0_usize, |depth, c| {
        *depth = (*depth + usize::from(c == '{')).saturating_sub(usize::from(c == '}'));
        Some(*depth)
    });
    if text.matches('{').count() > limits::NESTING
        || depths.max() > Some(COSTLY_NESTING)
        || text.len() > limits::PATH
        || has_long_number(text)
    {
        return Err(TOO_DEEP);
    }
    word::parse_brace_expansions(text, &OPTIONS).ok().flatten().ok_or(UNPARSABLE)
}

/// Every substitution must be closed, since the parser tries each open one in several ways.
fn check_nesting(text: &str, quoting: Quoting) -> Parsed<()> {
    let mut closers = Vec::new();
    let mut subscripts = 0;
    let mut bytes = text.bytes().peekable();
    while let Some(byte) = bytes.next() {
        let (inner, next) = (closers.last().copied(), bytes.peek().copied());
        let quotes_count = inner.map_or(quoting == Quoting::Word, |closer| closer != b'"');
        match (byte, next) {
            (b'\\', _) => drop(bytes.next()),
            _ if Some(byte) == inner => drop(closers.pop()),
            (b'$', Some(b'\'')) | (b'`', _) if quotes_count || byte == b'`' => {
                let closer = if byte == b'$' { bytes.next() } else { Some(byte) };
                while let Some(byte) = bytes.next().filter(|byte| Some(*byte) != closer) {
                    bytes.next_if(|_| byte == b'\\');
                }
            }
            (b'\'', _) if quotes_count => drop(bytes.find(|byte| *byte == b'\'').ok_or(UNPARSABLE)?),
            (b'"', _) if quotes_count => closers.push(b'"'),
            (b'$', Some(opener @ (b'(' | b'{' | b'['))) => {
                bytes.next();
                closers.push(closer_of(opener));
            }
            (b'(', _) if quotes_count && inner.is_some() => closers.push(b')'),
            (b'[', _) if matches!(inner, Some(b']' | b'}')) => closers.push(b']'),
            // In arithmetic, each name before a bracket is tried as an array.
            (name, Some(b'[')) if inner == Some(b')') && (name.is_ascii_alphanumeric() || name == b'_') => {
                subscripts += 1
            }
            _ => {}
        }
        let costly = closers.iter().filter(|closer| matches!(closer, b'}' | b']')).count();
        if closers.len() > limits::NESTING || costly > COSTLY_NESTING || subscripts > 2 * COSTLY_NESTING {
            return Err(TOO_DEEP);
        }
    }
    if closers.is_empty() { Ok(()) } else { Err(UNPARSABLE) }
}

fn closer_of(opener: u8) -> u8 {
    match opener {
        b'(' => b')',
        b'{' => b'}',
        _ => b']',
    }
}
