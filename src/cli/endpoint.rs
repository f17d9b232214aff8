//! The machine that a command is about, and the way to its daemon.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;

use super::print;
use crate::{
    client::{Client, Route},
    cockpit,
    config::{Paths, hosts::Host},
};

const SLOW_TO_CONNECT: Duration = Duration::from_secs(5);

/// The local machine or a remote host.
#[derive(Clone)]
pub struct Endpoint {
    /// The local paths, even if the command is for a remote host.
    pub paths: Paths,
    /// None unless the command names a host.
    named: Option<Route>,
}

impl Endpoint {
    pub fn new(paths: Paths) -> Self {
        Self { paths, named: None }
    }

    pub fn at(self, host: Option<&str>) -> Result<Self> {
        let Some(name) = host else { return Ok(self) };
        let route = Host::named(&self.paths, name)?.map_or(Route::Local(self.paths.clone()), Route::Remote);
        Ok(Self { named: Some(route), ..self })
    }

    pub fn remote(&self) -> Option<&Host> {
        if let Some(Route::Remote(host)) = &self.named { Some(host) } else { None }
    }

    pub async fn open(&self) -> Result<Client> {
        let route = self.named.clone().unwrap_or(Route::Local(self.paths.clone()));
        let mut opening = std::pin::pin!(route.open());
        let mut client = match (tokio::time::timeout(SLOW_TO_CONNECT, &mut opening).await, self.remote()) {
            (Ok(opened), _) => opened?,
            (Err(_), host) => {
                if let Some(host) = host {
                    print::note(&format!("still connecting to {}", host.name));
                }
                opening.await?
            }
        };
        client.report = print::note;
        Ok(client)
    }

    pub async fn cockpit(&self, on_panes: bool) -> Result<ExitCode> {
        cockpit::run(self.paths.clone(), self.named.clone(), on_panes).await
    }
}
