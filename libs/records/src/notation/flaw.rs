/// Why a written move names no one legal move.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("it is not a move in the game's notation")]
    Unreadable,
    #[error("no legal move fits it")]
    Illegal,
    #[error("both {0} and {1} fit it")]
    Ambiguous(herd_rules::Move, herd_rules::Move),
    #[error("the game is legal with ranks 0-9 and with ranks 1-10, and does not say which it uses")]
    RankNumbering,
    #[error("its numerals are the other side's, so a move is missing or the wrong side starts")]
    OutOfTurn,
    #[error("passing the turn is not legal")]
    Null,
}

impl Flaw {
    pub fn cause(self) -> &'static str {
        match self {
            Flaw::Unreadable => "unreadable move",
            Flaw::Illegal | Flaw::OutOfTurn => "illegal move",
            Flaw::Ambiguous(..) | Flaw::RankNumbering => "ambiguous move",
            Flaw::Null => "null move",
        }
    }
}
