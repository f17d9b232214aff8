//! An HTTP answer of a forge, and the limits that it tells of.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, de::DeserializeOwned};

use crate::model::{limits, text};

/// The timeout of one request.
pub const TIMEOUT: Duration = Duration::from_secs(30);
/// How many requests of an account's quota are left to its owner.
const RESERVE: i64 = 50;
/// The wait after a rate limit that names no time.
const USUAL_BACKOFF: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_hours(1);

/// The forge wants no request before this time.
#[derive(Debug, thiserror::Error)]
#[error("the forge's rate limit holds until {}", text::clock(*.0))]
pub struct Limited(pub Timestamp);

/// The forge has understood the request, so repeating it at once is of no use.
#[derive(Debug, thiserror::Error)]
#[error("the forge answered {status}: {message}")]
pub struct Refused {
    pub status: u16,
    message: String,
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// Keeps the two ends of a body that is too long.
pub fn body_buffer() -> text::Ends {
    text::Ends::new(limits::FORGE_ANSWER / 2)
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    /// Until when the forge is to be left alone after this answer.
    pub fn retry_at(&self, now: Timestamp) -> Option<Timestamp> {
        let number = |name| self.header(name)?.parse::<i64>().ok();
        let is_refused =
            self.status == 429 || self.status == 403 && self.body.to_lowercase().contains("rate limit");
        let is_low = number("x-ratelimit-remaining").is_some_and(|left| left <= RESERVE);
        let seconds = number("retry-after").filter(|_| self.status >= 400);
        let seconds = seconds
            .or(number("x-ratelimit-reset").filter(|_| is_low).map(|at| at.saturating_sub(now.as_second())));
        let span = seconds.map(SignedDuration::from_secs).or(is_refused.then_some(USUAL_BACKOFF))?;
        Some(now + span.clamp(SignedDuration::from_secs(1), LONGEST_BACKOFF))
    }

    /// Fails unless it is a success, or says that nothing has changed.
    pub fn checked(self) -> Result<Self> {
        #[derive(Deserialize)]
        struct Complaint {
            message: String,
        }
        if self.status < 300 || self.status == 304 {
            return Ok(self);
        }
        let message =
            serde_json::from_str::<Complaint>(&self.body).map_or(String::new(), |said| said.message);
        match (self.status, self.retry_at(Timestamp::now())) {
            (403 | 429 | 503, Some(until)) => bail!(Limited(until)),
            (status @ 500.., _) => bail!("the forge answered {status}"),
            (status, _) => bail!(Refused { status, message: text::one_line(&message, 200) }),
        }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.body).context("the forge's answer is not whole")
    }
}

/// None if the forge has no such thing, or does not show it.
pub fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.downcast_ref(), Some(Refused { status: 403 | 404 | 410, .. })) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// Remembers a limit from one request to the next.
#[derive(Default)]
pub struct Quota(Option<Timestamp>);

impl Quota {
    pub fn check(&self) -> Result<()> {
        match self.0.filter(|until| *until > Timestamp::now()) {
            Some(until) => bail!(Limited(until)),
            None => Ok(()),
        }
    }

    pub fn note(&mut self, answer: Answer) -> Result<Answer> {
        self.0 = answer.retry_at(Timestamp::now());
        answer.checked()
    }
}

#[test]
fn a_forge_is_left_alone_for_as_long_as_it_asks() {
    let retry_at = |status, headers: &[(&str, &str)], body: &str| {
        let headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Answer { status, headers, body: body.to_owned() }
            .retry_at(Timestamp::UNIX_EPOCH)
            .map(Timestamp::as_second)
    };
    let quota = |left| [("X-RateLimit-Remaining", left), ("X-RateLimit-Reset", "900")];
    assert_eq!(retry_at(200, &quota("4000"), ""), None);
    assert_eq!(retry_at(200, &quota("12"), ""), Some(900));
    assert_eq!(retry_at(429, &[("Retry-After", "7")], ""), Some(7));
    assert_eq!(retry_at(403, &quota("4000"), "You have exceeded a secondary rate limit"), Some(60));
    assert_eq!(retry_at(403, &quota("4000"), "Must have push access"), None);
    assert_eq!(retry_at(429, &[("Retry-After", "9223372036854775807")], ""), Some(3600));
}
