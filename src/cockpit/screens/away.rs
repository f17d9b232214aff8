//! One screen for an absence: what waits, what failed, what was denied and what finished.

use ratatui::{
    layout::Rect,
    text::{Line, Span},
};

use crate::{
    cockpit::{
        context::{Canvas, Context, Focus, Screen, Spot, View, commands, split_top},
        hosts::Host,
        selection::{go_to_session, may_change_host, select_host},
        widgets::{
            Lines, Painter, Scroll, indent,
            paint::{diff, markdown},
            spread, step_clamped,
        },
    },
    command::report::away::{changes_and_cost, heading, headline},
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{SessionId, text},
    protocol::{AwayItem, AwayKind},
};

#[derive(Default)]
pub struct AwayScreen {
    place: usize,
    scroll: Scroll,
}

impl AwayScreen {
    /// The selected row, if its host is the current one.
    fn selected<'a>(&self, cx: &'a Context) -> Option<&'a AwayItem> {
        cx.hosts
            .away_items()
            .get(self.place)
            .filter(|(host, _)| host.id == cx.hosts.current)
            .map(|(_, item)| *item)
    }
}

impl Screen for AwayScreen {
    fn scope(&self, _: &Context) -> Scope {
        Scope::Away
    }

    fn target(&self, cx: &Context) -> Option<SessionId> {
        self.selected(cx)?.session
    }

    fn hints(&self, cx: &Context) -> Vec<Command> {
        let item = self.selected(cx);
        commands![NextApproval, OpenNews if item.is_some(), Diff if item.is_some_and(|item| item.changes.is_some()), Resume, Back, Help]
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        match (command, self.selected(cx)) {
            (Command::OpenNews, Some(&AwayItem { session: Some(session), approval, .. })) => {
                go_to_session(cx, session);
                if let Some(approval) = approval.filter(|id| cx.board().approvals.contains_key(id)) {
                    (cx.selected.approval, cx.focus) = (Some(approval), Focus::Card);
                }
            }
            (Command::OpenNews, Some(_)) => cx.show(View::SCHEDULES),
            _ => return false,
        }
        true
    }

    fn step(&mut self, by: isize, cx: &mut Context) {
        let all = cx.hosts.away_items();
        self.place = step_clamped(self.place, by, all.len());
        if let Some(host) = all.get(self.place).map(|(host, _)| host.id) {
            select_host(cx, host);
        }
    }

    fn click(&mut self, spot: Spot, cx: &mut Context) {
        if let Spot::Row(place) = spot {
            self.place = place;
            self.step(0, cx);
        }
    }

    fn select(&mut self, cx: &mut Context) {
        if may_change_host(cx) || !cx.hosts.are_several() {
            self.step(0, cx);
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let cx = canvas.cx;
        let painter = canvas.painter;
        let news = canvas.cx.hosts.away_items();
        let block = canvas.titled("While you were away", true).title_bottom(canvas.counter(
            self.place,
            news.len(),
            0,
        ));
        let inner = canvas.block(block, area);
        let width = usize::from(inner.width);
        let reports = cx.hosts.all.iter().filter_map(|host| {
            let label = cx.hosts.label(host);
            let gap = if label.is_empty() { "" } else { " " };
            Some(format!("{label}{gap}{}", headline(host.away.as_ref()?)))
        });
        let summary: Lines = reports.flat_map(|text| painter.prose(&text, Role::Text, width)).collect();
        let [top, list] = split_top(inner, (summary.len() + 1).min((inner.height / 3).into()));
        canvas.lines(summary, top);
        if news.is_empty() {
            let advice = format!(
                "What finishes, fails or is denied in your absence is listed here. {} goes back.",
                cx.key(Command::Back)
            );
            return canvas.empty(list, "Nothing has happened", &advice);
        }
        // Each line, with the place of its item if it has one.
        let mut lines = Vec::new();
        for (place, (host, item)) in news.iter().enumerate() {
            if place == 0 || news[place - 1].1.kind != item.kind {
                lines.extend((place > 0).then(|| (Line::default(), None)));
                lines.push((painter.span(heading(item.kind), Role::Heading).into(), None));
            }
            lines.push((line(cx, host, item, width), Some(place)));
            let detail = detail(item);
            let room = width.saturating_sub(2);
            let detail =
                if place == self.place { detail.as_str().into() } else { text::truncate(&detail, room) };
            lines.extend(
                indent(painter.prose(&detail, Role::Muted, room), 2)
                    .into_iter()
                    .map(|line| (line, Some(place))),
            );
        }
        let is_chosen = |(_, place): &(Line, Option<usize>)| *place == Some(self.place);
        let first = lines.iter().position(is_chosen).unwrap_or(0);
        let last = lines.iter().rposition(is_chosen).unwrap_or(0);
        // Its heading and its detail stay in sight with it.
        let [_, _, window] = [first.saturating_sub(1), last, first]
            .map(|line| self.scroll.window_with(line, lines.len(), list.height.into()));
        for ((line, place), area) in lines.drain(window).zip(list.rows()) {
            canvas.row(area, line, place == Some(self.place));
            canvas.spot(area, place.map_or(Spot::Page, Spot::Row));
        }
    }
}

fn line(cx: &Context, host: &Host, item: &AwayItem, width: usize) -> Line<'static> {
    let (sign, role) = match item.kind {
        AwayKind::Waits => (if item.approval.is_some() { "▲ " } else { "◌ " }, Role::Attention),
        AwayKind::Failed => ("✗ ", Role::Error),
        AwayKind::Denied => ("⊘ ", Role::Attention),
        AwayKind::Finished => ("✓ ", Role::Success),
    };
    let painter = &cx.painter;
    let name = text::fit(&(cx.hosts.label(host) + &item.name), (width / 6).clamp(8, 24));
    let time =
        painter.muted(if cx.is_narrow { String::new() } else { format!("{:.5} ", text::clock(item.at)) });
    let left = vec![
        painter.span(sign, role),
        time,
        painter.span(name + " ", Role::Accent),
        painter.text(&item.summary),
    ];
    spread(left, totals(item, painter), width)
}

/// An agent's last words are Markdown, and a cause is plain text.
fn detail(item: &AwayItem) -> String {
    let words = (item.kind == AwayKind::Finished).then(|| markdown::unmarked(&item.detail));
    // Joined into one line, a block of code can parse as nothing but its fence.
    words.filter(|words| !words.is_empty()).unwrap_or_else(|| item.detail.clone())
}

/// Lines are counted as in the other views.
fn totals(item: &AwayItem, painter: &Painter) -> Vec<Span<'static>> {
    let cost = changes_and_cost(&AwayItem { changes: None, ..item.clone() });
    let Some(sum) = item.changes else { return vec![painter.muted(cost)] };
    let mut spans = vec![painter.muted(text::plural(sum.files, "file") + " ")];
    spans.extend(diff::counts(sum.added, sum.removed, painter));
    spans.extend((!cost.is_empty()).then(|| painter.muted(format!(", {cost}"))));
    spans
}
