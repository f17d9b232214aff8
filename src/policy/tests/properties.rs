//! What must hold for every command. `PROPTEST_CASES` makes the runs longer.

use std::process::{Command, Stdio};

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::*;

/// Every example of the registry.
fn example() -> impl Strategy<Value = String> {
    let knowledge = classifier(SandboxLevel::Off).knowledge;
    let rules = knowledge.programs.values().flat_map(|entry| std::iter::once(&**entry).chain(&entry.when));
    let mut examples: Vec<_> = rules.flat_map(|rule| rule.examples.clone()).collect();
    examples.sort();
    examples.dedup();
    select(examples)
}

/// `%` stands for the command as it is, and `@` for the command as one quoted word.
const WRAPPINGS: &[&str] = &[
    "( % )",
    "{ %\n}",
    "echo \"$(%\n)\"",
    "x=$(%\n)",
    "cat <(%\n)",
    "if true; then %\nfi",
    "while %\ndo :; done",
    "for i in 1 2; do %\ndone",
    "case a in (a) %\n;; esac",
    "f() { %\n}; f",
    "! %",
    "time %",
    "%\nwait",
    "cat <<END\n$(%\n)\nEND",
    "bash -lc @",
    "env A=b timeout 5 sh -c @",
    "nohup nice bash -c @",
    "eval @",
    "printf %s @ | sh",
    "sh <<< @",
    "find . -exec sh -c @ \\;",
    "echo a | xargs sh -c @",
    "trap @ EXIT",
    "printf %s @ > s.sh; sh s.sh",
    "sudo sh -c @",
];

fn wrap(command: &str, wrapping: &str) -> String {
    match wrapping.split_once('@') {
        Some((before, after)) => format!("{before}{}{after}", shlex::try_quote(command).unwrap()),
        None => wrapping.replacen('%', command, 1),
    }
}

/// Bits of syntax around a program that marks its having run.
const FRAGMENTS: &[&str] = &[
    "boom",
    "boom",
    " boom ",
    "$(boom)",
    "`boom`",
    "echo ",
    "echo ",
    "cat ",
    ": ",
    "a",
    "a=",
    "x",
    " ",
    " ",
    " ",
    "\n",
    "\n",
    ";",
    "&&",
    "||",
    "|",
    "'",
    "'",
    "\"",
    "\"",
    "\\",
    "\\\n",
    "$",
    "$(",
    "(",
    ")",
    ")",
    "`",
    "${",
    "${a:-",
    "${a#",
    "}",
    "{",
    "{ ",
    "; }",
    "$((",
    "))",
    "((",
    "[[ ",
    " ]]",
    "[",
    "]",
    "#",
    " #",
    "<<E\n",
    "<<'E'\n",
    "<<-E\n",
    "\nE\n",
    "\nE",
    "\tE\n",
    "<<<",
    "<(",
    "$'",
    "$\"",
    "$a",
    ",",
    "=",
    "!",
    "\r",
    "\t",
    "case a in ",
    ";; esac",
    "eval ",
    "sh -c ",
    "$[",
    "*",
    "é",
    "<<",
    "E",
    "1",
    "..",
    "~",
];

fn soup(most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(FRAGMENTS), 0..most).prop_map(|parts| parts.concat())
}

fn config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        max_global_rejects: u32::MAX,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn joining_commands_never_lowers_the_class(
        commands in prop::collection::vec(example(), 2..5),
        joint in select(&["; ", " && ", " || ", " | ", " & ", "\n"][..]),
    ) {
        let highest = commands.iter().map(|command| worst(command).class).max().unwrap();
        prop_assert!(worst(&commands.join(joint)).class >= highest);
    }

    #[test]
    fn wrapping_a_command_never_lowers_the_class(command in example(), wrappings in prop::collection::vec(select(WRAPPINGS), 1..4)) {
        let wrapped = wrappings.iter().fold(command.clone(), |inner, wrapping| wrap(&inner, wrapping));
        prop_assert!(worst(&wrapped).class >= worst(&command).class, "{wrapped}");
    }

    #[test]
    fn no_input_panics_and_every_span_lies_in_the_command(commands in prop::collection::vec(prop_oneof![soup(60), "(?s).{0,60}", (example(), soup(8)).prop_map(|(a, b)| a + &b)], 20)) {
        let classifier = classifier(SandboxLevel::Workspace);
        for command in commands {
            for span in classifier.command(&command, None).findings.into_iter().filter_map(|finding| finding.concern.span) {
                prop_assert!(command.get(span).is_some(), "{command:?}");
            }
        }
    }

    /// Only what is classed as a read is given to bash, in an empty folder, with nothing on the PATH but the marker.
    #[test]
    fn what_is_classed_a_read_runs_no_unknown_program_in_bash(command in soup(12).prop_map(|rest| format!("echo {rest}"))) {
        prop_assume!(command.contains("boom") && worst(&command).class == Class::Read);
        let folder = tempfile::tempdir().unwrap();
        let bash = which::which("bash").unwrap();
        std::os::unix::fs::symlink(&bash, folder.path().join("sh")).unwrap();
        let output = Command::new(bash)
            .args(["-c", &command])
            .env_clear()
            .envs([("PATH", folder.path()), ("BASH_FUNC_boom%%", "() { echo MARKER >&2; }".as_ref())])
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .output()
            .unwrap();
        prop_assert!(!String::from_utf8_lossy(&output.stderr).contains("MARKER"), "{command:?}");
    }
}
