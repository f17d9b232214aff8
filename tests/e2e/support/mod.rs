//! A scratch home with a scratch repository, and ways to run the binary in it.

pub mod chat;
pub mod clock;
pub mod forges;
pub mod network;
pub mod real;
pub mod ssh;
pub mod tmux;

use std::{
    collections::BTreeMap,
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use proptest::{
    prelude::Strategy,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_pilothouse");
const DEADLINE: Duration = Duration::from_secs(60);

/// All that is on the tests' PATH, so that no agent installed on the machine can be found.
const TOOLS: [&str; 15] = [
    "sh", "bash", "env", "cat", "touch", "sleep", "setsid", "head", "tr", "ls", "mv", "tee", "stty", "git",
    "node",
];

/// Polls until `look` finds something.
#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(15));
    }
}

pub fn is_alive(pid: i32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn children(pid: i32) -> Vec<i32> {
    let is_child = |other: &i32| {
        std::fs::read_to_string(format!("/proc/{other}/status"))
            .is_ok_and(|status| status.contains(&format!("\nPPid:\t{pid}\n")))
    };
    processes().filter(is_child).collect()
}

pub fn processes() -> impl Iterator<Item = i32> {
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn descendants(pid: i32) -> Vec<i32> {
    children(pid).into_iter().flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

pub fn signal(pid: i32, signal: Signal) {
    kill(Pid::from_raw(pid), signal).unwrap();
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

/// `state`, or `state/reason`.
fn standing(of: &Value) -> String {
    Vec::from_iter([&of["state"], &of["reason"]].iter().filter_map(|part| part.as_str())).join("/")
}

/// The same values in each run.
pub fn seeded<S: Strategy>(strategy: S) -> impl FnMut() -> S::Value {
    let seed = std::env::var("PILOTHOUSE_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    move || strategy.new_tree(&mut runner).unwrap().current()
}

/// One field of each item.
pub fn column<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    items.iter().map(|item| text(&item[field])).collect()
}

/// A command that leaves behind a process in a session of its own, deaf to SIGTERM, and then
/// waits. Both write their ids to files.
pub const STUBBORN: &str = "setsid sh -c 'trap \"\" TERM; echo $$ > escaped; while :; do sleep 1; done' & \
    sh -c 'echo $$ > waiting; exec sleep 600'";

pub const SCRIPT: [&str; 2] = ["--agent", "script"];

/// Without it, a git folder is guarded by mounts.
pub fn has_fuse() -> bool {
    std::fs::File::options().read(true).write(true).open("/dev/fuse").is_ok()
}

pub struct Home {
    pub root: PathBuf,
    pub env: BTreeMap<String, String>,
    _scratch: tempfile::TempDir,
}

impl Home {
    pub fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    pub fn configured(config: &str) -> Self {
        let home = Self::new();
        home.write("pilothouse/config.toml", config);
        home
    }

    fn within(folder: &Path) -> Self {
        let scratch = tempfile::Builder::new().prefix("pilothouse").tempdir_in(folder).unwrap();
        let root = scratch.path().canonicalize().unwrap();
        for folder in ["bin", "home", "repo/.git", "tmp"] {
            std::fs::create_dir_all(root.join(folder)).unwrap();
        }
        for (tool, path) in TOOLS.iter().filter_map(|tool| Some((tool, which::which(tool).ok()?))) {
            symlink(path, root.join("bin").join(tool)).unwrap();
        }
        symlink(BINARY, root.join("bin/pilothouse")).unwrap();
        let places =
            [("HOME", "home"), ("PATH", "bin"), ("PILOTHOUSE_HOME", "pilothouse"), ("TMPDIR", "tmp")];
        let mut env = BTreeMap::from(
            places.map(|(name, folder)| (name.to_owned(), root.join(folder).display().to_string())),
        );
        env.insert("LANG".into(), "C.UTF-8".into());
        Self { root, env, _scratch: scratch }
    }

    /// With bwrap on the PATH, and a real repository that has one commit.
    pub fn sandboxed() -> Self {
        let home = Self::new();
        home.add_sandbox();
        home
    }

    pub fn add_sandbox(&self) {
        self.link_tools(&["bwrap", "mkdir", "rm", "ln", "grep", "chmod"]);
        self.write(
            "home/.gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n",
        );
        self.write("repo/README.md", "hello\n");
        self.shell("git init -q && git add . && git commit -qm start");
    }

    pub fn link_tools(&self, tools: &[&str]) {
        for tool in tools {
            symlink(
                which::which(tool).unwrap_or_else(|_| panic!("{tool} is installed")),
                self.path("bin").join(tool),
            )
            .unwrap();
        }
    }

    /// The output of a script that must succeed in the repository, outside any sandbox.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let output = self.command("/bin/sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The output of the session's latest tool call.
    #[track_caller]
    pub fn last_output(&self, session: &str) -> String {
        let results = self.events(session, "tool_result");
        text(&results.last().unwrap_or_else(|| panic!("nothing ran:\n{}", self.ok(&["events"])))["output"])
            .to_owned()
    }

    /// The output of a command that an agent runs unasked, in a new session with these flags.
    #[track_caller]
    pub fn inside(&self, flags: &[&str], command: &str) -> String {
        let started =
            self.json(&[&["run", "--approvals", "trusting"], flags, &[&format!("RUN: {command}")]].concat());
        self.finish(text(&started["task"]));
        let output = self.last_output(text(&started["session"]));
        self.ok(&["stop", text(&started["session"])]);
        output
    }

    /// The same for a session that exists, and is to go on.
    #[track_caller]
    pub fn run_in(&self, session: &str, command: &str) -> String {
        self.finish(&self.task(&["send", session, &format!("RUN: {command}")]));
        self.last_output(session)
    }

    /// Starts a session in which all goes unasked, and waits until it is idle.
    #[track_caller]
    pub fn trusting(&self, name: &str, flags: &[&str]) {
        self.finish(
            &self.task(&[&["run", "--name", name, "--approvals", "trusting"], flags, &["SAY: hi"]].concat()),
        );
    }

    /// Those of `commands` that work in a new session with these flags.
    #[track_caller]
    pub fn attempts(&self, flags: &[&str], commands: &[&str]) -> Vec<String> {
        let attempt =
            |command: &&str| format!("if ({command}) >/dev/null 2>&1; then echo yes; else echo no; fi");
        let answers = self.inside(flags, &Vec::from_iter(commands.iter().map(attempt)).join("; "));
        assert_eq!(answers.lines().count(), commands.len(), "{answers}");
        let worked = commands.iter().zip(answers.lines()).filter(|(_, answer)| *answer == "yes");
        worked.map(|(command, _)| command.to_string()).collect()
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.to_owned(), value.to_owned());
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> Option<String> {
        std::fs::read_to_string(self.path(path)).ok()
    }

    /// All below a folder but `.git`: each path with its mode, and its content or its target.
    pub fn picture(&self, folder: &str) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let root = self.path(folder);
        let walk = ignore::WalkBuilder::new(&root)
            .standard_filters(false)
            .filter_entry(|entry| entry.file_name() != ".git")
            .build();
        let entry = |entry: Result<ignore::DirEntry, ignore::Error>| -> Result<_, ignore::Error> {
            let entry = entry?;
            let (path, mode) = (entry.path(), entry.metadata()?.permissions().mode());
            let target = std::fs::read_link(path).map(|target| target.into_os_string().into_encoded_bytes());
            Ok((
                path.strip_prefix(&root).unwrap().to_owned(),
                (mode, target.or_else(|_| std::fs::read(path)).unwrap_or_default()),
            ))
        };
        // Tests also watch folders that are changing, where a file may go between being listed and being read.
        let is_gone = |error: &ignore::Error| {
            error.io_error().is_some_and(|io| io.kind() == std::io::ErrorKind::NotFound)
        };
        walk.skip(1)
            .map(entry)
            .filter(|found| !found.as_ref().is_err_and(is_gone))
            .map(Result::unwrap)
            .collect()
    }

    /// Puts a shell script on the PATH.
    pub fn program(&self, name: &str, script: &str) {
        self.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(self.path(&format!("bin/{name}")), PermissionsExt::from_mode(0o755))
            .unwrap();
    }

    /// Waits for a process to write its id into a file of the repository.
    pub fn pid_in(&self, file: &str) -> i32 {
        until(file, || self.read(&format!("repo/{file}"))?.strip_suffix('\n')?.parse().ok())
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.path("repo")).stdin(Stdio::null());
        command
    }

    pub fn output(&self, args: &[&str]) -> Output {
        self.command(BINARY).args(args).output().unwrap()
    }

    pub fn output_given(&self, args: &[&str], input: &[u8]) -> Output {
        let mut command = self.command(BINARY);
        let mut child = command
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // It may refuse the input before it has read all of it.
        child.stdin.take().unwrap().write_all(input).ok();
        child.wait_with_output().unwrap()
    }

    /// The text of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let output = self.output(args);
        assert!(output.status.success(), "{args:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The complaint of a command that must fail with code 1.
    #[track_caller]
    pub fn refused(&self, args: &[&str]) -> String {
        let output = self.output(args);
        assert_eq!(output.status.code(), Some(1), "{args:?}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&["--json"], args].concat())).unwrap()
    }

    #[track_caller]
    pub fn list(&self, args: &[&str]) -> Vec<Value> {
        serde_json::from_value(self.json(args)).unwrap()
    }

    /// Runs a command that makes a task, and gives the task.
    #[track_caller]
    pub fn task(&self, args: &[&str]) -> String {
        text(&self.json(args)["task"]).to_owned()
    }

    /// Starts a session named `name`, and gives its first task.
    #[track_caller]
    pub fn start(&self, agent: &str, name: &str, prompt: &str) -> String {
        self.task(&["run", "--agent", agent, "--name", name, prompt])
    }

    /// The state in which a task ends.
    #[track_caller]
    pub fn wait(&self, task: &str) -> String {
        let output = self.output(&["--json", "wait", task, "--timeout", &DEADLINE.as_secs().to_string()]);
        let ended: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        assert_ne!(output.status.code(), Some(124), "{task} did not end:\n{}", self.ok(&["events"]));
        text(&ended["state"]).to_owned()
    }

    #[track_caller]
    pub fn finish(&self, task: &str) {
        assert_eq!(self.wait(task), "done", "{}", self.ok(&["events"]));
    }

    pub fn session(&self, name: &str) -> Value {
        self.json(&["session", "show", name])
    }

    pub fn state(&self, name: &str) -> String {
        standing(&self.session(name))
    }

    pub fn shown(&self, task: &str) -> Value {
        self.json(&["task", "show", task])
    }

    pub fn task_state(&self, task: &str) -> String {
        standing(&self.shown(task))
    }

    /// Keeps a line for each alert in the file `alerts`.
    pub fn log_alerts(&self) {
        let command =
            format!("echo \"$PILOTHOUSE_EVENT $PILOTHOUSE_NAME\" >> {}", self.path("alerts").display());
        let config = self.read("pilothouse/config.toml").unwrap_or_default();
        self.write("pilothouse/config.toml", format!("{config}\n[attention]\ncommand = '{command}'\n"));
    }

    /// All alerts, once this one has come.
    #[track_caller]
    pub fn alerts_up_to(&self, last: &str) -> Vec<String> {
        let all = until(last, || self.read("alerts").filter(|all| all.contains(last)));
        all.lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn await_state(&self, name: &str, state: &str) {
        until(&format!("{name} to be {state}"), || (self.state(name) == state).then_some(()));
    }

    pub fn all_events(&self, session: &str) -> Vec<Value> {
        self.ok(&["--json", "events", session])
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn events(&self, session: &str, kind: &str) -> Vec<Value> {
        self.all_events(session).into_iter().filter(|event| event["type"] == kind).collect()
    }

    /// The texts of one kind of event, a line each.
    pub fn said(&self, session: &str, kind: &str) -> String {
        column(&self.events(session, kind), "text").join("\n")
    }

    /// Waits for the oldest approval.
    #[track_caller]
    pub fn approval(&self) -> Value {
        let began = Instant::now();
        until("an approval", || {
            assert!(began.elapsed() < DEADLINE * 3 / 4, "nothing asks:\n{}", self.ok(&["events"]));
            self.list(&["approval", "list"]).into_iter().next()
        })
    }

    /// Waits for an approval with this in its summary, and allows it.
    #[track_caller]
    pub fn allow(&self, summary: &str) {
        let approval = self.approval();
        assert!(text(&approval["summary"]).contains(summary), "expected {summary:?}: {approval}");
        self.ok(&["approve", text(&approval["id"])]);
    }

    /// Opens a pane with these flags, and gives it.
    #[track_caller]
    pub fn pane(&self, flags: &[&str]) -> String {
        text(&self.json(&[&["pane", "open"], flags].concat())["pane"]).to_owned()
    }

    /// Waits for a terminal to show something, and gives its screen.
    #[track_caller]
    pub fn pane_shows(&self, pane: &str, wanted: &str) -> String {
        let began = Instant::now();
        until(wanted, || {
            let screen = self.ok(&["pane", "capture", pane]);
            assert!(began.elapsed() < DEADLINE / 2, "{wanted:?} is not in {pane}:\n{screen}");
            screen.contains(wanted).then_some(screen)
        })
    }

    pub fn daemon(&self) -> i32 {
        serde_json::from_value(self.json(&["daemon", "status"])["pid"].clone()).unwrap()
    }

    pub fn kill_daemon(&self) {
        let pid = self.daemon();
        signal(pid, Signal::SIGKILL);
        until("the daemon to die", || (!is_alive(pid)).then_some(()));
    }

    /// The session hosts of this home that have `owner`, a session or a pane, in their names. An empty one means all.
    pub fn hosts(&self, owner: &str) -> Vec<i32> {
        let socket = format!("{}/1-{owner}", self.path("pilothouse/data/run/hosts").display());
        let is_host = |pid: &i32| {
            let line = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            let rest =
                line.strip_prefix("pilothouse\0session-host\0").and_then(|line| line.split_once(&socket));
            rest.is_some_and(|(_, rest)| owner.is_empty() || rest.starts_with('-'))
        };
        processes().filter(is_host).collect()
    }

    /// The daemon's children, without the git that measures changes after a task, be it started yet or only forked.
    pub fn session_hosts(&self) -> Vec<i32> {
        let read = |pid: i32, file: &str| std::fs::read(format!("/proc/{pid}/{file}")).ok();
        let daemon = self.daemon();
        let is_host = |pid: &i32| {
            read(*pid, "cmdline").is_some_and(|line| Some(line) != read(daemon, "cmdline"))
                && read(*pid, "comm").is_some_and(|name| name != b"git\n")
        };
        children(daemon).into_iter().filter(is_host).collect()
    }

    /// Those, with all that runs below them.
    pub fn session_processes(&self) -> Vec<i32> {
        self.session_hosts().into_iter().flat_map(|host| [vec![host], descendants(host)].concat()).collect()
    }

    /// As when the machine goes down: neither the daemon nor a session host gets to clean up.
    pub fn crash(&self) {
        let (daemon, hosts) = (self.daemon(), self.hosts(""));
        signal(daemon, Signal::SIGSTOP);
        for pid in hosts.into_iter().chain([daemon]) {
            kill(Pid::from_raw(pid), Signal::SIGKILL).ok();
            // Its main thread can be a zombie while another still holds its locks.
            let threads = || std::fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
            until("it to die", || (!is_alive(pid) && threads() <= 1).then_some(()));
        }
    }

    pub fn crash_and_restart(&self) {
        self.crash();
        self.ok(&["daemon", "start"]);
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        Command::new(BINARY).env_clear().envs(&self.env).args(["daemon", "stop"]).output().ok();
    }
}
