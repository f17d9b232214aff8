//! Hits, usage, imports and hand-overs as text.

use std::path::Path;

use super::{or_else, table, titled};
use crate::{
    config::shorten_home,
    model::{Session, Usage, text},
    protocol::{Found, Hit, ImportProgress, ImportStage, OutsideConversation, ProfileLimit, UsageReport},
};

const BAR: usize = 20;
const MOST_SESSIONS: usize = 15;

pub fn found(found: &Found) -> String {
    let row = |hit: &Hit| {
        [
            hit.seq.0.to_string(),
            text::minute(hit.at),
            text::one_line(&hit.name, 20),
            hit.kind.clone(),
            text::one_line(&hit.text, 90),
        ]
    };
    or_else(
        titled(["SEQ", "TIME", "SESSION", "TYPE", "TEXT"], found.hits.iter().map(row)),
        "Nothing was found. Only whole words match; end one with * for a prefix.",
    )
}

pub fn unindexed(found: &Found) -> Option<String> {
    (found.unindexed > 0)
        .then(|| format!("The newest {} events are still being indexed.", text::quantity(found.unindexed)))
}

/// A bar in eighths of a column, which is visible for any part above zero.
fn bar(part: u64, whole: u64, width: usize) -> String {
    let eighths =
        (part as f64 / whole.max(1) as f64 * (8 * width) as f64).ceil().min((8 * width) as f64) as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// `is_narrow` leaves out what does not fit into 46 columns.
pub fn usage(report: &UsageReport, is_narrow: bool) -> String {
    let bar = |part, whole| bar(part, whole, if is_narrow { 7 } else { BAR });
    let row = |name: String, usage: &Usage, last: String| {
        let [input, cached, output] = [usage.input_tokens, usage.cached_tokens, usage.output_tokens]
            .map(|count| format!("{:>6}", text::quantity(count)));
        [
            name,
            input,
            cached,
            output,
            format!("{:>7}", usage.cost_usd.map_or("-".to_owned(), text::dollars)),
            last,
        ]
    };
    let head =
        |first: &str, last: &str| [first, "    IN", "CACHED", "   OUT", "   COST", last].map(str::to_owned);
    let most = report.days.iter().map(|day| day.usage.tokens()).max().unwrap_or(0);
    let days = report.days.iter().skip_while(|day| day.usage == Usage::default());
    let mut rows = vec![head("DAY", "TOKENS")];
    rows.extend(days.map(|one| {
        row(
            one.day.strftime(if is_narrow { "%a %m-%d" } else { "%a %Y-%m-%d" }).to_string(),
            &one.usage,
            bar(one.usage.tokens(), most),
        )
    }));
    rows.extend([
        row("total".to_owned(), &report.total, String::new()),
        Default::default(),
        head("AGENT", ""),
    ]);
    rows.extend(
        report
            .agents
            .iter()
            .map(|one| row(one.agent.clone(), &one.usage, bar(one.usage.tokens(), report.total.tokens()))),
    );
    rows.extend([Default::default(), head("SESSION", "CONTEXT")]);
    rows.extend(report.sessions.iter().take(MOST_SESSIONS).map(|one| {
        let name = one
            .name
            .as_ref()
            .map_or_else(|| format!("{} (removed)", one.session), |name| text::one_line(name, 20));
        let context = one
            .usage
            .context_fill()
            .map(|percent| format!("{percent}%"))
            .or(one.usage.context_used.map(|used| text::quantity(used) + " tokens"));
        row(name, &one.usage, context.unwrap_or_default())
    }));
    let more = report
        .sessions
        .len()
        .checked_sub(MOST_SESSIONS)
        .filter(|more| *more > 0)
        .map(|more| format!("\nand {more} more"));
    let narrow = |[name, input, _, output, cost, last]: [String; 6]| {
        [text::one_line(&name, 12), input, output, cost, text::one_line(&last, 7)]
    };
    let rows = if is_narrow { table(&Vec::from_iter(rows.into_iter().map(narrow))) } else { table(&rows) };
    let spent = match report.sessions.is_empty() {
        true => format!("No agent has reported any use in {}.", text::plural(report.days.len(), "day")),
        false => {
            format!("{rows}{}\n\nA cost is only what an agent itself reports.", more.unwrap_or_default())
        }
    };
    let limits = report.limits.iter().map(limit);
    let limits = match is_narrow {
        true => titled(
            ["PROFILE", "LIMIT", "USED", "RESETS"],
            limits.map(|[profile, window, used, resets, _]| [profile, window, used, resets]),
        ),
        false => titled(["PROFILE", "LIMIT", "USED", "RESETS", "AS OF"], limits),
    };
    format!("{spent}\n\n{limits}").trim_end().to_owned()
}

fn limit(ProfileLimit { profile, seen_at, limit }: &ProfileLimit) -> [String; 5] {
    let used = limit.used_percent.map_or("-".to_owned(), |percent| format!("{percent:.0}%"));
    [
        profile.clone(),
        text::one_line(&limit.window, 24),
        used,
        limit.resets_at.map_or("-".to_owned(), text::minute),
        text::minute(*seen_at),
    ]
}

/// One line while the import runs, and its outcome at the end.
pub fn import(progress: &ImportProgress) -> String {
    let ImportProgress {
        bytes,
        bytes_read,
        files,
        new_sessions,
        extended_sessions,
        events,
        torn_lines,
        unknown_lines,
        problems,
        ..
    } = progress;
    let count = |number: &u64, noun| text::plural(*number as usize, noun);
    let head = match progress.stage {
        ImportStage::Reading => {
            return format!(
                "Importing [{:<BAR$}] {} of {}, {}",
                bar(*bytes_read, *bytes, BAR),
                text::bytes(*bytes_read),
                text::bytes(*bytes),
                count(new_sessions, "session")
            );
        }
        ImportStage::Indexing => return format!("Indexing  [{}] {}", bar(1, 1, BAR), count(events, "event")),
        ImportStage::Done if *files == 0 => "No conversation of Claude Code or Codex was found.".to_owned(),
        ImportStage::Done if new_sessions + extended_sessions == 0 => {
            format!("Nothing is new in {}.", count(files, "file"))
        }
        ImportStage::Done if *extended_sessions == 0 => {
            format!("Imported {} with {}.", count(new_sessions, "session"), count(events, "event"))
        }
        ImportStage::Done => format!(
            "Imported {} and added to {extended_sessions}, with {}.",
            count(new_sessions, "session"),
            count(events, "event")
        ),
    };
    let skipped = (torn_lines + unknown_lines > 0)
        .then(|| format!(" Passed over {torn_lines} torn and {}.", count(unknown_lines, "unknown line")));
    problems
        .iter()
        .fold(head + &skipped.unwrap_or_default(), |all, problem| format!("{all}\nNot imported: {problem}"))
}

pub fn handed_over(session: &Session) -> String {
    let next = if session.state.holds_queue() { "Resume it to carry on" } else { "Send it a task" };
    let told = if session.handover.is_some() { "; the hand-over goes with that" } else { "" };
    format!("{} ({}) goes on with {}. {next}{told}", session.name, session.id, session.agent_label())
}

pub fn outside(all: &[OutsideConversation], home: Option<&Path>) -> String {
    let row = |one: &OutsideConversation| {
        [
            one.thread.clone(),
            one.profile.clone(),
            one.pid.to_string(),
            text::one_line(&shorten_home(&one.cwd, home), 80),
        ]
    };
    titled(["CONVERSATION", "AGENT", "PID", "FOLDER"], all.iter().map(row))
}
