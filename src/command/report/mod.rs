//! Replies and events as plain text for a person. What comes from an agent is made safe for a terminal here.

pub mod away;
pub mod changes;
pub mod channels;
pub mod history;
pub mod markdown;
pub mod memory;
pub mod panes;
pub mod profile;
pub mod tasks;

use std::path::Path;

use unicode_width::UnicodeWidthStr;

use crate::{
    config::shorten_home,
    model::{
        Action, Approval, Block, Class, Decider, Decision, Event, EventBody, Rule, Scope, Session,
        StepStatus, Subject, Usage, text,
    },
    protocol::{Checked, Offered, OwnRules, Reply, Rulebook},
};

pub fn reply(reply: &Reply, home: Option<&Path>) -> String {
    let or_else = |text: String, empty: &str| if text.is_empty() { empty.to_owned() } else { text };
    let plain = match reply {
        Reply::Done(sentence) => sentence.clone(),
        Reply::Submitted(done) => match done.task {
            Some(task) => format!("Task {task} in session {} ({})", done.name, done.session),
            None => format!("{} has nothing left to do; send it a task", done.name),
        },
        Reply::Session(one) => session(one, home),
        Reply::Task(task) => tasks::task(task),
        Reply::Sessions(page) => {
            or_else(sessions(&page.items, home), "No sessions. Start one with `pilothouse run PROMPT`.")
        }
        Reply::Tasks(page) => or_else(tasks::list(&page.items), "No tasks."),
        Reply::Schedule(one) => tasks::schedule(one, home),
        Reply::Schedules(all) => or_else(
            tasks::schedules(all),
            "No schedules. Add one with `pilothouse schedule add --every 1h PROMPT`.",
        ),
        Reply::Scheduled(one, _) => format!(
            "Schedule {} ({}); first run: {} your time",
            one.name,
            one.id,
            one.next_at.map(text::moment).unwrap_or_default()
        ),
        Reply::Budgets(all) => {
            or_else(tasks::budgets(all), "No budgets. Set one with `pilothouse budget set --day --cost 20`.")
        }
        Reply::Channels(all) => {
            or_else(channels::list(all), "No channel is set up. `pilothouse config` shows how.")
        }
        Reply::Away(report) => away::report(report),
        Reply::Approvals(page) => {
            or_else(lines(page.items.iter().map(|one| approval(one, home))), "Nothing waits for you.")
        }
        Reply::Decisions(page) => or_else(decisions(&page.items), "Nothing has been decided yet."),
        Reply::Rules(Rulebook { rules: all, own }) => {
            let empty =
                "No rules. `pilothouse policy add` saves one, and so does `pilothouse approve ID --always`.";
            let offer = (!own.offered.is_empty()).then(|| {
                format!(
                    "\n\nYour agents' own settings have {} more: see `pilothouse policy import`.",
                    text::plural(own.offered.len(), "rule")
                )
            });
            or_else(titled(["EFFECT", "PATTERN", "WHERE"], all.iter().map(|one| rule(one, home))), empty)
                + &offer.unwrap_or_default()
        }
        Reply::OwnRules(own) => own_rules(own, home),
        Reply::Profiles(list) => profile::list(&list.profiles),
        Reply::Profile(details) => profile::details(details, home),
        Reply::Tab(tab) => profile::tab(tab, home),
        Reply::Editable(editable) => editable.text.clone(),
        Reply::Models(models) | Reply::Templates(models) => or_else(
            table(&Vec::from_iter(
                models.iter().map(|model| [model.name.clone(), model.description.clone()]),
            )),
            "It lists no models.",
        ),
        Reply::Arranged(done) if done.message.is_empty() => {
            or_else(panes::list(&done.desktop, home), "No panes. Open one with `pilothouse pane open`.")
        }
        Reply::Arranged(done) => done.message.clone(),
        Reply::Text(text) => text.clone().unwrap_or_else(|| "Sent".to_owned()),
        Reply::TeamStarted(started) => panes::started(&started.team),
        Reply::Team(team) => panes::team(team),
        Reply::Teams(teams) => {
            or_else(panes::teams(teams), "No teams. Start one with `pilothouse team start pair GOAL`.")
        }
        Reply::Found(found) => history::found(found),
        Reply::Memory(reply) => memory::reply(reply, home),
        Reply::Usage(report) => history::usage(report, false),
        Reply::Importing(progress) => history::import(progress),
        Reply::Exported(page) => page.items.concat(),
        Reply::Inherited(session, _) => history::inherited(session),
        Reply::Diff(diff) => changes::stat(diff),
        Reply::Undoing(undoing) => changes::undoing(undoing),
        Reply::Landed(landed) => landed.message.clone(),
        Reply::Leftovers(leftovers) => changes::leftovers(leftovers, home),
        Reply::Checked(one) => checked(one),
        Reply::TrustedFolders(page) => or_else(
            lines(page.items.iter().map(|path| shorten_home(path, home))),
            "No folder is trusted. See `pilothouse trust add`.",
        ),
        Reply::Events(_)
        | Reply::Folder(_)
        | Reply::Offers(_)
        | Reply::Watching
        | Reply::Begun
        | Reply::Transcript(_)
        | Reply::Transcripts(_) => String::new(),
    };
    text::visible(&plain).into_owned()
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

/// Pads each column to its widest cell.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    lines(rows.iter().map(|row| {
        let padded: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.width())))
            .collect();
        padded.trim_end().to_owned()
    }))
}

fn titled<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = std::iter::once(titles.map(str::to_owned)).chain(rows).collect();
    if rows.len() == 1 { String::new() } else { table(&rows) }
}

/// Leaves out those without a value.
fn facts(all: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    table(&Vec::from_iter(all.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?]))))
}

fn with_reason(state: impl std::fmt::Display, reason: Option<impl std::fmt::Display>) -> String {
    reason.map_or_else(|| state.to_string(), |reason| format!("{state} ({reason})"))
}

fn sessions(sessions: &[Session], home: Option<&Path>) -> String {
    let row = |one: &Session| {
        let state = with_reason(one.state, one.reason) + if one.archived { ", archived" } else { "" };
        [
            one.id.to_string(),
            one.name.clone(),
            one.agent_label(),
            state,
            text::one_line(
                &match one.isolation {
                    Some(_) => format!("{} (isolated)", shorten_home(one.project(), home)),
                    None => shorten_home(&one.cwd, home),
                },
                80,
            ),
        ]
    };
    titled(["ID", "NAME", "AGENT", "STATE", "FOLDER"], sessions.iter().map(row))
}

fn session(one: &Session, home: Option<&Path>) -> String {
    let known = [
        ("session", Some(format!("{} ({})", one.name, one.id))),
        ("state", Some(with_reason(one.state, one.reason))),
        ("agent", Some(one.agent_label())),
        ("model", one.model_label()),
        ("plan mode", one.plan_mode.then(|| "on".to_owned())),
        (
            "approvals",
            Some(format!("{}{}", one.approvals, if one.fully_gated { "" } else { ", not fully gated" })),
        ),
        ("sandbox", Some(one.sandbox.to_string())),
        ("folder", Some(shorten_home(&one.cwd, home))),
        ("project", one.isolation.as_ref().map(|isolation| shorten_home(&isolation.project, home))),
        ("branch", one.isolation.as_ref().map(|isolation| isolation.branch.clone())),
        ("thread", one.thread.clone()),
        ("chat", one.chat.as_ref().map(ToString::to_string)),
        ("usage", (one.usage.input_tokens > 0).then(|| usage(&one.usage))),
    ];
    facts(known) + &one.detail.as_ref().map(|detail| format!("\n\n{detail}")).unwrap_or_default()
}

pub fn scope(scope: &Scope, home: Option<&Path>) -> String {
    match scope {
        Scope::Project(workspace) => format!("in {}", shorten_home(workspace, home)),
        other => other.to_string(),
    }
}

fn rule(rule: &Rule, home: Option<&Path>) -> [String; 3] {
    [rule.effect.to_string(), rule.pattern.to_string(), scope(&rule.scope, home)]
}

fn own_rules(own: &OwnRules, home: Option<&Path>) -> String {
    let row = |offer: &Offered| {
        let [effect, pattern, scope] = rule(&offer.rule, home);
        [effect, pattern, scope, shorten_home(&offer.source, home)]
    };
    let offered = match titled(["EFFECT", "PATTERN", "WHERE", "FROM"], own.offered.iter().map(row)) {
        table if table.is_empty() => {
            "Your agents' own settings have no rule that is not here already.".to_owned()
        }
        table => format!("{table}\n\nNothing is saved yet. Add --yes to save these, for all agents."),
    };
    lines(own.skipped.iter().map(|skipped| format!("Left out: {skipped}")).chain([offered]))
}

pub fn checked(checked: &Checked) -> String {
    let part = checked.part.as_ref().filter(|_| checked.class > Class::Read);
    format!(
        "{}: {}{}",
        checked.class,
        checked.reason,
        part.map(|part| format!("\n  {}", text::one_line(part, 200))).unwrap_or_default()
    )
}

fn decisions(decisions: &[Decision]) -> String {
    let row = |one: &Decision| {
        let by = match &one.decider {
            Decider::Rule { rules } => format!(
                "rule {}",
                text::one_line(
                    &rules.iter().map(|rule| rule.pattern.to_string()).collect::<Vec<_>>().join("; "),
                    40
                )
            ),
            _ => one.by(),
        };
        let class = one.class.map_or_else(|| one.kind.to_string(), |class| class.to_string());
        [
            text::moment(one.at),
            one.name.clone(),
            one.resolution.to_string(),
            by,
            class,
            text::one_line(&one.summary, 80),
        ]
    };
    titled(["TIME", "SESSION", "DECISION", "BY", "CLASS", "WHAT"], decisions.iter().map(row))
}

pub fn decision(one: &Decision) -> String {
    let class = one.class.map_or_else(|| one.kind.to_string(), |class| class.to_string());
    let told = one.text.as_ref().map(|text| format!("\nThe agent was told: {text}")).unwrap_or_default();
    format!(
        "{} by {}\n{class}: {}\n{} ({}), {} mode, {}, {}\n{}{told}",
        one.resolution,
        one.decider,
        one.reason,
        one.name,
        one.session,
        one.mode,
        containment(one.sandbox.contains()),
        text::moment(one.at),
        one.summary,
    )
}

pub fn containment(sandboxed: bool) -> &'static str {
    if sandboxed { "sandboxed" } else { "not sandboxed" }
}

/// Where an action would run, and what contains it.
fn place(approval: &Approval, home: Option<&Path>) -> String {
    format!("in {}, {}", shorten_home(&approval.cwd, home), containment(approval.sandboxed))
}

fn approval(approval: &Approval, home: Option<&Path>) -> String {
    let whole = match &approval.subject {
        Subject::Action(Action::Edit { files }) => {
            lines(files.iter().map(|file| format!("{}\n{}", file.path.display(), file.diff)))
        }
        Subject::Action(Action::Mcp { arguments, .. } | Action::Tool { arguments, .. }) => {
            format!("{} {arguments}", approval.summary)
        }
        Subject::Action(_) => approval.summary.clone(),
        Subject::Plan(plan) => plan.clone(),
        Subject::Questions(questions) => lines(questions.iter().flat_map(|asked| {
            let options =
                asked.options.iter().map(|option| format!("- {}  {}", option.label, option.description));
            std::iter::once(asked.wording()).chain(options)
        })),
    };
    let indented = lines(whole.lines().map(|line| format!("    {line}")));
    let Approval { id, session, reason, .. } = approval;
    let head = match approval.class {
        Some(class) => format!("{id}  session {session}  {class}: {reason}  ({})", place(approval, home)),
        None => format!("{id}  session {session}  {reason}"),
    };
    let others = approval.concerns.iter().skip(1).map(|concern| format!("  also: {}", concern.reason));
    let said = approval.said.iter().map(|said| format!("  the agent said: {}", text::one_line(said, 200)));
    let always = approval.always.iter().map(|pattern| format!("  --always saves: {pattern}"));
    let needs = approval
        .needs
        .iter()
        .filter(|need| approval.concerns.iter().all(|concern| concern.reason != need.text));
    let needs = needs.map(|need| format!("  it {}", need.text));
    let outside = (approval.can_run_outside() && !approval.needs.is_empty())
        .then(|| "  --outside runs it once with all your rights".to_owned());
    let grants = approval
        .grants()
        .map(|offer| format!("  --grant also gives the profile {}: {}", offer.name, offer.warning));
    lines(
        [head, indented]
            .into_iter()
            .chain(others)
            .chain(needs)
            .chain(approval.caution.iter().map(|caution| format!("  {caution}")))
            .chain(said)
            .chain(always)
            .chain(outside)
            .chain(grants),
    )
}

pub fn usage(usage: &Usage) -> String {
    let tokens =
        format!("{} in, {} out", text::quantity(usage.input_tokens), text::quantity(usage.output_tokens));
    usage.cost_usd.map_or(tokens.clone(), |cost| format!("{tokens}, {}", text::dollars(cost)))
}

pub fn event(event: &Event) -> String {
    let plain = match &event.body {
        EventBody::Prompt { text, from: Some(role), .. } => format!("› (from {role}) {text}"),
        EventBody::Prompt { text, via: Some(via), .. } => {
            format!("› (from {} through {}) {text}", via.sender, via.thread.channel)
        }
        EventBody::Prompt { text, .. } => format!("› {text}"),
        EventBody::Message { text } => text.clone(),
        EventBody::Reasoning { text } => format!("(thinking) {}", text::one_line(text, 100)),
        EventBody::ToolCall { action, .. } => format!("{} {}", action.verb(), action.summary("".as_ref())),
        EventBody::ToolResult(result) => {
            let output = text::settled_output(&result.output);
            let head = with_reason(result.status, result.exit_code.map(|code| format!("exit {code}")));
            lines(std::iter::once(head.as_str()).chain(output.lines()).map(|line| format!("  {line}")))
        }
        EventBody::FileChange { file, note, runs_outside, .. } => {
            let (path, remarks) = (
                text::one_line(&file.path.to_string_lossy(), 400),
                changes::remarks(note.as_deref(), *runs_outside),
            );
            with_reason(
                format!("  {} {path} +{} -{}", file.status.letter(), file.added, file.removed),
                Some(remarks).filter(|text| !text.is_empty()),
            )
        }
        EventBody::Plan { text, steps } => {
            let steps = steps.iter().map(|step| {
                format!("[{}] {}", if step.status == StepStatus::Completed { 'x' } else { ' ' }, step.text)
            });
            lines(std::iter::once(format!("Plan: {text}")).chain(steps))
        }
        EventBody::ApprovalRequested { approval, reason, summary, .. } => {
            format!("▲ {approval} waits for you ({reason}): {}", text::one_line(summary, 100))
        }
        EventBody::ApprovalResolved { approval, resolution, text, decider, .. } => {
            format!("  {approval} {}", with_reason(format!("{resolution} by {decider}"), text.as_ref()))
        }
        EventBody::Decision { resolution, reason, decider, .. } => {
            format!("  {resolution} by {decider} ({reason})")
        }
        EventBody::Usage(used) => format!("(usage) {}", usage(used)),
        EventBody::Retry { text, .. } => format!("(retrying) {text}"),
        EventBody::Error { reason, text } => format!("Error ({reason}): {text}"),
        EventBody::TaskHeld { reason, text, .. } => format!("Held ({reason}): {text}"),
        EventBody::Notice { text, .. } => format!("Note: {text}"),
        EventBody::Handover { from, to, text } => format!("Handed over from {from} to {to}\n{text}"),
        EventBody::Context { blocks } => format!("(memory) {}", Block::summary(blocks)),
        EventBody::ThreadStarted { thread } => format!("(thread) {thread}"),
        EventBody::TaskEnded { state, reason } => {
            format!("Task {} {}", event.task.unwrap_or_default(), with_reason(state, *reason))
        }
        EventBody::Unknown { raw } => format!("(unknown) {}", text::one_line(raw, 200)),
    };
    let indent = if event.parent.is_some() { "  │ " } else { "" };
    lines(text::visible(&plain).lines().map(|line| format!("{indent}{line}")))
}
