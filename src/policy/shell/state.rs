//! What is known of a shell at one point of a command. Where branches meet, only what they agree
//! on stays known.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    rc::Rc,
};

use brush_parser::ast::FunctionBody;

use super::Source;
use crate::{
    config::without_dots,
    policy::value::{ANY, Value},
};

/// With more possible working folders than this, the folder counts as unknown.
const MOST_FOLDERS: usize = 4;

#[derive(Clone, PartialEq)]
struct Variable {
    value: Rc<Value>,
    exported: bool,
}

#[derive(Clone)]
pub struct Function {
    pub body: Rc<FunctionBody>,
    pub(super) source: Source,
    /// It was defined on only some of the branches that lead here.
    pub is_doubtful: bool,
}

#[derive(Clone, Default)]
pub struct State {
    /// Every folder in which the shell may be.
    pub cwds: Vec<PathBuf>,
    /// For `popd`, and for `cd -`.
    pub pushed: Vec<Vec<PathBuf>>,
    pub previous: Vec<PathBuf>,
    /// `$1` and those after it, if they are known.
    pub arguments: Option<Rc<[Value]>>,
    /// The shell has exited, so that what follows is judged but leaves no trace.
    pub has_ended: bool,
    variables: Rc<HashMap<String, Variable>>,
    functions: Rc<HashMap<String, Function>>,
    made: Rc<Vec<PathBuf>>,
}

pub fn unknown_folder() -> Vec<PathBuf> {
    vec![format!("/{ANY}").into()]
}

impl State {
    pub fn new(cwd: &Path) -> Self {
        Self { cwds: vec![without_dots(cwd)], previous: unknown_folder(), ..Self::default() }
    }

    /// The state of a shell that this one starts.
    pub fn child(&self, arguments: &[Value]) -> Self {
        let exported = self.variables.iter().filter(|(_, variable)| variable.exported);
        Self {
            cwds: self.cwds.clone(),
            previous: unknown_folder(),
            arguments: Some(arguments.into()),
            variables: Rc::new(exported.map(|(name, variable)| (name.clone(), variable.clone())).collect()),
            made: self.made.clone(),
            ..Self::default()
        }
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.variables.get(name).map(|variable| &*variable.value)
    }

    pub fn count_variables(&self) -> usize {
        self.variables.len()
    }

    pub fn is_exported(&self, name: &str) -> bool {
        self.variables.get(name).is_some_and(|variable| variable.exported)
    }

    pub fn set(&mut self, name: &str, value: Value, export: bool) {
        let variable = Variable { value: Rc::new(value), exported: export || self.is_exported(name) };
        Rc::make_mut(&mut self.variables).insert(name.to_owned(), variable);
    }

    /// Puts a variable back as it was in `before`.
    pub fn restore(&mut self, name: &str, before: &Self) {
        let variables = Rc::make_mut(&mut self.variables);
        match before.variables.get(name) {
            Some(variable) => drop(variables.insert(name.to_owned(), variable.clone())),
            None => drop(variables.remove(name)),
        }
    }

    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.get(name)
    }

    pub fn define(&mut self, name: &str, function: Function) {
        Rc::make_mut(&mut self.functions).insert(name.to_owned(), function);
    }

    pub fn doubt_function(&mut self, name: &str) {
        if let Some(function) = Rc::make_mut(&mut self.functions).get_mut(name) {
            function.is_doubtful = true;
        }
    }

    pub fn made(&mut self, path: &Path) {
        Rc::make_mut(&mut self.made).push(without_dots(path));
    }

    pub fn made_paths(&self) -> &[PathBuf] {
        &self.made
    }

    pub fn has_made(&self, folder: &Path) -> bool {
        self.made.iter().any(|path| path.starts_with(folder))
    }

    /// Whether it knows the same about folders and variables.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (&self.cwds, &self.variables, &self.arguments) == (&other.cwds, &other.variables, &other.arguments)
    }

    /// Keeps only what holds in both states, since the shell may be in either.
    pub fn merge(&mut self, other: Self) {
        if other.has_ended {
            return;
        }
        if self.has_ended {
            return *self = other;
        }
        for cwd in other.cwds {
            if !self.cwds.contains(&cwd) {
                self.cwds.push(cwd);
            }
        }
        self.cwds.sort();
        if self.cwds.len() > MOST_FOLDERS || self.cwds.iter().any(|cwd| cwd.to_string_lossy().contains(ANY)) {
            self.cwds = unknown_folder();
        }
        if (&self.pushed, &self.previous) != (&other.pushed, &other.previous) {
            (self.pushed, self.previous) = (Vec::new(), unknown_folder());
        }
        self.arguments.take_if(|own| Some(&*own) != other.arguments.as_ref());
        if !Rc::ptr_eq(&self.variables, &other.variables) {
            let own = self.variables.clone();
            for name in own.keys().chain(other.variables.keys()) {
                let (one, other) = (own.get(name), other.variables.get(name));
                if one != other {
                    let is_name = |variable: Option<&Variable>| {
                        variable.is_some_and(|variable| variable.value.is_number())
                    };
                    self.set(
                        name,
                        if is_name(one) && is_name(other) { Value::name() } else { Value::any() },
                        false,
                    );
                }
            }
        }
        if !Rc::ptr_eq(&self.functions, &other.functions) {
            let functions = Rc::make_mut(&mut self.functions);
            functions.extend(other.functions.iter().map(|(name, function)| (name.clone(), function.clone())));
            functions.values_mut().for_each(|function| function.is_doubtful = true);
        }
    }
}
