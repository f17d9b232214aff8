//! The full-screen client. This file is its shell: it feeds inputs to the `app`, carries out the
//! effects, and draws when something has changed.
//!
//! A module imports only from the floors below its own:
//!
//! | Floor | Modules |
//! |---|---|
//! | 12 | `tests` |
//! | 11 | `app` |
//! | 10 | `chrome`, `updates` |
//! | 9 | `screens` |
//! | 8 | `conversation` |
//! | 7 | `actions` |
//! | 6 | `overlays` |
//! | 5 | `selection`, `transcripts` |
//! | 4 | `attention`, `drafts`, `presence` |
//! | 3 | `context` |
//! | 2 | `external`, `hosts` |
//! | 1 | `terminal`, `widgets` |

mod actions;
mod app;
mod attention;
mod chrome;
mod context;
mod conversation;
mod drafts;
mod external;
mod hosts;
mod overlays;
mod presence;
mod screens;
mod selection;
mod terminal;
#[cfg(test)]
mod tests;
mod transcripts;
mod updates;
mod widgets;

use std::{future::poll_fn, process::ExitCode, task::Poll, time::Duration};

use anyhow::{Result, bail};
use jiff::Timestamp;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep_until},
};

use self::{
    app::{App, Input},
    context::{Effect, Settings, View},
    external::ExternalCommand,
    hosts::{ConnectionEvent, Connections, HostId},
    terminal::{Capabilities, Keyboard, Screen, Tmux},
    widgets::paint::highlight::{Finished, Job},
};
use crate::{
    client::{Client, Route},
    config::{
        self, Config, Paths,
        theme::{self, Role},
    },
    model::Login,
    protocol::{Frame, Update},
};

pub use self::terminal::check as check_terminal;

/// Changes that the daemon pushes are drawn at most this often; a key or a reply is drawn at once.
const FRAME: Duration = Duration::from_millis(16);
/// How long the first frame waits for the sessions, so that it does not flash an empty list.
const FIRST_FRAME: Duration = Duration::from_millis(100);
/// The command that says what a first start finds.
const WELCOME: &str = "welcome";
/// Frames taken from the daemon between two looks at the keyboard.
const BURST: usize = 256;

/// `only` is the one host to show. Without it, there are this machine and all saved hosts.
pub async fn run(paths: Paths, only: Option<Route>, on_panes: bool) -> Result<ExitCode> {
    terminal::check()?;
    let mut config = Config::load(&paths)?;
    let own = Login::current();
    if Tmux::around(&own.environment).is_some() {
        config.keymap.make_way_for_tmux();
    }
    let capabilities = Capabilities::of(&own.environment, &config);
    let theme = capabilities.theme(&paths, &config.theme)?;
    let (sender, events) = mpsc::channel(BURST);
    let mut connections = Connections::new(sender);
    let shows_saved_hosts = only.is_none();
    match only.unwrap_or(Route::Local(paths.clone())) {
        remote @ Route::Remote(_) => connections.open(remote, None),
        local => connections.open(local, Some(Client::open(&paths).await?)),
    }
    let loaded = if shows_saved_hosts {
        config::hosts::saved(&paths).map(|saved| connections.keep(saved))
    } else {
        Ok(())
    };
    let settings = Settings {
        interfaces: config.interfaces(&paths),
        keymap: config.keymap,
        opens_on_news: config.attention.away,
        themes: theme::names(&paths).into_iter().collect(),
        theme: config.theme,
        own,
    };
    let mut app = App::new(settings, theme, connections.names(), Timestamp::now());
    let is_first_start = shows_saved_hosts && !paths.config_file().exists();
    if on_panes {
        app.cx.view = View::PANES;
    }
    // A mistake in the saved hosts is no reason to keep the operator from this machine's agents.
    app.cx.toast = loaded.err().map(|mistake| (Role::Error, format!("{mistake:#}")));

    let (jobs, colours) = start_highlighter();
    let shell = Shell {
        screen: Screen::enter(config.mouse, config.attention, capabilities)?,
        paths,
        capabilities,
        connections: &mut connections,
        shows_saved_hosts,
        jobs,
        external: None,
        commands: JoinSet::new(),
        is_first_start,
        wants_colours: false,
        is_stale: true,
        is_urgent: false,
    };
    let ended = shell.run(&mut app, events, colours).await;

    for effect in app.update(Input::Closing, Timestamp::now()) {
        if let Effect::Send(host, envelope) = effect {
            connections.send(host, *envelope);
        }
    }
    connections.close().await;
    ended
}

/// The highlighter's queues are bounded by the number of blocks that the painter keeps.
fn start_highlighter() -> (std::sync::mpsc::Sender<Job>, mpsc::UnboundedReceiver<Finished>) {
    let (jobs, waiting) = std::sync::mpsc::channel::<Job>();
    let (finished, colours) = mpsc::unbounded_channel();
    std::thread::spawn(move || waiting.into_iter().all(|job| finished.send(job.run()).is_ok()));
    (jobs, colours)
}

struct Shell<'a> {
    screen: Screen,
    paths: Paths,
    capabilities: Capabilities,
    connections: &'a mut Connections,
    shows_saved_hosts: bool,
    /// There are no settings, and this machine has not been looked at yet.
    is_first_start: bool,
    jobs: std::sync::mpsc::Sender<Job>,
    /// A command that waits for the terminal.
    external: Option<ExternalCommand>,
    /// The commands that run in the background. Each returns its words and its output.
    commands: JoinSet<(String, String)>,
    wants_colours: bool,
    /// The screen is behind the state.
    is_stale: bool,
    /// Someone waits for the next frame.
    is_urgent: bool,
}

impl Shell<'_> {
    async fn run(
        mut self,
        app: &mut App,
        mut events: mpsc::Receiver<(HostId, ConnectionEvent)>,
        mut colours: mpsc::UnboundedReceiver<Finished>,
    ) -> Result<ExitCode> {
        let mut keyboard = Keyboard::open()?;
        let mut fatal = std::pin::pin!(fatal_signal()?);
        let mut drawn_at = None::<Instant>;
        let mut draw_at = Some(Instant::now() + FIRST_FRAME);
        let mut inputs = vec![Input::Opened];
        loop {
            let mut changed = false;
            for input in inputs.drain(..) {
                let is_awaited = match &input {
                    // With nothing to show, the error is better left on the user's terminal.
                    Input::Connection(_, ConnectionEvent::Offline(reason, _))
                        if !app.cx.hosts.are_several() && !app.cx.hosts.is_any_loaded() =>
                    {
                        bail!("{reason}")
                    }
                    Input::Connection(_, ConnectionEvent::Frame(Frame::Push(Update::Screen(change)))) => {
                        change.is_echo
                    }
                    other => matches!(
                        other,
                        Input::Terminal(_)
                            | Input::Connection(_, ConnectionEvent::Frame(Frame::Reply { .. }))
                    ),
                };
                if self.feed(app, input)? {
                    return Ok(ExitCode::SUCCESS);
                }
                if !app.cx.is_unchanged {
                    (changed, self.is_stale, self.is_urgent) = (true, true, self.is_urgent || is_awaited);
                }
            }
            if std::mem::take(&mut self.wants_colours) {
                inputs.push(Input::Palette(terminal::palette()));
                continue;
            }
            if let Some(external) = self.external.take() {
                inputs.push(Input::Returned(external.run(&mut self.screen).await));
                // Drop any Ctrl-C that was meant for the external command.
                fatal.set(fatal_signal()?);
                continue;
            }
            // The welcome starts each agent, so it runs only for someone who has no session or pane yet.
            if app.cx.host().is_loaded
                && std::mem::take(&mut self.is_first_start)
                && app.cx.board().sessions.is_empty()
                && app.cx.host().panes.desktop.panes.is_empty()
            {
                self.commands.spawn(external::output_of(vec![WELCOME.to_owned()]));
            }
            let now = Instant::now();
            let at_once = std::mem::take(&mut self.is_urgent);
            if (changed || at_once) && (drawn_at.is_some() || app.cx.hosts.is_any_loaded()) {
                draw_at = Some(drawn_at.filter(|_| !at_once).map_or(now, |last| last + FRAME));
            }
            if draw_at.is_some_and(|due| due <= now) {
                self.screen.draw(|frame| {
                    app.draw(frame, Timestamp::now());
                    app.drawn.caret
                })?;
                self.is_stale = false;
                self.feed(app, Input::Drawn)?;
                drawn_at = Some(now);
                draw_at = app.next_change().map(|wait| Instant::now() + wait);
            }

            tokio::select! {
                biased;
                number = &mut fatal => return Ok(ExitCode::from(128 + number)),
                typed = keyboard.next() => inputs.extend(typed?.into_iter().map(Input::Terminal)),
                () = sleep_until(draw_at.unwrap_or(now)), if draw_at.is_some() => {}
                Some(ran) = self.commands.join_next() => {
                    let (words, output) = ran?;
                    if words == WELCOME {
                        inputs.push(Input::Found(output));
                        continue;
                    }
                    self.feed(app, Input::Printed(words, output))?;
                    // The command may have saved a host.
                    inputs.push(Input::Hosts(self.load_hosts()));
                }
                Some(finished) = colours.recv() => inputs.push(Input::Coloured(finished)),
                Some(event) = events.recv() => {
                    let burst = std::iter::once(event).chain(std::iter::from_fn(|| events.try_recv().ok()));
                    inputs.extend(burst.map(|(host, event)| Input::Connection(host, event)));
                }
            }
        }
    }

    fn load_hosts(&mut self) -> Result<Vec<(HostId, String)>> {
        if self.shows_saved_hosts {
            self.connections.keep(config::hosts::saved(&self.paths)?);
        }
        Ok(self.connections.names())
    }

    /// Says whether the cockpit is to close.
    fn feed(&mut self, app: &mut App, input: Input) -> Result<bool> {
        for effect in app.update(input, Timestamp::now()) {
            match effect {
                Effect::Send(host, envelope) => self.connections.send(host, *envelope),
                Effect::LoadHosts => {
                    let loaded = self.load_hosts();
                    self.feed(app, Input::Hosts(loaded))?;
                }
                Effect::Highlight(job) => drop(self.jobs.send(job)),
                Effect::Copy(text) => self.screen.copy(&text)?,
                Effect::Alert(text) => self.screen.alert(&text)?,
                Effect::Title(text) => self.screen.title(&text)?,
                Effect::Repaint => self.screen.invalidate()?,
                Effect::LoadTheme(name) => {
                    let theme = self.capabilities.theme(&self.paths, &name).map(Box::new);
                    let saved = theme.is_ok().then(|| theme::save(&self.paths, &name));
                    self.feed(app, Input::Theme(name.clone(), theme))?;
                    if let Some(Err(error)) = saved {
                        self.feed(app, Input::Theme(name, Err(error.context("the theme is not saved"))))?;
                    }
                }
                Effect::Run(words) => drop(self.commands.spawn(external::output_of(words))),
                Effect::RunInTerminal(external) => self.external = Some(external),
                Effect::AskColours => self.wants_colours = true,
                Effect::Patch(_) if self.is_stale => self.is_urgent = true,
                Effect::Patch(patch) => self.screen.patch(patch)?,
                Effect::Quit => return Ok(true),
            }
        }
        Ok(false)
    }
}

/// Gives the number of the first signal that would otherwise end the process with the screen taken.
pub fn fatal_signal() -> Result<impl Future<Output = u8>> {
    let kinds = [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit()];
    let mut signals = kinds.into_iter().map(|kind| Ok((kind, signal(kind)?))).collect::<Result<Vec<_>>>()?;
    Ok(poll_fn(move |context| {
        let arrived = signals
            .iter_mut()
            .find_map(|(kind, signal)| signal.poll_recv(context).is_ready().then_some(*kind));
        arrived.map_or(Poll::Pending, |kind| Poll::Ready(kind.as_raw_value() as u8))
    }))
}
