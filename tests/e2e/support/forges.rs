//! A real Gitea on loopback, and a double of GitHub behind the real `gh`. Each has the repository as `origin`, and the
//! users `owner`, whose login the home has, `writer` and `stranger`.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader},
    net::TcpListener,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use super::{Home, text, until};

pub trait Forge {
    fn open_issue(&self, title: &str, body: &str) -> u64;
    /// `log` is the last line of a failure.
    fn check(&self, head: &str, passes: bool, log: &str);
    fn comment(&self, number: u64, author: &str, path: &str, body: &str);
    fn merge(&self, number: u64);
    fn description(&self, number: u64) -> String;
    /// The bare repository.
    fn repository(&self) -> PathBuf;
    /// What the home logs in with.
    fn token(&self) -> String;
}

fn installed(path: &str) -> PathBuf {
    let agents = std::env::var("PILOTHOUSE_TEST_AGENTS")
        .expect("run this through tests/run, which installs the forges");
    Path::new(&agents).join("../../forges").join(path).canonicalize().unwrap()
}

/// Null if there is no answer, or that is no JSON.
fn http(method: &str, url: &str, headers: &[String], body: &Value) -> Value {
    let mut curl = Command::new("curl");
    curl.args([
        "-q",
        "--silent",
        "--noproxy",
        "*",
        "-X",
        method,
        "-H",
        "content-type: application/json",
        url,
    ]);
    curl.args(headers.iter().flat_map(|header| ["-H", header]));
    if !body.is_null() {
        curl.args(["--data-binary", &body.to_string()]);
    }
    serde_json::from_slice(&curl.output().unwrap().stdout).unwrap_or_default()
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub struct Gitea {
    site: String,
    folder: PathBuf,
    tokens: HashMap<&'static str, String>,
    _server: Server,
}

impl Gitea {
    pub fn start(home: &Home) -> Self {
        let (folder, port) =
            (home.path("gitea"), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let site = format!("http://127.0.0.1:{port}");
        let settings = format!(
            "WORK_PATH={0}\nI_AM_BEING_UNSAFE_RUNNING_AS_ROOT=true\n[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\nROOT_URL={site}/\nDISABLE_SSH=true\nOFFLINE_MODE=true\n\
             [database]\nDB_TYPE=sqlite3\nPATH={0}/gitea.db\nSQLITE_JOURNAL_MODE=WAL\nSQLITE_TIMEOUT=30000\n[repository]\nROOT={0}/repositories\n[security]\nINSTALL_LOCK=true\n[log]\nLEVEL=Error\n",
            folder.display()
        );
        home.write("gitea/app.ini", settings);
        let gitea = |args: &[&str]| {
            let mut command = Command::new(installed("programs/bin/gitea"));
            let path = format!("{}:/usr/bin:/bin", home.path("bin").display());
            command.env_clear().env("HOME", &folder).env("PATH", path).env("USER", "gitea");
            command.arg("--config").arg(folder.join("app.ini")).args(args).stdin(Stdio::null());
            command
        };
        let run = |args: &[&str]| {
            let output = gitea(args).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        run(&["migrate"]);
        let create = |name: &'static str| {
            let (email, flags) = (
                format!("{name}@example.com"),
                ["--must-change-password=false", "--access-token", "--access-token-scopes=all"],
            );
            let said = run(&[
                &[
                    "admin",
                    "user",
                    "create",
                    "--username",
                    name,
                    "--password",
                    "made-up-password",
                    "--email",
                    &email,
                ],
                &flags[..],
            ]
            .concat());
            (name, said.split_whitespace().last().unwrap().to_owned())
        };
        let tokens = ["owner", "writer", "stranger"].map(create).into();
        let server = Server(gitea(&["web"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        until("Gitea to listen", || {
            http("GET", &format!("{site}/api/v1/version"), &[], &Value::Null).get("version").cloned()
        });
        let gitea = Self { site, folder, tokens, _server: server };
        gitea.call("owner", "POST", "user/repos", json!({"name": "shop"}));
        gitea.api("owner", "PUT", "collaborators/writer", json!({"permission": "write"}));
        home.write("home/.git-credentials", format!("http://owner:{}@127.0.0.1:{port}\n", gitea.token()));
        home.shell(&format!(
            "git branch -M main; git config --global credential.helper store; git remote add origin {}/owner/shop.git; git push -q origin main",
            gitea.site
        ));
        until("Gitea to take the push in", || {
            (gitea.call("owner", "GET", "repos/owner/shop", Value::Null)["empty"] == false).then_some(())
        });
        gitea
    }

    fn call(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        http(
            method,
            &format!("{}/api/v1/{path}", self.site),
            &[format!("Authorization: token {}", self.tokens[user])],
            &body,
        )
    }

    pub fn api(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        self.call(user, method, format!("repos/owner/shop/{path}").trim_end_matches('/'), body)
    }

    pub fn token_of(&self, user: &str) -> &str {
        &self.tokens[user]
    }

    /// Plays a runner of Actions: it takes the next job, prints these lines, and fails.
    pub fn fail_next_job(&self, lines: &[&str]) {
        let call = |name: &str, headers: &[String], body: Value| {
            http("POST", &format!("{}/api/actions/runner.v1.RunnerService/{name}", self.site), headers, &body)
        };
        let token =
            self.api("owner", "POST", "actions/runners/registration-token", Value::Null)["token"].clone();
        let runner =
            call("Register", &[], json!({"name": "test", "token": token, "labels": ["linux"]}))["runner"]
                .clone();
        let headers = [
            format!("x-runner-uuid: {}", text(&runner["uuid"])),
            format!("x-runner-token: {}", text(&runner["token"])),
        ];
        let id = until("a job", || call("FetchTask", &headers, json!({}))["task"].get("id").cloned());
        let rows =
            Vec::from_iter(lines.iter().map(|line| json!({"time": "2027-01-01T10:00:00Z", "content": line})));
        call("UpdateLog", &headers, json!({"taskId": id, "index": 0, "rows": rows, "noMore": true}));
        call(
            "UpdateTask",
            &headers,
            json!({"state": {"id": id, "result": "RESULT_FAILURE", "stoppedAt": "2027-01-01T10:00:01Z"}}),
        );
    }
}

impl Forge for Gitea {
    fn open_issue(&self, title: &str, body: &str) -> u64 {
        self.api("stranger", "POST", "issues", json!({"title": title, "body": body}))["number"]
            .as_u64()
            .unwrap()
    }

    fn check(&self, head: &str, passes: bool, log: &str) {
        let status = json!({"context": "test", "state": if passes { "success" } else { "failure" }, "description": log});
        assert!(self.api("owner", "POST", &format!("statuses/{head}"), status)["id"].is_u64());
    }

    fn comment(&self, number: u64, author: &str, path: &str, body: &str) {
        let review =
            json!({"event": "COMMENT", "comments": [{"path": path, "body": body, "new_position": 1}]});
        let made = self.api(author, "POST", &format!("pulls/{number}/reviews"), review);
        assert!(made["id"].is_u64(), "{made}");
    }

    fn merge(&self, number: u64) {
        // It refuses while it is still working out whether it can.
        until("Gitea to merge", || {
            self.api("owner", "POST", &format!("pulls/{number}/merge"), json!({"Do": "squash"}));
            (self.api("owner", "GET", &format!("pulls/{number}"), Value::Null)["merged"] == true)
                .then_some(())
        });
    }

    fn description(&self, number: u64) -> String {
        let pull = self.api("owner", "GET", &format!("pulls/{number}"), Value::Null);
        format!("{}\n{}", text(&pull["title"]), text(&pull["body"]))
    }

    fn repository(&self) -> PathBuf {
        self.folder.join("repositories/owner/shop.git")
    }

    fn token(&self) -> String {
        self.tokens["owner"].clone()
    }
}

pub struct GitHub {
    port: String,
    repository: PathBuf,
    _server: Server,
}

/// Which `gh` is put on the PATH.
pub enum Gh {
    OfTheSystem,
    Newer,
}

impl GitHub {
    pub fn start(home: &Home, gh: Gh) -> Self {
        let program = match gh {
            Gh::OfTheSystem => which::which("gh").unwrap(),
            Gh::Newer => installed("programs/bin/gh"),
        };
        symlink(program, home.path("bin/gh")).unwrap();
        let (repository, socket) = (home.path("github/acme/shop.git"), home.path("api.sock"));
        home.write(
            "home/.config/gh/config.yml",
            format!("version: 1\nhttp_unix_socket: {}\n", socket.display()),
        );
        home.write("home/.config/gh/hosts.yml", "github.com:\n  user: owner\n  oauth_token: made-up-login\n");
        // git reaches the bare repository under GitHub's address.
        home.program(
            "to-github",
            &format!("cd {}; exec sh -c \"git ${{2#git-}}\"", home.path("github").display()),
        );
        home.shell(&format!(
            "git branch -M main; git clone -q --bare . {}; git remote add origin git@github.com:acme/shop.git
             git config --global core.sshCommand to-github; git config --global ssh.variant simple; git fetch -q origin",
            repository.display()
        ));
        let mut node = home.command("node");
        node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/services/github.mjs"));
        let mut server =
            node.args([&installed(""), &repository, &socket]).stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { port, repository, _server: Server(server) }
    }

    pub fn control(&self, wanted: Value) -> Value {
        http("POST", &format!("http://127.0.0.1:{}", self.port), &[], &wanted).get("result").unwrap().clone()
    }

    pub fn requests(&self) -> Vec<Value> {
        serde_json::from_value(self.control(json!({"do": "requests"}))).unwrap()
    }

    /// Fails if any request or answer has broken GitHub's schemas.
    pub fn check_schemas(&self) {
        assert_eq!(self.control(json!({"do": "violations"})), json!([]));
    }
}

impl Forge for GitHub {
    fn open_issue(&self, title: &str, body: &str) -> u64 {
        self.control(json!({"do": "issue", "author": "stranger", "title": title, "body": body}))
            .as_u64()
            .unwrap()
    }

    fn check(&self, head: &str, passes: bool, log: &str) {
        self.control(json!({"do": "check", "head": head, "passes": passes, "log": log}));
    }

    fn comment(&self, number: u64, author: &str, path: &str, body: &str) {
        self.control(
            json!({"do": "comment", "number": number, "author": author, "path": path, "body": body}),
        );
    }

    fn merge(&self, number: u64) {
        self.control(json!({"do": "merge", "number": number}));
    }

    fn description(&self, number: u64) -> String {
        let pull = self.control(json!({"do": "pull", "number": number}));
        format!("{}\n{}", text(&pull["title"]), text(&pull["body"]))
    }

    fn repository(&self) -> PathBuf {
        self.repository.clone()
    }

    fn token(&self) -> String {
        "made-up-login".to_owned()
    }
}
