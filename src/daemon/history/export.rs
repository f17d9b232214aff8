//! A session as Markdown, or as its events in JSON Lines.

use std::path::Path;

use anyhow::{Context as _, Result};
use tokio::io::AsyncWriteExt;

use crate::{
    command::report::markdown,
    daemon::journal::Reader,
    model::{Seq, Session},
    protocol::{ExportFormat, Page},
};

/// Each item ends in a line break.
pub async fn page(
    session: &Session,
    format: ExportFormat,
    after: Seq,
    reader: &Reader,
) -> Result<Page<String>> {
    let Page { items: events, next } = reader.masked_events(session.id, after).await?;
    let items = match format {
        ExportFormat::Jsonl => {
            events.iter().map(|event| Ok(serde_json::to_string(event)? + "\n")).collect::<Result<_>>()?
        }
        ExportFormat::Markdown => {
            let head = (after == Seq::default()).then(|| markdown::head(session));
            head.into_iter()
                .chain(events.iter().filter_map(|event| markdown::event(event, &session.workspace)))
                .collect()
        }
    };
    Ok(Page { items, next })
}

pub async fn to_file(
    session: &Session,
    format: ExportFormat,
    path: &Path,
    reader: &Reader,
) -> Result<String> {
    let write = async {
        // A transcript can hold secrets.
        let mut file = tokio::fs::File::options().write(true).create_new(true).mode(0o600).open(path).await?;
        let mut next = Some(0);
        while let Some(after) = next {
            let page = page(session, format, Seq(after), reader).await?;
            file.write_all(page.items.concat().as_bytes()).await?;
            next = page.next;
        }
        anyhow::Ok(file.flush().await?)
    };
    write.await.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(format!("Exported {} to {}", session.name, path.display()))
}
