//! Has the user edit a text in their own editor.

use std::{ffi::OsStr, io::IsTerminal, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    client::Client,
    model::Environment,
    protocol::{Editable, ProfileChange, ProfileOp, ProfileRequest, Reply, Request},
};

/// A text as the editor left it.
pub struct Draft {
    pub text: String,
    file: PathBuf,
    folder: tempfile::TempDir,
}

impl Draft {
    pub fn edit(name: &OsStr, text: &str) -> Result<Self> {
        let shell = Environment::current();
        let named = ["VISUAL", "EDITOR"].into_iter().find_map(|name| shell.get(name));
        ensure!(
            named.is_some() || std::io::stdin().is_terminal(),
            "there is no terminal for an editor; give the text with a flag, or set EDITOR"
        );
        let editor = named.unwrap_or("vi");
        let folder = tempfile::Builder::new().prefix("pilothouse-").tempdir()?;
        let file = folder.path().join(name);
        std::fs::write(&file, text)?;
        // As with git, the variable can hold arguments.
        let status = Command::new("/bin/sh")
            .arg("-c")
            .arg(format!("{editor} \"$1\""))
            .arg("editor")
            .arg(&file)
            .status()?;
        ensure!(status.success(), "{editor} failed ({status}), so nothing was saved");
        let draft = Self { text: String::new(), file, folder };
        match std::fs::read_to_string(&draft.file) {
            Ok(text) => Ok(Self { text, ..draft }),
            Err(error) => Err(error).context(draft.keep()),
        }
    }

    /// Leaves the file where it is, and says so.
    pub fn keep(self) -> String {
        let _ = self.folder.keep();
        format!("your text is kept in {}", self.file.display())
    }
}

/// Saves a part of a profile through the daemon. `asked` is the request that gave its text.
pub async fn edit(
    Editable { part, path, text, version }: Editable,
    asked: ProfileRequest,
    client: &mut Client,
) -> Result<Reply> {
    let draft = Draft::edit(path.file_name().unwrap_or_default(), &text)?;
    if draft.text == text {
        return Ok(Reply::done("Nothing was changed"));
    }
    let op =
        ProfileOp::Change(ProfileChange::Save { part, version: Some(version), text: draft.text.clone() });
    client.call(Request::Profile(ProfileRequest { op, ..asked })).await.with_context(|| draft.keep())
}
