//! Spans, times, money and tokens, as people type them.

use anyhow::{Context, Result, ensure};
use jiff::{
    Span, SpanRelativeTo, Timestamp,
    civil::{DateTime, Time},
    tz::TimeZone,
};

/// Gives the span in seconds.
pub fn span(text: &str) -> Result<u32> {
    let length =
        text.trim().parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let length = length.ok().context("a span is written like 90s, 45m, 1h30m or 2d")?;
    ensure!(length.as_secs() >= 1, "a span is at least a second");
    u32::try_from(length.as_secs()).ok().context("the span is too long")
}

pub fn dollars(text: &str) -> Result<f64> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .context("a cost is a number of dollars above 0, such as 5 or 0.50")
}

pub fn tokens(text: &str) -> Result<u64> {
    let text = text.trim().to_lowercase().replace('_', "");
    let units = [("k", 1e3), ("m", 1e6), ("b", 1e9), ("", 1.0)];
    let count =
        units.into_iter().find_map(|(unit, size)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size));
    let count = count.filter(|count| (1.0..1e18).contains(count));
    Ok(count.context("tokens are a number above 0, such as 80000, 500k or 2.5M")?.round() as u64)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tense {
    Past,
    Future,
}

/// A span from now, the nearest such time of day, or a date with or without a time.
pub fn time(text: &str, tense: Tense, now: Timestamp, zone: TimeZone) -> Result<Timestamp> {
    let text = text.trim();
    let way = if tense == Tense::Future { 1 } else { -1 };
    let of_day = ["%H:%M", "%H:%M:%S"].into_iter().find_map(|format| Time::strptime(format, text).ok());
    // A span can be written like 22:30:00 too, and then needs its `in` or `ago`.
    if of_day.is_none()
        && let Ok(seconds) = span(text.trim_start_matches("in ").trim_end_matches(" ago"))
    {
        return Ok(now.checked_add(Span::new().try_seconds(way * i64::from(seconds))?)?);
    } else if let Ok(exact) = text.parse::<Timestamp>() {
        return Ok(exact);
    } else if let Ok(local) = text.parse::<DateTime>() {
        return Ok(local.to_zoned_datetime(zone)?.timestamp());
    }
    let of_day = of_day
        .with_context(|| format!("{text:?} is no time; write one like 22:30, \"2027-01-31 09:00\" or 2h"))?;
    let today = now.to_zoned_datetime(zone.clone()).date();
    let on = |days: i64| {
        anyhow::Ok(
            today
                .checked_add(Span::new().days(days))?
                .to_datetime(of_day)
                .to_zoned_datetime(zone.clone())?
                .timestamp(),
        )
    };
    if (on(0)? > now) == (tense == Tense::Future) { on(0) } else { on(way) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_typed_and_nonsense_is_refused() {
        assert_eq!(
            ["90s", "1h30m", " 1h 30m", "2d", "1.5h", "10 minutes"].map(|text| span(text).unwrap()),
            [90, 5400, 5400, 172_800, 5400, 600]
        );
        assert_eq!(
            ["80000", "500K", "2.5M", "1_000"].map(|text| tokens(text).unwrap()),
            [80_000, 500_000, 2_500_000, 1000]
        );
        assert_eq!(dollars("$0.50").unwrap(), 0.5);
        for bad in ["", "0", "-5", "NaN", "inf", "1,5", "0s", "-1h", "1mo", "9999999h"] {
            assert!(span(bad).is_err() && tokens(bad).is_err() && dollars(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_time_of_day_is_the_nearest_one_in_its_zone() {
        let (now, zone) = ("2027-01-10T20:00Z".parse().unwrap(), TimeZone::get("Europe/Berlin").unwrap());
        for (text, tense, expected) in [
            ("22:30", Tense::Future, "2027-01-10T21:30:00Z"),
            ("22:30:15", Tense::Future, "2027-01-10T21:30:15Z"),
            ("in 01:30:00", Tense::Future, "2027-01-10T21:30:00Z"),
            ("7:00", Tense::Future, "2027-01-11T06:00:00Z"),
            ("22:30", Tense::Past, "2027-01-09T21:30:00Z"),
            ("in 2h", Tense::Future, "2027-01-10T22:00:00Z"),
            ("12h", Tense::Past, "2027-01-10T08:00:00Z"),
            ("2027-07-01 09:00", Tense::Future, "2027-07-01T07:00:00Z"),
            ("2027-07-01T09:00+08:00", Tense::Future, "2027-07-01T01:00:00Z"),
        ] {
            assert_eq!(time(text, tense, now, zone.clone()).unwrap().to_string(), expected, "{text}");
        }
        assert!(time("25:00", Tense::Future, now, zone).is_err());
    }
}
