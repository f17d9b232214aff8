//! The commands about teams.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

use super::{Surroundings, prose, start::BudgetFlags};
use crate::protocol::{NewTeam, TeamOp};

#[derive(Debug, Subcommand)]
pub enum TeamCommand {
    /// Start a session for each role of a template, and open them in a window
    Start {
        /// `team templates` lists them. A path that ends in .toml is a template too
        template: String,
        /// Where they work [default: here]
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// [default: the template's]
        #[arg(long)]
        name: Option<String>,
        /// An agent or a profile to play that role, or without one, every role; can be repeated
        #[arg(long, visible_alias = "profile", value_name = "[ROLE=]AGENT")]
        agent: Vec<String>,
        /// Trust the workspace from now on: its hooks, MCP servers and rules load
        #[arg(long)]
        trust: bool,
        /// The first task of each member that starts is done only once this command succeeds
        #[arg(long, value_name = "COMMAND")]
        check: Option<String>,
        #[command(flatten)]
        budget: BudgetFlags,
        /// `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        goal: String,
    },
    /// List the templates
    Templates,
    /// List the teams
    List,
    /// Show a team's members, and their latest messages
    Show { team: String },
    /// Stop all members, and hold their queues
    Stop { team: String },
    /// Resume all members, and count the team's turns anew
    Resume { team: String },
    /// Open a team's window again
    Open { team: String },
    /// Dissolve a team; its sessions stay
    Remove { team: String },
}

impl TeamCommand {
    pub fn op(self, here: &Surroundings) -> Result<TeamOp> {
        Ok(match self {
            Self::Start { template, cwd, name, agent, trust, check, budget, goal } => {
                let player = |given: &String| {
                    given.split_once('=').map_or((None, given.clone()), |(role, profile)| {
                        (Some(role.to_owned()), profile.to_owned())
                    })
                };
                let template = if template.ends_with(".toml") {
                    here.path(template.as_ref()).display().to_string()
                } else {
                    template
                };
                let goal = here.text(goal)?;
                let cwd = here.folder(cwd);
                let players = agent.iter().map(player).collect();
                TeamOp::Start(Box::new(NewTeam {
                    template,
                    goal,
                    cwd,
                    name,
                    players,
                    trust,
                    check,
                    allowance: budget.allowance(),
                    environment: here.environment.clone(),
                }))
            }
            Self::Templates => TeamOp::Templates,
            Self::List => TeamOp::List,
            Self::Show { team } => TeamOp::Show(team),
            Self::Stop { team } => TeamOp::Stop(team),
            Self::Resume { team } => TeamOp::Resume(team, here.environment.clone()),
            Self::Open { team } => TeamOp::Open(team),
            Self::Remove { team } => TeamOp::Remove(team),
        })
    }
}
