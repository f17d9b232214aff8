//! The prompts that start a team: its template, its goal, a race's check, and its agent.

use crate::{
    cockpit::{
        context::{Context, Flow, call, calls, requests},
        overlays::{Outcome, Prompt, results},
        widgets::Field,
    },
    model::{Offer, limits},
    protocol::{AgentStatus, NewTeam, Reply, Request, TeamOp},
};

/// No profile can have this name.
const OWN_AGENTS: &str = "the template's own";
/// The template whose entries are compared by a check.
const RACE: &str = "race";

pub fn ask_for_template(cx: &mut Context) {
    call!(Request::Team(TeamOp::Templates), Reply::Templates(all) => all).then(cx, |cx, templates| {
        Prompt::new("New team", "Pick a template.", Field::choices(templates))
            .then(cx, |cx, template| ask_for_goal(cx, template.to_owned(), ""));
    });
}

fn ask_for_goal(cx: &mut Context, template: String, goal: &str) {
    let intro = format!("What is their goal? They work in {}.", cx.path(cx.start_folder()));
    let cwd = cx.start_folder().to_owned();
    Prompt::new(format!("New team: {template}"), intro, Field::many_lines(goal)).ask(cx, move |cx, goal| {
        limits::check_prompt(goal)?;
        let (cwd, environment) = (cwd.clone(), cx.environment());
        let team = NewTeam {
            template: template.clone(),
            goal: goal.to_owned(),
            cwd,
            environment,
            ..NewTeam::default()
        };
        Ok(Outcome::Wait(calls::inspect(cx, Some(&team.cwd)).submit(cx, |cx, folder| {
            match team.template == RACE {
                true => ask_for_check(cx, team, folder.agents),
                false => ask_for_agent(cx, team, folder.agents),
            }
        })))
    });
}

fn ask_for_check(cx: &mut Context, team: NewTeam, agents: Vec<AgentStatus>) {
    let (template, goal) = (team.template.clone(), team.goal.clone());
    let intro = "Which command checks each entry, such as the tests? It may stay empty.";
    let prompt = Prompt::new(format!("New team: {template}"), intro, Field::one_line("")).may_be_empty();
    prompt.on_cancel(move |cx| ask_for_goal(cx, template, &goal)).then(cx, move |cx, check| {
        let check = Some(check.to_owned()).filter(|check| !check.is_empty());
        ask_for_agent(cx, NewTeam { check, ..team.clone() }, agents.clone())
    });
}

/// Cancelling goes back to the goal, so that the typed goal is not lost if no agent can play.
fn ask_for_agent(cx: &mut Context, team: NewTeam, mut agents: Vec<AgentStatus>) {
    agents.sort_by_key(|agent| agent.missing.is_some());
    let offer = |agent: &AgentStatus| {
        Offer::new(&agent.name, if agent.missing.is_some() { "not installed" } else { &agent.title })
    };
    let field = Field::choices([Offer::new(OWN_AGENTS, "")].into_iter().chain(agents.iter().map(offer)));
    let template = team.template.clone();
    let goal = team.goal.clone();
    let title = format!("New team: {}", team.template);
    let prompt = Prompt::new(&title, "Who plays the roles? An agent that you pick plays them all.", field);
    prompt.on_cancel(move |cx| ask_for_goal(cx, template, &goal)).ask(cx, move |cx, agent| {
        let players = Vec::from_iter((agent != OWN_AGENTS).then(|| (None, agent.to_owned())));
        let request = Request::Team(TeamOp::Start(Box::new(NewTeam { players, ..team.clone() })));
        let title = title.clone();
        Ok(Outcome::Wait(requests::command(cx, request.clone(), move |cx, done| {
            // Closes the goal's prompt if the operator went back to it meanwhile, so that it starts no second team.
            cx.update(
                move |prompt: &mut Prompt, _| if prompt.title == title { Flow::Close } else { Flow::Stay },
            );
            results::show(cx, &request, done, None);
        })))
    });
}
