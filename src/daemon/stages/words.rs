//! Picks the one line that the board shows of a message, a tool call or a failed check.

use std::path::Path;

use crate::model::{Action, limits, text};

const COLUMNS: usize = 200;

/// The first line that says something, without Markdown's marks.
pub fn of_message(message: &str) -> Option<String> {
    let says_something = |line: &&str| line.contains(char::is_alphanumeric) && !line.starts_with("```");
    let lines = || message.lines().map(str::trim).filter(says_something);
    let line = lines().find(|line| !line.starts_with('#')).or_else(|| lines().next())?;
    let plain = line.trim_start_matches(['#', '>', '-', ' ']).replace("**", "").replace('`', "");
    Some(text::one_line(&plain, COLUMNS))
}

pub fn of_call(action: &Action, workspace: &Path) -> String {
    match action {
        Action::Command { command, .. } => text::one_line(command, COLUMNS),
        _ => text::one_line(&action.describe(workspace), COLUMNS),
    }
}

/// The last line that speaks of a failure, or else the very last.
pub fn of_failure(output: &str) -> String {
    let end = text::settled_output(
        &output[output.ceil_char_boundary(output.len().saturating_sub(4 * limits::KIB))..],
    );
    let lines = || end.lines().rev().filter(|line| line.contains(char::is_alphanumeric));
    let line = lines().find(|line| line.to_lowercase().contains("fail")).or_else(|| lines().next());
    let words = line.unwrap_or_default().trim_matches(['=', '-', '#', ' ']).split_whitespace();
    text::one_line(&Vec::from_iter(words).join(" "), COLUMNS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_words_pass_over_a_heading_and_lose_their_marks() {
        let words = of_message("## Summary\n\n- **Rounded** per line in `sum.rs`.\n- The tests pass.");
        assert_eq!(words.unwrap(), "Rounded per line in sum.rs.");
        assert_eq!(of_message("# Done").unwrap(), "Done");
        assert_eq!(of_message("\n---\n"), None);
    }

    #[test]
    fn a_failed_check_is_told_by_its_count_of_failures() {
        let jest =
            "FAIL a.test.js\nTests:       2 failed, 212 passed\nTime:        1 s\nRan all test suites.\n";
        assert_eq!(of_failure(jest), "Tests: 2 failed, 212 passed");
        assert_eq!(of_failure("\x1b[31m==== 1 failed in 0.02s ====\x1b[0m\n"), "1 failed in 0.02s");
        assert_eq!(of_failure("one\nno such file\n\n"), "no such file");
    }
}
