//! The bell, the notification and the window's title.

use jiff::{SignedDuration, Timestamp};

use super::{
    context::{Context, Effect, View},
    hosts::HostId,
};
use crate::model::{Alert, AlertKind};

/// Sessions that finish together ring once.
const QUIET: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub struct Attention {
    /// Not all terminals say whether they have the focus.
    pub terminal_has_focus: bool,
    /// News that stays in the title until the next key.
    pub headline: Option<String>,
    /// The title that the terminal shows.
    pub title: String,
    rang_at: Option<Timestamp>,
}

impl Attention {
    pub fn alert(
        &mut self,
        cx: &mut Context,
        host: HostId,
        Alert { kind, session, pane, name, text }: Alert,
    ) {
        let is_in_sight = match pane {
            Some(_) => cx.view == View::PANES && cx.host().panes.focused_id() == pane,
            None => session.is_some() && cx.target == session,
        };
        if self.terminal_has_focus && host == cx.hosts.current && is_in_sight {
            return;
        }
        let name = cx.hosts[host].qualify(&name);
        let news = format!("{name} {text}");
        match kind {
            AlertKind::Waiting if pane.is_some() => self.headline = Some(format!("▲ {name} needs you")),
            AlertKind::Waiting => {}
            AlertKind::Finished => self.headline = Some(format!("✓ {news}")),
            AlertKind::Failed => self.headline = Some(format!("✗ {name} has failed")),
            AlertKind::Paused => self.headline = Some(format!("! {name} is paused")),
        }
        if kind != AlertKind::Finished || self.rang_at.is_none_or(|then| cx.now.duration_since(then) >= QUIET)
        {
            self.rang_at = Some(cx.now);
            cx.effects.push(Effect::Alert(news));
        }
    }

    pub fn retitle(&mut self, cx: &mut Context) {
        let news = match cx.hosts.approvals().as_slice() {
            [] => self.headline.clone(),
            [(host, only)] => host
                .board
                .sessions
                .get(&only.session)
                .map(|one| format!("▲ {} needs you", host.qualify(&one.name))),
            all => Some(format!("▲ {} requests need you", all.len())),
        };
        let title = news.map_or_else(|| "Pilothouse".to_owned(), |news| format!("{news} - Pilothouse"));
        if title != self.title {
            self.title.clone_from(&title);
            cx.effects.push(Effect::Title(title));
        }
    }
}
