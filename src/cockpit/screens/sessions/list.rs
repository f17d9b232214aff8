//! Draws the list of sessions, and the start of the queue below it.

use ratatui::layout::Rect;

use crate::{
    cockpit::{
        context::{Canvas, Context, Focus, Spot},
        conversation::status,
        hosts::Host,
        widgets::{Lines, Scroll, filtered_title, paint::diff, spread, width_of},
    },
    config::{keys::Command, theme::Role},
    model::{Session, text},
};

pub fn sessions(canvas: &mut Canvas, scroll: &mut Scroll, area: Rect) {
    let (cx, all, height) =
        (canvas.cx, canvas.cx.hosts.sessions(), usize::from(area.height.saturating_sub(2)));
    let place =
        all.iter().position(|(host, one)| (host.id, Some(one.id)) == (cx.hosts.current, cx.selected.session));
    let block = canvas
        .panel(filtered_title("Sessions", cx.board().filter(), canvas.painter), cx.focus == Focus::List);
    let counter =
        (all.len() > height).then(|| format!("{} of {}", place.map_or(0, |place| place + 1), all.len()));
    let inner = canvas.block(block.title_bottom(canvas.note(counter, Role::Muted).right_aligned()), area);
    if all.is_empty() {
        let text = format!("None matches. {} clears the filter.", cx.key(Command::Back));
        return canvas.centred(inner, cx.painter.prose(&text, Role::Muted, inner.width.into()));
    }
    // Two lines each for as long as all of them fit.
    let is_roomy = all.len() * 2 <= height;
    let mut rows = inner.rows();
    for index in scroll.window_with(place.unwrap_or(0), all.len(), height) {
        let (host, session) = all[index];
        for (line, area) in lines(cx, host, session, is_roomy, inner.width.into()).into_iter().zip(&mut rows)
        {
            canvas.row(area, line, Some(index) == place);
            canvas.spot(area, Spot::Session(host.id, session.id));
        }
    }
}

fn lines(cx: &Context, host: &Host, session: &Session, is_roomy: bool, width: usize) -> Lines {
    let painter = &cx.painter;
    let (sign, role, word) = match host.is_stale() {
        true => ("?", Role::Muted, "stale".to_owned()),
        false => status::of_session(session, host.board.tasks.count_queued_of(session.id) > 0, cx.now),
    };
    let name = vec![
        painter.span(sign, role),
        painter.span(if session.work.unread { "•" } else { " " }, Role::Attention),
        painter.span(cx.hosts.label(host), Role::Accent),
        painter.span(&session.name, if host.is_stale() { Role::Muted } else { Role::Text }),
    ];
    if !is_roomy {
        // A scripted session's label must show; the sign already gives its state.
        return vec![spread(
            name,
            vec![painter.span(if session.scripted { "scripted" } else { &word }, role)],
            width,
        )];
    }
    let label = if session.scripted { "scripted" } else { &session.profile };
    let chat = session.chat.as_ref().map(|chat| format!(" · {}", chat.channel)).unwrap_or_default();
    let folder = session.origin().file_name().unwrap_or_default().display();
    let about =
        format!("  {label}{chat} · {folder}{}", if session.isolation.is_some() { " (isolated)" } else { "" });
    // The state gives way to a long name.
    let word = vec![painter.span(word, role)];
    let port = Vec::from_iter(
        session
            .ports
            .first()
            .filter(|_| !host.is_stale())
            .map(|port| painter.span(format!(":{}", port.host), Role::Accent)),
    );
    let size = session.work.size.filter(|_| port.is_empty() && !session.state.is_busy());
    let aside = size.map_or(port, |size| diff::counts(size.added, size.removed, painter));
    let (first, second) =
        if width_of(&name) + width_of(&word) < width { (word, aside) } else { (Vec::new(), word) };
    vec![spread(name, first, width), spread(vec![painter.muted(about)], second, width)]
}

pub fn queue(canvas: &mut Canvas, area: Rect) {
    let (cx, painter, inner) = (canvas.cx, canvas.painter, canvas.block(canvas.titled("Queue", false), area));
    canvas.list(inner, 0..inner.height.into(), None, cx.hosts.queued(), |_, (host, id)| {
        let task = &host.board.tasks[id];
        let spans = vec![
            painter.span(cx.hosts.label(host), Role::Accent),
            painter.muted(text::one_line(&host.board.sessions[&task.session].name, 10) + " "),
            painter.text(text::one_line(&task.prompt.labelled(), 40)),
        ];
        (spread(spans, Vec::new(), inner.width.into()), Spot::Task(host.id, id))
    });
}
