//! Spans, times, counts and money, as people read them.

/// `4.2s`, `1m 12s`, `2h 05m`.
pub fn duration(span: jiff::SignedDuration) -> String {
    match span.as_secs().max(0) {
        0..10 if span.subsec_millis() > 0 => format!("{:.1}s", span.as_secs_f64()),
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// A span in its largest unit alone: `40s`, `14m`, `3h`, `12d`.
pub fn age(span: jiff::SignedDuration) -> String {
    match span.as_secs().max(0) {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m", seconds / 60),
        seconds @ 3600..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

fn local(at: jiff::Timestamp, format: &str) -> String {
    at.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

/// The local time of day.
pub fn clock(at: jiff::Timestamp) -> String {
    local(at, "%H:%M:%S")
}

/// The local date and time.
pub fn moment(at: jiff::Timestamp) -> String {
    local(at, "%Y-%m-%d %H:%M:%S")
}

/// The local date and time, without the seconds.
pub fn minute(at: jiff::Timestamp) -> String {
    local(at, "%Y-%m-%d %H:%M")
}

/// Like [`minute`], but a time today has no date.
pub fn soon(at: jiff::Timestamp) -> String {
    let (whole, now) = (minute(at), minute(jiff::Timestamp::now()));
    let today = now.split_inclusive(' ').next().unwrap_or_default();
    whole.strip_prefix(today).unwrap_or(&whole).to_owned()
}

/// `950`, `12.3k`, `1.2M`.
pub fn quantity(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        999_950..999_950_000 => format!("{:.1}M", count as f64 / 1e6),
        _ => format!("{:.1}B", count as f64 / 1e9),
    }
}

pub fn bytes(count: u64) -> String {
    match count as f64 / 1024.0 {
        _ if (1..1000).contains(&count) => plural(count as usize, "byte"),
        kib @ ..1000.0 => format!("{kib:.0} KiB"),
        kib @ ..1_024_000.0 => format!("{:.1} MiB", kib / 1024.0),
        kib => format!("{:.1} GiB", kib / 1024.0 / 1024.0),
    }
}

/// `$1.84`; a sum that would round to nothing reads `<$0.01`.
pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.005 { "<$0.01".to_owned() } else { format!("${amount:.2}") }
}

/// `1 line`, `3 lines`.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
