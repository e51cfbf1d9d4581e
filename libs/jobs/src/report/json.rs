use herd_rules::Ending;
use herd_stats::wilson;
use serde_json::{Value, json};

use super::{Report, Tally, WorkerResults};
use crate::{JobStatus, Player};

impl Tally {
    /// Shares of no games are null.
    pub fn json(&self) -> Value {
        json!({
            "games": self.games(),
            "wins": self.wins,
            "draws": self.draws,
            "losses": self.losses,
            "score": self.score(),
            "win_rate": self.win_rate(),
            "win_rate_interval": wilson(self.wins, self.games()),
            "decisive_win_rate": self.decisive_win_rate(),
            "decisive_win_rate_interval": wilson(self.wins, self.decisive()),
        })
    }
}

/// The fields of all these objects in one.
pub fn merged<const N: usize>(objects: [Value; N]) -> Value {
    let fields = |object| if let Value::Object(fields) = object { fields } else { Default::default() };
    objects.into_iter().flat_map(fields).collect()
}

fn breakdown(rows: Vec<(String, Tally)>) -> Value {
    rows.into_iter().map(|(label, tally)| (label, tally.json())).collect()
}

impl JobStatus {
    /// As `herd jobs` lists it.
    pub fn json(&self) -> Value {
        let spec = &self.spec;
        json!({
            "job": self.id, "kind": spec.kind().name(), "state": self.state.name(), "message": self.message(),
            "game": spec.game, "players": Value::from_iter(spec.players().iter().map(|player| player.spec.to_string())),
            "games_finished": self.games_done(), "games_asked": spec.games(), "priority": spec.priority,
            "seconds": self.seconds, "created_ms": self.created_ms,
        })
    }
}

impl Report {
    pub fn json(&self) -> Value {
        let job = &self.job;
        let spec = &job.spec;
        let rating = self.pairs.rating();
        let sprt = self.test.as_ref().zip(spec.sprt()).map(|(test, settings)| {
            let [elo0, elo1] = settings.elos();
            let [alpha, beta] = settings.error_rates();
            json!({
                "llr": test.llr(),
                "verdict": test.verdict().map(|verdict| verdict.name()),
                "elo0": elo0,
                "elo1": elo1,
                "alpha": alpha,
                "beta": beta,
                "elo_model": settings.model().name(),
                "interval_corrected_for_stopping": false,
            })
        });
        let player = |(place, player): (u32, &Player)| {
            let hash = player.model.as_ref().map(|model| model.hash);
            json!({ "spec": player.spec.to_string(), "model_hash": hash, "legal_rate": job.legal_rates.get(&place) })
        };
        let players = (0..).zip(spec.players()).map(player);
        let worker = |row: WorkerResults| {
            let pentanomial = self.is_match().then_some(row.by_score);
            let test = json!({ "pentanomial": pentanomial, "p": row.test.p, "outlier": row.test.is_outlier });
            (row.worker, merged([row.tally.json(), test]))
        };
        let tests = self.length_tests().into_iter();
        let rules = spec.adjudication;
        let forfeits = self.ended_by(Ending::IllegalMove);
        let late = self.ended_by(Ending::TimeForfeit);
        merged([
            json!({ "job": job.id, "kind": spec.kind().name(), "state": job.state.name(), "message": job.message() }),
            self.total().json(),
            json!({
                "games_asked": spec.games(),
                "games_finished": job.games_done(),
                "max_plies_draws": self.ended_by(Ending::MaxPlies).draws,
                "illegal_moves": [forfeits.losses, forfeits.wins],
                "time_forfeits": [late.losses, late.wins],
                "legal_rate": job.legal_rates.get(&0),
                "ms_per_move": Some(&job.ms_per_move).filter(|times| !times.is_empty()),
                "repetition_losses": self.repetition_losses(),
                "pentanomial": self.is_match().then(|| self.pairs.pentanomial()),
                "distinct_games": self.distinct.count(),
                "distinct_games_estimated": !self.distinct.is_exact(),
                "plies": self.plies(),
                "seconds": job.seconds,
                "elo": rating.and_then(|rating| rating.elo),
                "elo_low": rating.and_then(|rating| rating.elo_low),
                "elo_high": rating.and_then(|rating| rating.elo_high),
                "nelo": rating.and_then(|rating| rating.nelo),
                "los": rating.map(|rating| rating.los),
                "clustered_by_opening": spec.recurring_openings().is_some(),
                "sprt": sprt,
                "by_colour": breakdown(self.by_colour()),
                "by_ending": breakdown(self.by_ending()),
                "by_length": breakdown(self.by_length()),
                "by_worker": Value::from_iter(self.by_worker().into_iter().map(worker)),
                "voided_workers": job.voided_workers,
                "length_tests": Value::from_iter(tests.map(|test| {
                    json!({
                        "bin": test.bin, "against": test.against,
                        "odds_ratio": test.of_all.odds_ratio, "p": test.of_all.p,
                        "decisive_odds_ratio": test.of_decisive.and_then(|fisher| fisher.odds_ratio),
                        "decisive_p": test.of_decisive.map(|fisher| fisher.p),
                    })
                })),
            }),
            json!({
                "game": spec.game,
                "players": Value::from_iter(players),
                "engines": job.engines,
                "precisions": job.precisions,
                "seed": spec.seed,
                "max_plies": spec.max_plies,
                "openings": self.openings(),
                "resign": rules.resign.map(|rule| [rule.score, rule.moves]),
                "draw": rules.draw.map(|rule| [rule.score, rule.moves, rule.after]),
                "rules": spec.repetition_rules(),
                "referee": spec.referee,
                "version": spec.version,
            }),
        ])
    }
}
