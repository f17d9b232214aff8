//! Shows the one credential that the agent's provider uses and the certificates that it trusts, and names a
//! login that cannot be had inside.

use std::path::{Path, PathBuf};

use super::{Planner, SandboxRequest, aws};
use crate::{
    config::agent_home::Keyring,
    model::{Environment, Visibility},
    profile::parse_settings,
};

const WHY: &str = "the provider's credential";

pub fn show(planner: &mut Planner) {
    let SandboxRequest { config, entry, profile, trusted, .. } = planner.request;
    let all = profile.effective(trusted);
    // An agent can write a named profile's settings during a launch, so those show nothing by naming it.
    let vouched = if entry.is_implicit() { all.clone() } else { profile.given() };
    for name in &config.containment.certificates {
        if let Some(path) = path_in(planner, &all, &format!("${name}")).filter(|path| path.exists()) {
            let is_shown = match path.is_dir() {
                true => vouched.get(name).is_some() && planner.show(&path, "certificates"),
                false => planner.show_certificates(&path),
            };
            if !is_shown && planner.visibility(&path) == Visibility::Hidden {
                planner.warn_of_missing(&format!("{name} names {}", planner.short(&path)));
            }
        }
    }
    let Some(layout) = &profile.spec.home else { return };
    for name in layout.credential_variables.iter().filter(|name| all.get(name).is_some()) {
        match path_in(planner, &vouched, &format!("${name}")).filter(|path| path.is_file()) {
            Some(path) => reveal(planner, &path),
            None => planner.warn_of_missing(&format!("{name} names a file")),
        }
    }
    match (profile.provider(&vouched), profile.provider(&all)) {
        (Some(provider), _) => {
            let mut files = provider.files.iter().filter_map(|file| path_in(planner, &vouched, file));
            if let Some(file) = files.find(|file| file.is_file()) { reveal(planner, &file); }
if provider.aws_profile { aws::show(planner, &vouched); }
        }
        (None, Some(provider)) if provider.aws_profile || !provider.files.is_empty() => planner.warn(format!(
            "The sandbox has no credential for the provider, since only the agent's own settings set {}. Add it to \
             `env` with `pilothouse profile edit {}`.",
            provider.when.join(" and "),
            entry.name
        )),
        _ => {}
    }
    for keyring in layout.keyring.iter().filter(|keyring| is_used(planner, keyring, &all)).collect::<Vec<_>>()
    {
        planner.warn(format!(
            "{} keeps a login in your keyring, which the sandbox cannot reach. {}.",
            profile.spec.title, keyring.remedy
        ));
    }
}

/// `written` may start with one of `variables`.
pub fn path_in(planner: &Planner, variables: &Environment, written: &str) -> Option<PathBuf> {
    let Some(rest) = written.strip_prefix('$') else { return planner.path(written) };
    let (name, below) = rest.split_once('/').unwrap_or((rest, ""));
    Some(planner.path(variables.get(name)?)?.join(below).components().collect())
}

/// A path in the workspace is left alone: the agent decides where that leads.
fn reveal(planner: &mut Planner, path: &Path) {
    if !path.starts_with(&planner.request.place.workspace) {
        planner.reveal(path, WHY);
        planner.found.credentials.extend([path.to_owned(), super::real(path)]);
    }
}

fn is_used(planner: &Planner, keyring: &Keyring, variables: &Environment) -> bool {
    let profile = planner.request.profile;
    let has = |name: &String| match name.strip_prefix('$') {
        Some(variable) => variables.get(variable).is_some(),
        None => profile.own_file(name).is_some_and(|file| file.exists()),
    };
    let settings = profile.own_file(&keyring.file).and_then(|file| parse_settings(&file)).unwrap_or_default();
    let value = keyring.key.iter().fold(&settings, |value, key| &value[key]);
    keyring.equals.iter().any(|equal| value == equal) && !keyring.unless.iter().any(has)
}
