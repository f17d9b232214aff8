//! A socket that always leads to the ssh-agent of the newest login over SSH. A link would not do: a sandbox
//! that is running keeps the socket that it was given.

use std::{io, path::PathBuf};

use nix::unistd::Uid;
use tokio::net::{UnixListener, UnixStream};

use crate::{
    config::{Paths, logins},
    model::Environment,
    protocol::ports::keep_accepting,
};

/// None if it cannot listen, as in a home whose path is too long for a socket.
#[derive(Clone)]
pub struct SshAgent(Option<PathBuf>);

impl SshAgent {
    pub fn start(paths: &Paths) -> Self {
        let socket = paths.ssh_agent();
        std::fs::remove_file(&socket).ok();
        let listening =
            UnixListener::bind(&socket).map(|listener| tokio::spawn(accept(listener, paths.clone())));
        Self(
            listening
                .inspect_err(|error| tracing::warn!(%error, "no ssh-agent is passed on"))
                .ok()
                .map(|_| socket),
        )
    }

    /// Replaces a forwarded `SSH_AUTH_SOCK`, which would go with its login, by our own socket.
    pub fn stand_in(&self, shell: &mut Environment) {
        if let Some(own) =
            self.0.as_ref().and_then(|own| own.to_str()).filter(|_| shell.forwarded_agent().is_some())
        {
            shell.0.insert("SSH_AUTH_SOCK".to_owned(), own.to_owned());
        }
    }
}

async fn accept(listener: UnixListener, paths: Paths) {
    loop {
        let (asker, _) = keep_accepting(|| listener.accept()).await;
        tokio::spawn(pass_on(asker, paths.clone()));
    }
}

async fn pass_on(mut asker: UnixStream, paths: Paths) -> io::Result<()> {
    let own = paths.ssh_agent().canonicalize()?;
    for socket in tokio::task::spawn_blocking(move || logins::agents(&paths)).await? {
        // Once a login has ended, another user can make its folder in /tmp.
        let is_ours = |agent: &UnixStream| {
            agent.peer_cred().is_ok_and(|peer| [Uid::effective().as_raw(), 0].contains(&peer.uid()))
        };
        if socket != own
            && let Some(mut agent) = UnixStream::connect(socket).await.ok().filter(is_ours)
        {
            return tokio::io::copy_bidirectional(&mut asker, &mut agent).await.map(drop);
        }
    }
    Ok(())
}
