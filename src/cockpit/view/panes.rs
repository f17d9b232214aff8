//! The current window with its panes, and the line of all windows.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Position, Rect},
    text::Span,
    widgets::Padding,
};

use super::{
    Hit, blank, card,
    conversation::{self, Facts},
    empty_view, frame_with, hints_keeping, hosts, label, panel, row, sessions, team, titled,
};
use crate::{
    cockpit::{
        app::{App, Focus},
        paint::{cut, screen, spread},
        panes::{Prefixed, inside},
    },
    command::report,
    config::{keys::Command, theme::Role},
    model::{Content, Cursor, PaneId, SessionId, Window, text},
};

impl App {
    /// The keys for a command that lies behind the prefix.
    pub fn prefixed(&self, command: Command) -> String {
        format!("{} {}", self.key(Command::Prefix), self.key(command))
    }

    fn pane_name(&self, pane: PaneId) -> String {
        let session = |id: &SessionId| {
            self.host.board.sessions.get(id).map_or_else(|| id.to_string(), |session| session.name.clone())
        };
        let program = |command: &[String]| {
            command.first().and_then(|program| program.rsplit('/').next()).unwrap_or("shell").to_owned()
        };
        match self.host.panes.content(pane) {
            Some(Content::Session { session: id } | Content::Takeover { session: id }) => session(id),
            Some(Content::Team { team }) => {
                self.host.board.teams.get(team).map(|team| team.name.clone()).unwrap_or_default()
            }
            Some(Content::Command { command }) => program(command),
            Some(Content::Profile { profile, .. }) => profile.clone(),
            Some(Content::Sandbox { session: id, command }) => {
                format!("{} in {}", program(command), session(id))
            }
            None => String::new(),
        }
    }
}

/// Where on the screen a terminal's cursor is, if that is in sight.
pub fn caret(cursor: Cursor, area: Rect) -> Option<(Position, bool)> {
    Some(Position::new(area.x.checked_add(cursor.column)?, area.y.checked_add(cursor.row)?))
        .filter(|at| area.contains(*at))
        .map(|at| (at, cursor.is_visible))
}

pub fn draw(app: &mut App, frame: &mut Frame, area: Rect) {
    app.host.panes.area = area;
    let Some(focus) = app.host.panes.focus().map(|(pane, _)| pane) else {
        let inner = frame_with(frame, titled("Panes", false, &app.painter), area);
        let advice = format!(
            "Press {} for a shell, {} for a session or an agent's own interface, or {} to start a team.",
            app.prefixed(Command::NewWindow),
            app.prefixed(Command::OpenPane),
            app.key(Command::NewTeam)
        );
        return empty_view(frame, inner, "No panes yet", &advice, &app.painter);
    };
    for (pane, area) in app.host.panes.visible() {
        match app.host.panes.content(pane).cloned() {
            Some(Content::Session { .. }) if pane == focus => {
                conversation::draw(app, frame, area, Facts::InBorder)
            }
            Some(Content::Session { session }) => bystander(app, session, frame, area),
            Some(Content::Team { team }) => team::draw(app, team, pane == focus, frame, area),
            _ => terminal(app, pane, pane == focus, frame, area),
        }
    }
}

/// A session whose pane lacks the focus is drawn as if it were the selected one.
fn bystander(app: &mut App, session: SessionId, frame: &mut Frame, area: Rect) {
    if app.session == Some(session) {
        return conversation::transcript(app, frame, area, Facts::Bystander);
    }
    let own = (
        app.session.replace(session),
        std::mem::replace(&mut app.transcript, app.host.panes.transcripts.remove(&session)),
    );
    conversation::transcript(app, frame, area, Facts::Bystander);
    app.session = own.0;
    app.host
        .panes
        .transcripts
        .extend(std::mem::replace(&mut app.transcript, own.1).map(|transcript| (session, transcript)));
}

fn terminal(app: &mut App, id: PaneId, is_focused: bool, frame: &mut Frame, area: Rect) {
    let (painter, Some(pane), screen) =
        (&app.painter, app.host.panes.desktop.panes.get(&id), app.host.panes.screens.get(&id))
    else {
        return;
    };
    let mut title =
        vec![painter.span(app.pane_name(id), Role::Heading), painter.span(format!(" {id}"), Role::Muted)];
    title.extend(hosts::stale_mark(&app.host, painter));
    let mut note = |text: &str, role| title.push(painter.span(format!(" · {text}"), role));
    match (&pane.content, pane.content.session().and_then(|session| app.host.board.sessions.get(&session))) {
        (Content::Takeover { .. }, Some(session)) => {
            let (sign, role, word) = sessions::status(session, false, app.now);
            note(&format!("{sign} {word}"), role);
            note("taken over", Role::Accent);
            (!session.fully_gated).then(|| note("not fully gated", Role::Attention));
        }
        (Content::Sandbox { .. }, Some(session)) => {
            note(report::containment(session.sandbox.contains()), Role::Muted)
        }
        (Content::Profile { .. }, _) => note("unsupervised", Role::Attention),
        _ => {}
    }
    screen
        .iter()
        .filter(|screen| !screen.status.title.is_empty())
        .for_each(|screen| note(&screen.status.title, Role::Muted));
    let has_keys = is_focused && app.layers.is_empty() && app.focus != Focus::Card;
    let state = match screen.and_then(|screen| screen.status.scrolled) {
        Some((back, all)) => format!("history: {back} of {all} lines back"),
        None if pane.running => String::new(),
        None => format!("{}; enter runs it again", report::panes::state(pane)),
    };
    let state =
        label(Vec::from_iter((!state.is_empty()).then(|| painter.span(state, Role::Attention))), painter);
    frame_with(
        frame,
        panel(cut(title, area.width.saturating_sub(4).into()), has_keys, painter)
            .padding(Padding::ZERO)
            .title_bottom(state.right_aligned()),
        area,
    );
    let inner = inside(area).intersection(area);
    // Of a terminal that has another cockpit's size, the part with the cursor shows.
    let above = screen.map_or(0, |screen| (screen.cursor.row + 1).saturating_sub(inner.height.max(1)));
    for (index, cells) in
        screen.iter().flat_map(|screen| &screen.rows).skip(above.into()).take(inner.height.into()).enumerate()
    {
        screen::row(cells, row(inner, index), frame.buffer_mut());
    }
    if has_keys {
        app.surface.caret = screen
            .and_then(|screen| caret(Cursor { row: screen.cursor.row - above, ..screen.cursor }, inner));
    }
    // It lies over the terminal, whose size would otherwise jump.
    if is_focused && app.card().is_some() {
        let height = card::height(app, area.width).min(area.height / 3 * 2);
        let [_, bottom] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(area);
        blank(frame, bottom, &app.painter);
        card::draw(app, frame, bottom);
    }
}

/// The windows by number, and beside them the keys.
pub fn windows(app: &mut App, frame: &mut Frame, area: Rect, own_keys: &[Command]) {
    use Command::*;
    let (painter, desktop) = (&app.painter, &app.host.panes.desktop);
    let current = desktop.current().map(|window| window.id);
    let tab = |(window, number): (&Window, usize)| {
        let name = text::one_line(&window.name.clone().unwrap_or_else(|| app.pane_name(window.focus)), 16);
        let marks = [(window.is_zoomed, " zoomed"), (window.is_synced, " synced")]
            .map(|(is_on, word)| if is_on { word } else { "" })
            .concat();
        (
            painter.span(
                format!(" {number} {name}{marks} "),
                if Some(window.id) == current { Role::Active } else { Role::Muted },
            ),
            window.focus,
        )
    };
    let mut tabs: Vec<_> = desktop.windows.iter().zip(1..).map(tab).collect();
    let place = desktop.windows.iter().position(|window| Some(window.id) == current).unwrap_or(0);
    let reach = |tabs: &[(Span, PaneId)]| tabs.iter().map(|(span, _)| span.width()).sum::<usize>();
    let first =
        (0..place).find(|&first| reach(&tabs[first..=place]) <= usize::from(area.width / 2)).unwrap_or(place);
    tabs.drain(..first);

    let plain = |command: &Command| (app.key(*command), command.hint());
    let is_taken = matches!(app.host.panes.focus(), Some((_, Content::Takeover { .. })));
    let beside_help = own_keys.strip_suffix(&[Help]);
    let hints: Vec<_> = match app.host.panes.prefix {
        Prefixed::Pressed => [SplitRight, SplitDown, NewWindow, Zoom, ClosePane, History, Leaving, Help]
            .iter()
            .map(plain)
            .collect(),
        _ if own_keys.is_empty() => {
            let approval = (app.fleet().count(|board| board.approvals.len()) > 0)
                .then(|| (app.prefixed(NextApproval), NextApproval.hint()));
            approval
                .into_iter()
                .chain(is_taken.then(|| (app.prefixed(TakeOver), "hand back")))
                .chain([Leaving, Help].map(|command| (app.prefixed(command), command.hint())))
                .collect()
        }
        _ if let Some(own) = beside_help => {
            let ways_out =
                [(app.key(Prefix), "panes"), (app.prefixed(Leaving), Leaving.hint()), plain(&Help)];
            own.iter().map(plain).chain(ways_out).collect()
        }
        _ => own_keys.iter().map(plain).chain([(app.key(Prefix), "panes")]).collect(),
    };
    let hints = hints_keeping(
        if beside_help.is_some() { 2 } else { 1 },
        &hints,
        painter,
        usize::from(area.width).saturating_sub(reach(&tabs).min(usize::from(area.width / 2)) + 1),
    );
    let mut x = area.x;
    for (span, pane) in &tabs {
        app.surface
            .hits
            .push((Rect { x, width: span.width() as u16, ..area }.intersection(area), Hit::Window(*pane)));
        x = x.saturating_add(span.width() as u16);
    }
    frame.render_widget(
        spread(tabs.into_iter().map(|(span, _)| span).collect(), hints.spans, area.width.into()),
        area,
    );
}
