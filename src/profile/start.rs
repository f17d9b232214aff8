//! From a profile and a workspace to a child that is ready to start, in its sandbox if it has one.

use std::{ffi::OsString, path::Path};

use anyhow::{Context, Result, ensure};

use super::{SandboxPlan, SandboxRequest, environment, plan::check_workspace, upgrade};
use crate::{
    agent::generic,
    config::{AgentSpec, Config, DriverKind, Paths, ProfileEntry, replace_file},
    model::{Environment, SandboxLevel, text},
    protocol::Trust,
    sandbox::{self, Start},
    workspace::Place,
};

pub struct Prepared {
    pub start: Start,
    pub warnings: Vec<String>,
    pub plan: Option<SandboxPlan>,
}

/// The sandbox level of a new session, with a notice if it fell back to `off`. A level that was
/// named is never given up.
pub fn choose_level(
    asked: Option<SandboxLevel>,
    entry: &ProfileEntry,
    config: &Config,
    paths: &Paths,
    shell: &Environment,
    workspace: &Path,
) -> Result<(SandboxLevel, Option<String>)> {
    let named = asked
        .or(entry.settings.sandbox)
        .or(config.sandbox)
        .or((!entry.is_implicit() || entry.settings.isolate_project).then_some(SandboxLevel::Workspace));
    let level = named.unwrap_or(SandboxLevel::Workspace);
    if !level.contains() {
        ensure!(
            !entry.settings.isolate_project,
            "the profile {} isolates the project, which needs a sandbox",
            entry.name
        );
        return Ok((level, None));
    }
    match check_workspace(workspace, shell, paths).and_then(|()| sandbox::find_bwrap(shell, workspace)) {
        Ok(_) => Ok((level, None)),
        Err(error) if named.is_none() => {
            Ok((SandboxLevel::Off, Some(format!("There is no sandbox: {error:#}."))))
        }
        Err(error) => Err(error.context(format!("the sandbox level {level} cannot be had"))),
    }
}

/// `variables` are those that the agent would get with no sandbox.
pub fn prepare(request: SandboxRequest, args: Vec<OsString>, mut variables: Environment) -> Result<Prepared> {
    let SandboxRequest { entry, profile, place, level, .. } = request;
    let (mut program, mut plan, mut warnings) = (profile.program()?, None, Vec::new());
    if level.contains() {
        match upgrade::rejoin(entry, profile, &request.home_name()) {
            Ok(0) => {}
            Ok(count) => warnings.push(format!(
                "An earlier version had saved {} in two parts, which are joined again.",
                text::plural(count, "conversation")
            )),
            Err(error) => warnings
                .push(format!("Some history of an earlier version could not be taken over: {error:#}.")),
        }
        let needed =
            profile.spec.home.iter().flat_map(|home| &home.needed).filter(|_| entry.settings.isolate_project);
        for (name, content) in needed {
            place
                .folders()
                .map(|folder| entry.project_folder(folder).join(name))
                .filter(|path| !path.exists())
                .try_for_each(|path| replace_file(&path, content.as_bytes()))?;
        }
        let mut planned = SandboxPlan::new(request)?;
        planned.spec.bwrap = sandbox::find_bwrap(&profile.shell, &place.workspace)?;
        planned.prepare().with_context(|| format!("preparing {}", entry.folder.display()))?;
        planned.adjust(&mut variables);
        if program == Path::new(sandbox::OWN_BINARY) {
            program = sandbox::OWN_BINARY_INSIDE.into();
        }
        warnings.append(&mut planned.warnings);
        plan = Some(planned);
    } else if !entry.is_implicit() {
        [entry.home(), entry.agent_folder()].iter().try_for_each(std::fs::create_dir_all)?;
    }
    if let Some((checkout, project)) = &entry.checkout_of {
        environment::follow_checkout(&mut variables, project, checkout);
    }
    let command = match profile.spec.driver {
        DriverKind::Generic => {
            let own = if level.contains() { sandbox::OWN_BINARY_INSIDE } else { sandbox::OWN_BINARY };
            let mut spec = AgentSpec::clone(&profile.spec);
            spec.command.truncate(1);
            spec.command.extend(profile.args(&[]));
            let serving = generic::arguments(&spec)?.map(OsString::from);
            std::iter::once(own.into()).chain(serving).chain([program.into()]).collect()
        }
        _ => std::iter::once(program.into()).chain(args).collect(),
    };

    let containment = plan.as_ref().map(|plan| plan.spec.clone());
    Ok(Prepared { start: Start { command, cwd: place.cwd.clone(), variables, containment }, warnings, plan })
}

/// Where the project settings lie that a profile's agent loads in `place`; none if it is not
/// trusted. An isolated profile has only its own, which need no trust.
pub fn trusted_place(entry: &ProfileEntry, place: &Place, trust: Trust) -> Option<Place> {
    match entry.settings.isolate_project {
        true => Some(Place {
            cwd: entry.project_folder(&place.cwd),
            workspace: entry.project_folder(&place.workspace),
        }),
        false => (trust == Trust::Trusted).then(|| place.clone()),
    }
}
