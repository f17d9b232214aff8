//! Each rule of the registry must have examples, and each example must come out as its rule says.

use super::*;
use crate::config::knowledge::Entry;

/// What is wrong with the examples of one rule.
fn faults(rule: &Entry, name: &str) -> Vec<String> {
    let mut faults = Vec::new();
    if rule.examples.is_empty() && rule.judgement(false).is_some() {
        faults.push(format!("a rule of `{name}` has no example"));
    }
    for (sandbox, example) in [SandboxLevel::Off, SandboxLevel::Workspace]
        .into_iter()
        .flat_map(|level| rule.examples.iter().map(move |example| (level, example)))
    {
        let (found, expected) =
            (classifier(sandbox).command(example, None), rule.judgement(sandbox.contains()));
        let is_by_rule = found
            .findings
            .iter()
            .any(|finding| Some((finding.concern.class, finding.concern.reason.as_str())) == expected);
        if !is_by_rule || Some(found.worst().class) != expected.map(|(class, _)| class) {
            faults.push(format!("{example:?} should be {expected:?}, and is {:?}", found.worst()));
        }
    }
    faults
}

#[test]
fn every_rule_about_a_program_holds_for_its_examples() {
    let knowledge = classifier(SandboxLevel::Off).knowledge;
    let mut entries: Vec<_> = knowledge.programs.iter().collect();
    entries.sort_by_key(|(_, entry)| Arc::as_ptr(entry));
    entries.dedup_by_key(|(_, entry)| Arc::as_ptr(entry));
    let mut all = Vec::new();
    for (name, entry) in entries {
        all.extend(std::iter::once(&**entry).chain(&entry.when).flat_map(|rule| faults(rule, name)));
        let is_described = |language: &String| {
            matches!(language.as_str(), "shell" | "sed") || knowledge.languages.contains_key(language)
        };
        assert!(entry.language.as_ref().is_none_or(is_described), "{name}");
    }
    all.dedup();
    assert!(all.is_empty(), "{}", all.join("\n"));
}

#[test]
fn a_subcommand_can_be_reached() {
    let knowledge = classifier(SandboxLevel::Off).knowledge;
    let orphans: Vec<_> =
        knowledge.parents.iter().filter(|parent| !knowledge.programs.contains_key(*parent)).collect();
    assert!(orphans.is_empty(), "{orphans:?}");
}

#[test]
fn every_list_holds_its_examples_and_no_counterexample() {
    for (name, list) in &classifier(SandboxLevel::Off).knowledge.lists {
        assert!(!list.examples.is_empty() && !list.counterexamples.is_empty(), "{name:?}");
        list.examples.iter().for_each(|example| assert!(list.holds(example), "{name:?} lacks {example}"));
        list.counterexamples
            .iter()
            .for_each(|example| assert!(!list.holds(example), "{name:?} holds {example}"));
    }
}

#[test]
fn every_sign_in_code_shows_in_its_examples() {
    for sign in
        classifier(SandboxLevel::Off).knowledge.languages.values().flat_map(|language| &language.signs)
    {
        assert!(!sign.examples.is_empty(), "{}", sign.risky);
        sign.examples.iter().for_each(|example| assert_eq!(worst(example).reason, sign.risky, "{example}"));
    }
}

#[test]
fn a_users_file_adds_programs_and_replaces_built_in_ones() {
    let home = tempfile::tempdir().unwrap();
    let (paths, folder) = (Paths::under(home.path()), home.path().join("registry/commands"));
    std::fs::create_dir_all(&folder).unwrap();
    let load = |text: &str| {
        std::fs::write(folder.join("a.toml"), text).unwrap();
        Classifier::new(&paths, WORKSPACE.as_ref(), WORKSPACE.as_ref(), None, SandboxLevel::Off)
    };
    let own = load("[shoptool]\nread = \"looks\"\n[make]\nrisky = \"deploys here\"").unwrap();
    assert_all(&own, Class::Read, &["shoptool a", "ls"]);
    assert_all(&own, Class::Risky, &["make", "shoptool ~/.ssh/id_rsa"]);
    for (text, cause) in [
        ("[a]\noperands = \"text\"", "a.toml:1: a: give a reason"),
        ("[a]\nread = \"x\"\nskips = '('", "a.toml:3: a.skips"),
    ] {
        let error = load(text).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
