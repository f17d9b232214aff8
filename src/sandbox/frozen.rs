//! Makes files and folders of a session's read-only for a while, by their permissions.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use super::{Home, Spec};

/// Files and folders of the session's that take no writes until this is dropped.
#[derive(Default)]
pub struct Frozen(Vec<(File, fs::Permissions)>);

impl Frozen {
    /// Thaws what was frozen, and freezes each of `paths`, or its nearest ancestor that exists.
    pub fn set(&mut self, spec: &Spec, paths: &[PathBuf]) {
        *self = Self::default();
        for path in paths {
            let Some(root) = spec.private.iter().find(|root| path.starts_with(root)) else { continue };
            let Ok(home) = Home::open(root) else { continue };
            let nearest = path.ancestors().find_map(|part| home.file(part.strip_prefix(root).ok()?));
            if let Some(file) = nearest
                && let Ok(before) = file.metadata().map(|facts| facts.permissions())
                && file.set_permissions(PermissionsExt::from_mode(before.mode() & !0o222)).is_ok()
            {
                self.0.push((file, before));
            }
        }
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        for (file, before) in self.0.drain(..).rev() {
            file.set_permissions(before).ok();
        }
    }
}
