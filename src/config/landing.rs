//! The `[land]` and `[forges]` tables: how the merge queue works, and how forges are reached.

use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer, de};
use url::Url;

use super::tasks::attempts;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct LandSettings {
    /// How often one landing goes back to its agent.
    #[serde(deserialize_with = "attempts")]
    pub rounds: u32,
    /// The same for a pull request, until the operator lands it again.
    #[serde(deserialize_with = "attempts")]
    pub pull_request_rounds: u32,
    /// The longest pause between two looks at an open pull request.
    pub poll_seconds: NonZeroU32,
    /// The profile whose sandbox checks and hooks get. The default has no login, no grant and no mount.
    pub profile: String,
}

impl Default for LandSettings {
    fn default() -> Self {
        Self {
            rounds: 3,
            pull_request_rounds: 5,
            poll_seconds: const { NonZeroU32::new(30).expect("not zero") },
            profile: "script".to_owned(),
        }
    }
}

/// A Gitea or a Forgejo, under the host that its repositories' addresses have.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForgeSettings {
    /// The address of the forge's web pages. The default follows from the repository's address.
    #[serde(default, deserialize_with = "web_address")]
    pub url: Option<Url>,
    /// The default is the login that git has for it.
    pub token: Option<String>,
}

fn web_address<'de, D: Deserializer<'de>>(written: D) -> Result<Option<Url>, D::Error> {
    let url = Url::parse(String::deserialize(written)?.trim()).ok();
    let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(Some).ok_or_else(|| de::Error::custom("it is an address such as \"https://git.example.com\""))
}
