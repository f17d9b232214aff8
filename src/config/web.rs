//! The start of every HTTP client, and the proxies that it goes through.

use anyhow::{Context, Result};
use reqwest::{ClientBuilder, NoProxy, Proxy};
use serde::{Deserialize, Serialize};

use crate::model::Environment;

/// Each may also be written in small letters.
pub const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"];

/// Each is an address with `http://`, `https://`, `socks5://` or `socks5h://`, and may hold a login.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Proxies {
    https: Option<String>,
    http: Option<String>,
    /// The hosts that are reached directly.
    except: Option<String>,
}

impl Proxies {
    pub fn of(shell: &Environment) -> Self {
        let [https, http, all, except] = PROXY_VARIABLES
            .map(|name| shell.get(name).or(shell.get(&name.to_lowercase())).map(str::to_owned));
        Self { https: https.or(all.clone()), http: http.or(all), except }
    }

    /// One proxy for all addresses. An empty text means none.
    pub fn only(address: &str) -> Self {
        let address = Some(address.trim().to_owned()).filter(|address| !address.is_empty());
        Self { https: address.clone(), http: address, except: None }
    }

    pub fn is_empty(&self) -> bool {
        self.https.is_none() && self.http.is_none()
    }

    pub fn client(&self) -> Result<ClientBuilder> {
        #[expect(deprecated, reason = "the provider that replaces it needs a large native build")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let mut proxies = self.https.iter().map(Proxy::https).chain(self.http.iter().map(Proxy::http));
        proxies.try_fold(reqwest::Client::builder().no_proxy(), |client, proxy| {
            // The library's words would show the address, with its login.
            let proxy = proxy.ok().context("the address of the proxy cannot be read")?;
            Ok(client.proxy(proxy.no_proxy(self.except.as_deref().and_then(NoProxy::from_string))))
        })
    }
}
