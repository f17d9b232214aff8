//! YAML. A new value is written in flow style, which is right at any indentation.

use serde_json::Value;
use yaml_edit::{Document, YamlFile, YamlNode};

use super::{Edit, Mistake, Op};

pub fn parse(text: &str) -> Result<Value, Mistake> {
    serde_saphyr::from_str(text).map_err(|error| {
        let line = error.location().map_or(1, |at| at.line() as usize);
        (line, error.without_snippet().to_string())
    })
}

pub fn edit(text: &str, edits: &[Edit]) -> Option<String> {
    edits.iter().try_fold(text.to_owned(), |text, Edit { parents, key, op }| {
        let file: YamlFile = text.parse().ok()?;
        let Some(root) = file.document().and_then(|document| document.as_mapping()) else {
            let Op::Set(value) = op else { return None };
            let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
            return Some(text + gap + &serde_saphyr::to_string(&serde_json::json!({*key: value})).ok()?);
        };
        let mapping = parents.iter().try_fold(root, |mapping, key| mapping.get_mapping(*key))?;
        match op {
            Op::Set(value) => mapping.set(*key, flow(value)?),
            Op::Remove => drop(mapping.remove(*key)?),
            Op::Push(item) => mapping.get_sequence(*key)?.push(flow(item)?),
            Op::RemoveItem(index) => drop(mapping.get_sequence(*key)?.remove(*index)?),
        }
        Some(file.to_string())
    })
}

fn flow(value: &Value) -> Option<YamlNode> {
    let spaced =
        serde_json::to_string_pretty(value).ok()?.lines().map(str::trim_start).collect::<Vec<_>>().join(" ");
    format!("value: {spaced}").parse::<Document>().ok()?.get("value")
}
