//! Opens, arranges and closes panes, and works out what runs in each.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow, bail, ensure};

use super::{Handled, Supervisor};
use crate::{
    config::Config,
    daemon::panes::{Preparation, Program},
    model::{Arrangement, Content, Environment, Outcome, PaneId, SessionId},
    profile::{self, Interface},
    protocol::{Arranged, NewPane, PaneOf, PaneOp, Reply},
    sandbox::Start,
};

/// The user's shell, unless there are words.
fn words(command: &[String], shell: &Environment) -> Vec<String> {
    if command.is_empty() {
        vec![shell.get("SHELL").unwrap_or("/bin/sh").to_owned()]
    } else {
        command.to_vec()
    }
}

impl Supervisor {
    pub(super) async fn on_pane(&mut self, op: &PaneOp, config: &Option<Arc<Config>>) -> Result<Handled> {
        config.iter().for_each(|config| self.config = config.clone());
        let message = match op {
            PaneOp::List => String::new(),
            PaneOp::Open(wish) => {
                let pane = self.open_pane(wish).await?;
                return Ok(self.arranged(Some(pane), format!("Opened {pane}")));
            }
            PaneOp::Close(pane) | PaneOp::CloseWindow(pane) => {
                self.panes.desktop.get(*pane)?;
                let window =
                    self.panes.desktop.window_of(*pane).filter(|_| matches!(op, PaneOp::CloseWindow(_)));
                let panes = window.map_or(vec![*pane], |window| window.layout.panes());
                for pane in &panes {
                    if let Content::Takeover { session, .. } = self.panes.desktop.get(*pane)?.content {
                        self.vacate(session, Outcome::Cancelled);
                    }
                }
                self.panes
                    .change(&mut self.journal, |desktop| panes.iter().for_each(|pane| desktop.close(*pane)));
                format!("Closed {}", Vec::from_iter(panes.iter().map(PaneId::to_string)).join(", "))
            }
            PaneOp::Arrange(pane, change) => {
                self.panes.change(&mut self.journal, |desktop| desktop.arrange(*pane, change))?;
                "Done".to_owned()
            }
            PaneOp::Restart(id, shell) => {
                let pane = self.panes.desktop.get(*id)?.clone();
                ensure!(pane.content.is_terminal() && !pane.running, "{id} has no program that has ended");
                let (prepare, terminal) = (
                    self.preparation(&pane.content, pane.cwd, shell).await?,
                    self.panes.new_terminal(self.config.scrollback)?,
                );
                self.panes.run(*id, terminal, prepare);
                self.panes.change(&mut self.journal, |desktop| {
                    desktop.panes.get_mut(id).map(|pane| (pane.running, pane.exit_code) = (true, None))
                });
                format!("Started {id} again")
            }
            PaneOp::TakeOver(session, shell) => return self.take_over(self.sessions.find(session)?, shell),
            PaneOp::HandBack(session) => return self.hand_back(self.sessions.find(session)?),
        };
        Ok(self.arranged(None, message))
    }

    pub(super) fn arranged(&self, pane: Option<PaneId>, message: String) -> Handled {
        Handled::Reply(Reply::Arranged(Box::new(Arranged {
            desktop: self.panes.desktop.clone(),
            pane,
            message,
        })))
    }

    async fn open_pane(
        &mut self,
        NewPane { of, command, cwd, split, focus, environment }: &NewPane,
    ) -> Result<PaneId> {
        self.panes.desktop.check_room(1)?;
        let command = command.clone();
        let content = match of {
            PaneOf::Command => Content::Command { command },
            PaneOf::Profile(profile) => Content::Profile { profile: profile.clone(), command },
            PaneOf::Session(session) => Content::Session { session: self.sessions.find(session)? },
            PaneOf::Sandbox(session) => Content::Sandbox { session: self.sessions.find(session)?, command },
        };
        let cwd = content.session().map_or(cwd, |session| &self.sessions[session].cwd).clone();
        let program = match content.is_terminal() {
            true => Some((
                self.preparation(&content, cwd.clone(), environment).await?,
                self.panes.new_terminal(self.config.scrollback)?,
            )),
            false => None,
        };
        let pane = self.panes.change(&mut self.journal, |desktop| {
            let pane = desktop.open(content, cwd, *split);
            if *focus { desktop.arrange(pane, &Arrangement::Focus).map(|()| pane) } else { Ok(pane) }
        })?;
        program.into_iter().for_each(|(prepare, terminal)| self.panes.run(pane, terminal, prepare));
        Ok(pane)
    }

    async fn preparation(
        &mut self,
        content: &Content,
        cwd: PathBuf,
        shell: &Environment,
    ) -> Result<Preparation> {
        let (config, paths, shell) = (self.config.clone(), self.paths.clone(), Arc::new(shell.clone()));
        Ok(match content.clone() {
            Content::Command { command } => {
                let start = Start::plain(words(&command, &shell), &cwd, Environment::clone(&shell));
                Box::new(move || Ok(Program { start, warnings: Vec::new(), is_the_users: true }))
            }
            Content::Profile { profile, command } => {
                let entry = config.profile(&paths, &profile)?;
                Box::new(move || {
                    let args = command.into_iter().map(Into::into).collect();
                    let Interface { start, warnings, .. } =
                        profile::interface(&config, &paths, &entry, shell, &cwd, None, args)?;
                    Ok(Program { start, warnings, is_the_users: false })
                })
            }
            Content::Sandbox { session, command } => {
                let mut launch = self.launch_of(session).map_err(|problem| anyhow!(problem.detail))?;
                let command = words(&command, &shell).into_iter().map(Into::into).collect();
                (launch.shell, launch.is_for_agent) = (Some(shell), false);
                let (launch, remembered) = self
                    .journal
                    .read(move |db| launch.recall(db).map(|remembered| (launch, remembered)))
                    .await?;
                Box::new(move || {
                    let ready = launch.prepare(remembered).map_err(|problem| anyhow!(problem.detail))?;
                    Ok(Program {
                        start: Start { command, ..ready.start },
                        warnings: Vec::new(),
                        is_the_users: false,
                    })
                })
            }
            Content::Session { .. } | Content::Team { .. } | Content::Takeover { .. } => {
                bail!("it runs no program of its own")
            }
        })
    }

    pub(super) fn close_panes_of(&mut self, session: SessionId) {
        self.panes.change(&mut self.journal, |desktop| {
            let own: Vec<_> = desktop
                .panes
                .iter()
                .filter(|(_, pane)| pane.content.session() == Some(session))
                .map(|(id, _)| *id)
                .collect();
            own.into_iter().for_each(|pane| desktop.close(pane));
        });
    }

    pub fn pane_exited(&mut self, (pane, code): (PaneId, i32)) {
        self.panes.exited(pane, code, &mut self.journal);
    }
}
