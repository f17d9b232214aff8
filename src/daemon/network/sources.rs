//! The package sources that a project's committed lock files name.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader},
    process::Stdio,
};

use anyhow::{Context, Result};
use regex::bytes::RegexBuilder;

use crate::{
    config::network::LockFiles,
    model::{AddressScope, Destination, limits},
    workspace::git::Git,
};

/// It reads the last commit, since the working tree has whatever an earlier session has left.
pub fn read(git: &Git, kinds: &[LockFiles]) -> Result<Vec<Destination>> {
    let names = kinds.iter().flat_map(|kind| &kind.names).map(|name| format!(":(top,glob)**/{name}"));
    let mut search = git.command(&[
        "grep",
        "-z",
        "-F",
        "--no-line-number",
        "--no-column",
        "--no-color",
        "--no-recurse-submodules",
        "--threads=1",
        "-a",
        "://",
        "HEAD",
        "--",
    ]);
    let mut search = search.args(names).stderr(Stdio::null()).spawn()?;
    let (mut found, mut patterns) = (BTreeSet::new(), vec![None; kinds.len()]);
    for line in BufReader::new(search.stdout.take().context("git has no stdout")?).split(b'\n') {
        let line = line?;
        let Some(end) = memchr::memchr(0, &line) else { continue };
        let name = line[..end].rsplit(|byte| b"/:".contains(byte)).next().unwrap_or_default();
        let is_its = |kind: &LockFiles| kind.names.iter().any(|glob| fast_glob::glob_match(glob, name));
        let Some(kind) = kinds.iter().position(is_its) else { continue };
        let pattern = match &mut patterns[kind] {
            Some(pattern) => pattern,
            unbuilt => unbuilt.insert(RegexBuilder::new(&kinds[kind].source).unicode(false).build()?),
        };
        let addresses = pattern.captures_iter(&line[end + 1..]).filter_map(|groups| groups.get(1));
        let sources = addresses
            .filter_map(|address| Destination::all_in(&String::from_utf8_lossy(address.as_bytes())).next());
        for source in sources.filter(|source| source.scope() != Some(AddressScope::LinkLocal)) {
            if found.len() < limits::SOURCES {
                found.insert(source);
            }
        }
    }
    search.wait()?;
    Ok(found.into_iter().collect())
}

#[test]
fn each_kind_of_lock_file_names_its_sources_and_nothing_else() {
    let files = [
        (
            "package-lock.json",
            "\"resolved\": \"https://HOST/a.tgz\",\r\n\"funding\": {\"url\": \"https://other.example\"}",
        ),
        ("web/yarn.lock", "# see https://other.example\na@1:\n  resolved \"https://HOST/a.tgz#1\""),
        (
            "pnpm-lock.yaml",
            "resolution: {tarball: https://HOST/a.tgz}\ndeprecated: see https://other.example",
        ),
        ("bun.lock", "    \"a\": [\"a@1.0.0\", \"https://HOST/a.tgz\", {}, \"sha512-\"],"),
        (
            "Cargo.lock",
            "source = \"registry+https://other.example/index\"\nsource = \"git+https://HOST/a?rev=1#1\"",
        ),
        ("uv.lock", "sdist = { url = \"https://HOST/a.tar.gz\", hash = \"sha256:1\" }"),
        ("Pipfile.lock", "\"url\": \"https://HOST/simple\",\n\"url\": \"http://169.254.169.254/\""),
        ("requirements-dev.txt", "# https://other.example\n--extra-index-url https://me:pw@HOST/simple"),
        ("Gemfile.lock", "GEM\n  remote: https://HOST/"),
        ("gradle/wrapper/gradle-wrapper.properties", "distributionUrl=https\\://HOST/gradle.zip"),
    ];
    let project = tempfile::tempdir().unwrap();
    let mut expected = Vec::new();
    for (number, (name, text)) in files.into_iter().enumerate() {
        let (path, host) = (project.path().join(name), format!("source{number}.example"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text.replace("HOST", &host)).unwrap();
        expected.extend(Destination::new(&host, 443));
    }
    std::fs::write(project.path().join("README.md"), "\"resolved\": \"https://other.example\"").unwrap();
    let mut git = Git::of_user(&which::which("git").unwrap(), project.path(), &Default::default());
    git.ensure_identity();
    for step in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "start"]] {
        git.text(step).unwrap();
    }
    let config = crate::config::tests::load("").unwrap();
    assert_eq!(read(&git, &config.containment.lock_files).unwrap(), expected);
}
