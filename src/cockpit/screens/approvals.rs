//! All that waits, oldest first, and the selected one's card below what led to it.

use ratatui::{
    layout::{Constraint, Layout, Rect},
    text::Line,
    widgets::Block,
};
use unicode_width::UnicodeWidthStr;

use crate::{
    cockpit::{
        context::{Canvas, Context, Notice, Query, Screen, Spot, View, calls, commands},
        conversation::{
            self, card,
            transcript::{self, Facts},
        },
        hosts::Host,
        selection::{self, may_change_host, select_host},
        widgets::{Scroll, spread},
    },
    command::report,
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{Approval, Class, SessionId, text},
    protocol::Rulebook,
};

#[derive(Default)]
pub struct ApprovalsScreen {
    /// While nothing waits, the agents' own rules are offered.
    rules: Query<(), Rulebook>,
    scroll: Scroll,
}

/// The frame of the inbox, the log and the rules, which names all three.
pub fn tabbed(canvas: &Canvas) -> Block<'static> {
    let cx = canvas.cx;
    let tab = |(view, name): (View, &str)| match view == cx.view {
        true => cx.painter.span(format!(" {name} "), Role::Active),
        false => cx.painter.muted(format!(" {name} [{}] ", cx.key(view.0))),
    };
    let tabs = [(View::APPROVALS, "Waiting"), (View::LOG, "Log"), (View::RULES, "Rules")];
    canvas.panel(tabs.map(tab).into(), cx.view != View::APPROVALS)
}

impl Screen for ApprovalsScreen {
    fn scope(&self, _: &Context) -> Scope {
        Scope::Card
    }

    fn target(&self, cx: &Context) -> Option<SessionId> {
        cx.card().map(|card| card.session)
    }

    fn hints(&self, cx: &Context) -> Vec<Command> {
        if cx.target().is_some() { card::hints() } else { commands![Log, Rules, New, Back, Help] }
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        match command {
            Command::NextPane => cx.show(View::LOG),
            _ => return conversation::perform(command, cx),
        }
        true
    }

    fn step(&mut self, by: isize, cx: &mut Context) {
        let all = cx.hosts.approvals().into_iter().map(|(host, one)| (host.id, one.id)).collect();
        cx.selected.approval = selection::step(cx, all, cx.card().map(|card| card.id), by);
    }

    fn click(&mut self, spot: Spot, cx: &mut Context) {
        let Spot::Approval(host, approval) = spot else { return conversation::click(spot, cx) };
        select_host(cx, host);
        cx.selected.approval = Some(approval);
    }

    fn scroll(&mut self, spot: Spot, lines: isize, cx: &mut Context) {
        conversation::scroll(spot, lines, cx);
    }

    fn select(&mut self, cx: &mut Context) {
        if may_change_host(cx)
            && cx.selected.approval.is_none_or(|id| !cx.board().approvals.contains_key(&id))
            && let Some((host, first)) =
                cx.hosts.approvals().into_iter().min_by_key(|(host, _)| host.is_offline())
        {
            self.click(Spot::Approval(host.id, first.id), cx);
        }
    }

    fn fetch(&mut self, cx: &mut Context) {
        self.rules.fetch(cx, (), |cx, ()| calls::rules(cx));
    }

    fn notify(&mut self, notice: &Notice, _: &mut Context) {
        super::rules::notify(&mut self.rules, notice);
    }

    fn badge(&self, cx: &Context) -> (&'static str, usize, Role) {
        ("▲", cx.hosts.count(|board| board.approvals.len()), Role::Attention)
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let cx = canvas.cx;
        let all = canvas.cx.hosts.approvals();
        let list = (all.len().min(usize::from(area.height / 3)) as u16).max(1) + 2;
        let card = card::height(cx, area.width).min(area.height.saturating_sub(list));
        let [top, middle, bottom] =
            Layout::vertical([Constraint::Length(list), Constraint::Fill(1), Constraint::Length(card)])
                .areas(area);
        let inner = canvas.block(tabbed(canvas), if all.is_empty() { area } else { top });
        if all.is_empty() {
            let [log, rules] = [Command::Log, Command::Rules].map(|command| cx.key(command));
            let advice = match self.rules.value().map_or(0, |book| book.own.offered.len()) {
                0 => format!(
                    "What is risky, and every question, waits here. Press {log} to see what was decided."
                ),
                own => format!(
                    "Your agents' own settings have {}. Press {rules} to look at them and import them.",
                    text::plural(own, "rule")
                ),
            };
            return canvas.empty(inner, "Nothing waits for you", &advice);
        }
        let selected = cx.card().map(|card| (cx.hosts.current, card.id));
        let place = all.iter().position(|(host, one)| Some((host.id, one.id)) == selected);
        let window = self.scroll.window_with(place.unwrap_or(0), all.len(), inner.height.into());
        canvas.list(inner, window, place, all, |_, (host, one)| {
            (line(cx, host, one, inner.width.into()).unwrap_or_default(), Spot::Approval(host.id, one.id))
        });
        if let Some(session) = cx.selected.session {
            transcript::draw(canvas, session, middle, Facts::InBorder);
        }
        card::draw(canvas, bottom);
    }
}

fn line(cx: &Context, host: &Host, approval: &Approval, width: usize) -> Option<Line<'static>> {
    let painter = &cx.painter;
    let session = host.board.sessions.get(&approval.session)?;
    let label = cx.hosts.label(host);
    let name = text::fit(&session.name, (width / 4).min(20).saturating_sub(label.width()));
    let class = report::class_or_kind(approval.class, approval.kind);
    let left = vec![
        if host.is_stale() { painter.muted("? ") } else { painter.span("▲ ", Role::Attention) },
        painter.span(label, Role::Accent),
        painter.text(name),
        painter.span(
            format!(" {class:<9}"),
            if approval.class == Some(Class::Risky) { Role::Error } else { Role::Muted },
        ),
        painter.text(text::one_line(&approval.summary, width)),
    ];
    let agent = if session.scripted { "scripted" } else { &session.agent };
    Some(spread(left, vec![painter.muted(if host.is_stale() { "stale" } else { agent })], width))
}
