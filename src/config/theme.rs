//! Themes: a style for each role, written like `"bold #e0af68 on black"`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;
use strum::EnumCount;

use super::{Paths, assets::Folder};

/// Follows the terminal's own palette, and fills in the roles that another theme leaves out.
pub const DEFAULT: &str = "terminal";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, EnumCount)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Text,
    Muted,
    Accent,
    Border,
    BorderFocused,
    Selection,
    Active,
    Key,
    Prompt,
    Heading,
    Code,
    Link,
    Success,
    Attention,
    Error,
    Added,
    Removed,
    AddedLine,
    RemovedLine,
    AddedWord,
    RemovedWord,
    Keyword,
    String,
    Comment,
    Constant,
    Type,
    Function,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Written(Style);

impl TryFrom<String> for Written {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let colour = |word: &str| {
            word.parse::<Color>().map_err(|_| {
                format!("{word:?} is no colour (a name, 0 to 255, or #rrggbb) and none of bold, dim, italic, underlined, reversed")
            })
        };
        let mut style = Style::new();
        let mut words = text.split_whitespace();
        while let Some(word) = words.next() {
            style = match Modifier::from_name(&word.to_uppercase()) {
                Some(modifier) => style.add_modifier(modifier),
                None if word == "on" => style.bg(colour(words.next().unwrap_or_default())?),
                None => style.fg(colour(word)?),
            };
        }
        Ok(Self(style))
    }
}

#[derive(Clone, Debug)]
pub struct Theme([Style; Role::COUNT]);

impl std::ops::Index<Role> for Theme {
    type Output = Style;

    fn index(&self, role: Role) -> &Style {
        &self.0[role as usize]
    }
}

impl Theme {
    pub fn colours(&self) -> impl Iterator<Item = Color> {
        self.0
            .iter()
            .flat_map(|style| [style.fg, style.bg])
            .flatten()
            .filter(|colour| *colour != Color::Reset)
    }

    pub fn load(paths: &Paths, name: &str) -> Result<Self> {
        check_exists(paths, name)?;
        let mut styles = [Style::new(); Role::COUNT];
        for file in Folder::Themes.layers(paths, DEFAULT)?.iter().chain(&Folder::Themes.layers(paths, name)?)
        {
            for (role, Written(style)) in file.parse::<BTreeMap<Role, Written>>()? {
                styles[role as usize] = style;
            }
        }
        Ok(Self(styles))
    }
}

pub fn names(paths: &Paths) -> BTreeSet<String> {
    Folder::Themes.names(paths)
}

/// Makes it the theme of `config.toml`.
pub fn save(paths: &Paths, name: &str) -> Result<()> {
    super::toml_file::change(paths, &paths.config_file(), |document| {
        let mut value = toml_edit::Value::from(name);
        if let Some(old) = document.get("theme").and_then(toml_edit::Item::as_value) {
            *value.decor_mut() = old.decor().clone();
        }
        document["theme"] = value.into();
        Ok(())
    })
}

pub(super) fn check_exists(paths: &Paths, name: &str) -> Result<()> {
    let names = names(paths);
    ensure!(
        names.contains(name),
        "there is no theme {name:?}; choose one of {}",
        Vec::from_iter(names).join(", ")
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_theme_styles_every_role() {
        let paths = Paths::under(tempfile::tempdir().unwrap().path());
        assert_eq!(Vec::from_iter(names(&paths)), ["dark", "high-contrast", "light", "terminal"]);
        for name in names(&paths) {
            let roles: BTreeMap<Role, Written> =
                Folder::Themes.layers(&paths, &name).unwrap()[0].parse().unwrap();
            assert_eq!(roles.len(), Role::COUNT, "{name}");
        }
    }

    #[test]
    fn the_users_file_changes_only_the_roles_it_names() {
        let home = tempfile::tempdir().unwrap();
        let (paths, file) = (Paths::under(home.path()), home.path().join("themes/dark.toml"));
        let before = Theme::load(&paths, "dark").unwrap();
        std::fs::create_dir(home.path().join("themes")).unwrap();

        std::fs::write(&file, "accent = \"bold red on 17\"").unwrap();
        let after = Theme::load(&paths, "dark").unwrap();
        assert_eq!(after[Role::Accent], Style::new().bold().fg(Color::Red).bg(Color::Indexed(17)));
        assert_eq!(after[Role::Text], before[Role::Text]);

        std::fs::write(&file, "\naccent = \"reddish\"").unwrap();
        let error = Theme::load(&paths, "dark").unwrap_err().to_string();
        assert!(error.contains("dark.toml:2: accent: \"reddish\" is no colour"), "{error}");
    }
}
