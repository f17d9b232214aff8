//! A file's history: its versions, and what the selected one changed.

use crossterm::event::{KeyEvent, MouseEvent};
use ratatui::layout::Rect;

use super::{confirm, editor::Editor};
use crate::{
    cockpit::{
        context::{Canvas, Context, Flow, Notice, Overlay, Query, Spot, call, calls::FileRef, split_top},
        widgets::{Scroll, TextView, WHEEL, pages, paint::diff, spread, step_clamped, steps},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{FileDiff, text},
    protocol::{FileOp, MemoryReply, Reply, Update, Version},
};

pub struct Versions {
    file: FileRef,
    /// The file is open in the editor below.
    is_edited: bool,
    list: Query<(), Vec<Version>>,
    place: usize,
    scroll: Scroll,
    /// A version's text and what it changed, by its number.
    shown: Query<u32, (String, FileDiff)>,
    view: TextView,
}

impl Versions {
    pub fn new(file: FileRef) -> Self {
        Self {
            file,
            is_edited: false,
            list: Query::default(),
            place: 0,
            scroll: Scroll::default(),
            shown: Query::default(),
            view: TextView::default(),
        }
    }

    pub fn over_editor(file: FileRef) -> Self {
        Self { is_edited: true, ..Self::new(file) }
    }

    fn selected(&self) -> Option<u32> {
        self.list.items().get(self.place).map(|version| version.number)
    }

    fn step(&mut self, by: isize) {
        self.place = step_clamped(self.place, by, self.list.items().len());
    }

    /// Over the editor, the version becomes the editor's text, so that nothing unsaved is lost.
    fn restore(&self, cx: &mut Context) -> Flow {
        let Some(number) = self.selected() else { return Flow::Stay };
        let Some(Ok((text, _))) = self.shown.of(&number).cloned() else { return Flow::Stay };
        if self.is_edited {
            cx.update(move |editor: &mut Editor, cx| editor.restore(number, &text, cx));
        } else {
            let title = format!("Restore version {number} of {}?", self.file.name);
            let request = self.file.request(cx, FileOp::Restore(number));
            confirm::request(
                cx,
                title,
                "What the file holds now stays in its history.",
                ["restore", "leave it"],
                request,
            );
        }
        Flow::Close
    }
}

impl Overlay for Versions {
    fn key(&mut self, key: KeyEvent, cx: &mut Context) -> Flow {
        match cx.bound(Scope::Transcript, key) {
            _ if cx.bound(Scope::Text, key) == Some(Command::Send) => return self.restore(cx),
            Some(Command::Back | Command::Quit) => return Flow::Close,
            Some(command) if let Some(by) = steps(command).filter(|_| pages(command).is_none()) => {
                self.step(by)
            }
            Some(other) => drop(self.view.scroll.go(other)),
            None => {}
        }
        Flow::Stay
    }

    fn point(&mut self, _: MouseEvent, spot: Option<Spot>) {
        if let Some(Spot::Row(place)) = spot {
            self.place = place;
        }
    }

    fn wheel(&mut self, spot: Option<Spot>, notches: isize) {
        match spot {
            Some(Spot::Row(_)) => self.step(notches),
            _ => self.view.scroll.by(notches * WHEEL),
        }
    }

    fn fetch(&mut self, cx: &mut Context) -> Flow {
        let file = &self.file;
        let before = self.selected();
        let list = |cx: &Context, (): &()| call!(file.request(cx, FileOp::History), Reply::Memory(MemoryReply::Versions(all)) => all);
        if self.list.fetch(cx, (), list) {
            self.place = self.list.items().iter().position(|one| Some(one.number) == before).unwrap_or(0);
        }
        let version = |cx: &Context, number: &u32| {
            let request = file.request(cx, FileOp::Version(*number));
            call!(request, Reply::Memory(MemoryReply::Version { text, diff, .. }) => (text, diff))
        };
        if self.selected().is_some_and(|number| self.shown.fetch(cx, number, version)) {
            self.view = TextView::default();
        }
        Flow::Stay
    }

    fn notify(&mut self, notice: &Notice, _: &mut Context) {
        if let Notice::Outdated | Notice::Pushed(Update::MemoryChanged { .. }) = notice {
            self.list.expire();
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, bounds: Rect) {
        let cx = canvas.cx;
        let painter = canvas.painter;
        let all = self.list.items();
        let block = canvas.titled(&format!("History of {}", self.file.name), true);
        canvas.blank(bounds);
        let Some(number) = self.selected() else {
            let inner = canvas.block(block, bounds);
            let advice = format!("Each save is kept as one. Press {} to go back.", cx.key(Command::Back));
            return match self.list.result() {
                Some(Err(refusal)) => canvas.empty(inner, "The history cannot be read", refusal),
                Some(Ok(_)) => canvas.empty(inner, "No versions yet", &advice),
                None => {}
            };
        };
        let [top, bottom] = split_top(bounds, all.len().min((bounds.height / 4).max(1).into()) + 2);
        let list = canvas.block(block, top);
        let window = self.scroll.window_with(self.place, all.len(), list.height.into());
        canvas.list(list, window, Some(self.place), all, |place, one| {
            let when = painter.muted(format!("{}  ", text::moment(one.at)));
            let left = vec![painter.text(format!("{:>3}  ", one.number)), when, painter.text(&one.cause)];
            let size = painter.muted(format!("{} B", text::quantity(one.bytes)));
            (spread(left, vec![size], list.width.into()), Spot::Row(place))
        });
        let shown = self.shown.of(&number);
        let mut title = vec![painter.span("What it changed ", Role::Heading)];
        if let Some(Ok((_, change))) = shown {
            title.extend(diff::counts(change.added, change.removed, painter));
        }
        let [restore, scroll, back] =
            [Command::Send, Command::PageDown, Command::Back].map(|command| cx.key(command));
        let keys = [("↑↓".to_owned(), "pick"), (restore, "restore"), (scroll, "scroll"), (back, "back")];
        let inner = canvas.cover(
            canvas.panel(title, false),
            canvas.keys(&keys, bounds.width.saturating_sub(4).into()),
            bottom,
        );
        match shown {
            Some(Ok((_, change))) => {
                self.view.draw(canvas.frame, inner, painter, |width| diff::page(change, painter, width));
            }
            Some(Err(refusal)) => {
                canvas.lines(painter.prose(refusal, Role::Error, inner.width.into()), inner)
            }
            None => {}
        }
    }
}
