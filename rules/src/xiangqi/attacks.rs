//! Where each kind of piece reaches, from tables built at compile time.

use super::{SQUARES, Squares};
use crate::Side;

/// The occupied squares, kept by rank and by file so that a line's contents are one shift away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Occupancy {
    pub squares: Squares,
    by_file: u128,
}

impl Occupancy {
    #[inline]
    pub fn set(&mut self, square: u8) {
        self.squares |= Squares::only(square);
        self.by_file |= BY_FILE[square as usize];
    }

    #[inline]
    pub fn clear(&mut self, square: u8) {
        self.squares = self.squares - Squares::only(square);
        self.by_file &= !BY_FILE[square as usize];
    }

    /// Every square up to and including the first piece in each direction.
    #[inline]
    pub fn chariot(&self, square: u8) -> Squares {
        self.along_lines(square, &OPEN_LINE)
    }

    /// Every square behind the first piece in each direction, up to and including the second.
    #[inline]
    pub fn cannon(&self, square: u8) -> Squares {
        self.along_lines(square, &SCREENED_LINE)
    }

    #[inline]
    fn along_lines(&self, square: u8, lines: &Lines) -> Squares {
        let (rank, file) = (square as usize / 9, square as usize % 9);
        let on_rank = (self.squares.0 >> (rank * 9)) as usize & 511;
        let on_file = (self.by_file >> (file * 10)) as usize & 1023;
        let across = u128::from(lines[file][on_rank] & 511) << (rank * 9);
        Squares(across | FIRST_FILE[lines[rank][on_file] as usize & 1023] << file)
    }

    #[inline]
    pub fn horse(&self, square: u8) -> Squares {
        Squares(HORSE[square as usize][self.neighbours(square, ORTHOGONAL)])
    }

    /// The squares from which a horse would attack this one.
    #[inline]
    pub fn horse_sources(&self, square: u8) -> Squares {
        Squares(HORSE_SOURCES[square as usize][self.neighbours(square, DIAGONAL)])
    }

    #[inline]
    pub fn elephant(&self, square: u8) -> Squares {
        Squares(ELEPHANT[square as usize][self.neighbours(square, DIAGONAL)])
    }

    /// One bit for each step that meets a piece. Steps off the board give noise that the tables ignore.
    #[inline]
    fn neighbours(&self, square: u8, steps: Steps) -> usize {
        let around = (self.squares.0 << 10 >> (square & 127)) as usize;
        let bit = |index: usize| (around >> (10 + steps[index].0 * 9 + steps[index].1) & 1) << index;
        bit(0) | bit(1) | bit(2) | bit(3)
    }
}

#[inline]
pub(super) fn advisor(square: u8) -> Squares {
    Squares(ADVISOR[square as usize])
}

#[inline]
pub(super) fn general(square: u8) -> Squares {
    Squares(GENERAL[square as usize])
}

/// Everything that these soldiers attack.
#[inline]
pub(super) fn soldiers(side: Side, soldiers: Squares) -> Squares {
    let crossed = (soldiers - Squares::home(side)).0;
    let edge = FIRST_FILE[1023];
    let sideways = (crossed & !edge) >> 1 | (crossed << 1) & !edge;
    let forward = if side == Side::First { soldiers.0 << 9 } else { soldiers.0 >> 9 };
    Squares(forward | sideways) & Squares::ALL
}

/// The square's four diagonal neighbours, where the legs of horses that attack it are.
#[inline]
pub(super) fn diagonal_neighbours(square: u8) -> Squares {
    Squares(DIAGONAL_NEIGHBOURS[square as usize])
}

#[inline]
pub(super) fn orthogonal_neighbours(square: u8) -> Squares {
    Squares(ORTHOGONAL_NEIGHBOURS[square as usize])
}

/// The squares strictly between two on one rank or file.
#[inline]
pub(super) fn between(a: u8, b: u8) -> Squares {
    let (low, high) = (a.min(b), a.max(b));
    let span = Squares::only(high).0 - Squares::only(low + 1).0;
    Squares(if high - low < 9 { span } else { span & FIRST_FILE[1023] << (low % 9) })
}

/// The rank and the file of this square, without it.
#[inline]
pub(super) fn lines(square: u8) -> Squares {
    Squares((511 << (square - square % 9)) ^ FIRST_FILE[1023] << (square % 9))
}

/// Changes of rank and file.
type Steps = [(i32, i32); 4];
const ORTHOGONAL: Steps = [(-1, 0), (0, -1), (0, 1), (1, 0)];
const DIAGONAL: Steps = [(-1, -1), (-1, 1), (1, -1), (1, 1)];

/// An array built at compile time from each index.
macro_rules! table {
    ($length:expr, $zero:expr, |$index:ident| $value:expr) => {{
        let mut table = [$zero; $length];
        let mut $index = 0;
        while $index < $length {
            table[$index] = $value;
            $index += 1;
        }
        table
    }};
}
pub(super) use table;

/// For each square and each set of blocked steps, the union of `$reach` over the steps left open.
macro_rules! leaps {
    ($steps:expr, |$square:ident, $rank:ident, $file:ident| $reach:expr) => {
        table!(SQUARES, [0; 16], |$square| {
            let each = table!(4, 0u128, |step| {
                let ($rank, $file) = $steps[step];
                $reach
            });
            table!(16, 0, |blocked| union(each, blocked))
        })
    };
}

const fn union(each: [u128; 4], left_out: usize) -> u128 {
    let kept = table!(4, 0, |step| if left_out >> step & 1 == 0 { each[step] } else { 0 });
    kept[0] | kept[1] | kept[2] | kept[3]
}

const fn offset(square: usize, ranks: i32, files: i32) -> u128 {
    let (rank, file) = (square as i32 / 9 + ranks, square as i32 % 9 + files);
    if rank < 0 || rank > 9 || file < 0 || file > 8 { 0 } else { 1 << (rank * 9 + file) }
}

const fn one_step(square: usize, steps: Steps) -> u128 {
    union(table!(4, 0, |step| offset(square, steps[step].0, steps[step].1)), 0)
}

const fn owner(square: usize) -> Side {
    Side::BOTH[square / 45]
}

static HORSE: [[u128; 16]; SQUARES] = leaps!(ORTHOGONAL, |square, rank, file| {
    offset(square, 2 * rank + file, 2 * file + rank) | offset(square, 2 * rank - file, 2 * file - rank)
});
static HORSE_SOURCES: [[u128; 16]; SQUARES] =
    leaps!(DIAGONAL, |square, rank, file| offset(square, 2 * rank, file) | offset(square, rank, 2 * file));
static ELEPHANT: [[u128; 16]; SQUARES] =
    leaps!(DIAGONAL, |square, rank, file| offset(square, 2 * rank, 2 * file)
        & Squares::home(owner(square)).0);
static DIAGONAL_NEIGHBOURS: [u128; SQUARES] = table!(SQUARES, 0, |square| one_step(square, DIAGONAL));
static ORTHOGONAL_NEIGHBOURS: [u128; SQUARES] = table!(SQUARES, 0, |square| one_step(square, ORTHOGONAL));
static ADVISOR: [u128; SQUARES] =
    table!(SQUARES, 0, |square| one_step(square, DIAGONAL) & Squares::palace(owner(square)).0);
static GENERAL: [u128; SQUARES] =
    table!(SQUARES, 0, |square| one_step(square, ORTHOGONAL) & Squares::palace(owner(square)).0);
static BY_FILE: [u128; SQUARES] = table!(SQUARES, 0, |square| 1 << (square % 9 * 10 + square / 9));

/// Ten bits laid up the first file.
static FIRST_FILE: [u128; 1024] = table!(1024, 0, |bits| {
    let (mut squares, mut rank) = (0, 0);
    while rank < 10 {
        squares |= (bits as u128 >> rank & 1) << (rank * 9);
        rank += 1;
    }
    squares
});

/// For each place on a line of ten and each filling of that line, the places reached.
type Lines = [[u16; 1024]; 10];
static OPEN_LINE: Lines = lines_behind(0);
static SCREENED_LINE: Lines = lines_behind(1);

const fn lines_behind(screens: u32) -> Lines {
    const fn ray(mut place: i32, step: i32, filled: usize, screens: u32) -> u16 {
        let (mut reached, mut passed) = (0, 0);
        place += step;
        while place >= 0 && place < 10 && passed <= screens {
            if passed == screens {
                reached |= 1 << place;
            }
            passed += (filled >> place & 1) as u32;
            place += step;
        }
        reached
    }
    table!(10, [0; 1024], |place| {
        table!(1024, 0, |filled| ray(place as i32, 1, filled, screens)
            | ray(place as i32, -1, filled, screens))
    })
}
