//! Decides when a schedule runs.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use crate::{
    model::limits,
    protocol::{Missed, Schedule, ScheduleEdit},
};

/// A run that is no later than this is not missed.
const GRACE: SignedDuration = SignedDuration::from_mins(5);

pub fn next(schedule: &Schedule, after: Timestamp) -> Option<Timestamp> {
    let next = schedule.timing.next(after, schedule.created_at, &schedule.zone);
    next.inspect_err(|error| tracing::error!(schedule = %schedule.id, %error, "cannot tell its next time"))
        .ok()?
}

/// Past all times that have come. A clock that is set back brings none of them again.
pub fn move_on(schedule: &mut Schedule, now: Timestamp) {
    if schedule.next_at.is_some_and(|at| at <= now) {
        schedule.next_at = next(schedule, now);
    }
}

pub fn edited(mut schedule: Schedule, edit: &ScheduleEdit, now: Timestamp) -> Result<Schedule> {
    let ScheduleEdit { timing, zone, missed, prompt } = edit.clone();
    if timing.is_some() || zone.is_some() {
        (schedule.timing, schedule.zone) = (timing.unwrap_or(schedule.timing), zone.unwrap_or(schedule.zone));
        schedule.timing.first(now, &schedule.zone)?;
        schedule.next_at = next(&schedule, now).filter(|_| !schedule.paused);
    }
    if let Some(prompt) = prompt {
        limits::check_prompt(&prompt)?;
        schedule.prompt = prompt.into();
    }
    Ok(Schedule { missed: missed.unwrap_or(schedule.missed), ..schedule })
}

/// Whether a time that has come is too long ago for a run.
pub fn is_missed(schedule: &Schedule, now: Timestamp) -> bool {
    schedule.missed == Missed::Skip && next(schedule, now - GRACE).is_none_or(|latest| latest > now)
}

#[test]
fn a_late_run_is_made_up_once_or_left_out() {
    let mut schedule: Schedule = serde_json::from_value(serde_json::json!({
        "id": "c1", "name": "hourly", "cron": "0 * * * *", "zone": "UTC", "missed": "skip", "session": "s1", "prompt": "go",
        "paused": false, "runs": 0, "created_at": "2026-01-01T00:30:00Z", "next_at": "2026-01-01T01:00:00Z",
    }))
    .unwrap();
    let at = |time: &str| format!("2026-01-01T{time}:00Z").parse().unwrap();
    assert_eq!(["01:04", "01:06", "05:01"].map(|time| is_missed(&schedule, at(time))), [false, true, false]);
    schedule.missed = Missed::Once;
    assert!(!is_missed(&schedule, at("05:30")));
    for now in ["05:30", "02:00"] {
        move_on(&mut schedule, at(now));
        assert_eq!(schedule.next_at, Some(at("06:00")));
    }
}
