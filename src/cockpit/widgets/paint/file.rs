//! Paints the row of a changed file.

use ratatui::text::{Line, Span};

use super::{Painter, diff, spread, truncate_start};
use crate::{
    config::theme::Role,
    model::{ChangedFile, FileStatus, Viewed, text},
};

/// Stands beside a file that runs outside the sandbox.
pub const FLAG: &str = "▲";

/// A path that is too long loses its start, since its end says more.
pub fn file_row(file: &ChangedFile, painter: &Painter, width: usize) -> Line<'static> {
    let role = match file.status {
        FileStatus::Added => Role::Added,
        FileStatus::Deleted => Role::Removed,
        FileStatus::Modified | FileStatus::Written => Role::Accent,
    };
    let mut left = vec![painter.span(format!("{} ", file.status.letter()), role)];
    left.extend(file.runs_outside.then(|| painter.span(format!("{FLAG} "), Role::Attention)));
    let right = if file.added + file.removed == 0 {
        Vec::new()
    } else {
        diff::counts(file.added, file.removed, painter)
    };
    let room = width.saturating_sub(left.iter().chain(&right).map(Span::width).sum::<usize>() + 1);
    let name = truncate_start(&text::one_line(&file.path, 400), room);
    left.push(if file.viewed == Viewed::Yes { painter.muted(name) } else { painter.text(name) });
    spread(left, right, width)
}
