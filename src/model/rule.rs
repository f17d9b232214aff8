//! The operator's standing answers: allow, ask or deny, for the actions that a pattern matches.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Pattern, Session, SessionId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub effect: Effect,
    pub pattern: Pattern,
    #[serde(flatten)]
    pub scope: Scope,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "scope", content = "of", rename_all = "snake_case")]
pub enum Scope {
    Session(SessionId),
    Project(PathBuf),
    Profile(String),
    Global,
}

/// A scope, as seen from one session.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    Session,
    #[default]
    Project,
    Profile,
    Global,
}

impl Reach {
    pub fn from(self, session: &Session) -> Scope {
        match self {
            Self::Session => Scope::Session(session.id),
            Self::Project => Scope::Project(session.project().to_owned()),
            Self::Profile => Scope::Profile(session.profile.clone()),
            Self::Global => Scope::Global,
        }
    }
}

impl Rule {
    /// A rule that asks or denies also holds above and below its folder, where it was surely meant to.
    pub fn holds(&self, session: &Session) -> bool {
        match &self.scope {
            Scope::Session(id) => *id == session.id,
            Scope::Project(folder) => {
                [session.project(), session.origin()].into_iter().any(|own| match self.effect {
                    Effect::Allow => folder == own,
                    _ => folder.starts_with(own) || own.starts_with(folder),
                })
            }
            Scope::Profile(profile) => *profile == session.profile,
            Scope::Global => true,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Session(id) => write!(f, "in session {id}"),
            Self::Project(workspace) => write!(f, "in {}", workspace.display()),
            Self::Profile(profile) => write!(f, "for profile {profile}"),
            Self::Global => f.write_str("everywhere"),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}` {}", self.effect, self.pattern, self.scope)
    }
}
