use super::{Kind, Placement, Squares, attacks};
use crate::{Move, MoveList, Side};

/// The moves that leave a square in `from` or enter one in `to`.
struct Moves {
    from: Squares,
    to: Squares,
}

impl Placement {
    /// Calls `visit` with each piece's square and its legal destinations among `wanted`.
    #[inline(always)]
    pub(super) fn each_legal(
        &self,
        side: Side,
        in_check: bool,
        wanted: Squares,
        mut visit: impl FnMut(u8, Squares),
    ) {
        let risks = if in_check { Moves { from: Squares::ALL, to: Squares::NONE } } else { self.risks(side) };
        let remedies =
            if in_check { self.remedies(side) } else { Moves { from: Squares::ALL, to: Squares::ALL } };
        // Written out so that each kind gets its own branch-free loop.
        macro_rules! visit_kinds {
            ($($kind:ident)*) => {$(
                for from in self.of(side, Kind::$kind) {
                    let useful = if remedies.from.has(from) { wanted } else { wanted & remedies.to };
                    let reached = self.destinations(side, Kind::$kind, from) & useful;
                    let doubtful = if risks.from.has(from) { reached } else { reached & risks.to };
                    visit(from, if doubtful.is_empty() { reached } else { reached - self.unsafe_among(side, from, doubtful) });
                }
            )*};
        }
        visit_kinds!(Chariot Cannon Horse Soldier Elephant Advisor General);
    }

    fn unsafe_among(&self, side: Side, from: u8, destinations: Squares) -> Squares {
        let general = self.general(side);
        let matters = if from == general {
            Squares::ALL
        } else {
            attacks::lines(general) | attacks::diagonal_neighbours(general) | self.of_kind(Kind::Horse)
        };
        // Elsewhere the piece neither blocks nor takes an attacker, so one such destination answers for all.
        let elsewhere = destinations - matters;
        let mut all =
            if elsewhere.take(1).all(|to| self.is_safe(side, from, to)) { Squares::NONE } else { elsewhere };
        for to in destinations & matters {
            all |= if self.is_safe(side, from, to) { Squares::NONE } else { Squares::only(to) };
        }
        all
    }

    /// Only these moves can answer a check: the general's, a cannon screen's, a capture or a block.
    fn remedies(&self, side: Side) -> Moves {
        let (general, enemies) = (self.general(side), self.of_side(!side));
        let mut remedies =
            Moves { from: Squares::only(general), to: attacks::orthogonal_neighbours(general) & enemies };
        let cannons = self.occupancy.cannon(general) & self.of_kind(Kind::Cannon);
        for enemy in (cannons | (self.occupancy.chariot(general) & self.of_kind(Kind::Chariot))) & enemies {
            let gap = attacks::between(general, enemy);
            remedies.from |= gap;
            remedies.to |= gap | Squares::only(enemy);
        }
        let horses = self.occupancy.horse_sources(general) & self.of(!side, Kind::Horse);
        if !horses.is_empty() {
            remedies.to |= horses | attacks::diagonal_neighbours(general);
        }
        remedies
    }

    /// Only these moves can expose a general that is not in check.
    #[inline]
    fn risks(&self, side: Side) -> Moves {
        let general = self.general(side);
        let mut risks = Moves { from: Squares::only(general), to: Squares::NONE };
        let cannons = self.of_kind(Kind::Cannon);
        let long_range = cannons | self.of_kind(Kind::Chariot) | self.of_kind(Kind::General);
        for enemy in long_range & self.of_side(!side) & attacks::lines(general) {
            let gap = attacks::between(general, enemy);
            match (cannons.has(enemy), (gap & self.occupied()).len()) {
                (true, 0) => risks.to |= gap,
                (true, 2) | (false, 1) => risks.from |= gap,
                _ => {}
            }
        }
        if attacks::Occupancy::default().horse_sources(general).meets(self.of(!side, Kind::Horse)) {
            risks.from |= attacks::diagonal_neighbours(general);
        }
        risks
    }

    pub(super) fn keep_possible_checks(&self, side: Side, moves: &mut MoveList) {
        let general = self.general(!side);
        let exposing = self.risks(!side);
        let lines = attacks::lines(general);
        let mut checking_squares = [Squares::NONE; 7];
        checking_squares[Kind::Soldier as usize] = attacks::soldier_sources(side, general);
        checking_squares[Kind::Horse as usize] = attacks::Occupancy::default().horse_sources(general);
        checking_squares[Kind::Cannon as usize] = self.occupancy.cannon(general);
        checking_squares[Kind::Chariot as usize] = self.occupancy.chariot(general);
        moves.retain(|legal| {
            let (from, to) = (legal.from(), legal.to());
            let kind = self.piece_on(from).expect("a legal move starts from a piece").kind();
            // A cannon that moves along the general's line may have been its own screen.
            (checking_squares[kind as usize] | exposing.to).has(to)
                || exposing.from.has(from)
                || (kind == Kind::Cannon && lines.has(from) && lines.has(to))
        });
    }

    /// Whether the piece on `from` may capture or move to `to`, were it its owner's turn.
    #[inline]
    pub(super) fn allows(&self, from: u8, to: u8) -> bool {
        self.piece_on(from).is_some_and(|piece| {
            self.destinations(piece.side(), piece.kind(), from).has(to)
                && self.is_safe(piece.side(), from, to)
        })
    }

    /// How many legal moves the side would have on its turn.
    pub fn count_legal_moves(&self, side: Side, in_check: bool) -> usize {
        let mut count = 0;
        self.each_legal(side, in_check, Squares::ALL, |_, destinations| count += destinations.len());
        count
    }

    /// How many legal answers there are to a move that gives check, counted up to `most`.
    pub fn count_replies(&self, check: Move, most: usize) -> usize {
        let side = !self.piece_on(check.from()).expect("a move starts from a piece").side();
        let mut next = self.clone();
        next.shift(check.from(), check.to());
        next.count_legal_moves(side, true).min(most)
    }
}
