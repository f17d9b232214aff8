//! The settings, profiles and rules as they were last read. They are read off the loop, which takes up the latest at each step.

pub mod forge;
pub mod opening;
pub mod project;
mod rules;
mod start_point;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use tokio::task::spawn_blocking;

pub use self::rules::RuleSet;
use crate::{
    config::{Config, Paths, ProfileEntry, rules::RuleFile},
    model::{Rule, Scope, lock},
    workspace::Place,
};

#[derive(Clone)]
pub struct Settings {
    pub paths: Paths,
    latest: Arc<Mutex<Latest>>,
    /// Held from a reading to its publication, so that an older one never replaces a newer.
    reading: Arc<Mutex<()>>,
    changing: Arc<Mutex<()>>,
}

#[derive(Clone)]
pub struct Latest {
    pub config: Arc<Config>,
    /// The profiles that could be read without a mistake.
    pub profiles: Arc<Vec<ProfileEntry>>,
    pub rules: Arc<RuleSet>,
}

impl Settings {
    pub fn read(paths: &Paths) -> Result<Self> {
        let config = Arc::new(Config::load(paths)?);
        let profiles = Arc::new(opening::profiles(None, &config, paths)?);
        let latest = Latest { config, profiles, rules: Arc::new(RuleSet::read(paths)) };
        Ok(Self {
            paths: paths.clone(),
            latest: Arc::new(Mutex::new(latest)),
            reading: Arc::default(),
            changing: Arc::default(),
        })
    }

    pub fn latest(&self) -> Latest {
        lock(&self.latest).clone()
    }

    /// Reads `config.toml` and the profiles afresh, so that a change needs no restart.
    pub async fn load(&self) -> Result<Arc<Config>> {
        let own = self.clone();
        spawn_blocking(move || own.load_blocking()).await?
    }

    fn load_blocking(&self) -> Result<Arc<Config>> {
        let _reading = lock(&self.reading);
        let config = Arc::new(Config::load(&self.paths)?);
        let profiles = Arc::new(opening::profiles(None, &config, &self.paths)?);
        let mut latest = lock(&self.latest);
        latest.config = config.clone();
        latest.profiles = profiles;
        Ok(config)
    }

    /// Takes in what was edited by hand. It comes before each use of the rules.
    pub async fn load_rules(&self) {
        let own = self.clone();
        spawn_blocking(move || own.load_rules_blocking()).await.ok();
    }

    pub fn load_rules_blocking(&self) {
        let _reading = lock(&self.reading);
        if let Some(changed) = self.latest().rules.reread(&self.paths) {
            lock(&self.latest).rules = Arc::new(changed);
        }
    }

    /// Blocks. The rules of a session are left out, since they are kept with it.
    pub fn save_rules(&self, add: &[Rule], remove: &[Rule]) -> Result<()> {
        let lasting = |rules: &[Rule]| {
            Vec::from_iter(rules.iter().filter(|rule| !matches!(rule.scope, Scope::Session(_))).cloned())
        };
        let (add, remove) = (lasting(add), lasting(remove));
        if !add.is_empty() || !remove.is_empty() {
            let _reading = lock(&self.reading);
            let saved = RuleFile::change(&self.paths, &add, &remove)?;
            lock(&self.latest).rules = Arc::new(RuleSet::new(Ok(saved)));
        }
        Ok(())
    }

    /// Blocks. One change is made at a time, and the profiles are then read again.
    pub fn change_profiles<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let _changing = lock(&self.changing);
        change().inspect(|_| drop(self.load_blocking()))
    }

    /// Blocks.
    pub fn add_to_profile(&self, name: &str, key: &str, more: &[String]) -> Result<()> {
        self.change_profiles(|| self.latest().config.add_to_profile(&self.paths, name, key, more))
    }
}

pub async fn find_place(folder: &Path) -> Result<Place> {
    let folder = folder.to_owned();
    spawn_blocking(move || Place::find(&folder)).await?
}

pub async fn find_project(folder: &Path) -> Result<PathBuf> {
    let folder = folder.to_owned();
    spawn_blocking(move || Ok(Place::find(&folder)?.project())).await?
}
