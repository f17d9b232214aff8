//! The questions that make, rename, copy, export, import and remove a profile.

use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::ProfilesScreen;
use crate::{
    cockpit::{
        context::{Context, calls},
        overlays::{Outcome, Prompt, confirm, tell},
        widgets::Field,
    },
    config::{check_profile_name, keys::Command},
    model::Offer,
    protocol::{
        Application, CompletionKind, ProfileChange, ProfileList, ProfileOp, ProfileSummary, ResourceKind,
        ResourceRow,
    },
};

/// Sends what `make` makes of the prompt's text. A profile that this gives a name is selected once it is listed.
fn ask(
    cx: &mut Context,
    cwd: &Path,
    prompt: Prompt,
    make: impl Fn(&Context, String) -> ProfileChange + 'static,
) {
    let cwd = cwd.to_owned();
    prompt.request(cx, move |cx, word| {
        let change = make(cx, word.to_owned());
        if let ProfileChange::Create { profile: new, .. }
        | ProfileChange::Rename { to: new, .. }
        | ProfileChange::Copy { to: new, .. } = change.clone()
        {
            cx.update(|profiles: &mut ProfilesScreen, _| profiles.arriving = Some(new));
        }
        Ok(calls::profile(cx, &cwd, ProfileOp::Change(change)))
    });
}

/// Says whether `command` is one of these.
pub fn perform(cx: &mut Context, command: Command, one: &ProfileSummary, cwd: &Path) -> bool {
    let profile = one.name.clone();
    let paths = Field::completing(CompletionKind::Path, &cx.host().login.cwd);
    let path = |cx: &Context, word: String| calls::surroundings(cx).path(word.as_ref());
    match command {
        Command::RenameProfile | Command::RemoveProfile if one.implicit => {
            cx.complain(format!("{profile} stands for your own login and settings, and stays."))
        }
        Command::RenameProfile => {
            let prompt = Prompt::new("Rename", "", Field::one_line(&profile));
            ask(cx, cwd, prompt, move |_, to| ProfileChange::Rename { profile: profile.clone(), to });
        }
        Command::CopyProfile => {
            let intro = "The name of the copy, which gets the settings but no login or history.";
            let prompt = Prompt::new(format!("Copy {profile}"), intro, Field::one_line(""));
            ask(cx, cwd, prompt, move |_, to| ProfileChange::Copy { profile: profile.clone(), to });
        }
        Command::ExportProfile => {
            let intro = format!(
                "The archive, without login or keys. With them: `:profile export {profile} --credentials`"
            );
            let prompt = Prompt::new(
                format!("Export {profile}"),
                intro,
                paths.holding(&format!("~/{profile}.tar.gz")),
            );
            ask(cx, cwd, prompt, move |cx, to| ProfileChange::Export {
                profile: profile.clone(),
                to: path(cx, to),
                credentials: false,
            });
        }
        Command::ImportProfile => {
            let prompt = Prompt::new("Import a profile", "The archive.", paths);
            ask(cx, cwd, prompt, move |cx, from| ProfileChange::Import { from: path(cx, from), name: None });
        }
        Command::RemoveProfile => {
            let title = format!("Remove {profile}?");
            let text = "Its login, its history, its settings and its rules go with it. `:profile restore` brings them back until the next `clean`.";
            let request = calls::profile(cx, cwd, ProfileOp::Change(ProfileChange::Remove(profile)));
            confirm::request(cx, title, text, ["remove", "keep"], request);
        }
        _ => return false,
    }
    true
}

/// A new profile takes three steps: its name, its agent and its preset.
pub fn ask_for_name(cx: &mut Context, list: ProfileList, cwd: PathBuf) {
    Prompt::new("New profile", "Its name, of letters, digits, - and _.", Field::one_line("")).ask(
        cx,
        move |cx, name| {
            check_profile_name(name)?;
            ensure!(list.profiles.iter().all(|one| one.name != name), "There is already a profile {name}.");
            ask_for_agent(cx, list.clone(), cwd.clone(), name.to_owned());
            Ok(Outcome::Close)
        },
    );
}

fn ask_for_agent(
    cx: &mut Context,
    ProfileList { mut profiles, presets }: ProfileList,
    cwd: PathBuf,
    profile: String,
) {
    profiles.retain(|one| one.implicit);
    let agents = Field::choices(
        profiles.iter().map(|one| Offer::new(&one.name, one.problem.as_deref().unwrap_or_default())),
    );
    Prompt::new(format!("The agent of {profile}"), "", agents).ask(cx, move |cx, agent| {
        ensure!(
            profiles.iter().any(|one| one.name == agent),
            "There is no agent {agent:?}; pick with the arrows."
        );
        let prompt = Prompt::new(format!("The preset of {profile}"), "", Field::choices(presets.clone()));
        let (profile, agent) = (profile.clone(), agent.to_owned());
        ask(cx, &cwd, prompt, move |_, preset| ProfileChange::Create {
            profile: profile.clone(),
            agent: agent.clone(),
            preset: Some(preset),
            set: Vec::new(),
        });
        Ok(Outcome::Close)
    });
}

/// Applies a resource, or takes it out.
pub fn toggle(cx: &mut Context, one: &ProfileSummary, kind: ResourceKind, row: &ResourceRow, cwd: &Path) {
    let application = Application { profile: one.name.clone(), kind, resource: row.name.clone() };
    let (does, change) = match row.applied {
        true => ("take it out", ProfileChange::Unapply(application)),
        false => ("apply it", ProfileChange::Apply(application)),
    };
    let request = calls::profile(cx, cwd, ProfileOp::Change(change));
    if !one.implicit {
        return tell(cx, request);
    }
    let text = format!(
        "The profile {} is your own set-up, so the {kind} {} changes the agent outside Pilothouse too.",
        one.name, row.name
    );
    confirm::request(cx, "Change your own settings?", text, [does, "leave them"], request);
}
