//! Requests to the HTTP API of one repository on a Gitea.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use reqwest::{
    Client, Method, RequestBuilder,
    header::{HeaderName, HeaderValue},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::task::spawn_blocking;
use url::Url;

use crate::{
    config::{landing::ForgeSettings, web::Proxies},
    forge::{
        answer::{Answer, Quota, Refused, TIMEOUT, body_buffer, optional},
        origin::Origin,
    },
    workspace::git::Git,
};

/// The items on a page, which Gitea's default limit allows.
const PAGE: usize = 30;
const PAGES: usize = 20;

enum Login {
    Token(String),
    /// Gitea takes a token in the place of either.
    Basic(String, Option<String>),
}

pub struct Api {
    client: Client,
    /// The API's address of the repository, with no slash at its end.
    root: String,
    /// The same for its web pages.
    pages: String,
    login: Option<Login>,
    quota: Quota,
}

async fn send(request: RequestBuilder) -> Result<Answer> {
    let mut response =
        request.send().await.map_err(reqwest::Error::without_url).context("the forge cannot be reached")?;
    let header = |(name, value): (&HeaderName, &HeaderValue)| {
        Some((name.to_string(), value.to_str().ok()?.to_owned()))
    };
    let (status, headers) =
        (response.status().as_u16(), response.headers().iter().filter_map(header).collect());
    let mut body = body_buffer();
    while let Some(piece) = response.chunk().await.context("the forge's answer is not whole")? {
        body.push(&piece);
    }
    Ok(Answer { status, headers, body: body.text() })
}

/// What git itself would send to `url`. It blocks.
fn login_of_git(git: Git, url: &Url) -> Option<Login> {
    let said = git.with("GIT_ASKPASS", "/bin/false").given(&["credential", "fill"], [format!("url={url}")]);
    let field =
        |name: &str| said.as_ref().ok()?.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    let user =
        field("username=").or_else(|| Some(url.username().to_owned()).filter(|name| !name.is_empty()))?;
    Some(Login::Basic(user, field("password=")))
}

impl Api {
    /// None unless `origin` is on a Gitea. No login is sent before that is known.
    pub async fn at(
        origin: Origin,
        git: &Git,
        known: &BTreeMap<String, ForgeSettings>,
    ) -> Result<Option<Self>> {
        let settings = known.iter().rfind(|(name, _)| origin.is_at(name)).map(|(_, settings)| settings);
        let site = settings.and_then(|one| one.url.clone()).unwrap_or_else(|| origin.site.clone());
        let api = format!("{}/api/v1", site.as_str().trim_end_matches('/'));
        if settings.is_none() && (!origin.is_on_the_web() || origin.is_at("github.com")) {
            return Ok(None);
        }
        let client = Proxies::of(git.variables()).client()?.timeout(TIMEOUT).build()?;
        if settings.is_none() {
            let Answer { status, body, .. } = send(client.get(format!("{api}/version"))).await?;
            ensure!(status < 500, "the forge answered {status}");
            if !(body.starts_with("{\"version\":") || body.contains("Only signed in user")) {
                return Ok(None);
            }
        }
        let root = format!("{api}/repos/{}", origin.repository);
        let pages = format!("{}/{}", site.as_str().trim_end_matches('/'), origin.repository);
        let (git, url) = (git.clone(), if origin.url.origin() == site.origin() { origin.url } else { site });
        let login = match settings.and_then(|one| one.token.as_deref()) {
            Some(token) => Some(Login::Token(token.trim().to_owned())),
            None => spawn_blocking(move || login_of_git(git, &url)).await?,
        };
        Ok(Some(Self { client, root, pages, login, quota: Quota::default() }))
    }

    pub async fn request(&mut self, method: Method, path: &str, body: Option<Value>) -> Result<Answer> {
        self.quota.check()?;
        let request = self.client.request(method, format!("{}/{path}", self.root).trim_end_matches('/'));
        let request = match &self.login {
            Some(Login::Token(token)) => request.bearer_auth(token),
            Some(Login::Basic(user, password)) => request.basic_auth(user, password.as_ref()),
            None => request,
        };
        let answer = send(body.iter().fold(request, RequestBuilder::json)).await?;
        self.quota.note(answer).map_err(|error| match (error.downcast_ref(), &self.login) {
            (Some(Refused { status: 401, .. }), _) | (Some(_), None) => error
                .context("the forge wants another login; give its `token` under `[forges]` in config.toml"),
            _ => error,
        })
    }

    /// None unless this page of the repository is plain text that anyone can read.
    pub async fn public_text(&self, path: &str) -> Result<Option<String>> {
        let answer = optional(send(self.client.get(format!("{}/{path}", self.pages))).await?.checked())?;
        let is_text = |answer: &Answer| {
            answer.header("content-type").is_some_and(|kind| kind.starts_with("text/plain"))
        };
        Ok(answer.filter(is_text).map(|answer| answer.body))
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<T> {
        self.request(Method::GET, path, None).await?.json()
    }

    /// The items of all pages, and whether there are still more. `path` ends in `?` or `&`.
    pub async fn all<P: DeserializeOwned, T>(
        &mut self,
        path: &str,
        items: fn(P) -> Vec<T>,
    ) -> Result<(Vec<T>, bool)> {
        let mut all = Vec::new();
        for page in 1..=PAGES {
            all.extend(items(self.get(&format!("{path}limit={PAGE}&page={page}")).await?));
            if all.len() != page * PAGE {
                return Ok((all, false));
            }
        }
        Ok((all, true))
    }
}
