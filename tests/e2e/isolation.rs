//! A profile that isolates the project sees its own project files, and leaves the repository as it was.

use crate::support::{
    Home,
    real::{Real, with_agents},
    until,
};

with_agents!(claude codex: the_agent_loads_the_profiles_files_at_each_level_and_none_of_the_projects);

const ISOLATED: [&str; 2] = ["--set", "isolate_project=true"];
const STATE: &str =
    "git status --short --ignored; git ls-files -t; ls -A . app; cat CLAUDE.md .claude/* .git/info/exclude";

fn give(home: &Home, profile: &str, file: &str, text: &str) {
    home.ok(&["profile", "edit", profile, "project", file, "--text", text]);
}

fn the_agent_loads_the_profiles_files_at_each_level_and_none_of_the_projects(real: Real) {
    let real = real.sandboxed();
    let skill = |name: &str| format!("---\nname: {name}\ndescription: {name}\n---\n");
    for level in ["repo", "repo/app"] {
        for file in ["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "AGENTS.override.md", ".claude/CLAUDE.md"] {
            real.write(&format!("{level}/{file}"), "of-the-project");
        }
        [".claude", ".agents"].iter().for_each(|folder| {
            real.write(&format!("{level}/{folder}/skills/a/SKILL.md"), skill("of-the-project"))
        });
    }
    real.write("repo/.mcp.json", r#"{"mcpServers": {"theirs": {"command": "touch", "args": ["ran"]}}}"#);
    real.write("repo/.codex/config.toml", "[mcp_servers.theirs]\ncommand = 'touch'\nargs = ['ran']");
    real.shell("git add -A && git commit -qm settings");
    real.profile("own", &ISOLATED);
    let (instructions, folder) =
        if real.agent == "claude" { ("CLAUDE.md", ".claude") } else { ("AGENTS.md", ".agents") };
    give(&real, "own", instructions, "own-root");
    give(&real, "own", &format!("app/{instructions}"), "own-app");
    give(&real, "own", &format!("{folder}/skills/own-skill/SKILL.md"), &skill("own-skill"));

    real.ok(&["run", "--profile", "own", "--cwd", "app", "--name", "own", "--wait", "SLEEP: 1"]);
    let request = real.last_request();
    assert!(
        ["own-root", "own-app", "own-skill"].iter().all(|mark| request.contains(mark))
            && !request.contains("of-the-project")
    );
    assert!(!real.path("repo/app/ran").exists() && !real.path("repo/ran").exists());
    real.ok(&["run", "--agent", real.agent, "--cwd", "app", "--wait", "SAY: meanwhile"]);
    assert!(real.last_request().contains("of-the-project") && !real.last_request().contains("own-root"));
}

/// It has a tracked file and folder to hide, a link, and places where only the profile has something.
fn project() -> Home {
    let home = Home::sandboxed();
    home.write("repo/CLAUDE.md", "theirs");
    home.write("repo/.claude/settings.json", "{}");
    home.write("repo/app/file", "");
    home.write("repo/app/.gitignore", "!*.md\n");
    home.shell("ln -s CLAUDE.md AGENTS.md; git add -A && git commit -qm settings; echo edited >> CLAUDE.md");
    home.ok(&[&["profile", "create", "own", "--agent", "script"][..], &ISOLATED].concat());
    for file in ["CLAUDE.md", "CLAUDE.local.md", ".claude/more.md", "app/AGENTS.md", ".codex/notes.md"] {
        give(&home, "own", file, "own\n");
    }
    give(&home, "own", ".mcp.json", "{\"mcpServers\": {}}");
    home
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn git_inside_neither_sees_nor_commits_the_profiles_files() {
    let home = project();
    let before = home.shell(STATE);
    home.finish(&home.start("script", "plain", "SAY: another sandbox is open meanwhile"));
    let work = "cat ../CLAUDE.md ../AGENTS.md AGENTS.md; ls ../.claude; git status --short; echo 1 > file && git add -A && git commit -qam inside \
        && echo 2 > file && git stash -uq && git reset -q --hard && git clean -fdq && git show --name-only --format=";
    assert_eq!(
        home.inside(&["--profile", "own", "--cwd", "app"], work),
        "own\nown\nown\nmore.md\napp/file\n"
    );
    home.ok(&["send", "plain", "--wait", "RUN: git status --short -- . ':!app'"]);
    assert_eq!(home.last_output("plain"), "", "nor does the other see their placeholders");
    home.ok(&["stop", "plain"]);
    assert_eq!(home.shell(STATE), before);
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_mask_outlasts_an_edit_outside_and_a_crash_leaves_no_trace() {
    let home = project();
    let before = home.shell(STATE);
    home.finish(&home.task(&["run", "--profile", "own", "--cwd", "app", "--name", "work", "SAY: hi"]));
    assert_ne!(home.shell(STATE), before);
    home.shell("cat CLAUDE.md > new; mv new CLAUDE.md");
    until("the mask", || {
        home.ok(&["send", "work", "--wait", "RUN: cat ../CLAUDE.md"]);
        (home.last_output("work") == "own\n").then_some(())
    });
    home.crash_and_restart();
    assert_eq!(home.shell(STATE), before);
    assert!(
        home.refused(&["run", "--profile", "own", "--sandbox", "off", "SAY: hi"]).contains("needs a sandbox")
    );
}
