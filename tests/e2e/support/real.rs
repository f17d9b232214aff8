//! A home in which the real agents work, each against a scripted model.

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use super::Home;

pub struct Real {
    pub home: Home,
    pub agent: &'static str,
    pub port: String,
    models: Vec<Child>,
}

impl std::ops::Deref for Real {
    type Target = Home;

    fn deref(&self) -> &Home {
        &self.home
    }
}

pub fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/models").join(name)
}

/// The interpreter itself, since a version manager's shim needs the user's own home.
pub fn python() -> String {
    let output =
        Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

impl Real {
    pub fn new(agent: &'static str) -> Self {
        let routes = std::fs::read_to_string("/proc/net/route").unwrap();
        assert!(
            routes.lines().skip(1).all(|route| route.starts_with("lo\t")),
            "real agents run with loopback only"
        );

        // Codex does not work from a home under /tmp.
        let home = Home::within(Path::new("/var/tmp"));
        assert!(home.command("git").args(["init", "-q"]).status().unwrap().success());
        home.write("repo/README.md", "hello\n");

        let mut real = Self { home, agent, port: String::new(), models: Vec::new() };
        if agent != "script" {
            real.port = real.install(agent);
        }
        real
    }

    /// With Codex beside Claude Code.
    pub fn both() -> Self {
        let mut real = Self::new("claude");
        real.install("codex");
        real
    }

    /// Gives the port of its model.
    pub fn install(&mut self, agent: &str) -> String {
        let agents = std::env::var("PILOTHOUSE_TEST_AGENTS")
            .expect("run this through tests/run, which installs the agents");
        let home = &mut self.home;
        symlink(Path::new(&agents).join(agent), home.path("bin").join(agent)).unwrap();
        let model = script(match agent {
            "claude" => "anthropic.py",
            "codex" => "responses.py",
            _ => "chat.py",
        });
        let mut model = home
            .command(python())
            .arg(model)
            .arg(home.path("requests.jsonl"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let port = BufReader::new(model.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        home.set("SHELL", "/bin/bash");
        let address = format!("http://127.0.0.1:{port}");
        match agent {
            "claude" => {
                home.set("ANTHROPIC_BASE_URL", &address);
                home.set("ANTHROPIC_API_KEY", "sk-ant-made-up");
                home.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
            }
            "codex" => {
                // Not on the allow-list: it reaches Codex because its settings name it.
                home.set("SCRIPTED_KEY", "made-up");
                home.write("home/.codex/config.toml", include_str!("codex.toml").replace("PORT", &port));
            }
            "opencode" => {
                for part in ["MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"] {
                    home.set(&format!("OPENCODE_DISABLE_{part}"), "1");
                }
                home.write(
                    "home/.config/opencode/opencode.json",
                    include_str!("opencode.json").replace("PORT", &port),
                );
            }
            "gemini" => {
                home.write("home/.gemini/.env", format!("GOOGLE_GEMINI_BASE_URL={address}\nGEMINI_API_KEY=made-up\nGEMINI_MODEL=gemini-2.5-flash\n"));
                let settings = r#"{"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}}"#;
                home.write("home/.gemini/settings.json", settings);
            }
            _ => home.write("home/.hermes/config.yaml", include_str!("hermes.yaml").replace("PORT", &port)),
        }
        self.models.push(model);
        port
    }

    /// In a sandbox, by default.
    pub fn sandboxed(self) -> Self {
        self.add_sandbox();
        self
    }

    /// Makes a named profile that works against the scripted model.
    pub fn profile(&self, name: &str, flags: &[&str]) {
        self.ok(&[&["profile", "create", name, "--agent", self.agent], flags].concat());
        if let Some(settings) = self.read("home/.codex/config.toml") {
            self.write(&format!("pilothouse/data/profiles/{name}/agent/config.toml"), settings);
        }
    }

    /// What the bare CLI prints when it runs `prompt`, with no sandbox.
    #[track_caller]
    pub fn bare(&self, args: &[&str], prompt: &str) -> String {
        let mode = if self.agent == "claude" { "-p" } else { "exec" };
        let output = self
            .command(self.path("bin").join(self.agent))
            .arg(mode)
            .args(args)
            .arg(prompt)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Starts the session `work`.
    #[track_caller]
    pub fn begin(&self, prompt: &str) -> String {
        self.start(self.agent, "work", prompt)
    }

    /// Every request that the model has received.
    pub fn requests(&self) -> String {
        self.read("requests.jsonl").unwrap_or_default()
    }

    /// The latest request that carried the conversation.
    pub fn last_request(&self) -> String {
        self.requests().lines().rfind(|request| request.contains("\"tools\": [{")).unwrap().to_owned()
    }

    pub fn append(&self, path: &str, more: &str) {
        self.write(path, self.read(path).unwrap_or_default() + more);
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        for model in &mut self.models {
            model.kill().ok();
            model.wait().ok();
        }
    }
}

/// Makes a test of each function for each of these agents.
macro_rules! with_agents {
    ($($agent:ident)+: $($name:ident),* $(,)?) => {
        $crate::support::real::with_agents!(@each [$($name)*] $($agent)+);
    };
    (@each $names:tt $($agent:ident)+) => {
        $($crate::support::real::with_agents!(@one $agent $names);)+
    };
    (@one $agent:ident [$($name:ident)*]) => {
        mod $agent {$(
            #[test]
            #[ignore = "needs the real agents: tests/run"]
            fn $name() {
                super::$name($crate::support::real::Real::new(stringify!($agent)));
            }
        )*}
    };
}
pub(crate) use with_agents;
