//! A real terminal: a tmux server of the test's own, with a shell in it.

use std::{path::PathBuf, process::Command};

use super::{Home, children, until};

pub struct Terminal<'a> {
    home: &'a Home,
    tmux: PathBuf,
}

impl<'a> Terminal<'a> {
    /// A cockpit in it opens on the sessions, whatever the test has done before.
    pub fn open(home: &'a Home) -> Self {
        let config = home.read("pilothouse/config.toml").unwrap_or_default();
        let (before, after) = config.split_once("[attention]").unwrap_or((&config, ""));
        if !after.contains("away = ") {
            home.write("pilothouse/config.toml", format!("{before}\n[attention]\naway = false\n{after}"));
        }
        let terminal = Self { home, tmux: which::which("tmux").expect("tmux is installed") };
        home.write("tmux.conf", "set -g status off\nset -g set-clipboard on\n");
        let config = home.path("tmux.conf").display().to_string();
        terminal.tmux(&[
            "-f",
            &config,
            "new-session",
            "-d",
            "-x",
            "100",
            "-y",
            "32",
            "env",
            "PS1=shell> ",
            "sh",
        ]);
        terminal.shows("shell>");
        terminal
    }

    fn command(&self) -> Command {
        let mut command = self.home.command(&self.tmux);
        command.arg("-u").arg("-S").arg(self.home.path("tmux.sock"));
        command
    }

    pub fn tmux(&self, args: &[&str]) -> String {
        let output = self.command().args(args).output().unwrap();
        assert!(output.status.success(), "tmux {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Keys by their names in tmux, with spaces between them.
    pub fn press(&self, keys: &str) {
        self.tmux(&["send-keys"].into_iter().chain(keys.split(' ')).collect::<Vec<_>>());
    }

    pub fn write(&self, text: &str) {
        self.tmux(&["send-keys", "-l", text]);
    }

    pub fn paste(&self, text: &str) {
        self.home.write("paste", text);
        self.tmux(&["load-buffer", self.home.path("paste").to_str().unwrap()]);
        self.tmux(&["paste-buffer", "-p", "-d"]);
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    #[track_caller]
    pub fn shows(&self, text: &str) {
        until(&format!("the screen to show {text:?}"), || self.screen().contains(text).then_some(()));
    }

    #[track_caller]
    pub fn no_longer_shows(&self, text: &str) {
        until(&format!("{text:?} to leave the screen"), || (!self.screen().contains(text)).then_some(()));
    }

    /// Starts the cockpit, and gives its process id.
    pub fn start_cockpit(&self) -> i32 {
        self.write("pilothouse\r");
        self.shows("? help");
        children(self.format("#{pane_pid}").parse().unwrap())[0]
    }

    /// Focuses the card, waits until its keys light up, and presses one.
    pub fn answer_card(&self, key: &str) {
        self.press("a");
        // Until then, a key and its word have one style.
        let is_lit = |line: &str| line.contains(" d\x1b[") && line.contains("m deny ");
        until("the card's keys", || {
            self.tmux(&["capture-pane", "-p", "-e"]).lines().any(is_lit).then_some(())
        });
        self.press(key);
    }

    pub fn format(&self, format: &str) -> String {
        self.tmux(&["display-message", "-p", format]).trim().to_owned()
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let screen = self.command().args(["capture-pane", "-p"]).output().map(|output| output.stdout);
            eprintln!("{}", String::from_utf8_lossy(&screen.unwrap_or_default()));
        }
        self.command().arg("kill-server").output().ok();
        // The next terminal would otherwise reach the server that is still ending.
        std::fs::remove_file(self.home.path("tmux.sock")).ok();
    }
}
