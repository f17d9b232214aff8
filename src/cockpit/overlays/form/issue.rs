//! Picks the issue from which a session starts. The forge is asked only once the operator wants one.

use std::path::PathBuf;

use crate::{
    cockpit::{
        context::{Context, call},
        hosts::Pending,
        overlays::{Outcome, Prompt},
        widgets::Field,
    },
    command::number,
    model::Offer,
    protocol::{Reply, Request},
    workspace::complete,
};

#[derive(Clone)]
pub struct Issue {
    pub number: u64,
    /// With its title, if it was among the open ones.
    pub label: String,
}

pub fn pick(cx: &mut Context, cwd: PathBuf, then: fn(&mut Context, Issue)) -> Pending {
    let asking = call!(Request::Issues { cwd, environment: cx.environment() }, Reply::Offers(all) => all);
    asking.submit(cx, move |cx, all| {
        // Typing then finds an issue by its title too.
        let all = Vec::from_iter(
            all.iter().map(|one| Offer::new(format!("#{} {}", one.name, one.description), "")),
        );
        let intro = if all.is_empty() {
            "None is open. Type the number of one."
        } else {
            "Pick one, or type its number."
        };
        Prompt::new("Start from an issue", intro, Field::choices(all.clone())).ask(cx, move |cx, typed| {
            let first_word = |text: &str| number(text.split_whitespace().next().unwrap_or_default());
            let best = || complete::rank(all.iter().cloned(), typed).into_iter().next();
            let number = first_word(typed)
                .or_else(|error| best().map_or(Err(error), |offer| first_word(&offer.name)))?;
            let listed = all.iter().find(|offer| first_word(&offer.name).ok() == Some(number));
            then(
                cx,
                Issue { number, label: listed.map_or(format!("#{number}"), |offer| offer.name.clone()) },
            );
            Ok(Outcome::Close)
        });
    })
}
