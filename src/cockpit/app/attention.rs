//! The bell, the notification and the window's title.

use jiff::SignedDuration;

use super::{App, Effect};
use crate::{
    cockpit::link::HostId,
    model::{Alert, AlertKind},
};

/// Sessions that finish together ring once.
const QUIET: SignedDuration = SignedDuration::from_secs(2);

impl App {
    pub(super) fn alert(&mut self, host: HostId, Alert { kind, session, name, text }: Alert) {
        if self.terminal_has_focus
            && host == self.host.id
            && self.target().is_some_and(|shown| Some(shown.id) == session)
        {
            return;
        }
        let Some(name) =
            self.fleet().hosts().iter().find(|one| one.id == host).map(|host| host.qualify(&name))
        else {
            return;
        };
        let news = format!("{name} {text}");
        match kind {
            AlertKind::Waiting => {}
            AlertKind::Finished => self.headline = Some(format!("✓ {news}")),
            AlertKind::Failed => self.headline = Some(format!("✗ {name} has failed")),
            AlertKind::Paused => self.headline = Some(format!("! {name} is paused")),
        }
        if kind != AlertKind::Finished
            || self.rang_at.is_none_or(|then| self.now.duration_since(then) >= QUIET)
        {
            self.rang_at = Some(self.now);
            self.effects.push(Effect::Alert(news));
        }
    }

    pub(super) fn retitle(&mut self) {
        let approvals = self.fleet().approvals();
        let first = approvals
            .first()
            .and_then(|(host, first)| Some(host.qualify(&host.board.sessions.get(&first.session)?.name)));
        let news = match (first, approvals.len()) {
            (None, _) => self.headline.clone(),
            (Some(name), 1) => Some(format!("▲ {name} needs you")),
            (_, count) => Some(format!("▲ {count} requests need you")),
        };
        let title = news.map_or_else(|| "Pilothouse".to_owned(), |news| format!("{news} - Pilothouse"));
        if title != self.title {
            self.title.clone_from(&title);
            self.effects.push(Effect::Title(title));
        }
    }
}
