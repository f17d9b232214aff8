//! The keys that move and edit.
//!
//! tui-textarea measures all of its lines again after each edit, which at 5,000 lines takes most of
//! a frame. So it is lent only the text around the caret, and what it made of that is taken back.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use tui_textarea::{CursorMove, TextArea};

use super::TextEditor;
use crate::model::limits;

/// The bytes on either side of the caret that tui-textarea gets.
const WINDOW: usize = 4 * limits::KIB;

impl TextEditor {
    pub fn press(&mut self, key: KeyEvent) {
        let [ctrl, alt] = [KeyModifiers::CONTROL, KeyModifiers::ALT].map(|held| key.modifiers.contains(held));
        let selects = key.modifiers.contains(KeyModifiers::SHIFT) && !matches!(key.code, KeyCode::Char(_));
        let column = self.column.take();
        let selection = self.buffer.selection();
        let page = self.viewport.height();
        let caret = self.buffer.caret();
        let to = match key.code {
            KeyCode::Up => self.below(-1, column),
            KeyCode::Down => self.below(1, column),
            KeyCode::Char('p') if ctrl => self.below(-1, column),
            KeyCode::Char('n') if ctrl => self.below(1, column),
            KeyCode::PageUp => self.scrolled(-page, column),
            KeyCode::PageDown => self.scrolled(page, column),
            KeyCode::Char('v') if ctrl || alt => self.scrolled(if ctrl { page } else { -page }, column),
            KeyCode::Home if ctrl => 0,
            KeyCode::End if ctrl => usize::MAX,
            KeyCode::Char('<') if alt => 0,
            KeyCode::Char('>') if alt => usize::MAX,
            KeyCode::Home => self.buffer.line_start(caret),
            KeyCode::End => self.buffer.line_end(caret),
            KeyCode::Char('a') if ctrl => self.buffer.line_start(caret),
            KeyCode::Char('e') if ctrl => self.buffer.line_end(caret),
            KeyCode::Char('u') if ctrl => return self.cut_to(self.buffer.line_start(caret)),
            KeyCode::Char('k') if ctrl => return self.cut_to(self.buffer.line_end(caret).max(caret + 1)),
            KeyCode::Enter => return self.buffer.insert("\n"),
            KeyCode::Char('j') if ctrl => return self.buffer.insert("\n"),
            KeyCode::Tab => return self.buffer.type_letter('\t'),
            KeyCode::Char(letter) if !ctrl && !alt => return self.buffer.type_letter(letter),
            KeyCode::Backspace | KeyCode::Delete if !selection.is_empty() => return self.buffer.insert(""),
            KeyCode::Char('x' | 'w') if ctrl && !selection.is_empty() => return self.cut_to(caret),
            KeyCode::Char('y') if ctrl => return self.insert(&self.cut.clone()),
            _ => self.press_in_text_area(key),
        };
        if selects { self.buffer.select_to(to) } else { self.buffer.go_to(to) }
    }

    /// Cuts from the selection's anchor, or else from the caret, to `end`.
    fn cut_to(&mut self, end: usize) {
        self.buffer.select_to(end);
        if !self.buffer.selection().is_empty() {
            self.cut = self.buffer.text()[self.buffer.selection()].to_owned();
            self.buffer.insert("");
        }
    }

    /// Scrolls for the wheel, and moves the caret along.
    pub fn scroll(&mut self, by: isize) {
        let to = self.scrolled(by, self.column);
        self.buffer.go_to(to);
    }

    fn scrolled(&mut self, by: isize, column: Option<usize>) -> usize {
        self.viewport.scroll(&self.buffer, by);
        self.below(by, column)
    }

    fn below(&mut self, by: isize, column: Option<usize>) -> usize {
        let column = *self.column.insert(column.unwrap_or_else(|| self.viewport.caret_column(&self.buffer)));
        self.viewport.below(&self.buffer, by, column)
    }

    /// Has tui-textarea handle the key, and gives the caret's new place.
    fn press_in_text_area(&mut self, key: KeyEvent) -> usize {
        let (text, caret) = (self.buffer.text(), self.buffer.caret());
        let window =
            text.floor_char_boundary(caret.saturating_sub(WINDOW))..text.ceil_char_boundary(caret + WINDOW);
        let mut area = TextArea::from(text[window.clone()].split('\n'));
        // Masked, every character has a width, so the caret does not skip a control character.
        area.set_mask_char('x');
        let row = text[window.start..caret].matches('\n').count();
        let column = text[self.buffer.line_start(caret).max(window.start)..caret].chars().count();
        area.move_cursor(CursorMove::Jump(row as u16, column as u16));
        if area.input(key) {
            self.buffer.rewrite(window.clone(), &area.lines().join("\n"));
            if !area.yank_text().is_empty() {
                self.cut = area.yank_text();
            }
        }
        let (lines, cursor) = (area.lines(), area.cursor());
        let above: usize = lines[..cursor.0].iter().map(|line| line.len() + 1).sum();
        window.start + above + lines[cursor.0].chars().take(cursor.1).map(char::len_utf8).sum::<usize>()
    }
}
