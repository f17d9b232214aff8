//! The classifier and the verdicts, on a workspace that does not exist unless a test makes one.

mod disk;
mod hosts;
mod properties;
mod registry;
mod rules;
mod shell;

use super::*;
use crate::model::{Class, Concern};

const WORKSPACE: &str = "/srv/shop";

fn classifier_in(workspace: &Path, home: &Path, sandbox: SandboxLevel) -> Classifier {
    Classifier::new(&Paths::under(&home.join(".pilothouse")), workspace, workspace, Some(home), sandbox)
        .unwrap()
}

fn classifier(sandbox: SandboxLevel) -> Classifier {
    classifier_in(WORKSPACE.as_ref(), "/home/me".as_ref(), sandbox)
}

fn worst(command: &str) -> Concern {
    classifier(SandboxLevel::Off).command(command, None).worst()
}

/// Names every command that is not of `class`, not only the first.
#[track_caller]
fn assert_all(classifier: &Classifier, class: Class, commands: &[&str]) {
    let judged = commands.iter().map(|command| (command, classifier.command(command, None).worst()));
    let wrong: Vec<_> = judged
        .filter(|(_, worst)| worst.class != class)
        .map(|(command, worst)| format!("{command:?} is {}: {}", worst.class, worst.reason))
        .collect();
    assert!(wrong.is_empty(), "these should be {class}:\n{}", wrong.join("\n"));
}
