//! Gets copied text and notifications through a tmux around the cockpit, which by default passes on neither.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use crate::model::Environment;

const PASSTHROUGH: &str = "allow-passthrough";

pub struct Tmux {
    /// The cockpit's pane, if its tmux runs on this machine and so takes commands.
    pane: Option<String>,
    /// The earlier value of the pane's option, once we have changed it.
    option_before: Option<String>,
}

impl Tmux {
    /// Detects a tmux around the cockpit. Across ssh, only TERM reveals it.
    pub fn around(shell: &Environment) -> Option<Self> {
        let is_near = shell.get("TMUX").is_some();
        let is_named =
            shell.get("TERM").is_some_and(|term| term.starts_with("tmux") || term.starts_with("screen"));
        let pane = shell.get("TMUX_PANE").filter(|_| is_near).map(str::to_owned);
        (is_near || is_named && shell.get("STY").is_none()).then_some(Self { pane, option_before: None })
    }

    /// Copies to tmux's buffer and the clipboard, and returns whether tmux took the text.
    pub fn copy(&self, text: &str) -> bool {
        self.pane.is_some() && run(&["load-buffer", "-w", "-"], text).is_some()
    }

    pub fn pass_through(&mut self, sequence: &str) -> String {
        if let (Some(pane), None) = (&self.pane, &self.option_before) {
            self.option_before = Some(run(&["show", "-pv", "-t", pane, PASSTHROUGH], "").unwrap_or_default());
            // Before 3.4, tmux passes nothing through from a window that is not visible.
            ["all", "on"].iter().find_map(|value| run(&["set", "-p", "-t", pane, PASSTHROUGH, value], ""));
        }
        format!("\x1bPtmux;{}\x1b\\", sequence.replace('\x1b', "\x1b\x1b"))
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        match self.pane.as_ref().zip(self.option_before.as_deref().map(str::trim)) {
            Some((pane, "")) => run(&["set", "-pu", "-t", pane, PASSTHROUGH], ""),
            Some((pane, before)) => run(&["set", "-p", "-t", pane, PASSTHROUGH, before], ""),
            None => None,
        };
    }
}

fn run(args: &[&str], input: &str) -> Option<String> {
    let mut command = Command::new("tmux");
    let mut child =
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    child.stdin.take()?.write_all(input.as_bytes()).ok();
    let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}
