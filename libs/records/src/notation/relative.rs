//! Xiangqi moves as the mover sees them, which is what WXF and Chinese notation both spell.

use arrayvec::ArrayVec;
use herd_rules::{
    Move, Position as _, Side,
    xiangqi::{FILES, Kind, Position, RANKS},
};

use super::Fits;
use super::Flaw;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Relative {
    pub(super) kind: Kind,
    /// From 1 on the mover's right.
    pub(super) file: Option<u8>,
    pub(super) order: Option<Order>,
    pub(super) direction: Direction,
    /// Ranks for a move along a file, else the file reached.
    pub(super) amount: u8,
    /// The side whose numerals a Chinese move is written in.
    pub numerals: Option<Side>,
}

/// Which of several like pieces on a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    Front,
    Middle,
    Rear,
    /// From 1 at the front. With no file named, the count runs on through every file that holds several,
    /// from the mover's right.
    Nth(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Direction {
    Forward,
    Backward,
    Sideways,
}

/// A square from the mover's side: its file from 1 on the right, its rank from 0 at the back.
#[derive(Clone, Copy)]
struct Point {
    file: u8,
    rank: u8,
}

impl Point {
    fn of(square: u8, side: Side) -> Point {
        let (file, rank) = (square % FILES, square / FILES);
        match side {
            Side::First => Point { file: FILES - file, rank },
            Side::Second => Point { file: file + 1, rank: RANKS - 1 - rank },
        }
    }

    fn square(self, side: Side) -> u8 {
        match side {
            Side::First => self.rank * FILES + FILES - self.file,
            Side::Second => (RANKS - 1 - self.rank) * FILES + self.file - 1,
        }
    }
}

/// Where a piece stands among the others of its kind.
pub(super) struct Standing {
    /// How many share its file, itself included.
    pub on_file: u8,
    /// From 1 at the front of its file.
    pub nth_on_file: u8,
    /// From 1, among all that share a file with another.
    pub nth_stacked: u8,
    /// Whether another file also holds several.
    pub has_rival_file: bool,
}

impl Standing {
    fn of(piece: Point, peers: &[Point]) -> Standing {
        let count = |test: &dyn Fn(&Point) -> bool| peers.iter().filter(|peer| test(peer)).count() as u8;
        let is_stacked = |one: &Point| count(&|peer| peer.file == one.file) > 1;
        let nth_on_file = count(&|peer| peer.file == piece.file && peer.rank >= piece.rank);
        Standing {
            on_file: count(&|peer| peer.file == piece.file),
            nth_on_file,
            nth_stacked: nth_on_file + count(&|peer| peer.file < piece.file && is_stacked(peer)),
            has_rival_file: peers.iter().any(|peer| peer.file != piece.file && is_stacked(peer)),
        }
    }

    /// Front, middle or rear, where one of them says which this is on its file.
    pub fn order(&self) -> Option<Order> {
        [Order::Front, Order::Middle, Order::Rear].into_iter().find(|&order| self.is(order, true))
    }

    fn is(&self, order: Order, file_is_named: bool) -> bool {
        self.on_file > 1
            && match order {
                Order::Front => self.nth_on_file == 1,
                Order::Middle => self.nth_on_file * 2 == self.on_file + 1,
                Order::Rear => self.nth_on_file == self.on_file,
                Order::Nth(nth) => nth == if file_is_named { self.nth_on_file } else { self.nth_stacked },
            }
    }
}

fn peers(position: &Position, kind: Kind) -> ArrayVec<Point, 5> {
    let side = position.side_to_move();
    position.placement().of(side, kind).take(5).map(|square| Point::of(square, side)).collect()
}

impl Relative {
    /// A doubled piece may be named by its file alone, as long as only one of them can make the move.
    pub(super) fn resolve(self, position: &Position) -> Result<Move, Flaw> {
        let side = position.side_to_move();
        let peers = peers(position, self.kind);
        let mut fits = Fits::NONE;
        for &from in &peers {
            if self.file.is_none_or(|file| file == from.file)
                && self.order.is_none_or(|order| Standing::of(from, &peers).is(order, self.file.is_some()))
                && let Some(to) = self.destination(from)
            {
                fits.consider(position, Move::xiangqi(from.square(side), to.square(side)));
            }
        }
        fits.0
    }

    fn destination(self, from: Point) -> Option<Point> {
        let (file, ranks) = match (self.kind, from.file.abs_diff(self.amount)) {
            (Kind::Horse, files @ (1 | 2)) => (self.amount, 3 - files),
            (Kind::Elephant, files @ 2) | (Kind::Advisor, files @ 1) => (self.amount, files),
            (Kind::Horse | Kind::Elephant | Kind::Advisor, _) => return None,
            _ => (from.file, self.amount),
        };
        match self.direction {
            Direction::Forward => Some(Point { file, rank: from.rank + ranks }).filter(|to| to.rank < RANKS),
            Direction::Backward => Some(Point { file, rank: from.rank.checked_sub(ranks)? }),
            Direction::Sideways => Some(Point { file: self.amount, rank: from.rank }),
        }
    }

    /// A legal move, its piece's file, and where the piece stands if the file is not enough to name it.
    pub(super) fn describe(position: &Position, legal: Move) -> (Relative, u8, Option<Standing>) {
        let side = position.side_to_move();
        let kind = position.placement().piece_on(legal.from()).map_or(Kind::Soldier, |piece| piece.kind());
        let (from, to) = (Point::of(legal.from(), side), Point::of(legal.to(), side));
        let direction = match to.rank.cmp(&from.rank) {
            std::cmp::Ordering::Greater => Direction::Forward,
            std::cmp::Ordering::Less => Direction::Backward,
            std::cmp::Ordering::Equal => Direction::Sideways,
        };
        let amount = if from.file == to.file { from.rank.abs_diff(to.rank) } else { to.file };
        let by_file =
            Relative { kind, file: Some(from.file), order: None, direction, amount, numerals: Some(side) };
        let peers = peers(position, kind);
        // By custom advisors and elephants keep their file, as the direction tells them apart.
        let file_is_enough = peers.iter().filter(|peer| peer.file == from.file).count() == 1
            || matches!(kind, Kind::Advisor | Kind::Elephant) && by_file.resolve(position).is_ok();
        (by_file, from.file, (!file_is_enough).then(|| Standing::of(from, &peers)))
    }
}
