//! What a turn or a session has changed, or what landing its checkout would bring.

use std::path::Path;

use anyhow::{Context as _, Result};

use super::{
    files::SessionFiles,
    viewed::{Texts, ViewedFiles},
};
use crate::{
    config::{Paths, knowledge::Knowledge},
    daemon::{
        checkpoints::{TrackedWorkspace, runs_outside},
        user_git::{project_git, recorder},
    },
    model::{ChangedFile, Landing, Sentence, TurnCheckpoints, Viewed, limits, text},
    protocol::{Diff, Extent, Hunks, Page, ToLand},
    workspace::{
        checkout::{Isolated, Preview},
        checkpoint,
        checkpoint::Changes,
    },
};

/// The net changes of these turns. Other people's changes are left out, unless they are to the same files.
pub(super) fn standing(
    tracked: &TrackedWorkspace,
    turns: &[&TurnCheckpoints],
    extent: Extent,
) -> Result<Changes> {
    let mut pairs = Vec::new();
    for turn in turns {
        pairs.extend(turn.steps.iter().map(|step| (turn.began_at, (&step.before, &step.after))));
        // By itself, a turn that was undone still shows what it did.
        let amendments = turn.amendments.iter().filter(|_| extent.is_whole() || turn.undone.is_none());
        pairs.extend(amendments.map(|step| (step.at, (&step.before, &step.after))));
    }
    pairs.sort_by_key(|(at, _)| *at);
    let mut changes = tracked.store.changes(pairs.into_iter().map(|(_, pair)| pair))?;
    let uncertain = turns.iter().flat_map(|turn| &turn.steps).filter(|step| step.is_uncertain);
    for path in tracked.store.changes(uncertain.map(|step| (&step.before, &step.after)))?.keys() {
        changes.get_mut(path).into_iter().for_each(|change| change.is_uncertain = true);
    }
    Ok(changes)
}

/// Where the files of a diff come from.
enum Source {
    Nothing,
    Landing(Box<Preview>, Vec<ChangedFile>),
    Turns(TrackedWorkspace, Changes),
}

/// A file with its place among those of its source.
type Placed = (usize, ChangedFile);

impl Source {
    /// Opens the source for `extent`, and fills in the fields of `diff` that describe all its files.
    fn open(subject: &SessionFiles, extent: Extent, diff: &mut Diff) -> Result<Self> {
        let changing = || subject.turn_checkpoints.iter().filter(|turn| turn.has_changed_files());
        let turns = subject.turns(extent, changing().next_back())?;
        diff.of = turns.last().filter(|_| !extent.is_whole()).map(|turn| turn.brief());
        diff.turns = changing().map(TurnCheckpoints::brief).collect();
        if let Some(fix) = subject.session.work.fix.as_ref().filter(|_| extent == Extent::Fix) {
            let preview = Preview::of_fix(project_git(&subject.shell, subject.session.origin())?, fix)?;
            let files = flagged_files(&subject.paths, &preview)?;
            return Ok(Self::Landing(preview.into(), files));
        }
        match checkout(subject).filter(|_| extent.is_whole()).map(|checkout| preview(subject, &checkout)) {
            Some(Ok(preview)) => {
                let files = flagged_files(&subject.paths, &preview)?;
                diff.to_land = Some(to_land(&preview));
                return Ok(Self::Landing(preview.into(), files));
            }
            Some(Err(error)) => {
                diff.caveat =
                    Some(format!("This is what its turns changed, and not what would land: {error:#}"))
            }
            None => {}
        }
        if !turns.iter().any(|turn| turn.has_changed_files()) {
            return Ok(Self::Nothing);
        }
        let tracked = subject.tracked()?;
        let mut changes = standing(&tracked, &turns, extent)?;
        checkpoint::leave_others_out(&tracked.store, &mut changes)?;
        Ok(Self::Turns(tracked, changes))
    }

    /// The number of files, or of those named `only`, and those after the first `skip`.
    fn files(
        &self,
        only: Option<&str>,
        skip: usize,
    ) -> (usize, Box<dyn Iterator<Item = Result<Placed>> + '_>) {
        match (self, only) {
            (Self::Nothing, _) => (0, Box::new(std::iter::empty())),
            (Self::Landing(_, files), _) => {
                let wanted =
                    files.iter().enumerate().filter(|(_, file)| only.is_none_or(|path| file.path == path));
                let wanted = Vec::from_iter(wanted);
                (
                    wanted.len(),
                    Box::new(wanted.into_iter().skip(skip).map(|(place, file)| Ok((place, file.clone())))),
                )
            }
            (Self::Turns(tracked, changes), None) => (
                checkpoint::count_files(changes),
                Box::new(tracked.describe(changes, skip).map(|file| Ok((0, file?)))),
            ),
            (Self::Turns(tracked, changes), Some(wanted)) => {
                let mut changes = changes.clone();
                // An ignored folder is listed as one file.
                changes.retain(|path, change| {
                    path.to_string_lossy() == wanted || change.ignored() > 0 && path.starts_with(wanted)
                });
                let files = Vec::from_iter(tracked.describe(&changes, skip).map(|file| Ok((0, file?))));
                (checkpoint::count_files(&changes), Box::new(files.into_iter()))
            }
        }
    }

    fn add_hunks(&self, (place, file): &mut Placed) -> Result<()> {
        match self {
            Self::Landing(preview, _) => preview.add_hunks(*place, file),
            Self::Nothing | Self::Turns(..) => Ok(()),
        }
    }

    fn texts(&self, (place, file): &Placed) -> Result<Texts> {
        let contents = match self {
            _ if file.is_opaque || file.is_link() => [None, None],
            Self::Landing(preview, _) => preview.contents(*place)?,
            Self::Turns(tracked, changes) if let Some(change) = changes.get(Path::new(&file.path)) => {
                checkpoint::contents(&tracked.store, change)?
            }
            Self::Nothing | Self::Turns(..) => [None, None],
        };
        let [before, after] = contents.map(|content| String::from_utf8(content?).ok());
        Ok(Texts { before, after })
    }
}

fn empty() -> Diff {
    let files = Page { items: Vec::new(), next: None };
    Diff { files, count: 0, of: None, turns: Vec::new(), to_land: None, caveat: None }
}

pub fn run(subject: &SessionFiles, extent: Extent, hunks: &Hunks, after: i64) -> Result<Diff> {
    let mut diff = empty();
    let source = Source::open(subject, extent, &mut diff)?;
    let skip = usize::try_from(after)?;
    let viewed = if extent.is_whole() { ViewedFiles::of(subject)? } else { ViewedFiles::default() };
    let only = if let Hunks::Of(path) = hunks { Some(path.as_str()) } else { None };
    let with_state = |placed: Result<Placed>| {
        let mut placed = placed?;
        placed.1.viewed = viewed.state(&placed.1, || source.texts(&placed))?;
        anyhow::Ok(placed)
    };
    let (count, files) = match extent {
        Extent::Unviewed => {
            let mut all = source.files(only, 0).1.map(with_state).collect::<Result<Vec<_>>>()?;
            all.retain(|(_, file)| file.viewed != Viewed::Yes);
            (all.len(), Box::new(all.into_iter().skip(skip).map(Ok)) as Box<dyn Iterator<Item = _>>)
        }
        _ => {
            let (count, files) = source.files(only, skip);
            (count, Box::new(files.map(with_state)) as _)
        }
    };
    let complete = |placed: Result<Placed>| {
        let mut placed = placed?;
        if extent == Extent::Unviewed
            && placed.1.viewed == Viewed::Outdated
            && let Texts { before, after: Some(now) } = source.texts(&placed)?
            && let Some(then) = viewed.text(&placed.1.path, before.as_deref())
        {
            return Ok(ViewedFiles::since(placed.1, &then, &now));
        } else if matches!(hunks, Hunks::All | Hunks::Of(_)) {
            source.add_hunks(&mut placed)?;
        }
        Ok(placed.1)
    };
    fill(Diff { count, ..diff }, files.map(complete), hunks, after)
}

/// The file that the client means by `wanted`, with its hunks.
pub(super) fn find(subject: &SessionFiles, extent: Extent, wanted: &str) -> Result<ChangedFile> {
    let mut found =
        subject.meanings(wanted).map(|path| Ok(run(subject, extent, &Hunks::Of(path), 0)?.files.items.pop()));
    found.find_map(Result::transpose).with_context(|| not_among(wanted))?
}

/// Like [`find`], but with the file's old and new text in place of its hunks.
pub(super) fn find_with_texts(subject: &SessionFiles, wanted: &str) -> Result<(ChangedFile, Texts)> {
    let source = Source::open(subject, Extent::Session, &mut empty())?;
    let found = subject.meanings(wanted).find_map(|path| source.files(Some(&path), 0).1.next());
    let placed = found.with_context(|| not_among(wanted))??;
    let texts = source.texts(&placed)?;
    Ok((placed.1, texts))
}

pub(super) fn not_among(wanted: &str) -> Sentence {
    Sentence::hint(format!("{wanted} is not among the changes"), "diff --stat", "lists them")
}

/// None unless the session has a checkout now.
pub fn checkout(subject: &SessionFiles) -> Option<Isolated> {
    Isolated::present(&subject.paths.checkouts, &subject.session.workspace)
}

pub fn preview(subject: &SessionFiles, checkout: &Isolated) -> Result<Preview> {
    let git = project_git(&subject.shell, &checkout.isolation.project)?;
    let (how, onto) = match subject.session.open_pull_request() {
        Some(pull_request) => (Landing::Pr, pull_request.base.as_deref()),
        None => (Landing::Branch, None),
    };
    Preview::of(checkout, recorder(&subject.paths, git, [&checkout.path])?, how, onto)
}

pub fn flagged_files(paths: &Paths, preview: &Preview) -> Result<Vec<ChangedFile>> {
    let lists = Knowledge::only_lists(paths)?;
    let mut files = preview.files()?;
    files.iter_mut().for_each(|file| file.runs_outside = runs_outside(&lists, &file.path));
    Ok(files)
}

pub fn to_land(preview: &Preview) -> ToLand {
    let withheld = preview.withheld.iter().take(limits::CHANGE_EVENTS);
    ToLand {
        onto: preview.onto.clone(),
        began_elsewhere: preview.began_elsewhere,
        commits: preview.commits.iter().map(|commit| text::one_line(commit, 200)).collect(),
        conflicts: preview.conflicts.iter().take(limits::CHANGE_EVENTS).cloned().collect(),
        withheld: withheld.map(|path| path.display().to_string()).collect(),
    }
}

/// Fills the diff with one page of `files`, which begin at `after`.
fn fill(
    mut diff: Diff,
    files: impl Iterator<Item = Result<ChangedFile>>,
    hunks: &Hunks,
    after: i64,
) -> Result<Diff> {
    let skip = usize::try_from(after)?;
    let mut bytes = 0;
    let most = if *hunks == Hunks::Glimpse { limits::CHANGE_EVENTS } else { limits::DIFF_FILES };
    for file in files.take(most) {
        let mut file = file?;
        if matches!(hunks, Hunks::None | Hunks::Glimpse) {
            file.diff = String::new();
        } else if serde_json::to_string(&file.diff)?.len() > limits::DIFF {
            (file.diff, file.is_opaque) = (String::new(), true);
            file.note =
                Some(format!("its diff is over {} MiB, and is not shown", limits::DIFF / limits::MIB));
        }
        bytes += serde_json::to_string(&file)?.len();
        diff.files.items.push(file);
        if bytes >= limits::DIFF {
            break;
        }
    }
    diff.files.next =
        Some(skip + diff.files.items.len()).filter(|next| *next < diff.count).map(|next| next as i64);
    Ok(diff)
}
