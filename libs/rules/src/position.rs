use crate::{History, Move, MoveList, Side, Verdict};

/// The rules of one game. A position is valid by construction.
pub trait Position: Clone {
    fn fen(&self) -> String;
    fn side_to_move(&self) -> Side;
    /// The number of the move about to be played, as in a FEN.
    fn move_number(&self) -> u32;
    /// Equal for positions that count as the same in a repetition.
    fn key(&self) -> u64;
    fn in_check(&self) -> bool;

    /// Replaces the list's contents, in an order that depends on the position alone.
    fn legal_moves(&self, moves: &mut MoveList);
    /// The legal moves that capture.
    fn legal_captures(&self, moves: &mut MoveList);
    /// Leaves those of these legal moves that give check, and a few others. It plays none of them.
    fn keep_possible_checks(&self, moves: &mut MoveList);
    fn count_legal_moves(&self) -> usize;
    fn is_legal(&self, candidate: Move) -> bool;
    /// The move must be legal: any other may panic or leave nonsense.
    fn play_unchecked(&mut self, legal: Move);

    /// What the piece that makes this move is worth, in hundredths of a soldier or pawn.
    fn mover_value(&self, legal: Move) -> i32;
    /// What the captured piece is worth, or 0.
    fn captured_value(&self, legal: Move) -> i32;
    /// Whether the opponent could take the piece that makes this move. Pins are ignored.
    fn can_be_retaken(&self, legal: Move) -> bool;
    /// A rough worth of the position to the side to move: material and placement.
    fn evaluate(&self) -> i32;

    /// How the game ends when the side to move has no legal move.
    fn verdict_without_moves(&self) -> Verdict;
    /// Whether a rule ends the game here although legal moves remain.
    fn verdict_by_rule(&self, history: &History) -> Option<Verdict>;
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad FEN {fen:?}: {cause}")]
pub struct FenError {
    fen: String,
    cause: String,
}

impl FenError {
    pub(crate) fn new(fen: &str, cause: impl ToString) -> FenError {
        FenError { fen: fen.chars().take(120).collect(), cause: cause.to_string() }
    }
}

/// Counts the sequences of `depth` legal moves.
pub fn perft(position: &impl Position, depth: u32) -> u64 {
    match depth {
        0 => 1,
        1 => position.count_legal_moves() as u64,
        _ => {
            let mut moves = MoveList::new();
            position.legal_moves(&mut moves);
            let after = |&legal: &Move| {
                let mut next = position.clone();
                next.play_unchecked(legal);
                perft(&next, depth - 1)
            };
            moves.iter().map(after).sum()
        }
    }
}
