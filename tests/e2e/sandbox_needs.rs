//! What the operator approves can work: once outside the sandbox, or with a grant.

use crate::support::{
    Home, column, is_alive,
    real::{Real, with_agents},
    text,
    tmux::Terminal,
    until,
};

with_agents!(claude codex: a_push_runs_outside_once_and_the_agent_gets_its_output);

fn a_push_runs_outside_once_and_the_agent_gets_its_output(real: Real) {
    let real = real.sandboxed();
    real.shell("git init -q --bare ../home/remote.git && git remote add origin ~/remote.git");
    let task = real.begin("RUN: git push -u origin HEAD:main\nRUN: git push origin HEAD:again");
    let approval = real.approval();
    assert!(text(&approval["needs"][0]["text"]).contains("your login for the remote"), "{approval}");
    assert!(real.refused(&["approve", text(&approval["id"]), "--grant"]).contains("no grant"));
    real.ok(&["approve", text(&approval["id"]), "--outside"]);
    real.allow("HEAD:again");
    real.finish(&task);

    assert_eq!(real.shell("git -C ~/remote.git branch --format='%(refname:short)'"), "again\nmain\n");
    assert!(real.last_request().contains("[new branch]") && real.last_request().contains("Exit code: 0"));
    let results = real.events("work", "tool_result");
    assert_eq!(column(&results, "status"), ["ok", "ok"]);
    assert!(text(&results[0]["output"]).contains("[new branch]"));
    assert_eq!(column(&real.list(&["approval", "log"]), "resolution"), ["allowed_outside", "allowed"]);
    assert!(!real.said("work", "notice").contains("without asking"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn nothing_runs_outside_by_a_rule_or_a_mode_and_a_stop_ends_it() {
    let home = Home::sandboxed();
    home.program("gh", "cat ~/.config/gh/hosts.yml");
    home.write("home/.config/gh/hosts.yml", "LOGIN");
    assert!(!home.inside(&["--agent", "script"], "gh pr ready").contains("LOGIN"));
    home.ok(&["policy", "add", "allow", "gh pr ready *"]);
    home.start("script", "work", "RUN: gh pr ready; echo $$ > pid; sleep 600");
    let approval = home.approval();
    assert_eq!(approval["always"], serde_json::json!([]));
    home.ok(&["approve", text(&approval["id"]), "--outside"]);
    let outside = home.pid_in("pid");
    home.ok(&["stop", "work"]);
    until("the command to end", || (!is_alive(outside)).then_some(()));

    home.task(&["run", "--agent", "script", "--sandbox", "off", "RUN: touch a"]);
    assert!(
        home.refused(&["approve", text(&home.approval()["id"]), "--outside"])
            .contains("no command in a sandbox")
    );
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn the_ssh_agent_grant_lends_the_keys_but_does_not_show_them() {
    let mut home = Home::sandboxed();
    home.link_tools(&["ssh-agent", "ssh-add"]);
    let socket = home.path("tmp/agent.sock").display().to_string();
    home.set("SSH_AUTH_SOCK", &socket);
    let mut agent = home
        .command("ssh-agent")
        .args(["-D", "-a", &socket])
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    home.shell("mkdir ~/.ssh; git remote add origin git@host.example:shop.git");
    let make_key = "const key = require('crypto').generateKeyPairSync('rsa', {modulusLength: 2048}).privateKey; console.log(key.export({type: 'pkcs1', format: 'pem'}))";
    until("the agent", || home.path("tmp/agent.sock").exists().then_some(()));
    home.shell(&format!("node -e \"{make_key}\" > ~/.ssh/key; chmod 600 ~/.ssh/key; ssh-add -q ~/.ssh/key"));
    let look = "ssh-add -l; cat ~/.ssh/key";
    assert!(!home.inside(&["--agent", "script"], look).contains("RSA"));

    let task = home.start("script", "work", "RUN: git fetch");
    let approval = home.approval();
    assert_eq!(approval["needs"][0]["grant"]["name"], "ssh-agent");
    home.ok(&["deny", text(&approval["id"])]);
    home.finish(&task);
    home.ok(&["profile", "edit", "script", "--set", r#"grants=["ssh-agent"]"#]);
    let seen = home.inside(&["--agent", "script"], look);
    agent.kill().unwrap();
    agent.wait().unwrap();
    assert!(seen.contains("(RSA)") && !seen.contains("PRIVATE KEY"), "{seen}");
}

#[test]
#[ignore = "needs bwrap and tmux: tests/run"]
fn a_card_offers_a_grant_which_holds_from_the_next_task_on() {
    let home = Home::sandboxed();
    home.program("gh", "cat ~/.config/gh/hosts.yml");
    home.write("home/.config/gh/hosts.yml", "LOGIN");
    let terminal = Terminal::open(&home);
    terminal.start_cockpit();
    let task = home.start("script", "work", "RUN: docker ps\nRUN: gh pr ready");
    terminal.shows("needs Docker");
    terminal.answer_card("+");
    terminal.shows("full access to the host");
    terminal.press("n");
    home.ok(&["deny", text(&home.approval()["id"])]);
    terminal.shows("needs your GitHub login");
    terminal.answer_card("+");
    terminal.shows("Give script the grant gh?");
    terminal.press("y");
    home.finish(&task);
    assert_eq!(home.last_output("work"), "LOGIN");

    let task = home.task(&["send", "work", "RUN: gh pr ready"]);
    home.allow("gh pr ready");
    home.finish(&task);
    assert_eq!(home.last_output("work"), "LOGIN");
    assert_eq!(
        column(&home.list(&["approval", "log"]), "resolution"),
        ["denied", "allowed_outside", "allowed"]
    );
    assert_eq!(home.json(&["profile", "show", "script"])["grants"], serde_json::json!(["gh"]));
}
