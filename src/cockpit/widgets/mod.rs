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
    paint::{
        Breaks, Lines, Painter, cut, filtered_title, hang, indent, spread, truncate_start, width_of, wrap,
    },
    scroll::{PAGE, Scroll, TextView, WHEEL, pages, step_clamped, step_wrapping, steps},
    transcript::{Motion, Transcript, checklist},
};
