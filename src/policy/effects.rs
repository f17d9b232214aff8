//! What an action does to the workspace, for checkpoints: which files it writes, and what it would destroy.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Assessment, Finding,
    finding::Target,
    places::Access,
    value::{NAME, is_stand_in},
};
use crate::model::{Class, Discards, Loss, saving, text};

/// Where an action may write.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Footprint {
    #[serde(serialize_with = "saving::readable_paths")]
    pub named: BTreeSet<PathBuf>,
    /// It runs a program that can write other files too.
    pub is_open: bool,
    /// It runs a program that writes no other file, but can change git's refs.
    pub moves_refs: bool,
}

impl Finding {
    /// The path that it is known to change or delete.
    fn written(&self) -> Option<&Path> {
        let (Target::Edit(path) | Target::Delete(path)) = self.target.as_ref()? else { return None };
        (self.concern.class > Class::Read && self.access != Some(Access::Any)).then_some(path)
    }

    fn is_of(&self, program: &str) -> bool {
        let word = self.cause.as_ref().and_then(|cause| cause.line.get(*cause.command.first()?));
        word.is_some_and(|word| Path::new(&**word).ends_with(program))
    }

    /// `mkdir -p` does nothing to a folder that is there.
    fn named(&self) -> Option<&Path> {
        self.written().filter(|path| !(self.is_of("mkdir") && path.is_dir()))
    }

    fn loss(&self, workspace: &Path) -> Option<Loss> {
        if let Some((discards, folder)) = &self.discards {
            let path = match discards {
                Discards::Changes | Discards::Ignored => workspace,
                Discards::Refs => folder,
                Discards::History => return None,
            };
            return Some(Loss { path: path.into(), names: None, discards: Some(*discards) });
        }
        let path = self.written()?;
        let is_unknown = |path: &Path| path.to_string_lossy().contains(is_stand_in);
        if is_unknown(path) {
            let name = path.file_name()?.to_string_lossy();
            let names = (name != NAME.to_string()).then(|| name.replace(is_stand_in, "*"));
            return Some(Loss {
                path: path.ancestors().find(|known| !is_unknown(known))?.into(),
                names,
                discards: None,
            });
        }
        let kind = path.symlink_metadata().ok()?.file_type();
        // To write to a folder is to put something into it.
        let is_at_stake =
            kind.is_file() || kind.is_symlink() || kind.is_dir() && self.access != Some(Access::Write);
        is_at_stake.then(|| Loss { path: path.into(), names: None, discards: None })
    }
}

impl Assessment {
    pub fn footprint(&self) -> Footprint {
        let is_open = |finding: &Finding| match &finding.target {
            _ if finding.concern.class == Class::Read || finding.incidental => false,
            Some(Target::Edit(path) | Target::Delete(path)) => path.to_string_lossy().contains(is_stand_in),
            Some(Target::Read(_) | Target::Web(_) | Target::Net(_)) => false,
            Some(Target::Mcp(_) | Target::Tool(_)) | None => true,
        };
        Footprint {
            named: self.findings.iter().filter_map(Finding::named).map(Path::to_owned).collect(),
            is_open: self.findings.iter().any(|finding| is_open(finding) && !finding.spares_files),
            moves_refs: self.findings.iter().any(|finding| finding.spares_files && finding.is_of("git")),
        }
    }

    pub fn discards_history(&self) -> bool {
        self.findings.iter().any(|finding| matches!(finding.discards, Some((Discards::History, _))))
    }

    /// Makes each part risky that destroys something in the workspace for good, and gives the first such path,
    /// inside or out. `lost` finds it; `is_edit` tells it that the old content is changed, and not thrown away.
    pub fn flag_losses(
        &mut self,
        workspace: &Path,
        lost: impl Fn(&Loss, bool) -> Option<PathBuf>,
    ) -> Option<PathBuf> {
        let (mut flagged, mut first) = (Vec::new(), None);
        for finding in &self.findings {
            let is_edit = finding.access == Some(Access::Edit);
            let Some(path) = finding.loss(workspace).and_then(|loss| lost(&loss, is_edit)) else { continue };
            if let Ok(inside) = path.strip_prefix(workspace) {
                let name = if inside.file_name().is_some() {
                    inside.to_string_lossy()
                } else {
                    "the workspace".into()
                };
                let mut risky = Finding::risky(format!(
                    "can destroy {}, which undo does not cover",
                    text::one_line(&name, 130)
                ));
                risky.concern.span.clone_from(&finding.concern.span);
                flagged.push(Finding { sweeping: true, ..risky.guarded() });
            }
            first.get_or_insert(path);
        }
        self.findings.extend(flagged);
        first
    }
}
