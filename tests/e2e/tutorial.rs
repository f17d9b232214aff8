//! The commands of `docs/tutorial.md` print what it shows.

use crate::support::Home;

struct Step {
    command: String,
    shown: Vec<&'static str>,
}

fn steps() -> Vec<Step> {
    let blocks = include_str!("../../docs/tutorial.md").split("```console\n").skip(1);
    let mut steps = Vec::<Step>::new();
    for line in blocks.flat_map(|block| block.lines().take_while(|line| *line != "```")) {
        if let Some(command) = line.strip_prefix("$ ") {
            steps.push(Step { command: command.to_owned(), shown: Vec::new() });
        } else if let Some(more) = line.strip_prefix("> ") {
            steps.last_mut().unwrap().command += &format!("\n{more}");
        } else {
            steps.last_mut().unwrap().shown.push(line);
        }
    }
    steps
}

#[test]
#[ignore = "needs bwrap: tests/run"]
fn it_leads_from_an_empty_folder_to_landed_work() {
    let home = Home::sandboxed();
    let mut folder = home.path("home");
    for Step { command, shown } in steps() {
        // A reader types more slowly than the agent asks.
        if command == "pilothouse approval list" {
            home.approval();
        }
        let script = format!("exec 2>&1; {command}\ncode=$?; pwd > ~/folder; exit $code");
        let output = home.command("/bin/sh").args(["-c", &script]).current_dir(&folder).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.success(), command != "pilothouse land sale", "{command}\n{printed}");
        assert!(shown.iter().all(|line| printed.contains(line)), "{command}\n{printed}");
        folder = home.read("home/folder").unwrap().trim_end().into();
    }
    assert_eq!(home.shell("git -C ~/shop status --porcelain; sh ~/shop/price.sh 20"), "4500\n");
}
