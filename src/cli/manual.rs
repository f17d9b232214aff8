//! The man pages, made from the same grammar as `--help`.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use serde_json::json;

use super::print::Printer;

const DESCRIPTION: &str = "Pilothouse runs CLI coding agents, each in a sandbox, shows what they do, and asks you \
    about what deserves a look. Without a command, it opens the cockpit, where ? lists the keys. A daemon starts \
    on first use, so the agents carry on when the cockpit is closed.\n\n\
    `pilothouse demo` tries it without an account, and `pilothouse doctor` checks this machine.\n\n\
    The settings are in ~/.config/pilothouse and the data in ~/.local/share/pilothouse, or where the XDG variables \
    say. PILOTHOUSE_HOME puts both into one folder. `pilothouse config` prints a sample of the settings.";

pub fn run(grammar: clap::Command, folder: Option<&Path>, out: Printer) -> Result<()> {
    let grammar = grammar.long_about(DESCRIPTION).disable_help_subcommand(true);
    let Some(folder) = folder else {
        let mut page = Vec::new();
        clap_mangen::Man::new(grammar).render(&mut page)?;
        return Ok(io::stdout().write_all(&page)?);
    };
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(grammar, folder))
        .with_context(|| format!("writing to {}", folder.display()))?;
    let message = format!("The man pages are in {}", folder.display());
    out.print(&json!({"message": message}), || message.clone())
}
