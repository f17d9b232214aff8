//! Copies installed packages and compiler caches from a project into a checkout.
//!
//! They are copies, since through a link a session could spoil the project's own, and on an overlay their folder
//! could be neither removed nor seen from outside. The kernel shares their blocks where the file system has reflinks.

use std::{
    borrow::Cow,
    cmp::Reverse,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Component, Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use cap_std::{
    ambient_authority,
    fs::{Dir, FileType},
};
use rayon::prelude::*;
use regex::bytes::{Captures, Regex};

use crate::{config::remove_tree, model::limits, workspace};

/// The largest script or path file in which a folder's name is replaced.
const SCRIPT_BYTES: u64 = 4 * limits::MIB as u64;
const CACHE_MARK: &str = "CACHEDIR.TAG";
/// What package managers install, by the end of its path, and the file beside it that shows whose it is.
const INSTALLED: [(&str, &str); 9] = [
    ("node_modules", ""),
    (".yarn/cache", ""),
    (".yarn/unplugged", ""),
    (".pnp.cjs", ""),
    (".pnp.loader.mjs", ""),
    ("vendor/bundle", ""),
    ("vendor", "composer.json"),
    ("vendor", "go.mod"),
    ("deps", "mix.exs"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Packages,
    /// A compiler's cache, without which a build only takes longer.
    Cache,
}

/// None for an ignored file or folder that a checkout does not get.
pub fn kind_of(path: &Path) -> Option<Kind> {
    let is_installed = INSTALLED.iter().any(|(end, beside)| {
        path.ends_with(end) && (beside.is_empty() || path.with_file_name(beside).is_file())
    });
    // setuptools keeps what it knows of an editable install beside the code.
    let is_python =
        path.join("pyvenv.cfg").is_file() || path.extension().is_some_and(|end| end == "egg-info");
    match is_installed || is_python {
        true => Some(Kind::Packages),
        false => path.join(CACHE_MARK).is_file().then_some(Kind::Cache),
    }
}

/// Puts the checkout's path in the place of the project's.
pub struct Rewriter<'a> {
    /// The project's path, and others by which it was known when something was installed in it.
    names: Vec<PathBuf>,
    pattern: Regex,
    /// The path by which programs will know the checkout.
    checkout: &'a Path,
}

impl<'a> Rewriter<'a> {
    /// `installed` are folders inside the project.
    pub fn new(project: &Path, checkout: &'a Path, installed: &[PathBuf]) -> Result<Self> {
        let others = installed.iter().filter_map(|folder| name_in_environment(project, folder));
        let mut names = Vec::from_iter(others.chain([project.to_owned()]));
        // One may lie inside another.
        names.sort_by_key(|name| Reverse(name.as_os_str().len()));
        let any = Vec::from_iter(names.iter().map(|name| regex::escape(&name.to_string_lossy()))).join("|");
        let pattern = Regex::new(&format!(r#"(?m)(^|://|[^\w./-])(?:{any})([/"':\r]|$)"#))?;
        Ok(Self { names, pattern, checkout })
    }

    /// Rewrites the paths in a text. Binary content stays as it is.
    pub fn text<'c>(&self, content: &'c [u8]) -> Cow<'c, [u8]> {
        let moved = |found: &Captures| [&found[1], self.checkout.as_os_str().as_bytes(), &found[2]].concat();
        if content.contains(&0) { content.into() } else { self.pattern.replace_all(content, moved) }
    }

    /// The same path in the checkout. None for one that lies outside the project.
    pub fn path(&self, path: &Path) -> Option<PathBuf> {
        self.names.iter().find_map(|name| Some(self.checkout.join(path.strip_prefix(name).ok()?)))
    }
}

/// What a Python environment takes for the project's path. That may go through a link, or be from before a move.
fn name_in_environment(project: &Path, folder: &Path) -> Option<PathBuf> {
    let script = workspace::read_start(&project.join(folder).join("bin/activate"), limits::MIB).ok()?;
    let pattern = format!(r#"(?m)VIRTUAL_ENV=["']?(/.+)/{}["']?$"#, regex::escape(folder.to_str()?));
    let name = PathBuf::from(OsStr::from_bytes(&Regex::new(&pattern).ok()?.captures(&script)?[1]));
    // The environment alone may have been moved here, from a home that holds its interpreter.
    (!name.exists() || name.join(".git").exists()).then_some(name)
}

pub struct Copier<'a> {
    project: &'a Path,
    rewriter: &'a Rewriter<'a>,
    from: Dir,
    to: &'a Path,
    /// Before any of the checkout's own files was written.
    before_checkout: SystemTime,
}

impl<'a> Copier<'a> {
    pub fn new(project: &'a Path, rewriter: &'a Rewriter, to: &'a Path) -> Result<Self> {
        let from = Dir::open_ambient_dir(project, ambient_authority())?;
        let before_checkout = to.join(".git/objects").metadata()?.modified()? - Duration::from_secs(1);
        Ok(Self { project, rewriter, from, to, before_checkout })
    }

    /// A large cache is passed over where its copy would take its full size.
    pub fn copy(&self, path: &Path, kind: Kind) -> Result<()> {
        if kind == Kind::Cache && !self.can_reflink(&path.join(CACHE_MARK)) && self.is_large(path) {
            return Ok(());
        }
        // What the project names may have brought a part of it.
        remove_tree(&self.to.join(path)).ok();
        if !self.from.symlink_metadata(path)?.is_dir() {
            return self.copy_file(self.from.open(path)?.into_std(), path);
        }
        let threads = rayon::ThreadPoolBuilder::new().num_threads(4).build()?;
        threads.install(|| self.copy_folder(&self.from.open_dir(path)?, path))
    }

    fn can_reflink(&self, file: &Path) -> bool {
        let both = self.from.open(file).ok().zip(tempfile::tempfile_in(self.to).ok());
        both.is_some_and(|(source, copy)| rustix::fs::ioctl_ficlone(copy, source).is_ok())
    }

    fn is_large(&self, folder: &Path) -> bool {
        let mut bytes = 0;
        workspace::walk(&self.project.join(folder)).any(|entry| {
            bytes += entry.metadata().map_or(0, |facts| facts.len());
            bytes > limits::COPIED_CACHE
        })
    }

    fn copy_folder(&self, from: &Dir, folder: &Path) -> Result<()> {
        fs::create_dir(self.to.join(folder))?;
        let listed =
            from.entries()?.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))));
        let copy = |(name, kind): &(OsString, FileType)| {
            let path = folder.join(name);
            if kind.is_symlink() {
                Ok(symlink(self.moved_link(folder, from.read_link_contents(name)?), self.to.join(path))?)
            } else if kind.is_dir() && name != "__pycache__" {
                self.copy_folder(&from.open_dir(name)?, &path)
            } else if kind.is_file() {
                let source =
                    workspace::open_nonblocking(from, name).with_context(|| name.display().to_string())?;
                self.copy_file(source.into_std(), &path)
            } else {
                Ok(())
            }
        };
        // A build in the project may remove a file meanwhile.
        let is_gone = |error: &anyhow::Error| {
            error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let entries = listed.collect::<io::Result<Vec<_>>>()?;
        entries.par_iter().try_for_each(|entry| {
            copy(entry).or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })
        })
    }

    /// A link into the project comes to lead into the checkout, and one out of it keeps its target.
    fn moved_link(&self, folder: &Path, link: PathBuf) -> PathBuf {
        let ups = link.components().take_while(|part| *part == Component::ParentDir).count();
        match self.rewriter.path(&link) {
            Some(moved) => moved,
            None if ups > folder.components().count() => {
                let above = self.project.join(folder).ancestors().nth(ups).unwrap_or("/".as_ref()).to_owned();
                above.join(PathBuf::from_iter(link.components().skip(ups)))
            }
            None => link,
        }
    }

    /// What names the project by its whole path comes to name the checkout, or its tests would run the project's code.
    fn copy_file(&self, mut source: File, path: &Path) -> Result<()> {
        let facts = source.metadata()?;
        let mut copy = File::create_new(self.to.join(path))?;
        if facts.len() <= SCRIPT_BYTES && may_name_folders(path) {
            let mut content = Vec::new();
            source.read_to_end(&mut content)?;
            copy.write_all(&self.rewriter.text(&content))?;
        } else {
            io::copy(&mut source, &mut copy)?;
        }
        copy.set_permissions(facts.permissions())?;
        // A compiler must find its output older than the checkout's code, or it would keep the project's.
        Ok(copy.set_modified(facts.modified()?.min(self.before_checkout))?)
    }
}

/// Installers write whole paths into launchers, and into the files of an editable install.
fn may_name_folders(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    file.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"))
        || [".pth", ".egg-link", "direct_url.json", "pyvenv.cfg", ".modules.yaml"]
            .iter()
            .any(|end| name.ends_with(end))
        || name.starts_with("__editable__")
        || name.starts_with("_editable_")
}
