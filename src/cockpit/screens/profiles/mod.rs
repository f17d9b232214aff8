//! The profiles, and beside them the tabs of the selected one.

mod changes;
mod page;

use std::path::PathBuf;

use ratatui::{
    layout::{Constraint, Layout, Rect},
    text::Span,
};

use self::page::{Page, Row};
use crate::{
    cockpit::{
        actions,
        context::{
            Canvas, Context, Effect, Notice, Query, Screen, Spot, call, calls, commands, inside, row,
            split_left, split_top,
        },
        external::ExternalCommand,
        overlays::{Prompt, form, tell},
        widgets::{Field, Scroll, spread, step_clamped, step_wrapping},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::text,
    protocol::{
        NewPane, PaneOf, Part, ProfileList, ProfileLook, ProfileOp, ProfileProbe, ProfileSummary, Reply,
        ResourceKind, Update,
    },
};

#[derive(Default)]
pub struct ProfilesScreen {
    /// The project in question.
    cwd: PathBuf,
    list: Query<(), ProfileList>,
    /// The selected profile by its name, so that the selection follows it.
    chosen: Option<String>,
    /// A profile that is selected as soon as the list has it.
    arriving: Option<String>,
    /// None is the overview.
    tab: Option<String>,
    page: Query<ProfileLook, Page>,
    row: usize,
    /// Whether the tab has the focus, or the list.
    is_inside: bool,
    list_scroll: Scroll,
    row_scroll: Scroll,
    text_scroll: Scroll,
}

impl ProfilesScreen {
    fn all(&self) -> &[ProfileSummary] {
        self.list.value().map_or(&[], |list| &list.profiles)
    }

    fn place(&self) -> usize {
        self.all().iter().position(|one| Some(&one.name) == self.chosen.as_ref()).unwrap_or(0)
    }

    fn selected(&self) -> Option<&ProfileSummary> {
        self.all().get(self.place())
    }

    fn go_to(&mut self, place: usize) {
        (self.chosen, self.row) =
            (self.all().get(place).or(self.all().last()).map(|one| one.name.clone()), 0);
    }

    /// The selected profile's tabs, after the overview.
    fn tabs(&self) -> &[String] {
        self.selected().map_or(&[], |one| &one.tabs)
    }

    /// The open tab, if the selected profile has it.
    fn tab(&self) -> Option<String> {
        self.tab.clone().filter(|tab| self.tabs().contains(tab))
    }

    /// 0 is the overview.
    fn tab_place(&self) -> usize {
        self.tabs().iter().position(|tab| Some(tab) == self.tab.as_ref()).map_or(0, |place| place + 1)
    }

    fn open_tab(&mut self, place: usize, by: isize) {
        let place = step_wrapping(place, by, self.tabs().len() + 1);
        (self.tab, self.row) = (place.checked_sub(1).map(|place| self.tabs()[place].clone()), 0);
    }

    fn wanted(&self) -> Option<ProfileLook> {
        let profile = self.selected()?.name.clone();
        Some(match self.tab() {
            Some(tab) => ProfileLook::Tab { profile, tab },
            None => ProfileLook::Show(profile),
        })
    }

    fn rows(&self) -> Vec<Row<'_>> {
        self.wanted().and_then(|look| self.page.of(&look)?.as_ref().ok()).map(Page::rows).unwrap_or_default()
    }

    /// The selected row, while the tab has the focus.
    fn row(&self) -> Option<Row<'_>> {
        self.rows().get(self.row).copied().filter(|_| self.is_inside)
    }

    fn look(&self, cx: &mut Context, look: ProfileLook) {
        tell(cx, calls::profile(cx, &self.cwd, ProfileOp::Look(look)));
    }

    fn draw_list(&mut self, canvas: &mut Canvas, area: Rect) {
        let painter = canvas.painter;
        let inner = canvas.block(canvas.titled("Profiles", !self.is_inside), area);
        let window = self.list_scroll.window_with(self.place(), self.all().len(), inner.height.into());
        canvas.list(inner, window, Some(self.place()), self.all(), |place, one| {
            let sign = match (&one.problem, one.fully_gated) {
                (Some(_), _) => painter.span("✗ ", Role::Error),
                (None, false) => painter.span("! ", Role::Attention),
                (None, true) => painter.text("  "),
            };
            let agent = if one.implicit { "yours" } else { one.agent.as_deref().unwrap_or_default() };
            (
                spread(vec![sign, painter.text(&one.name)], vec![painter.muted(agent)], inner.width.into()),
                Spot::Row(place),
            )
        });
    }

    /// Gives the number of rows that the tabs take.
    fn draw_tabs(&self, canvas: &mut Canvas, area: Rect) -> usize {
        let (mut x, mut y) = (0, 0);
        for (place, name) in
            ["overview"].into_iter().chain(self.tabs().iter().map(String::as_str)).enumerate()
        {
            let span = canvas.painter.span(
                format!(" {name} "),
                if place == self.tab_place() { Role::Active } else { Role::Muted },
            );
            let width = span.width().min(area.width.into()) as u16;
            if x + width > area.width {
                (x, y) = (0, y + 1);
            }
            let at = Rect { x: area.x + x, width, ..row(area, y) }.intersection(area);
            canvas.render(span, at);
            canvas.spot(at, Spot::Tab(place));
            x += width;
        }
        y + 1
    }

    fn draw_rows(&mut self, canvas: &mut Canvas, area: Rect) {
        let painter = canvas.painter;
        let width = usize::from(area.width);
        let window = self.row_scroll.window_with(self.row, self.rows().len(), area.height.into());
        let name = |row| if let Row::Resource(one) = row { Span::raw(&one.name).width() } else { 0 };
        let column = self.rows().into_iter().map(name).max().unwrap_or(0).min(width / 2);
        canvas.list(area, window, self.is_inside.then_some(self.row), self.rows(), |place, row| {
            (row.line(painter, column, width), Spot::InnerRow(place))
        });
    }
}

impl Screen for ProfilesScreen {
    fn scope(&self, _: &Context) -> Scope {
        Scope::Profiles
    }

    fn hints(&self, _: &Context) -> Vec<Command> {
        let is_outside = !self.is_inside;
        let has_provider = self.tab().is_some_and(|tab| tab == "provider");
        let is_named = is_outside && self.selected().is_some_and(|one| !one.implicit);
        commands![
            NextApproval, Choose if is_outside || self.row().is_some(), NextTab, EditProfile, Add, Test if has_provider,
            Models if has_provider, Library if self.is_inside, New if is_outside, Launch if is_outside,
            CopyProfile if is_outside, RenameProfile if is_named, RemoveProfile if is_named,
            ExportProfile if is_outside, ImportProfile if is_outside, Back, Help,
        ]
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        let Some((one, list)) = self.selected().zip(self.list.value()) else { return false };
        let profile = one.name.clone();
        let tab = self.tab();
        let cwd = self.cwd.clone();
        let kind = tab.as_ref().and_then(|tab| tab.parse::<ResourceKind>().ok());
        match (command, self.row()) {
            (Command::NextTab, _) => self.open_tab(self.tab_place(), 1),
            (Command::PreviousTab, _) => self.open_tab(self.tab_place(), -1),
            (Command::PageUp | Command::PageDown, _) => return self.text_scroll.go(command),
            (Command::NextPane, _) => self.is_inside = !self.is_inside,
            (Command::Back, _) if self.is_inside => self.is_inside = false,
            (Command::Choose, _) if !self.is_inside => self.is_inside = true,
            (Command::Choose, Some(Row::Resource(row))) if let Some(kind) = kind => {
                changes::toggle(cx, one, kind, row, &cwd)
            }
            (Command::Choose | Command::EditProfile, row) => {
                let file = if let Some(Row::File(file)) = row { Some(file.to_owned()) } else { None };
                self.look(cx, ProfileLook::Read(Part::Profile { profile, tab, file }));
            }
            (Command::New, _) => {
                cx.recent.agent = Some(profile);
                form::open(cx, None);
            }
            (Command::Launch, _) if cx.host().is_remote() => actions::panes::open(
                cx,
                NewPane { cwd, ..actions::panes::new_pane(cx, PaneOf::Profile(profile), None) },
            ),
            (Command::Launch, _) => cx.effects.push(Effect::RunInTerminal(ExternalCommand::own([
                "launch".into(),
                profile.into(),
                "--cwd".into(),
                cwd,
            ]))),
            (Command::Library, _) => self.look(cx, ProfileLook::Read(Part::Library)),
            (Command::Add, _) if !self.is_inside || tab.is_none() => {
                changes::ask_for_name(cx, list.clone(), cwd)
            }
            (Command::Add, _) if kind.is_some() => self.look(cx, ProfileLook::Read(Part::Library)),
            (Command::Add, _) => {
                Prompt::new("New file", "Its name.", Field::one_line("")).request(cx, move |cx, name| {
                    let part = Part::Profile {
                        profile: profile.clone(),
                        tab: tab.clone(),
                        file: Some(name.to_owned()),
                    };
                    Ok(calls::profile(cx, &cwd, ProfileOp::Look(ProfileLook::Read(part))))
                })
            }
            (Command::Models | Command::Test, row) => {
                let question =
                    if command == Command::Test { ProfileProbe::Test } else { ProfileProbe::Models };
                let provider = match row {
                    Some(Row::Resource(row)) if !row.applied && kind == Some(ResourceKind::Provider) => {
                        Some(row.name.clone())
                    }
                    _ => None,
                };
                cx.say("Asking the provider…");
                self.look(cx, ProfileLook::Ask { profile, provider, question });
            }
            _ => return changes::perform(cx, command, one, &cwd),
        }
        true
    }

    fn step(&mut self, by: isize, _: &mut Context) {
        match self.rows().len() {
            _ if !self.is_inside => self.go_to(self.place().saturating_add_signed(by)),
            0 => self.text_scroll.by(by),
            count => self.row = step_clamped(self.row, by, count),
        }
    }

    fn click(&mut self, spot: Spot, _: &mut Context) {
        match spot {
            Spot::Tab(place) => return self.open_tab(place, 0),
            Spot::Row(place) => self.go_to(place),
            Spot::InnerRow(place) => self.row = place,
            _ => {}
        }
        self.is_inside = matches!(spot, Spot::InnerRow(_) | Spot::Page);
    }

    fn scroll(&mut self, spot: Spot, lines: isize, cx: &mut Context) {
        match spot {
            Spot::Page => self.text_scroll.by(lines),
            Spot::InnerRow(_) => self.step(lines.signum(), cx),
            _ => {}
        }
    }

    fn fetch(&mut self, cx: &mut Context) {
        let list = |cx: &Context, (): &()| call!(calls::profile(cx, &self.cwd, ProfileOp::Look(ProfileLook::List)), Reply::Profiles(list) => list);
        if self.list.fetch(cx, (), list)
            && let Some(list) = self.list.value_mut()
        {
            // Those that can start come first.
            list.profiles.sort_by_key(|one| one.problem.is_some());
            self.chosen = self
                .arriving
                .take_if(|name| list.profiles.iter().any(|one| one.name == *name))
                .or(self.chosen.take());
        }
        let before = self.page.key().cloned();
        if let Some(look) = self.wanted().filter(|_| !self.list.is_loading())
            && self.page.fetch(cx, look, |cx, look| Page::call(cx, &self.cwd, look))
        {
            self.row = step_clamped(self.row, 0, self.rows().len());
            if self.page.key() != before.as_ref() {
                self.text_scroll = Scroll::default();
            }
        }
    }

    fn notify(&mut self, notice: &Notice, cx: &mut Context) {
        match notice {
            Notice::HostChanged => *self = Self { cwd: cx.cwd().to_owned(), ..Self::default() },
            Notice::Shown { .. } => cx.cwd().clone_into(&mut self.cwd),
            Notice::Outdated | Notice::Returned(_) | Notice::Pushed(Update::ProfilesChanged) => {}
            _ => return,
        }
        self.list.expire();
        self.page.expire();
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        if let Some(Err(mistake)) = self.list.result() {
            return canvas.empty(area, "The profiles cannot be read", mistake);
        }
        let cx = canvas.cx;
        let alone = if self.is_inside { 0 } else { area.width };
        let [left, right] =
            split_left(area, if cx.is_narrow { alone } else { (area.width / 5).clamp(20, 32) });
        self.draw_list(canvas, left);
        let Some((one, look)) = self.selected().zip(self.wanted()).filter(|_| !right.is_empty()) else {
            return;
        };
        let block = canvas.titled(&one.name, self.is_inside);
        let inner = inside(&block, right);
        let lines =
            self.page.of(&look).map(|page| page::lines(cx, page, inner.width.into())).unwrap_or_default();
        let [_, rest] = split_top(inner, self.draw_tabs(canvas, inner) + 1);
        let room = usize::from(rest.height / 2).max(usize::from(rest.height).saturating_sub(lines.len() + 1));
        let rows = self.rows().len().min(room) as u16;
        let [top, bottom] = Layout::vertical([Constraint::Length(rows), Constraint::Fill(1)])
            .spacing(rows.min(1))
            .areas(rest);
        self.draw_rows(canvas, top);
        let window = self.text_scroll.window(lines.len(), bottom.height.into());
        let more = (window.end < lines.len()).then(|| {
            format!(
                "↓ {} ({})",
                text::plural(lines.len() - window.end, "more line"),
                cx.key(Command::PageDown)
            )
        });
        canvas.render(block.title_bottom(canvas.note(more, Role::Muted)), right);
        canvas.lines(lines[window].to_vec(), bottom);
        canvas.spot(bottom, Spot::Page);
    }
}
