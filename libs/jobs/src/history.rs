//! A loop's rounds, as lines, a table and JSON.

use serde_json::{Value, json};

use crate::{ModelInfo, Round, Run, Standing, or_dash, table};

fn best(run: &Run) -> Option<String> {
    let model = &run.model;
    Some(format!("{}@{}", model.name, model.tags.get("best")?))
}

fn elo(standing: &Standing) -> String {
    match (standing.elo, standing.elo_low, standing.elo_high) {
        (Some(elo), Some(low), Some(high)) => format!("{elo:+.0} ({low:+.0} to {high:+.0})"),
        (_, Some(low), _) => format!("at least {low:+.0}"),
        (_, _, Some(high)) => format!("at most {high:+.0}"),
        _ => "-".into(),
    }
}

impl Round {
    pub fn line(&self) -> String {
        let result = |standing: &Standing| match &standing.failure {
            None => format!("; {} against {}", elo(standing), standing.opponent),
            Some(failure) => format!("; no result against {}: {failure}", standing.opponent),
        };
        let results: String = self.gate.iter().chain(&self.anchors).map(result).collect();
        format!("round {}: {} is {}{results}", self.number, self.candidate.label(), self.verdict.name())
    }
}

impl Run {
    pub fn history_table(&self) -> String {
        let mut anchors = Vec::<&str>::new();
        for standing in self.ended_rounds().iter().flat_map(|round| &round.anchors) {
            if !anchors.contains(&standing.opponent.as_str()) {
                anchors.push(&standing.opponent);
            }
        }
        let row = |round: &Round| {
            let against = |anchor: &&str| round.anchors.iter().find(|standing| standing.opponent == *anchor);
            let standings = std::iter::once(round.gate.as_ref()).chain(anchors.iter().map(against));
            let known = [round.candidate.label(), round.verdict.name().into()];
            known.into_iter().chain(standings.map(|standing| or_dash(standing.map(elo)))).collect()
        };
        let headings = [&["Checkpoint", "Verdict", "Elo against best"][..], &anchors].concat();
        format!(
            "{}\n\nThe best is {}.",
            table(&headings, self.ended_rounds().iter().map(row)),
            or_dash(best(self))
        )
    }

    pub fn history_json(&self) -> Value {
        let standing = |standing: &Standing| {
            json!({
                "opponent": standing.opponent, "job": standing.job,
                "wins": standing.wins, "draws": standing.draws, "losses": standing.losses,
                "elo": standing.elo, "elo_low": standing.elo_low, "elo_high": standing.elo_high,
                "failure": standing.failure,
            })
        };
        let round = |round: &Round| {
            json!({
                "round": round.number, "model": round.candidate.label(), "best": round.best.as_ref().map(ModelInfo::label),
                "verdict": round.verdict.name(), "gate": round.gate.as_ref().map(standing),
                "anchors": Value::from_iter(round.anchors.iter().map(standing)),
            })
        };
        json!({ "model": self.model.name, "best": best(self), "rounds": Value::from_iter(self.ended_rounds().iter().map(round)) })
    }
}
