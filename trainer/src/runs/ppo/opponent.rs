//! One of the learner's opponents, and the rollout job against it.

use herd_client::Caller;
use herd_jobs::{Annotations, Item, PlayedGame, Player};
use herd_rules::{Ending, Game, Rules, Side};

use crate::{
    ppo::Trajectory,
    runs::{Result, RunError, playing::RolloutJob},
};

/// Pairs in a row.
const WORRYING_STALE: u64 = 32;

pub struct Opponent {
    /// A player's spec, or the tag that holds a checkpoint of the run.
    pub label: String,
    pub player: Player,
    pub job: RolloutJob,
    /// Pairs that have been dropped since the last fresh one.
    pub stale_in_a_row: u64,
}

impl Opponent {
    pub fn step(&self) -> u64 {
        self.player.model.as_ref().map_or(0, |model| model.step)
    }

    pub fn watch_staleness(&mut self, fresh: usize, stale: u64, caller: &Caller) {
        let before = self.stale_in_a_row;
        self.stale_in_a_row = if fresh > 0 { 0 } else { before + stale };
        if before < WORRYING_STALE && self.stale_in_a_row >= WORRYING_STALE {
            caller.note(format!(
                "games against {} end too late to be learnt from: raise max_staleness, or add workers",
                self.player.spec
            ));
        }
    }
}

/// The learner has the first side in a pair's first game.
pub fn trajectories(game: Game, rules: Rules, pair: Item) -> Result<Vec<Trajectory>> {
    pair.games
        .into_iter()
        .zip(Side::BOTH)
        .map(|(played, side)| trajectory(game, rules, played, side))
        .collect()
}

fn trajectory(game: Game, rules: Rules, played: PlayedGame, learner: Side) -> Result<Trajectory> {
    let start = played.start(game).map_err(|_| RunError::BadRollout("has an unreadable FEN"))?;
    let (log_probabilities, values) = match played.annotations {
        Annotations::Choices { log_probabilities, values } => (log_probabilities, values),
        _ => Default::default(),
    };
    let trajectory = Trajectory {
        start,
        moves: played.moves,
        opening_plies: played.opening_plies as usize,
        learner,
        outcome: (played.verdict.ending != Ending::MaxPlies).then_some(played.verdict.outcome),
        values,
        log_probabilities: Some(log_probabilities),
    };
    if !trajectory.is_sound(rules) {
        return Err(RunError::BadRollout(
            "has an illegal move or a needless forfeit, or lacks the learner's numbers",
        ));
    }
    Ok(trajectory)
}
