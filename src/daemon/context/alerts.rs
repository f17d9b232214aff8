//! Tells the operator that a session needs them or has finished: every cockpit, and their own command.

use std::{path::Path, sync::Arc, time::Duration};

use tokio::sync::Semaphore;

use crate::{
    daemon::journal::Journal,
    model::{Alert, Environment},
    protocol::{Topic, Update},
    sandbox::Start,
};

/// A command that takes longer is ended.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Further commands wait their turn.
static RUNNING: Semaphore = Semaphore::const_new(4);

/// `shell` is the environment of whoever last sent to the session.
pub fn raise(alert: Alert, command: Option<String>, shell: Option<Arc<Environment>>, journal: &mut Journal) {
    journal.push(Topic::Board, Update::Alert(alert.clone()));
    if let Some(command) = command {
        let runtime = tokio::runtime::Handle::current();
        journal.then(move |_| drop(runtime.spawn(run(command, alert, shell))));
    }
}

/// What an agent wrote reaches the command in variables only, never as a part of its text.
async fn run(command: String, alert: Alert, shell: Option<Arc<Environment>>) {
    let _turn = RUNNING.acquire().await;
    let mut environment = shell.map_or_else(Environment::current, Arc::unwrap_or_clone);
    let facts = [
        ("EVENT", alert.kind.to_string()),
        ("SESSION", alert.session.map(|session| session.to_string()).unwrap_or_default()),
        ("NAME", alert.name),
        ("TEXT", alert.text),
    ];
    environment.0.extend(facts.map(|(name, value)| (format!("PILOTHOUSE_{name}"), value)));
    let ended = async {
        let script = format!("exec </dev/null >/dev/null 2>&1\n{command}");
        let mut child = Start::plain(["/bin/sh", "-c", &script], Path::new("/"), environment).spawn()?;
        // Held open, since closing it ends the child.
        let _stdin = child.stdin.take();
        anyhow::Ok(tokio::time::timeout(TIMEOUT, child.wait()).await??)
    };
    match ended.await {
        Ok(status) if status.success() => {}
        Ok(status) => tracing::warn!(%status, "the attention command failed"),
        Err(error) => tracing::warn!(%error, "the attention command failed"),
    }
}
