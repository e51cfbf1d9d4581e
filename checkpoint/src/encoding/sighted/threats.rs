//! What attacks and defends what in xiangqi, ignoring pins: cheap enough to work out after every legal move.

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

/// The kinds that other pieces can block. A side has at most two of each.
const BLOCKABLE: [Kind; 4] = [Kind::Elephant, Kind::Horse, Kind::Cannon, Kind::Chariot];

/// What one side's pieces attack, in parts that a move changes separately.
#[derive(Clone, Copy, Default)]
struct Attacks {
    blockable: [[Squares; 2]; 4],
    soldiers_and_advisors: Squares,
    general: Squares,
}

impl Attacks {
    #[inline(always)]
    fn refresh_unblockable(&mut self, board: &Placement, side: Side) {
        self.soldiers_and_advisors =
            board.attacks_of(side, Kind::Soldier) | board.attacks_of(side, Kind::Advisor);
        self.general = board.attacks(side, Kind::General, board.general(side));
    }

    #[inline(always)]
    fn reach(&self) -> Reach {
        let [elephants, horses, cannons, chariots] = self.blockable.map(|[one, other]| one | other);
        let light = self.soldiers_and_advisors | elephants;
        let medium = light | horses | cannons;
        Reach { light, medium, all: medium | chariots | self.general }
    }
}

/// A position's attacks, kept so that those after a move cost only the pieces that it affects.
pub(super) struct Survey<'a> {
    board: &'a Placement,
    attacks: [Attacks; 2],
    /// Of each blockable piece, by its number: 8 times its side, plus twice its kind's place, plus 0 or 1.
    squares: [u8; 16],
    /// For each square, a bit for each blockable piece that stands there or has it in sight.
    watchers: [u16; 128],
}

impl<'a> Survey<'a> {
    pub fn of(board: &'a Placement) -> Survey<'a> {
        let mut survey = Survey { board, attacks: Default::default(), squares: [0; 16], watchers: [0; 128] };
        for side in Side::BOTH {
            let attacks = &mut survey.attacks[side as usize];
            attacks.refresh_unblockable(board, side);
            for (place, kind) in BLOCKABLE.into_iter().enumerate() {
                for (twin, square) in board.of(side, kind).enumerate() {
                    let number = 8 * side as usize + 2 * place + twin;
                    attacks.blockable[place][twin] = board.attacks(side, kind, square);
                    survey.squares[number] = square;
                    for watched in board.sight(kind, square) | Squares::only(square) {
                        survey.watchers[usize::from(watched & 127)] |= 1 << number;
                    }
                }
            }
        }
        survey
    }

    pub fn now(&self) -> Threats<'a> {
        Threats { board: self.board, reach: [self.attacks[0].reach(), self.attacks[1].reach()] }
    }

    /// `next` is the placement after a move from `from` to `to`.
    #[inline(always)]
    pub fn after<'b>(&self, from: u8, to: u8, next: &'b Placement) -> Threats<'b> {
        let mut attacks = self.attacks;
        for piece in [from, to].into_iter().filter_map(|square| self.board.piece_on(square)) {
            if !BLOCKABLE.contains(&piece.kind()) {
                attacks[piece.side() as usize].refresh_unblockable(next, piece.side());
            }
        }
        let mut affected = self.watchers[usize::from(from & 127)] | self.watchers[usize::from(to & 127)];
        while affected != 0 {
            let number = affected.trailing_zeros() as usize & 15;
            affected &= affected - 1;
            let (side, place, stood) = (number / 8, number % 8 / 2, self.squares[number]);
            let reached =
                next.attacks(Side::BOTH[side], BLOCKABLE[place], if stood == from { to } else { stood });
            attacks[side].blockable[place][number % 2] = if stood == to { Squares::NONE } else { reached };
        }
        Threats { board: next, reach: [attacks[0].reach(), attacks[1].reach()] }
    }
}

pub(super) struct Threats<'a> {
    board: &'a Placement,
    reach: [Reach; 2],
}

/// How many values [`best_piece`] takes.
pub(super) const BEST_PIECES: usize = 7;

impl<'a> Threats<'a> {
    #[inline(always)]
    pub fn of(board: &'a Placement) -> Threats<'a> {
        let reach = |side| {
            let mut attacks = Attacks::default();
            attacks.refresh_unblockable(board, side);
            for (twins, kind) in attacks.blockable.iter_mut().zip(BLOCKABLE) {
                twins[0] = board.attacks_of(side, kind);
            }
            attacks.reach()
        };
        Threats { board, reach: [reach(Side::First), reach(Side::Second)] }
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

    /// Of the side's piece on this square.
    #[inline(always)]
    pub fn safety(&self, side: Side, square: u8) -> usize {
        super::safety(
            self.reach(!side).has(square),
            self.reach(side).has(square),
            self.outvalued(side).has(square),
        )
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
