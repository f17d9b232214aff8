//! Works out the context for each prompt of one agent process. Whatever goes wrong here, the turn goes on.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::{MemoryService, embeddings};
use crate::{
    agent::{Driver, Order, Output, Report},
    config::{AgentSpec, DriverKind},
    memory::{Memory, Query, layers::InjectedContext, recall_query, rules},
    model::{ContextLayer, EventBody, PromptContext},
    workspace::Place,
};

/// How long a turn waits for memory, and of that, for knowledge folders that have changed.
const TIMEOUT: Duration = Duration::from_secs(2);
const FOR_FOLDERS: Duration = Duration::from_millis(300);

pub struct ContextInjector {
    pub service: MemoryService,
    pub agent: Arc<AgentSpec>,
    pub project: Option<PathBuf>,
    /// Where the project's rules lie, unless the profile keeps them out.
    pub place: Option<Place>,
    pub is_trusted: bool,
    pub told: InjectedContext,
}

impl ContextInjector {
    /// Keeps count of what the driver has delivered or lost, and briefs it where it asks for that.
    pub async fn follow(&mut self, driver: &mut dyn Driver, output: &mut Output) {
        let mut index = 0;
        while let Some(report) = output.reports.get(index) {
            index += 1;
            match report {
                Report::Forgot | Report::ThreadCleared => self.told = InjectedContext::default(),
                Report::KeptLatest => {
                    let (blocks, mut instead) = (self.told.latest(), Output::default());
                    instead.report(Report::Forgot);
                    instead.give(blocks);
                    output.reports.splice(index..index, instead.reports);
                }
                // Each run of a generic tool begins with nothing.
                Report::Event { body: EventBody::Context { blocks }, .. }
                    if self.agent.driver != DriverKind::Generic =>
                {
                    self.told.absorb(blocks)
                }
                Report::RecallQuery(prompt) => {
                    let briefed = self.brief(prompt).await;
                    Self::deliver(briefed, driver, output);
                }
                _ => {}
            }
        }
    }

    pub fn deliver(
        (briefing, warnings): (PromptContext, Vec<String>),
        driver: &mut dyn Driver,
        output: &mut Output,
    ) {
        warnings.into_iter().for_each(|warning| output.event(EventBody::warning(warning)));
        driver.order(Order::Brief(briefing), output);
    }

    /// The rules and memories to send with a prompt, and any warnings.
    pub async fn brief(&self, prompt: &str) -> (PromptContext, Vec<String>) {
        let (mut briefing, mut warnings) = (PromptContext::default(), Vec::new());
        if !self.agent.takes_context() {
            return (briefing, warnings);
        }
        let (rules, remembered) = tokio::join!(in_time(self.rules()), in_time(self.remembered(prompt)));
        for (part, what) in [(rules, "the project's rules"), (remembered, "memory")] {
            match part {
                Ok((PromptContext { fresh, held }, more)) => {
                    briefing.fresh.extend(fresh);
                    briefing.held.extend(held);
                    warnings.extend(more);
                }
                Err(error) => warnings.push(format!("This turn goes on without {what}: {error:#}.")),
            }
        }
        (briefing, warnings)
    }

    async fn rules(&self) -> Result<(PromptContext, Vec<String>)> {
        let Some(place) = self.place.clone() else { return Ok(Default::default()) };
        let agent = self.agent.clone();
        let is_trusted = self.is_trusted;
        let paths = self.service.0.settings.paths.clone();
        let (parts, mut warnings) =
            spawn_blocking(move || rules::to_hand(&agent, &place, is_trusted, &paths)).await?;
        let mut briefing = PromptContext::default();
        warnings.extend(self.told.brief(ContextLayer::Rules, parts, &mut briefing));
        Ok((briefing, warnings))
    }

    async fn remembered(&self, prompt: &str) -> Result<(PromptContext, Vec<String>)> {
        let settings = self.service.settings().await?;
        if !settings.enabled {
            return Ok(Default::default());
        }
        // The name of a slash command is no subject.
        let text = recall_query(if prompt.starts_with('/') {
            prompt.split_once(' ').map_or("", |(_, rest)| rest)
        } else {
            prompt
        });
        let (service, project, told) = (self.service.clone(), self.project.clone(), self.told.clone());
        let indexing = tokio::spawn(async move { service.index_folders(Some(project)).await });
        let behind = match tokio::time::timeout(FOR_FOLDERS, indexing).await {
            Ok(indexed) => indexed?.map(|()| None)?,
            Err(_) => Some(
                "Knowledge folders are still being indexed, so their latest changes may be missed."
                    .to_owned(),
            ),
        };
        let (meaning, unembedded) = self.service.meaning(&text, &settings, embeddings::FOR_A_TURN).await;
        let project = self.project.clone();
        let brief = move |memory: &mut Memory| {
            let query = Query {
                text: &text,
                meaning: meaning.as_ref(),
                project: project.as_deref(),
                now: Timestamp::now(),
            };
            memory.brief(&query, &told, &settings)
        };
        let (briefing, mut warnings) = self.service.run(brief).await?;
        warnings.extend(behind.into_iter().chain(unembedded));
        Ok((briefing, warnings))
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(TIMEOUT, work).await.map_err(|_| anyhow!("it took over {} s", TIMEOUT.as_secs()))?
}
