//! What attacks and defends what, on one board or on a board in each lane. Pins are ignored.

use std::ops::{BitAnd, BitOr, Not, Shl, Shr};

use herd_rules::{
    Side,
    chess::{
        Position,
        bitboards::{BitBoard, Color, File, Piece},
    },
};

/// A set of squares with a bit for each, or a vector of such sets.
pub(super) trait Bits:
    Copy
    + BitAnd<Output = Self>
    + BitAnd<u64, Output = Self>
    + BitOr<Output = Self>
    + Not<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
}

impl<T> Bits for T where
    T: Copy
        + BitAnd<Output = T>
        + BitAnd<u64, Output = T>
        + BitOr<Output = T>
        + Not<Output = T>
        + Shl<u32, Output = T>
        + Shr<u32, Output = T>
{
}

/// Where the pieces stand.
#[derive(Clone)]
pub(super) struct Placement<T> {
    pub kinds: [T; Piece::NUM],
    pub colours: [T; Color::NUM],
}

impl Placement<u64> {
    #[inline(always)]
    pub fn of(position: &Position) -> Placement<u64> {
        let board = position.bitboards();
        Placement {
            kinds: Piece::ALL.map(|kind| board.pieces(kind).0),
            colours: Color::ALL.map(|colour| board.colors(colour).0),
        }
    }

    /// The placement as it looks with this side as White.
    #[inline(always)]
    pub fn seen_by(&self, side: Side) -> Placement<u64> {
        Placement {
            kinds: self.kinds.map(|pieces| seen_by(side, pieces)),
            colours: [side, !side].map(|owner| seen_by(side, self.colours[owner as usize])),
        }
    }
}

/// The squares as a player sees them, sitting at the bottom with the queen's side on the left.
#[inline(always)]
pub(super) fn seen_by(side: Side, squares: u64) -> u64 {
    if side == Side::First { squares } else { squares.swap_bytes() }
}

/// A side's part of a position.
#[derive(Clone, Copy, Default)]
pub(super) struct Threats<T> {
    /// What it attacks or defends.
    pub reach: T,
    /// Its pieces that the enemy would gain by taking.
    pub hanging: T,
    /// The squares next to its king.
    pub near_king: T,
}

/// The squares attacked by ever more valuable pieces. Each set includes the one before.
struct Reach<T> {
    pawns: T,
    minors: T,
    rooks: T,
    all: T,
}

impl<T: Bits> Placement<T> {
    /// Works out the threats of White and of Black.
    #[inline(always)]
    pub fn threats(&self) -> [Threats<T>; 2] {
        let white = self.reach(Color::White);
        let black = self.reach(Color::Black);
        [self.threats_of(Color::White, &white, &black), self.threats_of(Color::Black, &black, &white)]
    }

    #[inline(always)]
    pub fn pieces(&self, colour: Color, kind: Piece) -> T {
        self.kinds[kind as usize] & self.colours[colour as usize]
    }

    #[inline(always)]
    pub fn empty(&self) -> T {
        !(self.colours[0] | self.colours[1])
    }

    #[inline(always)]
    fn reach(&self, colour: Color) -> Reach<T> {
        let empty = self.empty();
        let forward = step(self.pieces(colour, Piece::Pawn), if colour == Color::White { 1 } else { -1 }, 0);
        let pawns = step(forward, 0, -1) | step(forward, 0, 1);
        let minors = pawns
            | knights(self.pieces(colour, Piece::Knight))
            | diagonals(self.pieces(colour, Piece::Bishop), empty);
        let rooks = minors | lines(self.pieces(colour, Piece::Rook), empty);
        let queens = self.pieces(colour, Piece::Queen);
        let all = rooks
            | diagonals(queens, empty)
            | lines(queens, empty)
            | around(self.pieces(colour, Piece::King));
        Reach { pawns, minors, rooks, all }
    }

    #[inline(always)]
    fn threats_of(&self, colour: Color, own: &Reach<T>, enemy: &Reach<T>) -> Threats<T> {
        let [_, knights, bishops, rooks, queens, _] = self.kinds;
        let outvalued = (enemy.pawns & (knights | bishops)) | (enemy.minors & rooks) | (enemy.rooks & queens);
        Threats {
            reach: own.all,
            hanging: self.colours[colour as usize] & ((enemy.all & !own.all) | outvalued),
            near_king: around(self.pieces(colour, Piece::King)),
        }
    }
}

/// Moves every square by so many ranks and up to two files, and drops those that leave the board.
#[inline(always)]
pub(super) fn step<T: Bits>(squares: T, ranks: i32, files: i32) -> T {
    shift(squares, 8 * ranks + files) & reachable_files(files)
}

/// The files that a step of so many files can end on.
#[inline(always)]
const fn reachable_files(files: i32) -> u64 {
    let rank = if files < 0 { 0xffu8 >> -files } else { 0xff << files };
    let BitBoard(first_file) = File::A.bitboard();
    rank as u64 * first_file
}

#[inline(always)]
fn shift<T: Bits>(squares: T, by: i32) -> T {
    if by < 0 { squares >> by.unsigned_abs() } else { squares << by.unsigned_abs() }
}

/// Every square in one direction, up to and including the first piece. Each round doubles the distance covered.
#[inline(always)]
fn slide<T: Bits>(mut pieces: T, empty: T, ranks: i32, files: i32) -> T {
    let mut passable = empty & reachable_files(files);
    for distance in [1, 2, 4] {
        let by = distance * (8 * ranks + files);
        pieces = pieces | (shift(pieces, by) & passable);
        passable = passable & shift(passable, by);
    }
    step(pieces, ranks, files)
}

#[inline(always)]
fn lines<T: Bits>(pieces: T, empty: T) -> T {
    slide(pieces, empty, 1, 0)
        | slide(pieces, empty, -1, 0)
        | slide(pieces, empty, 0, 1)
        | slide(pieces, empty, 0, -1)
}

#[inline(always)]
fn diagonals<T: Bits>(pieces: T, empty: T) -> T {
    slide(pieces, empty, 1, 1)
        | slide(pieces, empty, 1, -1)
        | slide(pieces, empty, -1, 1)
        | slide(pieces, empty, -1, -1)
}

#[inline(always)]
fn knights<T: Bits>(pieces: T) -> T {
    let one_aside = step(pieces, 0, -1) | step(pieces, 0, 1);
    let two_aside = step(pieces, 0, -2) | step(pieces, 0, 2);
    step(one_aside, 2, 0) | step(one_aside, -2, 0) | step(two_aside, 1, 0) | step(two_aside, -1, 0)
}

#[inline(always)]
fn around<T: Bits>(king: T) -> T {
    let aside = step(king, 0, -1) | step(king, 0, 1);
    aside | step(aside | king, 1, 0) | step(aside | king, -1, 0)
}
