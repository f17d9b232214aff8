//! The two views beside the inbox: every decision, newest first, and the rules.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    widgets::Paragraph,
};

use super::{Hit, approvals::tabbed, empty_view, frame_with, label, list_row, row, titled};
use crate::{
    cockpit::{
        app::App,
        audit::Row,
        paint::{Lines, spread},
    },
    command::report,
    config::{keys::Command, shorten_home, theme::Role},
    model::{Class, Effect, Resolution, text},
};

pub fn log(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, log) = (&app.painter, &app.log);
    let about = log.selected().map(report::decision).unwrap_or_default();
    let about = painter.prose(
        &about[..about.floor_char_boundary(2000)],
        Role::Text,
        area.width.saturating_sub(4).into(),
    );
    let height = if about.is_empty() { 0 } else { (area.height / 3).min(8) };
    let [top, bottom] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(area);
    frame.render_widget(Paragraph::new(about).block(titled("Decision", false, painter)), bottom);

    let more = if log.is_whole() { "" } else { "+" };
    let counter = (log.len() > 0)
        .then(|| painter.span(format!("{} of {}{more}", log.place() + 1, log.len()), Role::Muted));
    let inner = frame_with(
        frame,
        tabbed(app).title_bottom(label(Vec::from_iter(counter), painter).right_aligned()),
        top,
    );
    if log.len() == 0 && log.is_whole() {
        let advice = format!(
            "Every decision is kept here, with who or which rule made it. Press {} to start a session.",
            app.key(Command::New)
        );
        return empty_view(frame, inner, "Nothing has been decided yet", &advice, painter);
    }
    let width = usize::from(inner.width);
    let window = app.surface.log.window_with(log.place(), log.len(), inner.height.into());
    for (index, (place, one)) in log.iter().enumerate().skip(window.start).take(window.len()).enumerate() {
        let (sign, role) = match one.resolution {
            Resolution::Allowed | Resolution::Answered => ("✓", Role::Success),
            Resolution::AllowedOutside => ("↗", Role::Attention),
            Resolution::Denied => ("⊘", Role::Attention),
            Resolution::Withdrawn => ("■", Role::Muted),
        };
        let class = one.class.map_or_else(|| one.kind.to_string(), |class| class.to_string());
        let left = vec![
            painter.span(
                if app.surface.is_narrow { String::new() } else { text::clock(one.at) + " " },
                Role::Muted,
            ),
            painter.span(format!("{sign} "), role),
            painter.span(text::fit(&one.name, (width / 6).min(20)), Role::Muted),
            painter.span(
                format!(" {class:<5} "),
                if one.class == Some(Class::Risky) { Role::Error } else { Role::Muted },
            ),
            painter.span(text::one_line(&one.summary, width), Role::Text),
        ];
        let by = painter.span(one.by(), if one.decider.is_a_person() { Role::Accent } else { Role::Muted });
        list_row(frame, row(inner, index), spread(left, vec![by], width), place == log.place(), painter);
        app.surface.hits.push((row(inner, index), Hit::Row(place)));
    }
}

pub fn rules(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, home, count) = (&app.painter, app.host.login.home(), app.rules.rows().count());
    let inner = frame_with(frame, tabbed(app), area);
    match &app.rules.book {
        None => return,
        Some(Err(mistake)) => {
            return empty_view(frame, inner, "Until this is mended, everything asks", mistake, painter);
        }
        Some(Ok(_)) if count == 0 => {
            let (always, add) = (app.key(Command::Always), app.key(Command::AddRule));
            let advice = format!(
                "Press {always} on a card to allow its like from now on, or {add} here to write a rule."
            );
            return empty_view(frame, inner, "No rules yet", &advice, painter);
        }
        Some(Ok(_)) => {}
    }
    let width = usize::from(inner.width);
    let note: Lines = match app.rules.selected() {
        Some(Row::Offered(offer)) => {
            let text = format!(
                "Not in force. It is in {}, and {} imports it, with that file's ask and deny rules.",
                shorten_home(&offer.source, home),
                app.key(Command::Import)
            );
            painter.prose(&text, Role::Muted, width)
        }
        _ => painter.prose(
            "Deny wins over ask, and ask over allow. To add one: `:policy add --global deny git push`",
            Role::Muted,
            width,
        ),
    };
    let [list, bottom] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(note.len() as u16)]).areas(inner);
    frame.render_widget(Paragraph::new(note), bottom);
    let window = app.surface.rules.window_with(app.rules.place(), count, list.height.into());
    for (index, (place, shown)) in
        app.rules.rows().enumerate().skip(window.start).take(window.len()).enumerate()
    {
        let (rule, offer) = match shown {
            Row::Saved(rule) => (rule, ""),
            Row::Offered(offer) => (&offer.rule, "import? "),
        };
        let role = match rule.effect {
            _ if !offer.is_empty() => Role::Muted,
            Effect::Allow => Role::Success,
            Effect::Ask => Role::Attention,
            Effect::Deny => Role::Error,
        };
        let left = vec![
            painter.span(format!("{:<6}", rule.effect), role),
            painter.span(rule.pattern.to_string(), if offer.is_empty() { Role::Text } else { Role::Muted }),
        ];
        let right = vec![
            painter.span(offer, Role::Accent),
            painter.span(text::one_line(&report::scope(&rule.scope, home), width / 2), Role::Muted),
        ];
        list_row(frame, row(list, index), spread(left, right, width), place == app.rules.place(), painter);
        app.surface.hits.push((row(list, index), Hit::Row(place)));
    }
}
