//! Parts of screens that know nothing of the cockpit's state.

pub mod editor;
mod field;
pub mod hunks;
pub mod paint;
mod scroll;
pub mod transcript;

pub use self::{
    editor::TextEditor,
    field::{Field, Pressed, Shape, Source},
    paint::{Breaks, Lines, Painter, cut, ending, filtered_title, hang, indent, spread, width_of, wrap},
    scroll::{PAGE, Scroll, Sheet, WHEEL, around, pages, stepped, steps},
    transcript::{Motion, Transcript, checklist},
};
