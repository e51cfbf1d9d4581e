//! The difficulties of a board's opponents, as what each adds to a player's spec.

use serde_json::{Value, json};

/// The script has their names.
const LEVELS: [&str; 5] = ["beginner", "casual", "normal", "hard", "expert"];

const MODEL_SETTINGS: [&str; 5] = [",temperature=1.5", ",temperature=0.7", "", ",lookahead=1", ",sims=400"];
pub const ENGINE_SETTINGS: [&str; 5] =
    [",nodes=1", ",nodes=100", ",nodes=1000", ",nodes=10000", ",nodes=200000"];
pub const ALPHABETA_SETTINGS: [&str; 5] = [":depth=1", ":depth=2", ":depth=3", ":depth=4", ":depth=5"];

/// The last level's search needs a value head.
pub fn model_settings(has_value_head: bool) -> &'static [&'static str] {
    &MODEL_SETTINGS[..LEVELS.len() - usize::from(!has_value_head)]
}

/// As `assets/game/play.js` takes them.
pub fn levels(spec: &str, settings: &[&str]) -> Vec<Value> {
    let level = |(id, settings): (&&str, &&str)| json!({ "id": id, "player": format!("{spec}{settings}") });
    LEVELS.iter().zip(settings).map(level).collect()
}
