//! When a schedule is due, and the time zone in which that is meant.

use anyhow::{Context, Result, anyhow, ensure};
use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::text;

const LONGEST_CRON: usize = 200;

/// A time zone by its IANA name. Without a name, it is the zone of the machine that reads it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Zone(pub Option<String>);

impl Zone {
    pub fn here() -> Self {
        Self(TimeZone::system().iana_name().map(str::to_owned))
    }

    pub fn get(&self) -> Result<TimeZone> {
        let Some(name) = &self.0 else { return Ok(TimeZone::system()) };
        TimeZone::get(name)
            .map_err(|_| anyhow!("there is no time zone {name:?}; one is named like Europe/Berlin"))
    }

    /// The start of the day that `at` is in, and of the next.
    pub fn day_around(&self, at: Timestamp) -> Result<(Timestamp, Timestamp)> {
        let start = at.to_zoned_datetime(self.get()?).start_of_day()?;
        Ok((start.timestamp(), start.tomorrow()?.start_of_day()?.timestamp()))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    Cron(String),
    EverySeconds(u32),
    At(Timestamp),
}

impl Timing {
    /// The first time after `now`. Intervals are counted from `anchor`, so they do not drift.
    pub fn next(&self, now: Timestamp, anchor: Timestamp, zone: &Zone) -> Result<Option<Timestamp>> {
        Ok(match self {
            Self::Cron(line) => {
                let next = cron(line)?.find_next_occurrence(&now.to_zoned_datetime(zone.get()?), false);
                next.ok().map(|next| next.timestamp())
            }
            Self::EverySeconds(seconds) => {
                let every = i64::from(*seconds);
                let passed = now.duration_since(anchor).as_secs().max(0);
                let count = passed.checked_div(every).context("an interval is at least a second")? + 1;
                anchor.checked_add(SignedDuration::from_secs(count * every)).ok()
            }
            Self::At(at) => Some(*at).filter(|at| *at > now),
        })
    }

    /// The first time of a new schedule.
    pub fn first(&self, now: Timestamp, zone: &Zone) -> Result<Timestamp> {
        zone.get()?;
        self.next(now, now, zone)?.with_context(|| match self {
            Self::At(at) => format!("{} is in the past", text::minute(*at)),
            Self::Cron(line) => format!("the cron line {line:?} names a day that never comes"),
            Self::EverySeconds(_) => "the interval is too long".to_owned(),
        })
    }

    pub fn describe(&self, zone: &Zone) -> String {
        match (self, &zone.0) {
            (Self::Cron(line), Some(name)) if *zone != Zone::here() => format!("{line} {name}"),
            (Self::Cron(line), _) => line.clone(),
            (Self::EverySeconds(seconds), _) => {
                format!("every {:#}", SignedDuration::from_secs((*seconds).into()))
            }
            (Self::At(at), _) => format!("at {}", text::minute(*at)),
        }
    }
}

fn cron(line: &str) -> Result<Cron> {
    const FIELDS: [&str; 5] = ["minute", "hour", "day of the month", "month", "day of the week"];
    ensure!(line.len() <= LONGEST_CRON, "a cron line has at most {LONGEST_CRON} characters");
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let fields = Vec::from_iter(line.split_whitespace());
    parser.parse(&fields.join(" ")).map_err(|error| {
        // The parser does not say which field it stumbled on.
        let fails_alone = |at: &usize| {
            let mut alone = ["*"; FIELDS.len()];
            alone[*at] = fields[*at];
            parser.parse(&alone.join(" ")).is_err()
        };
        let cause = match fields.len() {
            1 if line.contains('@') => {
                "its nickname is none of @hourly, @daily, @weekly, @monthly and @yearly".to_owned()
            }
            5 => match (0..FIELDS.len()).find(fails_alone) {
                Some(at) => format!("{:?} is no {}: {error}", fields[at], FIELDS[at]),
                None => error.to_string(),
            },
            count => {
                format!("it has {}, and needs five: {}", text::plural(count, "field"), FIELDS.join(", "))
            }
        };
        anyhow!("the cron line {line:?} is wrong: {cause}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(timing: &Timing, zone: &str, from: &str, count: usize) -> Vec<String> {
        let (zone, from) = (Zone(Some(zone.to_owned())), from.parse().unwrap());
        let next = |at: &Timestamp| timing.next(*at, from, &zone).unwrap();
        let local =
            |at: Timestamp| at.to_zoned_datetime(zone.get().unwrap()).strftime("%d %H:%M%:z").to_string();
        std::iter::successors(next(&from), next).take(count).map(local).collect()
    }

    fn line(text: &str) -> Timing {
        Timing::Cron(text.to_owned())
    }

    #[test]
    fn a_time_that_the_clocks_skip_runs_when_they_have_changed() {
        assert_eq!(
            runs(&line("30 2 * * *"), "Europe/Berlin", "2027-03-27T00:00Z", 3),
            ["27 02:30+01:00", "28 03:00+02:00", "29 02:30+02:00"]
        );
    }

    #[test]
    fn a_time_that_comes_twice_runs_once_while_an_hourly_line_runs_in_both_hours() {
        assert_eq!(
            runs(&line("30 2 * * *"), "Europe/Berlin", "2027-10-30T12:00Z", 2),
            ["31 02:30+02:00", "01 02:30+01:00"]
        );
        assert_eq!(
            runs(&line("30 * * * *"), "Europe/Berlin", "2027-10-31T00:00Z", 3),
            ["31 02:30+02:00", "31 02:30+01:00", "31 03:30+01:00"]
        );
    }

    #[test]
    fn an_interval_is_real_time_and_keeps_to_its_grid() {
        let (day, anchor) = (Timing::EverySeconds(86_400), "2027-03-27T08:00Z");
        assert_eq!(runs(&day, "Europe/Berlin", anchor, 1), ["28 10:00+02:00"]);
        let late = day.next("2027-04-02T08:07Z".parse().unwrap(), anchor.parse().unwrap(), &Zone::default());
        assert_eq!(late.unwrap(), "2027-04-03T08:00Z".parse().ok());
    }

    #[test]
    fn lines_read_as_people_write_them() {
        for same in ["0 9 * * 1", " 0  9\t* * MON\r\n", "00 09 * * mon"] {
            assert_eq!(
                runs(&line(same), "Asia/Shanghai", "2027-01-01T00:00Z", 1),
                ["04 09:00+08:00"],
                "{same:?}"
            );
        }
        assert_eq!(runs(&line("@daily"), "UTC", "2027-01-01T05:00:00.5Z", 1), ["02 00:00+00:00"]);
    }

    #[test]
    fn a_bad_line_is_refused_with_its_cause() {
        for (bad, cause) in [
            ("0 25 * * *", "\"25\" is no hour"),
            ("*/0 * * * *", "\"*/0\" is no minute"),
            ("0 9 * * MONDAYS", "is no day of the week"),
            ("0 0 9 * * *", "it has 6 fields"),
            ("", "it has 0 fields"),
            ("@reboot", "nickname"),
            ("0 0 30 2 *", "never comes"),
        ] {
            let error = line(bad).first(Timestamp::UNIX_EPOCH, &Zone::default()).unwrap_err().to_string();
            assert!(error.contains(cause), "{bad:?}: {error}");
        }
    }
}
