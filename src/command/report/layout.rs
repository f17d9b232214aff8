//! Lays plain text out in lines, paragraphs and tables.

use unicode_width::UnicodeWidthStr;

pub fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

/// Pads each column to its widest cell.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    lines(rows.iter().map(|row| {
        let padded: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())))
            .collect();
        padded.trim_end().to_owned()
    }))
}

pub fn titled<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(titles.map(str::to_owned)).chain(rows).collect();
    if rows.len() == 1 { String::new() } else { table(&rows) }
}

/// A table of names and values, without the names that have no value.
pub fn facts(all: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    table(&Vec::from_iter(all.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?]))))
}

pub fn with_reason(state: impl std::fmt::Display, reason: Option<impl std::fmt::Display>) -> String {
    reason.map_or_else(|| state.to_string(), |reason| format!("{state} ({reason})"))
}

/// Joins the parts that are not empty with blank lines.
pub fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n\n")
}

pub fn or_else(text: String, if_empty: impl Into<String>) -> String {
    if text.is_empty() { if_empty.into() } else { text }
}
