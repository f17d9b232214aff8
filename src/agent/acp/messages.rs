//! Puts an ACP agent's messages together. ACP has only chunks, so a message ends when something else begins.

use serde::{Deserialize, Serialize};

use crate::{
    agent::Output,
    model::{EventBody, Stream, limits},
};

#[derive(Default, Serialize, Deserialize)]
pub struct Messages {
    unfinished: Option<(Stream, String)>,
    message_id: Option<String>,
}

impl Messages {
    pub fn say(&mut self, message_id: Option<String>, chunk: String, out: &mut Output) {
        if message_id != self.message_id {
            self.finish(out);
            self.message_id = message_id;
        }
        self.add(Stream::Message, chunk, out);
    }

    pub fn think(&mut self, chunk: String, out: &mut Output) {
        self.add(Stream::Reasoning, chunk, out);
    }

    pub fn finish(&mut self, out: &mut Output) {
        match self.unfinished.take().map(|(stream, said)| (stream, said.trim().to_owned())) {
            Some((Stream::Reasoning, text)) if !text.is_empty() => out.event(EventBody::Reasoning { text }),
            Some((_, text)) if !text.is_empty() => out.event(EventBody::Message { text }),
            _ => {}
        }
    }

    fn add(&mut self, stream: Stream, chunk: String, out: &mut Output) {
        // An endless message is stored in parts, so that it cannot fill the memory.
        if self
            .unfinished
            .as_ref()
            .is_some_and(|(current, said)| *current != stream || said.len() > limits::TEXT / 2)
        {
            self.finish(out);
        }
        self.unfinished.get_or_insert((stream.clone(), String::new())).1.push_str(&chunk);
        out.delta(stream, chunk);
    }
}
