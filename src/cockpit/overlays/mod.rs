//! What can lie over a screen.

pub mod archived;
pub mod confirm;
pub mod editor;
mod filter;
pub mod form;
mod help;
mod inspector;
pub mod land;
pub mod line;
mod menu;
pub mod new_channel;
pub mod offers;
pub mod outside;
mod progress;
pub mod prompt;
mod reader;
pub mod results;
mod rows;
mod search;
mod versions;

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
