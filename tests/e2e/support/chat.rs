//! A home with one chat channel, whose service is a double. The sender `7` may write and approve, and `8` only write.

use std::{
    cell::RefCell,
    io::{BufRead, BufReader, Lines, Write},
    path::Path,
    process::{Child, ChildStdout, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    real::{Real, python},
    text, until,
};

pub struct Chat {
    pub real: Real,
    pub channel: &'static str,
    pub port: String,
    double: RefCell<(Child, Lines<BufReader<ChildStdout>>)>,
}

impl std::ops::Deref for Chat {
    type Target = Real;

    fn deref(&self) -> &Real {
        &self.real
    }
}

impl Chat {
    pub fn new(channel: &'static str) -> Self {
        Self::with_agent(channel, "script")
    }

    pub fn with_agent(channel: &'static str, agent: &'static str) -> Self {
        let real = Real::new(agent).sandboxed();
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/services/double.py");
        let mut child = real
            .command(python())
            .arg("-B")
            .arg(script)
            .arg(channel)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let chat = Self {
            real,
            channel,
            port: lines.next().unwrap().unwrap(),
            double: RefCell::new((child, lines)),
        };
        chat.log_in("first");
        chat
    }

    /// With that token, where the operator has one to give.
    pub fn log_in(&self, token: &str) {
        let credentials = match self.channel {
            "feishu" => "app_id = 'cli_1'\napp_secret = 'secret'".to_owned(),
            "telegram" => format!("token = '{token}'"),
            "slack" => format!("token = 'xoxb-{token}'\napp_token = 'xapp-{token}'"),
            _ => String::new(),
        };
        let (Self { channel, port, .. }, root, agent) = (self, self.path("repo"), self.agent);
        let rights = "allow = ['7', '8']\napprovers = ['7']";
        let table = format!(
            "[channels.{channel}]\nurl = 'http://127.0.0.1:{port}'\nagent = '{agent}'\nallowed_roots = [{root:?}]\n{rights}\n{credentials}\n"
        );
        self.write("pilothouse/config.toml", table);
        let output = self.output_given(&["channel", "login", channel], b"1234\n");
        assert!(output.status.success(), "{output:?}");
    }

    pub fn order(&self, command: Value) -> Value {
        let (child, lines) = &mut *self.double.borrow_mut();
        writeln!(child.stdin.as_ref().unwrap(), "{command}").unwrap();
        serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap()
    }

    pub fn look(&self) -> Value {
        self.order(json!({}))
    }

    pub fn say(&self, text: &str) -> Value {
        self.say_as("7", text)
    }

    pub fn say_as(&self, sender: &str, text: &str) -> Value {
        self.order(json!({"say": text, "sender": sender}))["said"].take()
    }

    /// By its button, or where there is none, by its command.
    pub fn approve_as(&self, sender: &str, approval: &str) {
        match self.channel {
            "wechat" => self.say_as(sender, &format!("/approve {approval}")),
            _ => self.order(json!({"press": "Approve", "sender": sender})),
        };
    }

    pub fn messages(&self) -> Vec<Value> {
        serde_json::from_value(self.look()["messages"].take()).unwrap()
    }

    pub fn count(&self, words: &str) -> usize {
        self.messages().iter().filter(|message| text(&message["text"]).contains(words)).count()
    }

    /// Waits for a message with these words.
    #[track_caller]
    pub fn hears(&self, words: &str) -> Value {
        let began = Instant::now();
        until(words, || {
            let story = || {
                format!("{:#?}\n{}\n{}", self.messages(), self.ok(&["channel", "list"]), self.ok(&["events"]))
            };
            assert!(began.elapsed() < Duration::from_secs(50), "{words:?} never came: {}", story());
            self.messages().into_iter().find(|message| text(&message["text"]).contains(words))
        })
    }

    /// All that the service has delivered is stored.
    pub fn await_acknowledgements(&self) {
        until("the acknowledgements", || (self.look()["unacknowledged"] == 0).then_some(()));
    }

    pub fn status(&self) -> Value {
        self.list(&["channel", "list"]).remove(0)
    }

    pub fn await_empty_outbox(&self) {
        until("the outbox to be empty", || (self.status()["unsent"] == 0).then_some(()));
    }

    pub fn prompts(&self) -> Vec<String> {
        self.list(&["task", "list", "--all"]).iter().map(|task| text(&task["prompt"]).to_owned()).collect()
    }
}

impl Drop for Chat {
    fn drop(&mut self) {
        let child = &mut self.double.get_mut().0;
        child.kill().ok();
        child.wait().ok();
    }
}

/// Makes a test of each function for each of these channels.
macro_rules! with_channels {
    ($module:ident for $($channel:ident)+: $($name:ident),* $(,)?) => {
        mod $module {
            $crate::support::chat::with_channels!(@each [$($name)*] $($channel)+);
        }
    };
    (@each $names:tt $($channel:ident)+) => {
        $($crate::support::chat::with_channels!(@one $channel $names);)+
    };
    (@one $channel:ident [$($name:ident)*]) => {
        mod $channel {$(
            #[test]
            #[ignore = "needs bwrap and Python: tests/run"]
            fn $name() {
                super::super::$name(stringify!($channel));
            }
        )*}
    };
}
pub(crate) use with_channels;
