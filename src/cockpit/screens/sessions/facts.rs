//! The panels beside a conversation: the session's facts, its plan, and what it has changed.

use std::cell::RefCell;

use anyhow::Result;
use ratatui::{layout::Rect, text::Line, widgets::Paragraph};

use crate::{
    cockpit::{
        context::{Canvas, Context, Spot, View, commands, split_top},
        conversation::{
            changes::{self, totals, turn},
            status,
        },
        widgets::{
            Lines, Painter, checklist,
            paint::file::{FLAG, file_row},
            spread,
        },
    },
    config::{keys::Command, theme::Role},
    model::{BudgetScope, Session, text},
    protocol::Diff,
};

/// Draws the facts and the plan, and gives the room that is left.
pub fn draw(canvas: &mut Canvas, session: &Session, area: Rect) -> Rect {
    let cx = canvas.cx;
    let width = usize::from(area.width.saturating_sub(4));
    let Some(transcript) = cx.transcripts.get(&session.id).filter(|_| !area.is_empty()).map(RefCell::borrow)
    else {
        return area;
    };
    let panels = [
        ("Session", about(cx, session, transcript.recalled(), width)),
        ("Plan", checklist(&transcript.plan, &cx.painter, width)),
    ];
    let mut rest = area;
    for (title, lines) in panels.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        let [own, below] = split_top(rest, (lines.len() + 2).min((area.height / 2).into()));
        canvas.render(Paragraph::new(lines).block(canvas.titled(title, false)), own);
        rest = below;
    }
    rest
}

fn about(cx: &Context, session: &Session, recalled: Option<usize>, width: usize) -> Lines {
    let usage = &session.usage;
    let budgets = &cx.board().budgets;
    let budget = budgets
        .get(&BudgetScope::Session(session.id))
        .or_else(|| budgets.get(&BudgetScope::Team(session.team?)));
    let gauge = |percent: u64| {
        let full = percent.div_ceil(10) as usize;
        format!("{}{} {percent}%", "█".repeat(full), "░".repeat(10 - full))
    };
    let facts = [
        ("id", Some(session.id.to_string())),
        ("model", session.model_label()),
        ("context", usage.context_fill().map(gauge)),
        ("memory", recalled.map(|count| format!("{count} recalled"))),
        ("tokens", status::tokens(usage)),
        ("cost", usage.cost_usd.map(text::dollars)),
        ("budget", budget.map(|one| format!("{}% of {}", one.percent_used(), one.allowance.describe()))),
        ("mode", Some(session.approvals.to_string())),
        ("sandbox", Some(session.sandbox.to_string())),
        ("chat", session.chat.as_ref().map(ToString::to_string)),
        ("branch", session.isolation.as_ref().map(|isolation| isolation.branch.clone())),
        ("issue", session.issue.map(|number| format!("#{number}"))),
        ("pull", session.pull_request.as_ref().map(|own| own.summary())),
        ("profile", (session.profile != session.agent).then(|| session.profile.clone())),
    ];
    let line = |(name, value): (&str, Option<String>)| {
        Some(spread(vec![cx.painter.muted(format!("{name:<8}")), cx.painter.text(value?)], Vec::new(), width))
    };
    facts.into_iter().filter_map(line).collect()
}

pub fn changes(canvas: &mut Canvas, whole: Option<&Result<Diff, String>>, latest: Option<&Diff>, area: Rect) {
    let painter = canvas.painter;
    let mut block = canvas.titled("Changes", false);
    if matches!(whole, Some(Ok(whole)) if !whole.turns.is_empty() || whole.count > 0) {
        block = block
            .title_bottom(canvas.label(canvas.hints(&commands![Diff, UndoTurn], area.width.into()).spans));
        canvas.spot(area, Spot::View(View::REVIEW));
    }
    let inner = canvas.block(block, area);
    let width = usize::from(inner.width);
    let lines = match (whole, latest) {
        _ if inner.is_empty() => return,
        (Some(Err(error)), _) => painter.prose(error, Role::Error, width),
        (Some(Ok(whole)), _) if whole.turns.is_empty() && whole.count == 0 => painter.prose(
            "Each file that changes during a turn shows here, whatever changed it.",
            Role::Muted,
            width,
        ),
        (Some(Ok(whole)), Some(latest)) => {
            let is_flagged =
                [whole, latest].iter().flat_map(|diff| &diff.files.items).any(|file| file.runs_outside);
            let room = usize::from(inner.height) - usize::from(is_flagged);
            let is_all = whole.files == latest.files;
            let mut lines = section(
                &turn(latest).unwrap_or_else(|| "no turn".to_owned()),
                latest,
                if is_all { room } else { room / 2 },
                painter,
                width,
            );
            if !is_all {
                lines.push(Line::default());
                lines.extend(section(
                    &changes::whole(whole),
                    whole,
                    room.saturating_sub(lines.len()),
                    painter,
                    width,
                ));
            }
            lines.extend(
                is_flagged
                    .then(|| painter.span(format!("{FLAG} later runs unsandboxed"), Role::Attention).into()),
            );
            lines
        }
        _ => return,
    };
    canvas.lines(lines, inner);
}

/// Flagged files come first, so that they are never cut off.
fn section(title: &str, diff: &Diff, height: usize, painter: &Painter, width: usize) -> Lines {
    let right = if diff.count == 0 { vec![painter.muted("nothing")] } else { totals(diff, painter) };
    let mut lines = vec![spread(vec![painter.muted(title)], right, width)];
    let shown = if diff.count < height { diff.count } else { height.saturating_sub(2) };
    let files = [true, false]
        .into_iter()
        .flat_map(|flagged| diff.files.items.iter().filter(move |file| file.runs_outside == flagged));
    lines.extend(files.take(shown).map(|file| file_row(file, painter, width)));
    let more = diff.count + 1 - lines.len();
    lines.extend((more > 0).then(|| painter.muted(format!("  and {more} more")).into()));
    lines
}
