//! Works out the size of a session's changes, and how they would merge.

use anyhow::Result;

use crate::{
    daemon::changes::{SessionFiles, diff, review},
    model::{ChangeSum, Comment, Landing, Session, limits},
    protocol::{Extent, Hunks},
    workspace::checkout::ChangedLines,
};

#[derive(Default)]
pub struct Measure {
    size: Option<ChangeSum>,
    conflicts: Vec<String>,
    onto: Option<String>,
    /// The work has landed, perhaps with a session that is stacked on it, and nothing has changed since.
    is_as_landed: bool,
    /// The project's branch has all of it.
    is_merged: bool,
    /// None unless it has a checkout with work of its own.
    pub lines: Option<ChangedLines>,
    moved_comments: Vec<(Comment, usize)>,
}

impl Measure {
    pub fn in_place(files: &SessionFiles) -> Result<Self> {
        let size = diff::run(files, Extent::Session, &Hunks::None, 0)?.sum();
        Ok(Self {
            size: Some(size).filter(|size| size.files > 0),
            moved_comments: review::moved_comments(files)?,
            ..Self::default()
        })
    }

    pub fn of_checkout(files: &SessionFiles) -> Result<Self> {
        let Some(checkout) = diff::checkout(files) else { return Ok(Self::default()) };
        let preview = diff::preview(files, &checkout)?;
        let changed = preview.files()?;
        let lines = preview.has_work.then(|| preview.changed_lines(&checkout)).transpose()?;
        lines.iter().try_for_each(|lines| lines.save(&checkout))?;
        let is_empty = changed.is_empty() && preview.conflicts.is_empty();
        let is_open = !is_empty && !preview.is_as_landed;
        Ok(Self {
            size: is_open.then(|| ChangeSum::of(&changed)),
            // Someone who only checks its branch out has not merged it.
            is_merged: is_empty && preview.onto.as_ref() != Some(&checkout.isolation.branch),
            conflicts: preview
                .conflicts
                .into_iter()
                .filter(|_| is_open)
                .take(limits::CHANGE_EVENTS)
                .collect(),
            onto: preview.onto,
            is_as_landed: preview.is_as_landed,
            lines,
            moved_comments: review::moved_comments(files)?,
        })
    }

    pub fn apply(self, Session { work, comments, .. }: &mut Session) {
        comments.renumber(&self.moved_comments);
        (work.has_changes, work.is_measured) = (self.size.is_some(), true);
        (work.size, work.conflicts, work.onto) = (self.size, self.conflicts, self.onto);
        if self.is_merged && (self.is_as_landed || work.landed.is_some()) {
            work.landed = Some(Landing::Merge);
        }
    }
}
