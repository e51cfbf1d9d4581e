use crate::{Board, Move, MoveError, MoveList, Position, Verdict};

/// Names the rules applied here in every result. It changes whenever a verdict could.
pub const REFEREE: &str = "herd-1";

/// What the rules need to know of a game's past.
#[derive(Clone, Debug)]
pub struct History {
    pub(crate) moves: Vec<Move>,
    /// Whether each move gave check.
    pub(crate) checks: Vec<bool>,
    /// The key of each position, the start and the present included.
    keys: Vec<u64>,
}

impl History {
    /// If the present position stands for the third time within `reach` plies, the ply of the first.
    pub(crate) fn third_occurrence(&self, reach: usize) -> Option<usize> {
        let now = self.moves.len();
        (now.saturating_sub(reach)..=now)
            .rev()
            .step_by(2)
            .filter(|&ply| self.keys[ply] == self.keys[now])
            .nth(2)
    }
}

/// Follows one game from its start and judges it after every ply.
#[derive(Clone, Debug)]
pub struct Referee {
    start: Board,
    board: Board,
    history: History,
    legal: MoveList,
}

impl Referee {
    pub fn new(start: Board) -> Referee {
        let mut legal = MoveList::new();
        start.legal_moves(&mut legal);
        let history = History { moves: Vec::new(), checks: Vec::new(), keys: vec![start.key()] };
        Referee { board: start.clone(), start, history, legal }
    }

    pub fn start(&self) -> &Board {
        &self.start
    }

    pub fn board(&self) -> &Board {
        &self.board
    }

    pub fn moves(&self) -> &[Move] {
        &self.history.moves
    }

    pub fn legal_moves(&self) -> &[Move] {
        &self.legal
    }

    /// Whether the game ends at this position. Recorded games may play on past a verdict.
    pub fn verdict(&self) -> Option<Verdict> {
        if self.legal.is_empty() {
            return Some(self.board.verdict_without_moves());
        }
        self.board.verdict_by_rule(&self.history, &self.legal)
    }

    pub fn play(&mut self, candidate: Move) -> Result<(), MoveError> {
        self.play_unchecked(self.board.check(candidate)?);
        Ok(())
    }

    /// The move must be one of [`Referee::legal_moves`].
    pub fn play_unchecked(&mut self, legal: Move) {
        self.board.play_unchecked(legal);
        self.board.legal_moves(&mut self.legal);
        self.history.moves.push(legal);
        self.history.checks.push(self.board.in_check());
        self.history.keys.push(self.board.key());
    }
}
