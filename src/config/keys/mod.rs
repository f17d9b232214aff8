//! Which key runs which command: the table's defaults, with the user's `[keys]` over them.

mod key;
mod table;

use std::collections::BTreeMap;

use anyhow::Result;
pub use key::Key;
pub(super) use key::Keys;
use strum::{EnumMessage, IntoEnumIterator};
pub use table::{Command, Scope};
use toml::Spanned;

use super::toml_file::TomlFile;

/// One scope's commands, each with its keys.
pub struct Section {
    pub title: &'static str,
    pub commands: Vec<(Command, Vec<String>)>,
}

#[derive(Clone, Debug)]
pub struct Keymap(Vec<(Command, Key)>);

impl Keymap {
    /// A key that the user binds is taken away from the command that had it in the same scope.
    pub(super) fn new(file: &TomlFile, own: &BTreeMap<Command, Spanned<Keys>>) -> Result<Self> {
        let mut map = Self(Vec::new());
        for (&command, keys) in own {
            for &key in &keys.get_ref().0 {
                if command.scope().takes_text() && key.is_text() {
                    return Err(file.error_at(
                        keys.span(),
                        format!("{key} could no longer be typed; use a key with ctrl or alt"),
                    ));
                }
                if let Some(other) = map.in_scope(command.scope(), key) {
                    let clash = format!("{key} is also bound to {other}");
                    return Err(file.error_at(keys.span(), clash));
                }
                map.0.push((command, key));
            }
        }
        for command in Command::iter().filter(|command| !own.contains_key(command)) {
            for key in command.default_keys() {
                if map.in_scope(command.scope(), key).is_none() {
                    map.0.push((command, key));
                }
            }
        }
        // Without a key, any other command can still be typed on the `:` line.
        let needed = [Command::Leave, Command::Send, Command::Line, Command::Prefix]
            .into_iter()
            .find(|&command| map.keys(command).next().is_none());
        if let Some(command) = needed {
            let culprit = own.get(&command).or_else(|| {
                own.values().find(|keys| command.default_keys().any(|key| keys.get_ref().0.contains(&key)))
            });
            return Err(file.error_at(
                culprit.map(Spanned::span).unwrap_or_default(),
                format!("`{command}` must keep a key"),
            ));
        }
        Ok(map)
    }

    pub fn command(&self, scope: Scope, key: impl Into<Key>) -> Option<Command> {
        let key = key.into();
        let fallback = || (!scope.takes_text()).then(|| self.in_scope(Scope::Anywhere, key)).flatten();
        self.in_scope(scope, key).or_else(fallback)
    }

    fn in_scope(&self, scope: Scope, key: Key) -> Option<Command> {
        self.0.iter().find(|(command, bound)| *bound == key && command.scope() == scope).map(|bound| bound.0)
    }

    pub fn keys(&self, command: Command) -> impl Iterator<Item = Key> {
        self.0.iter().filter(move |(bound, _)| *bound == command).map(|bound| bound.1)
    }

    /// Hints then name another prefix than tmux's own, if there is one.
    pub fn make_way_for_tmux(&mut self) {
        let taken = "ctrl-b".parse().map(|key| (Command::Prefix, key));
        self.0.sort_by_key(|bound| Ok(*bound) == taken);
    }

    /// What to press for `command`; one without a key can still be typed on the `:` line.
    pub fn label(&self, command: Command) -> String {
        self.keys(command).next().map_or_else(|| format!(":{command}"), |key| key.to_string())
    }

    pub fn reference(&self) -> Vec<Section> {
        let row = |command| (command, self.keys(command).map(|key| key.to_string()).collect());
        let section = |scope: Scope| {
            let rows = Command::iter().filter(|command| command.scope() == scope).map(row).collect();
            Section { title: scope.get_documentation().expect("every scope has a title"), commands: rows }
        };
        Scope::iter().map(section).collect()
    }
}

#[cfg(test)]
mod tests {
    use crossterm::event::{KeyCode, KeyEvent};

    use super::*;
    use crate::config::tests::load;

    fn key(name: &str) -> Key {
        name.parse().unwrap()
    }

    #[test]
    fn no_default_key_is_hidden_by_another() {
        let keymap = load("").unwrap().keymap;
        for command in Command::iter() {
            let scopes = Scope::iter().filter(|&scope| match command.scope() {
                // These two have the keys of tmux and vi.
                Scope::Anywhere => !scope.takes_text() && !matches!(scope, Scope::Prefix | Scope::History),
                own => scope == own,
            });
            for scope in scopes {
                assert!(
                    command.default_keys().all(|key| keymap.command(scope, key) == Some(command)),
                    "{command}"
                );
            }
        }
    }

    #[test]
    fn a_rebound_key_leaves_its_old_command() {
        let keymap = load("[keys]\nstop = [\"q\", \"S\"]").unwrap().keymap;
        assert_eq!(keymap.command(Scope::List, key("q")), Some(Command::Stop));
        assert_eq!(keymap.command(Scope::List, KeyEvent::from(KeyCode::Char('S'))), Some(Command::Stop));
        assert_eq!(keymap.command(Scope::List, key("s")), None);
        assert_eq!(keymap.label(Command::Quit), "ctrl-c");
    }
}
