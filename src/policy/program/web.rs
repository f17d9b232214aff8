//! The requests of web clients: those to the session's own servers, and those that only fetch.

use super::{
    Call,
    arguments::{Argument, Parsed, with_role},
};
use crate::{
    config::knowledge::Role,
    model::{Class, Destination},
    policy::{
        Classifier, Finding,
        finding::Network,
        value::{Value, is_stand_in},
    },
};

const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];

/// None unless its host is plain to see. HTTPie writes `:3000` for `localhost:3000`.
pub(super) fn destination(address: &str) -> Option<Destination> {
    let address = Value::from(address).spelled();
    let (scheme, rest) = address.split_once("://").unwrap_or(("http", &address));
    let authority = rest.split(['/', '?', '#']).next()?;
    let host = if authority.starts_with(':') { "localhost" } else { "" };
    let is_plain = !authority.contains(|c| is_stand_in(c) || "@\\{".contains(c));
    Destination::of_url(&format!("{scheme}://{host}{authority}")).filter(|_| is_plain)
}

impl Classifier {
    /// `localhost` is the session's own, but for the ports of the user's that it reaches unasked.
    pub(super) fn is_own_server(&self, to: &Destination) -> bool {
        self.context.has_own_network
            && to.is_local()
            && !self.confinement.as_ref().is_some_and(|inside| inside.layout.services.contains(to))
    }

    /// Gives `finding` as it is, unless it is about a web client's request to one place.
    pub(super) fn judge_request(
        &self,
        mut finding: Finding,
        call: &Call,
        parsed: &Parsed,
        operands: &[Argument],
    ) -> Finding {
        let words = with_role(operands, Role::Address);
        // HTTPie takes a method before its address, and fields after it.
        let is_field =
            |word: &Value| word.split_once('=').is_some_and(|(name, _)| !name.contains(['/', '.']));
        let (others, addresses): (Vec<_>, Vec<_>) =
            words.partition(|word| METHODS.contains(&&***word) || is_field(word));
        let mut places = addresses.iter().map(|address| destination(address));
        let Some(Some(first)) = places.next().filter(|_| finding.concern.class == Class::Risky) else {
            return finding;
        };
        if !places.all(|other| other.as_ref() == Some(&first)) {
            return finding;
        }
        if self.is_own_server(&first) {
            finding.concern.class = Class::Write;
            finding.concern.reason = format!("sends a request to port {} of its own localhost", first.port);
            finding.network = Network::Local(first);
        } else if others.is_empty()
            && parsed.has_only(&parsed.entry.fetching)
            && !parsed.entry.fetching.0.is_empty()
            && !call.arguments().iter().any(|word| word.is_unknown() || word.starts_with('@'))
        {
            finding.network = Network::Fetch(first);
        }
        finding
    }
}
