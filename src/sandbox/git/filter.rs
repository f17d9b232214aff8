//! Serves a git folder to a sandbox over FUSE, and holds each write against the [`Rules`]. The sandbox
//! never has the folder itself, so there is no moment at which a guard is missing.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs::{File, FileTimes},
    io::{self, Read, Write},
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, mpsc::Sender},
    time::{Duration, SystemTime},
};

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use fuser::{
    AccessFlags, BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation,
    INodeNo, LockOwner, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyStatfs, ReplyWrite, Request, Session, SessionACL, TimeOrNow,
    WriteFlags,
};
use nix::libc;

use super::rules::{Kind, Rules, TO_COMMON_FOLDER};
use crate::{
    model::{limits, lock},
    sandbox::{attach::FuseMount, mounts::UNFILTERED},
};

/// git outside changes the folder at any time, so the kernel may remember nothing of it.
const FRESH: Duration = Duration::ZERO;
const LASTING: Duration = Duration::from_secs(3600);
const RUNS_OUTSIDE: &str = "git outside would run what it holds";

type Outcome<T> = Result<T, Errno>;

struct Node {
    path: PathBuf,
    /// The inode of the real file. Another file at the same path is another node.
    inode: u64,
    lookups: u64,
}

#[derive(Default)]
struct State {
    nodes: HashMap<u64, Node>,
    by_path: HashMap<PathBuf, u64>,
    /// The open files, each with its node and the kind that it had when it was opened.
    files: HashMap<u64, (u64, File, Kind)>,
    listings: HashMap<u64, Vec<(u64, FileType, OsString)>>,
    /// The locks of settings that this sandbox has made. Each is kept open, so no other file gets its inode.
    own_locks: HashMap<PathBuf, File>,
    last_number: u64,
}

impl State {
    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

pub struct Filter {
    root: Dir,
    rules: Rules,
    owner: (u32, u32),
    notices: Sender<String>,
    state: Mutex<State>,
}

fn kind_of(facts: &Metadata) -> FileType {
    match facts.mode() & libc::S_IFMT {
        libc::S_IFDIR => FileType::Directory,
        libc::S_IFLNK => FileType::Symlink,
        libc::S_IFSOCK => FileType::Socket,
        libc::S_IFIFO => FileType::NamedPipe,
        _ => FileType::RegularFile,
    }
}

impl Filter {
    /// Serves the mount on a thread of its own, until the sandbox ends.
    pub fn serve(rules: Rules, mount: FuseMount, notices: Sender<String>) -> io::Result<()> {
        let root = Dir::open_ambient_dir(&rules.folder, cap_std::ambient_authority())?;
        let top = Node { path: PathBuf::new(), inode: root.dir_metadata()?.ino(), lookups: 1 };
        let number = INodeNo::ROOT.0;
        let state = State { nodes: [(number, top)].into(), last_number: number, ..State::default() };
        let filter = Self { root, rules, owner: mount.owner, notices, state: state.into() };
        let run = move || Session::from_fd(filter, mount.device, SessionACL::All, Default::default())?.run();
        std::thread::Builder::new().spawn(run).map(drop)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn path(&self, node: INodeNo) -> Outcome<PathBuf> {
        Ok(self.state().nodes.get(&node.0).ok_or(Errno::ESTALE)?.path.clone())
    }

    fn child(&self, parent: INodeNo, name: &OsStr) -> Outcome<PathBuf> {
        Ok(self.path(parent)?.join(name))
    }

    fn facts(&self, path: &Path) -> io::Result<Metadata> {
        if path.as_os_str().is_empty() { self.root.dir_metadata() } else { self.root.symlink_metadata(path) }
    }

    /// A node's metadata. An open file keeps its own after it was replaced or removed.
    fn facts_of_node(&self, node: INodeNo) -> Outcome<Metadata> {
        let state = self.state();
        if let Some((_, file, _)) = state.files.values().find(|(number, ..)| *number == node.0) {
            return Ok(Metadata::from_file(file)?);
        }
        Ok(self.facts(&state.nodes.get(&node.0).ok_or(Errno::ESTALE)?.path)?)
    }

    fn attributes(&self, node: INodeNo, facts: &Metadata) -> FileAttr {
        let time = |seconds: i64, nanoseconds: i64| {
            SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0).cast_unsigned(), nanoseconds as u32)
        };
        FileAttr {
            ino: node,
            size: facts.len(),
            blocks: facts.blocks(),
            atime: time(facts.atime(), facts.atime_nsec()),
            mtime: time(facts.mtime(), facts.mtime_nsec()),
            ctime: time(facts.ctime(), facts.ctime_nsec()),
            crtime: SystemTime::UNIX_EPOCH,
            kind: kind_of(facts),
            perm: (facts.mode() & 0o7777) as u16,
            nlink: facts.nlink() as u32,
            uid: self.owner.0,
            gid: self.owner.1,
            rdev: 0,
            blksize: facts.blksize() as u32,
            flags: 0,
        }
    }

    fn look_up(&self, path: PathBuf) -> Outcome<FileAttr> {
        let facts = self.facts(&path)?;
        let mut state = self.state();
        let known = state.by_path.get(&path).copied();
        let known =
            known.filter(|number| state.nodes.get(number).is_some_and(|node| node.inode == facts.ino()));
        let number = known.unwrap_or_else(|| state.next_number());
        state.by_path.insert(path.clone(), number);
        state.nodes.entry(number).or_insert(Node { path, inode: facts.ino(), lookups: 0 }).lookups += 1;
        Ok(self.attributes(INodeNo(number), &facts))
    }

    fn refuse(&self, path: &Path, why: &str) -> Errno {
        self.notices.send(super::refusal(&self.rules.folder.join(path), why)).ok();
        Errno::EACCES
    }

    /// Gives the path's kind if that is one of `allowed`.
    fn permit(&self, path: &Path, allowed: &[Kind]) -> Outcome<Kind> {
        match self.rules.kind(path) {
            Kind::SettingsLock if self.owns_lock(path) => Ok(Kind::Plain),
            kind if allowed.contains(&kind) => Ok(kind),
            _ if path.starts_with("worktrees") && path.iter().count() <= 3 => Err(Errno::EACCES),
            _ => Err(self.refuse(path, RUNS_OUTSIDE)),
        }
    }

    fn owns_lock(&self, path: &Path) -> bool {
        let own = self.state().own_locks.get(path).and_then(|file| Metadata::from_file(file).ok());
        own.zip(self.facts(path).ok()).is_some_and(|(own, now)| own.ino() == now.ino())
    }

    fn make_lock(&self, path: &Path, mode: u32) -> Outcome<(File, Kind)> {
        let mut options = OpenOptions::new();
        let file = self
            .root
            .open_with(path, options.read(true).write(true).create_new(true).mode(mode & 0o777))?
            .into_std();
        self.state().own_locks.insert(path.to_owned(), file.try_clone()?);
        Ok((file, Kind::Plain))
    }

    /// `mode` is that of a file that is to be made.
    fn open_file(&self, path: &Path, flags: i32, mode: Option<u32>) -> Outcome<(File, Kind)> {
        if let Some(mode) = mode.filter(|_| self.rules.kind(path) == Kind::SettingsLock) {
            return self.make_lock(path, mode);
        }
        let writes = flags & (libc::O_ACCMODE | libc::O_TRUNC) != libc::O_RDONLY || mode.is_some();
        // `git worktree add` copies the settings of a sparse checkout straight into place.
        let is_new_in_worktree =
            mode.is_some() && flags & libc::O_EXCL != 0 && path.ends_with("config.worktree");
        let allowed =
            [Kind::Plain, Kind::CommonDir, if is_new_in_worktree { Kind::Settings } else { Kind::Plain }];
        let kind = if writes { self.permit(path, &allowed)? } else { Kind::Locked };
        let mut options = OpenOptions::new();
        options.read(flags & libc::O_ACCMODE != libc::O_WRONLY).write(writes);
        options.append(writes && kind == Kind::Plain && flags & libc::O_APPEND != 0);
        options.truncate(flags & libc::O_TRUNC != 0 && flags & libc::O_APPEND == 0);
        if let Some(mode) = mode {
            options.create(true).create_new(flags & libc::O_EXCL != 0).mode(mode & 0o777);
        }
        options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        Ok((self.root.open_with(path, &options)?.into_std(), kind))
    }

    fn keep_open(&self, node: INodeNo, (file, kind): (File, Kind)) -> FileHandle {
        let mut state = self.state();
        let handle = state.next_number();
        state.files.insert(handle, (node.0, file, kind));
        FileHandle(handle)
    }

    fn with_file<T>(&self, handle: FileHandle, work: impl FnOnce(&File, Kind) -> Outcome<T>) -> Outcome<T> {
        let state = self.state();
        let (_, file, kind) = state.files.get(&handle.0).ok_or(Errno::EBADF)?;
        work(file, *kind)
    }

    fn read_whole(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        let file = self.root.open_with(path, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK))?;
        file.take(limits::SETTINGS as u64).read_to_end(&mut content).map(|_| content)
    }

    /// Whether new settings may hold this.
    fn may_start_with(&self, content: &[u8]) -> bool {
        self.rules.settings_check.check(&self.rules.folder.join("config.worktree"), b"", content).is_ok()
    }

    /// Puts a new file in the place of `to`, since the agent may still have `from` open.
    fn replace_settings(&self, from: &Path, to: &Path) -> Outcome<()> {
        let before = self.read_whole(to).unwrap_or_default();
        let after = self.read_whole(from)?;
        let checked = self.rules.settings_check.check(&self.rules.folder.join(to), &before, &after);
        checked.map_err(|error| self.refuse(to, &error.to_string()))?;
        let new = to.with_file_name(format!("config.{}.lock", uuid::Uuid::new_v4().simple()));
        let mode = self.facts(from)?.mode() & 0o666;
        let mut file =
            self.root.open_with(&new, OpenOptions::new().write(true).create_new(true).mode(mode))?;
        let replaced = file.write_all(&after).and_then(|()| self.root.rename(&new, &self.root, to));
        self.root.remove_file(if replaced.is_ok() { from } else { &new })?;
        Ok(replaced?)
    }

    fn move_file(&self, from: PathBuf, to: PathBuf, flags: RenameFlags) -> Outcome<()> {
        self.permit(&from, &[Kind::Plain])?;
        // A folder could bring along what may not be written at its new place. `mv` then copies it file by file.
        if self.facts(&from)?.is_dir() {
            return Err(Errno::EXDEV);
        }
        if !flags.is_empty() {
            return Err(Errno::EINVAL);
        }
        if self.permit(&to, &[Kind::Plain, Kind::Settings])? == Kind::Settings {
            return self.replace_settings(&from, &to);
        }
        self.root.rename(&from, &self.root, &to)?;
        let mut state = self.state();
        if let Some(number) = state.by_path.remove(&from) {
            state.nodes.entry(number).and_modify(|node| node.path.clone_from(&to));
            state.by_path.insert(to, number);
        }
        Ok(())
    }

    fn change(
        &self,
        node: INodeNo,
        mode: Option<u32>,
        size: Option<u64>,
        times: FileTimes,
    ) -> Outcome<FileAttr> {
        let path = self.path(node)?;
        let kind = self.permit(&path, &[Kind::Plain, Kind::CommonDir, Kind::HooksFolder])?;
        let flags = if size.is_some() { libc::O_WRONLY } else { libc::O_RDONLY };
        let (file, _) =
            self.open_file(if node == INodeNo::ROOT { Path::new(".") } else { &path }, flags, None)?;
        match size {
            Some(1..) if kind == Kind::CommonDir => return Err(self.refuse(&path, RUNS_OUTSIDE)),
            Some(size) => file.set_len(size)?,
            None => {}
        }
        mode.map(|mode| file.set_permissions(PermissionsExt::from_mode(mode & 0o3777))).transpose()?;
        file.set_times(times)?;
        Ok(self.attributes(node, &Metadata::from_file(&file)?))
    }

    fn list(&self, node: INodeNo) -> Outcome<Vec<(u64, FileType, OsString)>> {
        let path = self.path(node)?;
        let entries = if node == INodeNo::ROOT { self.root.entries() } else { self.root.read_dir(path) }?;
        let entries = entries.flatten().filter_map(|entry| {
            let facts = entry.metadata().ok()?;
            Some((facts.ino(), kind_of(&facts), entry.file_name()))
        });
        Ok([".", ".."]
            .map(|name| (node.0, FileType::Directory, name.into()))
            .into_iter()
            .chain(entries)
            .collect())
    }
}

fn answer(reply: ReplyEmpty, outcome: Outcome<()>) {
    match outcome {
        Ok(()) => reply.ok(),
        Err(error) => reply.error(error),
    }
}

fn answer_entry(reply: ReplyEntry, outcome: Outcome<FileAttr>, lasts: Duration) {
    match outcome {
        Ok(attributes) => reply.entry(&lasts, &attributes, Generation(0)),
        Err(error) => reply.error(error),
    }
}

fn answer_attributes(reply: ReplyAttr, outcome: Outcome<FileAttr>) {
    match outcome {
        Ok(attributes) => reply.attr(&FRESH, &attributes),
        Err(error) => reply.error(error),
    }
}

impl Filesystem for Filter {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let is_mount_point = parent == INodeNo::ROOT && UNFILTERED.iter().any(|folder| name == *folder);
        let found = self.child(parent, name).and_then(|path| self.look_up(path));
        answer_entry(reply, found, if is_mount_point { LASTING } else { FRESH });
    }

    fn forget(&self, _: &Request, node: INodeNo, count: u64) {
        let mut state = self.state();
        let Some(known) = state.nodes.get_mut(&node.0) else { return };
        known.lookups = known.lookups.saturating_sub(count);
        if known.lookups == 0
            && let Some(Node { path, .. }) = state.nodes.remove(&node.0)
            && state.by_path.get(&path) == Some(&node.0)
        {
            state.by_path.remove(&path);
        }
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        answer_attributes(reply, self.facts_of_node(node).map(|facts| self.attributes(node, &facts)));
    }

    fn setattr(
        &self,
        _: &Request,
        node: INodeNo,
        mode: Option<u32>,
        _user: Option<u32>,
        _group: Option<u32>,
        size: Option<u64>,
        _accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _changed: Option<SystemTime>,
        _: Option<FileHandle>,
        _created: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let times = match modified {
            Some(TimeOrNow::SpecificTime(time)) => FileTimes::new().set_modified(time),
            Some(TimeOrNow::Now) => FileTimes::new().set_modified(SystemTime::now()),
            None => FileTimes::new(),
        };
        answer_attributes(reply, self.change(node, mode, size, times));
    }

    fn access(&self, _: &Request, node: INodeNo, wanted: AccessFlags, reply: ReplyEmpty) {
        // git asks this of each hook, to know whether it is turned on.
        let is_refused = |facts: Metadata| wanted.contains(AccessFlags::X_OK) && facts.mode() & 0o111 == 0;
        let outcome = self.facts_of_node(node).map(is_refused);
        answer(reply, outcome.and_then(|is_refused| if is_refused { Err(Errno::EACCES) } else { Ok(()) }));
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        match self.path(node).and_then(|path| Ok(self.root.read_link_contents(path)?)) {
            Ok(target) => reply.data(target.as_os_str().as_encoded_bytes()),
            Err(error) => reply.error(error),
        }
    }

    fn mkdir(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let made = self.child(parent, name).and_then(|path| {
            self.permit(&path, &[Kind::Plain, Kind::HooksFolder])?;
            self.root.create_dir_with(&path, DirBuilder::new().mode(mode & 0o777))?;
            self.look_up(path)
        });
        answer_entry(reply, made, FRESH);
    }

    /// git makes one link to see whether links work. Through any other, git outside would write elsewhere.
    fn symlink(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let made = self.child(parent, name).and_then(|path| {
            self.permit(&path, &[Kind::Plain])?;
            if target != Path::new("testing") {
                return Err(self.refuse(&path, "git outside would follow a link"));
            }
            self.root.symlink(target, &path)?;
            self.look_up(path)
        });
        answer_entry(reply, made, FRESH);
    }

    /// Hard links are refused, and git then renames or copies.
    fn link(&self, _: &Request, _: INodeNo, _: INodeNo, _: &OsStr, reply: ReplyEntry) {
        reply.error(Errno::EPERM);
    }

    fn unlink(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let removable: &[Kind] = if parent == INodeNo::ROOT {
            &[Kind::Plain]
        } else {
            &[Kind::Plain, Kind::Settings, Kind::CommonDir]
        };
        let removed = self.child(parent, name).and_then(|path| {
            self.permit(&path, removable)?;
            Ok(self.root.remove_file(path)?)
        });
        answer(reply, removed);
    }

    fn rmdir(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let removed = self.child(parent, name).and_then(|path| {
            self.permit(&path, &[Kind::Plain, Kind::HooksFolder])?;
            Ok(self.root.remove_dir(path)?)
        });
        answer(reply, removed);
    }

    fn rename(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let from = self.child(parent, name);
        answer(reply, from.and_then(|from| self.move_file(from, self.child(new_parent, new_name)?, flags)));
    }

    fn open(&self, _: &Request, node: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        match self.path(node).and_then(|path| self.open_file(&path, flags.0, None)) {
            Ok(opened) => reply.opened(self.keep_open(node, opened), FopenFlags::empty()),
            Err(error) => reply.error(error),
        }
    }

    fn create(
        &self,
        _: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        flags: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let made = self
            .child(parent, name)
            .and_then(|path| Ok((self.open_file(&path, flags, Some(mode))?, self.look_up(path)?)));
        match made {
            Ok((opened, attributes)) => {
                let handle = self.keep_open(attributes.ino, opened);
                reply.created(&FRESH, &attributes, Generation(0), handle, FopenFlags::empty());
            }
            Err(error) => reply.error(error),
        }
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let mut data = vec![0; size as usize];
        match self.with_file(handle, |file, _| Ok(file.read_at(&mut data, offset)?)) {
            Ok(length) => reply.data(&data[..length]),
            Err(error) => reply.error(error),
        }
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let written = self.with_file(handle, |file, kind| match kind {
            Kind::CommonDir if offset != 0 || data != TO_COMMON_FOLDER => Err(Errno::EACCES),
            Kind::Settings if offset != 0 || file.metadata()?.len() > 0 || !self.may_start_with(data) => {
                Err(Errno::EACCES)
            }
            _ => Ok(file.write_all_at(data, offset)?),
        });
        match written {
            Ok(()) => reply.written(data.len() as u32),
            Err(error) => reply.error(error),
        }
    }

    fn fsync(&self, _: &Request, _: INodeNo, handle: FileHandle, _: bool, reply: ReplyEmpty) {
        answer(reply, self.with_file(handle, |file, _| Ok(file.sync_all()?)));
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.state().files.remove(&handle.0);
        reply.ok();
    }

    fn opendir(&self, _: &Request, node: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        match self.list(node) {
            Ok(listing) => {
                let mut state = self.state();
                let handle = state.next_number();
                state.listings.insert(handle, listing);
                reply.opened(FileHandle(handle), FopenFlags::empty());
            }
            Err(error) => reply.error(error),
        }
    }

    fn readdir(&self, _: &Request, _: INodeNo, handle: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        let state = self.state();
        let entries = (1..).zip(state.listings.get(&handle.0).into_iter().flatten()).skip(offset as usize);
        for (next, (inode, kind, name)) in entries {
            if reply.add(INodeNo(*inode), next, *kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn releasedir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.state().listings.remove(&handle.0);
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        match rustix::fs::fstatvfs(&self.root) {
            Ok(disk) => reply.statfs(
                disk.f_blocks,
                disk.f_bfree,
                disk.f_bavail,
                disk.f_files,
                disk.f_ffree,
                disk.f_bsize as u32,
                disk.f_namemax as u32,
                disk.f_frsize as u32,
            ),
            Err(error) => reply.error(io::Error::from(error).into()),
        }
    }
}
