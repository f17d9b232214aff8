//! The commands about one session.

use anyhow::anyhow;
use clap::ValueEnum;
use strum::VariantArray;

use super::{changes, panes, rollover};
use crate::{
    cockpit::{
        context::{Context, Focus, View, call, calls},
        overlays::{Inspector, Outcome, Prompt, confirm, editor, line, tell},
        widgets::{Field, Motion},
    },
    command::unless_default,
    config::keys::Command,
    model::{ApprovalMode, Offer, Session, SessionId, text},
    protocol::{
        AgentStatus, CompletionKind, Extent, Folder, HandoverRequest, HandoverTarget, NewPane, PaneOf, Reply,
        Request, SessionOp, Target, TemporaryFile, TemporaryFiles,
    },
};

/// Shows a file in the session's sandbox, since an agent has written it. Without a pager, the pane's history scrolls.
const VIEWER: &str =
    r#"if command -v less >/dev/null; then exec less -- "$1"; fi; cat -v -- "$1"; read -r _"#;

pub fn perform(cx: &mut Context, command: Command) {
    let Some(session) = cx.target().cloned() else {
        return cx.say(format!("No session is selected. Press {} to start one.", cx.key(Command::New)));
    };
    let (id, name) = (session.id, &session.name);
    let change = move |op| Request::Session(id.into(), op);
    match command {
        Command::Open => cx.focus = Focus::Transcript,
        Command::Message if panes::focus_session(cx, id) => cx.focus = Focus::Composer,
        Command::Message => cx.show_session(id, Focus::Composer),
        Command::InPane => panes::show_session(cx, id),
        Command::TakeOver => panes::take_over(cx, &session),
        Command::Stop => {
            cx.say(format!("Stopping {name}…"));
            tell(cx, change(SessionOp::Stop));
        }
        Command::Resume => {
            tell(cx, calls::submit(cx, Target::Resume(id.into()), None, &[]));
            cx.scroll_transcript(Motion::End);
        }
        Command::PlanMode => tell(cx, change(SessionOp::SetPlanMode(!session.plan_mode))),
        Command::Mode => pick_mode(cx, &session),
        Command::SwitchAgent => pick_agent(cx, session, HandoverTarget::SameSession),
        Command::Fork => pick_agent(cx, session, HandoverTarget::Fork { name: None, isolate: false }),
        Command::TemporaryFiles => {
            call!(change(SessionOp::ListTemporaryFiles), Reply::TemporaryFiles(found) => found)
                .then(cx, move |cx, found| pick_temporary_file(cx, id, &found))
        }
        Command::MountPath => line::open(cx, "session mount . ", ""),
        Command::ExportSession => line::open(cx, &format!("session export . --output {id}.md"), ""),
        Command::Diff => {
            cx.selected.session = Some(id);
            cx.show(View::REVIEW);
        }
        Command::Compare if session.team.is_none() => {
            cx.say(format!("{name} is in no team, so there is nothing to compare."))
        }
        Command::Compare => {
            cx.selected.session = Some(id);
            cx.show(View::COMPARE);
        }
        Command::Dev => panes::open(cx, panes::new_pane(cx, PaneOf::Dev(id.into()), None)),
        Command::UndoTurn | Command::Rewind | Command::Redo => changes::undo(cx, id, command, Extent::Latest),
        Command::Land => changes::land(cx, &session),
        Command::Archive => rollover::archive(cx, &session),
        Command::Rollover => rollover::make_room(cx, &session),
        Command::Why => {
            let turn = cx.transcripts.get(&id).and_then(|transcript| transcript.borrow().selected_turn());
            cx.open(Inspector::new(&session, turn));
        }
        Command::Model => {
            let field = Field::completing(CompletionKind::Model(session.agent), &session.cwd);
            Prompt::new(format!("Model of {name}"), "Type its name; `default` is the agent's own.", field)
                .request(cx, move |_, word| Ok(change(SessionOp::SetModel(unless_default(word.to_owned())))));
        }
        Command::Effort => {
            let field = Field::completing(CompletionKind::Effort(session.agent), &session.cwd);
            Prompt::new(format!("Effort of {name}"), "Pick a level; `default` is the agent's own.", field)
                .request(cx, move |_, word| {
                    Ok(change(SessionOp::SetEffort(unless_default(word.to_owned()))))
                });
        }
        Command::Rename => Prompt::new("Rename", "", Field::one_line(name))
            .request(cx, move |_, name| Ok(change(SessionOp::Rename(name.to_owned())))),
        Command::Remove => {
            let text = "This stops it, and deletes its queue and its history in Pilothouse. Your files and the audit log stay.";
            confirm::request(
                cx,
                format!("Remove {name}?"),
                text,
                ["remove", "keep"],
                change(SessionOp::Remove),
            );
        }
        _ => {}
    }
}

fn pick_mode(cx: &mut Context, session: &Session) {
    let (id, now) = (session.id, session.approvals);
    let offer = |mode: &ApprovalMode| {
        Offer::new(
            mode.to_string(),
            &format!("{}{}", if *mode == now { "as now: " } else { "" }, mode.description()),
        )
    };
    let possible = ApprovalMode::VARIANTS.iter().filter(|mode| mode.check(session.sandbox).is_ok());
    let caution = match session.sandbox.contains() {
        true => "",
        false => " It has no sandbox: a write runs the project's code with all your rights.",
    };
    let field = Field::choices(possible.map(offer)).starting_on(&now.to_string());
    let prompt = Prompt::new(
        format!("Approvals of {}", session.name),
        format!("It is in {now} mode.{caution}"),
        field,
    );
    prompt.request(cx, move |_, word| {
        let mode = ValueEnum::from_str(word, true)
            .map_err(|_| anyhow!("There is no mode {word:?}; pick with the arrows."))?;
        Ok(Request::Session(id.into(), SessionOp::SetApprovals(mode)))
    });
}

/// The first step of a switch or a fork. The second is its hand-over.
fn pick_agent(cx: &mut Context, Session { id, name, profile, cwd, .. }: Session, target: HandoverTarget) {
    calls::inspect(cx, Some(&cwd)).then(cx, move |cx, Folder { mut agents, .. }| {
        let is_fork = target != HandoverTarget::SameSession;
        agents.retain(|agent| agent.missing.is_none());
        agents.sort_by_key(|agent| (agent.name == profile) != is_fork);
        let offer = |agent: &AgentStatus| {
            Offer::new(&agent.name, if agent.name == profile { "as now" } else { &agent.title })
        };
        let (title, intro) = match is_fork {
            true => (format!("Fork {name} with"), "A new session gets a hand-over, which you see next."),
            false => (
                format!("Switch {name} to"),
                "A turn that runs is stopped. The agent gets a hand-over, which you see next.",
            ),
        };
        Prompt::new(title, intro, Field::choices(agents.iter().map(offer))).ask(cx, move |cx, profile| {
            let request = HandoverRequest {
                session: id.into(),
                target: target.clone(),
                profile: Some(profile.to_owned()),
                model: None,
                sandbox: None,
                handover: None,
                environment: cx.environment(),
            };
            Ok(Outcome::Wait(editor::open::handover(cx, request)))
        });
    });
}

fn pick_temporary_file(cx: &mut Context, session: SessionId, found: &TemporaryFiles) {
    if found.files.is_empty() {
        return cx.say("Its /tmp has no file.");
    }
    let offer = |file: &TemporaryFile| {
        Offer::new(&file.name, &format!("{} · {}", text::bytes(file.bytes), text::moment(file.modified)))
    };
    let intro = format!("Your own programs find them in {}.", cx.path(&found.folder));
    Prompt::new("Open a file of its /tmp", intro, Field::choices(found.files.iter().map(offer))).then(
        cx,
        move |cx, name| {
            let command = ["sh", "-c", VIEWER, "sh", &format!("/tmp/{name}")].map(String::from).into();
            panes::open(
                cx,
                NewPane { command, ..panes::new_pane(cx, PaneOf::Sandbox(session.into()), None) },
            );
        },
    );
}
