//! Which kinds of mount this machine lets a sandbox have.

use std::fs::File;

use super::attach::FUSE_DEVICE;

/// What a machine lets a sandbox have beside bwrap's mounts. The best comes first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    /// Overlays, and FUSE for git's folders.
    Full,
    NoFuse,
    OnlyBwrap,
}

impl Support {
    /// The levels that are worth a try, in order.
    pub fn candidates() -> &'static [Self] {
        let all = &[Self::Full, Self::NoFuse, Self::OnlyBwrap];
        if has_fuse() { all } else { &all[1..] }
    }
}

pub fn has_fuse() -> bool {
    File::options().read(true).write(true).open(FUSE_DEVICE).is_ok()
}
