//! The Profiles view: what its keys do, and what it needs fetched.

use anyhow::{Result, ensure};

use super::{App, Effect, View, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        guest::Guest,
        layer::{Confirm, Dialog, Intent, ProfileIntent, Scroll},
        profiles::{Page, Row},
    },
    config::{check_profile_name, keys::Command, shorten_home},
    model::{Offer, text},
    protocol::{
        Application, CompletionKind, Editable, Inquiry, PaneOf, Part, ProfileChange, ProfileLook, ProfileOp,
        ProfileRequest, ProfileSummary, Reply, Request, ResourceKind,
    },
    sandbox::OWN_BINARY,
};

impl App {
    fn about_profiles(&self, op: ProfileOp) -> Request {
        Request::Profile(ProfileRequest {
            op,
            cwd: self.profiles.cwd.clone(),
            environment: self.host.login.environment.clone(),
        })
    }

    fn changing(&self, change: ProfileChange) -> Request {
        self.about_profiles(ProfileOp::Change(change))
    }

    pub(super) fn fetch_profiles(&mut self) {
        if self.view != View::Profiles || self.awaits(|purpose| matches!(purpose, Purpose::Profiles(_))) {
            return;
        }
        let profiles = &mut self.profiles;
        let wanted = match std::mem::replace(&mut profiles.is_fresh, true) {
            false => Some(ProfileLook::List),
            true if std::mem::replace(&mut profiles.page_is_fresh, true) && profiles.page().is_some() => None,
            true => profiles.wanted(),
        };
        if let Some(look) = wanted {
            self.ask(self.about_profiles(ProfileOp::Look(look.clone())), Purpose::Profiles(look));
        }
    }

    pub(super) fn take_profiles(&mut self, asked: ProfileLook, result: Result<Reply, String>) {
        let page = match result {
            Ok(Reply::Profiles(list)) => return self.profiles.load(list),
            Err(error) if asked == ProfileLook::List => return self.profiles.list = Some(Err(error)),
            Ok(Reply::Profile(details)) => Page::Overview(details),
            Ok(Reply::Tab(tab)) => Page::Tab(tab),
            Ok(_) => Page::Refused(String::new()),
            Err(error) => Page::Refused(error),
        };
        if self.profiles.page.as_ref().is_none_or(|(before, _)| *before != asked) {
            self.surface.page = Scroll::default();
        }
        self.profiles.page = Some((asked, page));
    }

    pub(super) fn move_in_profiles(&mut self, by: isize) {
        let profiles = &mut self.profiles;
        match profiles.is_inside {
            false => profiles.select(profiles.place().saturating_add_signed(by)),
            true if profiles.rows().is_empty() => self.surface.page.by(by),
            true => profiles.select_row(profiles.row_place().saturating_add_signed(by)),
        }
    }

    fn ask_for(&mut self, title: &str, intro: &str, field: Field, intent: ProfileIntent) {
        self.layers.push(Dialog::layer(title, intro, field, Intent::Profile(intent)));
    }

    pub(super) fn on_profile(&mut self, command: Command) {
        let Some(one) = self.profiles.selected().cloned() else { return };
        let (profile, tab) = (one.name.clone(), self.profiles.tab().map(str::to_owned));
        let (line, cwd) = (|source| Field::new(Shape::OneLine, source), self.host.login.cwd.clone());
        let read = |part| ProfileOp::Look(ProfileLook::Read(part));
        let (resource, file) = match self.profiles.row() {
            Some(Row::Resource(row)) => (Some(row.clone()), None),
            Some(Row::File(file)) => (None, Some(file.to_owned())),
            None => (None, None),
        };
        match command {
            Command::NextTab => self.profiles.open_tab(self.profiles.tab_place().cast_signed() + 1),
            Command::PreviousTab => self.profiles.open_tab(self.profiles.tab_place().cast_signed() - 1),
            Command::Choose if !self.profiles.is_inside => self.profiles.is_inside = true,
            Command::Choose
                if let Some((row, kind)) =
                    resource.clone().zip(tab.as_ref().and_then(|tab| tab.parse().ok())) =>
            {
                self.toggle(&one, Application { profile, kind, resource: row.name }, row.applied)
            }
            Command::Choose | Command::EditProfile => {
                self.tell(self.about_profiles(read(Part::Profile { profile, tab, file })))
            }
            Command::Launch if self.host.is_remote() => {
                self.open_window(PaneOf::Profile(profile), Vec::new(), self.profiles.cwd.clone())
            }
            Command::Launch => {
                let words = [
                    OWN_BINARY.into(),
                    "launch".into(),
                    profile.into(),
                    "--cwd".into(),
                    self.profiles.cwd.clone().into(),
                ];
                self.effects.push(Effect::Yield(Guest::Command(words.into())));
            }
            Command::Library => self.tell(self.about_profiles(read(Part::Library))),
            Command::Add if let Some(tab) = tab.clone().filter(|_| self.profiles.is_inside) => {
                match tab.parse::<ResourceKind>() {
                    Ok(_) => self.on_profile(Command::Library),
                    Err(_) => self.ask_for(
                        "New file",
                        "Its name.",
                        line(Source::Nothing),
                        ProfileIntent::File { profile, tab },
                    ),
                }
            }
            Command::Add => self.ask_for(
                "New profile",
                "Its name, of letters, digits, - and _.",
                line(Source::Nothing),
                ProfileIntent::Name,
            ),
            Command::RenameProfile | Command::RemoveProfile if one.implicit => {
                self.complain(format!("{profile} stands for your own login and settings, and stays."))
            }
            Command::RenameProfile => self.ask_for(
                "Rename",
                "",
                line(Source::Nothing).holding(&one.name),
                ProfileIntent::Rename(profile),
            ),
            Command::CopyProfile => {
                let intro = "The name of the copy, which gets the settings but no login or history.";
                self.ask_for(
                    &format!("Copy {profile}"),
                    intro,
                    line(Source::Nothing),
                    ProfileIntent::Copy(profile),
                )
            }
            Command::ExportProfile => {
                let intro = format!(
                    "The archive, without login or keys. With them: `:profile export {profile} --credentials`"
                );
                let field =
                    line(Source::Whole(CompletionKind::Path, cwd)).holding(&format!("~/{profile}.tar.gz"));
                self.ask_for(&format!("Export {profile}"), &intro, field, ProfileIntent::Export(profile))
            }
            Command::ImportProfile => self.ask_for(
                "Import a profile",
                "The archive.",
                line(Source::Whole(CompletionKind::Path, cwd)),
                ProfileIntent::Import,
            ),
            Command::RemoveProfile => self.layers.push(Confirm::layer(
                format!("Remove {profile}?"),
                "This deletes its login, its history, its settings and its rules.",
                ("remove", self.changing(ProfileChange::Remove(profile))),
                "keep",
            )),
            Command::Models | Command::Test => {
                let question = if command == Command::Test { Inquiry::Test } else { Inquiry::Models };
                let provider = resource
                    .filter(|row| !row.applied && tab == Some(ResourceKind::Provider.to_string()))
                    .map(|row| row.name);
                self.say("Asking the provider…");
                self.tell(self.about_profiles(ProfileOp::Look(ProfileLook::Ask {
                    profile,
                    provider,
                    question,
                })));
            }
            _ => {}
        }
    }

    fn toggle(&mut self, one: &ProfileSummary, application: Application, is_applied: bool) {
        let (does, change): (_, fn(_) -> _) = if is_applied {
            ("take it out", ProfileChange::Unapply)
        } else {
            ("apply it", ProfileChange::Apply)
        };
        let text = format!(
            "The profile {} is your own set-up, so the {} {} changes the agent outside Pilothouse too.",
            one.name, application.kind, application.resource
        );
        let request = self.changing(change(application));
        match one.implicit {
            true => self.layers.push(Confirm::layer(
                "Change your own settings?",
                text,
                (does, request),
                "leave them",
            )),
            false => self.tell(request),
        }
    }

    pub(super) fn open_text(&mut self, Editable { part, path, text, version }: Editable) {
        let mut field = Field::new(Shape::ManyLines, Source::Nothing).holding(&text);
        if text::visible(&text) != text {
            return self.complain(
                "This file has characters that cannot be shown; edit it with `pilothouse profile edit`.",
            );
        }
        field.go_to_start();
        self.ask_for(
            &shorten_home(&path, self.host.login.home()),
            "",
            field,
            ProfileIntent::Save { part, version, was: text.into() },
        );
    }

    /// The request that a dialog's text makes; none if another dialog follows.
    pub(super) fn submit_profile(&mut self, intent: ProfileIntent, text: String) -> Result<Option<Request>> {
        let word = text.trim().to_owned();
        let choices = |offers| Field::new(Shape::OneLine, Source::Choices(offers));
        let change = match intent {
            ProfileIntent::Name => {
                check_profile_name(&word)?;
                ensure!(
                    self.profiles.all().iter().all(|one| one.name != word),
                    "There is already a profile {word}."
                );
                let agents = self.profiles.all().iter().filter(|one| one.implicit);
                let field = choices(
                    agents
                        .map(|one| Offer::new(&one.name, one.problem.as_deref().unwrap_or_default()))
                        .collect(),
                );
                self.layers.pop();
                self.ask_for(&format!("The agent of {word}"), "", field, ProfileIntent::Agent(word));
                return Ok(None);
            }
            ProfileIntent::Agent(profile) => {
                ensure!(
                    self.profiles.all().iter().any(|one| one.implicit && one.name == word),
                    "There is no agent {word:?}; pick with the arrows."
                );
                let field = choices(
                    self.profiles.list.iter().flatten().flat_map(|list| list.presets.clone()).collect(),
                );
                self.layers.pop();
                self.ask_for(
                    &format!("The preset of {profile}"),
                    "",
                    field,
                    ProfileIntent::Preset { profile, agent: word },
                );
                return Ok(None);
            }
            ProfileIntent::File { profile, tab } => {
                let part = Part::Profile { profile, tab: Some(tab), file: Some(word) };
                return Ok(Some(self.about_profiles(ProfileOp::Look(ProfileLook::Read(part)))));
            }
            ProfileIntent::Preset { profile, agent } => {
                ProfileChange::Create { profile, agent, preset: Some(word), set: Vec::new() }
            }
            ProfileIntent::Rename(profile) => ProfileChange::Rename { profile, to: word },
            ProfileIntent::Copy(profile) => ProfileChange::Copy { profile, to: word },
            ProfileIntent::Export(profile) => ProfileChange::Export {
                profile,
                to: self.surroundings().path(word.as_ref()),
                credentials: false,
            },
            ProfileIntent::Import => {
                ProfileChange::Import { from: self.surroundings().path(word.as_ref()), name: None }
            }
            ProfileIntent::Save { part, version, .. } => {
                ProfileChange::Save { part, version: Some(version), text }
            }
        };
        if let ProfileChange::Create { profile: new, .. }
        | ProfileChange::Rename { to: new, .. }
        | ProfileChange::Copy { to: new, .. } = &change
        {
            self.profiles.arriving = Some(new.clone());
        }
        Ok(Some(self.changing(change)))
    }
}
