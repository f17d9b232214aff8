//! Sets up a chat channel, with one question for each thing that it needs.

use clap::ValueEnum;

use super::{Outcome, Prompt};
use crate::{
    cockpit::{
        context::{Context, calls},
        widgets::Field,
    },
    model::{Offer, chat::Channel},
    protocol::{ChannelOp, Request},
};

pub fn open(cx: &mut Context) {
    let offers = Channel::value_variants().iter().map(|channel| Offer::new(channel.to_string(), ""));
    Prompt::new(
        "Add a channel",
        "For a chat service, make a bot or an app there first.",
        Field::choices(offers),
    )
    .ask(cx, |cx, name| {
        ask_next(cx, name.parse().map_err(|_| anyhow::anyhow!("Pick one with the arrows."))?, Vec::new());
        Ok(Outcome::Close)
    });
}

fn ask_next(cx: &mut Context, channel: Channel, values: Vec<(String, String)>) {
    let title = format!("Add {channel}");
    if let Some(&key) = channel.credentials().get(values.len()) {
        let intro = match channel {
            Channel::Http => "Make up a long and random `token`, which your program then sends.".to_owned(),
            _ => format!("Paste its `{key}`, which the service gives you."),
        };
        return Prompt::new(title, intro, Field::one_line("")).then(cx, move |cx, value| {
            ask_next(cx, channel, [values.clone(), vec![(key.to_owned(), value.to_owned())]].concat())
        });
    }
    let intro = "The folder in which its sessions may work. Nobody is heard until you admit them.";
    Prompt::new(title, intro, Field::one_line(&cx.path(&cx.host().login.cwd))).request(
        cx,
        move |cx, folder| {
            let root = calls::surroundings(cx).path(folder.trim().as_ref());
            Ok(Request::Channel(ChannelOp::Add {
                channel,
                root,
                values: values.clone(),
                environment: cx.environment(),
            }))
        },
    );
}
