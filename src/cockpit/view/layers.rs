//! Draws what lies over a view: dialogs, questions, long texts, the `:` line, and menus.

use std::{ops::Range, path::PathBuf};

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};
use strum::VariantArray;

use super::{
    blank, editor, form, frame_with, help, hints_of, inspector, label, list_row, memory, panel, row, search,
    titled, versions,
};
use crate::{
    cockpit::{
        app::App,
        field::Field,
        layer::{Confirm, Dialog, Intent, Layer, Progress, Reader, memory::Added},
        paint::{Breaks, Lines, Painter, ending, indent, spread},
    },
    command::report,
    config::{keys::Command, theme::Role},
    model::{ApprovalId, Reach, text},
};

pub const PROMPT_HELP: &str = "What should it do? / for commands, @ for files";
pub const SCRIPT_HELP: &str = "SAY: text, RUN: command, WRITE: path :: text, SLEEP: 2";
const WIDTH: u16 = 76;
const MENU_ROWS: usize = 8;

pub fn draw(app: &mut App, frame: &mut Frame, body: Rect, footer: Rect) {
    let mut layers = std::mem::take(&mut app.layers);
    if let [.., Layer::Editor(below), Layer::Menu(_)] = layers.as_mut_slice() {
        editor::draw(app, below, frame, body, false);
    }
    // Only the topmost has a caret and hints.
    match layers.last_mut() {
        Some(Layer::Form(shown)) => form::draw(app, shown, frame, body),
        Some(Layer::Dialog(shown))
            if matches!(shown.intent, Intent::Line | Intent::Filter | Intent::Recall) =>
        {
            line(app, shown, frame, body, footer)
        }
        Some(Layer::Dialog(shown)) if shown.intent.is_file() => file(app, shown, frame, body),
        Some(Layer::Dialog(shown)) => dialog(app, shown, frame, body),
        Some(Layer::Confirm(shown)) => confirm(app, shown, frame, body),
        Some(Layer::Reader(shown)) => reader(app, shown, frame, body),
        Some(Layer::Help(shown)) => help::draw(app, shown, frame, body, footer),
        Some(Layer::Search(shown)) => search::draw(app, shown, frame, body),
        Some(Layer::Menu(shown)) => super::menu::draw(app, shown, frame, body),
        Some(Layer::Editor(shown)) => editor::draw(app, shown, frame, body, true),
        Some(Layer::Versions(shown)) => versions::draw(app, shown, frame, body),
        Some(Layer::Inspector(shown)) => inspector::draw(app, shown, frame, body),
        None => {}
    }
    app.layers = layers;
}

/// The width inside a popup.
pub fn inner_width(bounds: Rect) -> u16 {
    bounds.width.min(WIDTH).saturating_sub(4)
}

/// Draws an empty popup around `rows` rows, and gives them. It hangs from a fixed height, so that
/// it does not jump as it grows.
pub fn popup(
    frame: &mut Frame,
    bounds: Rect,
    title: &str,
    hints: Line<'static>,
    rows: usize,
    painter: &Painter,
) -> Rect {
    let height = rows.saturating_add(2).min(bounds.height.into()) as u16;
    let area = bounds.centered_horizontally(Constraint::Length(WIDTH));
    let area = Rect { y: bounds.y + (bounds.height / 6).min(bounds.height - height), height, ..area };
    blank(frame, area, painter);
    frame_with(frame, titled(title, true, painter).title_bottom(label(hints.spans, painter)), area)
}

pub fn refusal(progress: &Progress, painter: &Painter, width: u16) -> Lines {
    match progress {
        Progress::Refused(reason) => {
            painter.marked(painter.span("✗ ", Role::Error), reason, Role::Error, width.into())
        }
        Progress::Editing | Progress::Awaiting(_) => Vec::new(),
    }
}

pub fn images(paths: &[PathBuf], painter: &Painter) -> Vec<Span<'static>> {
    let name = |path: &PathBuf| {
        painter.span(format!("[image {}]", path.file_name().unwrap_or_default().display()), Role::Accent)
    };
    paths.iter().map(name).collect()
}

/// The field's offers, below `anchor` if they fit there, and otherwise above it.
pub fn menu(frame: &mut Frame, field: &Field, anchor: Rect, bounds: Rect, painter: &Painter) {
    let wanted = field.offers.len().min(MENU_ROWS) as u16 + 2;
    let (above, below) = (anchor.y.saturating_sub(bounds.y), bounds.bottom().saturating_sub(anchor.bottom()));
    let area = match below >= wanted.min(above) {
        _ if field.offers.is_empty() => return,
        true => Rect { y: anchor.bottom(), height: wanted.min(below), ..anchor },
        false => Rect { y: anchor.y - wanted.min(above), height: wanted.min(above), ..anchor },
    };
    let area = Rect { width: area.width.min(100), ..area }.intersection(frame.area());
    blank(frame, area, painter);
    let more = (in_sight(field, area.height.saturating_sub(2).into()).end < field.offers.len())
        .then(|| painter.span("↓ more; typing narrows them", Role::Muted));
    let block = panel(Vec::new(), false, painter).title_bottom(label(Vec::from_iter(more), painter));
    let inner = frame_with(frame, block, area);
    offers(frame, field, inner, painter);
}

/// The places of the offers that show in so many rows.
fn in_sight(field: &Field, rows: usize) -> Range<usize> {
    let first = (field.chosen.unwrap_or(0) + 1).saturating_sub(rows);
    first..first + rows
}

fn offers(frame: &mut Frame, field: &Field, area: Rect, painter: &Painter) {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let first = in_sight(field, height).start;
    let column = field.offers.iter().map(|offer| Span::raw(&offer.name).width()).max().unwrap_or(0);
    for (index, offer) in field.offers.iter().enumerate().skip(first).take(height) {
        let name =
            text::fit(&offer.name, if offer.description.is_empty() { width } else { column.min(width / 2) });
        let spans = vec![
            painter.span(name, Role::Text),
            painter.span(format!("  {}", offer.description), Role::Muted),
        ];
        list_row(
            frame,
            row(area, index - first),
            spread(spans, Vec::new(), width),
            field.chosen == Some(index),
            painter,
        );
    }
}

/// A field on the last line, behind the key that opened it. Gives that line.
pub fn last_line(
    frame: &mut Frame,
    footer: Rect,
    key: &str,
    field: &mut Field,
    help: &str,
    painter: &Painter,
) -> Rect {
    let area = row(footer, usize::from(footer.height).saturating_sub(1));
    let [sign, input] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(area);
    blank(frame, area, painter);
    frame.render_widget(painter.span(format!(" {key}"), Role::Key), sign);
    field.draw(frame, input, painter, help);
    field.show_caret(frame, input);
    area
}

fn line(app: &App, dialog: &mut Dialog, frame: &mut Frame, body: Rect, footer: Rect) {
    let painter = &app.painter;
    let help = match dialog.intent {
        Intent::Line => "a command; `.` is the selected session",
        Intent::Recall => "words or a question",
        _ => "name, agent, state or folder",
    };
    let area = last_line(frame, footer, &dialog.title, &mut dialog.field, help, painter);

    let width = area.width.saturating_sub(2);
    let refusal = refusal(&dialog.progress, painter, width);
    let is_refused = !refusal.is_empty();
    let notes = indent([refusal, painter.prose(&dialog.intro, Role::Muted, width.into())].concat(), 1);
    let [_, above] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(notes.len() as u16)]).areas(body);
    blank(frame, above, painter);
    frame.render_widget(Paragraph::new(notes), above);
    if !is_refused {
        menu(frame, &dialog.field, if above.is_empty() { area } else { above.union(area) }, body, painter);
    }
}

fn dialog(app: &App, dialog: &mut Dialog, frame: &mut Frame, bounds: Rect) {
    let (painter, field, width) = (&app.painter, &mut dialog.field, inner_width(bounds));
    let (intro, mut refusal) =
        (painter.prose(&dialog.intro, Role::Muted, width.into()), refusal(&dialog.progress, painter, width));
    let mut hints = vec![(app.key(Command::Send), "confirm")];
    if let Intent::Always(approval, reach) = dialog.intent {
        refusal.splice(..0, scopes(app, approval, reach, width.into()));
        hints.push((app.key(Command::Complete), "scope"));
    }
    if let Intent::Add(addition) = &dialog.intent {
        refusal.splice(..0, memory::choices(app, addition, width.into()));
        hints.extend((addition.what != Added::Folder).then(|| (app.key(Command::Complete), "kind")));
        hints.push(("shift-tab".to_owned(), "where"));
    }
    let heights =
        [intro.len(), field.height(width, 10).into(), field.offers.len().min(MENU_ROWS), refusal.len()];
    let pick = if in_sight(field, MENU_ROWS).end < field.offers.len() { "pick; more below" } else { "pick" };
    hints.extend((!field.offers.is_empty()).then(|| ("↑↓".to_owned(), pick)));
    hints.push((app.key(Command::Leave), "cancel"));
    let inner = popup(
        frame,
        bounds,
        &dialog.title,
        hints_of(&hints, painter, width.into()),
        heights.iter().sum(),
        painter,
    );
    let [intro_rows, input_rows, offer_rows, refusal_rows] =
        heights.map(|rows| rows.min(inner.height.into()) as u16);
    let rows = [
        Constraint::Max(intro_rows),
        Constraint::Min(input_rows),
        Constraint::Length(offer_rows),
        Constraint::Length(refusal_rows),
    ];
    let [top, input, list, bottom] = Layout::vertical(rows).areas(inner);
    let [sign, input] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(input);
    frame.render_widget(Paragraph::new(intro), top);
    frame.render_widget(painter.span("›", Role::Accent), sign);
    field.draw(frame, input, painter, "");
    field.show_caret(frame, input);
    offers(frame, field, list, painter);
    frame.render_widget(Paragraph::new(refusal), bottom);
}

fn file(app: &App, dialog: &mut Dialog, frame: &mut Frame, bounds: Rect) {
    let painter = &app.painter;
    let hints = hints_of(
        &[
            (
                app.key(Command::Steer),
                if matches!(dialog.intent, Intent::Handover { .. }) { "hand over" } else { "save" },
            ),
            (app.key(Command::Leave), "discard"),
        ],
        painter,
        bounds.width.into(),
    );
    let title = ending(&dialog.title, bounds.width.saturating_sub(4).into());
    blank(frame, bounds, painter);
    let inner =
        frame_with(frame, titled(&title, true, painter).title_bottom(label(hints.spans, painter)), bounds);
    let refusal = refusal(&dialog.progress, painter, inner.width);
    let [input, bottom] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(refusal.len() as u16)]).areas(inner);
    dialog.field.draw(frame, input, painter, "");
    dialog.field.show_caret(frame, input);
    frame.render_widget(Paragraph::new(refusal), bottom);
}

/// Where a new rule can hold.
fn scopes(app: &App, approval: ApprovalId, chosen: Reach, width: usize) -> Lines {
    let session = app
        .host
        .board
        .approvals
        .get(&approval)
        .and_then(|approval| app.host.board.sessions.get(&approval.session));
    let line = |reach: &Reach| {
        let place = match reach {
            Reach::Session => format!("in the session {}", session?.name),
            _ => report::scope(&reach.from(session?), app.host.login.home()),
        };
        let (sign, role) = if *reach == chosen { ("◉", Role::Key) } else { ("○", Role::Muted) };
        Some(spread(vec![app.painter.span(format!("{sign} {place}"), role)], Vec::new(), width))
    };
    std::iter::once(Line::default()).chain(Reach::VARIANTS.iter().filter_map(line)).collect()
}

fn confirm(app: &App, confirm: &mut Confirm, frame: &mut Frame, bounds: Rect) {
    let (painter, width) = (&app.painter, usize::from(inner_width(bounds)));
    // Only the lines in sight are wrapped, since an undo can list thousands.
    let (all, room) = (Vec::from_iter(confirm.text.lines()), usize::from(bounds.height.saturating_sub(5)));
    let paint = |line: &&str| {
        painter.prose(
            &format!("{line}\n"),
            if line.starts_with("! ") { Role::Attention } else { Role::Text },
            width,
        )
    };
    let last_screen = all.iter().rev().scan(0, |used, line| {
        *used += paint(line).len();
        (*used <= room).then_some(())
    });
    let window = confirm.scroll.window(all.len(), last_screen.count().max(1));
    let mut lines: Lines = all[window.start..].iter().flat_map(paint).take(room).collect();
    let more = (window.end < all.len()).then(|| format!("{} shows more", app.key(Command::Down)));
    lines.push(painter.span(more.unwrap_or_default(), Role::Muted).into());
    lines.extend([("y", confirm.yes.0), ("n", confirm.no.0)].map(|(key, does)| {
        Line::from(vec![painter.span(key, Role::Key), painter.span(format!(" {does}"), Role::Text)])
    }));
    let inner =
        popup(frame, bounds, &confirm.title, app.hints(&[Command::Leave], width), lines.len(), painter);
    frame.render_widget(Paragraph::new(lines), inner);
}

fn reader(app: &App, reader: &mut Reader, frame: &mut Frame, bounds: Rect) {
    let painter = &app.painter;
    let inner = titled("", true, painter).inner(bounds).intersection(bounds);
    let width = usize::from(inner.width);
    reader.painted.take_if(|(painted_for, _)| *painted_for != width);
    let (_, lines) = reader.painted.get_or_insert_with(|| match reader.breaks {
        Breaks::Words => (width, painter.tabular(&reader.text, Role::Text, width)),
        Breaks::Anywhere => (width, painter.verbatim(&reader.text, Role::Text, width)),
    });
    let window = reader.scroll.window(lines.len(), inner.height.into());
    let more = (window.end < lines.len()).then_some(Command::PageDown);
    let commands: Vec<_> = more.into_iter().chain([Command::Copy, Command::Back]).collect();
    blank(frame, bounds, painter);
    frame_with(
        frame,
        titled(&text::one_line(&reader.title, width), true, painter)
            .title_bottom(label(app.hints(&commands, width).spans, painter)),
        bounds,
    );
    frame.render_widget(Paragraph::new(lines[window].to_vec()), inner);
}
