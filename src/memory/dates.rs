//! The days and months that a question names.

use std::ops::Range;

use jiff::{ToSpan, civil::Date, tz::TimeZone};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// A month without a year stands for that month in so many years.
const YEARS_BACK: i16 = 10;
/// A text that names more dates is a log and no question, so its dates are ignored.
const MOST: usize = 4;

/// The dates in `text`, as ranges of Unix seconds. A day also gives its month, so an entry of that day scores twice.
pub fn named(text: &str, today: Date, zone: &TimeZone) -> Vec<Range<i64>> {
    let words: Vec<_> = text
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .filter(|word| !word.is_empty())
        .collect();
    let mut found: Vec<_> = (0..words.len()).filter_map(|index| date_at(&words, index)).collect();
    found.dedup();
    let mut spans = Vec::new();
    for &(year, month, day) in found.iter().filter(|_| found.len() <= MOST) {
        for year in year.map_or(today.year() - YEARS_BACK..=today.year(), |year| year..=year) {
            let span = |day, length| {
                let start = Date::new(year, month, day).ok()?;
                let second =
                    |date: Date| Some(date.to_zoned_datetime(zone.clone()).ok()?.timestamp().as_second());
                Some(second(start)?..second(start.checked_add(length).ok()?)?)
            };
            spans.extend(span(1, 1.month()).into_iter().chain(day.and_then(|day| span(day, 1.day()))));
        }
    }
    spans
}

fn date_at(words: &[&str], index: usize) -> Option<(Option<i16>, i8, Option<i8>)> {
    let word = words[index];
    if let Some(date) = Some(word).filter(|word| word.len() == 10).and_then(|word| word.parse::<Date>().ok())
    {
        return Some((Some(date.year()), date.month(), Some(date.day())));
    }
    let (month, _) = (1..).zip(MONTHS).find(|(_, name)| word.eq_ignore_ascii_case(name))?;
    let number = |offset: isize| {
        words
            .get(index.checked_add_signed(offset)?)?
            .trim_end_matches(char::is_alphabetic)
            .parse::<i16>()
            .ok()
    };
    let day = [-1, 1].into_iter().filter_map(number).find(|day| (1..=31).contains(day));
    let year = [1, 2].into_iter().filter_map(number).find(|year| (1900..3000).contains(year));
    // "may" and "march" are verbs too.
    let is_name = index > 0 && word.starts_with(char::is_uppercase);
    (is_name || day.or(year).is_some()).then_some((year, month, day.map(|day| day as i8)))
}

#[test]
fn a_day_lies_in_two_spans_and_a_verb_in_none() {
    let hits = |text: &str| {
        let at = "2023-05-08T12:00:00Z".parse::<jiff::Timestamp>().unwrap().as_second();
        named(text, jiff::civil::date(2026, 1, 1), &TimeZone::UTC)
            .iter()
            .filter(|span| span.contains(&at))
            .count()
    };
    assert_eq!(["on 8 May, 2023", "on May 8th", "since 2023-05-08"].map(hits), [2; 3]);
    assert_eq!(
        ["in May", "may 2023", "May I? It may.", "May 2022", "31 February"].map(hits),
        [1, 1, 0, 0, 0]
    );
}
