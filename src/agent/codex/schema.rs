//! Walks the schema that the pinned Codex generates. Raising `tested_version` shows here what is new.

use serde_json::{Value, json};

use super::{
    failure::TurnError,
    wire::{Item, Notification, ServerRequest},
};
use crate::{
    agent::schema::{Ignored, agent, assert_covered, reads},
    model::Reason,
};

const NOTIFICATIONS: &[Ignored] = &[
    (
        "a response, an item or the end of the turn says the same",
        "thread/started thread/status/changed thread/closed thread/compacted thread/settings/updated turn/diff/updated
         item/fileChange/outputDelta item/reasoning/summaryPartAdded item/mcpToolCall/progress hook/started hook/completed
         modelProvider/authRecoveryStarted modelProvider/authRecoveryCompleted",
    ),
    (
        "it keeps the lists and notices of Codex's own interfaces current",
        "thread/readState/changed thread/archived thread/deleted thread/unarchived thread/name/updated thread/section/changed
         thread/attachment/updated thread/goal/updated thread/goal/cleared thread/prediction/updated thread/queue/changed
         thread/project/updated project/changed skills/changed account/updated account/gatewayOAuth/changed app/list/updated
         remoteControl/status/changed deprecationNotice model/verification model/safetyBuffering/updated turn/moderationMetadata",
    ),
    (
        "it follows only a request that the driver never makes",
        "thread/reverted thread/environment/connected thread/environment/disconnected thread/sample/textDelta thread/search/partial
         command/exec/outputDelta process/outputDelta process/exited mcpServer/event/stream/notification fs/changed
         externalAgentConfig/import/progress externalAgentConfig/import/completed fuzzyFileSearch/sessionUpdated
         fuzzyFileSearch/sessionCompleted account/login/completed thread/realtime/started thread/realtime/itemAdded
         thread/realtime/item/started thread/realtime/item/transcript/delta thread/realtime/item/completed
         thread/realtime/transcript/delta thread/realtime/transcript/done thread/realtime/outputAudio/delta thread/realtime/sdp
         thread/realtime/error thread/realtime/closed",
    ),
    (
        "the handshake fails unless the user is the reviewer",
        "item/autoApprovalReview/started item/autoApprovalReview/completed autoApprovalReview/strictReviewRequired",
    ),
    ("commands get no terminal, so this is only a poll for output", "item/commandExecution/terminalInteraction"),
    ("it comes only on Windows", "windows/worldWritableWarning windowsSandbox/setupCompleted"),
];

const REQUESTS: &[Ignored] = &[
    (
        "it comes only to a client that offers tools, tokens or attestation, and is refused",
        "item/tool/call account/chatgptAuthTokens/refresh attestation/generate",
    ),
    (
        "it belongs to the first version of the protocol, and is refused",
        "applyPatchApproval execCommandApproval",
    ),
];

const ITEMS: &[Ignored] = &[
    ("the call's own item says the same", "functionCallOutput"),
    ("the driver starts no review of Codex's own", "enteredReviewMode exitedReviewMode"),
    ("it is for the model alone", "hookPrompt sleep"),
    ("the driver offers no tools of that kind", "dynamicToolCall"),
];

const ERRORS: &[Ignored] = &[(
    "it fails the turn as `agent` with Codex's own words, and would fail again",
    "sessionBudgetExceeded tooManyDenials threadRollbackFailed sandboxError activeTurnNotSteerable",
)];

/// The tag of each variant of a union.
fn tags(union: &Value, tag: &str) -> Vec<String> {
    let variants = union["oneOf"].as_array().unwrap();
    variants
        .iter()
        .map(|variant| variant["properties"][tag]["enum"][0].as_str().unwrap().to_owned())
        .collect()
}

fn error_names(union: &Value) -> Vec<String> {
    let variants = union.get("oneOf").unwrap_or(&union["anyOf"]).as_array().unwrap();
    let plain =
        variants.iter().filter_map(|variant| variant["enum"].as_array()).flatten().filter_map(Value::as_str);
    let with_fields =
        variants.iter().filter_map(|variant| variant["properties"].as_object()).flat_map(|one| one.keys());
    plain.map(str::to_owned).chain(with_fields.cloned()).collect()
}

#[test]
#[ignore = "needs the real agents: tests/run"]
fn every_name_of_codexs_is_handled_or_ignored_for_a_reason() {
    let home = tempfile::tempdir().unwrap();
    let generate = ["app-server", "generate-json-schema", "--experimental", "--out", "schema"];
    assert!(agent("codex", &home).args(generate).output().unwrap().status.success());
    let read = |name: &str| -> Value {
        serde_json::from_slice(&std::fs::read(home.path().join("schema").join(name)).unwrap()).unwrap()
    };
    let (notifications, requests) = (read("ServerNotification.json"), read("ServerRequest.json"));
    let call = |method: &str| json!({"method": method, "params": {}});
    assert_covered(
        tags(&notifications, "method"),
        |name| reads(call(name), |_: &Notification| false),
        NOTIFICATIONS,
    );
    assert_covered(tags(&requests, "method"), |name| reads(call(name), |_: &ServerRequest| false), REQUESTS);
    assert_covered(
        tags(&notifications["definitions"]["ThreadItem"], "type"),
        |name| reads(json!({"type": name}), |item| matches!(item, Item::Ignored)),
        ITEMS,
    );
    let has_own_reason = |name: &str| {
        let error: TurnError =
            serde_json::from_value(json!({"message": "", "codexErrorInfo": name})).unwrap();
        error.problem().reason != Reason::Agent
    };
    assert_covered(error_names(&notifications["definitions"]["CodexErrorInfo"]), has_own_reason, ERRORS);
}
