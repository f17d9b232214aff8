//! Reads the `permissions` in Claude Code's settings.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::Found;
use crate::model::{Effect, Pattern};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    permissions: Permissions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
}

pub fn parse(text: &str) -> Result<Found> {
    let Permissions { allow, ask, deny } = serde_json::from_str::<Settings>(text)?.permissions;
    let lists = [(Effect::Allow, allow), (Effect::Ask, ask), (Effect::Deny, deny)];
    let all =
        lists.into_iter().flat_map(|(effect, list)| list.into_iter().map(move |written| (effect, written)));
    Ok(all
        .map(|(effect, written)| {
            (
                format!("{effect} {written}"),
                permission(written.trim(), effect).map(|pattern| vec![(effect, pattern)]),
            )
        })
        .collect())
}

/// `Bash(npm run test:*)`, `Read(~/notes/**)`, `WebFetch(domain:docs.rs)`, `mcp__server__tool`.
fn permission(written: &str, effect: Effect) -> Result<Pattern> {
    let (tool, inside) =
        written.strip_suffix(')').and_then(|rest| rest.split_once('(')).unwrap_or((written, "*"));
    // `//` starts at the root, and a single slash at the project.
    let glob = || if inside == "*" { "**" } else { inside.strip_prefix('/').unwrap_or(inside) };
    let is_command = tool == "Bash";
    let pattern: Pattern = match tool {
        "Bash" if inside == "*" && effect == Effect::Allow => {
            bail!("it allows every command; normal mode is the nearest")
        }
        "Bash" => inside.strip_suffix(":*").map_or_else(|| inside.to_owned(), |start| format!("{start} *")),
        "Read" | "Grep" | "Glob" => format!("read: {}", glob()),
        "Edit" | "Write" | "MultiEdit" | "NotebookEdit" => format!("edit: {}", glob()),
        "WebFetch" => format!("web: {}", inside.trim_start_matches("domain:")),
        "WebSearch" => "web: search".to_owned(),
        _ => match tool.strip_prefix("mcp__").map(|rest| rest.split_once("__").unwrap_or((rest, "*"))) {
            Some((server, tool)) => format!("mcp: {server}.{tool}"),
            None if !tool.chars().all(char::is_alphanumeric) => bail!("it names no tool"),
            // To ask more often loses nothing.
            None if inside == "*" || effect == Effect::Ask => format!("tool: {tool}"),
            None => bail!("a rule for a tool cannot depend on its arguments"),
        },
    }
    .parse()?;
    ensure!(is_command == matches!(pattern, Pattern::Command(_)), "it names no command");
    Ok(pattern)
}

#[test]
fn claude_codes_permissions_keep_their_meaning() {
    let allow = [
        "Bash(npm run test:*)",
        "Bash(git commit *)",
        "Bash",
        "Bash(a && b)",
        "Read(//etc/hosts)",
        "Edit(/src/**)",
        "WebFetch(domain:docs.rs)",
        "mcp__db",
        "Skill(x)",
    ];
    let settings =
        serde_json::json!({"permissions": {"allow": allow, "deny": ["Read(./.env)"]}, "model": "x"});
    assert_eq!(
        super::shown(parse(&settings.to_string()).unwrap()),
        [
            "allow npm run test *",
            "allow git commit *",
            "skipped",
            "skipped",
            "allow read: /etc/hosts",
            "allow edit: src/**",
            "allow web: docs.rs",
            "allow mcp: db.*",
            "skipped",
            "deny read: .env"
        ]
    );
}
