//! Checks each chat channel's settings, and its health if a daemon runs.

use anyhow::Context;

use super::check::{Check, Status};
use crate::{
    client::Client,
    command::report,
    config::{
        Config, Paths,
        channels::{ChannelSettings, Service},
    },
    model::{Environment, chat::Channel},
    protocol::{ChannelOp, Reply, Request},
    sandbox,
    workspace::Place,
};

pub async fn check(paths: &Paths, config: &Config) -> Vec<Check> {
    let running = match Client::find(paths).await.ok().flatten().filter(|_| !config.channels.is_empty()) {
        Some(mut client) if client.check_version().is_ok() => {
            client.call(Request::Channel(ChannelOp::Look)).await.ok()
        }
        _ => None,
    };
    let running = if let Some(Reply::Channels(all)) = running { all } else { Vec::new() };
    let check = |(channel, settings): (&Channel, &ChannelSettings)| {
        let mistake = settings.roots.iter().try_for_each(|root| Place::find(root).map(drop));
        let mistake = mistake
            .and_then(|()| settings.agent.iter().try_for_each(|name| config.profile(paths, name).map(drop)));
        let mistake = mistake.and_then(|()| {
            sandbox::find_bwrap(&Environment::current(), &paths.data).context("its sessions need a sandbox")
        });
        let (status, detail) =
            match (mistake, running.iter().find(|one| one.channel == *channel), &settings.service) {
                (Err(mistake), ..) => (Status::Fail, format!("{mistake:#}")),
                (_, None, _) => (Status::Warn, "not running; `pilothouse channel list` starts it".to_owned()),
                (_, Some(one), _) if one.state.is_bad() => (Status::Fail, report::channels::health(one)),
                (_, Some(one), _) if one.senders.is_empty() => {
                    (Status::Warn, format!("nobody is heard; see `pilothouse channel allow {channel}`"))
                }
                (.., Service::Http { token, .. })
                    if token.len() < 16 || token.starts_with("replace-this") =>
                {
                    (
                        Status::Warn,
                        "its token could be guessed, by an agent too; make it long and random".to_owned(),
                    )
                }
                (_, Some(one), _) => (Status::Ok, report::channels::health(one)),
            };
        Check::new(format!("channel {channel}"), status, detail)
    };
    config.channels.iter().map(check).collect()
}
