//! Asks for an image to send with a prompt.

use std::path::{Path, PathBuf};

use ratatui::text::Span;

use crate::{
    cockpit::{
        context::Context,
        overlays::Prompt,
        widgets::{Field, Painter},
    },
    config::{expand_home, theme::Role},
    protocol::CompletionKind,
};

/// A relative path begins in `cwd`, unless that is on another machine.
pub fn ask(cx: &mut Context, cwd: PathBuf, attach: fn(&mut Context, PathBuf)) {
    // Only a daemon completes paths, and that of a host knows none of this machine.
    let (field, whose, cwd) = match cx.host().is_remote() {
        true => (Field::one_line(""), " of this machine", cx.settings.own.cwd.clone()),
        false => (Field::completing(CompletionKind::Path, &cwd), "", cwd),
    };
    let intro = format!("The path of a PNG, JPEG, GIF or WebP file{whose}.");
    Prompt::new("Attach an image", intro, field).then(cx, move |cx, typed| {
        // A file that is dropped onto a terminal arrives in quotes.
        let typed = Path::new(typed.trim_matches(['\'', '"']));
        attach(cx, cwd.join(expand_home(typed, cx.settings.own.home())));
    });
}

pub fn names(images: &[PathBuf], painter: &Painter) -> Vec<Span<'static>> {
    let name = |path: &PathBuf| format!("[image {}]", path.file_name().unwrap_or_default().display());
    images.iter().map(|path| painter.span(name(path), Role::Accent)).collect()
}

/// The placeholder of an empty prompt.
pub fn placeholder(is_scripted: bool) -> &'static str {
    match is_scripted {
        true => "SAY: text, RUN: command, WRITE: path :: text, SLEEP: 2",
        false => "What should it do? / for commands, @ for files",
    }
}
