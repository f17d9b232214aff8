//! The few questions that the classifier puts to the file system.

use std::path::{Path, PathBuf};

use super::value::{NAME, Value, is_stand_in};
use crate::model::limits;

/// The most links in one path, as many as the kernel follows.
const MOST_LINKS: usize = 40;

/// Where an absolute path leads, as far as it exists. None if its links never end. `plain` is a
/// folder that is known to have no link in its own path.
pub fn resolve(path: &Path, plain: &Path) -> Option<PathBuf> {
    let (start, rest) = path.strip_prefix(plain).map_or((Path::new(""), path), |rest| (plain, rest));
    let (mut real, mut links) = (start.to_owned(), 0);
    let mut ahead: Vec<PathBuf> = rest.components().rev().map(|part| part.as_os_str().into()).collect();
    while let Some(part) = ahead.pop() {
        if part == Path::new("..") {
            real.pop();
        } else if part != Path::new(".") {
            real.push(part);
            // The links in these mean something else to each process.
            let is_volatile = [&b"/proc/"[..], b"/dev/"]
                .iter()
                .any(|top| real.as_os_str().as_encoded_bytes().starts_with(top));
            if !is_volatile && let Ok(target) = real.read_link() {
                links += 1;
                (links <= MOST_LINKS).then_some(())?;
                real.pop();
                ahead.extend(target.components().rev().map(|part| part.as_os_str().into()));
            }
        }
    }
    Some(real)
}

/// The existing paths that an absolute glob matches. `budget` counts the folder entries that may
/// still be looked at; past it, the answer is none.
pub fn expand(glob: &Value, budget: &mut usize) -> Option<Vec<PathBuf>> {
    let mut found = vec![PathBuf::from("/")];
    for part in glob.split('/').filter(|part| !part.is_empty()).map(Value::from) {
        if part.contains(NAME) || part.len() > limits::KIB {
            return Some(Vec::new());
        }
        if !part.contains(is_stand_in) {
            found.iter_mut().for_each(|path| path.push(&*part));
            continue;
        }
        let pattern = part.as_glob();
        for folder in std::mem::take(&mut found) {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                *budget = budget.checked_sub(1)?;
                let name = entry.file_name();
                let hidden = name.as_encoded_bytes().starts_with(b".") && !part.starts_with('.');
                if !hidden && fast_glob::glob_match(&pattern, name.as_encoded_bytes()) {
                    found.push(entry.path());
                }
            }
        }
    }
    Some(found)
}
