//! Turns a word as it is written into the words that a program gets, and walks each substitution in it.

use brush_parser::{
    ast::Word,
    word::{BraceExpressionMember, BraceExpressionOrText, TildeExpr, WordPiece, WordPieceWithSource},
};

use super::{
    BYTES_PER_STEP, Walk,
    parse::{self, Quoting, UNPARSABLE},
};
use crate::{
    model::Span,
    policy::value::{ANY, NAME, Value},
};

/// The most words that braces may make of one.
const MOST_ALTERNATIVES: usize = 256;
const UNSAFE_ARITHMETIC: &str = "does arithmetic on text that could hold a command";

/// The words that are being built.
#[derive(Default)]
pub(super) struct Fields {
    done: Vec<Value>,
    open: Option<Value>,
    splits: bool,
}

impl Fields {
    pub fn quoted(&mut self, text: &str) {
        self.open.get_or_insert_default().push(text);
    }

    pub fn close(&mut self) {
        match self.splits {
            true => self.done.extend(self.open.take()),
            false => self.quoted(" "),
        }
    }

    /// What an expansion gave. Outside quotes it is split, and unknown text may be several words.
    pub fn expanded(&mut self, value: &Value, quoted: bool) {
        if quoted || !self.splits {
            return self.quoted(value);
        }
        let value = value.replace(ANY, &format!("{ANY} {ANY}"));
        for (index, part) in value.split([' ', '\t', '\n']).enumerate() {
            if index > 0 {
                self.close();
            }
            if !part.is_empty() {
                self.quoted(&Value::unquoted(part));
            }
        }
    }
}

impl Walk<'_> {
    pub(super) fn word(&mut self, word: &Word) -> Vec<Value> {
        if !word.value.contains(['$', '`', '\'', '"', '\\', '~', '{', '(']) {
            return vec![Value::unquoted(&word.value)];
        }
        let span = self.span(word.loc.as_ref());
        let mut fields = Fields { splits: true, ..Fields::default() };
        for text in self.alternatives(&word.value, &span) {
            self.fill(&text, Quoting::Word, &span, &mut fields);
            fields.close();
        }
        fields.done
    }

    /// Where a word is not split: in an assignment, a test or a here-string.
    pub(super) fn one_word(&mut self, word: &Word) -> Value {
        let mut fields = Fields::default();
        self.fill(&word.value, Quoting::Word, &self.span(word.loc.as_ref()), &mut fields);
        fields.open.unwrap_or_default()
    }

    pub(super) fn document(&mut self, text: &str, within: Span) -> Value {
        let mut fields = Fields::default();
        self.fill(&text.replace("\\\n", ""), Quoting::Document, &within, &mut fields);
        fields.open.unwrap_or_default()
    }

    fn fill(&mut self, text: &str, quoting: Quoting, span: &Span, fields: &mut Fields) {
        let is_one_word = quoting == Quoting::Word && (!fields.splits || text.ends_with('"'));
        if let Some((before, message)) = quoted_message(text).filter(|_| is_one_word) {
            return fields.quoted(&format!("{before}{message}"));
        }
        match parse::pieces(text, quoting) {
            Ok(pieces) => self.pieces(&pieces, text, quoting == Quoting::Document, span, fields),
            Err(reason) => fields.quoted(&self.note_opaque(reason, span.clone())),
        }
    }

    fn pieces(
        &mut self,
        pieces: &[WordPieceWithSource],
        text: &str,
        quoted: bool,
        span: &Span,
        fields: &mut Fields,
    ) {
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let value = match piece {
                // What the parser cannot read as a substitution, it passes on as text.
                WordPiece::Text(plain)
                    if plain.contains('`')
                        || plain == "$"
                            && text[*end_index..].starts_with(['(', '{', '[', '\\', '=', '~', '^'])
                            && !(quoted
                                && text[*end_index..].starts_with(['\\', '=', '~', '^'])
                                && !text[*end_index..].starts_with("\\\n")) =>
                {
                    self.note_opaque(UNPARSABLE, span.clone())
                }
                WordPiece::Text(plain) => {
                    fields.quoted(&if quoted {
                        plain.replace("\\\n", "").into()
                    } else {
                        Value::unquoted(plain)
                    });
                    continue;
                }
                WordPiece::SingleQuotedText(plain) => {
                    fields.quoted(plain);
                    continue;
                }
                WordPiece::AnsiCQuotedText(escaped) => {
                    fields.quoted(&unescape(&escaped.replace("\\'", "'")));
                    continue;
                }
                WordPiece::EscapeSequence(escape) => {
                    fields.quoted(escape[1..].trim_matches('\n'));
                    continue;
                }
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    fields.quoted("");
                    self.pieces(inner, text, true, span, fields);
                    continue;
                }
                WordPiece::TildeExpansion(tilde) => {
                    fields.quoted(&match tilde {
                        TildeExpr::Home => self.variable("HOME"),
                        TildeExpr::WorkingDir => self.variable("PWD"),
                        TildeExpr::UserHome(user) => format!("/home/{user}").into(),
                        _ => Value::any(),
                    });
                    continue;
                }
                WordPiece::ParameterExpansion(expression) => {
                    self.parameter(expression, &text[*start_index..*end_index], quoted, span, fields);
                    continue;
                }
                WordPiece::CommandSubstitution(script) => self.substitute(script, span),
                WordPiece::BackquotedCommandSubstitution(script) => {
                    // The shell takes one layer of backslashes off first, in ways that depend on the quotes around.
                    match text[*start_index..*end_index].contains('\\') {
                        true => self
                            .note_opaque("has backslashes inside backquotes; $(…) is plainer", span.clone()),
                        false => self.substitute(script, span),
                    }
                }
                WordPiece::ArithmeticExpression(expression) => {
                    self.arithmetic(&expression.value, span.clone());
                    Value::name()
                }
            };
            self.add(&value, quoted, fields);
        }
    }

    pub(super) fn add(&mut self, value: &Value, quoted: bool, fields: &mut Fields) {
        match self.spend(value.len() / BYTES_PER_STEP) {
            true => fields.expanded(value, quoted),
            false => fields.quoted(&Value::any()),
        }
    }

    fn substitute(&mut self, script: &str, span: &Span) -> Value {
        let output = self.in_subshell(|walk| walk.script(script, span.clone(), Some(&Value::any())));
        // `$(< file)` gives the file's content.
        if script.trim_start().starts_with('<') { Value::any() } else { output.trim_end_matches('\n').into() }
    }

    /// bash evaluates a variable's value as arithmetic too, and runs what a subscript in it substitutes.
    pub(super) fn arithmetic(&mut self, text: &str, span: Span) {
        let expanded = self.nested(|walk| walk.document(text, span.clone()));
        let is_plain =
            |c: char| c.is_alphanumeric() || c == NAME || " \t+-*/%<>=!&|^~?:,()#_.[]\"".contains(c);
        let is_balanced = expanded.chars().try_fold(0_usize, |open, c| match c {
            '(' => Some(open + 1),
            ')' => open.checked_sub(1),
            _ => Some(open),
        });
        if !expanded.spelled().chars().all(is_plain) || is_balanced != Some(0) {
            self.note_opaque(UNSAFE_ARITHMETIC, span);
            return;
        }
        let assigns = expanded.contains('=') || expanded.contains("++") || expanded.contains("--");
        let names = expanded.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for name in names.filter(|name| name.starts_with(|c: char| !c.is_ascii_digit())) {
            if self.state.get(name).is_some_and(|value| !value.is_empty() && !value.is_number()) {
                self.note_opaque(UNSAFE_ARITHMETIC, span.clone());
            } else if assigns {
                self.assign(name, Value::name(), false, span.clone());
            }
        }
    }

    /// Builtins that take a variable's name run the substitutions in its subscript, quoted or not.
    pub fn check_subscript(&mut self, value: &Value, span: Span) {
        let subscript = value.spelled().split_once('[').map(|(_, rest)| rest.to_owned());
        if subscript.is_some_and(|rest| rest.contains("$(") || rest.contains('`')) {
            self.note_opaque("hides a command in a subscript", span);
        }
    }

    /// The words that braces make of `text`.
    fn alternatives(&mut self, text: &str, span: &Span) -> Vec<String> {
        let may_have = text.contains('{') && (text.contains(',') || text.contains(".."));
        let is_bare_brace = |piece: &WordPieceWithSource| matches!(&piece.piece, WordPiece::Text(plain) if plain.contains('{'));
        if !may_have
            || quoted_message(text).is_some()
            || !parse::pieces(text, Quoting::Word).is_ok_and(|pieces| pieces.iter().any(is_bare_brace))
        {
            return vec![text.to_owned()];
        }
        let expanded =
            parse::braces(text).and_then(|parts| multiply(&parts).ok_or("has too many parts to check"));
        let words =
            expanded.unwrap_or_else(|reason| vec![self.note_opaque(reason, span.clone()).to_string()]);
        if self.spend(words.len() * text.len() / BYTES_PER_STEP + words.len() / 8) {
            words
        } else {
            Vec::new()
        }
    }
}

fn multiply(parts: &[BraceExpressionOrText]) -> Option<Vec<String>> {
    parts.iter().try_fold(vec![String::new()], |starts, part| {
        let mut endings = Vec::new();
        match part {
            BraceExpressionOrText::Text(text) => endings.push(text.clone()),
            BraceExpressionOrText::Expr(members) => {
                for member in members {
                    match member {
                        BraceExpressionMember::NumberSequence { .. } => endings.push(NAME.to_string()),
                        BraceExpressionMember::CharSequence { start, end, .. } => {
                            endings.extend((*start.min(end)..=*start.max(end)).map(String::from));
                        }
                        BraceExpressionMember::Child(inner) => endings.extend(multiply(inner)?),
                    }
                }
            }
        }
        let join =
            |start: &String| endings.iter().map(|ending| format!("{start}{ending}")).collect::<Vec<_>>();
        (starts.len() * endings.len() <= MOST_ALTERNATIVES).then(|| starts.iter().flat_map(join).collect())
    })
}

/// `"$(cat <<'EOF' … EOF)"`, in which agents write commit messages, and what stands before it. The
/// parser would take the quotes and brackets of the message for syntax.
fn quoted_message(word: &str) -> Option<(&str, &str)> {
    let (before, rest) = word.split_once("$(cat <<")?;
    let (before, end) = before.strip_suffix('"').map_or((before, ")"), |before| (before, ")\""));
    let (opening, rest) = rest.trim_start_matches(' ').split_once('\n')?;
    let delimiter = opening.trim_matches(['\'', '"']);
    let (message, rest) = rest.split_once(&format!("\n{delimiter}\n"))?;
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_=".contains(c));
    let is_literal = opening != delimiter || !message.contains(['$', '`', '\\']);
    let ends_early = message.lines().any(|line| line.starts_with(delimiter));
    (is_plain(before)
        && is_plain(delimiter)
        && !delimiter.starts_with('-')
        && is_literal
        && !ends_early
        && rest.trim() == end)
        .then_some((before, message))
}

/// What `echo -e`, `printf` and `$'…'` make of backslashes. One that spells a character by number is unknown.
pub(super) fn unescape(text: &str) -> Value {
    let (mut plain, mut characters) = (String::new(), text.chars());
    while let Some(c) = characters.next() {
        match (c, (c == '\\').then(|| characters.next()).flatten()) {
            (_, None) => plain.push(c),
            (_, Some('n')) => plain.push('\n'),
            (_, Some('t')) => plain.push('\t'),
            (_, Some('r')) => plain.push('\r'),
            (_, Some(same @ ('\\' | '"'))) => plain.push(same),
            (_, Some('0'..='9' | 'x' | 'u' | 'U' | 'c')) => plain.push(ANY),
            (_, Some(other)) => plain.extend(['\\', other]),
        }
    }
    plain.into()
}
