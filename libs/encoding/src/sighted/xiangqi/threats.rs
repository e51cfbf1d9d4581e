//! What attacks and defends what in the present position. Pins are ignored.

use std::ops::{BitAnd, BitOr, Not};

use fearless_simd::prelude::*;
use herd_rules::{
    Side,
    xiangqi::{Kind, Piece, Placement, SQUARES, Squares},
};

use super::piece_list::{ABSENT, PieceList, slots};
use crate::sighted::contents::Contents;

/// What a side attacks or defends.
pub(super) struct Reach<T> {
    /// What soldiers, advisors and elephants reach.
    pub light: T,
    /// What those pieces, horses and cannons reach.
    pub medium: T,
    pub all: T,
}

impl<T> Reach<T> {
    /// The first of the three that this kind counts in.
    #[inline(always)]
    pub fn of_class(&mut self, kind: Kind) -> &mut T {
        match kind {
            Kind::Soldier | Kind::Advisor | Kind::Elephant => &mut self.light,
            Kind::Horse | Kind::Cannon => &mut self.medium,
            Kind::Chariot | Kind::General => &mut self.all,
        }
    }
}

/// Where the enemy would gain by taking a piece: it is undefended, or the piece that takes it is cheaper.
#[derive(Clone, Copy)]
pub(super) struct Exposed<T> {
    pub any: T,
    /// Where a horse or a cannon would hang.
    pub medium: T,
    pub chariot: T,
}

impl<T: Copy + BitAnd<Output = T> + BitOr<Output = T> + Not<Output = T>> Exposed<T> {
    #[inline(always)]
    pub fn to(enemy: &Reach<T>, defended: T) -> Exposed<T> {
        let any = enemy.all & !defended;
        Exposed { any, medium: any | enemy.light, chariot: any | enemy.medium }
    }

    #[inline(always)]
    pub fn for_kind(&self, kind: Kind) -> T {
        match kind {
            Kind::Horse | Kind::Cannon => self.medium,
            Kind::Chariot => self.chariot,
            _ => self.any,
        }
    }
}

impl Reach<Squares> {
    #[inline(always)]
    fn of(board: &Placement, piece_list: &PieceList, side: Side) -> Reach<Squares> {
        let light = board.soldier_attacks(side)
            | attacks(board, piece_list, Kind::Advisor)
            | attacks(board, piece_list, Kind::Elephant);
        let medium =
            light | attacks(board, piece_list, Kind::Horse) | attacks(board, piece_list, Kind::Cannon);
        let all =
            medium | attacks(board, piece_list, Kind::Chariot) | attacks(board, piece_list, Kind::General);
        Reach { light, medium, all }
    }
}

#[inline(always)]
fn attacks(board: &Placement, piece_list: &PieceList, kind: Kind) -> Squares {
    let mut all = Squares::NONE;
    for &square in &piece_list.squares[slots(kind)] {
        // Working out an absent piece's attacks and dropping them costs less than a mispredicted branch.
        let attacks = board.attacks(piece_list.side, kind, square.min(SQUARES as u16 - 1) as u8);
        all |= std::hint::select_unpredictable(square == ABSENT, Squares::NONE, attacks);
    }
    all
}

#[derive(Clone)]
pub(super) struct Threats {
    /// What each side attacks or defends.
    pub reach: [Squares; 2],
    /// The pieces that the enemy would gain by taking.
    pub hanging: Squares,
    pub contents: Contents<SQUARES>,
}

impl Threats {
    pub const NONE: Threats =
        Threats { reach: [Squares::NONE; 2], hanging: Squares::NONE, contents: Contents::EMPTY };

    #[inline(always)]
    pub fn update<S: Simd>(&mut self, simd: S, board: &Placement, piece_lists: &[PieceList; 2]) {
        // `Contents` lays out a piece's kind and side as `Piece::bits` does.
        for (square, byte) in self.contents.squares_mut().iter_mut().enumerate() {
            *byte = board.piece_on(square as u8).map_or(0, Piece::bits);
        }
        let reach =
            [Reach::of(board, &piece_lists[0], Side::First), Reach::of(board, &piece_lists[1], Side::Second)];
        let [mut attacked, mut defended, mut hanging] = [Squares::NONE; 3];
        for side in Side::BOTH {
            let own = &reach[side as usize];
            let enemy = &reach[!side as usize];
            attacked |= enemy.all & board.of_side(side);
            defended |= own.all & board.of_side(side);
            let exposed = Exposed::to(enemy, own.all);
            let mut losing = exposed.any;
            for kind in [Kind::Horse, Kind::Cannon, Kind::Chariot] {
                losing |= exposed.for_kind(kind) & board.of_kind(kind);
            }
            hanging |= losing & board.of_side(side);
        }
        self.reach = [reach[0].all, reach[1].all];
        self.hanging = hanging;
        self.contents.add_safeties(simd, attacked.bits(), defended.bits(), hanging.bits());
    }
}
