//! What the rules alone say of a position's next few plies.

use herd_rules::{Move, Position, Referee, with_position};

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

/// Looks ahead from one position of a game.
pub(super) struct Tactics {
    /// The positions whose next return ends the game by repetition.
    stood_twice: Vec<u64>,
}

impl Tactics {
    pub fn of(game: &Referee) -> Tactics {
        let mut board = game.start().clone();
        let mut keys = vec![board.key()];
        for &played in game.moves() {
            board.play_unchecked(played);
            keys.push(board.key());
        }
        keys.sort_unstable();
        let stood_twice = keys.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
        Tactics { stood_twice }
    }

    /// Proves a game that is over, or that the side to move wins at once.
    pub fn within_one_ply(&self, game: &Referee) -> Option<Proof> {
        Proof::of(game).or_else(|| self.wins_at_once(game).then(|| Proof::win_in(1)))
    }

    /// Also proves a game that is lost within two plies, whatever the side to move does.
    pub fn within_two_plies(&self, game: &Referee) -> Option<Proof> {
        self.within_one_ply(game).or_else(|| {
            let lost_after = |&reply: &Move| {
                let proof = self.within_one_ply(&game.after(reply))?.a_ply_earlier();
                proof.is_loss().then_some(proof)
            };
            let lost = Proof(-Proof::WON.0);
            game.legal_moves().iter().try_fold(lost, |best, reply| Some(best.max(lost_after(reply)?)))
        })
    }

    /// A move by which the side to move gets a win or a loss that [`Tactics::within_two_plies`] proved.
    pub fn move_towards(&self, game: &Referee, proof: Proof) -> Option<Move> {
        let leads_there =
            |&legal: &Move| self.within_one_ply(&game.after(legal)).map(Proof::a_ply_earlier) == Some(proof);
        game.legal_moves().iter().copied().find(leads_there)
    }

    /// The referee is asked only about the few moves that could end the game.
    fn wins_at_once(&self, game: &Referee) -> bool {
        let mut is_mobile = false;
        with_position!(game.board(), position => game.legal_moves().iter().any(|&legal| {
            let mut next = position.clone();
            next.play_unchecked(legal);
            let in_check = next.in_check();
            let replies = (in_check || !is_mobile).then(|| next.count_legal_moves());
            is_mobile |= replies > Some(MOBILE);
            let may_end = replies == Some(0) || self.stood_twice.contains(&next.key());
            may_end && Proof::of(&game.after(legal)).is_some_and(Proof::is_loss)
        }))
    }
}
