//! Sorts a program's arguments into subcommands, options and operands, as its entry describes them.

use super::{Call, UNKNOWN_ARGUMENT, UNKNOWN_OPTION};
use crate::{
    config::knowledge::{Entry, Knowledge, Options, Role, Words},
    model::Class,
    policy::value::{ANY, Value},
};

/// An argument's role, the position of its word, and its value.
pub type Argument = (Role, usize, Value);

/// The values of the arguments that have this role.
pub fn with_role(arguments: &[Argument], role: Role) -> impl Iterator<Item = &Value> {
    arguments.iter().filter(move |(own, ..)| *own == role).map(|(.., value)| value)
}

pub struct Parsed<'k> {
    /// The entry of the innermost subcommand.
    pub entry: &'k Entry,
    pub subcommands: Vec<usize>,
    /// The subcommand for which a short name stood.
    pub meant: Option<String>,
    /// The values that options were given, each with its role.
    pub values: Vec<Argument>,
    flags: Vec<(String, usize)>,
    operands: Vec<(usize, Value)>,
    /// The entries above, whose options count too.
    parents: Vec<&'k Entry>,
    /// An option that is not described, and so may have taken the next word as its value.
    unknown_option: Option<usize>,
    misread: Option<usize>,
    has_subcommands: bool,
    /// Operands from here on cannot be options.
    options_end: usize,
}

impl<'k> Parsed<'k> {
    pub fn of(call: &Call, name: &str, entry: &'k Entry, knowledge: &'k Knowledge) -> Self {
        let mut parsed = Self {
            entry,
            subcommands: Vec::new(),
            meant: None,
            values: Vec::new(),
            flags: Vec::new(),
            operands: Vec::new(),
            parents: Vec::new(),
            unknown_option: None,
            misread: None,
            has_subcommands: knowledge.parents.contains(name),
            options_end: usize::MAX,
        };
        let (mut key, mut positions) = (name.to_owned(), call.positions());
        while let Some(position) = positions.next() {
            let word = &call.line[position];
            let is_first = parsed.operands.is_empty();
            let meant = parsed.entry.aliases.get(&**word);
            let inner = (is_first && parsed.has_subcommands)
                .then(|| format!("{key} {}", meant.map_or(&**word, String::as_str)));
            if position < parsed.options_end && &**word == "--" {
                parsed.flags.push(("--".to_owned(), position));
                parsed.options_end = position;
            } else if position < parsed.options_end && word.starts_with('-') && word.len() > 1 {
                if parsed.option(call, position, &mut positions).is_some_and(Role::takes_rest) {
                    break;
                }
            } else if let Some((inner, entry)) =
                inner.and_then(|inner| knowledge.programs.get_key_value(&inner))
            {
                // The `-C` of `git -C web branch` is not that of `git branch -C`.
                let own =
                    Vec::from_iter(parsed.entry.before.values().filter_map(|names| parsed.has_any(&names.0)));
                let is_before =
                    |name: &String| parsed.entry.before.values().any(|names| names.0.contains(name));
                parsed.flags.retain(|(name, position)| !is_before(name) && !own.contains(position));
                parsed.parents.push(std::mem::replace(&mut parsed.entry, entry));
                parsed.subcommands.push(position);
                parsed.meant = meant.cloned().or(parsed.meant.take());
                parsed.misread = parsed.misread.or(parsed.unknown_option.take());
                parsed.has_subcommands = knowledge.parents.contains(inner);
                key.clone_from(inner);
            } else if !(is_first && parsed.entry.skips.as_ref().is_some_and(|skips| skips.matches(word))) {
                let index =
                    parsed.operands.len() + usize::from(parsed.has_any(&parsed.entry.instead.0).is_some());
                if parsed.entry.operands.0.get(index).is_some_and(|role| role.takes_rest()) {
                    parsed.options_end = parsed.options_end.min(position);
                }
                parsed.operands.push((position, word.clone()));
            }
        }
        parsed
    }

    fn tables(&self) -> impl Iterator<Item = &'k Options> {
        [&self.entry.before, &self.entry.options]
            .into_iter()
            .chain(self.parents.iter().rev().map(|parent| &parent.options))
    }

    fn described(&self, is_it: impl Fn(&str) -> bool) -> Option<(Role, &'k str)> {
        let mut all = self
            .tables()
            .flatten()
            .flat_map(|(role, names)| names.0.iter().map(|name| (*role, name.as_str())));
        all.find(|(_, name)| is_it(name))
    }

    /// Takes in the option at `position`, and gives the role of its value.
    fn option(
        &mut self,
        call: &Call,
        position: usize,
        rest: &mut impl Iterator<Item = usize>,
    ) -> Option<Role> {
        let word = &call.line[position];
        let (name, assigned) =
            word.split_once('=').map_or((&**word, None), |(name, value)| (name, Some(value)));
        let single_dash = self.parents.iter().chain([&self.entry]).any(|entry| entry.single_dash);
        let mut found = self.described(|known| known == name).map(|(role, name)| (role, name, assigned));
        if found.is_none() && word.starts_with("--") {
            // Most programs take any start of a long option for the whole.
            let conditions =
                self.entry.when.iter().flat_map(|case| case.flag.0.iter().chain(&case.without.0));
            let is_whole = conditions.clone().any(|known| known == name);
            let meant = conditions.filter(|known| !is_whole && known.starts_with(name));
            self.flags.extend(meant.map(|known| (known.clone(), position)));
            let longer = self.described(|known| !is_whole && known.starts_with(name));
            found = longer
                .filter(|(role, _)| !matches!(role, Role::Text | Role::Flag))
                .map(|(role, name)| (role, name, assigned));
        } else if found.is_none() {
            for (offset, letter) in word.char_indices().skip(1).take(if single_dash { 1 } else { usize::MAX })
            {
                let flag = format!("-{letter}");
                let attached = &word[offset + letter.len_utf8()..];
                match self.described(|known| known == flag) {
                    Some((role, name)) if role != Role::Flag => {
                        found = Some((role, name, Some(attached).filter(|attached| !attached.is_empty())));
                        break;
                    }
                    _ if single_dash => {}
                    described => {
                        self.unknown_option = self
                            .unknown_option
                            .or((described.is_none() && !letter.is_ascii_digit()).then_some(position));
                        self.flags.push((flag, position));
                    }
                }
            }
        }
        self.flags.push((name.to_owned(), position));
        let Some((role, name, attached)) = found else {
            let is_long = word.starts_with("--") || single_dash;
            self.unknown_option = self.unknown_option.or((is_long && assigned.is_none()).then_some(position));
            let path = assigned.or_else(|| {
                word.find(['/', '~', ANY]).map(|start| &word[word[..start].trim_end_matches('.').len()..])
            });
            self.values.extend(path.map(|path| (Role::Any, position, path.into())));
            return None;
        };
        self.flags.push((name.to_owned(), position));
        let value = match attached {
            _ if matches!(role, Role::Flag | Role::Suffix) => None,
            _ if role == Role::Danger => Some((position, name.into())),
            _ if role == Role::Pair => rest.nth(1).and(None),
            Some(attached) => Some((position, attached.into())),
            None => rest.next().map(|next| (next, call.line[next].clone())),
        };
        self.values.extend(value.map(|(position, value)| (role, position, value)));
        Some(role)
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|(given, _)| names.contains(&given.as_str()))
    }

    pub fn value_of(&self, names: &[&str]) -> Option<Value> {
        let (_, flag) = self.flags.iter().rfind(|(given, _)| names.contains(&given.as_str()))?;
        self.values.iter().find(|(_, position, _)| position >= flag).map(|(_, _, value)| value.clone())
    }

    /// Each value that one of these options was given, with that option.
    pub fn values_of(&self, names: &[&str]) -> impl Iterator<Item = (&str, &Value)> {
        self.values.iter().filter_map(|(_, position, value)| {
            let (_, at) = self.flags.iter().rfind(|(_, flag)| flag <= position)?;
            let (name, _) =
                self.flags.iter().find(|(name, flag)| flag == at && names.contains(&name.as_str()))?;
            Some((name.as_str(), value))
        })
    }

    /// A cluster of short options is listed both whole and letter by letter.
    pub fn has_only(&self, names: &Words) -> bool {
        let is_cluster = |given: &str| given.len() > 2 && !given.starts_with("--");
        self.flags.iter().all(|(given, _)| names.0.contains(given) || is_cluster(given))
    }

    fn has_any(&self, names: &[String]) -> Option<usize> {
        self.flags.iter().find(|(given, _)| names.contains(given)).map(|(_, position)| *position)
    }

    /// The words by which the call meets the conditions of a `when`, if it does.
    pub fn meets(&self, case: &Entry) -> Option<Vec<usize>> {
        let mut words: Vec<_> =
            self.flags.iter().filter(|(given, _)| case.flag.0.contains(given)).map(|flag| flag.1).collect();
        if words.is_empty() != case.flag.0.is_empty() {
            return None;
        }
        if let Some(wanted) = &case.operand {
            let matching = self.operands.iter().filter(|(_, word)| wanted.matches(&word.spelled()));
            let count = words.len();
            words.extend(matching.map(|(position, _)| *position));
            (words.len() > count).then_some(())?;
        }
        if let Some(wanted) = &case.value {
            let names = Vec::from_iter(wanted.of.0.iter().map(String::as_str));
            let mut values = self.values_of(&names).peekable();
            (values.peek().is_some() && values.all(|(_, value)| wanted.matches.matches(value)))
                .then_some(())?;
        }
        let all_match = case
            .every
            .as_ref()
            .is_none_or(|every| self.operands.iter().all(|(_, word)| every.matches(&word.spelled())));
        let is_counted = (case.least..=case.most.unwrap_or(usize::MAX)).contains(&self.operands.len());
        (all_match
            && is_counted
            && case.only.as_ref().is_none_or(|only| self.has_only(only))
            && self.has_any(&case.without.0).is_none())
        .then_some(words)
    }

    /// For an entry that is risky only because no harmless subcommand or case matched, the positions of
    /// the words that kept one from matching.
    pub fn deciding_words(&self, sandboxed: bool) -> Vec<usize> {
        let harmless = || {
            self.entry
                .when
                .iter()
                .filter(|case| case.judgement(sandboxed).is_some() && !case.is_risky(sandboxed))
        };
        let has_choice =
            self.entry.is_risky(sandboxed) && (self.has_subcommands || harmless().next().is_some());
        let first = self.operands.first().filter(|_| has_choice).map(|(position, _)| *position);
        first
            .into_iter()
            .chain(harmless().filter(|_| has_choice).filter_map(|case| self.has_any(&case.without.0)))
            .collect()
    }

    /// Each operand with its role in `entry`, up to the first that takes all the rest.
    pub fn roles(&self, entry: &Entry, class: Class) -> Vec<Argument> {
        let skipped = usize::from(self.has_any(&self.entry.instead.0).is_some());
        let fallback = entry.operands.0.last().copied().unwrap_or(if class == Class::Read {
            Role::Read
        } else {
            Role::Any
        });
        let mut roles = Vec::new();
        for (index, (position, word)) in self.operands.iter().enumerate() {
            let last = entry.last.filter(|_| index + 1 == self.operands.len() && index > 0);
            let role = last.or(entry.operands.0.get(index + skipped).copied()).unwrap_or(fallback);
            // With its code given by an option, what is left over is only the code's arguments.
            let role =
                if role.takes_rest() && index + skipped >= entry.operands.0.len() { Role::Any } else { role };
            roles.push((role, *position, word.clone()));
            if role.takes_rest() {
                break;
            }
        }
        roles
    }

    /// The position of a word that makes the parse uncertain, and why.
    pub fn uncertain_word(&self, operands: &[Argument], sandboxed: bool) -> Option<(usize, &'static str)> {
        let wraps =
            operands.iter().any(|(role, ..)| matches!(role, Role::Command | Role::Package | Role::Task));
        if let Some(position) = self.misread.or(self.unknown_option.filter(|_| wraps)) {
            return Some((position, UNKNOWN_OPTION));
        }
        let base = self.entry.judgement(sandboxed).map(|(class, _)| class);
        let can_worsen = self.has_subcommands
            || self.entry.when.iter().any(|case| case.judgement(sandboxed).map(|(class, _)| class) > base)
            || self.tables().flatten().any(|(role, _)| {
                !matches!(role, Role::Flag | Role::Text | Role::Pair | Role::Suffix | Role::Look | Role::Read)
            });
        let operand = self
            .operands
            .iter()
            .find(|(position, word)| word.starts_with(ANY) && *position <= self.options_end);
        let option = self.flags.iter().find(|(name, _)| name.contains(ANY));
        let unknown = operand.map(|operand| operand.0).or(option.map(|option| option.1));
        unknown.filter(|_| can_worsen).map(|position| (position, UNKNOWN_ARGUMENT))
    }

    /// Whether it only prints its version or its help.
    pub fn only_describes(&self, call: &Call, program: &Entry) -> bool {
        match &call.arguments()[self.subcommands.len()..] {
            [only] if &**only == "--help" => true,
            [only] if &**only == "--version" => self.subcommands.is_empty() || !self.entry.is_risky(false),
            _ => matches!(call.arguments(), [only] if program.version.0.iter().any(|word| *word == **only)),
        }
    }
}
