//! The rules of both games.

use herd_rules::{Board, Move, Position, Referee, Rules};
use pyo3::prelude::*;

use crate::error::invalid;

/// A game of xiangqi or chess, with its referee. Moves are in ICCS or UCI, such as "h2e2" and "e7e8q".
#[pyclass(module = "herd")]
pub struct Game {
    pub referee: Referee,
}

fn names(moves: &[Move]) -> Vec<String> {
    moves.iter().map(Move::to_string).collect()
}

#[pymethods]
impl Game {
    #[new]
    #[pyo3(signature = (game = "xiangqi", *, fen = None, moves = Vec::new(), rules = "wxf"))]
    fn new(game: &str, fen: Option<&str>, moves: Vec<String>, rules: &str) -> PyResult<Game> {
        let game = game.parse().map_err(invalid)?;
        let rules: Rules = rules.parse().map_err(invalid)?;
        let start = fen.map_or(Ok(Board::start(game)), |fen| Board::from_fen(game, fen)).map_err(invalid)?;
        let mut played = Game { referee: Referee::new(start).with_rules(rules) };
        moves.iter().try_for_each(|next| played.play(next))?;
        Ok(played)
    }

    /// Plays a legal move. As in a recorded game, play may go on past a draw or a repetition.
    fn play(&mut self, r#move: &str) -> PyResult<()> {
        let legal = self.referee.board().parse_move(r#move).map_err(invalid)?;
        self.referee.play_unchecked(legal);
        Ok(())
    }

    /// A game that goes on independently of this one.
    fn copy(&self) -> Game {
        Game { referee: self.referee.clone() }
    }

    /// "xiangqi" or "chess".
    #[getter]
    fn game(&self) -> &'static str {
        self.referee.board().game().name()
    }

    /// The present position.
    #[getter]
    fn fen(&self) -> String {
        self.referee.board().fen()
    }

    /// 0 if Red or White is to move, and 1 if Black is.
    #[getter]
    fn side(&self) -> u8 {
        self.referee.board().side_to_move() as u8
    }

    /// Whether the side to move is in check.
    #[getter]
    fn in_check(&self) -> bool {
        self.referee.board().in_check()
    }

    /// The moves so far.
    #[getter]
    fn moves(&self) -> Vec<String> {
        names(self.referee.moves())
    }

    /// In the order of `Batch.moves`.
    #[getter]
    fn legal_moves(&self) -> Vec<String> {
        names(self.referee.legal_moves())
    }

    /// "1-0", "0-1" or "1/2-1/2" if the game ends here, and otherwise None.
    #[getter]
    fn result(&self) -> Option<&'static str> {
        self.referee.verdict().map(|verdict| verdict.outcome.name())
    }

    /// Why the game ends here, such as "checkmate" or "perpetual-chase".
    #[getter]
    fn ending(&self) -> Option<&'static str> {
        self.referee.verdict().map(|verdict| verdict.ending.name())
    }

    fn __repr__(&self) -> String {
        format!("<herd.Game of {} at {}>", self.game(), self.fen())
    }
}
