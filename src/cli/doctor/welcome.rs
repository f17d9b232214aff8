//! What a first start has found on this machine, in a few lines.

use std::{io::Write, sync::Arc};

use anyhow::Result;
use futures_util::future::join_all;

use super::{agents, check::Status};
use crate::{
    config::{Config, Paths},
    model::{Environment, text},
    profile::Profile,
    protocol::OwnRules,
    sandbox, workspace,
};

pub async fn welcome(paths: &Paths) -> Result<()> {
    let config = Config::load(paths)?;
    let shell = Arc::new(Environment::current());
    let real = config.registry.iter().filter(|spec| !spec.scripted);
    let profiles = real.map(|spec| Profile { spec: spec.clone(), shell: shell.clone() });
    let installed = Vec::from_iter(profiles.filter_map(|profile| Some((profile.program().ok()?, profile))));
    let mut lines =
        join_all(installed.iter().map(
            async |(program, profile)| match agents::login(profile, program).await {
                Some(login) => format!(
                    "{} {} is {}",
                    if login.status == Status::Ok { '✓' } else { '✗' },
                    profile.spec.title,
                    login.detail
                ),
                None => format!("✓ {} is installed", profile.spec.title),
            },
        ))
        .await;
    lines.push(match sandbox::find_bwrap(&shell, &paths.data) {
        Ok(_) => "✓ Each agent gets a sandbox".to_owned(),
        Err(error) => format!("✗ There is no sandbox: {error:#}"),
    });
    let mut conversations = 0;
    let mut rules = OwnRules::default();
    for (_, profile) in &installed {
        let files = profile
            .transcripts()
            .into_iter()
            .flat_map(|folder| workspace::walk(&folder))
            .map(ignore::DirEntry::into_path);
        conversations += files
            .filter(|file| {
                file.extension().is_some_and(|ending| ending == "jsonl")
                    && !file.iter().any(|part| part == "subagents")
            })
            .count();
        profile.own_rules(None, &mut rules);
    }
    lines.extend(
        (conversations > 0)
            .then(|| format!("• {} can be imported", text::plural(conversations, "conversation"))),
    );
    let count = rules.offered.len();
    lines.extend((count > 0).then(|| {
        format!("• {} of the agents' own can be imported with `:policy import`", text::plural(count, "rule"))
    }));
    Ok(std::io::stdout().write_all(lines.join("\n").as_bytes())?)
}
