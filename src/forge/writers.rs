//! Remembers for a while who may write to a repository.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

const KEPT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Writers(HashMap<String, (bool, Instant)>);

impl Writers {
    pub fn get(&self, login: &str) -> Option<bool> {
        self.0.get(login).filter(|(_, since)| since.elapsed() < KEPT).map(|(may_write, _)| *may_write)
    }

    /// `permission` is in the words that GitHub and Gitea share.
    pub fn insert(&mut self, login: &str, permission: Option<&str>) -> bool {
        let may_write = matches!(permission, Some("write" | "admin" | "owner"));
        self.0.insert(login.to_owned(), (may_write, Instant::now()));
        may_write
    }
}
