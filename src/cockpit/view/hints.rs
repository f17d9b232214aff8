//! Which keys the last line offers.

use super::{channels, memory};
use crate::{
    cockpit::{
        app::{App, View},
        audit::Row,
    },
    config::keys::{Command, Scope},
    model::{Reason, SessionState, Task, TaskState},
};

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
            let has_file = app.changes.review.as_ref().is_some_and(|review| review.selected().is_some());
            let has_turns = app
                .changes
                .review
                .as_ref()
                .and_then(|review| review.list.diff())
                .is_none_or(|diff| !diff.turns.is_empty());
            vec![
                approval,
                when(has_comments, SendComments),
                when(has_file, if is_inside { Comment } else { OpenFile }),
                when(has_file && is_inside, NextFile),
                when(has_turns, OlderTurn),
                when(has_file, Split),
                when(has_file, Revert),
                when(has_turns, if is_undone { Redo } else { UndoTurn }),
                land,
                when(has_file, Editor),
                when(has_file, NextChange),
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
                any(EditSchedule),
                any(Reschedule),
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
        Scope::List if state.is_none() => vec![Some(New), Some(Line), Some(Quit), Some(Unarchive)],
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
                Some(SetBudget),
                Some(Away),
                when(app.scope() == Scope::List, Unarchive),
            ]
        }
    };
    listed.into_iter().flatten().chain([Help]).collect()
}
