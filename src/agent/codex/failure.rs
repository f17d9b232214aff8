//! Why a turn of Codex has failed, and whether trying again can help.

use jiff::{Timestamp, ToSpan, ZonedDateTime, civil};
use serde::Deserialize;
use serde_json::Value;

use crate::model::{Problem, Reason};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    message: String,
    /// A name, or an object whose one key is the name.
    #[serde(default)]
    codex_error_info: Value,
    additional_details: Option<String>,
}

impl TurnError {
    /// A reset that the provider gives only in the body of its reply reaches us only in these words.
    pub fn resets_at(&self, now: &ZonedDateTime) -> Option<Timestamp> {
        let (_, when) = self.message.rsplit_once("ry again at ")?;
        let ordinals = ["st,", "nd,", "rd,", "th,"].into_iter();
        let when =
            ordinals.fold(when.trim_end_matches('.').to_owned(), |when, ending| when.replace(ending, ","));
        let today = || civil::Time::strptime("%I:%M %p", &when).map(|time| now.date().to_datetime(time));
        let local = civil::DateTime::strptime("%b %d, %Y %I:%M %p", &when).or_else(|_| today()).ok()?;
        // Its seconds are cut off.
        local.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp().checked_add(1.minute()).ok()
    }

    pub fn problem(self) -> Problem {
        let named = self.codex_error_info.as_object().and_then(|named| named.iter().next());
        let status = named.and_then(|(_, more)| more["httpStatusCode"].as_u64()?.try_into().ok());
        let name =
            named.map(|(name, _)| name.as_str()).or(self.codex_error_info.as_str()).unwrap_or_default();
        let detail = match self.additional_details {
            Some(details) if details != self.message => format!("{}: {details}", self.message),
            _ => self.message,
        };
        let reason = match name {
            _ if status.is_some() => return Problem::of_http_status(status, detail),
            // An exhausted balance has the same name as a window that resets.
            "usageLimitExceeded" if detail.starts_with("Quota exceeded") => Reason::Quota,
            "usageLimitExceeded" | "rateLimitExceeded" => return Problem::passing(Reason::RateLimit, detail),
            "serverOverloaded"
            | "internalServerError"
            | "flexUnavailable"
            | "policyCapacityUnavailable"
            | "httpConnectionFailed"
            | "responseStreamConnectionFailed"
            | "responseStreamDisconnected"
            | "responseTooManyFailedAttempts" => return Problem::passing(Reason::Api, detail),
            _ if detail.contains("reason: max_output_tokens") => Reason::OutputLimit,
            _ if detail.contains("reason: content_filter") => Reason::Refusal,
            "other" if detail.starts_with("stream disconnected") => {
                return Problem::passing(Reason::Api, detail);
            }
            _ if detail.starts_with("Missing environment variable") => Reason::Auth,
            "unauthorized" => Reason::Auth,
            "apiKeySpendLimitExceeded" | "projectSpendLimitExceeded" | "organizationSpendLimitExceeded" => {
                Reason::Quota
            }
            "cyberPolicy" | "bioPolicy" | "misalignmentPolicyViolation" | "inferenceHookDenied" => {
                Reason::Refusal
            }
            "modelNotFound" => Reason::Model,
            "contextWindowExceeded" => Reason::ContextLimit,
            "other" | "badRequest" => Reason::Api,
            _ => Reason::Agent,
        };
        Problem::new(reason, detail)
    }
}

#[test]
fn a_reset_is_read_from_the_message_for_today_or_a_later_day() {
    let now: ZonedDateTime = "2031-01-06T09:00+08:00[+08:00]".parse().unwrap();
    let reset = |when: &str| {
        let message = format!("You’ve hit your usage limit. Try again at {when}.");
        let error = TurnError { message, codex_error_info: Value::Null, additional_details: None };
        error.resets_at(&now).map(|at| at.to_string())
    };
    assert_eq!(reset("2:46 PM").unwrap(), "2031-01-06T06:47:00Z");
    assert_eq!(reset("Feb 2nd, 2031 12:05 AM").unwrap(), "2031-02-01T16:06:00Z");
    assert_eq!(reset("some time"), None);
}
