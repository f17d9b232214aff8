//! The screens, and the views and tabs under which they show.

mod approvals;
mod away;
mod channels;
mod compare;
mod log;
mod memory;
pub mod panes;
mod profiles;
mod queue;
mod review;
mod rules;
pub mod sessions;

use super::context::{Screen, View};
use crate::config::keys::Command;

/// Where a screen stands in the header.
enum Tab {
    Own(&'static str),
    Under(View),
}

struct Entry {
    /// The commands that show it. The first is that of its tab.
    views: Vec<View>,
    tab: Tab,
    screen: Box<dyn Screen>,
}

/// In the order of their tabs.
pub struct Screens(Vec<Entry>);

impl Default for Screens {
    fn default() -> Self {
        fn entry<S: Screen + Default>(commands: &[Command], tab: Tab) -> Entry {
            Entry { views: commands.iter().copied().map(View).collect(), tab, screen: Box::<S>::default() }
        }
        Self(vec![
            entry::<sessions::SessionsScreen>(&[Command::Sessions], Tab::Own("Sessions")),
            entry::<review::ReviewScreen>(&[Command::Diff], Tab::Under(View::SESSIONS)),
            entry::<compare::CompareScreen>(&[Command::Compare], Tab::Under(View::SESSIONS)),
            entry::<away::AwayScreen>(&[Command::Away], Tab::Under(View::SESSIONS)),
            entry::<approvals::ApprovalsScreen>(&[Command::Approvals], Tab::Own("Approvals")),
            entry::<log::LogScreen>(&[Command::Log], Tab::Under(View::APPROVALS)),
            entry::<rules::RulesScreen>(&[Command::Rules], Tab::Under(View::APPROVALS)),
            entry::<queue::QueueScreen>(&[Command::Queue, Command::Schedules], Tab::Own("Queue")),
            entry::<profiles::ProfilesScreen>(&[Command::Profiles], Tab::Own("Profiles")),
            entry::<panes::PanesScreen>(&[Command::Panes], Tab::Own("Panes")),
            entry::<memory::MemoryScreen>(&[Command::Memory], Tab::Own("Memory")),
            entry::<channels::ChannelsScreen>(&[Command::Channels], Tab::Own("Chat")),
        ])
    }
}

impl Screens {
    pub fn has(&self, view: View) -> bool {
        self.0.iter().any(|entry| entry.views.contains(&view))
    }

    fn place(&self, view: View) -> usize {
        self.0.iter().position(|entry| entry.views.contains(&view)).expect("every view has a screen")
    }

    pub fn get(&self, view: View) -> &dyn Screen {
        &*self.0[self.place(view)].screen
    }

    pub fn get_mut(&mut self, view: View) -> &mut dyn Screen {
        let place = self.place(view);
        &mut *self.0[place].screen
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut dyn Screen> {
        self.0.iter_mut().map(|entry| &mut *entry.screen)
    }

    /// The view under whose tab `view` lies.
    pub fn tab_of(&self, view: View) -> View {
        let entry = &self.0[self.place(view)];
        if let Tab::Under(other) = entry.tab { other } else { entry.views[0] }
    }

    /// The screens that have a tab of their own, each with its title.
    pub fn tabs(&self) -> impl Iterator<Item = (View, &'static str, &dyn Screen)> {
        self.0.iter().filter_map(|Entry { views, tab, screen }| match tab {
            Tab::Own(title) => Some((views[0], *title, &**screen)),
            Tab::Under(_) => None,
        })
    }
}
