//! Says what a landing would do, and changes nothing.

use anyhow::Result;

use super::{gate::Gate, inputs::Inputs};
use crate::{
    command::report,
    daemon::changes::diff,
    model::{ChangeSum, LandOptions, limits, text},
    protocol::{LandingPlan, ToLand},
    workspace::checkout::{Preview, Recorder},
};

/// It blocks.
pub fn of(inputs: &Inputs, options: &LandOptions) -> Result<LandingPlan> {
    let git = inputs.git()?;
    let recorder = Recorder { is_landing: false, ..inputs.recorder(git.clone(), options)? };
    let preview = Preview::of(&inputs.checkout()?, recorder.clone(), options.how, options.onto.as_deref())?;
    let mut files = diff::flagged_files(&inputs.server.paths, &preview)?;
    let to_land = diff::to_land(&preview);
    let size = ChangeSum::of(&files);
    let mut warnings = report::changes::obstacles(&to_land);
    let flagged = Vec::from_iter(files.iter().filter(|file| file.runs_outside).map(|file| file.path.clone()));
    warnings.extend(
        (!flagged.is_empty())
            .then(|| format!("These later run outside the sandbox: {}", text::some_of(&flagged))),
    );
    warnings.extend((size.files == 0).then(|| "Nothing would land".to_owned()));
    let gate = Gate::of(inputs, &git, options);
    let refusal = gate.as_ref().err().map(|error| format!("Nothing can land: {error:#}"));
    let (check, offered_check, hooks, gate_warning) = match gate {
        Ok(Gate { check, offered_check, hooks, warning, .. }) => {
            (check, offered_check, hooks.into_iter().map(str::to_owned).collect(), warning)
        }
        Err(_) => Default::default(),
    };
    files.truncate(limits::CHANGE_EVENTS);
    let ToLand { onto, commits, .. } = to_land;
    Ok(LandingPlan {
        onto,
        message: preview.message(&recorder.message)?,
        commits,
        files,
        size,
        check,
        offered_check,
        hooks,
        gate_warning,
        refusal,
        warnings,
    })
}
