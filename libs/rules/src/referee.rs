use crate::{
    Board, Move, MoveError, MoveList, Position, Rules, Verdict,
    xiangqi::{Conduct, Repetition},
};

/// What the rules need to know of a game's past, and which rules judge it.
#[derive(Clone, Debug)]
pub struct History {
    pub(crate) rules: Rules,
    pub(crate) moves: Vec<Move>,
    /// Whether each move gave check.
    pub(crate) checks: Vec<bool>,
    /// The key of each position, the start and the present included.
    pub(crate) keys: Vec<u64>,
}

impl History {
    fn starting_at(start: &Board) -> History {
        History { rules: Rules::default(), moves: Vec::new(), checks: Vec::new(), keys: vec![start.key()] }
    }

    fn record(&mut self, board: &mut Board, legal: Move) {
        board.play_unchecked(legal);
        self.moves.push(legal);
        self.checks.push(board.in_check());
        self.keys.push(board.key());
    }

    /// If the present position stands for the third time within `reach` plies, the ply of the first.
    pub(crate) fn third_occurrence(&self, reach: usize) -> Option<usize> {
        let now = self.moves.len();
        let earlier = &self.keys[now.saturating_sub(reach)..now];
        // Counting vectorises, and nearly always settles it.
        if earlier.iter().filter(|&&key| key == self.keys[now]).count() < 2 {
            return None;
        }
        (0..now).rev().filter(|&ply| self.keys[ply] == self.keys[now]).nth(1)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error(transparent)]
    Illegal(#[from] MoveError),
    #[error("it goes on after ending by {}", .0.ending)]
    PastTheEnd(Verdict),
}

/// Follows one game from its start and judges it after every ply.
#[derive(Clone, Debug)]
pub struct Referee {
    start: Board,
    board: Board,
    pub(crate) history: History,
    legal: MoveList,
}

impl Referee {
    /// It judges by the default rules.
    pub fn new(start: Board) -> Referee {
        Referee::at(start.clone(), History::starting_at(&start), start)
    }

    /// Takes up a game that no rule has ended before its last move. Much faster than playing it.
    pub fn replay(start: Board, moves: impl Iterator<Item = Move>) -> Result<Referee, ReplayError> {
        let (mut board, mut history) = (start.clone(), History::starting_at(&start));
        for next in moves {
            board.check(next)?;
            if let Some(verdict) = board.verdict_by_rule(&history) {
                return Err(ReplayError::PastTheEnd(verdict));
            }
            history.record(&mut board, next);
        }
        Ok(Referee::at(board, history, start))
    }

    fn at(board: Board, history: History, start: Board) -> Referee {
        let mut legal = MoveList::new();
        board.legal_moves(&mut legal);
        Referee { start, board, history, legal }
    }

    /// Rules differ only on who loses a repetition, and never on when a game ends, so they can be set at any ply.
    pub fn with_rules(mut self, rules: Rules) -> Referee {
        self.history.rules = rules;
        self
    }

    pub fn rules(&self) -> Rules {
        self.history.rules
    }

    /// Whether the present position has stood before.
    pub fn is_repeat(&self) -> bool {
        self.history.keys[..self.history.moves.len()].contains(&self.board.key())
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
        self.board.verdict_by_rule(&self.history)
    }

    /// If a game of xiangqi ends here by repetition, what each of the moves that were judged checked or chased.
    pub fn conduct(&self) -> Vec<Conduct> {
        let Board::Xiangqi(position) = &self.board else { return Vec::new() };
        Repetition::find(position, &self.history).map_or(Vec::new(), |repetition| repetition.conduct())
    }

    pub fn play(&mut self, candidate: Move) -> Result<(), MoveError> {
        self.play_unchecked(self.board.check(candidate)?);
        Ok(())
    }

    /// A copy of the game in which one of [`Referee::legal_moves`] has been played.
    pub fn after(&self, legal: Move) -> Referee {
        let mut next = self.clone();
        next.play_unchecked(legal);
        next
    }

    /// Becomes a copy of `game` in which these legal moves have been played. It reuses its memory, and generates
    /// moves only at the end, so a search can call it for every line.
    pub fn branch_from(&mut self, game: &Referee, line: impl Iterator<Item = Move>) {
        self.start.clone_from(&game.start);
        self.board.clone_from(&game.board);
        self.history.rules = game.history.rules;
        self.history.moves.clone_from(&game.history.moves);
        self.history.checks.clone_from(&game.history.checks);
        self.history.keys.clone_from(&game.history.keys);
        line.for_each(|legal| self.history.record(&mut self.board, legal));
        self.board.legal_moves(&mut self.legal);
    }

    /// The move must be one of [`Referee::legal_moves`].
    pub fn play_unchecked(&mut self, legal: Move) {
        self.history.record(&mut self.board, legal);
        self.board.legal_moves(&mut self.legal);
    }
}
