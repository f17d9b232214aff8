//! What the form asks once for each project, before its session starts.

use std::path::PathBuf;

use crate::{
    cockpit::{context::Context, overlays::confirm},
    model::SetupAnswer,
    protocol::Trust,
};

#[derive(Clone, Default)]
pub struct Questions {
    workspace: PathBuf,
    asks_for_trust: bool,
    offered_setup: Option<String>,
    pub trust: Option<bool>,
    pub setup: Option<SetupAnswer>,
}

impl Questions {
    pub fn new(workspace: PathBuf, trust: Trust, offered_setup: Option<String>) -> Self {
        Self { workspace, asks_for_trust: trust == Trust::Unasked, offered_setup, ..Self::default() }
    }

    /// Asks the next question, and says whether there was one. `then` gets the questions with its answer filled in.
    pub fn ask_next(&self, cx: &mut Context, then: impl FnOnce(&mut Context, Self) + 'static) -> bool {
        let folder = cx.path(&self.workspace);
        let asked = self.clone();
        if self.asks_for_trust && self.trust.is_none() {
            let text = format!(
                "{folder}\n\nA repository can bring hooks, MCP servers and allow rules, which run without asking. They load \
                 only in a folder that you trust. Its instructions load either way.\n\nYou are asked once; `:trust add` and `:trust remove` change it."
            );
            confirm::ask(
                cx,
                "Trust this folder?",
                text,
                ["trust it", "start without them"],
                move |cx, is_yes| then(cx, Self { trust: Some(is_yes), ..asked }),
            );
        } else if let Some(command) = self.offered_setup.as_ref().filter(|_| self.setup.is_none()) {
            let text = format!(
                "{folder} has no packages installed that a checkout could get. Its lock file calls for:\n\n{command}\n\n\
                 You are asked once; `:project setup` changes it."
            );
            confirm::ask(
                cx,
                "Set each checkout up?",
                text,
                ["run it in each", "start without it"],
                move |cx, is_yes| {
                    then(
                        cx,
                        Self {
                            setup: Some(if is_yes { SetupAnswer::LockFile } else { SetupAnswer::Nothing }),
                            ..asked
                        },
                    )
                },
            );
        } else {
            return false;
        }
        true
    }
}
