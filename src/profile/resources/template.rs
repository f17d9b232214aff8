//! Fills the `{marks}` of an agent's file. What is filled in is never looked at for marks again.

use serde_json::Value;

/// None if a mark has no value. Marks can lie within marks.
pub fn text(template: &str, look_up: &impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut open = vec![String::new()];
    for c in template.chars() {
        match c {
            '{' => open.push(String::new()),
            '}' => {
                let mark = open.pop()?;
                let (name, default) = mark
                    .split_once('|')
                    .map_or((mark.as_str(), None), |(name, default)| (name, Some(default)));
                open.last_mut()?.push_str(&look_up(name).or(default.map(str::to_owned))?);
            }
            _ => open.last_mut()?.push(c),
        }
    }
    open.pop()
}

/// A mark that stands alone gives its field whatever its type, and within a list gives its items.
/// What has no value is left out.
pub fn value(template: &Value, fields: &Value) -> Option<Value> {
    let field = |name: &str| fields.get(name).filter(|field| !field.is_null());
    match template {
        Value::String(written) => {
            match written.strip_prefix('{').and_then(|rest| field(rest.strip_suffix('}')?)) {
                Some(whole) => Some(whole.clone()),
                None => text(written, &|name| Some(field(name)?.as_str()?.to_owned())).map(Value::String),
            }
        }
        Value::Array(items) => {
            let spliced = |item: &Value| match value(item, fields) {
                Some(Value::Array(inner)) if item.is_string() => inner,
                filled => Vec::from_iter(filled),
            };
            Some(items.iter().flat_map(spliced).collect())
        }
        Value::Object(entries) => Some(
            entries.iter().filter_map(|(key, inner)| Some((key.clone(), value(inner, fields)?))).collect(),
        ),
        plain => Some(plain.clone()),
    }
}

#[test]
fn fields_keep_their_types_and_stay_data() {
    use serde_json::json;
    let fields = json!({"command": "echo {args}", "args": ["a", "b"], "url": null});
    let template = json!({"run": ["{command}", "{args}"], "args": "{args}", "url": "{url}", "say": "<{command}>", "to": "{url|here}"});
    let filled =
        json!({"run": ["echo {args}", "a", "b"], "args": ["a", "b"], "say": "<echo {args}>", "to": "here"});
    assert_eq!(value(&template, &fields), Some(filled));
}
