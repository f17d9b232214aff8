//! Opens what an agent has left in its `/tmp`.

use anyhow::{Result, ensure};

use super::{App, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Dialog, Intent},
    },
    config::shorten_home,
    model::{Offer, SessionId, text},
    protocol::{PaneOf, PaneOp, Request, SessionOp, TemporaryFile, TemporaryFiles},
};

/// In the session's sandbox, since an agent has written the file. Without a pager, the pane's history scrolls.
const VIEWER: &str =
    r#"if command -v less >/dev/null; then exec less -- "$1"; fi; cat -v -- "$1"; read -r _"#;

impl App {
    pub(super) fn fetch_temporary_files(&mut self, session: SessionId) {
        self.ask(
            Request::Session(session.into(), SessionOp::ListTemporaryFiles),
            Purpose::TemporaryFiles(session),
        );
    }

    pub(super) fn offer_temporary_files(&mut self, session: SessionId, found: TemporaryFiles) {
        if found.files.is_empty() {
            return self.say("Its /tmp has no file.");
        }
        let offer = |file: &TemporaryFile| {
            Offer::new(&file.name, &format!("{} · {}", text::bytes(file.bytes), text::moment(file.modified)))
        };
        self.layers.push(Dialog::layer(
            "Open a file of its /tmp",
            format!(
                "Your own programs find them in {}.",
                shorten_home(&found.folder, self.host.login.home())
            ),
            Field::new(Shape::OneLine, Source::Choices(found.files.iter().map(offer).collect())),
            Intent::OpenTemporaryFile(session),
        ));
    }

    pub(super) fn open_temporary_file(&mut self, session: SessionId, name: &str) -> Result<()> {
        ensure!(!name.is_empty(), "Pick one with the arrows.");
        let mut op = self.new_pane(PaneOf::Sandbox(session.into()), None);
        if let PaneOp::Open(pane) = &mut op {
            pane.command = ["sh", "-c", VIEWER, "sh", &format!("/tmp/{name}")].map(String::from).into();
        }
        self.layers.pop();
        self.arrange(op);
        Ok(())
    }
}
