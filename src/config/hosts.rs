//! The machines whose daemons can be reached, and `hosts.toml`, which both the operator and Pilothouse write.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{
    Paths,
    toml_file::{self, TomlFile},
};
use crate::model::limits;

/// The name of this machine, wherever a host can be named.
pub const LOCAL: &str = "local";

#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    pub name: String,
    pub way: Way,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Way {
    /// The destination for ssh. None stands for the host's name.
    pub destination: Option<String>,
    /// Takes the place of ssh: it runs the words after it there, on its own stdin and stdout.
    pub command: Option<Vec<String>>,
    /// Where Pilothouse is installed there.
    pub program: Option<String>,
    /// The folder there that stands for the current one.
    pub cwd: Option<PathBuf>,
}

fn is_made_of(text: &str, signs: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && text.chars().all(|c| c.is_alphanumeric() || signs.contains(c))
}

/// ssh hands a destination to a shell in a `ProxyCommand`, and the program to the one on the far side.
impl Host {
    pub fn new(name: String, way: Way) -> Result<Self> {
        ensure!(
            is_made_of(&name, "._-@") && name.chars().count() <= limits::NAME,
            "a host's name has at most {} letters, digits and . _ - @; give an address as its destination",
            limits::NAME
        );
        ensure!(name != LOCAL, "{LOCAL} is the name of this machine; choose another");
        ensure!(
            way.destination.is_none() || way.command.is_none(),
            "a host has a destination or a command, but not both"
        );
        ensure!(way.command.as_ref().is_none_or(|words| !words.is_empty()), "the command is empty");
        ensure!(
            way.program.as_ref().is_none_or(|program| is_made_of(program, "._-/~+@")),
            "the program's path can have only letters, digits and . _ - / ~ + @"
        );
        way.destination.as_deref().map(check_destination).transpose()?;
        Ok(Self { name, way })
    }

    /// A saved host, or else any destination of ssh. None is this machine.
    pub fn named(paths: &Paths, name: &str) -> Result<Option<Self>> {
        if name == LOCAL {
            return Ok(None);
        }
        check_destination(name)?;
        let saved = saved(paths)?.into_iter().find(|host| host.name == name);
        Ok(Some(saved.unwrap_or_else(|| Self { name: name.to_owned(), way: Way::default() })))
    }

    pub fn destination(&self) -> &str {
        self.way.destination.as_ref().unwrap_or(&self.name)
    }
}

fn check_destination(text: &str) -> Result<()> {
    ensure!(
        is_made_of(text, "._-@:/%[]+") && text.len() <= limits::LABEL,
        "{text:?} is no destination for ssh; write it like box, me@box or ssh://me@box:2222"
    );
    Ok(())
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Written {
    hosts: BTreeMap<Spanned<String>, Way>,
}

fn read(paths: &Paths) -> Result<TomlFile> {
    Ok(TomlFile::read(&paths.hosts_file())?.unwrap_or_default())
}

fn parse(file: &TomlFile) -> Result<Vec<Host>> {
    let host = |(name, way): (Spanned<String>, Way)| {
        Host::new(name.get_ref().clone(), way).map_err(|error| file.error_at(name.span(), error))
    };
    file.parse::<Written>()?.hosts.into_iter().map(host).collect()
}

/// The saved hosts, sorted by name.
pub fn saved(paths: &Paths) -> Result<Vec<Host>> {
    parse(&read(paths)?)
}

pub fn add(paths: &Paths, host: &Host) -> Result<()> {
    change(paths, |hosts| {
        let name = &host.name;
        ensure!(
            !hosts.contains_key(name),
            "there is already a host {name}; `pilothouse host remove {name}` first"
        );
        let table: toml_edit::DocumentMut = toml::to_string(&host.way)?.parse()?;
        hosts.insert(
            name,
            toml_edit::Item::Table(table.iter().map(|(key, item)| (key, item.clone())).collect()),
        );
        Ok(())
    })
}

/// Records where Pilothouse is installed on a host. It does nothing for a host that is not saved.
pub fn set_program(paths: &Paths, name: &str, program: &str) -> Result<()> {
    let Some(host) = saved(paths)?.into_iter().find(|host| host.name == name) else { return Ok(()) };
    Host::new(host.name, Way { program: Some(program.to_owned()), ..host.way })?;
    change(paths, |hosts| {
        let table =
            hosts.get_mut(name).and_then(toml_edit::Item::as_table_like_mut).context("it is no table")?;
        table.insert("program", toml_edit::value(program));
        Ok(())
    })
}

pub fn remove(paths: &Paths, name: &str) -> Result<()> {
    change(paths, |hosts| {
        let removed = hosts.remove(name).map(drop);
        removed.with_context(|| format!("there is no host {name:?}; `pilothouse host list` shows them"))
    })
}

/// Keeps all comments. A file with a mistake in it is left as it is.
fn change(paths: &Paths, edit: impl FnOnce(&mut dyn toml_edit::TableLike) -> Result<()>) -> Result<()> {
    parse(&read(paths)?)?;
    toml_file::change(paths, &paths.hosts_file(), |document| edit(toml_file::table(document, "hosts")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_and_removing_keeps_what_was_written_by_hand() {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::under(home.path());
        let own = "# At work\r\n[hosts.box]\r\ncwd = '~/shop' # mostly\r\n";
        std::fs::write(paths.hosts_file(), format!("\u{feff}{own}")).unwrap();
        let command = Some(["docker", "exec", "-i", "it's"].map(String::from).into());
        let pod = Host::new("pod.1".into(), Way { command, ..Way::default() }).unwrap();

        add(&paths, &pod).unwrap();
        assert_eq!(saved(&paths).unwrap()[1], pod);
        assert!(add(&paths, &pod).unwrap_err().to_string().contains("already"));
        remove(&paths, "pod.1").unwrap();
        assert_eq!(std::fs::read_to_string(paths.hosts_file()).unwrap(), own);
    }

    #[test]
    fn nothing_that_a_shell_or_ssh_would_act_on_is_taken() {
        let paths = Paths::under("/nonexistent".as_ref());
        for destination in ["-oProxyCommand=x", "a b", "a;b", "$(a)", "`a`", "a\nb", ""] {
            assert!(Host::named(&paths, destination).is_err(), "{destination:?}");
            let way = Way { program: Some(destination.into()), ..Way::default() };
            assert!(Host::new("box".into(), way).is_err(), "{destination:?}");
        }
        assert!(Host::named(&paths, "ssh://me@[::1]:2222").unwrap().is_some());
    }
}
