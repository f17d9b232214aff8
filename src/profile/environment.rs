//! Which variables reach an agent, and which of them may be stored.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{Profile, parse_settings, read_settings};
use crate::{
    config::{AgentSpec, agent_home::Provider},
    model::Environment,
    store::StoredEnvironment,
    workspace::Place,
};

impl Profile {
    /// The part of the shell's environment that the registry's allow-list names.
    pub fn allowed(&self) -> Environment {
        Environment(self.shell.0.clone().into_iter().filter(|(name, _)| self.spec.passes(name)).collect())
    }

    /// The variables that the agent's own settings refer to: the key of a provider, the token of an
    /// MCP server. A repository's settings count only if it is trusted.
    pub fn referred(&self, trusted: Option<&Place>) -> BTreeSet<String> {
        let user_files = self.spec.user_settings.iter().filter_map(|file| self.expand(file));
        let settings: Vec<_> = user_files
            .chain(self.project_settings(trusted))
            .filter_map(|file| read_settings(&file))
            .collect();
        // Any quoted word could name a variable, so only those are kept that are in capitals or are set.
        let plausible = |name: &&str| !name.contains(char::is_lowercase) || self.shell.0.contains_key(*name);
        let named =
            settings.iter().flat_map(|text| referred_names(text)).filter(plausible).map(str::to_owned);
        let provider = self.provider(&self.effective(trusted));
        named.chain(provider.into_iter().flat_map(|provider| provider.variables.clone())).collect()
    }

    /// The shell's variables, with those that the profile sets or bars.
    pub fn given(&self) -> Environment {
        let shell = self.shell.0.clone().into_iter().filter(|(name, _)| !self.spec.bars(name));
        Environment(shell.chain(self.spec.set_env.clone()).collect())
    }

    /// Like `given`, with the variables that the agent's own settings add.
    pub fn effective(&self, trusted: Option<&Place>) -> Environment {
        let mut all = self.given();
        all.0.extend(self.dotenv().unwrap_or_default());
        let own = self.own_file("settings.json").into_iter().chain(self.project_settings(trusted));
        for settings in own.filter_map(|file| parse_settings(&file)) {
            let set = settings["env"].as_object().into_iter().flatten();
            all.0.extend(set.map(|(name, value)| {
                (name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            }));
        }
        all
    }

    /// The way to log in that these variables choose, if it needs more than the agent's folder.
    pub fn provider(&self, variables: &Environment) -> Option<&Provider> {
        let is_set = |name: &String| variables.get(name).is_some_and(is_on);
        self.spec.home.as_ref()?.providers.iter().find(|provider| provider.when.iter().all(is_set))
    }

    /// All that the agent gets: the allow-list, the `referred` ones, and those that the registry sets.
    pub fn variables(&self, referred: &BTreeSet<String>) -> Environment {
        let taken = self.taken_from_shell(referred).0.into_iter();
        Environment(taken.chain(self.dotenv().unwrap_or_default()).chain(self.spec.set_env.clone()).collect())
    }

    pub fn taken_from_shell(&self, referred: &BTreeSet<String>) -> Environment {
        let wanted =
            |name: &str| self.spec.passes(name) || (referred.contains(name) && !self.spec.bars(name));
        Environment(self.shell.0.clone().into_iter().filter(|(name, _)| wanted(name)).collect())
    }

    /// The variables of the agent's `.env`. They override the shell's, whose key could go to another provider.
    fn dotenv(&self) -> Option<Vec<(String, String)>> {
        let names = &self.spec.home.as_ref().filter(|layout| !layout.dotenv.is_empty())?.dotenv;
        let file = parse_settings(&self.own_file(".env")?)?;
        Some(names.iter().filter_map(|name| Some((name.clone(), file[name].as_str()?.to_owned()))).collect())
    }

    pub fn storable(&self) -> StoredEnvironment {
        let (secret, plain): (Vec<_>, _) =
            self.allowed().0.into_iter().partition(|(name, value)| may_be_secret(name, value));
        let secret_names = secret.into_iter().map(|(name, _)| name).collect();
        StoredEnvironment { plain: Environment(plain.into_iter().collect()), secret_names }
    }
}

/// A session's shell environment after a restart, with its secrets taken from the daemon's. Also
/// gives the names of those that the daemon lacks.
pub fn restore(
    spec: &AgentSpec,
    stored: StoredEnvironment,
    daemon: Environment,
) -> (Environment, Vec<String>) {
    let missing = stored.secret_names.iter().filter(|name| !daemon.0.contains_key(*name)).cloned().collect();
    // A key that the session never had must not creep in: it could bill another account.
    let kept =
        daemon.0.into_iter().filter(|(name, _)| !spec.passes(name) || stored.secret_names.contains(name));
    (Environment(kept.chain(stored.plain.0).collect()), missing)
}

/// Folders of the project's, such as those of an activated Python environment, become the checkout's. Otherwise its
/// tests would run the project's code, and its installs go there.
pub fn follow_checkout(variables: &mut Environment, project: &Path, checkout: &Path) {
    let moved = |folder: &str| {
        let real = Path::new(folder).canonicalize().ok().filter(|_| folder.starts_with('/'))?;
        let own: PathBuf = checkout.join(real.strip_prefix(project).ok()?).components().collect();
        // A set-up may be about to make the environment.
        let is_python = real.ancestors().take(2).any(|above| above.join("pyvenv.cfg").is_file());
        (is_python || own.exists()).then(|| own.display().to_string())
    };
    for name in ["PATH", "PILOTHOUSE_PATH", "VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH"] {
        if let Some(value) = variables.0.get_mut(name) {
            *value =
                Vec::from_iter(value.split(':').map(|one| moved(one).unwrap_or(one.to_owned()))).join(":");
        }
    }
}

/// Whether a variable with this value turns something on.
pub fn is_on(value: &str) -> bool {
    !["", "0", "false"].contains(&value)
}

/// Names that stand as `$NAME`, as `${NAME…`, or alone in quotes.
fn referred_names(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(['$', '"', '\'']).filter_map(|(at, opening)| {
        let rest = &text[at + 1..];
        let rest = rest.strip_prefix('{').filter(|_| opening == "$").unwrap_or(rest);
        let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
        (opening == "$" || after.starts_with(opening)).then_some(name)
    })
}

/// A secret can hide under any name, so a value is stored only if its name or its shape is harmless:
/// a known name, a path, a short number, or an address without a login or a query.
fn may_be_secret(name: &str, value: &str) -> bool {
    const HARMLESS: [&str; 14] = [
        "USER",
        "LOGNAME",
        "PATH",
        "LANG",
        "LANGUAGE",
        "TZ",
        "DISPLAY",
        "NO_PROXY",
        "MODEL",
        "REGION",
        "PROFILE",
        "VERSION",
        "TOOLCHAIN",
        "NAME",
    ];
    const TELLING: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASS", "HEADERS"];
    let name = name.to_uppercase();
    let ends_with =
        |word: &&str| name == *word || name.strip_suffix(word).is_some_and(|start| start.ends_with('_'));
    let is_address = ["http://", "https://", "unix:"].iter().any(|scheme| value.starts_with(scheme));
    let harmless = HARMLESS.iter().any(ends_with)
        || name.starts_with("LC_")
        || name.starts_with("GIT_") && name.ends_with("_EMAIL")
        || value.starts_with('/') && std::path::Path::new(value).exists()
        || is_address && !name.contains("WEBHOOK") && !value.contains(['@', '?'])
        || value.parse::<bool>().is_ok()
        || value.len() <= 7 && value.bytes().all(|byte| byte.is_ascii_digit());
    TELLING.iter().any(ends_with) || !harmless
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::config::tests::load;

    fn environment(pairs: &[(&str, &str)]) -> Environment {
        Environment(pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect())
    }

    fn claude(shell: &[(&str, &str)]) -> Profile {
        Profile {
            spec: load("").unwrap().registry.get("claude").unwrap().clone(),
            shell: Arc::new(environment(shell)),
        }
    }

    #[test]
    fn a_repository_can_name_a_variable_only_if_it_is_trusted() {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(
            home.path().join(".claude.json"),
            r#"{"token": "${MINE:-x}", "note": "UNRELATED text"}"#,
        )
        .unwrap();
        std::fs::write(home.path().join(".mcp.json"), r#"{"args": ["$THEIRS", "$CLAUDE_CODE_SIMPLE"]}"#)
            .unwrap();
        let names = ["MINE", "THEIRS", "UNRELATED", "CLAUDE_CODE_SIMPLE"];
        let profile = claude(
            &[&names.map(|name| (name, "1"))[..], &[("HOME", home.path().to_str().unwrap())]].concat(),
        );
        let passed =
            |trusted| names.map(|name| profile.variables(&profile.referred(trusted)).0.contains_key(name));

        assert_eq!(passed(None), [true, false, false, false]);
        assert_eq!(passed(Some(&Place::find(home.path()).unwrap())), [true, true, false, false]);
    }

    #[test]
    fn secrets_are_stored_by_name_and_come_back_from_the_daemon() {
        let plain = [
            ("PATH", "/bin:/opt/bin"),
            ("ANTHROPIC_BASE_URL", "http://localhost:1"),
            ("MAX_THINKING_TOKENS", "900"),
        ];
        let secret =
            [("ANTHROPIC_API_KEY", "12"), ("CLAUDE_ODD", "sk-x"), ("HTTPS_PROXY", "http://me:pw@proxy")];
        let profile = claude(&[plain, secret].concat());
        let stored = profile.storable();
        assert_eq!(stored.plain, environment(&plain));

        let daemon = environment(&[
            ("ANTHROPIC_API_KEY", "new"),
            ("ANTHROPIC_AUTH_TOKEN", "other"),
            ("PATH", "/usr/bin"),
        ]);
        let (restored, missing) = restore(&profile.spec, stored, daemon);
        assert_eq!(restored, environment(&[&plain[..], &[("ANTHROPIC_API_KEY", "new")]].concat()));
        assert_eq!(missing, ["CLAUDE_ODD", "HTTPS_PROXY"]);
    }
}
