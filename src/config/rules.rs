//! `rules.toml`, which both the operator and Pilothouse write. A change keeps all comments.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use toml::Spanned;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike};

use super::{
    Paths, assets, expand_home,
    toml_file::{self, TomlFile},
};
use crate::model::{Effect, Pattern, Rule, Scope};

type Lists = BTreeMap<Effect, Vec<Pattern>>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Written {
    global: Lists,
    profile: BTreeMap<String, Lists>,
    project: BTreeMap<Spanned<String>, Lists>,
}

/// The file as it was at one moment.
#[derive(Default)]
pub struct RuleFile {
    file: TomlFile,
    pub rules: Vec<Rule>,
}

impl RuleFile {
    pub fn load(paths: &Paths) -> Result<Self> {
        Self::parse(TomlFile::read(&paths.rules_file())?.unwrap_or_default())
    }

    /// None if the text is still the same.
    pub fn reload(&self, paths: &Paths) -> Result<Option<Self>> {
        let file = TomlFile::read(&paths.rules_file())?.unwrap_or_default();
        (file.text() != self.file.text()).then(|| Self::parse(file)).transpose()
    }

    fn parse(file: TomlFile) -> Result<Self> {
        let written: Written = file.parse()?;
        let mut scopes = vec![(Scope::Global, written.global)];
        scopes.extend(written.profile.into_iter().map(|(name, lists)| (Scope::Profile(name), lists)));
        for (folder, lists) in written.project {
            let scope = project(folder.get_ref()).map_err(|error| file.error_at(folder.span(), error))?;
            scopes.push((scope, lists));
        }
        let mut rules = Vec::new();
        for (scope, lists) in scopes {
            for (effect, patterns) in lists {
                rules.extend(patterns.into_iter().map(|pattern| Rule {
                    effect,
                    pattern,
                    scope: scope.clone(),
                }));
            }
        }
        Ok(Self { file, rules })
    }

    /// A file with a mistake in it is left as it is.
    pub fn change(paths: &Paths, add: &[Rule], remove: &[Rule]) -> Result<Self> {
        let mut before = Self::load(paths)?;
        let text = match before.file.text() {
            "" => assets::template(paths, "rules.toml")? + "\n",
            text => text.to_owned(),
        };
        let mut document: DocumentMut = text.parse()?;
        if document.is_empty() {
            // Comments with no table after them would stay at the end.
            let comments = document.trailing().clone();
            document.set_trailing("");
            document.decor_mut().set_prefix(comments);
        }
        for rule in remove {
            take_out(&mut document, rule);
        }
        for rule in add {
            if !before.rules.contains(rule) {
                put_in(&mut document, rule)?;
                before.rules.push(rule.clone());
            }
        }
        toml_file::write(&paths.rules_file(), &document, &text)?;
        Self::load(paths)
    }
}

fn project(folder: &str) -> Result<Scope> {
    let path = expand_home(Path::new(folder), std::env::home_dir().as_deref());
    ensure!(path.is_absolute(), "a project is named by its whole path, or one that starts with ~");
    Ok(Scope::Project(path.canonicalize().unwrap_or(path)))
}

/// The keys of every table that holds rules for `scope`; a folder can be spelled in several ways.
fn tables(document: &DocumentMut, scope: &Scope) -> Vec<Vec<String>> {
    match scope {
        Scope::Session(_) => Vec::new(),
        Scope::Global => vec![vec!["global".into()]],
        Scope::Profile(name) => vec![vec!["profile".into(), name.clone()]],
        Scope::Project(workspace) => {
            let written =
                document.get("project").and_then(Item::as_table_like).into_iter().flat_map(|all| all.iter());
            written
                .map(|(folder, _)| folder.to_owned())
                .filter(|folder| project(folder).is_ok_and(|named| named == *scope))
                .chain([workspace.display().to_string()])
                .map(|folder| vec!["project".into(), folder])
                .collect()
        }
    }
}

fn put_in(document: &mut DocumentMut, rule: &Rule) -> Result<()> {
    let Some(keys) = tables(document, &rule.scope).into_iter().next() else {
        bail!("a session's rules are kept with the session")
    };
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in &keys {
        let mut new = Table::new();
        new.set_implicit(true);
        new.decor_mut().set_prefix("\n");
        table = table.entry(key).or_insert(Item::Table(new)).as_table_like_mut().context("it is no table")?;
    }
    let list = table.entry(&rule.effect.to_string()).or_insert(toml_edit::value(Array::new()));
    let list = list.as_array_mut().context("it is no list")?;
    // A comment after the last rule is held as the end of the list, and must stay with that rule.
    let mut end = String::new();
    if let Some(last) = list.iter_mut().last() {
        end += last.decor().suffix().and_then(|text| text.as_str()).unwrap_or_default();
        last.decor_mut().set_suffix("");
    }
    end += list.trailing().as_str().unwrap_or_default();
    let pattern = toml_edit::Value::from(rule.pattern.to_string());
    list.push_formatted(pattern.decorated(format!("{}\n  ", end.trim_end()), ""));
    list.set_trailing_comma(true);
    list.set_trailing("\n");
    Ok(())
}

fn take_out(document: &mut DocumentMut, rule: &Rule) {
    for mut keys in tables(document, &rule.scope) {
        keys.push(rule.effect.to_string());
        let list =
            keys.iter().try_fold(document.as_item_mut(), |item, key| item.as_table_like_mut()?.get_mut(key));
        let Some(list) = list.and_then(Item::as_array_mut) else { continue };
        let is_it = |value: &toml_edit::Value| {
            value.as_str().and_then(|text| text.parse().ok()).as_ref() == Some(&rule.pattern)
        };
        while let Some(index) = { list.iter().position(is_it) } {
            // What stands before a rule holds the comment of the line above.
            let removed = list.remove(index);
            let before =
                removed.decor().prefix().and_then(|text| text.as_str()).unwrap_or_default().trim_end();
            let kept = |after: Option<&str>| {
                format!("{before}\n{}", after.unwrap_or_default().trim_start_matches(['\r', '\n']))
            };
            match list.get_mut(index).map(toml_edit::Value::decor_mut) {
                _ if before.is_empty() => {}
                Some(next) => next.set_prefix(kept(next.prefix().and_then(|text| text.as_str()))),
                None => list.set_trailing(kept(list.trailing().as_str())),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(effect: Effect, pattern: &str, scope: Scope) -> Rule {
        Rule { effect, pattern: pattern.parse().unwrap(), scope }
    }

    fn changed(text: &str, add: &[Rule], remove: &[Rule]) -> (Result<RuleFile>, String) {
        let home = tempfile::tempdir().unwrap();
        let paths = Paths::under(home.path());
        std::fs::write(paths.rules_file(), text).unwrap();
        (RuleFile::change(&paths, add, remove), std::fs::read_to_string(paths.rules_file()).unwrap())
    }

    #[test]
    fn a_change_keeps_comments_and_line_endings() {
        let text =
            "# mine\n[global]\nallow = [\n  \"make *\", # often\n  \"just   *\",\n  \"ls\" # last\n]\n";
        let (add, remove) =
            (rule(Effect::Allow, "tox *", Scope::Global), rule(Effect::Allow, "just *", Scope::Global));
        let expected =
            "# mine\n[global]\nallow = [\n  \"make *\", # often\n  \"ls\", # last\n  \"tox *\",\n]\n";
        for ending in ["\n", "\r\n"] {
            let (_, after) = changed(
                &text.replace('\n', ending),
                &[add.clone(), add.clone()],
                std::slice::from_ref(&remove),
            );
            assert_eq!(after, expected.replace('\n', ending));
        }
    }

    #[test]
    fn every_scope_is_read_as_it_was_written() {
        let rules = [Scope::Global, Scope::Profile("a.b".into()), Scope::Project("/srv/my \"shop\"".into())]
            .map(|scope| rule(Effect::Deny, "git push", scope));
        for start in ["", "\u{feff}project = {}\n", "global.ask = []"] {
            let (file, text) = changed(start, &rules, &[]);
            assert_eq!(file.unwrap().rules, rules, "{text}");
            assert_eq!(changed(&text, &[], &rules).0.unwrap().rules, []);
        }
        assert!(changed("", &rules, &[]).1.starts_with("# "));
    }

    #[test]
    fn a_file_with_a_mistake_is_named_and_left_alone() {
        for (text, cause) in [
            ("[global]\nallow = [\"ls | wc\"]", "rules.toml:2: global.allow: a rule matches one command"),
            ("[global]\npermit = []", "rules.toml:2: global.permit: unknown variant"),
            (
                "[project.shop]\nallow = []",
                "rules.toml:1: project.shop: a project is named by its whole path",
            ),
        ] {
            let (file, after) = changed(text, &[rule(Effect::Allow, "ls", Scope::Global)], &[]);
            let error = format!("{:#}", file.err().unwrap());
            assert!(error.contains(cause) && after == text, "{error}");
        }
    }
}
