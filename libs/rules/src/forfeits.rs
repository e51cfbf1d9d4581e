//! The moves that lose a game of xiangqi by perpetual check or perpetual chase.

use std::borrow::Cow;

use crate::{Board, Move, Outcome, Position, Referee, Side};

/// Later is greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Forfeit {
    AtOnce,
    /// The opponent has a reply that completes the repetition.
    AfterReply,
    Never,
}

impl Referee {
    /// These legal moves, in order, without those that lose by repetition at once or on the opponent's reply.
    /// If all of them lose, those that lose latest are kept. They are only copied when a repetition is near.
    pub fn without_forfeits<'a>(&self, moves: &'a [Move]) -> Cow<'a, [Move]> {
        let repeating = self.moves_that_may_repeat();
        if repeating.is_empty() || !self.was_forcing() {
            return Cow::Borrowed(moves);
        }
        let forfeit = |legal: &Move| match repeating.contains(legal) {
            true => self.forfeit(*legal),
            false => Forfeit::Never,
        };
        let forfeits: Vec<Forfeit> = moves.iter().map(forfeit).collect();
        let latest = forfeits.iter().max();
        let kept = moves.iter().zip(&forfeits).filter(|&(_, forfeit)| Some(forfeit) == latest);
        kept.map(|(&legal, _)| legal).collect()
    }

    /// The keys of the positions whose next return would have a repetition judged, and so may lose the game.
    pub fn keys_near_forfeit(&self) -> Vec<u64> {
        let Board::Xiangqi(position) = self.board() else { return Vec::new() };
        let keys = &self.history.keys[self.moves().len().saturating_sub(position.plies_since_capture())..];
        (4..keys.len()).filter(|&ply| keys[..ply].contains(&keys[ply])).map(|ply| keys[ply]).collect()
    }

    /// Whether the last move of the side to move checked or chased, as all of a loser's must.
    fn was_forcing(&self) -> bool {
        matches!(self.board(), Board::Xiangqi(position) if position.was_forcing(&self.history))
    }

    fn forfeit(&self, legal: Move) -> Forfeit {
        let mover = self.board().side_to_move();
        let next = self.after(legal);
        if next.is_forfeited_by(mover) {
            return Forfeit::AtOnce;
        }
        let completes = |&reply: &Move| next.after(reply).is_forfeited_by(mover);
        match next.verdict().is_none() && next.moves_that_may_repeat().iter().any(completes) {
            true => Forfeit::AfterReply,
            false => Forfeit::Never,
        }
    }

    fn is_forfeited_by(&self, side: Side) -> bool {
        self.verdict().is_some_and(|verdict| {
            verdict.ending.is_perpetual() && verdict.outcome == Outcome::win_for(!side)
        })
    }

    /// Includes every legal move that, alone or with a reply, returns to a position that has stood twice.
    ///
    /// It runs before each move of a model, so it plays nothing. It walks back through the game, and keeps for
    /// each side the squares that are filled differently from now. One move can undo two such squares.
    fn moves_that_may_repeat(&self) -> Vec<Move> {
        let Board::Xiangqi(position) = self.board() else { return Vec::new() };
        let first = self.moves().len().saturating_sub(position.plies_since_capture());
        let keys = &self.history.keys[first..];
        let moves = &self.moves()[first..];
        let mut found = Vec::new();
        let mut ours = 0;
        let mut theirs = 0;
        let mut ply = moves.len();
        // The first four positions cannot have stood before.
        while ply > 5 {
            ply -= 2;
            ours ^= squares(moves[ply]);
            theirs ^= squares(moves[ply + 1]);
            if ours.count_ones() != 2 {
                continue;
            }
            let has_stood_before = |ply: usize| keys[..ply].contains(&keys[ply]);
            let returns_with_reply = theirs.count_ones() == 2 && has_stood_before(ply);
            if returns_with_reply || (theirs == squares(moves[ply - 1]) && has_stood_before(ply - 1)) {
                found.extend(self.legal_moves().iter().filter(|&&legal| squares(legal) == ours));
            }
        }
        found
    }
}

/// A move's two squares. Squares 64 apart share a bit, which no move joins and which only adds false alarms.
fn squares(played: Move) -> u64 {
    1 << (played.from() % 64) | 1 << (played.to() % 64)
}
