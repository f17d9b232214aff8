//! The rules: first the suggested ones, then those in force, then those that can be imported from the agents'
//! settings.

use ratatui::layout::Rect;

use super::approvals::tabbed;
use crate::{
    cockpit::{
        context::{Canvas, Context, Notice, Query, Screen, Spot, View, calls, commands, split_bottom},
        overlays::{confirm, line, tell},
        widgets::{Scroll, spread, step_clamped},
    },
    command::report,
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{Effect, Rule, text},
    protocol::{NewRule, Offered, PolicyOp, Request, Rulebook, Suggestion, Update},
};

#[derive(Default)]
pub struct RulesScreen {
    book: Query<(), Rulebook>,
    place: usize,
    scroll: Scroll,
}

enum Row<'a> {
    Suggested(&'a Suggestion),
    Saved(&'a Rule),
    Offered(&'a Offered),
}

pub fn notify(book: &mut Query<(), Rulebook>, notice: &Notice) {
    match notice {
        Notice::HostChanged => *book = Query::default(),
        Notice::Shown { .. } | Notice::Outdated | Notice::Pushed(Update::RulesChanged) => book.expire(),
        _ => {}
    }
}

impl RulesScreen {
    fn offered(&self) -> &[Offered] {
        self.book.value().map_or(&[], |book| &book.own.offered)
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let suggested = self.book.value().into_iter().flat_map(|book| &book.suggestions).map(Row::Suggested);
        let saved = self.book.value().into_iter().flat_map(|book| &book.rules).map(Row::Saved);
        suggested.chain(saved).chain(self.offered().iter().map(Row::Offered))
    }
}

impl Screen for RulesScreen {
    fn scope(&self, _: &Context) -> Scope {
        Scope::Rules
    }

    fn hints(&self, _: &Context) -> Vec<Command> {
        let is_offer = self.rows().nth(self.place).map(|row| !matches!(row, Row::Saved(_)));
        commands![
            NextApproval, Import if is_offer == Some(true), ImportAll if !self.offered().is_empty(), AddRule,
            RemoveRule if is_offer == Some(false), Log, Back, Help,
        ]
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        let offered = self.offered();
        let add = |wanted: &dyn Fn(&&Offered) -> bool| {
            Request::Policy(PolicyOp::Add(
                offered.iter().filter(wanted).map(|offer| offer.rule.clone().into()).collect(),
            ))
        };
        match (command, self.rows().nth(self.place)) {
            (Command::NextPane, _) => cx.show(View::APPROVALS),
            (Command::AddRule, _) => line::open(
                cx,
                "policy add ",
                "Such as `policy add allow 'cargo test *'`; with `--global`, in every project.",
            ),
            (Command::RemoveRule, Some(Row::Saved(rule))) => {
                let NewRule { effect, pattern, scope } = rule.clone().into();
                let request =
                    Request::Policy(PolicyOp::Remove { pattern, effect: Some(effect), scope: Some(scope) });
                confirm::request(cx, "Remove this rule?", rule.to_string(), ["remove", "leave it"], request);
            }
            (Command::Import, Some(Row::Suggested(suggestion))) => {
                tell(cx, Request::Policy(PolicyOp::Add(suggestion.rules().map(Into::into).collect())))
            }
            (Command::Import, Some(Row::Offered(Offered { rule, source }))) => {
                // Without the ask and deny rules of its file, it would reach further than it did.
                let limits = |other: &Rule| rule.effect == Effect::Allow && other.effect != Effect::Allow;
                tell(
                    cx,
                    add(&|offer| offer.source == *source && (offer.rule == *rule || limits(&offer.rule))),
                );
            }
            (Command::ImportAll, _) if offered.is_empty() => {
                cx.say("Your agents' own settings have no rule that is not here already.")
            }
            (Command::ImportAll, _) => {
                let left = match self.book.value().map_or(0, |book| book.own.skipped.len()) {
                    0 => String::new(),
                    skipped => {
                        format!(" {skipped} more cannot be carried over; `:policy import` says which.")
                    }
                };
                let title = format!("Import {}?", text::plural(offered.len(), "rule"));
                let text =
                    format!("They then hold for every agent. The agents' own files stay as they are.{left}");
                confirm::request(cx, title, text, ["import", "leave it"], add(&|_| true));
            }
            _ => return false,
        }
        true
    }

    fn step(&mut self, by: isize, _: &mut Context) {
        self.place = step_clamped(self.place, by, self.rows().count());
    }

    fn click(&mut self, spot: Spot, _: &mut Context) {
        if let Spot::Row(place) = spot {
            self.place = place;
        }
    }

    fn fetch(&mut self, cx: &mut Context) {
        self.book.fetch(cx, (), |cx, ()| calls::rules(cx));
        self.step(0, cx);
    }

    fn notify(&mut self, notice: &Notice, _: &mut Context) {
        notify(&mut self.book, notice);
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let cx = canvas.cx;
        let painter = canvas.painter;
        let inner = canvas.block(tabbed(canvas), area);
        let [always, add, import] =
            [Command::Always, Command::AddRule, Command::Import].map(|command| cx.key(command));
        let note = match (self.book.result(), self.rows().nth(self.place)) {
            (None, _) => return,
            (Some(Err(mistake)), _) => {
                return canvas.empty(inner, "Until this is mended, everything asks", mistake);
            }
            (_, None) => {
                let advice = format!(
                    "Press {always} on a card to allow its like from now on, or {add} here to write a rule."
                );
                return canvas.empty(inner, "No rules yet", &advice);
            }
            (_, Some(Row::Suggested(Suggestion { questions, .. }))) => {
                format!(
                    "Not in force. It would have saved you {questions} questions in the last two weeks; {import} saves it."
                )
            }
            (_, Some(Row::Offered(Offered { source, .. }))) => {
                format!(
                    "Not in force. It is in {}, and {import} imports it, with that file's ask and deny rules.",
                    cx.path(source)
                )
            }
            _ => "Deny wins over ask, and ask over allow. To add one: `:policy add --global deny git push`"
                .to_owned(),
        };
        let width = usize::from(inner.width);
        let note = painter.prose(&note, Role::Muted, width);
        let [list, bottom] = split_bottom(inner, note.len());
        canvas.lines(note, bottom);
        let window = self.scroll.window_with(self.place, self.rows().count(), list.height.into());
        canvas.list(list, window, Some(self.place), self.rows(), |place, row| {
            let of_rule =
                |rule: &Rule| (rule.effect, rule.pattern.to_string(), report::scope(&rule.scope, cx.home()));
            let ((effect, pattern, scope), offer) = match row {
                Row::Suggested(one) => (
                    (Effect::Allow, one.wording(), format!("in {}", cx.path(&one.project))),
                    format!("saves {} questions ", one.questions),
                ),
                Row::Saved(rule) => (of_rule(rule), String::new()),
                Row::Offered(offer) => (of_rule(&offer.rule), "import? ".to_owned()),
            };
            let (effect_role, pattern_role) = match effect {
                _ if !offer.is_empty() => (Role::Muted, Role::Muted),
                Effect::Allow => (Role::Success, Role::Text),
                Effect::Ask => (Role::Attention, Role::Text),
                Effect::Deny => (Role::Error, Role::Text),
            };
            let left =
                vec![painter.span(format!("{effect:<6}"), effect_role), painter.span(pattern, pattern_role)];
            let scope = painter.muted(text::one_line(&scope, width / 3));
            (spread(left, vec![painter.span(offer, Role::Accent), scope], width), Spot::Row(place))
        });
    }
}
