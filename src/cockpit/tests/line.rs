//! The `:` line: its examples, its mistakes and its results.

use super::*;

fn run(line: &str) -> Cockpit {
    let mut ui = Cockpit::busy((80, 24));
    ui.press(":");
    ui.paste(line);
    ui.press("enter");
    ui
}

#[test]
fn a_key_that_opens_the_line_shows_examples_that_work() {
    for (keys, start) in [("%", ":budget set"), ("U +", ":policy add"), ("3 j j A", ":task after t4")] {
        let mut ui = Cockpit::busy((80, 24));
        ui.press(keys);
        let screen = ui.screen();
        let [line, example] = [0, 1].map(|back| screen.lines().nth_back(back).unwrap());
        assert_eq!((line.trim(), &example[..9]), (start, " Such as "));
        for command in example.split('`').filter(|part| part.starts_with(&start[1..])) {
            assert_eq!(run(command).requests.len(), 1, "{command}");
        }
    }
}
