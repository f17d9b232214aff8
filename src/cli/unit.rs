//! The systemd user unit, under which the daemon belongs to no login.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use serde_json::json;

use super::print::Printer;
use crate::{
    config::{Paths, assets, own_file, replace_file, web::PROXY_VARIABLES},
    model::Environment,
};

const NAME: &str = "pilothouse.service";
/// The variables by which the daemon finds its files and the agents.
const VARIABLES: [&str; 4] = ["PATH", "PILOTHOUSE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];
const NEXT_STEPS: &str = "Once no agent is at work, run:
  pilothouse daemon stop
  systemctl --user daemon-reload
  systemctl --user enable --now pilothouse
  loginctl enable-linger";

pub fn run(installs: bool, paths: &Paths, out: Printer) -> Result<()> {
    let unit = fill(&assets::template(paths, NAME)?, &own_file()?, &paths.variables());
    let path = etcetera::base_strategy::Xdg::new()
        .context("finding the home folder")?
        .config_dir()
        .join("systemd/user")
        .join(NAME);
    if installs {
        ensure!(
            !path.exists() || std::fs::read_to_string(&path).is_ok_and(|old| old == unit),
            "{} is there already, and differs; remove it first",
            path.display()
        );
        replace_file(&path, unit.as_bytes())?;
    }
    out.print(&json!({"path": path, "unit": unit, "installed": installs}), || match installs {
        true => format!("Wrote {}. {NEXT_STEPS}", path.display()),
        false => unit.trim_end().to_owned(),
    })
}

fn fill(template: &str, program: &Path, shell: &Environment) -> String {
    let quoted = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%")
        )
    };
    let proxies = PROXY_VARIABLES.into_iter().flat_map(|name| [name.to_owned(), name.to_lowercase()]);
    let names = VARIABLES.into_iter().map(str::to_owned).chain(proxies);
    let variables = names.filter_map(|name| Some(quoted(&format!("{name}={}", shell.get(&name)?))));
    template
        .trim_end()
        .replace("{program}", &quoted(&program.to_string_lossy()))
        .replace("{variables}", &Vec::from_iter(variables).join(" "))
        + "\n"
}
