//! Recipes as TOML: a file's changes, and flags on top of them.

use herd_checkpoint::Preset;
use toml::{Table, Value};

use crate::{Recipe, TrainError};

/// Settings that differ from some recipe's. They may name that recipe, as `preset`.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(transparent)]
pub struct Changes(pub(crate) Table);

impl Changes {
    pub fn from_toml(text: &str) -> Result<Changes, TrainError> {
        text.parse().map(Changes).map_err(|cause: toml::de::Error| TrainError::Recipe(cause.to_string()))
    }

    /// Reads `KEY=VALUE`. A word needs no quotes.
    pub fn from_flag(text: &str) -> Result<Changes, TrainError> {
        let (key, value) =
            text.split_once('=').ok_or_else(|| TrainError::Recipe("write KEY=VALUE".into()))?;
        Changes::from_toml(text).or_else(|_| Changes::from_toml(&format!("{key} = {}", Value::from(value))))
    }

    /// Where both set a key, `later` wins.
    pub fn add(&mut self, later: Changes) {
        overlay(&mut self.0, later.0);
    }

    /// For settings that serde cannot check by itself.
    pub(crate) fn refuse_unknown_keys(&self, known: impl Iterator<Item = String>) -> Result<(), TrainError> {
        let known = Vec::from_iter(known);
        let Some(unknown) = self.0.keys().find(|key| !known.contains(key)) else { return Ok(()) };
        let message = format!("unknown field `{unknown}`, expected one of `{}`", known.join("`, `"));
        Err(TrainError::Recipe(with_suggestion(&message)))
    }

    /// Changes the preset that they name, or else `base`.
    pub fn apply(&self, base: &Recipe) -> Result<Recipe, TrainError> {
        let mut changes = self.0.clone();
        if changes.contains_key("family") {
            return Err(TrainError::Recipe("the family comes with the preset: set `preset` instead".into()));
        }
        match changes.remove("preset") {
            Some(name) => Recipe::from(Preset::named(name.as_str().unwrap_or_default())?).with(changes),
            None => base.with(changes),
        }
    }
}

impl Recipe {
    pub(crate) fn to_toml(&self) -> String {
        toml::to_string(self).expect("a recipe serialises")
    }

    /// Reads what [`Recipe::to_toml`] wrote. A key that is newer than the text keeps its default.
    pub(crate) fn from_saved(text: &str) -> Result<Recipe, TrainError> {
        Recipe::from(Preset::ALL[0]).with(Changes::from_toml(text)?.0)
    }

    /// Every key that [`Changes::apply`] takes.
    pub(crate) fn keys() -> impl Iterator<Item = String> {
        let usual = Recipe::from(Preset::ALL[0]).table().into_iter().map(|(key, _)| key);
        usual.chain(["preset", "micro_batch_tokens", "warmup_steps", "precision"].map(String::from))
    }

    /// The keys whose values differ.
    pub fn differences(&self, other: &Recipe) -> Vec<String> {
        let (ours, theirs) = (self.table(), other.table());
        let keys = ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(*key)));
        keys.filter(|key| ours.get(*key) != theirs.get(*key)).cloned().collect()
    }

    fn table(&self) -> Table {
        Table::try_from(self).expect("a recipe serialises")
    }

    pub(crate) fn with(&self, changes: Table) -> Result<Recipe, TrainError> {
        let mut settings = self.table();
        overlay(&mut settings, changes);
        let recipe: Recipe = settings.try_into().map_err(invalid)?;
        recipe.check().map(|()| recipe)
    }
}

pub(crate) fn invalid(cause: toml::de::Error) -> TrainError {
    TrainError::Recipe(with_suggestion(&cause.to_string().trim().replace('\n', " ")))
}

fn overlay(settings: &mut Table, changes: Table) {
    if changes.contains_key("warmup") {
        settings.remove("warmup_steps");
    }
    for (key, change) in changes {
        match (settings.get_mut(&key), change) {
            (Some(Value::Table(table)), Value::Table(changes)) => table.extend(changes),
            (_, change) => drop(settings.insert(key, change)),
        }
    }
}

/// Puts the nearest name in place of the list in serde's message about an unknown field or variant.
pub fn with_suggestion(message: &str) -> String {
    let suggest = || {
        let (complaint, expected) = message.split_once("`, expected ")?;
        let given = complaint.rsplit('`').next()?;
        // A table's name may follow the list.
        let (list, place) = expected.rsplit_once(" in `").unwrap_or((expected, ""));
        let names = list.split('`').skip(1).step_by(2);
        let likeness = |name: &str| strsim::jaro_winkler(given, name);
        let nearest = names.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
        let place = if place.is_empty() { String::new() } else { format!(" in `{}", place.trim()) };
        (likeness(nearest) > 0.75).then(|| format!("{complaint}`{place}: did you mean `{nearest}`?"))
    };
    suggest().unwrap_or_else(|| message.to_owned())
}
