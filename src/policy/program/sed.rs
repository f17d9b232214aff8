//! Reads a sed script far enough to know that it only turns text into text.

use std::{iter::Peekable, str::Chars};

use crate::policy::value::NAME;

/// False if it runs a command, opens a file, or is not understood.
pub fn only_edits_text(script: &str) -> bool {
    let mut rest = script.chars().peekable();
    while let Some(c) = rest.next() {
        let understood = match c {
            NAME
            | '0'..='9'
            | '$'
            | ','
            | '~'
            | '+'
            | '!'
            | 'I'
            | 'M'
            | '{'
            | '}'
            | ';'
            | ' '
            | '\t'
            | '\n' => Some(()),
            '=' | 'd' | 'D' | 'g' | 'G' | 'h' | 'H' | 'l' | 'n' | 'N' | 'p' | 'P' | 'q' | 'Q' | 'x' | 'z'
            | 'F' => Some(()),
            '/' => skip_part(&mut rest, c, Part::Pattern),
            '\\' => rest.next().and_then(|delimiter| skip_part(&mut rest, delimiter, Part::Pattern)),
            's' => rest.next().and_then(|delimiter| {
                skip_part(&mut rest, delimiter, Part::Pattern)?;
                skip_part(&mut rest, delimiter, Part::Text)?;
                // `e` and `w` are left, and are then met as the commands that they resemble.
                while rest.next_if(|flag| "gpiImM".contains(*flag) || flag.is_ascii_digit()).is_some() {}
                Some(())
            }),
            'y' => rest.next().and_then(|delimiter| {
                skip_part(&mut rest, delimiter, Part::Text)?;
                skip_part(&mut rest, delimiter, Part::Text)
            }),
            'a' | 'i' | 'c' => skip_part(&mut rest, '\n', Part::Text).or(Some(())),
            '#' => rest.find(|c| *c == '\n').map(drop).or(Some(())),
            ':' | 'b' | 't' | 'T' => {
                while rest.next_if_eq(&' ').is_some() {}
                while rest.next_if(|c| c.is_alphanumeric() || *c == '_').is_some() {}
                Some(())
            }
            _ => None,
        };
        if understood.is_none() {
            return false;
        }
    }
    true
}

#[derive(PartialEq)]
enum Part {
    /// In brackets, the delimiter stands for itself.
    Pattern,
    Text,
}

fn skip_part(rest: &mut Peekable<Chars>, delimiter: char, part: Part) -> Option<()> {
    loop {
        match rest.next()? {
            c if c == delimiter => return Some(()),
            '\\' => drop(rest.next()),
            '[' if part == Part::Pattern => skip_brackets(rest)?,
            _ => {}
        }
    }
}

fn skip_brackets(rest: &mut Peekable<Chars>) -> Option<()> {
    rest.next_if_eq(&'^');
    rest.next_if_eq(&']');
    loop {
        match rest.next()? {
            ']' => return Some(()),
            '[' if let Some(kind) = rest.next_if(|kind| ":.=".contains(*kind)) => {
                while rest.next()? != kind || rest.next_if_eq(&']').is_none() {}
            }
            _ => {}
        }
    }
}
