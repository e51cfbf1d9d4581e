//! Reading algebraic moves: SAN, long algebraic and UCI for chess, and their xiangqi counterparts.

use herd_rules::{Board, Move, Position as _, chess, xiangqi};

use super::Flaw;
use super::{Fits, san, spelling};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algebraic {
    Castling { long: bool },
    Step(Step),
}

/// Letters and rank numbers are as written, since their meaning depends on the [`Reading`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// A piece or, when `from_file` is missing, possibly a file.
    lead: Option<u8>,
    from_file: Option<u8>,
    from_rank: Option<u8>,
    captures: bool,
    to_file: u8,
    to_rank: u8,
    promotion: Option<chess::Kind>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// 0 as WinBoard numbers xiangqi's ranks; 1 as pychess does, and for chess.
    pub first_rank: u8,
    /// The text is all in one case, so `bxc5` may be a pawn's move or a bishop's.
    pub caseless: bool,
}

/// What is said of the piece that moves.
#[derive(Clone, Copy)]
struct Origin {
    piece: Option<u8>,
    file: Option<u8>,
    rank: Option<u8>,
}

impl Origin {
    fn admits(self, square: u8, files: u8) -> bool {
        self.file.is_none_or(|file| file == square % files)
            && self.rank.is_none_or(|rank| rank == square / files)
    }

    /// The square, when coordinates alone name the piece.
    fn square(self, files: u8, ranks: u8) -> Option<u8> {
        let (file, rank) = (self.file?, self.rank?);
        (self.piece.is_none() && file < files && rank < ranks).then(|| rank * files + file)
    }
}

fn file_of(letter: u8) -> Option<u8> {
    Some(letter.to_ascii_lowercase().wrapping_sub(b'a')).filter(|&file| file < xiangqi::FILES)
}

fn split_rank(text: &[u8]) -> (&[u8], Option<u8>) {
    match text {
        [rest @ .., b'1', b'0'] => (rest, Some(10)),
        [rest @ .., digit @ b'0'..=b'9'] => (rest, Some(digit - b'0')),
        _ => (text, None),
    }
}

impl Algebraic {
    pub(super) fn parse(word: &str) -> Option<Algebraic> {
        let (text, promotion) = match word.as_bytes() {
            b"O-O" | b"0-0" | b"o-o" | b"OO" => return Some(Algebraic::Castling { long: false }),
            b"O-O-O" | b"0-0-0" | b"o-o-o" | b"OOO" => return Some(Algebraic::Castling { long: true }),
            [rest @ .., b'=' | b'/', letter] | [rest @ .., letter] if letter.is_ascii_alphabetic() => {
                (rest, Some(san::piece(*letter).filter(|&kind| kind != chess::Kind::Pawn)?))
            }
            text => (text, None),
        };
        let ([text @ .., to_file], Some(to_rank)) = split_rank(text) else { return None };
        file_of(*to_file)?;
        let (text, captures) = match text {
            [rest @ .., b'x' | b'X'] if !rest.is_empty() => (rest, true),
            [rest @ .., b'-'] if !rest.is_empty() => (rest, false),
            _ => (text, false),
        };
        let (letters, from_rank) = split_rank(text);
        let (lead, from_file) = match *letters {
            [] if from_rank.is_none() => (None, None),
            [lead] if lead.is_ascii_alphabetic() => (Some(lead), None),
            [lead, file] if lead.is_ascii_alphabetic() => (Some(lead), Some(file_of(file)?)),
            _ => return None,
        };
        Some(Algebraic::Step(Step {
            lead,
            from_file,
            from_rank,
            captures,
            to_file: *to_file,
            to_rank,
            promotion,
        }))
    }

    /// Whether the case of its letters is one that a careful writer never uses.
    pub fn has_lost_case(self) -> bool {
        let Algebraic::Step(step) = self else { return false };
        let names_a_piece = |lead: u8| step.from_file.is_some() || file_of(lead).is_none();
        step.to_file.is_ascii_uppercase()
            || step.lead.is_some_and(|lead| lead.is_ascii_lowercase() && names_a_piece(lead))
    }

    /// Its first letter, unless it starts with the square reached.
    pub fn lead(self) -> Option<u8> {
        if let Algebraic::Step(step) = self { step.lead } else { None }
    }

    pub(super) fn resolve(self, reading: Reading, board: &Board) -> Result<Move, Flaw> {
        let mut fits = Fits::NONE;
        match (self, board) {
            (Algebraic::Castling { long }, Board::Chess(position)) => {
                for king in position.squares_of(chess::Kind::King).filter(|king| king % 8 == 4) {
                    let to = if long { king - 2 } else { king + 2 };
                    fits.consider(position, chess::Position::candidate(king, to, None));
                }
            }
            (Algebraic::Castling { .. }, Board::Xiangqi(_)) => return Err(Flaw::Unreadable),
            (Algebraic::Step(step), _) => step.gather(reading, board, &mut fits).ok_or(Flaw::Illegal)?,
        }
        fits.0
    }
}

impl Step {
    /// None if a rank is off the board.
    fn gather(self, reading: Reading, board: &Board, fits: &mut Fits) -> Option<()> {
        let to = (file_of(self.to_file)?, self.to_rank.checked_sub(reading.first_rank)?);
        let rank = match self.from_rank {
            Some(rank) => Some(rank.checked_sub(reading.first_rank)?),
            None => None,
        };
        let mut gather = |piece, file| match board {
            Board::Xiangqi(position) => self.gather_xiangqi(position, Origin { piece, file, rank }, to, fits),
            Board::Chess(position) => self.gather_chess(position, Origin { piece, file, rank }, to, fits),
        };
        let Some(lead) = self.lead else {
            gather(None, None);
            return Some(());
        };
        let as_file = file_of(lead).filter(|_| self.from_file.is_none());
        let shows_case = lead.is_ascii_uppercase() && self.to_file.is_ascii_lowercase();
        let (is_file, is_piece) = match board {
            _ if !reading.caseless || shows_case => (lead.is_ascii_lowercase(), lead.is_ascii_uppercase()),
            // `b1c3` is coordinates and `bc4` a bishop's move, but `bxc4` can be either piece's.
            Board::Chess(_) => (rank.is_some() || self.captures, rank.is_none() || as_file.is_none()),
            // A soldier's quiet step forward is never written `cc5`.
            Board::Xiangqi(_) => (rank.is_some() || self.captures || as_file != Some(to.0), true),
        };
        if is_file && as_file.is_some() {
            gather(None, as_file);
        }
        if is_piece {
            gather(Some(lead), self.from_file);
        }
        Some(())
    }

    fn gather_xiangqi(self, position: &xiangqi::Position, origin: Origin, to: (u8, u8), fits: &mut Fits) {
        use xiangqi::{FILES, Kind, RANKS};
        if to.1 >= RANKS || self.promotion.is_some() {
            return;
        }
        let mut consider = |from| fits.consider(position, Move::xiangqi(from, to.1 * FILES + to.0));
        if let Some(from) = origin.square(FILES, RANKS) {
            return consider(from);
        }
        let Some(kind) = origin.piece.map_or(Some(Kind::Soldier), |letter| spelling::piece(letter.into()))
        else {
            return;
        };
        let pieces = position.placement().of(position.side_to_move(), kind);
        // WinBoard writes a bare square for a step forward even if a soldier could also step sideways to it.
        let steps_forward =
            |from: u8| from % FILES == to.0 && position.is_legal(Move::xiangqi(from, to.1 * FILES + to.0));
        match pieces.into_iter().find(|&from| self.lead.is_none() && steps_forward(from)) {
            Some(from) => consider(from),
            None => pieces.filter(|&from| origin.admits(from, FILES)).for_each(consider),
        }
    }

    fn gather_chess(self, position: &chess::Position, mut origin: Origin, to: (u8, u8), fits: &mut Fits) {
        use chess::Kind;
        if to.0 >= 8 || to.1 >= 8 {
            return;
        }
        let mut consider = |from| {
            // After any other move than a promotion, `N` marks a novelty.
            let promotes = || matches!(to.1, 0 | 7) && position.kind_on(from) == Some(Kind::Pawn);
            let promotion = self.promotion.filter(|&kind| kind != Kind::Knight || promotes());
            fits.consider(position, chess::Position::candidate(from, to.1 * 8 + to.0, promotion))
        };
        if let Some(from) = origin.square(8, 8) {
            return consider(from);
        }
        let Some(kind) = origin.piece.map_or(Some(Kind::Pawn), san::piece) else { return };
        if self.lead.is_none() {
            origin.file = Some(to.0);
        }
        // `Kg1` from e1 is a slip of the pen, not castling.
        let castles = |from: u8| kind == Kind::King && (from % 8).abs_diff(to.0) == 2;
        position.squares_of(kind).filter(|&from| origin.admits(from, 8) && !castles(from)).for_each(consider);
    }
}
