//! Cuts a document into passages that are worth recalling one by one.

use pulldown_cmark::{Event, Options, Parser, Tag};

/// Blocks under one heading are joined up to `WANTED` bytes, and a block is cut at `LONGEST`.
const WANTED: usize = 700;
const LONGEST: usize = 1500;

#[derive(Debug, PartialEq)]
pub struct Passage {
    /// Its heading after those above it, joined by `#` as in a wiki link.
    pub heading: String,
    pub text: String,
}

pub fn cut(document: &str) -> Vec<Passage> {
    let (mut passages, mut headings, mut depth, mut is_open) = (Vec::<Passage>::new(), Vec::new(), 0, false);
    for (event, span) in
        Parser::new_ext(document, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter()
    {
        let block = document[span].trim();
        match &event {
            Event::Start(Tag::Heading { level, .. }) if depth == 0 => {
                let title = block.lines().next().unwrap_or_default().trim_matches(['#', ' ']);
                headings.retain(|(outer, _)| outer < level);
                headings.push((*level, &title[..title.floor_char_boundary(100)]));
                is_open = false;
            }
            Event::Start(_) if depth == 0 => {
                let heading = Vec::from_iter(headings.iter().map(|(_, title)| *title)).join("#");
                for piece in pieces(block) {
                    match passages
                        .last_mut()
                        .filter(|last| is_open && last.text.len() + piece.len() <= WANTED)
                    {
                        Some(last) => last.text.extend(["\n\n", piece]),
                        None => passages.push(Passage { heading: heading.clone(), text: piece.to_owned() }),
                    }
                    is_open = true;
                }
            }
            _ => {}
        }
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    passages
}

/// Cuts a long block at the end of a line if there is one, or else at the end of a word.
fn pieces(mut block: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = &block[..block.floor_char_boundary(LONGEST)];
        let end = if most.len() == block.len() { None } else { most.rfind('\n').or_else(|| most.rfind(' ')) };
        let (piece, rest) = block.split_at(end.unwrap_or(most.len()));
        block = rest.trim_start();
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

/// What a `[[wiki link]]` calls a file.
pub fn name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).trim().trim_end_matches(".md").to_lowercase()
}

pub fn wiki_links(text: &str) -> impl Iterator<Item = String> {
    text.split("[[").skip(1).filter_map(|rest| Some(name(rest.split_once("]]")?.0.split(['|', '#']).next()?)))
}

#[test]
fn passages_follow_headings_and_stay_short() {
    let document = format!("Intro\n\n# One\n\na\n\n```\n# no heading\n```\n\nTwo\n---\n{}", "界".repeat(600));
    let passages = cut(&document);
    let shape = Vec::from_iter(passages.iter().map(|one| (one.heading.as_str(), one.text.len())));
    assert_eq!(shape, [("", 5), ("One", 23), ("One#Two", 1500), ("One#Two", 300)]);
    assert_eq!(Vec::from_iter(wiki_links("[[Ops/Run Book#Steps|it]] [[open")), ["run book"]);
}
