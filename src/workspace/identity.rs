//! What makes two folders one project: a rename, or a worktree that the project itself has linked.

use std::{
    os::unix::fs::{DirEntryExt, MetadataExt},
    path::{Path, PathBuf},
};

use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, statfs};

use super::{git, read_start};
use crate::model::{FolderId, limits};

/// What identifies a folder across a rename. None if it is no folder, or its file system cannot tell one
/// folder from a later one.
pub fn of(folder: &Path) -> Option<FolderId> {
    let facts = folder.symlink_metadata().ok().filter(std::fs::Metadata::is_dir)?;
    // An overlay makes a folder anew when something in it is first written.
    (statfs(folder).ok()?.filesystem_type() != OVERLAYFS_SUPER_MAGIC).then_some(())?;
    Some(FolderId { inode: facts.ino(), born: facts.created().ok()?.try_into().ok()? })
}

/// Where a folder is now that was at `path`, if it has only got another name.
pub fn find_beside(path: &Path, id: FolderId) -> Option<PathBuf> {
    let siblings = path.parent()?.read_dir().ok()?.flatten().filter(|entry| entry.ino() == id.inode);
    siblings.map(|entry| entry.path()).find(|sibling| of(sibling) == Some(id))
}

/// The project of which `workspace` is a linked worktree. Any folder can claim that, so the project's own record decides.
pub fn main_worktree(workspace: &Path) -> Option<PathBuf> {
    let own = git::folder_of(workspace)?;
    let common = git::common_folder(&own).canonicalize().ok()?;
    (own.parent()? == common.join("worktrees")).then_some(())?;
    let linked = String::from_utf8(read_start(&own.join("gitdir"), limits::PATH).ok()?).ok()?;
    (own.join(linked.trim_end()).parent()?.canonicalize().ok()? == workspace).then_some(())?;
    // A bare repository has no main worktree, and stands for one.
    let top = common.parent().filter(|top| git::folder_of(top).as_ref() == Some(&common));
    Some(top.unwrap_or(&common).to_owned())
}
