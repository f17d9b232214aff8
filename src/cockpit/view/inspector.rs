//! Draws what an agent was given: each layer with its size, why each part is in it, and its exact text.

use ratatui::{
    Frame,
    layout::Rect,
    text::{Line, Span},
};

use super::{blank, empty_view, hints_of, label, sheet, titled};
use crate::{
    cockpit::{
        app::App,
        layer::memory::Inspector,
        paint::{Lines, Painter, hang, indent, spread},
    },
    config::{keys::Command, theme::Role},
    model::{Block, ContextLayer, text},
    protocol::Injection,
};

pub fn draw(app: &App, inspector: &mut Inspector, frame: &mut Frame, bounds: Rect) {
    let painter = &app.painter;
    let (title, other) = match inspector.wanted() {
        Some(turn) => (format!("What {} was given in turn {turn}", inspector.name), "all that it holds"),
        None => (format!("All that the conversation of {} holds", inspector.name), "one turn"),
    };
    let block = titled(&title, true, painter);
    let inner = block.inner(bounds).intersection(bounds);
    let (mut keys, mut size) = (Vec::from_iter(inspector.turn.map(|_| (app.key(Command::Why), other))), None);
    blank(frame, bounds, painter);
    match &inspector.given {
        None => {}
        Some(Err(refusal)) => empty_view(frame, inner, "It cannot be read", refusal, painter),
        Some(Ok(given)) if given.is_empty() => {
            let advice = match inspector.wanted() {
                Some(_) => format!("Press {} for what earlier turns were given.", app.key(Command::Why)),
                None => format!("Memory is under {}.", app.key(Command::Memory)),
            };
            empty_view(frame, inner, "Nothing from memory", &advice, painter);
        }
        Some(Ok(given)) => {
            size = Some(painter.span(bytes(given.iter().map(|one| one.bytes).sum()), Role::Muted));
            let paint = |width| {
                Vec::from_iter(given.iter().map(|one| injection(one, painter, width))).join(&Line::default())
            };
            if sheet::draw(&mut inspector.sheet, frame, inner, painter, paint) {
                keys.push((app.key(Command::PageDown), Command::PageDown.hint()));
            }
        }
    }
    keys.push((app.key(Command::Back), "back"));
    let block = block
        .title_top(label(Vec::from_iter(size), painter).right_aligned())
        .title_bottom(label(hints_of(&keys, painter, inner.width.into()).spans, painter));
    frame.render_widget(block, bounds);
}

fn bytes(count: usize) -> String {
    text::plural(count, "byte")
}

fn injection(one: &Injection, painter: &Painter, width: usize) -> Lines {
    let turn = one.turn.map(|turn| format!("Turn {turn}"));
    let head = [turn, one.task.map(|task| format!("task {task}")), Some(text::moment(one.at))];
    let head = painter.span(Vec::from_iter(head.into_iter().flatten()).join(" · "), Role::Muted);
    let blocks = Vec::from_iter(one.blocks.iter().map(|one| block(one, painter, width)));
    [vec![head.into()], blocks.join(&Line::default())].concat()
}

fn block(block: &Block, painter: &Painter, width: usize) -> Lines {
    let name = match block.layer {
        ContextLayer::Rules => "Project rules",
        ContextLayer::Standing => "Standing context",
        ContextLayer::Recalled => "Recalled",
    };
    let sized = |left, size| spread(left, vec![painter.span(bytes(size), Role::Muted)], width);
    let mut lines = vec![sized(vec![painter.span(name, Role::Heading)], block.text.len())];
    for item in &block.items {
        let (name, why) = (painter.span(&item.name, Role::Accent), painter.span(&item.why, Role::Text));
        if name.width() + why.width() + bytes(item.bytes).len() + 3 <= width {
            lines.push(sized(vec![name, Span::raw("  "), why], item.bytes));
        } else {
            lines.push(sized(vec![name], item.bytes));
            lines.extend(indent(painter.prose(&item.why, Role::Text, width.saturating_sub(2)), 2));
        }
    }
    let rail = painter.span("│ ", Role::Border);
    lines.extend(hang(painter.prose(&block.text, Role::Text, width.saturating_sub(2)), rail.clone(), rail));
    lines
}
