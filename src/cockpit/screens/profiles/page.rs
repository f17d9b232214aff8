//! What a profile's open tab shows.

use std::path::Path;

use anyhow::Result;
use ratatui::text::Line;

use crate::{
    cockpit::{
        context::{Call, Context, calls},
        widgets::{Lines, Painter, spread},
    },
    command::report::profile as report,
    config::{keys::Command, theme::Role},
    model::text,
    protocol::{ProfileDetails, ProfileLook, ProfileOp, Reply, ResourceKind, ResourceRow, Tab},
};

const FACT_NAMES: usize = 10;

pub enum Page {
    Overview(Box<ProfileDetails>),
    Tab(Tab),
}

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Resource(&'a ResourceRow),
    File(&'a str),
}

impl Page {
    pub fn call(cx: &Context, cwd: &Path, look: &ProfileLook) -> Call<Self> {
        let reply = |reply| match reply {
            Reply::Profile(details) => Some(Self::Overview(details)),
            Reply::Tab(tab) => Some(Self::Tab(tab)),
            _ => None,
        };
        Call { request: calls::profile(cx, cwd, ProfileOp::Look(look.clone())), reply }
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        let Self::Tab(tab) = self else { return Vec::new() };
        tab.resources.iter().map(Row::Resource).chain(tab.files.iter().map(|file| Row::File(file))).collect()
    }
}

impl Row<'_> {
    /// `column` is the room for a resource's name.
    pub fn line(self, painter: &Painter, column: usize, width: usize) -> Line<'static> {
        match self {
            Self::File(file) => spread(vec![painter.text(text::one_line(file, width))], Vec::new(), width),
            Self::Resource(one) => {
                let mark =
                    if one.applied { painter.span("[x] ", Role::Success) } else { painter.muted("[ ] ") };
                let left = vec![
                    mark,
                    painter.text(text::fit(&one.name, column)),
                    painter.muted(format!("  {}", one.detail)),
                ];
                spread(left, vec![painter.muted(&one.source)], width)
            }
        }
    }
}

/// The text below the rows.
pub fn lines(cx: &Context, page: &Result<Page, String>, width: usize) -> Lines {
    match page {
        Ok(Page::Overview(details)) => overview(cx, details, width),
        Ok(Page::Tab(tab)) => settings(cx, tab, width),
        Err(reason) => {
            let advice =
                cx.painter.prose(&format!("{} edits it.", cx.key(Command::EditProfile)), Role::Muted, width);
            [warnings(cx, std::slice::from_ref(reason), width), advice].concat()
        }
    }
}

fn warnings(cx: &Context, all: &[String], width: usize) -> Lines {
    let painter = &cx.painter;
    let paint = |warning: &String| {
        painter.marked(painter.span("! ", Role::Attention), warning, Role::Attention, width)
    };
    all.iter().flat_map(paint).collect()
}

fn overview(cx: &Context, details: &ProfileDetails, width: usize) -> Lines {
    let painter = &cx.painter;
    let home = cx.home();
    let mut lines = warnings(cx, &details.warnings, width);
    for [name, value] in
        report::facts(details, home).into_iter().filter(|[name, _]| name != "profile" && name != "parts")
    {
        let name = painter.muted(text::fit(&name, FACT_NAMES));
        lines.extend(painter.marked(name, &value, Role::Text, width));
    }
    let mounts = report::mounts(details, home);
    if !mounts.is_empty() {
        lines.push(Line::default());
        lines.extend(painter.prose(&report::mounts_heading(details, home), Role::Heading, width));
    }
    lines.extend(mounts.into_iter().map(|[access, path, why]| {
        let left = vec![
            painter.muted(text::fit(&access, FACT_NAMES)),
            painter.text(path),
            painter.muted(format!("  {why}")),
        ];
        spread(left, Vec::new(), width)
    }));
    lines
}

fn settings(cx: &Context, tab: &Tab, width: usize) -> Lines {
    let painter = &cx.painter;
    let mut lines = warnings(cx, &tab.problems, width);
    let from_library = tab.name.parse::<ResourceKind>().is_ok();
    if from_library && tab.resources.is_empty() {
        let advice =
            format!("The library has no {} yet. Press {} to add one.\n", tab.name, cx.key(Command::Library));
        lines.extend(painter.prose(&advice, Role::Text, width));
    }
    lines.extend(tab.path.iter().flat_map(|path| painter.verbatim(&cx.path(path), Role::Muted, width)));
    match tab.text.trim() {
        "" | "{}" if from_library || !tab.files.is_empty() || !tab.problems.is_empty() => {}
        "" | "{}" => lines.extend(painter.prose(
            &format!("Nothing yet. Press {} to write it.", cx.key(Command::EditProfile)),
            Role::Text,
            width,
        )),
        text => lines.extend(painter.verbatim(text, Role::Text, width)),
    }
    lines
}
