//! The Memory view: its tabs, the list of the open one, and the selected row in full.

mod add;
mod list;
mod rows;

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use ratatui::{
    layout::{Constraint, Layout, Rect},
    text::Span,
};
use strum::VariantArray;

use self::list::{List, Row, Tab};
use crate::{
    cockpit::{
        context::{
            Canvas, Context, Notice, Query, Screen, Spot, View, call,
            calls::{self, FileRef},
            commands, inside, split_top,
        },
        overlays::{Filter, Versions, confirm, editor, tell},
        widgets::{Scroll, filtered_title, spread, step_clamped, truncate_start, width_of},
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{Entry, EntryOrigin, EntryState, Session, limits, text},
    protocol::{FileOp, Judgement, MemoryOp, MemoryReply, Reply, Update},
};

/// From this width on, the selected row lies beside the list instead of below it.
const WIDE: u16 = 120;
/// Bytes of a file's text that show beside the list.
const PREVIEWED: usize = 8 * limits::KIB;
const DOUBLE_PRESS: SignedDuration = SignedDuration::from_millis(400);

#[derive(Default)]
pub struct MemoryScreen {
    /// The project in question.
    cwd: PathBuf,
    list: List,
    /// The start of the selected file's text, by the file's name.
    preview: Query<String, String>,
    /// When a key last judged an entry, unless the selection was moved since.
    judged_at: Option<Timestamp>,
    scroll: Scroll,
    details: Scroll,
    /// The row that `details` is about.
    detailed: (Tab, usize),
}

impl MemoryScreen {
    fn file(&self, name: &str) -> FileRef {
        FileRef { name: name.to_owned(), cwd: Some(self.cwd.clone()) }
    }

    fn search(&mut self, words: String) {
        match words.is_empty() {
            true => self.list.open(Tab::Entries),
            false => self.list.words = words,
        }
    }

    fn on_entry(&mut self, command: Command, entry: Entry, cx: &mut Context) {
        let judgement = match (command, entry.state) {
            _ if entry.origin == EntryOrigin::Folder => {
                return cx.say("This is a passage of a file in a knowledge folder; change that file.");
            }
            (Command::EditMemory, _) => return editor::open::entry(cx, entry),
            (Command::Supersede, EntryState::Active) => {
                return add::entry(cx, self.cwd.clone(), Some(&entry));
            }
            (Command::Accept, EntryState::Proposed) => Judgement::Accept,
            (Command::Reject | Command::Forget, EntryState::Proposed) => Judgement::Reject,
            (Command::Forget, EntryState::Active) => Judgement::Withdraw,
            (Command::Forget, _) => Judgement::Restore,
            _ => return,
        };
        // The next row has moved up by now, and a double press must not land on it.
        if self.judged_at.replace(cx.now).is_none_or(|last| cx.now.duration_since(last) >= DOUBLE_PRESS) {
            tell(cx, calls::memory(cx, MemoryOp::Judge(vec![entry.id], judgement), Some(self.cwd.clone())));
        }
    }

    fn draw_tabs(&self, canvas: &mut Canvas, area: Rect) {
        let cx = canvas.cx;
        let proposals = canvas.cx.host().proposals;
        let mut spans = vec![Span::raw(" ")];
        for &tab in Tab::VARIANTS {
            let (count, role) = match tab {
                Tab::Review if proposals > 0 => (format!(" ·{proposals}"), Role::Attention),
                _ => (String::new(), Role::Muted),
            };
            let span = cx
                .painter
                .span(format!(" {tab}{count} "), if tab == self.list.tab { Role::Active } else { role });
            canvas.spot(
                Rect { x: area.x + width_of(&spans) as u16, width: span.width() as u16, ..area },
                Spot::Tab(tab as usize),
            );
            spans.push(span);
        }
        let about = match self.list.tab {
            Tab::Files | Tab::Entries => format!("{} and global", cx.path(&self.cwd)),
            Tab::Review | Tab::Folders => "all projects".to_owned(),
        };
        let about = cx.painter.muted(
            truncate_start(&about, usize::from(area.width).saturating_sub(width_of(&spans) + 2)) + " ",
        );
        canvas.render(spread(spans, vec![about], area.width.into()), area);
    }

    fn draw_list(&mut self, canvas: &mut Canvas, area: Rect) {
        let cx = canvas.cx;
        let list = &self.list;
        let count = self.list.all().len();
        let mut title = filtered_title(&list.tab.to_string(), &list.words, &cx.painter);
        let has_inactive = list.shows_inactive && list.tab == Tab::Entries && list.words.is_empty();
        title.extend(has_inactive.then(|| cx.painter.muted(" · inactive ones too")));
        let problem =
            list.rows.result().and_then(|rows| rows.as_ref().map_or_else(Some, |rows| rows.problem.as_ref()));
        if count == 0 {
            let inner = canvas.block(canvas.panel(title, true), area);
            let (heading, advice) =
                problem.map_or_else(|| self.empty_advice(cx), |problem| ("Nothing to show", problem.clone()));
            return if list.rows.result().is_some() {
                canvas.empty(inner, heading, &advice)
            };
        }
        let is_paged = list.page() > 1 || list.next_page().is_some();
        let page = if is_paged { format!("page {} · ", list.page()) } else { String::new() };
        let more = list.next_page().map_or("", |_| ", and more");
        let counter = (count + 2 > usize::from(area.height) || is_paged)
            .then(|| format!("{page}{} of {count}{more}", list.place + 1));
        let problem = problem.map(|problem| text::one_line(problem, usize::from(area.width) * 2 / 3));
        let block = canvas.panel(title, true).title_bottom(canvas.note(problem, Role::Attention));
        let inner = canvas.block(block.title_bottom(canvas.note(counter, Role::Muted).right_aligned()), area);
        let window = self.scroll.window_with(list.place, count, inner.height.into());
        canvas.list(inner, window, Some(list.place), list.all(), |place, row| {
            (rows::line(cx, row, inner.width.into()), Spot::Row(place))
        });
    }

    fn empty_advice(&self, cx: &Context) -> (&'static str, String) {
        let [add, back, all, restore, next] =
            [Command::Remember, Command::Back, Command::Inactive, Command::Forget, Command::NextMemoryTab]
                .map(|command| cx.key(command));
        let write = format!("Press {add} to write what agents should know; they add their own as they work.");
        match self.list.tab {
            Tab::Entries if !self.list.words.is_empty() => {
                ("Nothing matches", format!("Press {back} to see all entries."))
            }
            Tab::Entries if !self.list.shows_inactive => (
                "No active entries",
                format!(
                    "{write}\n\nPress {all} to list withdrawn ones too, and then {restore} to restore one."
                ),
            ),
            Tab::Files | Tab::Entries => ("No entries yet", write),
            Tab::Review => (
                "Nothing waits for your review",
                format!(
                    "Preferences, constraints, global entries and edits to files that agents propose wait here. Press {next} for the next tab."
                ),
            ),
            Tab::Folders => (
                "No knowledge folders",
                format!(
                    "Press {add} to name a folder of notes or docs, from which agents get the passages that fit."
                ),
            ),
        }
    }

    fn draw_details(&mut self, canvas: &mut Canvas, area: Rect) {
        let (cx, Some(selected)) = (canvas.cx, self.list.selected().filter(|_| !area.is_empty())) else {
            return;
        };
        let block = canvas.titled(&rows::title(cx, selected), false);
        let inner = inside(&block, area);
        let lines = rows::details(cx, selected, &self.preview, inner.width.into());
        if self.detailed != (self.list.tab, self.list.place) {
            (self.detailed, self.details) = ((self.list.tab, self.list.place), Scroll::default());
        }
        let window = self.details.window(lines.len(), inner.height.into());
        let more = (window.end < lines.len()).then(|| format!("↓ more ({})", cx.key(Command::PageDown)));
        canvas.render(block.title_bottom(canvas.note(more, Role::Muted)), area);
        canvas.lines(lines[window].to_vec(), inner);
        canvas.spot(area, Spot::Page);
    }
}

impl Screen for MemoryScreen {
    fn scope(&self, _: &Context) -> Scope {
        Scope::Memory
    }

    fn hints(&self, _: &Context) -> Vec<Command> {
        let selected = self.list.selected();
        let own = match (selected, selected.and_then(Row::entry).map(|entry| entry.state)) {
            (Some(Row::File(_)), _) => commands![EditMemory, FileHistory, NextMemoryTab, Filter],
            (Some(Row::Folder(_)), _) => commands![Remember, Forget, NextMemoryTab],
            (_, Some(EntryState::Proposed)) => commands![Accept, EditMemory, Reject, NextMemoryTab],
            (_, Some(_)) => {
                commands![Filter, Remember, EditMemory, Forget, NextMemoryTab, Supersede, Inactive]
            }
            _ if self.list.tab == Tab::Entries => commands![Remember, Filter, NextMemoryTab, Inactive],
            _ => commands![Remember, NextMemoryTab],
        };
        [own, commands![Back, Help]].concat()
    }

    fn hint(&self, command: Command) -> &'static str {
        match (command, self.list.selected()) {
            (Command::Filter, _) => "search",
            (Command::Forget, Some(Row::Folder(_))) => "remove",
            (Command::Forget, Some(row))
                if row.entry().is_some_and(|entry| entry.state != EntryState::Active) =>
            {
                "restore"
            }
            _ => command.hint(),
        }
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        match (command, self.list.selected()) {
            (Command::NextMemoryTab | Command::NextPane, _) => self.list.turn_tab(1),
            (Command::PreviousMemoryTab, _) => self.list.turn_tab(-1),
            (Command::PageUp | Command::PageDown, _) => return self.details.go(command),
            (Command::Back, _) if !self.list.words.is_empty() => self.list.open(self.list.tab),
            (Command::Filter, _) => {
                if self.list.tab != Tab::Entries {
                    self.list.open(Tab::Entries);
                }
                cx.open(Filter::new(&self.list.words, "words or a question", |cx, words| {
                    cx.update(|memory: &mut Self, _| memory.search(words))
                }));
            }
            (Command::Remember, _) if self.list.tab == Tab::Folders => add::folder(cx, self.cwd.clone()),
            (Command::Remember, _) => add::entry(cx, self.cwd.clone(), None),
            (Command::Inactive, _) => {
                self.list.shows_inactive = !self.list.shows_inactive;
                self.list.open(Tab::Entries);
            }
            (Command::EditMemory, Some(Row::File(one))) => {
                let file = self.file(&one.name);
                file.open(cx).then(cx, |cx, document| editor::open::memory_file(cx, file.cwd, document));
            }
            (Command::FileHistory, Some(Row::File(one))) => cx.open(Versions::new(self.file(&one.name))),
            (Command::Forget, Some(Row::Folder(one))) => {
                let request =
                    calls::memory(cx, MemoryOp::RemoveFolder(one.path.clone()), one.project.clone());
                let text = format!("{}\n\nIts files stay.", cx.path(&one.path));
                confirm::request(cx, "Stop recalling from this folder?", text, ["remove", "keep"], request);
            }
            (_, Some(row))
                if command.scope() == Scope::Memory
                    && let Some(entry) = row.entry() =>
            {
                self.on_entry(command, entry.clone(), cx)
            }
            _ => return false,
        }
        true
    }

    fn step(&mut self, by: isize, _: &mut Context) {
        self.judged_at = None;
        self.list.step(by);
    }

    fn click(&mut self, spot: Spot, _: &mut Context) {
        match spot {
            Spot::Tab(place) => self.list.open(Tab::VARIANTS[place]),
            Spot::Row(place) => self.list.place = step_clamped(place, 0, self.list.all().len()),
            _ => {}
        }
    }

    fn scroll(&mut self, spot: Spot, lines: isize, _: &mut Context) {
        if let Spot::Page = spot {
            self.details.by(lines);
        }
    }

    fn fetch(&mut self, cx: &mut Context) {
        self.list.fetch(cx, &self.cwd);
        if let Some(Row::File(one)) = self.list.selected() {
            let file = self.file(&one.name);
            self.preview.fetch(cx, one.name.clone(), |cx, _| {
                fn start(text: &str) -> String {
                    text[..text.floor_char_boundary(PREVIEWED)].to_owned()
                }
                call!(file.request(cx, FileOp::Open), Reply::Memory(MemoryReply::Opened(file)) => start(&file.text))
            });
        }
    }

    fn notify(&mut self, notice: &Notice, cx: &mut Context) {
        match notice {
            Notice::Shown { from: View::MEMORY } => {}
            Notice::Shown { .. } | Notice::HostChanged if cx.view == View::MEMORY => {
                self.cwd = cx.session().map_or(&*cx.host().login.cwd, Session::origin).to_owned();
                self.list.open(if cx.host().proposals > 0 { Tab::Review } else { self.list.tab });
                (self.preview, self.details) = Default::default();
            }
            Notice::FoldersListed => self.list.open(Tab::Folders),
            Notice::Outdated | Notice::EditorClosed | Notice::Pushed(Update::MemoryChanged { .. }) => {
                self.list.rows.expire();
                self.preview.expire();
            }
            _ => {}
        }
    }

    fn badge(&self, cx: &Context) -> (&'static str, usize, Role) {
        ("·", cx.host().proposals, Role::Attention)
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let [top, area] = split_top(area, 1);
        let count = self.list.all().len();
        let [first, second] = match area.width >= WIDE {
            _ if count == 0 => [area, Rect::ZERO],
            true => Layout::horizontal([Constraint::Fill(1); 2]).areas(area),
            false => {
                split_top(area, count.clamp(4, usize::from(area.height / 2).saturating_sub(1).max(4)) + 2)
            }
        };
        self.draw_tabs(canvas, top);
        self.draw_list(canvas, first);
        self.draw_details(canvas, second);
    }
}
