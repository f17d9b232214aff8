//! TOML.

use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table};

use super::{Edit, Mistake, Op};

pub fn parse(text: &str) -> Result<Value, Mistake> {
    toml::from_str(text).map_err(|error| {
        let before = &text[..text.floor_char_boundary(error.span().unwrap_or_default().start)];
        (before.matches('\n').count() + 1, error.message().to_owned())
    })
}

pub fn edit(text: &str, edits: &[Edit]) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    for Edit { parents, key, op } in edits {
        let parent = parents.iter().try_fold(document.as_item_mut(), |item, key| item.get_mut(key))?;
        let is_inline = parent.is_inline_table();
        let table = parent.as_table_like_mut()?;
        match (op, table.get_mut(key)) {
            (Op::Set(value), Some(Item::Value(known))) => {
                let comments = known.decor().clone();
                *known = inline(value)?;
                *known.decor_mut() = comments;
            }
            (Op::Set(value), _) if is_inline => drop(table.insert(key, inline(value)?.into())),
            (Op::Set(value), _) => drop(table.insert(key, item(value)?)),
            (Op::Remove, _) => drop(table.remove(key)),
            (Op::Push(value), Some(Item::ArrayOfTables(tables))) => {
                tables.push(item(value)?.into_table().ok()?)
            }
            (Op::Push(value), known) => known?.as_array_mut()?.push(inline(value)?),
            (Op::RemoveItem(index), Some(Item::ArrayOfTables(tables))) => drop(tables.remove(*index)),
            (Op::RemoveItem(index), known) => drop(known?.as_array_mut()?.remove(*index)),
        }
    }
    Some(document.to_string())
}

fn inline(value: &Value) -> Option<toml_edit::Value> {
    toml::Value::try_from(value).ok()?.to_string().parse().ok()
}

fn item(value: &Value) -> Option<Item> {
    let Value::Object(fields) = value else { return inline(value).map(Item::Value) };
    let mut table: Table =
        fields.iter().map(|(key, value)| Some((key, item(value)?))).collect::<Option<_>>()?;
    table.set_implicit(!fields.is_empty());
    Some(Item::Table(table))
}
