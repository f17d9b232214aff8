//! The commands that the cockpit runs: one that takes over the terminal, and one whose output is shown.

use std::{ffi::OsString, process::Stdio};

use anyhow::{Context as _, Result};

use super::terminal::Screen;
use crate::{
    model::{Environment, text},
    sandbox::OWN_BINARY,
};

/// The editors that take `+LINE`.
const EDITORS: [&str; 9] = ["vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "hx"];

pub enum ExternalCommand {
    Command(Vec<OsString>),
    /// An editor, which gets a temporary file of this name and text as its last argument.
    Editor {
        words: Vec<OsString>,
        name: OsString,
        text: String,
    },
}

impl ExternalCommand {
    /// Pilothouse itself, with these arguments.
    pub fn own<A: Into<OsString>>(arguments: impl IntoIterator<Item = A>) -> Self {
        Self::Command([OWN_BINARY.into()].into_iter().chain(arguments.into_iter().map(Into::into)).collect())
    }

    /// Gives the text as an editor left it.
    pub async fn run(self, screen: &mut Screen) -> Result<Option<String>> {
        match self {
            Self::Command(words) => screen.run_external(&words).await.map(|()| None),
            Self::Editor { mut words, name, text } => {
                let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
                let folder = tempfile::Builder::new().prefix("pilothouse-").permissions(private).tempdir();
                let folder = folder.context("making a temporary folder")?;
                let file = folder.path().join(name);
                std::fs::write(&file, &text).with_context(|| format!("writing {}", file.display()))?;
                words.push(file.clone().into());
                let ended = screen.run_external(&words).await;
                let edited = ended
                    .and_then(|()| std::fs::read_to_string(&file).context("reading what the editor left"));
                if edited.is_err() && std::fs::read(&file).is_ok_and(|left| left != text.as_bytes()) {
                    let _ = folder.keep();
                    return edited
                        .map(Some)
                        .with_context(|| format!("your text is kept in {}", file.display()));
                }
                edited.map(Some)
            }
        }
    }
}

/// The words that open the user's editor at `line`. The file is still to be added.
pub fn editor_command(environment: &Environment, line: usize) -> Vec<OsString> {
    let editor = ["VISUAL", "EDITOR"].into_iter().find_map(|name| environment.get(name)).unwrap_or("vi");
    let program = editor.split(' ').next().and_then(|program| program.rsplit('/').next()).unwrap_or_default();
    // As with git, the variable can hold arguments.
    let mut words = vec!["/bin/sh".into(), "-c".into(), format!("{editor} \"$@\"").into(), "editor".into()];
    words.extend(EDITORS.contains(&program).then(|| format!("+{}", line.max(1)).into()));
    words
}

/// Runs Pilothouse itself. Gives its words, and all that it has printed.
pub async fn output_of(words: Vec<String>) -> (String, String) {
    let mut command = tokio::process::Command::new(OWN_BINARY);
    let printed = match command
        .arg0("pilothouse")
        .args(&words)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
    {
        Ok(output) => String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        Err(error) => format!("It could not be started: {error}"),
    };
    (words.join(" "), text::visible(&printed).into_owned())
}
