//! A project's own instructions: which there are, and which an agent has to be handed.

use std::path::Path;

use super::{Location, imports, layers::Part, location::plain};
use crate::{
    config::{AgentSpec, Paths},
    workspace::Place,
};

/// Instruction files that are meant for every agent.
const SHARED: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
const PERSONAL: [&str; 2] = ["AGENTS.override.md", "CLAUDE.local.md"];

fn outermost_first(place: &Place) -> impl Iterator<Item = &Path> {
    Vec::from_iter(place.folders()).into_iter().rev()
}

/// The instruction files that exist, and `AGENTS.md` and `CLAUDE.md` at the top even if they do not.
pub(super) fn editable(place: &Place) -> Vec<Location> {
    let mut found = Vec::new();
    for folder in outermost_first(place) {
        for name in SHARED.iter().chain(&PERSONAL) {
            let own = Location::within(&place.workspace, folder.join(name));
            if own.path.exists() || folder == place.workspace && SHARED[..2].contains(name) {
                found.push(Location {
                    name: format!("project/{}", own.name),
                    about: "the project's rules".to_owned(),
                    ..own
                });
            }
        }
    }
    found
}

/// The file names that count in `folder`. Each entry is a name, followed by the files that override it.
fn names_in_effect<'a>(folder: &Path, entries: &'a [Vec<String>]) -> Vec<&'a str> {
    let counts =
        |(_, overriding): &(&String, &[String])| !overriding.iter().any(|name| folder.join(name).exists());
    entries
        .iter()
        .filter_map(|names| names.split_first())
        .filter(counts)
        .map(|(name, _)| name.as_str())
        .collect()
}

/// The instructions that the agent would not read by itself, and a warning for each file that cannot be read.
pub fn to_hand(
    agent: &AgentSpec,
    place: &Place,
    is_trusted: bool,
    paths: &Paths,
) -> (Vec<Part>, Vec<String>) {
    let (mut parts, mut warnings, title) = (Vec::new(), Vec::new(), &agent.title);
    for folder in outermost_first(place) {
        let mut read = |name: &str| {
            let file = Location::within(&place.workspace, folder.join(name));
            let text = file.read().and_then(|bytes| plain(&bytes.unwrap_or_default()));
            let text = text.inspect_err(|error| {
                warnings.push(format!("{} is not handed to {title}: {}.", file.name, error.root_cause()))
            });
            Some((file, text.ok().filter(|text| !text.trim().is_empty())?))
        };
        let skipped =
            if is_trusted { Vec::new() } else { names_in_effect(folder, &agent.untrusted_instructions) };
        let mut own = names_in_effect(folder, &agent.memory.reads);
        own.extend(Vec::from_iter(skipped.iter().filter(|name| !own.contains(name))));
        let own: Vec<_> = own.into_iter().filter_map(|name| Some((name, read(name)?))).collect();
        let is_covered = own.iter().any(|(name, _)| SHARED.contains(name) || *name == PERSONAL[0]);
        let shared = SHARED.iter().filter(|_| !is_covered).find_map(|name| read(name));
        let shared = shared.filter(|(_, text)| own.iter().all(|(_, (_, known))| known != text));

        let expand = |file: &Location, text: &str| imports::expand(text, &file.path, &place.workspace, paths);
        for (name, (file, text)) in own {
            if skipped.contains(&name) {
                parts.push(Part::new(
                    &file.name,
                    format!("{title} skips it in a folder that is not trusted"),
                    expand(&file, &text).text,
                ));
            } else if !agent.memory.expands_imports {
                parts.push(Part::new(
                    &format!("What {} imports", file.name),
                    format!("{title} expands no imports"),
                    expand(&file, &text).imported,
                ));
            }
        }
        parts.extend(shared.map(|(file, text)| {
            Part::new(&file.name, format!("{title} does not read it by itself"), expand(&file, &text).text)
        }));
    }
    parts.retain(|part| !part.text.is_empty());
    (parts, warnings)
}

#[test]
fn each_agent_is_handed_only_what_it_would_miss() {
    let (scratch, config) = (tempfile::tempdir().unwrap(), crate::config::tests::load("").unwrap());
    let at = |path: &str| scratch.path().join(path);
    ["repo/.git", "repo/a/b"].into_iter().for_each(|folder| std::fs::create_dir_all(at(folder)).unwrap());
    for (path, text) in [
        ("secret", "SECRET"),
        ("repo/AGENTS.md", "@style.md"),
        ("repo/style.md", "TABS"),
        ("repo/a/CLAUDE.md", "INNER"),
    ] {
        std::fs::write(at(path), text).unwrap();
    }
    std::os::unix::fs::symlink(at("secret"), at("repo/a/b/AGENTS.md")).unwrap();
    let handed = |agent, is_trusted| {
        let place = Place::find(&at("repo/a/b")).unwrap();
        let (parts, warnings) =
            to_hand(config.registry.get(agent).unwrap(), &place, is_trusted, &Paths::under(scratch.path()));
        assert!(
            warnings[0].starts_with("a/b/AGENTS.md is not handed")
                && parts.iter().all(|part| !part.text.contains("SECRET"))
        );
        Vec::from_iter(parts.into_iter().map(|part| part.name))
    };
    assert_eq!(handed("claude", true), [""; 0]);
    assert_eq!(handed("claude", false), ["AGENTS.md"]);
    assert_eq!(handed("codex", false), ["What AGENTS.md imports", "a/CLAUDE.md"]);
    assert_eq!(handed("gemini", true), ["AGENTS.md", "a/CLAUDE.md"]);
}
