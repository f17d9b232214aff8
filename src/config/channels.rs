//! The `[channels]` tables: who may write from where, and how each service is reached.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    num::NonZeroU32,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml_edit::Array;

use super::{Paths, TomlFile, expand_home, replace_file, toml_file, web::Proxies};
use crate::model::{ApprovalMode, Environment, chat::Channel};

/// A channel's table as it is written. Which keys apply depends on the channel.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    enabled: Option<bool>,
    agent: Option<String>,
    agents: Option<Vec<String>>,
    approvals: Option<ApprovalMode>,
    #[serde(default)]
    allowed_roots: Vec<PathBuf>,
    messages_per_minute: Option<NonZeroU32>,
    allow: Option<Vec<SenderId>>,
    approvers: Option<Vec<SenderId>>,
    url: Option<String>,
    proxy: Option<String>,
    token: Option<String>,
    app_token: Option<String>,
    app_id: Option<String>,
    app_secret: Option<String>,
    listen: Option<SocketAddr>,
    approve: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a sender's id, in quotes")]
enum SenderId {
    Text(String),
    Number(i64),
}

fn ids(written: Option<Vec<SenderId>>) -> Vec<String> {
    let text = |id| match id {
        SenderId::Text(text) => text.trim().to_owned(),
        SenderId::Number(number) => number.to_string(),
    };
    written.into_iter().flatten().map(text).collect()
}

#[derive(Clone, PartialEq)]
pub struct ChannelSettings {
    pub service: Service,
    pub proxies: Proxies,
    pub agent: Option<String>,
    /// What `/agent` may choose. None is each agent that asks before it acts, with its own profile.
    pub agents: Option<Vec<String>>,
    pub approvals: ApprovalMode,
    /// The folders in which sessions may work. New sessions start in the first.
    pub roots: Vec<PathBuf>,
    pub messages_per_minute: usize,
    pub allow: Vec<String>,
    pub approvers: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub enum Service {
    Feishu { url: String, app_id: String, app_secret: String },
    Wechat { url: String, login: Option<WechatLogin> },
    Telegram { url: String, token: String },
    Slack { url: String, token: String, app_token: String },
    Http { listen: SocketAddr, token: String },
}

/// The sender's id of whoever has the token of the HTTP channel.
pub const BEARER: &str = "bearer";

impl ChannelSettings {
    pub fn hears(&self, sender: &str) -> bool {
        self.allow.iter().any(|id| id == sender) || self.lets_approve(sender)
    }

    pub fn lets_approve(&self, sender: &str) -> bool {
        self.approvers.iter().any(|id| id == sender)
    }
}

pub(super) fn load(
    paths: &Paths,
    file: &TomlFile,
    tables: BTreeMap<Spanned<Channel>, Table>,
) -> Result<BTreeMap<Channel, ChannelSettings>> {
    let settle = |(name, table): (Spanned<Channel>, Table)| {
        let settings = table
            .settle(*name.get_ref(), paths)
            .map_err(|error| file.error_at(name.span(), format!("{error:#}")));
        Ok((name.into_inner(), settings?))
    };
    tables.into_iter().filter(|(_, table)| table.enabled != Some(false)).map(settle).collect()
}

impl Table {
    fn settle(mut self, channel: Channel, paths: &Paths) -> Result<ChannelSettings> {
        let service = self.service(channel, paths)?;
        let proxies = match self.proxy.take_if(|_| channel != Channel::Http) {
            Some(address) => Proxies::only(&address),
            None => saved_proxies(paths, channel).unwrap_or_else(|| Proxies::of(&Environment::current())),
        };
        let (allow, approvers) = match channel {
            Channel::Http => (
                vec![BEARER.to_owned()],
                Vec::from_iter((self.approve.take() == Some(true)).then(|| BEARER.to_owned())),
            ),
            _ => (ids(self.allow.take()), ids(self.approvers.take())),
        };
        let left = [
            ("url", self.url.is_some()),
            ("proxy", self.proxy.is_some()),
            ("token", self.token.is_some()),
            ("app_token", self.app_token.is_some()),
            ("app_id", self.app_id.is_some()),
            ("app_secret", self.app_secret.is_some()),
            ("listen", self.listen.is_some()),
            ("approve", self.approve.is_some()),
            ("allow", self.allow.is_some()),
            ("approvers", self.approvers.is_some()),
        ];
        if let Some((key, _)) = left.iter().find(|(_, is_there)| *is_there) {
            bail!("`{key}` does not apply to this channel");
        }
        let home = std::env::home_dir();
        let roots = Vec::from_iter(self.allowed_roots.iter().map(|root| expand_home(root, home.as_deref())));
        ensure!(!roots.is_empty(), "it needs `allowed_roots`, the folders in which its sessions may work");
        ensure!(roots.iter().all(|root| root.is_absolute()), "each of `allowed_roots` starts with / or ~");
        Ok(ChannelSettings {
            service,
            proxies,
            agent: self.agent,
            agents: self.agents,
            approvals: self.approvals.unwrap_or(ApprovalMode::Normal),
            roots,
            messages_per_minute: self.messages_per_minute.map_or(30, NonZeroU32::get).try_into()?,
            allow,
            approvers,
        })
    }

    /// Takes the service's keys out of the table, so that those left over can be refused.
    fn service(&mut self, channel: Channel, paths: &Paths) -> Result<Service> {
        let secret = |value: &mut Option<String>, key: &str| {
            let value = value.take().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
            let value = value.ok_or_else(|| anyhow!("it needs `{key}`"))?;
            ensure!(
                !value.contains(|sign: char| sign.is_whitespace() || sign.is_control()),
                "`{key}` has a space in it"
            );
            Ok(value)
        };
        let mut url = |default: &str| {
            let url = self.url.take().unwrap_or_else(|| default.to_owned());
            ensure!(url.starts_with("https://") || url.starts_with("http://"), "`url` starts with https://");
            Ok(url.trim_end_matches('/').to_owned())
        };
        Ok(match channel {
            Channel::Feishu => Service::Feishu {
                url: url("https://open.feishu.cn")?,
                app_id: secret(&mut self.app_id, "app_id")?,
                app_secret: secret(&mut self.app_secret, "app_secret")?,
            },
            Channel::Wechat => Service::Wechat {
                url: url("https://ilinkai.weixin.qq.com")?,
                login: WechatLogin::read(paths),
            },
            Channel::Telegram => Service::Telegram {
                url: url("https://api.telegram.org")?,
                token: secret(&mut self.token, "token")?,
            },
            Channel::Slack => Service::Slack {
                url: url("https://slack.com/api")?,
                token: secret(&mut self.token, "token")?,
                app_token: secret(&mut self.app_token, "app_token")?,
            },
            Channel::Http => {
                let listen = self.listen.take().unwrap_or(([127, 0, 0, 1], 8787).into());
                ensure!(
                    listen.ip().is_loopback(),
                    "it listens on loopback only; put a proxy or a tunnel before it"
                );
                Service::Http { listen, token: secret(&mut self.token, "token")? }
            }
        })
    }
}

/// The login that scanning WeChat's QR code has given.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WechatLogin {
    pub account: String,
    pub token: String,
    pub url: String,
}

impl WechatLogin {
    fn path(paths: &Paths) -> PathBuf {
        paths.data.join("wechat-login.json")
    }

    /// A file that cannot be read counts as missing, since a new login mends both.
    fn read(paths: &Paths) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(Self::path(paths)).ok()?).ok()
    }

    pub fn save(&self, paths: &Paths) -> Result<()> {
        paths.create()?;
        replace_file(&Self::path(paths), &serde_json::to_vec(self)?)
    }
}

fn proxies_file(paths: &Paths, channel: Channel) -> PathBuf {
    paths.data.join(format!("{channel}-proxies.json"))
}

fn saved_proxies(paths: &Paths, channel: Channel) -> Option<Proxies> {
    serde_json::from_slice(&std::fs::read(proxies_file(paths, channel)).ok()?).ok()
}

/// Keeps the proxies of the shell from which a channel is logged in, since a daemon may be started without them.
pub fn save_proxies(paths: &Paths, channel: Channel, shell: &Environment) -> Result<()> {
    let (proxies, file) = (Proxies::of(shell), proxies_file(paths, channel));
    match proxies.is_empty() {
        true if file.exists() => Ok(std::fs::remove_file(file)?),
        true => Ok(()),
        false => paths.create().and_then(|()| replace_file(&file, &serde_json::to_vec(&proxies)?)),
    }
}

#[derive(Clone, Copy)]
pub struct Rights {
    pub writes: bool,
    pub approves: bool,
}

pub fn set_rights(paths: &Paths, channel: Channel, sender: &str, rights: Rights) -> Result<()> {
    let edit = |document: &mut toml_edit::DocumentMut| {
        let table = document
            .get_mut("channels")
            .and_then(|all| all.get_mut(channel.to_string())?.as_table_like_mut());
        let table = table.with_context(|| not_set_up(channel, &paths.config_file()))?;
        for (key, is_listed) in [("allow", rights.writes), ("approvers", rights.approves)] {
            let is_theirs = |id: &toml_edit::Value| {
                id.as_str().map(str::trim) == Some(sender)
                    || id.as_integer().is_some_and(|id| id.to_string() == sender)
            };
            if !is_listed && !table.contains_key(key) {
                continue;
            }
            let list = table
                .entry(key)
                .or_insert(toml_edit::value(Array::new()))
                .as_array_mut()
                .with_context(|| format!("{key} is no list"))?;
            if !is_listed {
                list.retain(|id| !is_theirs(id));
            } else if !list.iter().any(is_theirs) {
                list.push(sender);
            }
        }
        Ok(())
    };
    toml_file::change(paths, &paths.config_file(), edit)
}

/// `values` are further keys of its table. A table with a mistake is not written.
pub fn add(paths: &Paths, channel: Channel, root: &Path, values: &[(String, String)]) -> Result<()> {
    ensure!(root.is_dir(), "{} is no folder", root.display());
    let mut table = toml_edit::Table::from_iter(values.iter().map(|(key, value)| (key, value.trim())));
    table["allowed_roots"] = toml_edit::value(Array::from_iter([root.display().to_string()]));
    // The parser's whole message would show the line with the secret.
    toml::from_str::<Table>(&table.to_string())
        .map_err(|error| anyhow!("{}", error.message()))?
        .settle(channel, paths)?;
    let file = paths.config_file();
    toml_file::change(paths, &file, |document| {
        let all = toml_file::table(document, "channels")?;
        ensure!(
            !all.contains_key(&channel.to_string()),
            "{} has [channels.{channel}] already",
            file.display()
        );
        all.insert(&channel.to_string(), table.into());
        // The file is about to hold a secret.
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).ok();
        Ok(())
    })
}

pub fn not_set_up(channel: Channel, config: &Path) -> String {
    format!(
        "{channel} is not set up; `pilothouse channel add {channel}` writes [channels.{channel}] into {}",
        config.display()
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Config, tests::load};

    #[test]
    fn each_mistake_names_its_cause_and_no_secret() {
        for (table, cause) in [
            (
                "[channels.telegram]\nallowed_roots = ['/a']",
                "config.toml:1: channels.telegram: it needs `token`",
            ),
            ("[channels.telegram]\ntoken = 'hush'", "allowed_roots"),
            ("[channels.telegram]\ntoken = 'hush hush'\nallowed_roots = ['/a']", "has a space"),
            ("[channels.telegram]\ntoken = 'hush'\nallowed_roots = ['shop']", "starts with / or ~"),
            (
                "[channels.http]\ntoken = 'hush'\nallowed_roots = ['/a']\nlisten = '0.0.0.0:80'",
                "loopback only",
            ),
            (
                "[channels.http]\ntoken = 'hush'\nallowed_roots = ['/a']\nallow = ['me']",
                "`allow` does not apply",
            ),
            ("[channels.irc]", "unknown variant `irc`"),
        ] {
            let error = format!("{:#}", load(table).err().unwrap());
            assert!(error.contains(cause) && !error.contains("hush"), "{error}");
        }
        assert!(load("[channels.slack]\nenabled = false").unwrap().channels.is_empty());
    }

    #[test]
    fn rights_are_written_beside_what_was_written_by_hand() {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::under(home.path());
        let own = "# Mine\r\n[channels.telegram]\r\ntoken = 't' # from the bot\r\nallowed_roots = ['/a']\r\nallow = [1, 2]\r\n";
        std::fs::write(paths.config_file(), format!("\u{feff}{own}")).unwrap();
        for (sender, writes, approves) in [("1", true, true), ("2", false, false), ("3\"", true, false)] {
            set_rights(&paths, Channel::Telegram, sender, Rights { writes, approves }).unwrap();
        }
        let settings = &Config::load(&paths).unwrap().channels[&Channel::Telegram];
        assert_eq!(
            (settings.allow.join(" "), settings.approvers.join(" ")),
            ("1 3\"".to_owned(), "1".to_owned())
        );
        assert!(
            std::fs::read_to_string(paths.config_file()).unwrap().contains("token = 't' # from the bot\r\n")
        );
    }
}
