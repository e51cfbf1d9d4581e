use std::fmt;

use crate::Side;

/// Who won. The numbers are stored in game records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    FirstWins = 1,
    Draw = 2,
    SecondWins = 3,
}

impl Outcome {
    pub const ALL: [Outcome; 3] = [Outcome::FirstWins, Outcome::Draw, Outcome::SecondWins];

    pub fn win_for(side: Side) -> Outcome {
        match side {
            Side::First => Outcome::FirstWins,
            Side::Second => Outcome::SecondWins,
        }
    }

    /// 0 for a loss, 1 for a draw, 2 for a win.
    pub fn half_points(self, side: Side) -> usize {
        match self {
            Outcome::Draw => 1,
            decisive if decisive == Outcome::win_for(side) => 2,
            _ => 0,
        }
    }

    /// As PGN writes it.
    pub fn name(self) -> &'static str {
        match self {
            Outcome::FirstWins => "1-0",
            Outcome::Draw => "1/2-1/2",
            Outcome::SecondWins => "0-1",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Why a game ended. The numbers are stored in game records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Ending {
    Checkmate = 0,
    Stalemate = 1,
    Repetition = 2,
    PerpetualCheck = 3,
    PerpetualChase = 4,
    SixtyMoves = 5,
    FiftyMoves = 6,
    InsufficientMaterial = 7,
    /// This and the rest are a match's decisions, never the referee's.
    MaxPlies = 8,
    IllegalMove = 9,
    AdjudicatedWin = 10,
    AdjudicatedDraw = 11,
    TimeForfeit = 12,
}

impl Ending {
    /// In the order of their numbers.
    pub const ALL: [Ending; 13] = [
        Ending::Checkmate,
        Ending::Stalemate,
        Ending::Repetition,
        Ending::PerpetualCheck,
        Ending::PerpetualChase,
        Ending::SixtyMoves,
        Ending::FiftyMoves,
        Ending::InsufficientMaterial,
        Ending::MaxPlies,
        Ending::IllegalMove,
        Ending::AdjudicatedWin,
        Ending::AdjudicatedDraw,
        Ending::TimeForfeit,
    ];

    /// Whether it is a loss by a repetition rule.
    pub fn is_perpetual(self) -> bool {
        matches!(self, Ending::PerpetualCheck | Ending::PerpetualChase)
    }

    pub fn name(self) -> &'static str {
        match self {
            Ending::Checkmate => "checkmate",
            Ending::Stalemate => "stalemate",
            Ending::Repetition => "repetition",
            Ending::PerpetualCheck => "perpetual-check",
            Ending::PerpetualChase => "perpetual-chase",
            Ending::SixtyMoves => "sixty-move",
            Ending::FiftyMoves => "fifty-move",
            Ending::InsufficientMaterial => "insufficient-material",
            Ending::MaxPlies => "max-plies",
            Ending::IllegalMove => "illegal-move",
            Ending::AdjudicatedWin => "adjudicated-win",
            Ending::AdjudicatedDraw => "adjudicated-draw",
            Ending::TimeForfeit => "time-forfeit",
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub outcome: Outcome,
    pub ending: Ending,
}

impl Verdict {
    pub fn draw(ending: Ending) -> Verdict {
        Verdict { outcome: Outcome::Draw, ending }
    }

    pub fn loss_for(side: Side, ending: Ending) -> Verdict {
        Verdict { outcome: Outcome::win_for(!side), ending }
    }

    /// The stored form, which is never 0.
    pub fn to_byte(self) -> u8 {
        (self.ending as u8) << 2 | self.outcome as u8
    }

    pub fn from_byte(byte: u8) -> Option<Verdict> {
        let outcome = *Outcome::ALL.get(usize::from(byte & 3).checked_sub(1)?)?;
        Some(Verdict { outcome, ending: *Ending::ALL.get(usize::from(byte >> 2))? })
    }
}
