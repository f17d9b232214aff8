//! Adds mounts to a sandbox that bwrap has built: overlays, the filter of a git folder, and whatever
//! comes while it runs.
//!
//! The work is done by a process of its own, since that joins the sandbox's namespaces for good. It
//! makes each mount where the host's paths can be seen, and then carries it in.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::{fs::MetadataExt, net::UnixStream},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use nix::{
    libc,
    mount::{MntFlags, MsFlags, mount, umount2},
    sched::{CloneFlags, setns, unshare},
    sys::{
        statfs::{TMPFS_MAGIC, fstatfs},
        statvfs::{FsFlags, statvfs},
    },
    unistd::{Pid, getgid, getuid},
};
use rustix::{
    fs::{CWD, Mode, OFlags, ResolveFlags, mkdirat, openat, openat2},
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create,
        fsconfig_set_flag, fsconfig_set_string, fsmount, fsopen, move_mount, open_tree,
    },
};
use serde::{Deserialize, Serialize};

use super::{ATTACH, OWN_BINARY, descriptors, processes};
use crate::model::text;

pub const FUSE_DEVICE: &str = "/dev/fuse";

#[derive(Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub path: PathBuf,
    pub source: Source,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Source {
    /// The path itself, read-only. This alone works on kernels before 5.12.
    Itself,
    /// Takes away what is mounted there, if anything is.
    Nothing,
    /// A folder, a file, or a link as such.
    Bind {
        from: PathBuf,
        is_writable: bool,
    },
    Empty,
    Overlay {
        lower: Vec<PathBuf>,
        upper: PathBuf,
        work: PathBuf,
        otherwise: Box<Source>,
    },
    /// A FUSE mount, which the monitor serves.
    Fuse,
}

/// A mount whose requests are to be answered.
pub struct FuseMount {
    pub device: OwnedFd,
    /// The user and the group, as the sandbox numbers them.
    pub owner: (u32, u32),
}

/// `process` is one inside the sandbox. `serve` gets each mount of [`Source::Fuse`], with its path.
pub fn attach(
    process: Pid,
    attachments: &[Attachment],
    mut serve: impl FnMut(&Path, FuseMount) -> Result<()>,
) -> Result<()> {
    let (ours, theirs) = UnixStream::pair()?;
    let _waiting = processes::own_children();
    let mut helper = Command::new(OWN_BINARY);
    helper.args([ATTACH, &process.to_string()]).stdin(OwnedFd::from(theirs)).stderr(Stdio::piped());
    let child = helper.stdout(Stdio::null()).spawn().context("starting the helper that mounts")?;
    drop(helper);
    io::Write::write_all(&mut &ours, &serde_json::to_vec(attachments)?)?;
    ours.shutdown(std::net::Shutdown::Write)?;
    for attachment in attachments.iter().filter(|attachment| matches!(attachment.source, Source::Fuse)) {
        let Some(mount) = receive(&ours)? else { break };
        serve(&attachment.path, mount)?;
    }
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{}", text::one_line(&String::from_utf8_lossy(&output.stderr), 300));
    Ok(())
}

/// The helper's side of [`attach`].
pub fn run_helper(process: i32) -> Result<()> {
    let attachments: Vec<Attachment> = serde_json::from_reader(io::stdin().lock())?;
    let mounts = File::open(format!("/proc/{process}/ns/mnt"))?;
    if let Some(users) = foreign_owner(&mounts)? {
        setns(users, CloneFlags::CLONE_NEWUSER).context("joining the sandbox's users")?;
        // Only mounts of a namespace that those users own can be copied.
        unshare(CloneFlags::CLONE_NEWNS).context("copying the host's mounts")?;
    }
    let named = |attachment: &Attachment| format!("mounting {}", attachment.path.display());
    let made = attachments.iter().map(|one| one.source.make().with_context(|| named(one)));
    let trees = made.collect::<Result<Vec<_>>>()?;
    setns(mounts, CloneFlags::CLONE_NEWNS).context("joining the sandbox's mounts")?;
    for (attachment, tree) in attachments.iter().zip(trees) {
        match tree {
            Some(tree) => place(&tree, &attachment.path),
            None if matches!(attachment.source, Source::Nothing) => unmount(&attachment.path),
            None => make_read_only(&attachment.path),
        }
        .with_context(|| named(attachment))?;
    }
    Ok(())
}

impl Source {
    /// A mount that is attached nowhere yet.
    fn make(&self) -> Result<Option<OwnedFd>> {
        Ok(Some(match self {
            Self::Itself | Self::Nothing => return Ok(None),
            Self::Bind { from, is_writable } => {
                let flags = OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
                let tree = open_tree(CWD, from, OpenTreeFlags::OPEN_TREE_CLONE | flags)?;
                let access = if *is_writable { 0 } else { libc::MOUNT_ATTR_RDONLY };
                set_attributes(&tree, access | libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV)?;
                tree
            }
            Self::Empty => file_system("tmpfs", &[("mode", "755")], MountAttrFlags::MOUNT_ATTR_RDONLY)?,
            Self::Overlay { lower, upper, work, otherwise } => match overlay(lower, upper, work) {
                Ok(tree) => tree,
                // Some file systems cannot be a layer.
                Err(_) => return otherwise.make(),
            },
            Self::Fuse => fuse()?,
        }))
    }
}

fn file_system(kind: &str, options: &[(&str, &str)], flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        match *value {
            "" => fsconfig_set_flag(&context, *key)?,
            value => fsconfig_set_string(&context, *key, value)?,
        }
    }
    fsconfig_create(&context)?;
    let flags = flags | MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

fn overlay(lower: &[PathBuf], upper: &Path, work: &Path) -> io::Result<OwnedFd> {
    // Folders are named by descriptor, since a mount option cannot hold every path.
    let name = |folder: &File| format!("/proc/self/fd/{}", folder.as_raw_fd());
    let lower = lower.iter().map(File::open).collect::<io::Result<Vec<_>>>()?;
    std::fs::create_dir(work)?;
    let upper = File::open(upper)?;
    let work = File::open(work)?;
    let options = [
        ("lowerdir", &*Vec::from_iter(lower.iter().map(name)).join(":")),
        ("upperdir", &name(&upper)),
        ("workdir", &name(&work)),
        ("userxattr", ""),
        ("index", "off"),
        // Otherwise the end of each sandbox would wait for the whole disk to be synced.
        ("volatile", ""),
    ];
    file_system("overlay", &options, MountAttrFlags::empty())
}

/// The device must be opened by the users that own the mount, so it is sent to the monitor from here.
fn fuse() -> Result<OwnedFd> {
    let device = File::options().read(true).write(true).open(FUSE_DEVICE)?;
    let owner = [getuid().as_raw(), getgid().as_raw()];
    let options = [
        ("source", "pilothouse"),
        ("fd", &device.as_raw_fd().to_string()),
        ("rootmode", "40000"),
        ("user_id", &owner[0].to_string()),
        ("group_id", &owner[1].to_string()),
    ];
    let tree = file_system("fuse", &options, MountAttrFlags::empty())?;
    descriptors::send(io::stdin(), owner.map(u32::to_ne_bytes).as_flattened(), device.as_fd())?;
    Ok(tree)
}

/// None if the helper has failed.
fn receive(socket: &UnixStream) -> io::Result<Option<FuseMount>> {
    let mut numbers = [[0; 4]; 2];
    let device = descriptors::receive(socket, numbers.as_flattened_mut())?;
    Ok(device.map(|device| FuseMount { device, owner: numbers.map(u32::from_ne_bytes).into() }))
}

/// No link is followed, since the agent may have put one on the way.
fn open_exactly(path: &Path) -> rustix::io::Result<OwnedFd> {
    openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn place(tree: &OwnedFd, path: &Path) -> Result<()> {
    let target = match open_exactly(path) {
        Err(rustix::io::Errno::NOENT) => {
            make_mount_point(path, File::from(tree.try_clone()?).metadata()?.is_dir())?
        }
        target => target?,
    };
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(move_mount(tree, "", target, "", flags)?)
}

fn make_mount_point(path: &Path, is_folder: bool) -> Result<OwnedFd> {
    let (folder, name) = path.parent().zip(path.file_name()).context("it has no folder")?;
    let mut folder = match open_exactly(folder) {
        Err(rustix::io::Errno::NOENT) => make_mount_point(folder, true)?,
        folder => folder?,
    };
    if fstatfs(&folder)?.filesystem_type() == TMPFS_MAGIC {
        // What hides a folder is read-only, and stays so: only this copy of its mount is not.
        let flags =
            OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH;
        folder = open_tree(&folder, "", flags)?;
        change_mount(&folder, 0, libc::mount_attr { attr_clr: libc::MOUNT_ATTR_RDONLY, ..UNCHANGED })?;
    }
    match is_folder {
        true => mkdirat(&folder, name, Mode::RWXU)?,
        false => drop(openat(&folder, name, OFlags::CREATE | OFlags::EXCL, Mode::RUSR)?),
    }
    Ok(open_exactly(path)?)
}

fn unmount(path: &Path) -> Result<()> {
    // A link on the way could lead to a guard.
    open_exactly(path)?;
    match umount2(path, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW) {
        Err(nix::errno::Errno::EINVAL) => Ok(()),
        unmounted => Ok(unmounted?),
    }
}

fn make_read_only(path: &Path) -> Result<()> {
    ensure!(!path.is_symlink(), "it has become a link");
    mount(Some(path), path, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>)?;
    // The flags that it has are locked, and must be given again.
    let kept = statvfs(path)?.flags() & (FsFlags::ST_NOSUID | FsFlags::ST_NODEV | FsFlags::ST_NOEXEC);
    let flags = MsFlags::from_bits_truncate(kept.bits())
        | MsFlags::MS_BIND
        | MsFlags::MS_REMOUNT
        | MsFlags::MS_RDONLY;
    Ok(mount(None::<&str>, path, None::<&str>, flags, None::<&str>)?)
}

const UNCHANGED: libc::mount_attr =
    libc::mount_attr { attr_set: 0, attr_clr: 0, propagation: 0, userns_fd: 0 };

/// Also keeps what is mounted on it later from reaching the host.
fn set_attributes(tree: &OwnedFd, set: u64) -> io::Result<()> {
    let wanted = libc::mount_attr { attr_set: set, propagation: libc::MS_PRIVATE, ..UNCHANGED };
    change_mount(tree, libc::AT_RECURSIVE, wanted)
}

#[expect(unsafe_code, reason = "no crate wraps mount_setattr")]
fn change_mount(tree: &OwnedFd, flags: libc::c_int, wanted: libc::mount_attr) -> io::Result<()> {
    let (flags, size) = (flags | libc::AT_EMPTY_PATH, size_of::<libc::mount_attr>());
    // SAFETY: the descriptor is open, the path is a C string, and `wanted` is a live value of that size.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &wanted, size)
    };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

/// The user namespace that owns `namespace`, unless that is ours.
pub fn foreign_owner(namespace: &File) -> Result<Option<File>> {
    let users = owner(namespace)?;
    let is_ours = users.metadata()?.ino() == Path::new("/proc/self/ns/user").metadata()?.ino();
    Ok((!is_ours).then_some(users))
}

#[expect(unsafe_code, reason = "only an ioctl gives the owner of a namespace")]
fn owner(namespace: &File) -> Result<File> {
    nix::ioctl_none!(get_user_namespace, 0xb7, 1);
    // SAFETY: the request takes no argument, and gives a new descriptor that nothing else owns.
    Ok(unsafe { File::from_raw_fd(get_user_namespace(namespace.as_raw_fd())?) })
}
