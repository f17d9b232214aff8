//! Draws the dialog before a landing.

use ratatui::{
    layout::{Constraint, Layout, Rect},
    text::Line,
};
use strum::VariantArray;

use super::{LandDialog, METHODS, Row};
use crate::{
    cockpit::{
        context::{Canvas, Context, Hint, Overlay, popup_width, split_left},
        overlays::rows,
        widgets::{
            Lines, Painter,
            paint::{diff, file::file_row},
            spread,
        },
    },
    command::report,
    config::{keys::Command, theme::Role},
    model::{CheckResult, Landing, Overlap, Session, text},
};

const LABELS: u16 = 11;
/// The most cautions, commits and files that are listed.
const CAUTIONS: usize = 4;
const COMMITS: usize = 4;
const FILES: usize = 10;

pub fn dialog(dialog: &mut LandDialog, canvas: &mut Canvas, bounds: Rect) {
    let cx = canvas.cx;
    let painter = canvas.painter;
    let width = popup_width(bounds);
    let room = width.saturating_sub(LABELS);
    let height = |row: &Row| match row {
        _ if !dialog.has_row(*row, cx) => 0,
        Row::Message => dialog.message.height(room, if bounds.height < 30 { 3 } else { 6 }),
        _ => 1,
    };
    let mut heights = Vec::from_iter(Row::VARIANTS.iter().map(height));
    let notes = [cautions(dialog, cx, width), dialog.progress.lines(painter, width)].concat();
    let left = usize::from(bounds.height.saturating_sub(heights.iter().sum::<u16>() + 3))
        .saturating_sub(notes.len());
    let mut below = [vec![Line::default()], contents(dialog, cx, width.into(), left), notes].concat();
    if below.len() == 1 {
        below.clear();
    }
    heights.push(below.len() as u16);
    let title = match Vec::from_iter(dialog.all(cx))[..] {
        [one] if dialog.land_all.is_none() => format!("Land {}", one.name),
        ref all => format!("Land {}", text::plural(all.len(), "session")),
    };
    let hints = canvas.keys(&hints(dialog.row, cx), width.saturating_sub(2).into());
    let inner = canvas.popup(bounds, &title, hints, heights.iter().sum::<u16>().into());
    let areas = Layout::vertical(heights.into_iter().map(Constraint::Length)).split(inner);
    canvas.lines(below, areas[Row::VARIANTS.len()]);
    let onto = dialog.plan.value().and_then(|plan| plan.onto.clone());
    let mut focused = None;
    for (&row, area) in Row::VARIANTS.iter().zip(areas.iter().copied()) {
        let [left, right] = split_left(area, LABELS);
        let (name, value) = value(dialog, row, cx);
        match row {
            Row::Target => dialog.target.draw(
                canvas.frame,
                right,
                painter,
                onto.as_deref().unwrap_or("the project's branch"),
            ),
            Row::Message => dialog.message.draw(canvas.frame, right, painter, "drawn from the work"),
            _ => canvas.lines(vec![spread(value.spans, Vec::new(), room.into())], right),
        }
        canvas.render(rows::label(painter, name, row == dialog.row), left);
        focused = focused.or((row == dialog.row).then_some(right));
    }
    if let Some((field, area)) = dialog.field().zip(focused) {
        field.show_caret(canvas.frame, area);
    }
}

fn radio(painter: &Painter, all: impl Iterator<Item = (String, bool)>) -> Line<'static> {
    Line::from_iter(all.map(|(name, is_chosen)| match is_chosen {
        true => painter.span(format!("◉ {name}  "), Role::Key),
        false => painter.muted(format!("○ {name}  ")),
    }))
}

/// A row's name, and its value unless that is a field.
fn value(dialog: &LandDialog, row: Row, cx: &Context) -> (&'static str, Line<'static>) {
    let (painter, options) = (&cx.painter, &dialog.options);
    let checkbox = |is_on, what: &str| rows::checkbox(painter, is_on, what);
    match row {
        Row::How => {
            ("As", radio(painter, Landing::VARIANTS.iter().map(|how| (how.to_string(), *how == options.how))))
        }
        Row::Target => ("Target", Line::default()),
        Row::Message => ("Message", Line::default()),
        Row::Check => match (dialog.offered_check(), dialog.plan.value()) {
            (Some(offered), _) => (
                "Check",
                checkbox(dialog.takes_offered_check, &format!("none is set; use `{offered}` from now on")),
            ),
            (None, Some(plan)) => ("Check", painter.text(report::changes::gate(plan)).into()),
            (None, None) if dialog.planned(cx).is_none() => {
                ("Check", painter.muted("that of each project").into())
            }
            (None, None) => ("Check", painter.muted("…").into()),
        },
        Row::Resolve => {
            ("Resolve", checkbox(options.resolve, "a conflict or a failure goes back to the agent"))
        }
        Row::Push => ("Push", checkbox(options.push, "push the target afterwards")),
        Row::PushFixes => {
            ("Fixes", checkbox(options.push_fixes, "push the agent's fixes to this branch, unasked"))
        }
        Row::MergeWhenGreen => {
            let name = |method: &Option<_>| method.as_ref().map_or("I merge".to_owned(), ToString::to_string);
            (
                "If green",
                radio(
                    painter,
                    METHODS.iter().map(|method| (name(method), *method == options.merge_when_green)),
                ),
            )
        }
        Row::Force => ("Force", checkbox(options.force, "land work whose own check fails")),
    }
}

/// At most `rows` lines on what would land.
fn contents(dialog: &LandDialog, cx: &Context, width: usize, rows: usize) -> Lines {
    let painter = &cx.painter;
    let cut = |mut lines: Lines, all: usize, most: usize| {
        if all > most {
            lines.truncate(most.saturating_sub(1));
            lines.extend((most > 0).then(|| painter.muted(format!("and {} more", all + 1 - most)).into()));
        }
        lines
    };
    if dialog.land_all.is_some() {
        let line = |one: &Session| {
            let size =
                one.work.size.map(|size| diff::counts(size.added, size.removed, painter)).unwrap_or_default();
            let words = if one.isolation.is_some() {
                one.work.last_words.as_deref()
            } else {
                Some("is in place, and is marked as reviewed")
            };
            spread(
                vec![painter.text(&one.name), painter.muted(format!("  {}", words.unwrap_or_default()))],
                size,
                width,
            )
        };
        return cut(dialog.all(cx).take(rows).map(line).collect(), dialog.all(cx).count(), rows);
    }
    let plan = match dialog.plan.result() {
        None => return vec![painter.muted("Reading the changes…").into()],
        Some(Err(error)) => return painter.prose(error, Role::Error, width),
        Some(Ok(plan)) => plan,
    };
    let commits = if plan.commits.is_empty() {
        "Not committed yet".to_owned()
    } else {
        text::plural(plan.commits.len(), "commit")
    };
    let heading =
        vec![painter.span(format!("{commits} · {}", text::plural(plan.size.files, "file")), Role::Heading)];
    let mut lines = vec![spread(heading, diff::counts(plan.size.added, plan.size.removed, painter), width)];
    let commit = |line: &String| spread(vec![painter.muted(line)], Vec::new(), width);
    let most = COMMITS.min(rows.saturating_sub(1) / 2);
    lines.extend(cut(plan.commits.iter().take(most).map(commit).collect(), plan.commits.len(), most));
    let most = FILES.min(rows.saturating_sub(lines.len()));
    lines.extend(cut(
        plan.files.iter().take(most).map(|file| file_row(file, painter, width)).collect(),
        plan.size.files,
        most,
    ));
    lines
}

/// A sentence on each reason to think twice.
fn cautions(dialog: &LandDialog, cx: &Context, width: u16) -> Lines {
    let mut all = Vec::new();
    for (key, (host, session)) in
        dialog.sessions.iter().filter_map(|key| Some((key, cx.hosts.session(*key)?)))
    {
        let Session { name, work, comments, .. } = session;
        all.extend((work.check == Some(CheckResult::Failed)).then(|| format!("The check of {name} fails")));
        let is_told = |other: &Overlap| {
            let theirs = host
                .board
                .sessions
                .get(&other.session)
                .filter(|one| dialog.sessions.contains(&(key.0, one.id)));
            theirs.is_some_and(|one| {
                one.id < key.1 && one.work.overlaps.iter().any(|back| back.session == key.1)
            })
        };
        all.extend(work.overlaps.iter().filter(|one| !is_told(one)).filter_map(
            |Overlap { session, file }| {
                Some(format!("{name} overlaps {} in {file}", host.board.sessions.get(session)?.name))
            },
        ));
        all.extend((!comments.is_empty()).then(|| format!("Your comments on {name} are not sent")));
        let is_entry = host.board.race_of(session).is_some();
        all.extend(
            is_entry.then(|| format!("The rivals of {name} in its race are then stopped and archived")),
        );
        let conflicts = dialog.land_all.is_some() && !work.conflicts.is_empty();
        all.extend(conflicts.then(|| format!("{name} conflicts in {}", text::some_of(&work.conflicts))));
    }
    if let Some(plan) = dialog.plan.value() {
        let own = plan.warnings.iter().filter(|_| dialog.land_all.is_none());
        all.splice(..0, plan.refusal.iter().chain(&plan.gate_warning).chain(own).cloned());
    }
    let more =
        all.len().checked_sub(CAUTIONS).filter(|more| *more > 0).map(|more| format!("And {more} more"));
    let paint = |caution: String| {
        cx.painter.marked(
            cx.painter.span("! ", Role::Attention),
            &(caution + "."),
            Role::Attention,
            width.into(),
        )
    };
    all.into_iter().take(CAUTIONS).chain(more).flat_map(paint).collect()
}

fn hints(row: Row, cx: &Context) -> Vec<Hint> {
    let own = match row {
        Row::How | Row::MergeWhenGreen => Some(("←→".to_owned(), "choose")),
        Row::Message => Some((cx.key(Command::Newline), "new line")),
        Row::Target => None,
        Row::Check | Row::Resolve | Row::Push | Row::PushFixes | Row::Force => {
            Some(("space".to_owned(), "switch"))
        }
    };
    let end = [(cx.key(Command::Complete), "next"), (cx.key(Command::Leave), "cancel")];
    [(cx.key(Command::Send), "land")].into_iter().chain(own).chain(end).collect()
}
