//! The `policy` commands.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};

use super::Surroundings;
use crate::{
    model::{Effect, NetworkMode, Pattern, SandboxLevel, SessionRef},
    protocol::{NewRule, PolicyOp, ScopeRef},
};

const PATTERN_HELP: &str = "A command such as 'cargo test *', or 'read: GLOB', 'edit: GLOB', 'web: HOST', 'net: HOST[:PORT]', 'mcp: SERVER.TOOL' or 'tool: NAME'";

#[derive(Debug, Subcommand)]
pub enum PolicyCommand {
    /// Say whether a command is a read, a write or risky, and why; nothing is run
    Check(Check),
    /// List the rules
    List,
    /// Show the few rules that would have saved the most questions lately
    Suggest,
    /// Save a rule; without a scope, for the project here
    Add {
        effect: Effect,
        #[arg(help = PATTERN_HELP)]
        pattern: Pattern,
        #[command(flatten)]
        scope: ScopeFlags,
    },
    /// Remove a rule; a scope is needed only if several have the pattern
    Remove {
        #[arg(help = PATTERN_HELP)]
        pattern: Pattern,
        #[arg(long)]
        effect: Option<Effect>,
        #[command(flatten)]
        scope: ScopeFlags,
    },
    /// Show the rules in your agents' own settings, and copy them if you agree
    Import {
        /// The project whose rules come too, if it is trusted [default: here]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// Save them
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Debug, Args)]
pub struct Check {
    /// Where it would run; the folder need not exist [default: here]
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// What would contain it
    #[arg(long, value_name = "LEVEL", value_enum, default_value_t = SandboxLevel::Off)]
    pub sandbox: SandboxLevel,
    /// The network of that sandbox [default: as in your settings]
    #[arg(long, value_name = "MODE", value_enum)]
    pub network: Option<NetworkMode>,
    /// Answer each line of stdin, which is JSON like {"command": "ls"}
    #[arg(long, conflicts_with = "command")]
    pub batch: bool,
    /// In quotes, as one word. `-` reads it from stdin
    #[arg(required_unless_present = "batch")]
    pub command: Option<String>,
}

#[derive(Debug, Args)]
#[group(multiple = false)]
pub struct ScopeFlags {
    /// For one session
    #[arg(long)]
    session: Option<SessionRef>,
    /// For the project around this folder
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// For one profile; each agent has one of its own name
    #[arg(long)]
    profile: Option<String>,
    /// Everywhere
    #[arg(long)]
    global: bool,
}

impl ScopeFlags {
    fn named(self, here: &Surroundings) -> Option<ScopeRef> {
        let project = self.cwd.map(|cwd| ScopeRef::Project(here.path(&cwd)));
        let (session, profile) = (self.session.map(ScopeRef::Session), self.profile.map(ScopeRef::Profile));
        session.or(project).or(profile).or(self.global.then_some(ScopeRef::Global))
    }
}

impl PolicyCommand {
    pub(super) fn op(self, here: &Surroundings) -> Result<PolicyOp> {
        let environment = here.environment.clone();
        Ok(match self {
            Self::Check(Check { cwd, sandbox, network, batch, command }) => {
                ensure!(!batch, "--batch runs only in a shell");
                let command = here.text(command.context("name a command")?)?;
                PolicyOp::Check { command, cwd: here.folder(cwd), sandbox, network, environment }
            }
            Self::List => PolicyOp::List { cwd: here.cwd.to_owned(), environment },
            Self::Suggest => PolicyOp::Suggest,
            Self::Import { cwd, yes } => PolicyOp::Import { cwd: here.folder(cwd), environment, save: yes },
            Self::Add { effect, pattern, scope } => {
                let scope = scope.named(here).unwrap_or_else(|| ScopeRef::Project(here.cwd.to_owned()));
                PolicyOp::Add(vec![NewRule { effect, pattern, scope }])
            }
            Self::Remove { pattern, effect, scope } => {
                PolicyOp::Remove { pattern, effect, scope: scope.named(here) }
            }
        })
    }
}
