//! The queue and the schedules, one above the other. Whichever view was asked for has the keys.

mod schedules;
mod tasks;

use ratatui::{
    layout::{Constraint, Layout, Rect},
    widgets::Paragraph,
};

use crate::{
    cockpit::{
        context::{Canvas, Context, Screen, Spot, View},
        selection::{self, go_to_task, may_change_host, select_host},
        widgets::Scroll,
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::SessionId,
};

#[derive(Default)]
pub struct QueueScreen {
    tasks: Scroll,
    schedules: Scroll,
}

impl Screen for QueueScreen {
    fn scope(&self, cx: &Context) -> Scope {
        if cx.view == View::QUEUE { Scope::Queue } else { Scope::Schedules }
    }

    fn target(&self, cx: &Context) -> Option<SessionId> {
        tasks::selected(cx).filter(|_| cx.view == View::QUEUE).map(|task| task.session)
    }

    fn hints(&self, cx: &Context) -> Vec<Command> {
        if cx.view == View::QUEUE { tasks::hints(cx) } else { schedules::hints(cx) }
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        match (command, command.scope()) {
            (Command::NextPane, _) if cx.view == View::SCHEDULES => cx.show(View::QUEUE),
            (Command::NextPane | Command::Schedules, _) => cx.show(View::SCHEDULES),
            (_, Scope::Queue) => tasks::perform(cx, command),
            (_, Scope::Schedules) => schedules::perform(cx, command),
            _ => return false,
        }
        true
    }

    fn step(&mut self, by: isize, cx: &mut Context) {
        if cx.view == View::QUEUE {
            let all = cx.hosts.tasks().map(|(host, task)| (host.id, task)).collect();
            cx.selected.task = selection::step(cx, all, cx.selected.task, by);
        } else {
            let all = cx.hosts.schedules().into_iter().map(|(host, one)| (host.id, one.id)).collect();
            cx.selected.schedule = selection::step(cx, all, cx.selected.schedule, by);
        }
    }

    fn click(&mut self, spot: Spot, cx: &mut Context) {
        match spot {
            Spot::Task(host, task) => go_to_task(cx, host, task),
            Spot::Schedule(host, schedule) => {
                select_host(cx, host);
                cx.selected.schedule = Some(schedule);
                cx.show(View::SCHEDULES);
            }
            _ => {}
        }
    }

    fn select(&mut self, cx: &mut Context) {
        match cx.view {
            View::QUEUE if tasks::selected(cx).is_some() => {}
            View::SCHEDULES if schedules::selected(cx).is_some() => {}
            _ if may_change_host(cx) => self.step(0, cx),
            View::QUEUE => {
                let first = cx.board().tasks.iter().next().map(|task| task.id);
                cx.selected.task = first;
            }
            _ => cx.selected.schedule = cx.board().schedules.keys().next().copied(),
        }
    }

    fn badge(&self, cx: &Context) -> (&'static str, usize, Role) {
        ("·", cx.hosts.count(|board| board.tasks.count_queued()), Role::Muted)
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let cx = canvas.cx;
        let width = usize::from(area.width.saturating_sub(4));
        let (about, most, share) = match cx.view {
            View::QUEUE => (tasks::about(cx, width), 8, 4),
            _ => (schedules::about(cx, width), 12, 2),
        };
        let beside = match cx.hosts.count(|board| board.schedules.len()) {
            0 if cx.view == View::QUEUE => 0,
            0 => area.height / 2,
            count => u16::try_from(count + 3).unwrap_or(u16::MAX).min(area.height / share),
        };
        let [beside, below] =
            [beside, about.as_ref().map_or(0, |_| (area.height / 3).min(most))].map(Constraint::Length);
        let [top, middle, bottom] = Layout::vertical([Constraint::Fill(1), beside, below]).areas(area);
        tasks::draw(canvas, &mut self.tasks, top);
        schedules::draw(canvas, &mut self.schedules, middle);
        if let Some((title, lines)) = about {
            canvas.render(Paragraph::new(lines).block(canvas.titled(&title, false)), bottom);
        }
    }
}

/// Names and values on one line.
fn joined(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    Vec::from_iter(facts.into_iter().filter_map(|(name, value)| Some(format!("{name} {}", value?))))
        .join(" · ")
}
