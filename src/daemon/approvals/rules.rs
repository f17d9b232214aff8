//! What the operator does to rules.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::suggestions;
use crate::{
    daemon::{
        CommandJudge,
        context::{Context, Handled, Job, Notification, Route, ServerContext},
        settings::{self, opening},
    },
    model::{Decision, Effect, Environment, Pattern, Rule, Scope, Sentence, text},
    profile::Profile,
    protocol::{Checked, NewRule, OwnRules, PolicyOp, Reply, Rulebook, ScopeRef, Topic, Trust, Update},
    store::Db,
    workspace::Place,
};

pub async fn admit_policy(op: PolicyOp, server: &ServerContext) -> Result<Route> {
    server.settings.load_rules().await;
    Ok(match op {
        PolicyOp::Check { command, cwd, sandbox, network, environment } => {
            let paths = server.paths.clone();
            let check = move || {
                Ok(Checked::new(
                    &command,
                    CommandJudge::new(&paths, &cwd, &environment, sandbox, network)?.worst(&command),
                ))
            };
            Route::aside(async move { spawn_blocking(check).await?.map(Reply::Checked) })
        }
        PolicyOp::List { cwd, environment } => {
            let own = own_rules(cwd, environment, server).await?;
            let decisions = server.reader.read(Db::decisions_with_rules).await?;
            Route::once(move |cx| Ok(Handled::Reply(Reply::Rules(with_suggestions(cx, own, &decisions)?))))
        }
        PolicyOp::Suggest => {
            let decisions = server.reader.read(Db::decisions_with_rules).await?;
            Route::once(move |cx| {
                Ok(Handled::Reply(Reply::Suggestions(
                    with_suggestions(cx, OwnRules::default(), &decisions)?.suggestions,
                )))
            })
        }
        PolicyOp::Import { cwd, environment, save } => match own_rules(cwd, environment, server).await? {
            own if save => {
                Route::once(|cx| add(cx, own.offered.into_iter().map(|offer| offer.rule.into()).collect()))
            }
            own => Route::once(|cx| Ok(Handled::Reply(Reply::OwnRules(rulebook(cx, own)?.own)))),
        },
        PolicyOp::Add(mut rules) => {
            let config = server.settings.load().await?;
            for rule in &mut rules {
                match &mut rule.scope {
                    ScopeRef::Project(folder) => *folder = settings::find_project(folder).await?,
                    ScopeRef::Profile(name) => drop(config.profile(&server.paths, name)?),
                    ScopeRef::Session(_) | ScopeRef::Global => {}
                }
            }
            Route::once(|cx| add(cx, rules))
        }
        PolicyOp::Remove { pattern, effect, mut scope } => {
            // A folder that is gone can still lose its rules.
            if let Some(ScopeRef::Project(folder)) = &mut scope
                && let Ok(project) = settings::find_project(folder).await
            {
                *folder = project;
            }
            Route::once(move |cx| remove(cx, &pattern, effect, scope))
        }
    })
}

async fn own_rules(cwd: PathBuf, shell: Environment, server: &ServerContext) -> Result<OwnRules> {
    let (config, shell) = (server.settings.load().await?, Arc::new(shell));
    let place = spawn_blocking(move || Place::find_or_assume(&cwd)).await?;
    let answer = opening::trust(&place, &server.reader).await?;
    let gather = move || {
        let mut own = OwnRules::default();
        for profile in config.registry.iter().map(|spec| Profile { spec: spec.clone(), shell: shell.clone() })
        {
            profile.own_rules((profile.trust(&place, answer) == Trust::Trusted).then_some(&place), &mut own);
        }
        own
    };
    Ok(spawn_blocking(gather).await?)
}

/// All saved rules, with those of the agents' own that are not saved yet.
fn rulebook(cx: &Context, mut own: OwnRules) -> Result<Rulebook> {
    let of_sessions = cx.sessions.iter().flat_map(|session| &session.rules);
    let rules = Vec::from_iter(cx.settings.rules.all()?.iter().chain(of_sessions).cloned());
    own.offered.retain(|offer| !rules.contains(&offer.rule));
    Ok(Rulebook { rules, own, suggestions: Vec::new() })
}

fn with_suggestions(cx: &Context, own: OwnRules, decisions: &[Decision]) -> Result<Rulebook> {
    let book = rulebook(cx, own)?;
    Ok(Rulebook { suggestions: suggestions::suggest(decisions, &book.rules, Timestamp::now()), ..book })
}

fn scope_of(cx: &Context, wanted: ScopeRef) -> Result<Scope> {
    Ok(match wanted {
        ScopeRef::Session(session) => Scope::Session(cx.sessions.find(&session)?),
        ScopeRef::Project(workspace) => Scope::Project(workspace),
        ScopeRef::Profile(name) => Scope::Profile(name),
        ScopeRef::Global => Scope::Global,
    })
}

fn add(cx: &Context, wanted: Vec<NewRule>) -> Result<Handled> {
    let known = rulebook(cx, OwnRules::default())?.rules;
    let rule = |NewRule { effect, pattern, scope }| Ok(Rule { effect, pattern, scope: scope_of(cx, scope)? });
    let mut new = wanted.into_iter().map(rule).collect::<Result<Vec<_>>>()?;
    new.retain(|rule| !known.contains(rule));
    let done = match &new[..] {
        [] => "Nothing new to save".to_owned(),
        [one] => format!("Saved: {one}"),
        many => format!("Saved {}", text::plural(many.len(), "rule")),
    };
    Ok(change(cx, new, Vec::new(), |_| Ok(done)))
}

fn remove(
    cx: &Context,
    pattern: &Pattern,
    effect: Option<Effect>,
    scope: Option<ScopeRef>,
) -> Result<Handled> {
    let scope = scope.map(|scope| scope_of(cx, scope)).transpose()?;
    let is_it = |rule: &Rule| {
        rule.pattern == *pattern
            && effect.is_none_or(|effect| effect == rule.effect)
            && scope.as_ref().is_none_or(|scope| *scope == rule.scope)
    };
    let mut found: Vec<_> = rulebook(cx, OwnRules::default())?.rules.into_iter().filter(is_it).collect();
    found.dedup();
    ensure!(!found.is_empty(), Sentence::hint("there is no such rule", "policy list", "shows them"));
    if found.len() > 1 {
        let all: Vec<_> = found.iter().map(Rule::to_string).collect();
        bail!("that could be {}; say which with --effect or a scope", all.join(", or "));
    }
    let done = format!("Removed: {}", found[0]);
    Ok(change(cx, Vec::new(), found, |_| Ok(done)))
}

/// Saves a change of the rules. `then` words the reply once they are in force.
pub(super) fn change(
    cx: &Context,
    add: Vec<Rule>,
    remove: Vec<Rule>,
    then: impl FnOnce(&mut Context) -> Result<String> + Send + 'static,
) -> Handled {
    let settings = cx.server.settings.clone();
    let save = move || {
        settings.load_rules_blocking();
        settings.save_rules(&add, &remove).map(|()| (add, remove))
    };
    Handled::Job(Job::new(Vec::new(), save, |saved, cx| {
        let (add, remove) = saved?;
        for rule in remove.iter().chain(&add) {
            if let Scope::Session(id) = rule.scope {
                cx.change_session(id, |session| {
                    session.rules.retain(|known| known != rule);
                    session.rules.extend(add.contains(rule).then(|| rule.clone()));
                });
            }
        }
        cx.journal.push(Topic::Board, Update::RulesChanged);
        cx.notify(Notification::PolicyChanged);
        then(cx).map(Handled::done)
    }))
}
