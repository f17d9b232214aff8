//! Completes paths and file names, and ranks anything else that is offered.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use nucleo_matcher::{
    Config, Matcher, Utf32Str,
    pattern::{AtomKind, CaseMatching, Normalization, Pattern},
};

use crate::{config::expand_home, model::Offer};

const MOST: usize = 50;
/// In a huge tree, a quick answer from a part of it beats a late one.
const WALK_TIME: Duration = Duration::from_millis(200);

/// The offers that match `query` loosely, best first.
pub fn rank(offers: impl Iterator<Item = Offer>, query: &str) -> Vec<Offer> {
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
    let mut buffer = Vec::new();
    let scored =
        |offer: Offer| Some((pattern.score(Utf32Str::new(&offer.name, &mut buffer), &mut matcher)?, offer));
    let mut matches: Vec<_> = offers.filter_map(scored).collect();
    if !query.is_empty() {
        matches.sort_by_key(|(score, offer)| (std::cmp::Reverse(*score), offer.name.len()));
    }
    matches.into_iter().take(MOST).map(|(_, offer)| offer).collect()
}

/// Files below `cwd` that git does not ignore.
pub fn files(cwd: &Path, query: &str) -> Vec<Offer> {
    let began = Instant::now();
    let mut walk = ignore::WalkBuilder::new(cwd);
    walk.hidden(false).filter_entry(|entry| entry.file_name() != ".git").sort_by_file_name(Ord::cmp);
    let entries = walk.build().flatten().take_while(|_| began.elapsed() < WALK_TIME);
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    rank(
        files.filter_map(|entry| Some(Offer::new(entry.path().strip_prefix(cwd).ok()?.to_str()?, ""))),
        query,
    )
}

/// The ways in which the last part of `typed` goes on. A folder ends in a slash.
pub fn paths(cwd: &Path, typed: &str, wanted: impl Fn(&Path) -> bool) -> Vec<Offer> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let entries = cwd.join(expand_home(Path::new(folder), std::env::home_dir().as_deref())).read_dir();
    let mut names: Vec<_> = entries
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
        .filter(|(name, path)| {
            name.starts_with(start) && (!name.starts_with('.') || !start.is_empty()) && wanted(path)
        })
        .map(|(name, path)| format!("{folder}{name}{}", if path.is_dir() { "/" } else { "" }))
        .collect();
    names.sort();
    names.into_iter().take(MOST).map(|name| Offer::new(name, "")).collect()
}

#[test]
fn completion_leaves_out_what_is_ignored_or_hidden() {
    let repo = tempfile::tempdir().unwrap();
    for path in [".git/auth", "src/auth.rs", "target/auth.o", "setup.py"] {
        std::fs::create_dir_all(repo.path().join(path).parent().unwrap()).unwrap();
        std::fs::write(repo.path().join(path), "").unwrap();
    }
    std::fs::write(repo.path().join(".gitignore"), "target").unwrap();
    let names = |offers: Vec<Offer>| offers.into_iter().map(|offer| offer.name).collect::<Vec<_>>();

    assert_eq!(names(files(repo.path(), "auth")), ["src/auth.rs"]);
    assert_eq!(names(paths(repo.path(), "", Path::is_dir)), ["src/", "target/"]);
    assert_eq!(names(paths(repo.path(), "src/a", |_| true)), ["src/auth.rs"]);
}
