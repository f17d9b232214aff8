//! A result or an error for a person, in which each suggested command is a value.
//!
//! The same id names something else on another machine, so whoever prints a command adds its host.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sentence(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    Text(String),
    /// The arguments of a command of ours.
    Command(String),
}

/// A command of ours as it is typed for `host`, in quotes.
pub fn suggestion(host: Option<&str>, arguments: impl Display) -> String {
    format!("`pilothouse {}{arguments}`", host.map(|host| format!("--host {host} ")).unwrap_or_default())
}

impl Sentence {
    /// Such as "there is no pane p9; `pilothouse pane list` shows them".
    pub fn hint(cause: impl Display, command: impl Into<String>, effect: &str) -> Self {
        Self::from(format!("{cause}; ")).command(command).text(format!(" {effect}"))
    }

    pub fn text(mut self, text: impl Into<String>) -> Self {
        self.0.push(Part::Text(text.into()));
        self
    }

    pub fn command(mut self, arguments: impl Into<String>) -> Self {
        self.0.push(Part::Command(arguments.into()));
        self
    }

    /// An error with all its causes, one of which may be a sentence.
    pub fn of(error: &anyhow::Error) -> Self {
        let whole = format!("{error:#}");
        match error.downcast_ref::<Self>().and_then(|own| Some((own, whole.rsplit_once(&own.to_string())?))) {
            Some((own, (before, after))) => Self([Self::from(before).0, own.0.clone()].concat()).text(after),
            None => whole.into(),
        }
    }

    pub fn for_host(&self, host: Option<&str>) -> String {
        let word = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Command(arguments) => suggestion(host, arguments),
        };
        self.0.iter().map(word).collect()
    }
}

impl<T: Into<String>> From<T> for Sentence {
    fn from(text: T) -> Self {
        Self::default().text(text)
    }
}

impl Display for Sentence {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.for_host(None))
    }
}

impl std::error::Error for Sentence {}

#[test]
fn only_our_own_commands_get_the_host() {
    let hint = Sentence::hint("there is no team \"`pilothouse x`\"", "team list", "shows them");
    let error = anyhow::anyhow!("it is gone").context(hint).context("cannot stop it");
    assert_eq!(
        Sentence::of(&error).for_host(Some("box")),
        "cannot stop it: there is no team \"`pilothouse x`\"; `pilothouse --host box team list` shows them: it is gone"
    );
}
