//! JSON, with the comments and trailing commas of JSONC.

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstRootNode},
};
use serde_json::Value;

use super::{Edit, Mistake, Op};

const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub fn parse(text: &str) -> Result<Value, Mistake> {
    jsonc_parser::parse_to_serde_value(text, &JSONC)
        .map_err(|error| (error.line_display(), error.kind().to_string()))
}

pub fn edit(text: &str, edits: &[Edit]) -> Option<String> {
    let root = CstRootNode::parse(text, &JSONC).ok()?;
    for Edit { parents, key, op } in edits {
        let object = parents
            .iter()
            .try_fold(root.object_value_or_create()?, |object, key| object.object_value(key))?;
        match (op, object.get(key)) {
            (Op::Set(value), Some(known)) => known.set_value(input(value)),
            (Op::Set(value), None) => drop(object.append(key, input(value))),
            (Op::Remove, known) => known?.remove(),
            (Op::Push(item), known) => drop(known?.array_value()?.append(input(item))),
            (Op::RemoveItem(index), known) => {
                known?.array_value()?.elements().into_iter().nth(*index)?.remove()
            }
        }
    }
    Some(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(truth) => CstInputValue::Bool(*truth),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
