//! Compares the names that a pinned agent declares with those that its driver knows.

use std::{collections::BTreeSet, path::PathBuf, process::Command};

use serde::de::DeserializeOwned;
use serde_json::Value;
use tempfile::TempDir;

/// A reason, and the names for which it holds.
pub type Ignored = (&'static str, &'static str);

/// Where `tests/run` has installed the agents' programs.
pub fn installed() -> PathBuf {
    std::env::var_os("PILOTHOUSE_TEST_AGENTS")
        .expect("run this through tests/run, which installs the agents")
        .into()
}

/// The agent, with nothing of the user's.
pub fn agent(name: &str, home: &TempDir) -> Command {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    assert!(
        routes.lines().skip(1).all(|route| route.starts_with("lo\t")),
        "real agents run with loopback only"
    );
    let mut command = Command::new(installed().join(name));
    command.env_clear().env("HOME", home.path()).env("PATH", std::env::var_os("PATH").unwrap());
    command.current_dir(home.path());
    command
}

/// Whether `T` has a variant with this tag, other than one for which `is_ignored` holds. Its fields may be missing.
pub fn reads<T: DeserializeOwned>(tagged: Value, is_ignored: impl Fn(&T) -> bool) -> bool {
    match serde_json::from_value(tagged) {
        Ok(read) => !is_ignored(&read),
        Err(error) => !error.to_string().starts_with("unknown variant"),
    }
}

/// Each name is either handled or ignored, and nothing is ignored that the agent no longer has.
#[track_caller]
pub fn assert_covered(declared: Vec<String>, is_handled: impl Fn(&str) -> bool, ignored: &[Ignored]) {
    assert!(declared.iter().any(|name| is_handled(name)), "none of {declared:?} is handled");
    let unhandled: BTreeSet<_> =
        declared.iter().map(String::as_str).filter(|name| !is_handled(name)).collect();
    let listed: BTreeSet<_> = ignored.iter().flat_map(|(_, names)| names.split_whitespace()).collect();
    let (new, stale) = (&unhandled - &listed, &listed - &unhandled);
    assert!(new.is_empty(), "handle these, or list them with a reason: {new:?}");
    assert!(stale.is_empty(), "these are listed as ignored, but are handled or gone: {stale:?}");
}
