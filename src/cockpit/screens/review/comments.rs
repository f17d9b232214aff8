//! Writes comments on a diff's lines, and sends them to the agent.

use crate::{
    cockpit::{
        context::{Call, Context, RequestKind, calls},
        overlays::{Outcome, Prompt, prompt},
        widgets::{Field, hunks::FileView},
    },
    config::keys::Command,
    model::{Comment, Session, SessionId, text},
    protocol::{Request, SessionOp, Target},
};

pub fn write(cx: &mut Context, session: SessionId, view: &FileView) {
    let Some((line, place)) = view.current().and_then(|line| Some((line, view.lines[line].place()?))) else {
        return cx.say("A comment needs a line of the file.");
    };
    let new = || Comment {
        path: view.file.path.clone(),
        place,
        code: Comment::quote(view.text(line)),
        text: String::new(),
    };
    let comment = view.comments_on(Some(line)).next().cloned().unwrap_or_else(new);
    edit(cx, session, comment);
}

/// The comment shows at once, so that no key waits for the daemon. If that refuses it, it opens again.
fn edit(cx: &mut Context, session: SessionId, comment: Comment) {
    let title = format!("Comment on {}:{}", comment.path, comment.place.line);
    Prompt::new(title, &comment.code, Field::many_lines(&comment.text)).may_be_empty().ask(
        cx,
        move |cx, text| {
            let comment = Comment { text: text.trim().to_owned(), ..comment.clone() };
            if let Some(own) = cx.host_mut().board.sessions.get_mut(&session) {
                own.comments = own.comments.with(comment.clone())?;
            }
            let host = cx.hosts.current;
            let kind = RequestKind::Command(Some(comment.text.clone()));
            let request = Request::Session(session.into(), SessionOp::Comment(comment.clone()));
            Call::from(request).send_to(cx, host, kind, move |cx, result| match result {
                Ok(_) => {}
                Err(refusal) if host == cx.hosts.current => {
                    cx.complain(format!("The comment is not saved: {refusal}"));
                    edit(cx, session, comment);
                }
                Err(refusal) => {
                    prompt::offer_copy(cx, "The comment is not saved", &format!("{refusal}."), &comment.text)
                }
            });
            Ok(Outcome::Close)
        },
    );
}

pub fn send(cx: &mut Context) {
    let Some(Session { id, name, comments, .. }) =
        cx.session().filter(|one| !one.comments.is_empty()).cloned()
    else {
        return cx.say(format!("There is no comment yet. Press {} on a line.", cx.key(Command::Comment)));
    };
    let title = format!("Send {} to {name}", text::plural(comments.all().len(), "comment"));
    Prompt::new(title, "", Field::many_lines(&comments.prompt())).request(cx, move |cx, text| {
        Ok(calls::submit(cx, Target::Review(id.into(), comments.all().to_vec()), Some(text), &[]))
    });
}
