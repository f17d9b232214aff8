//! Parts of screens that know nothing of the cockpit's state.

pub mod editor;
pub mod field;
pub mod hunks;
pub mod paint;
pub mod scroll;
pub mod transcript;
