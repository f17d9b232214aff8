//! The bell, the notification and the window's title.

use jiff::SignedDuration;

use super::{App, Effect};
use crate::model::{Alert, AlertKind};

/// Sessions that finish together ring once.
const QUIET: SignedDuration = SignedDuration::from_secs(2);

impl App {
    pub(super) fn alert(&mut self, Alert { kind, session, name, text }: Alert) {
        if self.is_watched && self.target().is_some_and(|shown| shown.id == session) {
            return;
        }
        let news = format!("{name} {text}");
        match kind {
            AlertKind::Waiting => {}
            AlertKind::Finished => self.headline = Some(format!("✓ {news}")),
            AlertKind::Failed => self.headline = Some(format!("✗ {name} has failed")),
        }
        if kind != AlertKind::Finished
            || self.rang_at.is_none_or(|then| self.now.duration_since(then) >= QUIET)
        {
            self.rang_at = Some(self.now);
            self.effects.push(Effect::Alert(news));
        }
    }

    pub(super) fn retitle(&mut self) {
        let first =
            self.board.approvals.values().next().and_then(|first| self.board.sessions.get(&first.session));
        let news = match (first, self.board.approvals.len()) {
            (None, _) => self.headline.clone(),
            (Some(session), 1) => Some(format!("▲ {} needs you", session.name)),
            (_, count) => Some(format!("▲ {count} requests need you")),
        };
        let title = news.map_or_else(|| "Pilothouse".to_owned(), |news| format!("{news} - Pilothouse"));
        if title != self.title {
            self.title.clone_from(&title);
            self.effects.push(Effect::Title(title));
        }
    }
}
