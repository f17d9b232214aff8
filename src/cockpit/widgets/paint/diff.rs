//! A file's hunks, with line numbers, signs and syntax colours.

use std::path::Path;

use ratatui::{style::Style, text::Span};

use super::{Breaks, Lines, Painter, hang, wrap};
use crate::{
    config::theme::Role,
    model::{FileDiff, text},
};

/// Paints at most `most` of the diff's lines, and also gives the number that it left out.
pub fn lines(file: &FileDiff, painter: &Painter, width: usize, most: usize) -> (Lines, usize) {
    // `lines` drops the CR of a CRLF file, which would otherwise show at the end of every line.
    let rows: Vec<_> = file.diff.lines().collect();
    let code: String =
        rows.iter().take(most.saturating_add(1)).flat_map(|row| [split(row).1, "\n"]).collect();
    let coloured = painter.code(&code, language(&file.path), Role::Text);
    let is_coloured =
        painter.highlights.get(language(&file.path), &code).is_some_and(|lines| !lines.is_empty());
    let highest = rows.iter().filter_map(|row| starts(row)).map(|(old, new)| old.max(new)).max();
    let digits = highest.map_or(0, |highest| highest.saturating_add(rows.len()).to_string().len());

    let mut painted = Vec::new();
    let mut numbers = None;
    let mut used = 0;
    for (row, spans) in rows.iter().zip(coloured) {
        if painted.len() >= most {
            break;
        }
        used += 1;
        let (sign, role, tint) = match split(row).0 {
            Some('+') => ('+', Role::Added, Role::AddedLine),
            Some('-') => ('-', Role::Removed, Role::RemovedLine),
            Some(_) => (' ', Role::Text, Role::Text),
            None if row.starts_with("@@") => {
                numbers = starts(row);
                painted.extend((used > 1).then(|| painter.muted(format!("{:>digits$}", "⋮")).into()));
                continue;
            }
            None => {
                painted.extend(painter.prose(row.trim_start_matches("\\ "), Role::Muted, width));
                // Clipping took an unknown number of lines.
                numbers.take_if(|_| row.starts_with('['));
                continue;
            }
        };
        let number = numbers.as_mut().map(|(old, new)| {
            let number = if sign == '-' { *old } else { *new };
            (*old, *new) =
                (old.saturating_add((sign != '+').into()), new.saturating_add((sign != '-').into()));
            number.to_string()
        });
        // Without a tint behind it, a removed line in syntax colours would look like one that stays.
        let tint = painter.style(tint);
        let spans: Vec<_> = match !is_coloured || sign == '-' && tint.bg.is_none() {
            true => spans.into_iter().map(|span| span.style(painter.style(role))).collect(),
            false => spans,
        };
        let room = width.saturating_sub(digits + 3).max(1);
        let body =
            tinted(wrap(&spans, room, Breaks::Anywhere), painter.span(format!(" {sign} "), role), room, tint);
        let gutter = |number: &str| painter.muted(format!("{number:>digits$}"));
        painted.extend(hang(body, gutter(&number.unwrap_or_default()), gutter("")));
    }
    let cut_short = painted.len() > most;
    painted.truncate(most);
    (painted, rows.len() - used + usize::from(cut_short))
}

/// Hangs `lines`, of at most `room` columns, from `sign`, and lays a tint under them all.
pub fn tinted(lines: Lines, sign: Span<'static>, room: usize, tint: Style) -> Lines {
    let mut lines = hang(lines, sign, Span::raw("   "));
    for line in &mut lines {
        line.spans.push(Span::raw(" ".repeat((room + 3).saturating_sub(line.width()))));
        line.spans.iter_mut().for_each(|span| span.style = tint.patch(span.style));
    }
    lines
}

/// The sign and the code of a line that is part of the file.
fn split(row: &str) -> (Option<char>, &str) {
    match row.chars().next() {
        Some(sign @ ('+' | '-' | ' ')) => (Some(sign), &row[1..]),
        _ => (None, ""),
    }
}

/// The first old and new line numbers in `@@ -41,3 +41,4 @@`.
pub fn starts(row: &str) -> Option<(usize, usize)> {
    let (old, new) = row.strip_prefix("@@ -")?.split_once(" +")?;
    let first = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    Some((first(old)?, first(new)?))
}

pub fn language(path: &Path) -> &str {
    path.extension().or(path.file_name()).and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn counts(added: usize, removed: usize, painter: &Painter) -> Vec<Span<'static>> {
    let added = (added > 0 || removed == 0).then(|| painter.span(format!("+{added}"), Role::Added));
    let space = if added.is_some() { " " } else { "" };
    added
        .into_iter()
        .chain((removed > 0).then(|| painter.span(format!("{space}−{removed}"), Role::Removed)))
        .collect()
}

/// A diff that is read on a page of its own, up to a length.
pub fn page(diff: &FileDiff, painter: &Painter, width: usize) -> Lines {
    let (mut lines, left) = lines(diff, painter, width, 1000);
    lines.extend((left > 0).then(|| painter.muted(format!("… {}", text::plural(left, "more line"))).into()));
    lines
}

#[test]
fn lines_are_numbered_by_side_and_the_rest_is_counted() {
    let hunks = "@@ -9,2 +9,3 @@\n keep\r\n-old\n+new\n+a line that wraps\n@@ -40 +41 @@\n-x\n+y\n";
    let file = FileDiff::from_hunks("a.txt".into(), crate::model::FileStatus::Modified, hunks.into());
    let paint = |most| {
        let (lines, left) = lines(&file, &super::plain_painter(), 16, most);
        (lines.iter().map(|line| line.to_string().trim_end().to_owned()).collect::<Vec<_>>(), left)
    };
    let all =
        [" 9   keep", "10 - old", "10 + new", "11 + a line that", "      wraps", " ⋮", "40 - x", "41 + y"];
    assert_eq!(paint(usize::MAX), (all.map(String::from).to_vec(), 0));
    assert_eq!(paint(2).1, 5);
}
