//! What the rules alone say of a position's next few plies.

use herd_rules::{Game, Move, MoveList, Position, Referee, with_position};

/// A side that is seen to have more moves than this is taken to be safe from stalemate for a ply.
const MOBILE: usize = 20;

/// A result that the side to move can force. Better ones are greater: a nearer win, or a later loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Proof(i16);

impl Proof {
    pub const DRAW: Proof = Proof(0);
    const WON: Proof = Proof(i16::MAX);

    fn win_in(plies: i16) -> Proof {
        Proof(Proof::WON.0 - plies)
    }

    /// If the game is over.
    fn of(game: &Referee) -> Option<Proof> {
        let half_points = game.verdict()?.outcome.half_points(game.board().side_to_move());
        Some([Proof(-Proof::WON.0), Proof::DRAW, Proof::WON][half_points])
    }

    /// The same result for the side that moved into this position.
    pub fn a_ply_earlier(self) -> Proof {
        Proof(self.0.signum() - self.0)
    }

    pub fn a_ply_later(self) -> Proof {
        Proof(-self.0 - self.0.signum())
    }

    pub fn is_win(self) -> bool {
        self > Proof::DRAW
    }

    pub fn is_loss(self) -> bool {
        self < Proof::DRAW
    }

    /// How many plies away the end is, for a win or a loss. It is negative for a loss.
    pub fn plies(self) -> Option<i16> {
        (self != Proof::DRAW).then(|| self.0.signum() * (Proof::WON.0 - self.0.abs()))
    }

    pub fn value(self) -> f32 {
        self.0.signum().into()
    }
}

/// Proves a game that is over, or that the side to move mates at once. It is quick enough for every leaf.
pub(super) fn prove_leaf(game: &Referee) -> Option<Proof> {
    Proof::of(game).or_else(|| mates_at_once(game).then(|| Proof::win_in(1)))
}

fn mates_at_once(game: &Referee) -> bool {
    let mut checks = MoveList::new();
    checks.try_extend_from_slice(game.legal_moves()).expect("legal moves fit in a list");
    with_position!(game.board(), position => {
        position.keep_possible_checks(&mut checks);
        checks.iter().any(|&check| {
            let mut next = position.clone();
            next.play_unchecked(check);
            next.in_check() && next.count_legal_moves() == 0
        })
    })
}

/// Looks ahead from one position of a game, for every kind of win.
pub(super) struct Tactics<'a> {
    game: &'a Referee,
    near_forfeit: Vec<u64>,
    /// The game after one more move, and after two. Their memory is reused.
    lines: [Referee; 2],
}

impl<'a> Tactics<'a> {
    pub fn of(game: &'a Referee) -> Tactics<'a> {
        Tactics { game, near_forfeit: game.keys_near_forfeit(), lines: [game.clone(), game.clone()] }
    }

    /// Proves that the game is over after this move, or that the opponent then wins at once.
    pub fn within_one_ply(&mut self, legal: Move) -> Option<Proof> {
        self.lines[0].branch_from(self.game, std::iter::once(legal));
        within_one_ply(&self.lines[0], &self.near_forfeit)
    }

    /// Also proves that the opponent then loses within two plies, whatever it does.
    pub fn within_two_plies(&mut self, legal: Move) -> Option<Proof> {
        self.within_one_ply(legal).or_else(|| {
            let [after_move, after_reply] = &mut self.lines;
            after_move.legal_moves().iter().try_fold(Proof(-Proof::WON.0), |best, &reply| {
                after_reply.branch_from(after_move, std::iter::once(reply));
                let proof = within_one_ply(after_reply, &self.near_forfeit)?.a_ply_earlier();
                proof.is_loss().then(|| best.max(proof))
            })
        })
    }

    /// A move by which the side to move gets a win or a loss that [`Tactics::within_two_plies`] proved.
    pub fn move_towards(&mut self, proof: Proof) -> Option<Move> {
        let mut moves = self.game.legal_moves().iter().copied();
        moves.find(|&legal| self.within_one_ply(legal).map(Proof::a_ply_earlier) == Some(proof))
    }
}

fn within_one_ply(game: &Referee, near_forfeit: &[u64]) -> Option<Proof> {
    prove_leaf(game).or_else(|| wins_without_mate(game, near_forfeit).then(|| Proof::win_in(1)))
}

/// By stalemate or repetition, which win only in xiangqi. The referee is asked about the few moves that could.
fn wins_without_mate(game: &Referee, near_forfeit: &[u64]) -> bool {
    let mut is_mobile = game.board().game() == Game::Chess;
    for &legal in game.legal_moves() {
        if is_mobile && near_forfeit.is_empty() {
            break;
        }
        let mut next = game.board().clone();
        next.play_unchecked(legal);
        let replies = (!is_mobile).then(|| next.count_legal_moves());
        is_mobile |= replies > Some(MOBILE);
        let may_end = replies == Some(0) || near_forfeit.contains(&next.key());
        if may_end && Proof::of(&game.after(legal)).is_some_and(Proof::is_loss) {
            return true;
        }
    }
    false
}
