//! `find`, whose arguments are a language of their own, and which runs commands on what it finds.

use std::path::{Path, PathBuf};

use super::{Call, UNKNOWN_ARGUMENT};
use crate::{
    config::{knowledge::Role, without_dots},
    model::Class,
    policy::{
        shell::Walk,
        value::{NAME, Value},
    },
};

/// The most combinations of roots and names that are followed.
const MOST_FOUND: usize = 256;
const ACTIONS: [&str; 8] = ["-delete", "-exec", "-execdir", "-ok", "-okdir", "-print", "-print0", "-fprint"];

impl Walk<'_> {
    pub(super) fn find(&mut self, call: &Call) -> Value {
        let word = |position: usize| call.line.get(position).map_or("", |word| word);
        let mut positions = call
            .positions()
            .skip_while(|&position| {
                matches!(word(position), "-H" | "-L" | "-P" | "-E" | "--") || word(position).starts_with("-O")
            })
            .peekable();
        let mut roots = Vec::new();
        while let Some(position) = positions.next_if(|&position| !word(position).starts_with(['-', '(', '!']))
        {
            self.apply(Role::Look, call, position, &call.line[position]);
            roots.push(word(position));
        }
        if roots.is_empty() {
            self.check_folder(Class::Read, call.span(&[]));
            roots.push(".");
        }
        let found = found(&roots, &call.line[positions.peek().copied().unwrap_or(call.line.len())..]);
        if self.may_read_a_list()
            && !call.arguments().windows(2).any(|pair| (&*pair[0], &*pair[1]) == ("-type", "d"))
        {
            found.iter().for_each(|path| self.list_secrets(path));
        }
        let mut output: Value = found.iter().map(|path| format!("{}\n", &**path)).collect::<String>().into();

        while let Some(position) = positions.next() {
            match word(position) {
                "-delete" => {
                    self.note(call.finding(Class::Write, "deletes what it finds", &[position]));
                    found.iter().for_each(|path| self.apply(Role::Delete, call, position, path));
                }
                action @ ("-exec" | "-execdir" | "-ok" | "-okdir") => {
                    let ends =
                        |&next: &usize| word(next) == ";" || word(next) == "+" && word(next - 1) == "{}";
                    let command: Vec<_> = positions.by_ref().take_while(|next| !ends(next)).collect();
                    output = self.in_subshell(|walk| {
                        walk.run_on_each(call, &command, &found, action.ends_with("dir").then_some(&roots))
                    });
                }
                "-fprint" | "-fprint0" | "-fprintf" | "-fls" => {
                    if let Some(file) = positions.next() {
                        self.apply(Role::Write, call, file, &call.line[file]);
                    }
                }
                "-printf" | "-ls" => output = Value::any(),
                "-files0-from" | "-D" => drop(self.note_opaque(
                    "searches folders that are not known until it runs",
                    call.span(&[position]),
                )),
                "-name" | "-iname" | "-path" | "-ipath" | "-regex" | "-newer" => drop(positions.next()),
                _ if call.line[position].is_unknown() => {
                    self.note_opaque(UNKNOWN_ARGUMENT, call.span(&[position]));
                }
                _ => {}
            }
        }
        output
    }

    /// Keeps the workspace's secret files that a path of `found` may stand for.
    fn list_secrets(&mut self, found: &Value) {
        let Some((root, names)) = found.split_once(NAME) else { return };
        let glob =
            names.rsplit_once('/').map_or_else(|| "*".to_owned(), |(_, name)| Value::from(name).as_glob());
        let classifier = self.classifier;
        let roots = self.absolute_paths(root).into_iter().map(|root| without_dots(&root));
        let own = roots.filter(|root| root.starts_with(&classifier.context.workspace));
        let files = Vec::from_iter(own.flat_map(|root| classifier.secrets_below(&root)).flatten());
        let is_named = |file: &PathBuf| {
            file.file_name().is_some_and(|name| fast_glob::glob_match(&glob, name.as_encoded_bytes()))
        };
        self.listed_secrets.extend(files.into_iter().filter(is_named));
    }

    /// With `folders`, the command runs in those.
    fn run_on_each(
        &mut self,
        call: &Call,
        command: &[usize],
        found: &[Value],
        folders: Option<&Vec<&str>>,
    ) -> Value {
        let found: Vec<_> = found.iter().flat_map(|path| self.absolute_paths(path)).collect();
        if let Some(folders) = folders {
            self.state.cwds = folders.iter().flat_map(|folder| self.absolute_paths(folder)).collect();
        }
        let mut output = Value::default();
        for path in found.iter().filter(|_| !command.is_empty()) {
            let path = path.to_string_lossy();
            let words = command
                .iter()
                .map(|&position| {
                    (self.filled(&call.line[position], "{}", &path), call.spans[position].clone())
                })
                .collect();
            output.push(&self.nested(|walk| {
                walk.in_subshell(|walk| walk.run(Call::spawned(words, call.input.clone())).0)
            }));
            if !self.spend(0) {
                break;
            }
        }
        output
    }
}

/// What `find` may come up with: under each root, each name that it is after, or else any.
fn found(roots: &[&str], expression: &[Value]) -> Vec<Value> {
    let mut names = Vec::new();
    let mut is_narrowed =
        !expression.windows(2).any(|pair| matches!((&*pair[0], &*pair[1]), ("!" | "-not", "(")));
    for branch in expression.split(|word| matches!(&**word, "-o" | "-or" | ",")) {
        let wanted = names_in(branch);
        // Tests after an action do not narrow it.
        let action = branch.iter().position(|word| ACTIONS.contains(&&**word)).unwrap_or(branch.len());
        is_narrowed &= wanted.first().is_some_and(|(first, _)| *first < action);
        names.extend(wanted.into_iter().map(|(_, name)| name));
    }
    if !is_narrowed {
        names.push(NAME.to_string());
    }
    // A root that is a file is found itself.
    let is_file = |root: &&&str| {
        Path::new(root).file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'.'))
    };
    let below = roots
        .iter()
        .flat_map(|root| names.iter().map(move |name| Path::new(root).join(name).to_string_lossy().into()));
    match roots.len() * (names.len() + 1) <= MOST_FOUND {
        true => below.chain(roots.iter().filter(is_file).map(|root| Value::from(*root))).collect(),
        false => vec![Value::any()],
    }
}

/// The names that a branch of the expression selects, each with its index in the branch.
fn names_in(branch: &[Value]) -> Vec<(usize, String)> {
    let word = |index: Option<usize>| index.and_then(|index| branch.get(index)).map_or("", |word| word);
    let selects = |&index: &usize| {
        matches!(word(Some(index)), "-name" | "-iname" | "-path" | "-ipath")
            && !matches!(word(index.checked_sub(1)), "!" | "-not")
            && word(Some(index + 2)) != "-prune"
    };
    let name = |index: usize| {
        let name = word(Some(index + 1)).trim_start_matches("./").replace("..", "");
        (index, format!("{NAME}/{}", &*Value::unquoted(&name)))
    };
    (0..branch.len()).filter(selects).map(name).collect()
}
