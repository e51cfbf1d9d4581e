use super::{Kind, Placement, Squares, attacks};
use crate::Side;

/// A move can expose its general only if it leaves a square in `from` or enters one in `to`.
struct Risks {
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
        let risks = if in_check { Risks { from: Squares::ALL, to: Squares::NONE } } else { self.risks(side) };
        // Written out so that each kind gets its own branch-free loop.
        macro_rules! visit_kinds {
            ($($kind:ident)*) => {$(
                for from in self.of(side, Kind::$kind) {
                    let reached = self.destinations(side, Kind::$kind, from) & wanted;
                    let doubtful = if risks.from.has(from) { reached } else { reached & risks.to };
                    visit(from, if doubtful.is_empty() { reached } else { reached - self.unsafe_among(side, from, doubtful) });
                }
            )*};
        }
        visit_kinds!(Chariot Cannon Horse Soldier Elephant Advisor General);
    }

    fn unsafe_among(&self, side: Side, from: u8, destinations: Squares) -> Squares {
        destinations
            .filter(|&to| !self.is_safe(side, from, to))
            .fold(Squares::NONE, |all, to| all | Squares::only(to))
    }

    #[inline]
    fn risks(&self, side: Side) -> Risks {
        let general = self.general(side);
        let mut risks = Risks { from: Squares::only(general), to: Squares::NONE };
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
}
