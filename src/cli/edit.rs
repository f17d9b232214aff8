//! Has the user edit a text in their own editor, and saves it through the daemon.

use std::{io::IsTerminal, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    client::Client,
    protocol::{Editable, ProfileChange, ProfileOp, ProfileRequest, Reply, Request},
};

/// `asked` is the request that gave the text. What cannot be saved stays in a file.
pub async fn edit(
    Editable { part, path, text, version }: Editable,
    asked: ProfileRequest,
    client: &mut Client,
) -> Result<Reply> {
    let named = ["VISUAL", "EDITOR"].into_iter().find_map(|name| asked.environment.get(name));
    ensure!(
        named.is_some() || std::io::stdin().is_terminal(),
        "there is no terminal for an editor; give --text or --set, or set EDITOR"
    );
    let editor = named.unwrap_or("vi");
    let folder = tempfile::Builder::new().prefix("pilothouse-").tempdir()?;
    let file = folder.path().join(path.file_name().unwrap_or_default());
    std::fs::write(&file, &text)?;
    // As with git, the variable can hold arguments.
    let status = Command::new("/bin/sh")
        .arg("-c")
        .arg(format!("{editor} \"$1\""))
        .arg("editor")
        .arg(&file)
        .status()?;
    ensure!(status.success(), "{editor} failed ({status}), so nothing was saved");
    let save = async {
        let edited = std::fs::read_to_string(&file)?;
        if edited == text {
            return Ok(Reply::Done("Nothing was changed".to_owned()));
        }
        let op = ProfileOp::Change(ProfileChange::Save { part, version: Some(version), text: edited });
        client.call(Request::Profile(ProfileRequest { op, ..asked.clone() })).await
    };
    let saved = save.await;
    saved.with_context(|| {
        let _ = folder.keep();
        format!("your text is kept in {}", file.display())
    })
}
