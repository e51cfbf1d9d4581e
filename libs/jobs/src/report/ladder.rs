//! What a ladder's matches say together: where the player is level with the engine, and its rating.

use herd_stats::{Crossing, Scale, anchored_rating, crossing};
use serde_json::{Value, json};

use super::{Report, merged, series::results};
use crate::Ladder;

impl Ladder {
    /// The setting's name for people, and its key in JSON.
    fn name(&self) -> &str {
        self.setting.strip_prefix("option.").unwrap_or(&self.setting)
    }

    fn value_of(&self, rung: &Report) -> String {
        let spec = rung.job.spec.players()[1].spec.to_string();
        let value = spec.split(',').find_map(|field| field.strip_prefix(&self.setting)?.strip_prefix('='));
        value.unwrap_or_default().to_owned()
    }

    /// There is none unless the rungs are whole numbers.
    fn level(&self, reports: &[Report]) -> (Value, String) {
        let name = self.name();
        let is_effort = ["nodes", "movetime"].contains(&&*self.setting);
        let rated = reports.iter().filter_map(|report| Some((self.value_of(report), report.pairs.rating()?)));
        let rungs: Option<Vec<_>> =
            rated.map(|(value, rating)| Some((value.parse().ok()?, rating))).collect();
        let scale = if is_effort { Scale::Logarithmic } else { Scale::Linear };
        // A depth or a skill level has few values, so it gets a decimal.
        let number = |value: f64| format!("{value:.*}", usize::from(!is_effort && value.abs() < 100.0));
        let with_unit = |value: String| match &*self.setting {
            "nodes" => format!("{value} nodes"),
            "movetime" => format!("{value} ms"),
            _ => format!("{name} {value}"),
        };
        match rungs.and_then(|rungs| crossing(&rungs, scale)) {
            None => (Value::Null, "unknown".into()),
            Some(Crossing::Below(value)) => {
                (json!({ "below": value }), format!("below {}", with_unit(value.to_string())))
            }
            Some(Crossing::Above(value)) => {
                (json!({ "above": value }), format!("above {}", with_unit(value.to_string())))
            }
            Some(Crossing::At { value, low, high }) => (
                json!({ name: value, "low": low, "high": high }),
                format!(
                    "at {} (95%: {} to {})",
                    with_unit(number(value)),
                    low.map_or("below the ladder".into(), number),
                    high.map_or("above the ladder".into(), number)
                ),
            ),
        }
    }

    pub(super) fn conclusion(&self, reports: &[Report]) -> (Value, String) {
        let Ladder { engine, ratings, .. } = self;
        let name = self.name();
        let (level, verdict) = self.level(reports);
        let anchored = |report: &Report| {
            let rung = report.job.spec.series()?.lineup[1].checked_sub(1)?;
            Some((*ratings.get(rung)?, report.pairs.rating()?))
        };
        let rating = anchored_rating(&Vec::from_iter(reports.iter().filter_map(anchored)));
        let player = reports[0].job.spec.players()[0].spec.to_string();
        let rung = |report: &Report| {
            let value = self.value_of(report);
            merged([json!({ name: value.parse::<i64>().map_or(json!(value), Value::from) }), report.json()])
        };
        let json = json!({
            "player": player, "engine": engine, "setting": name, "level": level, "verdict": verdict,
            "rating": rating.map(|rating| json!({ "elo": rating.elo, "elo_low": rating.elo_low, "elo_high": rating.elo_high })),
            "rungs": Value::from_iter(reports.iter().map(rung)),
        });
        let heading = if self.is_by_nodes() { ">Nodes".into() } else { format!(">{name}") };
        let rows = results(&heading, reports, |rung| self.value_of(&reports[rung]));
        let rated = rating
            .map(|rating| format!("\nRated {}", rating.to_string().replace('+', "")))
            .unwrap_or_default();
        (json, format!("{player} against {engine}\n\n{rows}\n\nLevel {verdict}{rated}"))
    }
}
