//! The commands about memory that take more than one request: an import, an export, a batch, an edit.

use std::{io::Write, process::ExitCode};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::{
    edit::Draft,
    entry_file,
    print::{self, Printer},
    stdin::json_lines,
};
use crate::{
    client::Client,
    command::{
        Surroundings,
        memory::{MemoryCommand, MemoryVerb},
    },
    model::{Fingerprint, limits},
    protocol::{
        EditorMark, FileOp, ImportedEntry, MemoryOp, MemoryReply, MemoryRequest, Reply, Request, Revision,
        Unsaved,
    },
};

/// A batch of an import ends at so many entries or bytes, so that turns can recall in between.
const BATCH: usize = 2000;
const BATCH_BYTES: usize = limits::MIB;

struct MemoryClient {
    client: Client,
    first: MemoryRequest,
}

pub async fn run(
    command: MemoryCommand,
    here: &Surroundings<'_>,
    client: impl Future<Output = Result<Client>>,
    out: Printer,
) -> Result<ExitCode> {
    let verb = command.verb.clone();
    let mut memory = MemoryClient { first: command.request(here)?, client: client.await? };
    let reply = match (verb, memory.first.op.clone()) {
        (MemoryVerb::Import { file }, _) => memory.import(entry_file::read(&file, here)?).await?,
        (MemoryVerb::Search { batch: true, limit, .. }, _) => {
            return memory.search_each(limit.into(), Printer { json: true, ..out }).await;
        }
        (MemoryVerb::Export { .. }, _) => return memory.export().await.map(|()| ExitCode::SUCCESS),
        (MemoryVerb::Edit { .. }, MemoryOp::Show(id)) => {
            let MemoryReply::Entry(entry, _) = memory.ask(MemoryOp::Show(id)).await? else {
                bail!("the daemon sent no entry")
            };
            let draft = Draft::edit(format!("{id}.md").as_ref(), &format!("{}\n", entry.text))?;
            let revision = Revision {
                base: Some(Fingerprint::of(&entry.text)),
                text: Some(draft.text.clone()),
                ..Revision::default()
            };
            let saved = memory.ask(MemoryOp::Amend(id, revision)).await.and_then(|reply| match reply {
                MemoryReply::Outdated(_) => bail!("{id} has changed meanwhile, so nothing was saved"),
                saved => Ok(saved),
            });
            saved.with_context(|| draft.keep())?
        }
        (MemoryVerb::Edit { text, .. }, MemoryOp::File(name, _)) => {
            match memory.edit_file(name, text.map(|text| here.text(text)).transpose()?).await? {
                Some(saved) => saved,
                None => {
                    return out.reply(&Reply::done("Nothing was changed")).map(|()| ExitCode::SUCCESS);
                }
            }
        }
        _ => {
            return out
                .reply(&memory.client.call_for_all(&Request::Memory(memory.first)).await?)
                .map(|()| ExitCode::SUCCESS);
        }
    };
    out.reply(&Reply::Memory(reply)).map(|()| ExitCode::SUCCESS)
}

impl MemoryClient {
    async fn ask(&mut self, op: MemoryOp) -> Result<MemoryReply> {
        // Only requests about files need the environment, which would outweigh each query of a batch.
        let environment = if matches!(op, MemoryOp::File(..)) {
            self.first.environment.clone()
        } else {
            Default::default()
        };
        match self
            .client
            .call(Request::Memory(MemoryRequest { op, cwd: self.first.cwd.clone(), environment }))
            .await?
        {
            Reply::Memory(reply) => Ok(reply),
            _ => bail!("the daemon's reply is not about memory"),
        }
    }

    async fn import(&mut self, entries: Vec<ImportedEntry>) -> Result<MemoryReply> {
        let total = entries.len();
        let mut entries = entries.into_iter().peekable();
        let mut all_added = 0;
        while entries.peek().is_some() {
            let mut bytes = 0;
            let batch = std::iter::from_fn(|| {
                entries.next_if(|_| bytes < BATCH_BYTES).inspect(|entry| bytes += entry.bytes())
            })
            .take(BATCH)
            .collect();
            let reply = self.ask(MemoryOp::Import(batch)).await;
            let reply = if all_added > 0 {
                reply.context("only a part was imported; importing again adds the rest")
            } else {
                reply
            };
            if let MemoryReply::Imported { added, .. } = reply? {
                all_added += added;
            }
        }
        Ok(MemoryReply::Imported { added: all_added, known: total - all_added })
    }

    async fn search_each(&mut self, limit: usize, out: Printer) -> Result<ExitCode> {
        #[derive(Deserialize)]
        struct Line {
            query: String,
        }
        let mut code = ExitCode::SUCCESS;
        for line in json_lines::<Line>(std::io::stdin().lock()) {
            let reply = match line? {
                (_, Ok(Line { query })) => {
                    self.ask(MemoryOp::Search { query: crate::memory::recall_query(&query), limit }).await?
                }
                // A bad line gets an answer too, so that those after it stay in step.
                (number, Err(error)) => {
                    print::note(&format!("line {number} is not like {{\"query\": \"words\"}}: {error}"));
                    code = ExitCode::FAILURE;
                    MemoryReply::Recalled(Vec::new(), None)
                }
            };
            out.reply(&Reply::Memory(reply))?;
        }
        Ok(code)
    }

    async fn export(&mut self) -> Result<()> {
        let mut request = Request::Memory(self.first.clone());
        let mut output = std::io::BufWriter::new(std::io::stdout());
        loop {
            let Reply::Memory(MemoryReply::Entries(page)) = self.client.call(request.clone()).await? else {
                bail!("the daemon sent no entries")
            };
            for entry in page.items {
                writeln!(output, "{}", serde_json::to_string(&entry)?)?;
            }
            let Some(next) = page.next else { return Ok(output.flush()?) };
            request = request.continued(next);
        }
    }

    /// None if the editor changed nothing.
    async fn edit_file(&mut self, name: String, given: Option<String>) -> Result<Option<MemoryReply>> {
        let MemoryReply::Opened(opened) = self.ask(MemoryOp::File(name.clone(), FileOp::Open)).await? else {
            bail!("the daemon sent no file")
        };
        let fresh = Unsaved { editor: EditorMark::default(), base: opened.fingerprint, text: opened.text };
        if let Some(text) = given {
            let text = if text.is_empty() || text.ends_with('\n') { text } else { text + "\n" };
            return self.save(name, Unsaved { text, ..fresh }).await.map(Some);
        }
        let Unsaved { editor, base, text } = opened.draft.unwrap_or(fresh);
        if opened.file.has_draft {
            print::note("this goes on from the text that was left unsaved in the cockpit");
        }
        let draft = Draft::edit(opened.file.path.file_name().unwrap_or_default(), &text)?;
        if draft.text == text && !opened.file.has_draft {
            return Ok(None);
        }
        self.save(name, Unsaved { editor, base, text: draft.text.clone() })
            .await
            .map(Some)
            .with_context(|| draft.keep())
    }

    async fn save(&mut self, name: String, unsaved: Unsaved) -> Result<MemoryReply> {
        match self.ask(MemoryOp::File(name, FileOp::Save(unsaved))).await? {
            MemoryReply::Conflict(now) => {
                bail!("{} has changed meanwhile, so nothing was saved", now.file.path.display())
            }
            saved => Ok(saved),
        }
    }
}
