//! Draws the board with its headings, and the start of the queue.

use std::collections::BTreeMap;

use ratatui::{
    layout::Rect,
    text::{Line, Span},
};

use super::row::Columns;
use crate::{
    cockpit::{
        context::{Canvas, Context, Focus, Spot},
        conversation::status,
        hosts::outline::{Group, Row},
        widgets::{Scroll, cut, filtered_title, spread, width_of},
    },
    config::{keys::Command, theme::Role},
    model::{Session, Stage, text},
};

fn sessions_in<'a>(cx: &'a Context, rows: &'a [Row]) -> impl Iterator<Item = &'a Session> {
    rows.iter()
        .filter_map(|row| if let Row::Session(key) = row { Some(cx.hosts.session(*key)?.1) } else { None })
}

/// How many of these rows are in each stage that is not at rest. Failures of all kinds count as one.
fn count_stages(cx: &Context, rows: &[Row]) -> BTreeMap<Stage, usize> {
    let mut counts = BTreeMap::new();
    for stage in sessions_in(cx, rows).map(Stage::of).filter(|stage| *stage <= Stage::Landing) {
        let is_failure = matches!(stage, Stage::CheckFailed | Stage::Conflict);
        *counts.entry(if is_failure { Stage::Failed } else { stage }).or_default() += 1;
    }
    counts
}

fn signs(cx: &Context, counts: &BTreeMap<Stage, usize>) -> Vec<Span<'static>> {
    let sign = |(stage, count): (&Stage, &usize)| {
        let (sign, role, _) = status::of_stage(*stage);
        cx.painter.span(format!(" {sign}{count}"), role)
    };
    counts.iter().map(sign).collect()
}

fn project_name(cx: &Context, group: &Group) -> String {
    let label = cx.hosts.get(group.host).map(|host| cx.hosts.label(host)).unwrap_or_default();
    let name = group.project.file_name();
    let groups = &cx.hosts.outline.groups;
    let has_same_name = |other: &Group| {
        other.host == group.host && other.project != group.project && other.project.file_name() == name
    };
    match name.filter(|_| !groups.iter().any(has_same_name)) {
        Some(name) => format!("{label}{}", name.display()),
        None => label + &cx.path(&group.project),
    }
}

fn is_all_scripted(cx: &Context, group: &Group) -> bool {
    sessions_in(cx, &cx.hosts.outline.rows[group.rows.clone()]).all(|session| session.scripted)
}

fn heading(cx: &Context, group: &Group, width: usize) -> Line<'static> {
    let painter = &cx.painter;
    let rows = &cx.hosts.outline.rows[group.rows.clone()];
    let onto =
        sessions_in(cx, rows).filter(|one| one.work.has_changes).find_map(|one| one.work.onto.as_deref());
    let notes = is_all_scripted(cx, group).then_some("scripted").into_iter().chain(onto);
    let mut left = vec![painter.span(project_name(cx, group), Role::Heading)];
    left.extend(notes.map(|note| painter.muted(format!(" · {}", text::one_line(note, 40)))));
    let counts = count_stages(cx, rows);
    let word = |(stage, count): (&Stage, &usize)| match stage {
        Stage::NeedsYou if *count > 1 => format!("{count} need you"),
        Stage::Failed => format!("{count} failing"),
        Stage::Landing => format!("{count} in the queue"),
        _ => format!("{count} {}", status::of_stage(*stage).2),
    };
    let words = vec![painter.muted(Vec::from_iter(counts.iter().map(word)).join(" · "))];
    let right = if width_of(&left) + width_of(&words) < width { words } else { signs(cx, &counts) };
    spread(left, right, width)
}

/// Names the projects that need the operator in rows which are out of sight.
fn offscreen_projects(
    cx: &Context,
    arrow: &str,
    hidden: std::ops::Range<usize>,
    width: usize,
) -> Vec<Span<'static>> {
    let outline = &cx.hosts.outline;
    let mut spans = Vec::new();
    for group in &outline.groups {
        let rows = outline.rows.get(group.rows.start.max(hidden.start)..group.rows.end.min(hidden.end));
        let mut counts = count_stages(cx, rows.unwrap_or_default());
        counts.retain(|stage, _| stage.needs_operator());
        if !counts.is_empty() && width_of(&spans) < width {
            let gap = if spans.is_empty() { arrow } else { " " };
            spans.push(cx.painter.muted(format!("{gap} {}", project_name(cx, group))));
            spans.extend(signs(cx, &counts));
        }
    }
    cut(spans, width)
}

pub fn draw(canvas: &mut Canvas, scroll: &mut Scroll, area: Rect) {
    let cx = canvas.cx;
    let painter = canvas.painter;
    let height = usize::from(area.height.saturating_sub(2));
    let outline = &cx.hosts.outline;
    let selected = cx.selected_key();
    let rows = &outline.rows;
    let place = rows.iter().position(|row| matches!(row, Row::Session(key) if Some(*key) == selected));
    // The headings above the selection and the row below it stay in sight, where there is room for them.
    let at = place.unwrap_or(0);
    let [.., window] =
        [at + 1, at.saturating_sub(2), at].map(|row| scroll.window_with(row, rows.len(), height));

    let mut title = filtered_title("Sessions", cx.board().filter(), painter);
    let marked = outline.marked.len();
    title.extend((marked > 0).then(|| painter.span(format!(" · {marked} marked"), Role::Key)));
    let number = outline.sessions().position(|key| Some(key) == selected).map_or(0, |place| place + 1);
    let counter = (rows.len() > height).then(|| format!("{number} of {}", outline.sessions().count()));
    let counter = canvas.note(counter, Role::Muted);
    let whole = usize::from(area.width).saturating_sub(8);
    let above = offscreen_projects(
        cx,
        "↑",
        0..window.start + usize::from(window.start > 0),
        whole.saturating_sub(width_of(&title)),
    );
    let below = offscreen_projects(cx, "↓", window.end..rows.len(), whole.saturating_sub(counter.width()));
    let block = canvas.panel(title, cx.focus == Focus::List).title(canvas.label(above).right_aligned());
    let inner =
        canvas.block(block.title_bottom(canvas.label(below)).title_bottom(counter.right_aligned()), area);
    if rows.is_empty() {
        let text = format!("None matches. {} clears the filter.", cx.key(Command::Back));
        return canvas.centred(inner, painter.prose(&text, Role::Muted, inner.width.into()));
    }

    let width = usize::from(inner.width);
    let columns = Columns::measure(cx, inner.width.into());
    for (index, area) in window.clone().zip(inner.rows()) {
        let group = outline.groups.partition_point(|group| group.rows.end <= index);
        // The first row always says whose sessions these are.
        let is_heading = index == window.start && Some(index) != place;
        let (line, spot) = match if is_heading { Row::Project(group) } else { rows[index] } {
            Row::Project(group) => (heading(cx, &outline.groups[group], width), None),
            Row::Team(host, team) => {
                let Some((host, team)) =
                    cx.hosts.get(host).and_then(|host| Some((host, host.board.teams.get(&team)?)))
                else {
                    continue;
                };
                let name = painter.text(format!("  {}{}", cx.hosts.label(host), team.name));
                (spread(vec![name, painter.muted(format!(" · {}", team.goal))], Vec::new(), width), None)
            }
            Row::Session(key) => {
                let Some((host, session)) = cx.hosts.session(key) else { continue };
                let says_scripted = session.scripted && !is_all_scripted(cx, &outline.groups[group]);
                (columns.row(cx, host, session, says_scripted), Some(Spot::Session(key.0, key.1)))
            }
            Row::Folded { landed, done } => {
                let counts = [(landed, "landed"), (done, "done")].into_iter().filter(|(count, _)| *count > 0);
                let counts = Vec::from_iter(counts.map(|(count, word)| format!("{count} {word}"))).join(", ");
                let text = format!("  and {counts}; {} lists them", cx.key(Command::Finished));
                (spread(vec![painter.muted(text)], Vec::new(), width), Some(Spot::Folded))
            }
        };
        canvas.row(area, line, Some(index) == place);
        canvas.spot(area, spot.unwrap_or(Spot::Row(index)));
    }
}

pub fn queue(canvas: &mut Canvas, area: Rect) {
    let cx = canvas.cx;
    let painter = canvas.painter;
    let inner = canvas.block(canvas.titled("Queue", false), area);
    canvas.list(inner, 0..inner.height.into(), None, cx.hosts.queued(), |_, (host, id)| {
        let task = &host.board.tasks[id];
        let width = usize::from(inner.width);
        let spans = vec![
            painter.span(cx.hosts.label(host), Role::Accent),
            painter
                .muted(text::one_line(&host.board.sessions[&task.session].name, (width / 4).max(10)) + " "),
            painter.text(text::one_line(&task.prompt.labelled(), width)),
        ];
        (spread(spans, Vec::new(), width), Spot::Task(host.id, id))
    });
}
