//! Requests about what has happened. They read the log a page at a time, away from the daemon's loop.

mod export;
mod import;
mod outside;
mod switch;

use anyhow::{Result, ensure};

use self::import::Importer;
pub use self::switch::{fall_back, fallback_for};
use super::{
    context::{Route, ServerContext},
    handover,
    journal::Reader,
};
use crate::{
    model::{Actor, Seq, Session, SessionRef, limits, search::Query},
    protocol::{HistoryOp, Reply},
    store::Searcher,
};

pub struct History {
    importer: Importer,
}

impl History {
    pub fn new(searcher: Searcher) -> Self {
        Self { importer: Importer::new(searcher) }
    }

    pub async fn admit(&self, op: HistoryOp, server: &ServerContext) -> Result<Route> {
        let reader = server.reader.clone();
        let searcher = server.searcher.clone();
        let importer = self.importer.clone();
        Ok(match op {
            HistoryOp::HandOver(request) => {
                let mut plan = switch::plan(*request, server).await?;
                Route::on_loop(async move |cx| switch::carry_out(cx, &mut plan, Actor::Operator))
            }
            HistoryOp::Search { query, session, limit } => Route::aside(async move {
                ensure!(
                    query.len() <= limits::PATTERN,
                    "a query has at most {} KiB",
                    limits::PATTERN / limits::KIB
                );
                let session =
                    reader.read(|db| session.map(|session| db.find_session(&session)).transpose()).await?;
                let sessions = session.map(|session| vec![session.id]);
                let mut found = searcher.search(Query::parse(&query), sessions, limit).await?;
                // A secret may have become known only after the event was stored.
                found.hits.iter_mut().for_each(|hit| reader.masker().mask(&mut hit.text));
                Ok(Reply::Found(found))
            }),
            HistoryOp::Usage(days) => {
                Route::aside(async move { reader.read(move |db| db.usage(&days)).await.map(Reply::Usage) })
            }
            HistoryOp::Import { profile, environment } => {
                let server = server.clone();
                Route::aside(async move {
                    importer.start(profile, None, environment, server).await.map(Reply::Importing)
                })
            }
            HistoryOp::Outside(shell) => {
                let server = server.clone();
                Route::aside(async move { outside::list(shell, &server).await.map(Reply::Outside) })
            }
            HistoryOp::Adopt { thread, environment } => {
                let server = server.clone();
                Route::aside(async move {
                    outside::await_end(&thread, &environment, &server).await?;
                    importer.await_rest().await;
                    importer.start(None, Some(thread), environment, server).await.map(Reply::Importing)
                })
            }
            HistoryOp::ImportProgress => {
                Route::aside(async move { Ok(Reply::Importing(importer.next_progress().await)) })
            }
            HistoryOp::Export { session, format, to, after } => Route::aside(async move {
                let session = find(session, &reader).await?;
                match to {
                    Some(path) => export::to_file(&session, format, &path, &reader).await.map(Reply::done),
                    None => export::page(&session, format, Seq(after), &reader).await.map(Reply::Exported),
                }
            }),
            HistoryOp::Handover(session) => Route::aside(async move {
                Ok(Reply::Text(Some(handover::write(&find(session, &reader).await?, None, &reader).await?)))
            }),
        })
    }
}

async fn find(session: SessionRef, reader: &Reader) -> Result<Session> {
    reader.read(move |db| db.find_session(&session)).await
}
