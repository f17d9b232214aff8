//! Gives Claude Code its context through hook callbacks, which leave the prompt as it was typed.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::control::respond;
use crate::{
    agent::{AskId, Output, Report, hooks},
    model::{Block, ContextLayer, PromptContext},
};

/// Of a longer answer, the model gets only the start. So the context is shared out among callbacks, which
/// have room for three full layers.
const PIECE: usize = 9500;
const SHORTEST_PIECE: usize = 8500;
const CALLBACKS: usize = 12;
const NAME: &str = "context-";

#[derive(Deserialize)]
struct Callback {
    callback_id: String,
    input: Input,
}

#[derive(Deserialize)]
struct Input {
    hook_event_name: String,
    /// Present for a sub-agent.
    agent_id: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Context {
    /// What goes with the next prompt.
    fresh: Vec<Block>,
    /// What a compaction drops, and is given again.
    lasting: Vec<Block>,
    pieces: Vec<String>,
}

impl Context {
    pub fn add_hooks(hooks: &mut Value) {
        let ids = Vec::from_iter((0..CALLBACKS).map(|index| format!("{NAME}{index}")));
        hooks["UserPromptSubmit"] = json!([{"hookCallbackIds": ids}]);
        hooks["SessionStart"] = json!([{"matcher": "compact", "hookCallbackIds": ids}]);
    }

    pub fn brief(&mut self, briefing: PromptContext) {
        self.lasting =
            briefing.all().filter(|block| block.layer != ContextLayer::Recalled).cloned().collect();
        self.fresh = briefing.fresh;
    }

    /// Answers a request if it is one of these callbacks, and says whether it was. They come in order.
    pub fn answer(&mut self, id: &AskId, request: &Value, out: &mut Output) -> bool {
        let Ok(Callback { callback_id, input }) = Callback::deserialize(request) else { return false };
        let Some(index) = callback_id.strip_prefix(NAME).and_then(|index| index.parse::<usize>().ok()) else {
            return false;
        };
        if index == 0 && input.agent_id.is_none() {
            let mut blocks = std::mem::take(&mut self.fresh);
            if input.hook_event_name == "SessionStart" {
                out.report(Report::Forgot);
                blocks.clone_from(&self.lasting);
            }
            self.pieces = pieces(&out.give(blocks));
        }
        let piece = self.pieces.get_mut(index).map(std::mem::take).unwrap_or_default();
        respond(id, hooks::added_context(&input.hook_event_name, &piece), out);
        true
    }
}

fn pieces(mut text: &str) -> Vec<String> {
    let mut pieces = Vec::new();
    while text.len() > PIECE {
        let most = text.floor_char_boundary(PIECE);
        let (piece, rest) =
            text.split_at(text[..most].rfind('\n').filter(|end| *end >= SHORTEST_PIECE).unwrap_or(most));
        pieces.push(piece.to_owned());
        text = rest;
    }
    pieces.push(text.to_owned());
    pieces
}

const _: () = assert!(CALLBACKS * SHORTEST_PIECE > 3 * (crate::model::limits::CONTEXT_LAYER + 2));
