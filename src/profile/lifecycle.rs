//! Makes, changes, renames, removes and restores profiles. Each gives a sentence that says what it did.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::{bundle::Bundle, launches, native::Document, resources::read_text};
use crate::{
    config::{Config, Paths, Preset, assets, check_profile_name, replace_file},
    model::Rule,
};

/// The names in the folder of a removed profile.
const SETTINGS: &str = "profile.toml";
const FILES: &str = "files";
const RULES: &str = "rules.json";

/// The file and the folder of each profile.
pub struct ProfileStore<'a> {
    pub config: &'a Config,
    pub paths: &'a Paths,
}

impl ProfileStore<'_> {
    pub fn set(&self, name: &str, set: &[String]) -> Result<String> {
        let text = self.with_settings(name, self.text(name)?, pairs(set)?)?;
        self.config.check_profile(self.paths, name, &text)?;
        replace_file(&self.paths.profile_file(name), text.as_bytes())?;
        Ok(format!("Changed {name}"))
    }

    /// The text of a profile's file, even if it has a mistake.
    pub fn text(&self, name: &str) -> Result<String> {
        self.config.check_profile_exists(self.paths, name)?;
        read_text(&self.paths.profile_file(name))
    }

    /// `text` with these dotted keys set. Null removes a key.
    pub fn with_settings(&self, name: &str, text: String, settings: Vec<(String, Value)>) -> Result<String> {
        let mut document = Document::parse(&self.paths.profile_file(name), text.clone())?;
        for (key, value) in settings {
            let key: Vec<_> = key.split('.').map(str::to_owned).collect();
            document.set(&key, Some(value).filter(|value| !value.is_null()))?;
        }
        Ok(document.changed_text()?.unwrap_or(text))
    }

    pub fn create(&self, name: &str, agent: &str, preset: Option<&str>, set: &[String]) -> Result<String> {
        let spec = self.config.registry.get(agent)?;
        let (layout, folder) = (&spec.home, spec.folder_in_profile());
        let Preset { description, sandbox, instructions } =
            Preset::load(self.paths, preset.unwrap_or("blank"))?;
        let mut settings =
            vec![("agent".to_owned(), agent.into()), ("description".to_owned(), description.into())];
        settings.extend(sandbox.map(|level| ("sandbox".to_owned(), level.to_string().into())));
        settings.extend(pairs(set)?);
        let text =
            self.with_settings(name, assets::template(self.paths, "profile.toml")? + "\n", settings)?;
        let mut files = Bundle::default();
        for (file, content) in assets::profile_template(agent) {
            files.put(folder.join(file), content.into())?;
        }
        if let Some((file, instructions)) =
            layout.as_ref().and_then(|layout| layout.instructions.as_ref()).zip(instructions)
        {
            files.put(folder.join(file), instructions.into())?;
        }
        self.install(name, &text, &files)?;
        Ok(format!("Created {name}. To log it in: pilothouse launch {name}"))
    }

    fn check_free(&self, name: &str) -> Result<(PathBuf, PathBuf)> {
        check_profile_name(name)?;
        ensure!(
            !self.config.profile_names(self.paths).iter().any(|known| known == name),
            "there is already a profile {name}; choose another name"
        );
        let folder = self.paths.profile_folder(name);
        ensure!(
            !folder.exists(),
            "{} is left from an earlier profile; remove it, or choose another name",
            folder.display()
        );
        Ok((self.paths.profile_file(name), folder))
    }

    pub fn install(&self, name: &str, text: &str, files: &Bundle) -> Result<()> {
        let (file, folder) = self.check_free(name)?;
        self.config.check_profile(self.paths, name, text)?;
        files.unpack(&folder)?;
        replace_file(&file, text.as_bytes()).inspect_err(|_| drop(std::fs::remove_dir_all(&folder)))
    }

    /// The file and the folder of a named profile that no launch is using.
    fn at_rest(&self, name: &str) -> Result<(PathBuf, PathBuf)> {
        self.config.check_profile_exists(self.paths, name)?;
        ensure!(
            self.config.registry.get(name).is_err(),
            "{name} stands for your own login and settings, and stays; it can be copied"
        );
        let folder = self.paths.profile_folder(name);
        ensure!(!launches::is_launched(&folder), "{name} is launched in a terminal; end that first");
        Ok((self.paths.profile_file(name), folder))
    }

    pub fn rename(&self, name: &str, to: &str) -> Result<String> {
        let ((file, folder), (new_file, new_folder)) = (self.at_rest(name)?, self.check_free(to)?);
        if folder.exists() {
            std::fs::rename(&folder, &new_folder)?;
        }
        std::fs::rename(file, new_file).inspect_err(|_| drop(std::fs::rename(new_folder, folder)))?;
        Ok(format!("Renamed {name} to {to}"))
    }

    /// Sets a profile aside until `clean`, beside any earlier one of the same name.
    pub fn remove(&self, name: &str) -> Result<String> {
        let (file, folder) = self.at_rest(name)?;
        let kept =
            self.paths.removed_profiles().join(format!("{name}@{}", Timestamp::now().as_millisecond()));
        replace_file(&kept.join(SETTINGS), &std::fs::read(&file)?)?;
        if folder.exists() {
            std::fs::rename(&folder, kept.join(FILES))?;
        }
        std::fs::remove_file(file)?;
        Ok(format!(
            "Removed {name}. Until the next `pilothouse clean`, `pilothouse profile restore {name}` brings it back with its login and history"
        ))
    }

    /// The folder of the profile that last had this name.
    fn removed(&self, name: &str) -> Result<PathBuf> {
        let all = removed_profiles(self.paths).into_iter();
        let last = all.filter(|(own, _)| own == name).map(|(_, folder)| folder).max();
        last.with_context(|| format!("no profile {name} has been removed since the last `pilothouse clean`"))
    }

    pub fn keep_removed_rules(&self, name: &str, rules: &[Rule]) -> Result<()> {
        replace_file(&self.removed(name)?.join(RULES), &serde_json::to_vec(rules)?)
    }

    pub fn removed_rules(&self, name: &str) -> Result<Vec<Rule>> {
        let text = read_text(&self.removed(name)?.join(RULES))?;
        Ok(if text.is_empty() { Vec::new() } else { serde_json::from_str(&text)? })
    }

    pub fn restore(&self, name: &str) -> Result<String> {
        ensure!(
            !self.paths.profile_file(name).exists(),
            "there is another profile {name} now; give that a new name with `pilothouse profile rename` first"
        );
        let (kept, (file, folder)) = (self.removed(name)?, self.check_free(name)?);
        if kept.join(FILES).exists() {
            folder.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::rename(kept.join(FILES), folder)?;
        }
        replace_file(&file, &std::fs::read(kept.join(SETTINGS))?)?;
        std::fs::remove_dir_all(kept)?;
        Ok(format!("Restored {name}, with its login, its history and its rules"))
    }
}

/// The name of each removed profile, and the folder that keeps it.
pub fn removed_profiles(paths: &Paths) -> Vec<(String, PathBuf)> {
    let entries = paths.removed_profiles().read_dir().into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some((entry.file_name().to_str()?.rsplit_once('@')?.0.to_owned(), entry.path())))
        .collect()
}

/// Parses `KEY=VALUE`. A list, a table or a boolean is TOML, all else is text, and an empty value removes the key.
fn pairs(set: &[String]) -> Result<Vec<(String, Value)>> {
    let pair = |written: &String| {
        let Some((key, value)) = written.split_once('=').map(|(key, value)| (key.trim(), value.trim()))
        else {
            bail!("{written:?} is not like KEY=VALUE")
        };
        let is_toml =
            value.starts_with(['[', '{', '"']) || !key.contains('.') && value.parse::<bool>().is_ok();
        let value = match value {
            "" => Value::Null,
            _ if is_toml => {
                let parsed = value.parse::<toml::Value>().ok();
                serde_json::to_value(parsed.with_context(|| {
                    format!("the value of {key} is not TOML; a list is like [\"a\", \"b\"]")
                })?)?
            }
            _ => value.into(),
        };
        Ok((key.to_owned(), value))
    };
    set.iter().map(pair).collect()
}
