//! From trajectories to the decoder's input and the objective's targets.

use herd_encoding::Encoding;
use herd_rules::Rules;

use super::{PpoState, Settings, Trajectory, advantage::Estimator};
use crate::{Capacity, Collate, GameView, MicroBatch, SequenceBuilder, Window, values::chances};

/// A batch's rows are sorted by length into this many groups, each padded only to its own longest.
const LENGTH_GROUPS: usize = 4;
/// Fewer rows than this are not worth a replica's pass.
const LEAST_ROWS: usize = 12;

/// One entry for each wanted token, but three in `chances`.
#[derive(Default)]
pub struct PpoTargets {
    /// The played move's index among those that the learner chose from.
    pub(super) played: Vec<i64>,
    /// The advantages are normalised over the batch, to a mean of 0 and a deviation of 1.
    pub(super) advantages: Vec<f32>,
    pub(super) chances: Vec<f32>,
    /// The values and log-probabilities as the player saw them. The latter are empty for stored games.
    pub(super) values: Vec<f32>,
    pub(super) log_probabilities: Vec<f32>,
    pub(super) is_warming_up: bool,
}

/// An advantage and a return for each move that the learner chose in a trajectory.
struct Advantages {
    advantages: Vec<f32>,
    /// What the value head should have said.
    returns: Vec<f32>,
}

/// One window of one trajectory.
struct Row<'a> {
    trajectory: &'a Trajectory,
    estimates: &'a Advantages,
    window: Window,
}

pub struct Collator {
    encoding: Encoding,
    estimator: Estimator,
    material_share: f32,
    rules: Rules,
    value_warmup_steps: u64,
}

/// The mean and the deviation of a batch's advantages.
#[derive(Clone, Copy)]
struct Normalisation {
    mean: f32,
    deviation: f32,
}

impl Normalisation {
    fn of(numbers: &[f32]) -> Normalisation {
        let mean = numbers.iter().sum::<f32>() / numbers.len() as f32;
        let variance =
            numbers.iter().map(|number| (number - mean).powi(2)).sum::<f32>() / numbers.len() as f32;
        // The floor keeps a batch in which nothing happened from being blown up into a signal.
        Normalisation { mean, deviation: variance.sqrt().max(0.01) }
    }
}

impl Collate for Collator {
    type Game = Trajectory;
    type Targets = PpoTargets;

    fn micro_batches(&self, batch: &[Trajectory], capacity: Capacity) -> Vec<MicroBatch<PpoTargets>> {
        let estimates: Vec<Advantages> = batch.iter().map(|trajectory| self.estimates(trajectory)).collect();
        let mut rows = Vec::new();
        for (trajectory, estimates) in batch.iter().zip(&estimates) {
            let windows = Window::all(&self.encoding, trajectory.plies().last().map_or(0, |last| last + 1));
            let with_moves =
                windows.filter(|window| trajectory.plies().any(|ply| window.plies.contains(&ply)));
            rows.extend(with_moves.map(|window| Row { trajectory, estimates, window }));
        }
        rows.sort_by_key(|row| row.window.tokens);
        let groups = (rows.len() / (LEAST_ROWS * capacity.replicas)).clamp(1, LENGTH_GROUPS);
        let normalisation =
            Normalisation::of(&Vec::from_iter(estimates.iter().flat_map(|one| &one.advantages).copied()));
        rows.chunks(rows.len().div_ceil(groups).max(1))
            .flat_map(|group| capacity.split(group, |row| row.window.tokens))
            .map(|rows| self.micro_batch(&rows, normalisation))
            .collect()
    }

    fn adjust(&self, targets: &mut PpoTargets, steps: u64) {
        targets.is_warming_up = steps < self.value_warmup_steps;
    }
}

impl Collator {
    pub fn new(state: &PpoState) -> Collator {
        let Settings { discount, lambda, horizon, material_share, rules, value_warmup_steps, .. } =
            state.settings;
        Collator {
            encoding: state.reference.config().encoding(),
            estimator: Estimator { discount, lambda, horizon },
            material_share,
            rules,
            value_warmup_steps,
        }
    }

    fn estimates(&self, trajectory: &Trajectory) -> Advantages {
        let (values, reward) = (&trajectory.values, trajectory.reward());
        let mut advantages = self.estimator.advantages(values, reward);
        let returns = values.iter().zip(&advantages).map(|(value, advantage)| value + advantage).collect();
        if self.material_share > 0.0 {
            let blend = |(value, material): (&f32, f32)| value + self.material_share * (material - value);
            let blended: Vec<f32> = values.iter().zip(trajectory.material()).map(blend).collect();
            advantages = self.estimator.advantages(&blended, reward);
        }
        Advantages { advantages, returns }
    }

    fn micro_batch(&self, rows: &[&Row], normalisation: Normalisation) -> MicroBatch<PpoTargets> {
        let longest = rows.iter().map(|row| row.window.tokens).max().unwrap_or(0);
        let (mut builder, mut targets) =
            (SequenceBuilder::new(&self.encoding, longest), PpoTargets::default());
        for Row { trajectory, estimates, window } in rows {
            // A family that is told who is to win plays as if that were itself.
            let view =
                GameView { start: &trajectory.start, moves: &trajectory.moves, winner: trajectory.learner };
            let is_drawn = trajectory.reward().is_none_or(|reward| reward == 0.0);
            let mut game = trajectory.referee(self.rules);
            builder.write(&view, window, |mut ply| {
                if ply.number < trajectory.opening_plies || ply.mover() != trajectory.learner {
                    return;
                }
                for &played in &trajectory.moves[game.moves().len()..ply.number] {
                    game.play_unchecked(played);
                }
                let options = trajectory.options(&game);
                ply.want_moves(&options);
                let column = options.iter().position(|&option| Some(option) == ply.played);
                targets.played.push(column.expect("the trajectory is sound") as i64);
                let choice = (ply.number - trajectory.opening_plies) / 2;
                targets
                    .advantages
                    .push((estimates.advantages[choice] - normalisation.mean) / normalisation.deviation);
                targets.chances.extend(chances(estimates.returns[choice], is_drawn));
                targets.values.push(trajectory.values[choice]);
                targets
                    .log_probabilities
                    .extend(trajectory.log_probabilities.as_ref().map(|all| all[choice]));
            });
            builder.end_row();
        }
        MicroBatch { sequences: builder.finish(), positions: targets.played.len(), targets }
    }
}

#[cfg(test)]
mod tests {
    use herd_checkpoint::{Config, Family, Shape};
    use herd_rules::{Board, Game, Move, Side};

    use super::*;

    /// Red has checked three times, and then plays `last`. Another check, a8a9, would forfeit.
    fn trajectory(last: &str, log_probabilities: Option<Vec<f32>>) -> Trajectory {
        let moves = ["d9d8", "a9a8", "d8d9", "a8a9", "d9d8", "a9a8", "d8d9", last];
        Trajectory {
            start: Board::from_fen(Game::Xiangqi, "R2k5/9/9/9/9/9/9/8r/7r1/4K4 b").unwrap(),
            moves: moves.map(|text| Move::parse(Game::Xiangqi, text).unwrap()).into(),
            opening_plies: 7,
            learner: Side::First,
            outcome: None,
            values: vec![0.0],
            log_probabilities,
        }
    }

    fn moves_scored(trajectory: Trajectory) -> i64 {
        let shape = Shape::of(Family::Sighted, [32, 1, 2, 32, 32]);
        let collator = Collator {
            encoding: Config::new(Game::Xiangqi, Family::Sighted, shape).unwrap().encoding(),
            estimator: Estimator { discount: 1.0, lambda: 1.0, horizon: 8 },
            material_share: 0.0,
            rules: Rules::Wxf,
            value_warmup_steps: 0,
        };
        let window = Window::all(&collator.encoding, trajectory.moves.len()).next().unwrap();
        let row = Row { trajectory: &trajectory, estimates: &collator.estimates(&trajectory), window };
        collator.micro_batch(&[&row], Normalisation { mean: 0.0, deviation: 1.0 }).sequences.choice_counts[0]
    }

    #[test]
    fn the_policy_is_over_the_moves_that_the_player_drew_from() {
        let legal = moves_scored(trajectory("a8a9", None));
        assert_eq!(moves_scored(trajectory("a8a7", Some(vec![-1.0]))), legal - 1);
        assert!(
            trajectory("a8a9", None).is_sound(Rules::Wxf)
                && !trajectory("a8a9", Some(vec![-1.0])).is_sound(Rules::Wxf)
        );
    }
}
