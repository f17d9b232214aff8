//! Gives a sandbox one profile of the user's AWS files, with those that it takes its role from.

use std::path::Path;

use serde_json::Value;

use super::{Planner, credentials::path_in, planner::read};
use crate::{
    config::list_folder,
    model::{Environment, Visibility},
};

const WHY: &str = "only the provider's profile";

/// The sections of a file, each by its name and with its whole text.
fn sections(text: &str) -> Vec<(String, String)> {
    let mut all: Vec<(String, String)> = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines() {
        if let Some((name, _)) = line.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            all.push((
                Vec::from_iter(name.split_whitespace()).join(" ").replace(['"', '\''], ""),
                String::new(),
            ));
        }
        // A comment may hold an old key.
        if let Some((_, text)) = all.last_mut().filter(|_| !line.trim_start().starts_with(['#', ';'])) {
            text.extend([line, "\n"]);
        }
    }
    all
}

fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once('='));
    pairs.find(|(name, _)| name.trim() == key).and_then(|(_, value)| value.split_whitespace().next())
}

/// The settings and the keys that `profile` needs.
fn select(config: &str, credentials: &str, profile: &str) -> [String; 2] {
    let (config, credentials) = (sections(config), sections(credentials));
    let (mut kept, mut seen, mut next) =
        ([String::new(), String::new()], Vec::new(), Some(profile.to_owned()));
    let text_of = |all: &[(String, String)], names: &[&str]| -> String {
        all.iter().filter(|(name, _)| names.contains(&&**name)).map(|(_, text)| &**text).collect()
    };
    while let Some(profile) = next.take().filter(|profile| !seen.contains(profile)) {
        let plain = if profile == "default" { "default" } else { "" };
        let found =
            [text_of(&config, &[&format!("profile {profile}"), plain]), text_of(&credentials, &[&profile])];
        let both = found.concat();
        let session =
            value(&both, "sso_session").map(|name| text_of(&config, &[&format!("sso-session {name}")]));
        kept[0].extend([&*found[0], session.as_deref().unwrap_or_default()]);
        kept[1].push_str(&found[1]);
        next = value(&both, "source_profile").map(str::to_owned);
        seen.push(profile);
    }
    kept
}

pub fn show(planner: &mut Planner, variables: &Environment) {
    let places =
        [["$AWS_CONFIG_FILE", "~/.aws/config"], ["$AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"]];
    let files = places
        .map(|places| places.iter().find_map(|place| path_in(planner, variables, place)).unwrap_or_default());
    let name = variables.get("AWS_PROFILE").unwrap_or("default");
    let kept = select(&read(&files[0]), &read(&files[1]), name);
    let all = kept.concat();
    for (file, text) in files.iter().zip(kept) {
        if !text.is_empty() && planner.visibility(file) == Visibility::Hidden {
            planner.generate(file, text, WHY);
        }
    }
    if let Some(address) = value(&all, "sso_start_url") {
        let cached = list_folder(&planner.home.join(".aws/sso/cache"));
        let is_its = |file: &Path| {
            serde_json::from_str::<Value>(&read(file)).is_ok_and(|token| token["startUrl"] == address)
        };
        cached.filter(|file| is_its(file)).for_each(|file| planner.reveal(&file, WHY));
    }
    if let Some(file) = value(&all, "web_identity_token_file").and_then(|file| planner.path(file)) {
        planner.reveal(&file, WHY);
    }
    let remedy = format!(
        "run `eval \"$(aws configure export-credentials --profile {name} --format env)\"; unset AWS_PROFILE` first"
    );
    if all.is_empty() && variables.get("AWS_PROFILE").is_some() {
        planner.warn(format!("AWS_PROFILE names {name}, which is in neither of your AWS files."));
    } else if let Some(program) = value(&all, "credential_process") {
        planner.warn(format!("The AWS profile {name} gets its keys from {program}, whose own login the sandbox hides. If it fails, {remedy}."));
    } else if value(&all, "login_session").is_some() {
        planner.warn(format!(
            "The AWS profile {name} uses `aws login`, whose cache the sandbox hides. To use it, {remedy}."
        ));
    }
}

#[test]
fn only_the_profile_and_those_that_it_takes_its_role_from_are_kept() {
    let config = "\u{feff}[default]\r\nregion=a\r\n[profile  ai] # mine\r\nsource_profile = base\r\n[profile base]\r\nsso_session=s\r\nsource_profile=ai\r\n[sso-session s]\r\nurl=u\r\n[profile prod]\r\nregion=b\r\n";
    let credentials = "[prod]\nkey=PROD\n[base]\n# key=OLD\nkey=BASE\n[default]\nkey=DEFAULT";
    let [settings, keys] = select(config, credentials, "ai");
    assert_eq!(keys, "[base]\nkey=BASE\n");
    assert!(settings.contains("url=u") && !settings.contains("region"), "{settings}");
    assert_eq!(select(config, credentials, "default"), ["[default]\nregion=a\n", "[default]\nkey=DEFAULT\n"]);
}
