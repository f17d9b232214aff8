//! Writes comments on a diff's lines, and sends them to the agent.

use crate::{
    cockpit::{
        context::{Context, calls, requests},
        hosts::Comments,
        overlays::{Outcome, Prompt, results},
        widgets::{Field, hunks::FileView},
    },
    config::keys::Command,
    model::{Session, SessionId, text},
};

/// The selected session's comments, if it has any.
pub fn unsent(cx: &Context) -> Option<&Comments> {
    cx.host().comments.get(&cx.selected.session?).filter(|comments| comments.len() > 0)
}

pub fn write(cx: &mut Context, session: SessionId, view: &FileView) {
    let Some((line, place)) = view.current().and_then(|line| Some((line, view.lines[line].place()?))) else {
        return cx.say("A comment needs a line of the file.");
    };
    let (path, code) = (view.file.path.clone(), text::one_line(view.text(line), 200));
    let field =
        Field::many_lines(unsent(cx).and_then(|comments| comments.at(&path, place)).unwrap_or_default());
    Prompt::new(format!("Comment on {path}:{}", place.number), &code, field).may_be_empty().then(
        cx,
        move |cx, text| {
            cx.host_mut().comments.entry(session).or_default().set(
                path.clone(),
                place,
                code.clone(),
                text.to_owned(),
            );
            cx.recent.is_warned = false;
        },
    );
}

pub fn send(cx: &mut Context) {
    let Some((comments, &Session { id, ref name, .. })) = unsent(cx).zip(cx.session()) else {
        return cx.say(format!("There is no comment yet. Press {} on a line.", cx.key(Command::Comment)));
    };
    let title = format!("Send {} to {name}", text::plural(comments.len(), "comment"));
    Prompt::new(title, "", Field::many_lines(&comments.prompt())).ask(cx, move |cx, text| {
        let request = calls::message(cx, id, text);
        Ok(Outcome::Wait(requests::command(cx, request.clone(), move |cx, done| {
            cx.hosts[done.host].comments.remove(&id);
            results::show(cx, &request, done, None);
        })))
    });
}
