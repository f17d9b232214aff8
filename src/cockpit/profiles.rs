//! What the Profiles view holds: the list, and the one tab that is open.

use std::path::PathBuf;

use crate::protocol::{ProfileDetails, ProfileList, ProfileLook, ProfileSummary, ResourceRow, Tab};

#[derive(Default)]
pub struct Profiles {
    /// None until it has come; or else why it cannot.
    pub list: Option<Result<ProfileList, String>>,
    pub is_fresh: bool,
    /// A name, so that the selection follows the profile.
    chosen: Option<String>,
    /// Selected as soon as the list has it.
    pub arriving: Option<String>,
    /// None is the overview.
    tab: Option<String>,
    row: usize,
    /// Whether the tab has the focus, or the list.
    pub is_inside: bool,
    /// The project in question.
    pub cwd: PathBuf,
    /// With the request that it answers.
    pub page: Option<(ProfileLook, Page)>,
    pub page_is_fresh: bool,
}

pub enum Page {
    Overview(Box<ProfileDetails>),
    Tab(Tab),
    Refused(String),
}

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Resource(&'a ResourceRow),
    File(&'a str),
}

impl Profiles {
    pub fn forget(&mut self) {
        (self.is_fresh, self.page_is_fresh) = (false, false);
    }

    /// Those that can start come first.
    pub fn load(&mut self, mut list: ProfileList) {
        list.profiles.sort_by_key(|one| one.problem.is_some());
        if let Some(new) = self.arriving.take_if(|name| list.profiles.iter().any(|one| one.name == *name)) {
            self.chosen = Some(new);
        }
        self.list = Some(Ok(list));
    }

    pub fn all(&self) -> &[ProfileSummary] {
        self.list.iter().flatten().next().map_or(&[], |list| &list.profiles)
    }

    pub fn place(&self) -> usize {
        self.all().iter().position(|one| Some(&one.name) == self.chosen.as_ref()).unwrap_or(0)
    }

    pub fn selected(&self) -> Option<&ProfileSummary> {
        self.all().get(self.place())
    }

    pub fn select(&mut self, place: usize) {
        let name = self.all().get(place).or(self.all().last()).map(|one| one.name.clone());
        (self.chosen, self.row) = (name, 0);
    }

    /// The open one, if the selected profile has it.
    pub fn tab(&self) -> Option<&str> {
        self.tab
            .as_ref()
            .filter(|tab| self.selected().is_some_and(|one| one.tabs.contains(tab)))
            .map(String::as_str)
    }

    /// 0 is the overview.
    pub fn tab_place(&self) -> usize {
        let tabs = self.selected().into_iter().flat_map(|one| &one.tabs);
        { tabs }.position(|tab| Some(tab) == self.tab.as_ref()).map_or(0, |place| place + 1)
    }

    pub fn open_tab(&mut self, place: isize) {
        let tabs = self.selected().map_or(&[][..], |one| &one.tabs);
        let place = place.rem_euclid(tabs.len().cast_signed() + 1).unsigned_abs();
        (self.tab, self.row) = (place.checked_sub(1).map(|place| tabs[place].clone()), 0);
    }

    pub fn wanted(&self) -> Option<ProfileLook> {
        let profile = self.selected()?.name.clone();
        Some(match self.tab() {
            Some(tab) => ProfileLook::Tab { profile, tab: tab.to_owned() },
            None => ProfileLook::Show(profile),
        })
    }

    /// Only if it is that of the selection.
    pub fn page(&self) -> Option<&Page> {
        self.page.as_ref().filter(|(asked, _)| Some(asked) == self.wanted().as_ref()).map(|(_, page)| page)
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        let Some(Page::Tab(tab)) = self.page() else { return Vec::new() };
        tab.resources.iter().map(Row::Resource).chain(tab.files.iter().map(|file| Row::File(file))).collect()
    }

    pub fn row_place(&self) -> usize {
        self.row.min(self.rows().len().saturating_sub(1))
    }

    /// Only while the tab has the focus.
    pub fn row(&self) -> Option<Row<'_>> {
        self.rows().get(self.row_place()).copied().filter(|_| self.is_inside)
    }

    pub fn select_row(&mut self, place: usize) {
        self.row = place;
        self.row = self.row_place();
    }
}
