//! What attacks and defends what, ignoring pins: cheap enough to work out after every legal move.

use herd_rules::{
    Side,
    xiangqi::{Kind, Placement, Squares},
};

#[derive(Clone, Copy)]
struct Reach {
    /// By soldiers, advisors and elephants.
    light: Squares,
    /// By those, horses and cannons.
    medium: Squares,
    all: Squares,
}

impl Reach {
    #[inline(always)]
    fn of(board: &Placement, side: Side) -> Reach {
        let light = board.attacks_of(side, Kind::Soldier)
            | board.attacks_of(side, Kind::Advisor)
            | board.attacks_of(side, Kind::Elephant);
        let medium = light | board.attacks_of(side, Kind::Horse) | board.attacks_of(side, Kind::Cannon);
        let general = board.attacks(side, Kind::General, board.general(side));
        Reach { light, medium, all: medium | board.attacks_of(side, Kind::Chariot) | general }
    }
}

pub(super) struct Threats<'a> {
    board: &'a Placement,
    reach: [Reach; 2],
}

/// How many values [`Threats::safety`] takes.
pub(super) const SAFETIES: usize = 5;
/// Safeties from this one up mean that the piece is attacked.
pub(super) const ATTACKED: usize = 2;
/// Safeties from this one up mean that taking the piece would gain material.
pub(super) const HANGING: usize = 3;
/// How many values [`best_piece`] takes.
pub(super) const BEST_PIECES: usize = 7;

impl<'a> Threats<'a> {
    #[inline(always)]
    pub fn of(board: &'a Placement) -> Threats<'a> {
        Threats { board, reach: [Reach::of(board, Side::First), Reach::of(board, Side::Second)] }
    }

    #[inline(always)]
    pub fn reach(&self, side: Side) -> Squares {
        self.reach[side as usize].all
    }

    /// Where the side's pieces would be attacked by cheaper ones.
    #[inline(always)]
    fn outvalued(&self, side: Side) -> Squares {
        let (enemy, of_kind) = (&self.reach[!side as usize], |kind| self.board.of_kind(kind));
        ((of_kind(Kind::Horse) | of_kind(Kind::Cannon)) & enemy.light)
            | (of_kind(Kind::Chariot) & enemy.medium)
    }

    /// The side's pieces that the enemy would gain by taking.
    #[inline(always)]
    pub fn hanging(&self, side: Side) -> Squares {
        self.board.of_side(side) & ((self.reach(!side) - self.reach(side)) | self.outvalued(side))
    }

    /// Of the side's piece on this square: 0 alone, 1 defended, 2 attacked and defended, 3 attacked by a
    /// cheaper piece and defended, 4 attacked and alone.
    #[inline(always)]
    pub fn safety(&self, side: Side, square: u8) -> usize {
        let has = |squares: Squares| usize::from(squares.has(square));
        [0, 1, 4, 2][2 * has(self.reach(!side)) + has(self.reach(side))]
            + has(self.outvalued(side) & self.reach(side))
    }
}

/// The dearest kind on these squares counted from 1, or 0 for none. Generals are left out.
#[inline(always)]
pub(super) fn best_piece(board: &Placement, squares: Squares) -> usize {
    let present = |kind: Kind| usize::from(squares.meets(board.of_kind(kind))) << kind as usize;
    let kinds = present(Kind::Soldier)
        | present(Kind::Advisor)
        | present(Kind::Elephant)
        | present(Kind::Horse)
        | present(Kind::Cannon)
        | present(Kind::Chariot);
    (usize::BITS - kinds.leading_zeros()) as usize
}
