//! Opens, arranges and closes panes, and works out what runs in each.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use tokio::task::spawn_blocking;

use super::{Panes, Preparation, Program, takeover};
use crate::{
    daemon::{
        context::{Context, Handled, Route, ServerContext},
        panes,
        settings::{self, opening, project},
    },
    model::{Arrangement, Content, Environment, Outcome, PaneId, Sentence, SessionRef},
    profile,
    profile::Interface,
    protocol::{NewPane, PaneOf, PaneOp},
    sandbox::Start,
};

pub async fn admit(mut op: PaneOp, server: &ServerContext) -> Result<Route> {
    if let PaneOp::Open(request) = &mut op
        && matches!(request.of, PaneOf::Command | PaneOf::Profile(_))
    {
        request.cwd = settings::find_place(&request.cwd).await?.cwd;
        if let Some(program) = request.command.first().filter(|_| request.of == PaneOf::Command).cloned() {
            let search = request.environment.get("PATH").map(str::to_owned);
            let cwd = request.cwd.clone();
            let find = move || {
                which::which_in(&program, search, cwd).ok().with_context(|| {
                    format!("there is no program {program:?}. For a shell's syntax, run `sh -c`")
                })
            };
            spawn_blocking(find).await??;
        }
    }
    if let PaneOp::Open(request) = &mut op
        && let PaneOf::Dev(session) = request.of.clone()
    {
        request.command = dev_command(session, &request.environment, server).await?;
    }
    if matches!(op, PaneOp::Open(_) | PaneOp::Restart(..) | PaneOp::TakeOver(..)) {
        let (config, paths) = (server.settings.load().await?, server.paths.clone());
        if let PaneOp::Open(new) = &op
            && let PaneOf::Profile(name) = new.of.clone()
        {
            spawn_blocking(move || config.profile(&paths, &name)).await??;
        }
    }
    Ok(Route::on_loop(async move |cx| handle(cx, &op).await))
}

async fn dev_command(wanted: SessionRef, shell: &Environment, server: &ServerContext) -> Result<Vec<String>> {
    let ServerContext { paths, reader, .. } = server;
    let session = reader.read(move |db| db.find_session(&wanted)).await?;
    let place = settings::find_place(session.origin()).await?;
    let config = server.settings.load().await?;
    let profile = Some(session.profile.clone());
    let agents =
        opening::agent_statuses(place.clone(), config, Arc::new(shell.clone()), profile, paths, reader)
            .await?;
    let mut command =
        project::commands_at(&place, &session.workspace, &agents, reader).await?.dev.with_context(|| {
            let name = format!(
                "project dev COMMAND --cwd {}",
                shlex::try_quote(&place.workspace.to_string_lossy()).unwrap_or_default()
            );
            Sentence::hint("the project has no dev command that is known".to_owned(), name, "names one")
        })?;
    if session.cwd != session.workspace {
        command =
            format!("cd {} || exit; {command}", shlex::try_quote(&session.workspace.to_string_lossy())?);
    }
    Ok(vec!["sh".to_owned(), "-c".to_owned(), command])
}

/// The command, or the user's shell if it is empty.
fn words(command: &[String], shell: &Environment) -> Vec<String> {
    if command.is_empty() {
        vec![shell.get("SHELL").unwrap_or("/bin/sh").to_owned()]
    } else {
        command.to_vec()
    }
}

async fn handle(cx: &mut Context, op: &PaneOp) -> Result<Handled> {
    cx.check_open()?;
    let message = match op {
        PaneOp::List => String::new(),
        PaneOp::Open(request)
            if let PaneOf::Dev(session) = &request.of
                && let own = (Content::Sandbox {
                    session: cx.sessions.find(session)?,
                    command: request.command.clone(),
                })
                && let Some((&id, pane)) =
                    panes::desktop(cx).panes.iter().find(|(_, pane)| pane.content == own) =>
        {
            if !pane.running {
                restart(cx, id, &request.environment).await?;
            }
            if request.focus {
                panes::change(cx, |desktop| desktop.arrange(id, &Arrangement::Focus))?;
            }
            return Ok(panes::arranged(cx, Some(id), format!("It runs in {id}")));
        }
        PaneOp::Open(request) => {
            let pane = open(cx, request).await?;
            return Ok(panes::arranged(cx, Some(pane), format!("Opened {pane}")));
        }
        PaneOp::Close(pane) | PaneOp::CloseWindow(pane) => {
            panes::desktop(cx).get(*pane)?;
            let window = panes::desktop(cx).window_of(*pane).filter(|_| matches!(op, PaneOp::CloseWindow(_)));
            let closing = window.map_or(vec![*pane], |window| window.layout.panes());
            for pane in &closing {
                if let Content::Takeover { session, .. } = panes::desktop(cx).get(*pane)?.content {
                    cx.vacate(session, Outcome::Cancelled);
                }
            }
            panes::change(cx, |desktop| closing.iter().for_each(|pane| desktop.close(*pane)));
            format!("Closed {}", Vec::from_iter(closing.iter().map(PaneId::to_string)).join(", "))
        }
        PaneOp::Arrange(pane, change) => {
            panes::change(cx, |desktop| desktop.arrange(*pane, change))?;
            "Done".to_owned()
        }
        PaneOp::Restart(id, shell) => {
            restart(cx, *id, shell).await?;
            format!("Started {id} again")
        }
        PaneOp::TakeOver(session, shell) => return takeover::take_over(cx, session, shell),
        PaneOp::HandBack(session) => return takeover::hand_back(cx, session),
    };
    Ok(panes::arranged(cx, None, message))
}

async fn restart(cx: &mut Context, id: PaneId, shell: &Environment) -> Result<()> {
    let pane = panes::desktop(cx).get(id)?.clone();
    ensure!(pane.content.is_terminal() && !pane.running, "{id} has no program that has ended");
    let prepare = preparation(cx, &pane.content, pane.cwd, shell).await?;
    cx.with(|panes: &mut Panes, cx| panes.run(id, prepare, cx));
    panes::change(cx, |desktop| {
        desktop.panes.get_mut(&id).map(|pane| (pane.running, pane.exit_code) = (true, None))
    });
    Ok(())
}

async fn open(
    cx: &mut Context,
    NewPane { of, command, cwd, split, focus, environment }: &NewPane,
) -> Result<PaneId> {
    panes::desktop(cx).check_room(1)?;
    let command = command.clone();
    let content = match of {
        PaneOf::Command => Content::Command { command },
        PaneOf::Profile(profile) => Content::Profile { profile: profile.clone(), command },
        PaneOf::Session(session) => Content::Session { session: cx.sessions.find(session)? },
        PaneOf::Sandbox(session) | PaneOf::Dev(session) => {
            Content::Sandbox { session: cx.sessions.find(session)?, command }
        }
    };
    let cwd = match content.session() {
        Some(id) => cx.sessions.get(id)?.cwd.clone(),
        None => cwd.clone(),
    };
    let program = match content.is_terminal() {
        true => Some(preparation(cx, &content, cwd.clone(), environment).await?),
        false => None,
    };
    let pane = panes::change(cx, |desktop| {
        let pane = desktop.open(content, cwd, *split);
        if *focus { desktop.arrange(pane, &Arrangement::Focus).map(|()| pane) } else { Ok(pane) }
    })?;
    if let Some(prepare) = program {
        cx.with(|panes: &mut Panes, cx| panes.run(pane, prepare, cx));
    }
    Ok(pane)
}

async fn preparation(
    cx: &mut Context,
    content: &Content,
    cwd: PathBuf,
    shell: &Environment,
) -> Result<Preparation> {
    let config = cx.settings.config.clone();
    let paths = cx.server.paths.clone();
    let shell = Arc::new(shell.clone());
    Ok(match content.clone() {
        Content::Command { command } => {
            let start = Start::plain(words(&command, &shell), &cwd, Environment::clone(&shell));
            Box::new(move || Ok(Program { start, warnings: Vec::new() }))
        }
        Content::Profile { profile, command } => Box::new(move || {
            let entry = config.profile(&paths, &profile)?;
            let args = command.into_iter().map(Into::into).collect();
            let Interface { start, warnings, .. } =
                profile::interface(&config, &paths, &entry, shell, &cwd, None, args)?;
            Ok(Program { start, warnings })
        }),
        Content::Sandbox { session, command } => {
            let mut launch = cx.plan_launch(session).map_err(|problem| anyhow!(problem.detail))?;
            let command = words(&command, &shell).into_iter().map(Into::into).collect();
            launch.shell = Some(shell);
            let (launch, remembered) =
                cx.read(move |db| launch.recall(db).map(|remembered| (launch, remembered))).await?;
            Box::new(move || {
                let ready = launch.prepare(&remembered).map_err(|problem| anyhow!(problem.detail))?;
                Ok(Program { start: Start { command, ..ready.start }, warnings: Vec::new() })
            })
        }
        Content::Session { .. } | Content::Team { .. } | Content::Takeover { .. } => {
            bail!("it runs no program of its own")
        }
    })
}
