//! How a turn of Claude Code has ended, and whether trying again can help.

use serde::{Deserialize, Serialize};

use super::wire::TurnResult;
use crate::model::{Outcome, Problem, Reason};

/// Claude Code's own name for the way in which a request has failed.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestError {
    #[serde(
        alias = "oauth_org_not_allowed",
        alias = "verification_required",
        alias = "cloud_credential_error"
    )]
    AuthenticationFailed,
    #[serde(alias = "account_on_hold")]
    BillingError,
    RateLimit,
    #[serde(alias = "overloaded")]
    ServerError,
    ModelNotFound,
    MaxOutputTokens,
    /// Such as `invalid_request` and `unknown`.
    #[serde(other)]
    Other,
}

/// A failed request still has the subtype `success`, so only `is_error` is believed.
pub fn of(result: TurnResult, error: Option<RequestError>) -> Outcome {
    let (ending, status) = (result.terminal_reason.unwrap_or_default(), result.api_error_status);
    if ending.starts_with("aborted") {
        return Outcome::Interrupted(None);
    } else if !result.is_error {
        return Outcome::Done;
    }
    let detail = result.result.filter(|text| !text.is_empty()).unwrap_or_else(|| result.errors.join("; "));
    // `/login` exists only in Claude Code's own interface.
    let detail = detail.replace(" · Please run /login", ".");
    let reason = match error {
        _ if result.startup_failure_reason.as_deref() == Some("resume_target_not_found") => {
            Reason::ThreadLost
        }
        _ if result.stop_reason.as_deref() == Some("refusal") => Reason::Refusal,
        _ if ending == "budget_exhausted" => Reason::Budget,
        _ if result.stop_reason.as_deref() == Some("model_context_window_exceeded") => Reason::ContextLimit,
        _ if matches!(ending.as_str(), "prompt_too_long" | "blocking_limit") => Reason::ContextLimit,
        Some(RequestError::AuthenticationFailed) => Reason::Auth,
        Some(RequestError::BillingError) => Reason::Quota,
        Some(RequestError::ModelNotFound) => Reason::Model,
        Some(RequestError::MaxOutputTokens) => Reason::OutputLimit,
        Some(RequestError::RateLimit) => return Outcome::Failed(Problem::passing(Reason::RateLimit, detail)),
        Some(RequestError::ServerError) => return Outcome::Failed(Problem::passing(Reason::Api, detail)),
        None if ending != "api_error" => Reason::Agent,
        Some(RequestError::Other) | None => return Outcome::Failed(Problem::of_http_status(status, detail)),
    };
    Outcome::Failed(Problem::new(reason, detail))
}
