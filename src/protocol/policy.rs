//! Requests about rules and classes, and their replies.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{
    Class, Concern, Effect, Environment, NetworkMode, Pattern, Rule, SandboxLevel, Scope, SessionRef, Span,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PolicyOp {
    Check {
        command: String,
        cwd: PathBuf,
        sandbox: SandboxLevel,
        network: Option<NetworkMode>,
        environment: Environment,
    },
    /// Lists the rules, and the agents' own rules for the user and for `cwd` that could be imported.
    List {
        cwd: PathBuf,
        environment: Environment,
    },
    Import {
        cwd: PathBuf,
        environment: Environment,
        save: bool,
    },
    Suggest,
    Add(Vec<NewRule>),
    /// Refused unless exactly one rule fits.
    Remove {
        pattern: Pattern,
        effect: Option<Effect>,
        scope: Option<ScopeRef>,
    },
}

impl PolicyOp {
    pub fn changes_state(&self) -> bool {
        match self {
            Self::Import { save, .. } => *save,
            Self::Check { .. } | Self::List { .. } | Self::Suggest => false,
            Self::Add(_) | Self::Remove { .. } => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewRule {
    pub effect: Effect,
    pub pattern: Pattern,
    pub scope: ScopeRef,
}

/// A scope as a client names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScopeRef {
    Session(SessionRef),
    /// The workspace around this folder.
    Project(PathBuf),
    Profile(String),
    Global,
}

impl From<Scope> for ScopeRef {
    fn from(scope: Scope) -> Self {
        match scope {
            Scope::Session(id) => Self::Session(id.into()),
            Scope::Project(workspace) => Self::Project(workspace),
            Scope::Profile(name) => Self::Profile(name),
            Scope::Global => Self::Global,
        }
    }
}

impl From<Rule> for NewRule {
    fn from(Rule { effect, pattern, scope }: Rule) -> Self {
        Self { effect, pattern, scope: scope.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rulebook {
    pub rules: Vec<Rule>,
    pub own: OwnRules,
    pub suggestions: Vec<Suggestion>,
}

/// Allow rules for one project, which together would have saved so many questions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suggestion {
    pub patterns: Vec<Pattern>,
    pub project: PathBuf,
    pub questions: usize,
}

impl Suggestion {
    pub fn rules(&self) -> impl Iterator<Item = Rule> {
        let scope = Scope::Project(self.project.clone());
        self.patterns.iter().map(move |pattern| Rule {
            effect: Effect::Allow,
            pattern: pattern.clone(),
            scope: scope.clone(),
        })
    }

    pub fn wording(&self) -> String {
        Vec::from_iter(self.patterns.iter().map(Pattern::to_string)).join("; ")
    }
}

/// What the agents' own settings hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnRules {
    pub offered: Vec<Offered>,
    /// A sentence for each rule that cannot be imported.
    pub skipped: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offered {
    #[serde(flatten)]
    pub rule: Rule,
    pub source: PathBuf,
}

/// The worst thing about a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub class: Class,
    pub reason: String,
    pub span: Option<Span>,
    /// The text in `span`.
    pub part: Option<String>,
}

impl Checked {
    pub fn new(command: &str, Concern { class, reason, span }: Concern) -> Self {
        Self { class, reason, part: span.clone().and_then(|span| command.get(span)).map(str::to_owned), span }
    }
}
