//! How an overlay's request stands. The overlay stays until the daemon agrees, so a refusal loses nothing typed.

use anyhow::Result;

use crate::{
    cockpit::{
        context::Flow,
        hosts::Pending,
        widgets::{Lines, Painter},
    },
    config::{keys::Command, theme::Role},
};

/// What confirming an overlay leads to.
pub enum Outcome {
    Stay,
    Close,
    /// It closes once the daemon agrees.
    Wait(Pending),
}

#[derive(Default)]
pub struct Progress {
    reply: Pending,
    refusal: Option<String>,
}

impl Progress {
    /// Says whether a key gets through. While a reply is awaited, only the one that leaves does.
    pub fn admits(&mut self, command: Option<Command>) -> bool {
        let admits = !self.reply.is_waiting() || command == Some(Command::Leave);
        if admits {
            *self = Self::default();
        }
        admits
    }

    pub fn begin(&mut self, outcome: Result<Outcome>) -> Flow {
        match outcome {
            Ok(Outcome::Stay) => {}
            Ok(Outcome::Close) => return Flow::Close,
            Ok(Outcome::Wait(reply)) => self.reply = reply,
            Err(error) => self.refusal = Some(format!("{error:#}")),
        }
        Flow::Stay
    }

    pub fn take_reply(&mut self) -> Flow {
        match self.reply.take() {
            Some(((), result)) => self.begin(result.map(|()| Outcome::Close).map_err(anyhow::Error::msg)),
            None => Flow::Stay,
        }
    }

    pub fn lines(&self, painter: &Painter, width: u16) -> Lines {
        let paint = |reason: &String| {
            painter.marked(painter.span("✗ ", Role::Error), reason, Role::Error, width.into())
        };
        self.refusal.as_ref().map(paint).unwrap_or_default()
    }
}
