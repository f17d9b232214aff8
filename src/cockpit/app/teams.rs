//! Starts a team, and what the keys do to one.

use super::App;
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Dialog, Intent, Layer},
    },
    config::{keys::Command, shorten_home},
    model::{Content, Offer, Team},
    protocol::{AgentStatus, NewTeam, Request, TeamOp},
};

/// No profile can have this name.
const OWN_AGENTS: &str = "the template's own";

impl App {
    pub fn focused_team(&self) -> Option<&Team> {
        let (_, Content::Team { team }) = self.host.panes.focus()? else { return None };
        self.host.board.teams.get(team)
    }

    pub(super) fn open_team_form(&mut self, templates: Vec<Offer>) {
        self.layers.push(Dialog::layer(
            "New team",
            "Pick a template.",
            Field::new(Shape::OneLine, Source::Choices(templates)),
            Intent::TeamTemplate,
        ));
    }

    pub(super) fn ask_for_goal(&mut self, template: String) {
        let intro = format!(
            "What is their goal? They work in {}.",
            shorten_home(&self.host.login.cwd, self.host.login.home())
        );
        self.layers.push(Dialog::layer(
            format!("New team: {template}"),
            intro,
            Field::new(Shape::ManyLines, Source::Nothing),
            Intent::TeamGoal(template),
        ));
    }

    /// It comes last and lies over the goal, so that an agent that cannot play costs nothing typed.
    pub(super) fn ask_for_agent(&mut self, template: String, goal: String, mut agents: Vec<AgentStatus>) {
        agents.sort_by_key(|agent| agent.missing.is_some());
        let offer = |agent: &AgentStatus| {
            Offer::new(&agent.name, if agent.missing.is_some() { "not installed" } else { &agent.title })
        };
        let offers = [Offer::new(OWN_AGENTS, "")].into_iter().chain(agents.iter().map(offer));
        self.layers.push(Dialog::layer(
            format!("New team: {template}"),
            "Who plays the roles? An agent that you pick plays them all.",
            Field::new(Shape::OneLine, Source::Choices(offers.collect())),
            Intent::TeamAgent { template, goal },
        ));
    }

    pub(super) fn close_team_form(&mut self) {
        self.layers.pop_if(
            |layer| matches!(layer, Layer::Dialog(dialog) if matches!(dialog.intent, Intent::TeamGoal(_))),
        );
    }

    pub(super) fn new_team(&self, template: String, goal: String, agent: String) -> Request {
        let (cwd, environment) = (self.host.login.cwd.clone(), self.host.login.environment.clone());
        Request::Team(TeamOp::Start(Box::new(NewTeam {
            template,
            goal,
            cwd,
            players: Vec::from_iter((agent != OWN_AGENTS).then_some((None, agent))),
            environment,
            ..NewTeam::default()
        })))
    }

    pub(super) fn on_team(&mut self, command: Command) {
        let Some(team) = self.focused_team().map(|team| team.id.to_string()) else { return };
        match command {
            Command::StopTeam => self.tell(Request::Team(TeamOp::Stop(team))),
            Command::ResumeTeam => {
                self.tell(Request::Team(TeamOp::Resume(team, self.host.login.environment.clone())))
            }
            Command::TeamMessages => self.tell(Request::Team(TeamOp::Show(team))),
            _ => self.session.into_iter().for_each(|session| self.show_in_pane(session)),
        }
    }
}
