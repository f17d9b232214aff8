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
