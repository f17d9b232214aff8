//! Paints a command with its risky parts underlined, each with its reason below it.

use std::ops::Range;

use ratatui::{
    style::{Modifier, Style},
    text::{Line, Span},
};

use super::{Breaks, Lines, Painter, hang, indent, wrap};
use crate::{
    config::theme::Role,
    model::{Class, Concern, text},
};

/// A reason further down than this may be out of sight, and is repeated at the top.
const IN_SIGHT: usize = 3;

pub fn role(class: Class) -> Role {
    if class == Class::Risky { Role::Error } else { Role::Attention }
}

pub fn lines(command: &str, concerns: &[Concern], painter: &Painter, width: usize) -> Lines {
    let inner = width.saturating_sub(2).max(1);
    let marks: Vec<_> = concerns
        .iter()
        .filter_map(|concern| {
            Some((concern.span.clone().filter(|span| command.get(span.clone()).is_some())?, concern))
        })
        .collect();
    let plain = painter.style(Role::Heading);
    let mut marked = Style::new().add_modifier(Modifier::UNDERLINED | Modifier::BOLD);
    marked =
        marked.patch(painter.style(role(concerns.first().map_or(Class::Risky, |concern| concern.class))));

    let mut warnings = Lines::new();
    let mut lines = Lines::new();
    let mut start = 0;
    for line in command.split_terminator('\n') {
        let styled =
            |spans: &[&Range<usize>]| wrap(&pieces(line, start, spans, plain, marked), inner, Breaks::Words);
        let mut rows: Vec<Lines> = styled(&marks.iter().map(|(span, _)| span).collect::<Vec<_>>())
            .into_iter()
            .map(|row| vec![row])
            .collect();
        for (span, concern) in
            marks.iter().filter(|(span, _)| (start..=start + line.len()).contains(&span.start))
        {
            // Wrapped again with this mark alone, to see where it lands.
            let alone = styled(&[span]);
            let row = alone
                .iter()
                .position(|row| row.iter().any(|part| part.style == marked))
                .unwrap_or(0)
                .min(rows.len() - 1);
            let before = alone[row].iter().take_while(|part| part.style != marked).map(Span::width).sum();
            let under = alone[row].iter().filter(|part| part.style == marked).map(Span::width).sum();
            rows[row].extend(carets(before, under, concern, painter, inner));
            if lines.len() + row >= IN_SIGHT {
                warnings.extend(painter.prose(
                    &format!("Below, `{}`: {}", text::one_line(&command[span.clone()], 40), concern.reason),
                    role(concern.class),
                    width,
                ));
            }
        }
        // A mark at the start of each line tells a new line from one that only wraps.
        lines.extend(hang(rows.concat(), painter.muted("$ "), Span::raw("  ")));
        start += line.len() + 1;
    }
    [warnings, lines].concat()
}

/// One line of the command, which begins at `start`, cut where a mark begins or ends.
fn pieces<'a>(
    text: &'a str,
    start: usize,
    marks: &[&Range<usize>],
    plain: Style,
    marked: Style,
) -> Vec<Span<'a>> {
    let within = |offset: usize| offset.saturating_sub(start).min(text.len());
    let mut cuts: Vec<_> =
        marks.iter().flat_map(|mark| [within(mark.start), within(mark.end)]).chain([0, text.len()]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    let piece = |pair: &[usize]| {
        let is_marked = marks.iter().any(|mark| mark.contains(&(start + pair[0])));
        Span::styled(&text[pair[0]..pair[1]], if is_marked { marked } else { plain })
    };
    cuts.windows(2).map(piece).collect()
}

/// The carets under a part, with the reason after them, before them, or else below.
fn carets(before: usize, under: usize, concern: &Concern, painter: &Painter, width: usize) -> Lines {
    let role = role(concern.class);
    let carets = painter.span("^".repeat(under), role);
    let reason = painter.text(&concern.reason);
    let space = |columns: usize| Span::raw(" ".repeat(columns));
    if before + under + reason.width() < width {
        vec![Line::from(vec![space(before), carets, space(1), reason])]
    } else if reason.width() < before {
        vec![Line::from(vec![space(before - reason.width() - 1), reason, space(1), carets])]
    } else {
        let reason = painter.prose(&concern.reason, Role::Text, width);
        let room = width.saturating_sub(reason.iter().map(Line::width).max().unwrap_or(0));
        [vec![Line::from(vec![space(before), carets])], indent(reason, before.min(room))].concat()
    }
}
