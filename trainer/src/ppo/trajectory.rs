use std::borrow::Cow;

use herd_rules::{Board, Move, Outcome, Position, Referee, Rules, Side};

use crate::values;

/// One side's play in a game.
pub struct Trajectory {
    pub start: Board,
    /// The moves of both sides.
    pub moves: Vec<Move>,
    /// How many of them were given, and not chosen.
    pub opening_plies: usize,
    pub learner: Side,
    /// None for a game that was stopped at the limit.
    pub outcome: Option<Outcome>,
    /// For each move that the learner chose: its win minus loss before it.
    pub values: Vec<f32>,
    /// For each such move, the logarithm of the probability with which it was drawn. None for a stored game.
    pub log_probabilities: Option<Vec<f32>>,
}

impl Trajectory {
    /// The plies at which the learner chose.
    pub(super) fn plies(&self) -> impl Iterator<Item = usize> + use<> {
        let is_learners = self.opening_plies.is_multiple_of(2) == (self.start.side_to_move() == self.learner);
        (self.opening_plies + usize::from(!is_learners)..self.moves.len()).step_by(2)
    }

    /// The game before its first move.
    pub(super) fn referee(&self, rules: Rules) -> Referee {
        Referee::new(self.start.clone()).with_rules(rules)
    }

    /// The moves among which the side to move chose. The learner's probabilities leave out forfeits, so the
    /// trainer's must too. The players of a stored game were free to forfeit.
    pub(super) fn options<'a>(&self, game: &'a Referee) -> Cow<'a, [Move]> {
        let is_drawn_by_learner = self.log_probabilities.is_some()
            && game.moves().len() >= self.opening_plies
            && game.board().side_to_move() == self.learner;
        if is_drawn_by_learner {
            game.without_forfeits(game.legal_moves())
        } else {
            game.legal_moves().into()
        }
    }

    /// Whether each move was an option, and each of the learner's has its numbers. Only then may it be learnt from.
    pub fn is_sound(&self, rules: Rules) -> bool {
        let mut game = self.referee(rules);
        let mut is_option = |&next: &Move| self.options(&game).contains(&next) && game.play(next).is_ok();
        let fits = |numbers: &Vec<f32>| {
            numbers.len() == self.plies().count() && numbers.iter().all(|number| number.is_finite())
        };
        self.moves.iter().all(&mut is_option)
            && fits(&self.values)
            && self.log_probabilities.as_ref().is_none_or(fits)
    }

    /// Before each of the learner's moves: its lead once the captures have been played out, from -1 to 1.
    pub(super) fn material(&self) -> impl Iterator<Item = f32> {
        let (mut board, mut played) = (self.start.clone(), 0);
        self.plies().map(move |ply| {
            self.moves[played..ply].iter().for_each(|&next| board.play_unchecked(next));
            played = ply;
            values::of_material(&board)
        })
    }

    /// 1 for a win and -1 for a loss.
    pub(super) fn reward(&self) -> Option<f32> {
        self.outcome.map(|outcome| values::of_outcome(outcome, self.learner))
    }

    /// The learner's score from 0 to 1, as a match would count it.
    pub fn score(&self) -> f64 {
        f64::from(self.reward().unwrap_or(0.0) + 1.0) / 2.0
    }
}
