//! The line of tabs at the top, and the hints and messages at the bottom.

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
};

use super::{Hit, channels, hosts, memory};
use crate::{
    cockpit::{
        app::{App, Fleet, View},
        audit::Row,
        paint::{Lines, indent, spread},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{BudgetScope, Reason, SessionState, Task, TaskState, text},
};

/// Of a message. A narrow screen gives it more lines, so that its next step is not cut off.
const MESSAGE_CELLS: usize = 320;
/// Below this width, a tab with no news is only its key.
const ALL_TITLES: u16 = 76;
const CHAT_TAB: u16 = 4;
/// Below this width, the totals take the place of our name.
const NAMED: u16 = 106;

pub fn header(app: &mut App, frame: &mut Frame, area: Rect) {
    let (painter, fleet) = (&app.painter, Fleet(&app.host, &app.others));
    let count = |number: usize, sign: &str, role| {
        (number > 0).then(|| painter.span(format!(" {sign}{number}"), role))
    };
    let tabs = [
        (View::Sessions, Command::Sessions, "Sessions", None),
        (
            View::Approvals,
            Command::Approvals,
            "Approvals",
            count(fleet.count(|board| board.approvals.len()), "▲", Role::Attention),
        ),
        (
            View::Queue,
            Command::Queue,
            "Queue",
            count(fleet.count(|board| board.tasks.count_queued()), "·", Role::Muted),
        ),
        (View::Profiles, Command::Profiles, "Profiles", None),
        (View::Panes, Command::Panes, "Panes", None),
        (View::Memory, Command::Memory, "Memory", count(app.host.proposals, "·", Role::Attention)),
    ];
    let chat = app.host.channel_counts;
    let badge = count(chat.ailing, "✗", Role::Error).or_else(|| count(chat.strangers, "?", Role::Attention));
    let tabs = tabs.into_iter().chain((chat.channels > 0 || app.view == View::Channels).then_some((
        View::Channels,
        Command::Channels,
        "Chat",
        badge,
    )));
    let mut left = vec![painter.span(if area.width < NAMED { "" } else { " pilothouse " }, Role::Accent)];
    let end = |spans: &[Span]| area.x.saturating_add(spans.iter().map(Span::width).sum::<usize>() as u16);
    for (view, command, title, badge) in tabs {
        let start = end(&left);
        let key = app.setting.keymap.label(command);
        match view == app.view.tab() {
            true => left.push(painter.span(format!(" {key} {title} "), Role::Active)),
            false => left.extend([
                painter.span(format!(" {key}"), Role::Muted),
                painter.span(
                    if area.width < ALL_TITLES + if chat.channels > 0 { CHAT_TAB } else { 0 }
                        && badge.is_none()
                    {
                        String::new()
                    } else {
                        format!(" {title}")
                    },
                    Role::Text,
                ),
            ]),
        }
        let padding = if view == app.view.tab() && badge.is_none() { "" } else { " " };
        left.extend(badge.into_iter().chain([Span::raw(padding)]));
        app.surface.hits.push((Rect { x: start, width: end(&left) - start, ..area }, Hit::Tab(view)));
    }

    let sessions = || fleet.hosts().into_iter().flat_map(|host| host.board.sessions.values());
    let in_state = |state| sessions().filter(|session| session.state == state).count();
    let cost = sessions().filter_map(|session| session.usage.cost_usd).reduce(|sum, cost| sum + cost);
    let totals = [
        (in_state(SessionState::Failed), "failed", "✗", Role::Error),
        (in_state(SessionState::Running), "running", "●", Role::Text),
    ];
    let totals = totals.into_iter().filter(|total| total.0 > 0);
    let fits = |right: &[Span]| end(&left).saturating_add(end(right)) < area.width;
    let mut right: Vec<_> = totals
        .clone()
        .map(|(number, what, _, role)| painter.span(format!(" {number} {what} "), role))
        .collect();
    if !fits(&right) {
        right =
            totals.map(|(number, _, sign, role)| painter.span(format!("{sign}{number} "), role)).collect();
    }
    // A budget counts the sessions of one host.
    let today = app
        .host
        .board
        .budgets
        .get(&BudgetScope::Day)
        .filter(|day| day.resets_at.is_some_and(|at| at > app.now));
    right.extend(match today {
        Some(day) => Some(painter.span(
            format!(" today {}% ", day.percent_used()),
            if day.is_used_up(0) { Role::Attention } else { Role::Muted },
        )),
        None => cost.map(|cost| painter.span(format!(" {} ", text::dollars(cost)), Role::Muted)),
    });
    while !right.is_empty() && !fits(&right) {
        right.pop();
    }
    frame.render_widget(spread(left, right, area.width.into()), area);
}

pub fn footer(app: &App, width: usize) -> Lines {
    let offline = hosts::outage(app);
    let message = |(role, text): &(Role, String)| {
        let mut lines = indent(app.painter.prose(text, *role, width.saturating_sub(2)), 1);
        lines.truncate((MESSAGE_CELLS / width.max(1)).clamp(4, 8));
        lines
    };
    let last = match &app.toast {
        // A passing word takes the place of the hints, so that nothing above it moves.
        Some(toast) if app.layers.is_empty() || toast.0 == Role::Error => message(toast),
        _ if app.layers.is_empty() && app.view != View::Panes => vec![app.hints(&commands(app), width)],
        _ => vec![Line::default()],
    };
    offline.iter().flat_map(message).chain(last).collect()
}

/// What is worth pressing now, the most useful first.
pub fn commands(app: &App) -> Vec<Command> {
    use Command::*;
    let state = app.target().map(|session| session.state);
    let when = |applies: bool, command| applies.then_some(command);
    let stop = when(state.is_some_and(SessionState::is_busy), Stop);
    let resume = when(
        app.target().is_some_and(|session| {
            let is_timed = |task: &Task| task.resumes_at.is_some() && task.reason != Some(Reason::Budget);
            session.state.holds_queue()
                || app.host.board.tasks.queued_of(session.id).next().is_some_and(is_timed)
        }),
        Resume,
    );
    let approval = when(
        app.fleet().count(|board| board.approvals.len()) > usize::from(app.focused_card().is_some()),
        NextApproval,
    );
    let task = app.task.and_then(|id| app.host.board.tasks.get(id)).map(|task| task.state);
    let queued = |command| when(task == Some(TaskState::Queued), command);
    let has_changes = app.changes.whole.has_turns();
    let (diff, undo) = (when(has_changes, Diff), when(has_changes && stop.is_none(), UndoTurn));
    let land = when(stop.is_none() && app.target().is_some_and(|session| session.isolation.is_some()), Land);
    let listed = match app.scope() {
        Scope::Terminal | Scope::Prefix | Scope::Editor => return Vec::new(),
        Scope::Memory => memory::commands(app).into_iter().map(Some).collect(),
        Scope::Channels => [approval]
            .into_iter()
            .chain(channels::commands(app).into_iter().chain([Back]).map(Some))
            .collect(),
        Scope::History => return vec![Select, Take, Find, FindAgain, Back],
        Scope::Team => vec![
            approval,
            Some(GoToMember),
            Some(StopTeam),
            Some(ResumeTeam),
            diff,
            land,
            Some(Message),
            Some(TeamMessages),
        ],
        Scope::Transcript if app.view == View::Panes => {
            vec![approval, Some(Message), stop, resume, diff, land, Some(TakeOver), Some(Fold)]
        }
        Scope::Review => {
            let is_inside = app.changes.review.as_ref().is_some_and(|review| review.is_inside);
            let has_comments = app
                .session
                .and_then(|id| app.host.comments.get(&id))
                .is_some_and(|comments| comments.len() > 0);
            let is_undone = app
                .changes
                .review
                .as_ref()
                .and_then(|review| review.list.diff()?.of)
                .is_some_and(|turn| turn.is_undone);
            vec![
                approval,
                when(has_comments, SendComments),
                Some(if is_inside { Comment } else { OpenFile }),
                when(is_inside, NextFile),
                Some(OlderTurn),
                Some(Split),
                Some(Revert),
                Some(if is_undone { Redo } else { UndoTurn }),
                land,
                Some(Editor),
                Some(NextChange),
                Some(Back),
            ]
        }
        Scope::Text => {
            return [Some(Send), stop.map(|_| Steer), Some(Newline), Some(Attach), Some(Leave)]
                .into_iter()
                .flatten()
                .collect();
        }
        Scope::Log => vec![approval, when(app.log.len() > 0, OpenDecision), Some(Rules), Some(Back)],
        Scope::Rules => {
            let is_offer = app.rules.selected().map(|row| matches!(row, Row::Offered(_)));
            let all = when(!app.rules.offered().is_empty(), ImportAll);
            vec![
                approval,
                when(is_offer == Some(true), Import),
                all,
                Some(AddRule),
                when(is_offer == Some(false), RemoveRule),
                Some(Log),
                Some(Back),
            ]
        }
        Scope::Profiles => {
            let (is_inside, has_provider) = (app.profiles.is_inside, app.profiles.tab() == Some("provider"));
            let is_named = !is_inside && app.profiles.selected().is_some_and(|one| !one.implicit);
            vec![
                approval,
                when(!is_inside || app.profiles.row().is_some(), Choose),
                Some(NextTab),
                Some(EditProfile),
                Some(Add),
                when(has_provider, Test),
                when(has_provider, Models),
                when(is_inside, Library),
                when(!is_inside, New),
                when(!is_inside, Launch),
                when(!is_inside, CopyProfile),
                when(is_named, RenameProfile),
                when(is_named, RemoveProfile),
                when(!is_inside, ExportProfile),
                when(!is_inside, ImportProfile),
                Some(Back),
            ]
        }
        Scope::Schedules => {
            let any = |command| when(app.selected_schedule().is_some(), command);
            vec![
                approval,
                Some(AddSchedule),
                any(PauseSchedule),
                any(RunSchedule),
                any(RemoveSchedule),
                any(LastRun),
                Some(Queue),
            ]
        }
        Scope::Away => {
            let item = app.news_item();
            vec![
                approval,
                item.map(|_| OpenNews),
                when(item.is_some_and(|item| item.changes.is_some()), Diff),
                resume,
                Some(Back),
            ]
        }
        Scope::Queue if state.is_none() => vec![Some(New), Some(Schedules), Some(Line), Some(Quit)],
        Scope::Card if state.is_none() => vec![Some(Log), Some(Rules), Some(New), Some(Back)],
        _ if state.is_none() => vec![Some(New), Some(Line), Some(Quit)],
        Scope::Transcript => vec![
            approval,
            Some(Fold),
            Some(Message),
            stop,
            resume,
            diff,
            Some(Why),
            Some(Raw),
            Some(Copy),
            Some(Back),
            Some(FoldAll),
            Some(Bottom),
        ],
        Scope::Card => vec![approval, Some(Message), Some(Back), Some(Mode), Some(Log), Some(Rules)],
        Scope::Queue => {
            let ended = task.is_some_and(TaskState::has_ended);
            vec![
                queued(Edit),
                when(!ended, Cancel),
                when(ended, Retry),
                queued(Earlier),
                queued(Later),
                resume,
                Some(GoToSession),
                approval,
                Some(Schedules),
                queued(Priority),
                queued(After),
            ]
        }
        Scope::List | Scope::Anywhere => {
            vec![
                approval,
                Some(New),
                Some(Message),
                stop,
                resume,
                diff,
                land,
                undo,
                Some(Open),
                Some(Quit),
                Some(Line),
                Some(Search),
                Some(Filter),
                Some(Mode),
                Some(Model),
                Some(PlanMode),
                Some(NewTeam),
                Some(InPane),
                Some(TakeOver),
                Some(SwitchAgent),
                Some(Fork),
                Some(Why),
                Some(Rollover),
                Some(Usage),
                Some(Away),
            ]
        }
    };
    listed.into_iter().flatten().chain([Help]).collect()
}
