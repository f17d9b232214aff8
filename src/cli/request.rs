//! Runs the commands that the cockpit shares: it makes the request, and prints or follows up on the reply.

use std::{io::IsTerminal, process::ExitCode};

use anyhow::Result;

use super::{
    Endpoint, changes, edit, exit_code, history, land, memory, policy,
    print::{self, Printer},
    stdin,
    wait::{Wait, fetch_task},
    wechat,
};
use crate::{
    cockpit,
    command::{ChannelCommand, Command, PolicyCommand, ProfileCommand, Surroundings},
    model::{Login, Task, chat::Channel},
    protocol::{LandOp, LandRequest, Reply, Request, Submission, Target},
};

pub async fn run(command: Command, endpoint: &Endpoint, out: Printer) -> Result<ExitCode> {
    let waiting = command.waiting();
    let attaches = command.attaches();
    let edits = command.edits();
    if attaches {
        cockpit::check_terminal()?;
    }
    if matches!(command, Command::Channel(ChannelCommand::Login { channel: Channel::Wechat })) {
        wechat::log_in(endpoint).await?;
    }
    if let Command::Profile(ProfileCommand::Remove { profile, yes: false }) = &command
        && !out.json
        && std::io::stdin().is_terminal()
    {
        print::note(&format!(
            "this removes {profile} with its login, its history and its rules; `profile restore` undoes that until the next `clean`"
        ));
        if !stdin::confirm("Go ahead?")? {
            return Ok(ExitCode::FAILURE);
        }
    }
    // A remote host is reached first, since its folder and variables give paths their meaning. The local daemon is
    // reached last, so that a command with a mistake starts none.
    let own = Login::current();
    let remote = if endpoint.remote().is_some() { Some(endpoint.open().await?) } else { None };
    let there = remote.as_ref().map_or(&own, |client| &client.arrival.login).clone();
    let here = Surroundings {
        cwd: &there.cwd,
        environment: &there.environment,
        own: &own,
        stdin: &stdin::read_text,
    };
    let connect = async |remote| match remote {
        Some(client) => Ok(client),
        None => endpoint.open().await,
    };
    let request = match command {
        Command::Policy(PolicyCommand::Check(wanted)) => {
            return policy::check(wanted, &here, &endpoint.paths, remote, out).await;
        }
        Command::Memory(command) => return memory::run(command, &here, connect(remote), out).await,
        command => command.request(&here)?,
    };
    if matches!(request, Request::Clean(_)) && remote.is_none() {
        // On a full disk, the daemon needs the reserved space to start.
        crate::config::reserve::release_if_full(&endpoint.paths);
    }
    let mut client = connect(remote).await?;
    if let Some(host) = endpoint.remote().filter(|host| host.way.cwd.is_none())
        && matches!(&request, Request::Submit(Submission { target: Target::New(request), .. }) if request.cwd == there.cwd)
        && there.cwd.file_name() != own.cwd.file_name()
    {
        print::note(&format!("on {}, the folder is {}; --cwd names another", host.name, there.cwd.display()));
    }
    if matches!(request, Request::Changes(_) | Request::Clean(_)) {
        return changes::run(request, &mut client, out).await;
    } else if let Request::Land(request @ LandRequest { op: LandOp::Join { .. }, .. }) = request {
        return land::run(request, &mut client, out).await;
    } else if let Request::Past(op) = request {
        return history::run(op, edits, &mut client, out).await;
    }
    let mut reply = client.call_for_all(&request).await?;
    if let (Request::Session(session, _), true) = (&request, edits) {
        if let Reply::Submitted(asked) = &reply
            && let Some(task) = asked.task
        {
            let task = fetch_task(&mut client, task).await?;
            let code = Wait { task, since: asked.since, printed: &[], out, is_quiet: true }
                .run(&mut client, None)
                .await?;
            if code != ExitCode::SUCCESS {
                return Ok(code);
            }
        }
        reply = history::correct(session, here.environment, &mut client).await?;
    }
    if attaches {
        drop(client);
        return endpoint.cockpit(true).await;
    }
    if let (Request::Profile(asked), Reply::Editable(text)) = (request, &reply) {
        reply = edit::edit(text.clone(), asked, &mut client).await?;
    }
    match &mut reply {
        Reply::Tasks(page) => page.items.sort_by_key(Task::rank),
        Reply::Submitted(done) => {
            print::notes(done.warnings.iter().map(|warning| out.with_host(warning)));
            if let Some(task) = done.task.filter(|_| waiting.wait) {
                let task = fetch_task(&mut client, task).await?;
                return Wait { task, since: done.since, printed: &done.warnings, out, is_quiet: false }
                    .run(&mut client, waiting.timeout)
                    .await;
            }
        }
        _ => {}
    }
    let is_sound = !matches!(&reply, Reply::Tab(tab) if !tab.problems.is_empty());
    out.reply(&reply).map(|()| exit_code(is_sound))
}
