//! What a checkpoint is and what made it, and how two differ.

use herd_checkpoint::{Config, DataSource};
use serde_json::{Map, Value, json};

use crate::{Model, ModelInfo, merged};

pub struct Provenance {
    pub info: ModelInfo,
    /// The name that it is a checkpoint of, for its tags.
    pub model: Model,
    /// `None` for a user's own weights, which Herd never opens.
    pub config: Option<Config>,
}

/// A key that two checkpoints differ in, with the value of each.
pub struct Difference {
    pub key: String,
    pub values: [Value; 2],
}

impl Provenance {
    /// What the checkpoint does not record is null.
    pub fn json(&self) -> Value {
        let origin = self.config.as_ref().map(|config| &config.origin);
        let trained = origin.filter(|origin| !origin.herd_version.is_empty());
        let source = |source: &DataSource| json!({ "name": source.name(), "hash": source.hash() });
        // Through text, because a value would show the f32 0.1 as 0.10000000149.
        let shape = self
            .config
            .as_ref()
            .and_then(|config| serde_json::to_string(&config.shape).ok()?.parse::<Value>().ok());
        let history = json!({
            "herd_version": trained.map(|origin| &origin.herd_version),
            "seed": trained.map(|origin| origin.seed),
            "positions": trained.map(|origin| origin.positions),
            "parent": origin.and_then(|origin| origin.parent.as_ref()),
            "data": Value::from_iter(origin.iter().flat_map(|origin| &origin.data).map(source)),
            "shape": shape,
            "recipe": origin.and_then(|origin| origin.recipe.as_ref()),
        });
        merged([self.model.checkpoint_json(&self.info), history])
    }

    /// Each value that it has, under a key such as `recipe.learning_rate` or `data.1.hash`.
    pub fn facts(&self) -> Map<String, Value> {
        let mut facts = Map::new();
        flatten("", self.json(), &mut facts);
        // These repeat the checkpoint's own.
        facts.retain(|key, _| key != "recipe.family" && !key.starts_with("recipe.shape."));
        facts
    }

    /// Of all but what they are called.
    pub fn differences(&self, other: &Provenance) -> Vec<Difference> {
        let both = [self.facts(), other.facts()];
        let [ours, theirs] = &both;
        let keys = ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(*key)));
        let difference = |key: &String| Difference {
            key: key.clone(),
            values: both.each_ref().map(|facts| facts.get(key).cloned().unwrap_or_default()),
        };
        keys.filter(|key| !matches!(key.as_str(), "model" | "tags") && ours.get(*key) != theirs.get(*key))
            .map(difference)
            .collect()
    }

    /// A fact's value, for people.
    pub fn text(value: &Value) -> String {
        match value {
            Value::Null => "-".into(),
            Value::String(text) => text.clone(),
            Value::Array(values) => Vec::from_iter(values.iter().map(Provenance::text)).join(", "),
            other => other.to_string(),
        }
    }
}

fn flatten(key: &str, value: Value, facts: &mut Map<String, Value>) {
    let within = |part: &str| if key.is_empty() { part.to_owned() } else { format!("{key}.{part}") };
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            fields.into_iter().for_each(|(name, value)| flatten(&within(&name), value, facts))
        }
        Value::Array(rows) if rows.iter().all(Value::is_object) => (1..)
            .zip(rows)
            .for_each(|(number, row): (u64, _)| flatten(&within(&number.to_string()), row, facts)),
        value => drop(facts.insert(key.to_owned(), value)),
    }
}
