//! A preview of what a session has changed: fetching it, and its totals.

use anyhow::Result;
use ratatui::text::Span;

use crate::{
    cockpit::{
        context::{Context, Notice, Query, calls},
        widgets::{
            Painter,
            paint::{diff, file::FLAG},
        },
    },
    config::theme::Role,
    model::{SessionId, text},
    protocol::{Diff, Extent, Hunks, Update},
};

pub fn fetch(preview: &mut Query<SessionId, Diff>, cx: &mut Context, session: SessionId, extent: Extent) {
    preview.fetch(cx, session, |cx, _| calls::diff(cx, session, extent, Hunks::Glimpse, 0));
}

pub fn fetch_selected(cx: &mut Context) {
    let (Some(session), mut preview) = (cx.selected.session, std::mem::take(&mut cx.selected.changes)) else {
        return;
    };
    fetch(&mut preview, cx, session, Extent::Session);
    cx.selected.changes = preview;
}

pub fn of_selected(cx: &Context) -> Option<&Result<Diff, String>> {
    cx.selected.changes.of(&cx.selected.session?)
}

/// Whether the selected session has changed something, or has something to land.
pub fn exist(cx: &Context) -> bool {
    matches!(of_selected(cx), Some(Ok(diff)) if !diff.turns.is_empty() || diff.count > 0)
}

/// Expires a query about a diff when that may have changed. `session` gives the session of the query's key.
pub fn notify<K: Clone + PartialEq + 'static, T: 'static>(
    query: &mut Query<K, T>,
    notice: &Notice,
    session: fn(&K) -> SessionId,
) {
    match notice {
        Notice::HostChanged => *query = Query::default(),
        // The user's editor may have changed a file.
        Notice::Outdated | Notice::Returned(_) => query.expire(),
        Notice::Pushed(Update::FilesChanged(changed)) if query.asked().map(session) == Some(*changed) => {
            query.expire()
        }
        _ => {}
    }
}

/// The added and removed lines, with an ellipsis if not all files are counted.
pub fn totals(diff: &Diff, painter: &Painter) -> Vec<Span<'static>> {
    let sum = diff.sum();
    let mut spans = diff::counts(sum.added, sum.removed, painter);
    spans.extend(diff.files.next.map(|_| painter.muted("…")));
    spans
}

/// The number of files with their totals; empty if nothing has changed.
pub fn brief(diff: Option<&Diff>, painter: &Painter) -> Vec<Span<'static>> {
    let Some(diff) = diff.filter(|diff| diff.count > 0) else { return Vec::new() };
    let flag = diff
        .files
        .items
        .iter()
        .any(|file| file.runs_outside)
        .then(|| painter.span(format!("{FLAG} "), Role::Attention));
    let files = painter.muted(format!("{} ", text::plural(diff.count, "file")));
    flag.into_iter().chain([files]).chain(totals(diff, painter)).collect()
}

/// The title of a whole session's diff.
pub fn whole(diff: &Diff) -> String {
    match diff.to_land.as_ref().map(|to_land| &to_land.onto) {
        Some(Some(onto)) => format!("to land on {}", text::one_line(onto, 40)),
        Some(None) => "to land".to_owned(),
        None => "whole session".to_owned(),
    }
}

/// The title of one turn's diff. None for any other diff.
pub fn turn(diff: &Diff) -> Option<String> {
    diff.of.map(|turn| format!("{turn}{}", if turn.is_undone { ", undone" } else { "" }))
}
