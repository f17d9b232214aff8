//! Picks the one line that the board shows of a message or a tool call.

use std::path::Path;

use crate::model::{Action, text};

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
}
