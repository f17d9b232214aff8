//! The audit log: every decision, newest first. The cockpit keeps it only while it is shown.

use std::{collections::BTreeMap, sync::Arc};

use ratatui::{layout::Rect, text::Line, widgets::Paragraph};

use super::approvals::tabbed;
use crate::{
    cockpit::{
        context::{
            Canvas, Context, Notice, Screen, Spot, Subscription, View, accepted, call, commands, requests,
            split_bottom,
        },
        hosts::Pending,
        overlays::Reader,
        widgets::{Scroll, spread, step_clamped},
    },
    command::report,
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{Class, Decision, Resolution, Seq, SessionId, text},
    protocol::{Listing, Page, Reply, Request, Update},
};

/// Past this, the oldest are dropped, and fetched again on the way down.
const MOST_KEPT: usize = 2000;
/// The next page is fetched when the selection is this near the end.
const NEAR: usize = 100;

#[derive(Default)]
pub struct LogScreen {
    decisions: BTreeMap<Seq, Arc<Decision>>,
    /// Where the next page begins; 0 is the newest.
    older: i64,
    is_whole: bool,
    /// None follows the newest.
    selected: Option<Seq>,
    page: Pending<i64, Page<Decision>>,
    subscription: Subscription,
    scroll: Scroll,
}

impl LogScreen {
    fn place(&self) -> usize {
        self.selected.map_or(0, |seq| self.decisions.range(seq..).count().saturating_sub(1))
    }

    fn selected(&self) -> Option<&Decision> {
        self.decisions.values().nth_back(self.place()).map(Arc::as_ref)
    }

    fn go_to(&mut self, place: usize) {
        let place = step_clamped(place, 0, self.decisions.len());
        self.selected = self.decisions.keys().nth_back(place).copied().filter(|_| place > 0);
    }

    fn count_below(&self) -> usize {
        self.decisions.len() - self.place()
    }
}

impl Screen for LogScreen {
    fn scope(&self, _: &Context) -> Scope {
        Scope::Log
    }

    fn target(&self, _: &Context) -> Option<SessionId> {
        self.selected().map(|decision| decision.session)
    }

    fn hints(&self, _: &Context) -> Vec<Command> {
        commands![NextApproval, OpenDecision if !self.decisions.is_empty(), Rules, Back, Help]
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        match (command, self.selected()) {
            (Command::NextPane, _) => cx.show(View::RULES),
            (Command::OpenDecision, Some(decision)) => {
                cx.open(Reader::verbatim("Decision", report::decision(decision)))
            }
            _ => return false,
        }
        true
    }

    fn step(&mut self, by: isize, _: &mut Context) {
        self.go_to(self.place().saturating_add_signed(by));
    }

    fn click(&mut self, spot: Spot, _: &mut Context) {
        if let Spot::Row(place) = spot {
            self.go_to(place);
        }
    }

    fn fetch(&mut self, cx: &mut Context) {
        if let Some((asked, result)) = self.page.take().filter(|(asked, _)| *asked == self.older) {
            // A refusal ends the log, or it would be asked for again at once.
            let Page { items, next } = accepted(cx, result).unwrap_or(Page { items: Vec::new(), next: None });
            (self.older, self.is_whole) = (next.unwrap_or(asked), next.is_none());
            self.decisions.extend(items.into_iter().map(|decision| (decision.seq, Arc::new(decision))));
        }
        if cx.host().is_offline() {
            return;
        } else if self.subscription.start(cx) {
            requests::send(cx, cx.hosts.current, Request::WatchDecisions(true));
        }
        if !self.is_whole && (self.older == 0 || self.count_below() < NEAR) && !self.page.is_waiting() {
            let request = Request::List { listing: Listing::LatestDecisions, after: self.older };
            self.page = call!(request, Reply::Decisions(page) => page).fetch(cx, self.older);
        }
    }

    fn notify(&mut self, notice: &Notice, cx: &mut Context) {
        match notice {
            Notice::Connected => self.subscription = Subscription::default(),
            Notice::Shown { .. } | Notice::HostChanged | Notice::Outdated => {
                self.subscription.stop(cx, Request::WatchDecisions(false));
                *self = Self::default();
            }
            Notice::Pushed(Update::Decision(decision)) if cx.view == View::LOG => {
                self.decisions.insert(decision.seq, decision.clone());
                if self.decisions.len() > MOST_KEPT && self.count_below() > 2 * NEAR {
                    self.decisions.pop_first();
                    (self.older, self.is_whole) =
                        (self.decisions.keys().next().map_or(0, |seq| seq.0), false);
                }
            }
            _ => {}
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let cx = canvas.cx;
        let place = self.place();
        let count = self.decisions.len();
        let about = self.selected().map(report::decision).unwrap_or_default();
        let about = cx.painter.prose(
            &about[..about.floor_char_boundary(2000)],
            Role::Text,
            area.width.saturating_sub(4).into(),
        );
        let [top, bottom] =
            split_bottom(area, if about.is_empty() { 0 } else { (area.height / 3).min(8).into() });
        canvas.render(Paragraph::new(about).block(canvas.titled("Decision", false)), bottom);
        let counter =
            (count > 0).then(|| format!("{} of {count}{}", place + 1, if self.is_whole { "" } else { "+" }));
        let inner =
            canvas.block(tabbed(canvas).title_bottom(canvas.note(counter, Role::Muted).right_aligned()), top);
        if count == 0 && self.is_whole {
            let new = cx.key(Command::New);
            let advice = format!(
                "Every decision is kept here, with who or which rule made it. Press {new} to start a session."
            );
            return canvas.empty(inner, "Nothing has been decided yet", &advice);
        }
        let window = self.scroll.window_with(place, count, inner.height.into());
        canvas.list(inner, window, Some(place), self.decisions.values().rev(), |place, one| {
            (line(cx, one, inner.width.into()), Spot::Row(place))
        });
    }
}

fn line(cx: &Context, one: &Decision, width: usize) -> Line<'static> {
    let (sign, role) = match one.resolution {
        Resolution::Allowed | Resolution::Answered => ("✓ ", Role::Success),
        Resolution::AllowedOutside => ("↗ ", Role::Attention),
        Resolution::Denied => ("⊘ ", Role::Attention),
        Resolution::Withdrawn => ("■ ", Role::Muted),
    };
    let painter = &cx.painter;
    let class = report::class_or_kind(one.class, one.kind);
    let left = vec![
        painter.muted(if cx.is_narrow { String::new() } else { text::clock(one.at) + " " }),
        painter.span(sign, role),
        painter.muted(text::fit(&one.name, (width / 6).min(20))),
        painter.span(
            format!(" {class:<5} "),
            if one.class == Some(Class::Risky) { Role::Error } else { Role::Muted },
        ),
        painter.text(text::one_line(&one.summary, width)),
    ];
    spread(
        left,
        vec![painter.span(one.by(), if one.decider.is_a_person() { Role::Accent } else { Role::Muted })],
        width,
    )
}
