//! A `.env` file: a variable a line, with nothing expanded.

use serde_json::{Map, Value};

use super::{Edit, Mistake, Op};

fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let (name, value) = (name.trim(), value.trim());
    let quoted =
        ['"', '\''].into_iter().find_map(|quote| Some(value.strip_prefix(quote)?.split_once(quote)?.0));
    let bare = || value.split('#').next().unwrap_or_default().trim_end();
    (!name.starts_with('#')).then(|| (name, quoted.unwrap_or_else(bare)))
}

/// As agents do, this passes over a line that sets nothing.
pub fn parse(text: &str) -> Result<Value, Mistake> {
    Ok(Map::from_iter(text.lines().filter_map(assignment).map(|(name, value)| (name.into(), value.into())))
        .into())
}

pub fn line(name: &str, value: &Value) -> Option<String> {
    Some(format!("{name}='{}'\n", value.as_str()?))
}

pub fn edit(text: &str, edits: &[Edit]) -> Option<String> {
    let mut lines: Vec<_> = text.lines().map(|line| format!("{line}\n")).collect();
    for Edit { key, op, .. } in edits {
        let sets_it = |line: &String| assignment(line).is_some_and(|(name, _)| name == *key);
        match (op, lines.iter().rposition(sets_it)) {
            (Op::Set(value), Some(index)) => lines[index] = line(key, value)?,
            (Op::Set(value), None) => lines.push(line(key, value)?),
            (Op::Remove, _) => lines.retain(|line| !sets_it(line)),
            (Op::Push(_) | Op::RemoveItem(_), _) => return None,
        }
    }
    Some(lines.concat())
}
