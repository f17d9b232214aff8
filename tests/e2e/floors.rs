//! The source keeps to the floors that `src/main.rs`, `src/daemon/mod.rs` and `src/cockpit/mod.rs` give.

use std::{collections::HashMap, path::Path};

/// The whole paths that a `use` tree, or a plain path, at the start of `text` stands for. It is moved past them.
fn paths(text: &mut &str) -> Vec<String> {
    let end = text.find(|sign: char| !sign.is_alphanumeric() && !"_:*".contains(sign)).unwrap_or(text.len());
    let (start, rest) = text.split_at(end);
    *text = rest;
    let Some(inside) = rest.strip_prefix('{').filter(|_| start.ends_with("::")) else {
        return vec![start.to_owned()];
    };
    let mut all = Vec::new();
    *text = inside.trim_start();
    while !text.starts_with('}') {
        all.extend(paths(text).into_iter().map(|end| format!("{start}{end}")));
        *text = text[text.find([',', '}']).unwrap()..].trim_start_matches(',').trim_start();
    }
    *text = &text[1..];
    all
}

/// What the file of `module` names outside itself, from the crate's root.
fn imported(source: &str, module: &[&str]) -> Vec<String> {
    let starts = ["crate::", "super::"].into_iter().flat_map(|start| source.match_indices(start));
    let all =
        starts.filter(|(at, _)| !source[..*at].ends_with(':')).flat_map(|(at, _)| paths(&mut &source[at..]));
    let resolve = |path: String| match path.strip_prefix("crate::") {
        Some(whole) => whole.to_owned(),
        None => {
            let above = &module[..module.len().saturating_sub(path.matches("super::").count())];
            [above, &[path.trim_start_matches("super::")]].concat().join("::")
        }
    };
    // `super::*` is a test module's way to its own file.
    all.filter(|path| path != "super::*").map(resolve).collect()
}

/// `table` is the file, in the folder of the module `top`, whose comment lists the floors of the modules there.
fn upward_imports(top: &[&str], table: &str) -> Vec<String> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let folder = source.join(top.join("/"));
    let comment = std::fs::read_to_string(folder.join(table)).unwrap();
    let rows = comment.lines().filter_map(|line| {
        let (floor, modules) = line.strip_prefix("//! | ")?.split_once(" | ")?;
        let floor: u8 = floor.parse().ok()?;
        Some(modules.split('`').skip(1).step_by(2).map(move |module| (module, floor)))
    });
    let floors: HashMap<_, _> = rows.flatten().collect();
    let mut upward = Vec::new();
    for file in ignore::Walk::new(&folder).flatten().map(ignore::DirEntry::into_path) {
        let Some(name) = file.strip_prefix(&source).unwrap().to_str().unwrap().strip_suffix(".rs") else {
            continue;
        };
        let module = Vec::from_iter(name.trim_end_matches("/mod").split('/'));
        let Some(own) = module.get(top.len()).filter(|own| !["main", "build"].contains(own)) else {
            continue;
        };
        for path in imported(&std::fs::read_to_string(&file).unwrap(), &module) {
            let parts = Vec::from_iter(path.split("::"));
            let other = parts.strip_prefix(top).and_then(|below| below.first()).filter(|other| *other != own);
            if other.and_then(|other| floors.get(other)).is_some_and(|floor| *floor >= floors[own]) {
                upward.push(format!("{name} imports {path}"));
            }
        }
    }
    upward
}

#[test]
fn imports_go_only_down() {
    let source = "use crate::{a::{x, y as z}, b,\n}; super::super::c::z(d, e); use super::{f};";
    assert_eq!(imported(source, &["m", "n", "o"]), ["a::x", "a::y", "b", "m::c::z", "m::n::f"]);
    assert_eq!(upward_imports(&[], "main.rs"), [""; 0]);
    assert_eq!(upward_imports(&["daemon"], "mod.rs"), [""; 0]);
    assert_eq!(upward_imports(&["cockpit"], "mod.rs"), [""; 0]);
}
