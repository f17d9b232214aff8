//! The classifier and the verdicts, on a workspace that does not exist unless a test makes one.

mod contained;
mod disk;
mod hosts;
mod properties;
mod registry;
mod rules;
mod secrets;
mod shell;

use super::*;
use crate::model::{Action, Class, Concern};

const WORKSPACE: &str = "/srv/shop";

fn classifier_in(workspace: &Path, home: &Path, sandbox: SandboxLevel) -> Classifier {
    Classifier::new(&Paths::under(&home.join(".pilothouse")), workspace, workspace, Some(home), sandbox)
        .unwrap()
}

fn classifier(sandbox: SandboxLevel) -> Classifier {
    classifier_in(WORKSPACE.as_ref(), "/home/me".as_ref(), sandbox)
}

/// A repository in `shop`, with the user's git. `script` goes on from its first commit.
fn repository(script: &str) -> (tempfile::TempDir, Classifier) {
    let scratch = tempfile::tempdir().unwrap();
    let (shop, home) = (scratch.path().join("shop"), scratch.path().join("home"));
    let variables = [("PATH", std::env::var("PATH").unwrap()), ("HOME", home.display().to_string())];
    let start = "mkdir shop home; cd shop; git init -qb main; git config user.name A; git config user.email a@example.com; \
        git commit -q --allow-empty -m start";
    let mut shell = std::process::Command::new("sh");
    shell
        .env_clear()
        .envs(variables.clone())
        .current_dir(&scratch)
        .args(["-ec", &format!("{start}; {script}")]);
    assert!(shell.status().unwrap().success());
    let mut classifier = classifier_in(&shop, &home, SandboxLevel::Workspace);
    classifier.git = Some(Arc::new(move |top, args| {
        let mut git = std::process::Command::new("git");
        let output = git.env_clear().envs(variables.clone()).current_dir(top).args(args).output().unwrap();
        output.status.success().then_some(output.stdout)
    }));
    (scratch, classifier)
}

fn run(command: &str) -> Action {
    Action::Command { command: command.into(), cwd: None }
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
