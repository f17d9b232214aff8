//! The HTTP channel.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Duration,
};

use serde_json::{Value, json};

use crate::support::{Home, column, text, until};

const TOKEN: &str = "made-up-and-long-enough";

struct Api {
    home: Home,
    address: String,
}

impl Api {
    fn new(more: &str) -> Self {
        let mut api = Self { home: Home::sandboxed(), address: String::new() };
        let root = api.home.path("repo");
        let table = format!(
            "[channels.http]\nlisten = '127.0.0.1:0'\ntoken = '{TOKEN}'\nagent = 'script'\nallowed_roots = [{root:?}]\n{more}\n"
        );
        api.home.write("pilothouse/config.toml", table);
        api.find();
        api
    }

    fn find(&mut self) {
        let address = || {
            Some(
                self.home.list(&["channel", "list"])[0]["detail"]
                    .as_str()?
                    .strip_prefix("http://")?
                    .to_owned(),
            )
        };
        self.address = until("it to listen", address);
    }

    /// In HTTP/1.0, whose answers come in one piece.
    fn open(&self, route: &str, headers: &str, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        write!(stream, "{route} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        stream
    }

    fn raw(&self, route: &str, headers: &str, body: &str) -> (u16, Value) {
        let mut answer = String::new();
        self.open(route, headers, body).read_to_string(&mut answer).unwrap();
        (
            answer[9..12].parse().unwrap(),
            serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap(),
        )
    }

    fn call(&self, route: &str, body: Value) -> (u16, Value) {
        self.raw(route, &bearer(""), &body.to_string())
    }

    fn say(&self, words: &str) -> (u16, Value) {
        self.call("POST /v1/threads/web/messages", json!({"text": words}))
    }

    fn events(&self, query: &str, headers: &str) -> impl Iterator<Item = Value> + use<> {
        let mut lines = BufReader::new(self.open(&format!("GET /v1/events{query}"), &bearer(headers), ""))
            .lines()
            .map(Result::unwrap);
        assert!(lines.next().unwrap().contains("200"));
        lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
    }
}

fn bearer(more: &str) -> String {
    format!("Authorization: Bearer {TOKEN}\r\n{more}")
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_risky_command_is_approved_over_http_and_its_events_can_be_taken_up_again() {
    let mut api = Api::new("");
    let mut events = api.events("", "");
    assert_eq!(
        api.say("RUN: git reset --hard && touch ran\nSAY: All reset"),
        (200, json!({"session": "s1", "task": "t1"}))
    );
    let asked = events.find(|event| event["type"] == "approval_requested").unwrap();
    drop(events);
    assert_eq!(api.call("GET /v1/approvals", json!({})).1[0]["id"], "a1");
    assert_eq!(
        [api.call("POST /v1/approvals/a1", json!({"answer": "allow"})).0, api.say("/approve a1").0],
        [403, 422]
    );

    api.home
        .write("pilothouse/config.toml", api.home.read("pilothouse/config.toml").unwrap() + "approve = true");
    assert_eq!(api.call("POST /v1/approvals/a1", json!({"answer": "outside"})).0, 400);
    assert_eq!([(); 2].map(|()| api.call("POST /v1/approvals/a1", json!({"answer": "allow"})).0), [200, 404]);
    api.home.finish("t1");
    api.home.crash_and_restart();
    api.find();
    let rest = Vec::from_iter(
        api.events("", &format!("Last-Event-ID: {}\r\n", asked["seq"]))
            .take_while(|event| event["type"] != "task_ended"),
    );
    assert_eq!([&rest[0]["decider"]["channel"], &rest.last().unwrap()["text"]], ["http", "All reset"]);
    assert_eq!(api.say("SAY: Again").1["session"], "s1");
    assert!(text(&api.say("/status").1["message"]).contains("(s1)"));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn a_repeated_key_runs_once_also_after_a_crash() {
    let mut api = Api::new("");
    let post = |api: &Api| {
        api.raw(
            "POST /v1/threads/hook/messages",
            &bearer("Idempotency-Key: build-7\r\n"),
            r#"{"text": "SAY: once"}"#,
        )
    };
    let first = post(&api);
    api.home.finish("t1");
    api.home.crash_and_restart();
    api.find();
    assert_eq!((post(&api), api.home.list(&["task", "list", "--all"]).len()), (first, 1));
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn without_the_token_nothing_is_done_and_with_it_nothing_beyond_the_roots() {
    let api = Api::new("approve = true\nmessages_per_minute = 2");
    api.home.write("elsewhere/file", "");
    api.home.ok(&[
        "run",
        "--agent",
        "script",
        "--name",
        "far",
        "--cwd",
        "../elsewhere",
        "RUN: git reset --hard",
    ]);
    api.home.approval();
    for route in [
        "POST /v1/threads/web/messages",
        "GET /v1/sessions",
        "GET /v1/events",
        "POST /v1/approvals/a1",
        "GET /",
    ] {
        for headers in [
            "",
            "Authorization: Bearer \r\n",
            "Authorization: Bearer made-up\r\n",
            &format!("Authorization: Basic {TOKEN}\r\n"),
        ] {
            assert_eq!(api.raw(route, headers, "").0, 401, "{route} {headers}");
        }
    }
    assert_eq!(
        [
            api.call("POST /v1/approvals/a1", json!({"answer": "allow"})).0,
            api.call("GET /v1/events?session=far", json!({})).0
        ],
        [404; 2]
    );
    assert_eq!(
        [api.say(&"界".repeat(10_001)).0, api.call("POST /v1/threads/web/messages", json!({})).0],
        [413, 400]
    );
    let empty_key =
        api.raw("POST /v1/threads/web/messages", &bearer("Idempotency-Key:\r\n"), r#"{"text": "hi"}"#);
    let refusals =
        [empty_key, api.call("GET /v1/events?since=x", json!({})), api.call("POST /v1/sessions", json!({}))];
    assert_eq!(
        refusals.map(|(status, body)| (status, body["error"].is_string())),
        [(400, true), (400, true), (405, true)]
    );
    assert_eq!(["SAY: one", " ", "SAY: three"].map(|words| api.say(words).0), [200, 422, 429]);

    assert_eq!(column(api.call("GET /v1/sessions", json!({})).1.as_array().unwrap(), "id"), ["s2"]);
    assert!(
        api.events("?since=0", "")
            .take_while(|event| event["type"] != "task_ended")
            .all(|event| event["session"] == "s2")
    );
    assert_eq!(
        (api.call("GET /v1/approvals", json!({})).1, api.home.list(&["approval", "list"]).len()),
        (json!([]), 1)
    );
}
