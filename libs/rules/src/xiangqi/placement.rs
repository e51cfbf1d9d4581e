use super::{
    Kind, Piece, SQUARES, Squares,
    attacks::{self, Occupancy},
};
use crate::Side;

/// Where the pieces stand, with no side to move and no history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pieces: [Option<Piece>; SQUARES],
    generals: [u8; 2],
    by_kind: [Squares; 7],
    by_side: [Squares; 2],
    pub(super) occupancy: Occupancy,
}

impl Placement {
    pub(super) fn empty() -> Placement {
        Placement {
            pieces: [None; SQUARES],
            generals: [0; 2],
            by_kind: [Squares::NONE; 7],
            by_side: [Squares::NONE; 2],
            occupancy: Occupancy::default(),
        }
    }

    #[inline]
    pub fn piece_on(&self, square: u8) -> Option<Piece> {
        self.pieces[square as usize]
    }

    #[inline]
    pub fn of_side(&self, side: Side) -> Squares {
        self.by_side[side as usize]
    }

    #[inline]
    pub fn of_kind(&self, kind: Kind) -> Squares {
        self.by_kind[kind as usize]
    }

    #[inline]
    pub fn of(&self, side: Side, kind: Kind) -> Squares {
        self.of_side(side) & self.of_kind(kind)
    }

    #[inline]
    pub fn occupied(&self) -> Squares {
        self.by_side[0] | self.by_side[1]
    }

    #[inline]
    pub fn general(&self, side: Side) -> u8 {
        self.generals[side as usize]
    }

    /// Every piece with its square.
    #[inline]
    pub fn pieces(&self) -> impl Iterator<Item = (u8, Piece)> {
        self.occupied().filter_map(|square| Some((square, self.piece_on(square)?)))
    }

    /// The square must be empty.
    #[inline]
    pub(super) fn put(&mut self, square: u8, piece: Piece) {
        self.pieces[square as usize] = Some(piece);
        self.by_kind[piece.kind() as usize] |= Squares::only(square);
        self.by_side[piece.side() as usize] |= Squares::only(square);
        self.occupancy.set(square);
        if piece.kind() == Kind::General {
            self.generals[piece.side() as usize] = square;
        }
    }

    #[inline]
    fn take(&mut self, square: u8) -> Option<Piece> {
        let piece = self.pieces[square as usize].take()?;
        self.by_kind[piece.kind() as usize] ^= Squares::only(square);
        self.by_side[piece.side() as usize] ^= Squares::only(square);
        self.occupancy.clear(square);
        Some(piece)
    }

    /// Moves a piece, whatever the rules say, and returns what stood in its way.
    #[inline]
    pub fn shift(&mut self, from: u8, to: u8) -> Option<Piece> {
        let captured = self.take(to);
        if let Some(piece) = self.take(from) {
            self.put(to, piece);
        }
        captured
    }

    /// Where such a piece on this square could capture, if an enemy stood there. Pins are ignored.
    #[inline(always)]
    pub fn attacks(&self, side: Side, kind: Kind, square: u8) -> Squares {
        match kind {
            Kind::Soldier => attacks::soldier(side, square),
            Kind::Advisor => attacks::advisor(square),
            Kind::Elephant => self.occupancy.elephant(square),
            Kind::Horse => self.occupancy.horse(square),
            Kind::Cannon => self.occupancy.cannon(square),
            Kind::Chariot => self.occupancy.chariot(square),
            Kind::General => attacks::general(square),
        }
    }

    /// Everything that the side's soldiers attack or defend.
    #[inline(always)]
    pub fn soldier_attacks(&self, side: Side) -> Squares {
        attacks::soldiers(side, self.of(side, Kind::Soldier))
    }

    /// Where such a piece on this square could move, if its general's safety did not matter.
    #[inline(always)]
    pub fn destinations(&self, side: Side, kind: Kind, square: u8) -> Squares {
        let attacked = self.attacks(side, kind, square);
        if kind == Kind::Cannon {
            (attacked & self.of_side(!side)) | (self.occupancy.chariot(square) - self.occupied())
        } else {
            attacked - self.of_side(side)
        }
    }

    /// Whether the side's general is attacked, or faces the other.
    #[inline]
    pub fn in_check(&self, side: Side) -> bool {
        self.threatens(self.of_side(!side), !side, self.general(side), &self.occupancy)
    }

    /// Whether this move by `side` leaves its general safe.
    #[inline]
    pub(super) fn is_safe(&self, side: Side, from: u8, to: u8) -> bool {
        let mut occupancy = self.occupancy;
        occupancy.clear(from);
        occupancy.set(to);
        let general = if from == self.general(side) { to } else { self.general(side) };
        !self.threatens(self.of_side(!side) - Squares::only(to), !side, general, &occupancy)
    }

    /// Whether `side` attacks an enemy piece once it has made this move.
    #[inline]
    pub(super) fn can_take_after(&self, side: Side, from: u8, to: u8) -> bool {
        let mut occupancy = self.occupancy;
        occupancy.clear(from);
        let guards = (attacks::advisor(to) & self.of_kind(Kind::Advisor))
            | (attacks::general(to) & self.of_kind(Kind::General));
        let elephants = occupancy.elephant(to) & self.of_kind(Kind::Elephant);
        let pieces = self.of_side(side);
        (Squares::palace(side).has(to) && guards.meets(pieces))
            || elephants.meets(pieces)
            || self.threatens(pieces - self.of_kind(Kind::General), side, to, &occupancy)
    }

    /// Whether one of these pieces of `side` would take a general on `target`.
    #[inline(always)]
    fn threatens(&self, pieces: Squares, side: Side, target: u8, occupancy: &Occupancy) -> bool {
        // Generals never share a rank, so the enemy's acts as a chariot.
        let straight =
            occupancy.chariot(target) & (self.of_kind(Kind::Chariot) | self.of_kind(Kind::General));
        let screened = occupancy.cannon(target) & self.of_kind(Kind::Cannon);
        let leaping = occupancy.horse_sources(target) & self.of_kind(Kind::Horse);
        let stepping = attacks::soldier_sources(side, target) & self.of_kind(Kind::Soldier);
        (straight | screened | leaping | stepping).meets(pieces)
    }
}
