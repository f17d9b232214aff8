//! Files as people save them: with a byte-order mark, with CRLF, and with `~` in their paths.

use crate::support::{Home, text};

fn save_as_on_windows(home: &Home, path: &str, content: &str) {
    home.write(path, format!("\u{feff}{}", content.replace('\n', "\r\n")));
}

#[test]
fn profiles_presets_themes_and_the_registry_are_read_as_windows_saves_them() {
    let home = Home::configured("theme = 'mine'");
    for (path, content) in [
        ("themes/mine.toml", "accent = 'bold #ff9e64'\n"),
        ("registry/agents/mine.toml", "driver = 'acp'\ncommand = ['sh']\n"),
        ("registry/commands/mine.toml", "[shoptool]\nwrite = 'builds the shop'\n"),
        ("profiles/work.toml", "agent = 'mine'\ndescription = 'Café'\n"),
        ("templates/profiles/mine.toml", "description = 'From a preset'\n"),
    ] {
        save_as_on_windows(&home, &format!("pilothouse/{path}"), content);
    }
    home.ok(&["profile", "create", "new", "--agent", "mine", "--preset", "mine"]);

    assert_eq!(home.json(&["profile", "show", "work"])["description"], "Café");
    assert_eq!(home.json(&["profile", "show", "new"])["description"], "From a preset");
    assert_eq!(home.json(&["policy", "check", "shoptool"])["class"], "write");
}

#[test]
fn a_prompt_is_taken_back_after_an_editor_has_changed_the_line_endings() {
    let home = Home::new();
    home.write("pilothouse/library.toml", "prompt.terse.text = \"One.\\nTwo.\"");
    home.write("home/.claude/CLAUDE.md", "Mine.\n");
    home.ok(&["profile", "apply", "claude", "prompt", "terse"]);
    save_as_on_windows(&home, "home/.claude/CLAUDE.md", &home.read("home/.claude/CLAUDE.md").unwrap());

    home.ok(&["profile", "unapply", "claude", "prompt", "terse"]);
    assert_eq!(home.read("home/.claude/CLAUDE.md").unwrap(), "\u{feff}Mine.\r\n");
}

#[test]
fn a_tilde_in_a_servers_paths_is_the_home() {
    let home = Home::new();
    home.write("home/server.py", "");
    let library =
        "[mcp.mine]\ncommand = '~/bin/python'\nargs = ['~/server.py', '~/elsewhere']\ncwd = '~/shop'\n";
    save_as_on_windows(&home, "pilothouse/library.toml", library);
    home.ok(&["profile", "apply", "codex", "mcp", "mine"]);

    let written = home.read("home/.codex/config.toml").unwrap();
    for path in ["home/bin/python", "home/server.py", "home/shop"] {
        assert!(written.contains(home.path(path).to_str().unwrap()), "{written}");
    }
    assert!(written.contains("~/elsewhere"), "{written}");
}

#[test]
fn a_tilde_in_an_agents_arguments_is_the_home() {
    let home =
        Home::configured("agents.mine = {driver = 'generic', command = ['sh', '~/tool.sh', '{prompt}']}");
    home.write("home/tool.sh", "echo \"heard $1\"");
    home.finish(&home.start("mine", "one", "~"));
    assert_eq!(text(&home.events("one", "message")[0]["text"]).trim(), "heard ~");
}
