//! `keys`: the cockpit's commands and their keys.

use anyhow::Result;
use serde_json::json;

use super::print::Printer;
use crate::{
    command::report,
    config::keys::{Keymap, Section},
};

/// As text, this is the Markdown of the key reference.
pub fn run(keymap: &Keymap, out: Printer) -> Result<()> {
    let (mut rows, mut sections) = (Vec::new(), Vec::new());
    for Section { title, commands } in keymap.reference() {
        let mut table = vec![
            ["| Keys", "| Command", "| Does", "|"].map(String::from),
            ["| ---", "| ---", "| ---", "|"].map(String::from),
        ];
        for (command, keys) in commands {
            let quoted: Vec<_> = keys.iter().map(|key| format!("`{key}`")).collect();
            table.push(
                [quoted.join(" "), format!("`{command}`"), command.description().into(), String::new()]
                    .map(|cell| format!("| {cell}")),
            );
            rows.push(json!({"command": command.to_string(), "keys": keys, "where": title, "description": command.description()}));
        }
        sections.push(format!("## {title}\n\n{}", report::table(&table)));
    }
    out.print(&rows, || sections.join("\n\n"))
}
