//! Holds an action against what checkpoints cover, in a turn and for `policy check`.

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::TrackedWorkspace;
use crate::{
    config::{Config, Paths, rules::RuleFile},
    daemon::user_git::git_for_classifier,
    model::{Concern, Environment, Loss, NetworkMode, Rule, SandboxLevel, Scope, text},
    policy::{Assessment, Classifier},
    workspace::{Place, checkpoint, checkpoint::Coverage},
};

/// Makes each part risky that destroys something in the workspace for good, and gives a caution for the card.
/// `coverage` gives none where there is no checkpoint.
pub fn weigh<'a>(
    assessment: &mut Assessment,
    workspace: &Path,
    coverage: impl Fn() -> Option<&'a Coverage>,
) -> Option<String> {
    let lost = |loss: &Loss, is_edit: bool| match loss
        .path
        .strip_prefix(workspace)
        .map(|inside| (inside, coverage()))
    {
        Ok((inside, Some(coverage))) => Some(workspace.join(coverage.lost(inside, loss)?)),
        // Without checkpoints, a session that asked about every edit could not work.
        Ok((_, None)) if is_edit => None,
        _ => Some(loss.path.clone()),
    };
    let path = assessment.flag_losses(workspace, lost)?;
    Some(match path.strip_prefix(workspace) {
        Ok(_) if coverage().is_none() => "This turn has no checkpoint, so it cannot be undone.".to_owned(),
        inside => {
            let name = inside.unwrap_or(&path).components().as_path();
            format!("Undo does not cover {}.", text::one_line(&name.to_string_lossy(), 200))
        }
    })
}

/// Judges commands as a new session in one folder would. It blocks.
pub struct CommandJudge {
    classifier: Classifier,
    /// The saved rules, since one that allows a service changes which commands count as contained.
    rules: Vec<Rule>,
    paths: Paths,
    workspace: PathBuf,
    shell: Environment,
    /// The workspace is listed only for a command that destroys something.
    coverage: OnceCell<Option<Coverage>>,
}

impl CommandJudge {
    pub fn new(
        paths: &Paths,
        folder: &Path,
        shell: &Environment,
        sandbox: SandboxLevel,
        network: Option<NetworkMode>,
    ) -> Result<Self> {
        let Place { cwd, workspace } = Place::find_or_assume(folder);
        let mut classifier = Classifier::new(paths, &workspace, &cwd, shell.home(), sandbox)?;
        classifier.git = git_for_classifier(shell, &workspace);
        let mut rules = Vec::new();
        if sandbox.contains() {
            let config = Config::load(paths)?;
            classifier.context.has_own_network = network.unwrap_or(config.network) != NetworkMode::Open;
            classifier.usual_mounts =
                Some(config.containment.usual_mounts(classifier.context.home.as_deref()));
            rules = RuleFile::load(paths)?.rules;
            rules.retain(|rule| {
                rule.scope == Scope::Global || rule.scope == Scope::Project(workspace.clone())
            });
        }
        Ok(Self {
            classifier,
            rules,
            paths: paths.clone(),
            workspace,
            shell: shell.clone(),
            coverage: OnceCell::new(),
        })
    }

    pub fn worst(&self, command: &str) -> Concern {
        let mut assessment = self.classifier.command(command, None);
        let list = || {
            TrackedWorkspace::setup(&self.paths, &self.workspace, &self.shell)
                .and_then(checkpoint::coverage)
                .ok()
        };
        if self.workspace.is_dir() {
            weigh(&mut assessment, &self.workspace, || self.coverage.get_or_init(list).as_ref());
        }
        assessment.under(&Vec::from_iter(&self.rules), false).worst()
    }
}
