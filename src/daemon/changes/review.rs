//! Marks files as viewed, and finds the line that a comment is about.

use anyhow::{Context as _, Result, ensure};

use super::{diff, files::SessionFiles, viewed::ViewedFiles};
use crate::{
    daemon::{
        context::{Context, Handled, Job},
        sessions,
    },
    model::{Comment, Fingerprint, Place},
    protocol::{Extent, Hunks, Topic, Update},
    workspace::hunks::Hunk,
};

/// `work` changes the viewed marks, and returns the message for the user.
fn change_marks(
    files: SessionFiles,
    work: impl FnOnce(&SessionFiles) -> Result<String> + Send + 'static,
) -> Handled {
    let id = files.session.id;
    let then = move |sentence: Result<String>, cx: &mut Context| {
        cx.journal.push(Topic::Board, Update::FilesChanged(id));
        sentence.map(Handled::done)
    };
    Handled::Job(Job::new(vec![id], move || work(&files), then))
}

pub fn view(files: SessionFiles, path: String, version: Option<Fingerprint>) -> Handled {
    change_marks(files, move |files| {
        let (file, texts) = diff::find_with_texts(files, &path)?;
        ensure!(
            version.is_none_or(|shown| shown == file.version),
            "{path} has changed again; look at it once more"
        );
        ViewedFiles::of(files)?.mark(&file, &texts)?;
        Ok(format!("{} is marked as viewed", file.path))
    })
}

pub fn unview(files: SessionFiles, path: String) -> Handled {
    change_marks(files, move |files| {
        let unmarked = ViewedFiles::of(files)?.unmark(files.meanings(&path))?;
        Ok(format!(
            "{} is no longer marked as viewed",
            unmarked.with_context(|| format!("{path} is not marked as viewed"))?
        ))
    })
}

/// Each comment whose line has moved, with the number that it has now.
pub fn moved_comments(files: &SessionFiles) -> Result<Vec<(Comment, usize)>> {
    let mut moved = Vec::new();
    for comments in files.session.comments.all().chunk_by(|one, other| one.path == other.path) {
        let listed = diff::run(files, Extent::Session, &Hunks::Of(comments[0].path.clone()), 0)?.files.items;
        let hunks = Vec::from_iter(listed.iter().flat_map(|file| Hunk::all(&file.diff)));
        for comment in comments {
            let Place { line, removed } = comment.place;
            let lines = hunks.iter().flat_map(|hunk| hunk.lines(removed));
            let alike =
                lines.filter(|(_, code)| Comment::quote(code) == comment.code).map(|(number, _)| number);
            let now = alike.min_by_key(|number| number.abs_diff(line)).filter(|number| *number != line);
            moved.extend(now.map(|number| (comment.clone(), number)));
        }
    }
    Ok(moved)
}

pub fn comment(files: SessionFiles, wanted: String, place: Place, text: String) -> Handled {
    let id = files.session.id;
    let quote = move || {
        let Place { line, removed } = place;
        if text.trim().is_empty() {
            let paths = Vec::from_iter(files.meanings(&wanted));
            let old = files
                .session
                .comments
                .all()
                .iter()
                .find(|old| old.place == place && paths.contains(&old.path));
            return Ok(Comment {
                text,
                ..old.with_context(|| format!("{wanted}:{line} has no comment"))?.clone()
            });
        }
        let file = diff::find(&files, Extent::Session, &wanted)?;
        let code =
            Hunk::all(&file.diff).iter().flat_map(|hunk| hunk.lines(removed)).find(|one| one.0 == line);
        let (_, code) = code.with_context(|| format!("the diff of {wanted} does not show line {line}"))?;
        anyhow::Ok(Comment { code: Comment::quote(code), path: file.path, place, text })
    };
    Handled::Job(Job::new(Vec::new(), quote, move |comment, cx| sessions::comment(cx, id, comment?)))
}
