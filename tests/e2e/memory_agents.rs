//! What the models behind the real agents receive of memory.

use serde_json::json;

use crate::{
    memory_files::SUMMARY,
    support::{
        column,
        real::{Real, with_agents},
        until,
    },
};

const USER: &str = "pilothouse/data/memory/USER.md";

with_agents!(claude codex opencode gemini hermes: either_file_of_rules_and_the_standing_context_arrive_once);

mod in_a_thread {
    use super::*;

    with_agents!(claude codex:
        standing_context_follows_an_edit_a_resume_and_a_compaction,
        a_full_context_is_rolled_over_to_a_fresh_thread,
        what_outlasts_a_compaction_is_taken_back_when_it_is_withdrawn,
    );
}

impl Real {
    /// The request that a prompt to a session leads to.
    #[track_caller]
    fn request_for(&self, session: &str, prompt: &str) -> String {
        self.finish(&self.task(&["send", session, prompt]));
        self.last_request()
    }
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn a_decision_of_one_agent_reaches_the_other_and_no_other_project() {
    let real = Real::both().sandboxed();
    real.write("elsewhere/.git/HEAD", "");
    real.remember(&["--cwd", "../elsewhere", "Invoices and refunds are kept in OTHER-PROJECT"]);
    for agent in ["claude", "codex"] {
        real.finish(&real.start(agent, agent, "SAY: ready"));
    }
    let decision = |text| json!({"text": text, "kind": "decision"});
    real.request_for(
        "claude",
        &format!("TOOL: mcp__pilothouse__remember {}", decision("Invoices are stored in CockroachDB")),
    );
    assert!(!real.request_for("codex", "Write a haiku about autumn\nSAY: Leaves").contains("CockroachDB"));
    let prompt = "Where are the invoices stored?\nSAY: There";
    let request = real.request_for("codex", prompt);
    assert!(
        request.contains("Invoices are stored in CockroachDB")
            && request.contains(&format!("\"text\": {}", json!(prompt)))
    );
    assert_eq!(
        real.request_for("codex", "And last year's invoices?\nSAY: Too").matches("CockroachDB").count(),
        1
    );

    real.request_for(
        "codex",
        &format!("CALL: mcp__pilothouse/remember {}", decision("Refunds go through Adyen")),
    );
    assert!(!real.request_for("claude", "Write a haiku about autumn\nSAY: Leaves").contains("Adyen"));
    assert!(real.request_for("claude", "How do refunds work?\nSAY: So").contains("Refunds go through Adyen"));
    assert!(!real.requests().contains("OTHER-PROJECT"));
    assert_eq!(real.shell("git status --porcelain"), "");
}

fn either_file_of_rules_and_the_standing_context_arrive_once(real: Real) {
    real.write(USER, "I am STANDING-MARK.");
    real.write("repo/style.md", "IMPORTED-MARK");
    for (name, is_trusted) in
        [("CLAUDE.md", false), ("AGENTS.md", false), ("CLAUDE.md", true), ("AGENTS.md", true)]
    {
        real.write(&format!("repo/{name}"), "RULES-MARK\n\n@style.md\n");
        real.ok(&["trust", if is_trusted { "add" } else { "remove" }]);
        let session = format!("{name}-{is_trusted}");
        real.finish(&real.start(real.agent, &session, "SAY: one"));
        let request = real.request_for(&session, "SAY: two");
        assert_eq!(
            ["RULES-MARK", "IMPORTED-MARK", "STANDING-MARK"].map(|mark| request.matches(mark).count()),
            [1; 3],
            "{session}"
        );
        real.ok(&["stop", &session]);
        std::fs::remove_file(real.path("repo").join(name)).unwrap();
    }
}

fn standing_context_follows_an_edit_a_resume_and_a_compaction(real: Real) {
    // Three times as long as one of Claude Code's hooks can answer.
    let long: String = (0..1000).map(|line| format!("Line {line:04} of how to work.\n")).collect();
    real.write("pilothouse/data/memory/SOUL.md", &long);
    real.write(USER, "I am FIRST-MARK.");
    real.finish(&real.begin("SAY: one"));
    assert_eq!(real.last_request().matches(" of how to work.").count(), 1000);
    real.ok(&["daemon", "stop"]);
    assert_eq!(real.request_for("work", "SAY: two").matches("FIRST-MARK").count(), 1);

    real.ok(&["stop", "work"]);
    real.write(USER, "I am SECOND-MARK.");
    real.finish(&real.task(&["resume", "work", "SAY: three"]));
    assert_eq!(real.last_request().matches("SECOND-MARK").count(), 1);

    real.ok(&["stop", "work"]);
    real.finish(&real.task(&["session", "rollover", "work", "--compact"]));
    let request = real.request_for("work", "SAY: four");
    assert_eq!(["FIRST-MARK", "SECOND-MARK"].map(|mark| request.matches(mark).count()), [0, 1]);
    assert_eq!(real.ok(&["memory", "context", "work"]).matches("-MARK").count(), 1);
}

fn what_outlasts_a_compaction_is_taken_back_when_it_is_withdrawn(real: Real) {
    let entry = real.remember(&["Invoices live in ENTRY-MARK"]);
    real.write(USER, "I am STANDING-MARK.");
    real.finish(&real.begin("Invoices?\nSAY: one"));
    real.finish(&real.task(&["session", "rollover", "work", "--compact"]));
    real.ok(&["daemon", "stop"]);
    real.ok(&["memory", "forget", &entry]);
    real.write(USER, "");
    let request = real.request_for("work", "SAY: two");
    assert_eq!(request.contains("ENTRY-MARK"), request.contains("recalled earlier, no longer holds"));
    assert_eq!(request.contains("STANDING-MARK"), request.contains("There is none any more"));
}

fn a_full_context_is_rolled_over_to_a_fresh_thread(real: Real) {
    real.write("pilothouse/config.toml", "[memory]\nrollover = 'fresh'\nrollover_percent = 0");
    real.write("pilothouse/templates/summary.md", SUMMARY);
    real.write(USER, "I am STANDING-MARK.");
    real.finish(&real.begin("SAY: Read it"));
    until("a summary", || real.events("work", "handover").pop());
    real.write("pilothouse/config.toml", "");
    real.ok(&["session", "summary", "work", "Half of the kiln is CORRECTED."]);
    let request = real.request_for("work", "How is the kiln fired?\nSAY: With gas");
    assert_eq!(
        ["CORRECTED", "STANDING-MARK", "Fire the kiln with gas", "SAY: Read it"]
            .map(|mark| request.contains(mark)),
        [true, true, true, false]
    );
    let threads = real.events("work", "thread_started");
    assert!(matches!(column(&threads, "thread")[..], [first, second] if first != second));
}
