//! The source keeps to the floors that `src/main.rs` gives.

use std::{collections::HashMap, path::Path};

/// The modules that the paths behind each `crate::` begin with.
fn imported(source: &str) -> Vec<String> {
    let word = |text: &str| {
        text.trim_start().chars().take_while(|sign| sign.is_alphanumeric() || *sign == '_').collect()
    };
    let mut modules = Vec::new();
    for path in source.split("crate::").skip(1) {
        if !path.starts_with('{') {
            modules.push(word(path));
            continue;
        }
        let mut depth = 0;
        for (at, sign) in path.char_indices() {
            depth += i32::from(sign == '{') - i32::from(sign == '}');
            match depth {
                0 => break,
                1 if "{,".contains(sign) => modules.push(word(&path[at + 1..])),
                _ => {}
            }
        }
    }
    modules.retain(|module: &String| !module.is_empty());
    modules
}

#[test]
fn imports_go_only_down() {
    assert_eq!(imported("use crate::{a::{x, y}, b,\n}; crate::c::z(d, e)"), ["a", "b", "c"]);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let main = std::fs::read_to_string(source.join("main.rs")).unwrap();
    let rows = main.lines().filter_map(|line| {
        let (floor, modules) = line.strip_prefix("//! | ")?.split_once(" | ")?;
        let floor: u8 = floor.parse().ok()?;
        Some(modules.split('`').skip(1).step_by(2).map(move |module| (module, floor)))
    });
    let (floors, mut upward): (HashMap<_, _>, _) = (rows.flatten().collect(), Vec::new());
    for folder in std::fs::read_dir(&source).unwrap().flatten().filter(|entry| entry.path().is_dir()) {
        let own = folder.file_name().into_string().unwrap();
        let files = ignore::Walk::new(folder.path()).flatten().map(ignore::DirEntry::into_path);
        for file in files.filter(|file| file.extension().is_some_and(|ending| ending == "rs")) {
            let others =
                imported(&std::fs::read_to_string(&file).unwrap()).into_iter().filter(|other| *other != own);
            let wrong = others.filter(|other| floors[other.as_str()] >= floors[own.as_str()]);
            upward.extend(wrong.map(|other| format!("{} imports {other}", file.display())));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}
