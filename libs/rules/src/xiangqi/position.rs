use std::sync::LazyLock;

use super::{Piece, Placement, SQUARES, Squares, attacks::table, evaluation, judge, mirror};
use crate::{Ending, Game, History, Move, MoveList, Side, Verdict};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    placement: Placement,
    side: Side,
    in_check: bool,
    key: u64,
    pub(super) clock: judge::Clock,
    move_number: u32,
    /// The evaluation, for Red.
    balance: i32,
}

impl Position {
    pub fn start() -> Position {
        static START: LazyLock<Position> = LazyLock::new(|| {
            Position::from_fen("rnbakabnr/9/1c5c1/p1p1p1p1p/9/9/P1P1P1P1P/1C5C1/9/RNBAKABNR w")
                .expect("the starting position is valid")
        });
        START.clone()
    }

    pub(super) fn new(placement: Placement, side: Side, clock: judge::Clock, move_number: u32) -> Position {
        let turn = if side == Side::Second { TURN_KEY } else { 0 };
        Position {
            key: placement.pieces().fold(turn, |key, (square, piece)| key ^ piece_key(piece, square)),
            balance: placement.pieces().map(|(square, piece)| evaluation::worth_to_red(piece, square)).sum(),
            in_check: placement.in_check(side),
            placement,
            side,
            clock,
            move_number,
        }
    }

    #[inline]
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// The position with left and right swapped.
    pub fn mirrored(&self) -> Position {
        let mut placement = Placement::empty();
        for (square, piece) in self.placement.pieces() {
            placement.put(mirror(square), piece);
        }
        Position::new(placement, self.side, self.clock, self.move_number)
    }

    #[inline]
    fn moves_to(&self, wanted: Squares, moves: &mut MoveList) {
        moves.clear();
        self.placement.each_legal(self.side, self.in_check, wanted, |from, destinations| {
            moves.extend(destinations.map(|to| Move::xiangqi(from, to)));
        });
    }

    #[inline]
    fn value_on(&self, square: u8) -> i32 {
        self.placement.piece_on(square).map_or(0, |piece| evaluation::value(piece.kind()))
    }
}

impl crate::Position for Position {
    fn fen(&self) -> String {
        self.write_fen()
    }

    #[inline]
    fn side_to_move(&self) -> Side {
        self.side
    }

    fn move_number(&self) -> u32 {
        self.move_number
    }

    #[inline]
    fn key(&self) -> u64 {
        self.key
    }

    #[inline]
    fn in_check(&self) -> bool {
        self.in_check
    }

    fn legal_moves(&self, moves: &mut MoveList) {
        self.moves_to(Squares::ALL, moves);
    }

    fn legal_captures(&self, moves: &mut MoveList) {
        self.moves_to(self.placement.of_side(!self.side), moves);
    }

    fn keep_possible_checks(&self, moves: &mut MoveList) {
        self.placement.keep_possible_checks(self.side, moves);
    }

    #[inline]
    fn count_legal_moves(&self) -> usize {
        self.placement.count_legal_moves(self.side, self.in_check)
    }

    #[inline]
    fn is_legal(&self, candidate: Move) -> bool {
        candidate.game() == Game::Xiangqi
            && usize::from(candidate.from()) < SQUARES
            && self.placement.of_side(self.side).has(candidate.from())
            && self.placement.allows(candidate.from(), candidate.to())
    }

    #[inline]
    fn play_unchecked(&mut self, legal: Move) {
        let (from, to) = (legal.from(), legal.to());
        let piece = self.placement.piece_on(from).expect("a legal move starts from a piece");
        let captured = self.placement.shift(from, to);
        self.key ^= piece_key(piece, from) ^ piece_key(piece, to) ^ TURN_KEY;
        self.balance += evaluation::worth_to_red(piece, to) - evaluation::worth_to_red(piece, from);
        self.in_check = self.placement.in_check(!self.side);
        match captured {
            Some(captured) => {
                self.key ^= piece_key(captured, to);
                self.balance -= evaluation::worth_to_red(captured, to);
                self.clock = judge::Clock::default();
            }
            None => self.clock.tick(self.side, self.in_check),
        }
        self.move_number = self.move_number.saturating_add(self.side as u32);
        self.side = !self.side;
    }

    #[inline]
    fn mover_value(&self, legal: Move) -> i32 {
        self.value_on(legal.from())
    }

    #[inline]
    fn captured_value(&self, legal: Move) -> i32 {
        self.value_on(legal.to())
    }

    #[inline]
    fn can_be_retaken(&self, legal: Move) -> bool {
        self.placement.can_take_after(!self.side, legal.from(), legal.to())
    }

    #[inline]
    fn evaluate(&self) -> i32 {
        if self.side == Side::First { self.balance } else { -self.balance }
    }

    fn verdict_without_moves(&self) -> Verdict {
        Verdict::loss_for(self.side, if self.in_check { Ending::Checkmate } else { Ending::Stalemate })
    }

    fn verdict_by_rule(&self, history: &History) -> Option<Verdict> {
        judge::verdict(self, history)
    }
}

/// The SplitMix64 generator's output for this index.
const fn scramble(index: usize) -> u64 {
    let mut bits = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

const TURN_KEY: u64 = scramble(16 * SQUARES);

#[inline]
fn piece_key(piece: Piece, square: u8) -> u64 {
    static KEYS: [u64; 16 * SQUARES] = table!(16 * SQUARES, 0, |index| scramble(index));
    KEYS[piece.index() * SQUARES + square as usize]
}
