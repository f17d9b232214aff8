//! Asks a profile's provider for its models, and whether it takes the key. Neither costs a token.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{
    Client, RequestBuilder, StatusCode,
    header::{HeaderMap, HeaderName},
    redirect,
};
use serde::Deserialize;
use serde_json::Value;

use super::{AgentFiles, apply::Draft, template};
use crate::{
    config::{Paths, resources::Endpoint, web::Proxies},
    model::{Offer, limits, text},
    policy::secrets,
    protocol::ResourceKind,
};

const TIMEOUT: Duration = Duration::from_secs(15);

pub struct Provider {
    client: Client,
    base: String,
    endpoint: Endpoint,
    has_key: bool,
}

#[derive(Deserialize)]
struct Models {
    #[serde(alias = "models")]
    data: Vec<Model>,
}

#[derive(Deserialize)]
struct Model {
    #[serde(alias = "slug")]
    id: Option<String>,
    /// Gemini's API gives this in the place of an id.
    name: Option<String>,
    display_name: Option<String>,
}

impl Provider {
    /// The provider that a profile uses, or that it would use with `named` applied.
    pub fn of(agent_files: &AgentFiles, paths: &Paths, named: Option<&str>) -> Result<Self> {
        let profile = &agent_files.entry.name;
        let mut draft = Draft::new(agent_files)?;
        if let Some(name) = named {
            draft.apply(paths, ResourceKind::Provider, name)?;
        }
        if let Some(file) = &agent_files.section("provider")?.file {
            draft.document(file)?;
        }
        let draft = RefCell::new(draft);
        let variables = agent_files.profile.variables(&agent_files.profile.referred(None));
        let look_up = |mark: &str| match mark.strip_prefix('$') {
            Some(name) => variables.get(name).map(str::to_owned),
            None => {
                let (file, key) = mark.split_at(mark.find('/')?);
                let provider_of = key.strip_suffix(":provider");
                match draft.borrow_mut().document(file).ok()?.value.pointer(provider_of.unwrap_or(key))? {
                    Value::String(model) if provider_of.is_some() => {
                        Some(model.split_once('/')?.0.to_owned())
                    }
                    Value::String(text) if !text.is_empty() => Some(text.clone()),
                    // A mark that names a flag only tests it, and adds no text.
                    Value::Bool(true) => Some(String::new()),
                    _ => None,
                }
            }
        };
        let mut endpoints = agent_files.entry.agent.endpoints.iter();
        let found = endpoints
            .find_map(|endpoint| Some((template::text(&endpoint.base, &look_up)?, endpoint.clone())));
        let (base, endpoint) = found.with_context(|| format!("{profile} has no provider to ask"))?;
        let (mut headers, mut has_key) = (HeaderMap::new(), false);
        for (name, choices) in &endpoint.headers {
            if let Some(value) = choices.iter().find_map(|choice| template::text(choice, &look_up)) {
                has_key |= !choices.contains(&value);
                headers.insert(
                    HeaderName::try_from(name)?,
                    value.parse().context("the key has characters that cannot be sent")?,
                );
            }
        }
        // A redirect could carry the key to another host.
        let client = Proxies::of(&variables)
            .client()?
            .default_headers(headers)
            .timeout(TIMEOUT)
            .redirect(redirect::Policy::none());
        Ok(Self { client: client.build()?, base: base.trim_end_matches('/').to_owned(), endpoint, has_key })
    }

    pub async fn models(&self) -> Result<Vec<Offer>> {
        self.listed().await?.with_context(|| format!("{} does not list its models", self.shown()))
    }

    pub async fn test(&self) -> Result<String> {
        let began = Instant::now();
        let found = match self.listed().await? {
            Some(models) => format!("lists {}", text::plural(models.len(), "model")),
            None => {
                // A provider checks the key before it refuses an empty request.
                let request = self
                    .client
                    .post(self.base.clone() + &self.endpoint.chat)
                    .header("content-type", "application/json")
                    .body("{}");
                let (status, _) = self.send(request).await?;
                let is_understood = status.is_success()
                    || matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY);
                ensure!(
                    is_understood,
                    "{} answers {status} at {}; check its address",
                    self.shown(),
                    self.endpoint.chat
                );
                "takes requests, but lists no models".to_owned()
            }
        };
        Ok(format!("{} answered in {} ms, and {found}", self.shown(), began.elapsed().as_millis()))
    }

    async fn listed(&self) -> Result<Option<Vec<Offer>>> {
        let (status, body) = self.send(self.client.get(self.base.clone() + &self.endpoint.models)).await?;
        let models = serde_json::from_slice::<Models>(&body).ok().filter(|_| status.is_success());
        Ok(models.map(|models| {
            models
                .data
                .into_iter()
                .filter_map(|model| {
                    Some(Offer::new(
                        model.id.or(model.name)?.trim_start_matches("models/"),
                        &model.display_name.unwrap_or_default(),
                    ))
                })
                .collect()
        }))
    }

    async fn send(&self, request: RequestBuilder) -> Result<(StatusCode, Vec<u8>)> {
        let unreachable = |error: reqwest::Error| {
            let cause = if error.is_timeout() {
                "no answer in time".to_owned()
            } else {
                anyhow::Error::from(error).root_cause().to_string()
            };
            anyhow::anyhow!("{} cannot be reached: {cause}", self.shown())
        };
        let (mut response, mut body) = (request.send().await.map_err(unreachable)?, Vec::new());
        while let Some(piece) = response.chunk().await.map_err(unreachable)? {
            body.extend(piece);
            ensure!(
                body.len() <= limits::PROMPT,
                "{} sent over {} MiB",
                self.shown(),
                limits::PROMPT / limits::MIB
            );
        }
        match response.status() {
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) if self.has_key => {
                bail!("{} refuses the key ({status})", self.shown())
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                bail!("{} wants a key, and the profile has none; a login is not tested", self.shown())
            }
            status => Ok((status, body)),
        }
    }

    fn shown(&self) -> String {
        secrets::scrub(&self.base)
    }
}
