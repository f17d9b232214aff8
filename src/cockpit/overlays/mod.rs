//! What can lie over a screen.

pub mod archived;
pub mod confirm;
pub mod editor;
pub mod filter;
pub mod form;
pub mod help;
pub mod inspector;
pub mod line;
pub mod menu;
pub mod offers;
pub mod progress;
pub mod prompt;
pub mod reader;
pub mod results;
pub mod search;
pub mod versions;

pub use self::{
    filter::Filter,
    help::Help,
    inspector::Inspector,
    menu::Menu,
    progress::{Outcome, Progress},
    prompt::{Prompt, Radio},
    reader::Reader,
    results::tell,
    search::Search,
    versions::Versions,
};
