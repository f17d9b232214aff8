//! An ACP agent's models and modes, which it offers in one of two ways.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wire::{ConfigOption, Opened};
use crate::model::Offer;

pub const PLAN_MODE: &str = "plan";

#[derive(Default, Serialize, Deserialize)]
pub struct Choices {
    /// The agent's own model, to which switching back leads.
    pub default_model: Option<String>,
    /// The last other model that the agent has accepted.
    pub accepted_model: Option<String>,
    default_mode: Option<String>,
    /// The agent lists its modes, and none is for planning. Hermes would accept such a mode all the same.
    pub lacks_plan_mode: bool,
    /// The ids of the config options that set the model and the mode, if the agent uses options.
    model_option: Option<String>,
    mode_option: Option<String>,
}

impl Choices {
    /// Also gives the models that the agent offers.
    pub fn of(opened: Opened) -> (Self, Vec<Offer>) {
        let options = opened.config_options.unwrap_or_default();
        let option = |category| options.iter().find(|option| option.category.as_deref() == Some(category));
        let (model, mode) = (
            option("model").filter(|_| opened.models.is_none()),
            option("mode").filter(|_| opened.modes.is_none()),
        );
        let current = |option: &ConfigOption| option.current_value.as_str().map(str::to_owned);
        let listed = opened
            .models
            .iter()
            .flat_map(|models| &models.available_models)
            .map(|one| (&one.model_id, &one.description));
        let optional = model
            .into_iter()
            .flat_map(|option| &option.options)
            .filter_map(|one| Some((one.value.as_ref()?, &one.description)));
        let offers = listed
            .chain(optional)
            .map(|(name, about)| Offer::new(name, about.as_deref().unwrap_or_default()))
            .collect();
        let choices = Self {
            lacks_plan_mode: opened
                .modes
                .as_ref()
                .is_some_and(|modes| modes.available_modes.iter().all(|mode| mode.id != PLAN_MODE)),
            default_model: opened.models.map(|models| models.current_model_id).or(model.and_then(current)),
            default_mode: opened
                .modes
                .map(|modes| modes.current_mode_id)
                .or(mode.and_then(current))
                .filter(|mode| mode != PLAN_MODE),
            accepted_model: None,
            model_option: model.map(|option| option.id.clone()),
            mode_option: mode.map(|option| option.id.clone()),
        };
        (choices, offers)
    }

    /// The method and the parameters of the request. None is the agent's own model.
    pub fn set_model(&self, session: &str, model: Option<&String>) -> (&'static str, Value) {
        let model = model.or(self.default_model.as_ref());
        match &self.model_option {
            Some(option) => set_option(session, option, json!(model)),
            None => ("session/set_model", json!({"sessionId": session, "modelId": model})),
        }
    }

    pub fn set_plan_mode(&self, session: &str, is_on: bool) -> (&'static str, Value) {
        let mode = if is_on { PLAN_MODE } else { self.default_mode.as_deref().unwrap_or("default") };
        match &self.mode_option {
            Some(option) => set_option(session, option, json!(mode)),
            None => ("session/set_mode", json!({"sessionId": session, "modeId": mode})),
        }
    }
}

fn set_option(session: &str, option: &str, value: Value) -> (&'static str, Value) {
    ("session/set_config_option", json!({"sessionId": session, "configId": option, "value": value}))
}
