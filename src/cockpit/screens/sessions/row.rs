//! Paints one session's row of the board, in as many columns as there is room for.

use ratatui::text::{Line, Span};

use crate::{
    cockpit::{
        context::Context,
        conversation::status,
        hosts::Host,
        widgets::{Painter, paint::diff, spread, width_of},
    },
    config::theme::Role,
    model::{Session, text},
};

/// Below this width, a row has only the name and the stage.
const WITH_WORDS: usize = 56;
const WITH_AGENT: usize = 92;
const STAGE: usize = 13;
const AGENT: usize = 9;
const AGE: usize = 4;

/// The width of each column. One that no session has a use for takes none.
pub struct Columns {
    all: usize,
    name: usize,
    size: usize,
    check: usize,
}

fn name(cx: &Context, host: &Host, session: &Session) -> Vec<Span<'static>> {
    // A member's name begins with that of its team, which stands above it.
    let own = host.board.team_of(session).map(|team| {
        format!("  {}", session.name.strip_prefix(&format!("{}-", team.name)).unwrap_or(&session.name))
    });
    let role = match cx.hosts.outline.marked.contains(&(host.id, session.id)) {
        _ if host.is_stale() => Role::Muted,
        true => Role::Key,
        false => Role::Text,
    };
    match own {
        Some(own) => vec![cx.painter.span(own, role)],
        None => {
            vec![cx.painter.span(cx.hosts.label(host), Role::Accent), cx.painter.span(&session.name, role)]
        }
    }
}

fn size(session: &Session, painter: &Painter) -> Vec<Span<'static>> {
    session.work.size.map(|size| diff::counts(size.added, size.removed, painter)).unwrap_or_default()
}

fn port(host: &Host, session: &Session) -> String {
    let more = if session.ports.len() > 1 { "+" } else { "" };
    let first = session.ports.first().filter(|_| !host.is_stale());
    first.map(|port| format!(":{}{more} ", port.host)).unwrap_or_default()
}

fn cell(left: Vec<Span<'static>>, right: Vec<Span<'static>>, width: usize) -> Vec<Span<'static>> {
    if width == 0 { Vec::new() } else { spread(left, right, width).spans }
}

impl Columns {
    /// The widths suit all sessions, so that nothing shifts while the board scrolls.
    pub fn measure(cx: &Context, all: usize) -> Self {
        let mut columns = Self { all, name: 0, size: 0, check: 0 };
        for (host, session) in cx.hosts.outline.sessions().filter_map(|key| cx.hosts.session(key)) {
            columns.name = columns.name.max(width_of(&name(cx, host, session)));
            if session.work.size.is_some() {
                columns.size = columns.size.max(width_of(&size(session, &cx.painter)) + 1);
            }
            columns.check = columns.check.max(2 * usize::from(session.work.check.is_some()));
        }
        Self { name: columns.name.min((all / 4).max(16)), ..columns }
    }

    /// `says_scripted` is false where the heading above has said that already.
    pub fn row(&self, cx: &Context, host: &Host, session: &Session, says_scripted: bool) -> Line<'static> {
        let (painter, marked) = (&cx.painter, &cx.hosts.outline.marked);
        let (sign, role, stage) =
            if host.is_stale() { ("?", Role::Muted, "stale") } else { status::of_session(session) };
        let mark = if marked.contains(&(host.id, session.id)) { "* " } else { "  " };
        let mut left = Vec::from_iter((!marked.is_empty()).then(|| painter.span(mark, Role::Key)));
        left.push(painter.span(format!("{sign} "), role));
        let unread = painter.span(if session.work.unread { " • " } else { "   " }, Role::Attention);
        let is_scripted = session.scripted && says_scripted;
        if self.all < WITH_WORDS {
            left.extend(name(cx, host, session));
            let unread = Some(painter.span("• ", Role::Attention)).filter(|_| session.work.unread);
            // The sign already gives the stage.
            let word = painter.span(if is_scripted { "scripted" } else { stage }, role);
            return spread(left, unread.into_iter().chain([word]).collect(), self.all);
        }
        left.extend(cell(name(cx, host, session), Vec::new(), self.name));
        left.extend([unread, painter.span(text::fit(stage, STAGE), role)]);
        let mut right = vec![painter.span(port(host, session), Role::Accent)];
        if self.all >= WITH_AGENT {
            right.push(
                painter.muted(text::fit(if session.scripted { "scripted" } else { &session.profile }, AGENT)),
            );
        } else if is_scripted {
            left.push(painter.muted("scripted · "));
        }
        let (words, role) = status::next_step(&host.board, session);
        left.push(painter.span(words, if host.is_stale() { Role::Muted } else { role }));

        right.extend(cell(Vec::new(), size(session, painter), self.size));
        let check = session.work.check.map(status::of_check).map(|(sign, role)| painter.span(sign, role));
        right.extend(cell(Vec::new(), Vec::from_iter(check), self.check));
        let since = match host.board.approvals_of(session.id).next() {
            Some(card) => card.at,
            None => session.work.ended_at.unwrap_or(session.active_at).max(session.active_at),
        };
        right.push(painter.muted(format!("{:>AGE$}", text::age(cx.now.duration_since(since)))));
        spread(left, right, self.all)
    }
}
