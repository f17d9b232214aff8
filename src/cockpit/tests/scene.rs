//! Several sessions at work in a small shop.

use std::path::Path;

use jiff::SignedDuration;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{message, start};
use crate::{
    config::Paths,
    model::{Approval, ApprovalMode, Decision, Event, SandboxLevel, Subject},
    policy::{Classifier, SessionPolicy, Verdict, decide},
    protocol::{AgentStatus, Folder, ProfileLook, Reply, Rulebook, Trust, Update},
};

pub fn merged<T: DeserializeOwned>(mut base: Value, more: Value) -> T {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    serde_json::from_value(base).unwrap()
}

pub fn session(number: i64, name: &str, more: Value) -> Update {
    let base = json!({
        "id": format!("s{number}"), "name": name, "agent": "claude", "profile": "claude", "scripted": false,
        "cwd": "/home/me/shop", "workspace": "/home/me/shop", "state": "idle", "plan_mode": false,
        "approvals": "careful", "rules": [], "sandbox": "off", "fully_gated": true, "archived": false, "created_at": start(),
        "active_at": start() - SignedDuration::from_secs(number),
        "usage": {"input_tokens": 0, "cached_tokens": 0, "output_tokens": 0},
    });
    Update::Session(merged(base, more))
}

pub fn task(number: i64, session: &str, state: &str, prompt: &str) -> Update {
    let base = json!({"id": format!("t{number}"), "position": number, "images": [], "delivered": true, "steer": false, "created_at": start()});
    Update::Task(merged(base, json!({"session": session, "state": state, "prompt": prompt})))
}

/// As a daemon would raise it in careful mode.
pub fn approval(number: i64, session: &str, subject: Value) -> Update {
    let (known, workspace): (Subject, &Path) =
        (serde_json::from_value(subject.clone()).unwrap(), "/home/me/shop".as_ref());
    let summary = known.summary(workspace);
    let base = json!({
        "id": format!("a{number}"), "session": session, "at": start(), "kind": known.kind(), "summary": summary,
        "reason": "needs your answer", "concerns": [], "always": [], "cwd": workspace, "sandboxed": false, "needs": [],
    });
    let mut approval: Approval = merged(base, json!({"subject": subject}));
    if let Subject::Action(action) = &known {
        let paths = Paths::under("/nonexistent".as_ref());
        let classifier =
            Classifier::new(&paths, workspace, workspace, workspace.parent(), SandboxLevel::Off).unwrap();
        let (found, context) = (classifier.assess(action), &classifier.context);
        approval.class = Some(found.worst().class);
        if let Verdict::Ask { concerns, always } = decide(
            &found,
            &summary,
            &SessionPolicy {
                prohibitions: &[],
                needs: &[],
                is_open: false,
                mode: ApprovalMode::Careful,
                rules: Ok(Vec::new()),
                context,
            },
        ) {
            approval.explain(concerns, always);
        }
    }
    approval.said = (number == 1).then(|| "Main has the fix already, so I will start from there.".to_owned());
    Update::Approval(Box::new(approval))
}

pub fn command(command: &str) -> Value {
    json!({"action": {"kind": "command", "command": command}})
}

/// In the first session, two seconds after the one before.
pub fn event(seq: usize, body: Value) -> Event {
    let at = start() + SignedDuration::from_secs(2 * seq as i64);
    merged(json!({"seq": seq, "at": at, "session": "s1", "turn": "u1", "task": "t1", "by": "agent"}), body)
}

pub fn folder(trust: Trust) -> Reply {
    let agent = |name: &str, title: &str, missing: Option<&str>| AgentStatus {
        name: name.into(),
        agent: name.into(),
        title: title.into(),
        scripted: name == "script",
        missing: missing.map(str::to_owned),
        trust,
    };
    let agents = vec![
        agent("claude", "Claude Code", None),
        agent("script", "Script", None),
        agent("codex", "Codex", Some("Install Codex first.")),
    ];
    Reply::Folder(Box::new(Folder {
        workspace: "/home/me/shop".into(),
        is_repository: false,
        agents,
        choices: None,
        offered_setup: None,
    }))
}

pub fn rules() -> Rulebook {
    let rules = json!([
        {"effect": "deny", "pattern": "git push --force *", "scope": "global"},
        {"effect": "allow", "pattern": "cargo test *", "scope": "project", "of": "/home/me/shop"},
    ]);
    let offered = json!([{"effect": "allow", "pattern": "npm run lint *", "scope": "global", "source": "/home/me/.claude/settings.json"}]);
    merged(json!({"rules": rules, "suggestions": []}), json!({"own": {"offered": offered, "skipped": []}}))
}

/// What the daemon would answer; none for what a test answers itself.
pub fn profiles(look: &ProfileLook) -> Option<Reply> {
    let summary = |name: &str, more: Value| -> Value {
        let tabs = ["provider", "mcp", "skill", "prompt", "hook", "permissions", "rules", "plugins"];
        let base = json!({
            "name": name, "agent": "claude", "description": "", "implicit": name == "claude", "sandbox": "workspace",
            "grants": [], "isolate_project": false, "fully_gated": true, "tabs": tabs,
        });
        merged(base, more)
    };
    let reply = match look {
        ProfileLook::List => json!({"profiles": {
            "profiles": [summary("claude", json!({})), summary("work", json!({"fully_gated": false})), summary("broken", json!({"problem": "broken.toml:2", "tabs": []}))],
            "presets": [{"name": "blank"}, {"name": "reviewer", "description": "Reviews code"}],
        }}),
        ProfileLook::Show(name) => json!({"profile": summary(name, json!({
            "file": "/home/me/.config/pilothouse/profiles/work.toml", "applied": ["provider gateway"], "launches": [], "workspace": "/home/me/shop",
            "warnings": ["~/.claude/settings.json refers to ~/bin/gone.sh, which the sandbox does not have."],
            "mounts": [{"path": "/tmp", "kind": "private", "why": "hidden"}, {"path": "/home/me/shop", "kind": "writable", "source": "/home/me/shop", "why": "the workspace"}],
        }))}),
        ProfileLook::Tab { tab, .. } => json!({"tab": {
            "name": tab, "files": [], "text": "{\"env\": {\"TOKEN\": \"••••1•\"}}", "path": "/home/me/settings.json", "problems": [],
            "resources": [
                {"name": "gateway", "applied": true, "source": "library", "detail": "https://gateway.example"},
                {"name": "月之 \u{1b}[2J", "applied": false, "source": "cc-switch", "detail": "https://other.example"},
            ],
        }}),
        ProfileLook::Read(_) | ProfileLook::Ask { .. } => return None,
    };
    Some(serde_json::from_value(reply).unwrap())
}

pub fn decision(seq: i64, summary: &str, more: Value) -> Decision {
    let base = json!({
        "seq": seq, "at": start(), "session": "s1", "name": "fix-login", "kind": "command", "summary": summary, "class": "read",
        "reason": "lists files", "resolution": "allowed", "by": "mode", "mode": "careful", "sandbox": "off",
    });
    merged(base, more)
}

pub fn decisions() -> Vec<Decision> {
    let by_rule = json!({"class": "risky", "reason": "overwrites history on a remote", "resolution": "denied", "by": "rule", "rules": [rules().rules[0]]});
    vec![
        decision(3, "cargo build", json!({"class": "write", "by": "operator"})),
        decision(2, "git push --force", by_rule),
        decision(1, "ls src", json!({})),
    ]
}

const RESET: &str = "git reset --hard origin/main && cargo test";

pub fn board() -> Vec<Update> {
    let usage = json!({"input_tokens": 96_400, "cached_tokens": 0, "output_tokens": 2100, "cost_usd": 0.31, "context_used": 48, "context_size": 100});
    let diff = "@@ -3,1 +3,2 @@\n create table orders (\n+  paid_at timestamp,\n";
    let file = json!({"path": "/home/me/shop/db/004.sql", "status": "modified", "added": 1, "removed": 0, "diff": diff});
    vec![
        session(1, "fix-login", json!({"state": "waiting", "active_model": "opus", "usage": usage})),
        session(2, "migrate-db", json!({"state": "waiting", "agent": "codex", "profile": "codex"})),
        session(
            3,
            "api-docs",
            json!({"state": "running", "agent": "script", "profile": "script", "scripted": true}),
        ),
        session(4, "billing", json!({"state": "failed", "reason": "auth", "detail": "Log in."})),
        session(5, "重构会话", json!({})),
        approval(1, "s1", command(RESET)),
        approval(2, "s2", json!({"action": {"kind": "edit", "files": [file]}})),
        task(1, "s1", "running", "Fix the flaky login test"),
        task(2, "s3", "running", "Document the API"),
        task(3, "s4", "failed", "Round the invoices"),
        task(4, "s1", "queued", "Add a test for the expiry\nof tokens"),
        task(5, "s4", "queued", "Send the reminders"),
    ]
}

pub fn events() -> Vec<Event> {
    let diff = "@@ -41,1 +41,1 @@\n-let ttl = 1;\n+let ttl = config.ttl;\n";
    let file = json!({"path": "/home/me/shop/src/auth.rs", "status": "modified", "added": 1, "removed": 1, "diff": diff});
    let ok = |call: &str, output: &str| json!({"type": "tool_result", "call": call, "status": "ok", "output": output});
    let steps = json!([{"text": "Find the cause", "status": "completed"}, {"text": "Mend it", "status": "in_progress"}]);
    let bodies = [
        json!({"type": "prompt", "text": "Fix the flaky login test", "images": ["ci.png"], "steer": false}),
        json!({"type": "reasoning", "text": "**Timing**\nThe token may expire."}),
        json!({"type": "plan", "text": "", "steps": steps}),
        json!({"type": "tool_call", "call": "sub", "kind": "subagent", "description": "Find the callers", "prompt": "Look"}),
        message("The token expires **mid-test**. Checking `auth.rs`."),
        json!({"type": "tool_call", "call": "read", "parent": "sub", "kind": "read", "path": "/home/me/shop/src/auth.rs"}),
        ok("read", "THE FILE'S TEXT"),
        ok("sub", "One caller."),
        json!({"type": "tool_call", "call": "test", "kind": "command", "command": "cargo test login"}),
        json!({"type": "tool_result", "call": "test", "status": "failed", "exit_code": 1, "output": "test login ... \x1b[31mFAILED\x1b[0m\n"}),
        json!({"type": "tool_call", "call": "edit", "kind": "edit", "files": [file]}),
        merged(file.clone(), json!({"type": "file_change", "call": "edit"})),
        ok("edit", ""),
        json!({"type": "tool_call", "call": "reset", "kind": "command", "command": RESET}),
        json!({"type": "approval_requested", "approval": "a1", "call": "reset", "kind": "command", "summary": RESET, "reason": ""}),
    ];
    (1..).zip(bodies).map(|(seq, body)| event(seq, body)).collect()
}
