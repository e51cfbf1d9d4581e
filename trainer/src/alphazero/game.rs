//! A game with what is to be learnt at each of its plies.

use herd_arena::Searched;
use herd_rules::{Board, Move, Outcome, Position};

use super::Settings;
use crate::values;

/// A game of self-play, as a worker reports it. Its moves are legal, and its searches sound.
pub struct SearchedGame {
    pub start: Board,
    pub moves: Vec<Move>,
    /// None for a game that was stopped at the limit.
    pub outcome: Option<Outcome>,
    /// One for each move after the opening.
    pub searches: Vec<Searched>,
}

#[derive(Clone)]
pub struct TrainingGame {
    pub(super) start: Board,
    pub(super) moves: Vec<Move>,
    /// One for each move.
    pub(super) targets: Vec<PlyTargets>,
}

#[derive(Clone, Default)]
pub(super) struct PlyTargets {
    /// Moves with their weights. Those of a full search stand for the plies that had none, so they add up to more than 1.
    pub policy: Vec<(Move, f32)>,
    /// Of a loss, a draw and a win for the mover.
    pub chances: Option<[f32; 3]>,
}

impl SearchedGame {
    /// For each chosen move: the search's values from there on and then the result, each weighing less.
    fn returns(&self, settings: &Settings) -> Vec<f32> {
        let first = self.start.side_to_move();
        let last_mover = if self.moves.len().is_multiple_of(2) { !first } else { first };
        let result = self.outcome.map(|outcome| values::of_outcome(outcome, last_mover));
        let mut returns = Vec::from_iter(self.searches.iter().map(|searched| searched.value));
        let mut later = result.or(returns.last().copied()).unwrap_or_default();
        for value in returns.iter_mut().rev() {
            *value += settings.lambda * (later - *value);
            later = -settings.discount * *value;
        }
        returns
    }
}

impl TrainingGame {
    pub fn searched(game: SearchedGame, settings: &Settings) -> TrainingGame {
        let is_drawn = game.outcome.is_none_or(|outcome| outcome == Outcome::Draw);
        let returns = game.returns(settings);
        let SearchedGame { start, moves, searches, .. } = game;
        let mut targets = vec![PlyTargets::default(); moves.len().saturating_sub(searches.len())];
        let weight = |probability: f32| probability / settings.full_share;
        targets.extend(searches.into_iter().zip(returns).map(|(searched, value)| PlyTargets {
            policy: searched.moves.into_iter().zip(searched.probabilities.into_iter().map(weight)).collect(),
            chances: Some(values::chances(value, is_drawn)),
        }));
        TrainingGame { start, moves, targets }
    }

    /// A recorded game teaches only its moves: one result for all its positions would be learnt by heart.
    pub fn recorded(start: Board, moves: Vec<Move>) -> TrainingGame {
        let targets = moves.iter().map(|&played| PlyTargets { policy: vec![(played, 1.0)], chances: None });
        TrainingGame { targets: targets.collect(), start, moves }
    }

    /// Swaps left and right, in a game whose rules do not tell them apart.
    pub(super) fn mirror(&mut self) {
        let Some(mirrored) = crate::sequence_builder::mirror(&mut self.start) else { return };
        let in_policies = self.targets.iter_mut().flat_map(|ply| &mut ply.policy).map(|(choice, _)| choice);
        in_policies.chain(&mut self.moves).for_each(|choice| *choice = mirrored(*choice));
    }
}

#[cfg(test)]
pub(super) mod tests {
    use herd_rules::{Game, Referee, Side};

    use super::*;

    /// The first move is given, and the other three are chosen.
    pub fn searched(outcome: Option<Outcome>) -> SearchedGame {
        let start = Board::start(Game::Xiangqi);
        let mut game = Referee::new(start.clone());
        for text in ["h2e2", "h9g7", "h0g2", "i9h9"] {
            game.play(game.board().parse_move(text).unwrap()).unwrap();
        }
        let moves = game.moves().to_vec();
        let full = |value, ply: usize| Searched { value, moves: vec![moves[ply]], probabilities: vec![1.0] };
        let searches = vec![full(0.25, 1), Searched { value: -0.5, ..Searched::default() }, full(0.5, 3)];
        SearchedGame { start, moves, outcome, searches }
    }

    fn returns(outcome: Option<Outcome>, lambda: f32, discount: f32) -> Vec<f32> {
        searched(outcome).returns(&Settings { lambda, discount, ..Settings::default() })
    }

    #[test]
    fn value_targets_lie_between_the_search_s_and_the_result() {
        let black_wins = Some(Outcome::win_for(Side::Second));
        assert_eq!(returns(black_wins, 0.0, 1.0), [0.25, -0.5, 0.5]);
        assert_eq!(returns(black_wins, 1.0, 1.0), [1.0, -1.0, 1.0]);
        assert_eq!(returns(black_wins, 1.0, 0.5), [0.25, -0.5, 1.0]);
        assert_eq!(returns(black_wins, 0.5, 1.0), [0.4375, -0.625, 0.75]);
    }

    #[test]
    fn a_game_that_was_stopped_ends_in_its_last_value() {
        assert_eq!(returns(None, 1.0, 1.0), [0.5, -0.5, 0.5]);
    }
}
