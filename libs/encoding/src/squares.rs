//! The `board` family. A position's one bag holds the same number of rows for each square in turn, as the mover
//! sees them, and the decoder makes a token of each square.
//!
//! Stored checkpoints depend on every row number here, so a change needs a new format version.

use herd_rules::{
    Board, Game, Move, Position, Side,
    chess::{
        self,
        bitboards::{self, Color, Piece},
    },
    xiangqi,
};

use super::{
    Bags, Encoder, VALUE_OUTPUTS,
    history::{History, STREAKS},
    tables::{Table, tables},
};

/// Enough kinds of piece for either game.
const KINDS: usize = 7;
/// The width of the head's `from` and `to` vectors, unless the decoder is narrower.
const STEP_WIDTH: usize = 128;

tables! { INPUTS, 0;
    PIECE[1 + 2 * KINDS]                // none, ours, theirs
    REACHED[2, 1 << KINDS]              // by the enemy or not, a bit for each kind that attacks or defends it
    LAST_MOVE[3]                        // elsewhere, from here, to here
    TURN[2, 2, STREAKS]                 // colour, in check
    CASTLING[4, 4]                      // ours, theirs
}

// These are means over the squares. An output for each pair of squares follows them.
tables! { POOLED, VALUE_OUTPUTS;
    PROMOTES[5]                         // to nothing, or a knight, bishop, rook or queen
    REPEATS[3]                          // times that the position reached has stood
}

pub fn count(game: Game) -> usize {
    match game {
        Game::Xiangqi => xiangqi::SQUARES,
        Game::Chess => chess::Square::NUM,
    }
}

/// Rows of the embedding, and outputs.
pub(super) fn sizes(game: Game) -> (usize, usize) {
    (INPUTS, POOLED + count(game).pow(2))
}

/// What the head makes of each square: its share of the pooled outputs, a vector for moves from it, and one for
/// moves to it. A pair's output is the scaled product of those two.
pub const fn head_rows(width: usize) -> [usize; 3] {
    let step = if width < STEP_WIDTH { width } else { STEP_WIDTH };
    [POOLED, step, step]
}

pub(super) fn encoder(board: Board) -> Box<dyn Encoder> {
    Box::new(Squares(History::new(board)))
}

#[derive(Clone)]
struct Squares(History);

/// What stands on a square, and what reaches it.
#[derive(Clone, Copy, Default)]
struct SquareFeatures {
    piece: usize,
    /// How our pieces reach the square, and how theirs do.
    reached: [usize; 2],
}

impl Squares {
    /// The square as the mover sees it, sitting at the bottom.
    fn seen(&self, square: u8) -> usize {
        match (&self.0.board, self.0.board.side_to_move()) {
            (_, Side::First) => square.into(),
            (Board::Xiangqi(_), Side::Second) => xiangqi::SQUARES - 1 - usize::from(square),
            (Board::Chess(_), Side::Second) => chess::Square::index(square.into()).flip_rank() as usize,
        }
    }

    fn add_piece(&self, sights: &mut [SquareFeatures], piece: Placed, reach: impl Iterator<Item = u8>) {
        let theirs = usize::from(piece.side != self.0.board.side_to_move());
        sights[self.seen(piece.square)].piece = 1 + theirs * KINDS + piece.kind;
        reach.for_each(|square| sights[self.seen(square)].reached[theirs] |= 1 << piece.kind);
    }

    fn survey(&self, sights: &mut [SquareFeatures]) {
        match &self.0.board {
            Board::Xiangqi(position) => {
                for (square, piece) in position.placement().pieces() {
                    let (side, kind) = (piece.side(), piece.kind());
                    let reach = position.placement().attacks(side, kind, square);
                    self.add_piece(sights, Placed { side, kind: kind as usize, square }, reach);
                }
            }
            Board::Chess(position) => {
                let board = position.bitboards();
                for (side, colour) in Side::BOTH.into_iter().zip(Color::ALL) {
                    for kind in Piece::ALL {
                        for square in board.colored_pieces(colour, kind) {
                            let reach = chess_attacks(board, colour, kind, square).iter().map(|at| at as u8);
                            let piece = Placed { side, kind: kind as usize, square: square as u8 };
                            self.add_piece(sights, piece, reach);
                        }
                    }
                }
            }
        }
    }

    fn castling(&self) -> [usize; 2] {
        let Board::Chess(position) = &self.0.board else { return [0; 2] };
        let us = position.bitboards().side_to_move();
        [us, !us]
            .map(|colour| position.bitboards().castle_rights(colour))
            .map(|rights| 2 * usize::from(rights.long.is_some()) + usize::from(rights.short.is_some()))
    }
}

struct Placed {
    side: Side,
    kind: usize,
    square: u8,
}

fn chess_attacks(
    board: &bitboards::Board,
    colour: Color,
    kind: Piece,
    from: chess::Square,
) -> bitboards::BitBoard {
    let diagonals = || bitboards::get_bishop_moves(from, board.occupied());
    let lines = || bitboards::get_rook_moves(from, board.occupied());
    match kind {
        Piece::Pawn => bitboards::get_pawn_attacks(from, colour),
        Piece::Knight => bitboards::get_knight_moves(from),
        Piece::Bishop => diagonals(),
        Piece::Rook => lines(),
        Piece::Queen => diagonals() | lines(),
        Piece::King => bitboards::get_king_moves(from),
    }
}

impl Encoder for Squares {
    fn fork(&self) -> Box<dyn Encoder> {
        Box::new(self.clone())
    }

    fn board(&self) -> &Board {
        &self.0.board
    }

    fn advance(&mut self, legal: Move) {
        self.0.advance(legal, (self.0.board.captured_value(legal) > 0).into());
    }

    fn push_tokens(&self, _opens_window: bool, tokens: &mut Bags) {
        let board = &self.0.board;
        let sights = &mut [SquareFeatures::default(); xiangqi::SQUARES][..count(board.game())];
        self.survey(sights);
        let turn = TURN.row([board.side_to_move() as usize, board.in_check().into(), self.0.streak]);
        let castling = CASTLING.row(self.castling());
        let last: Vec<usize> =
            self.0.last.iter().flat_map(|last| [last.from(), last.to()]).map(|at| self.seen(at)).collect();
        for (square, sight) in sights.iter().enumerate() {
            tokens.rows.extend([
                PIECE.row([sight.piece]),
                REACHED.row([0, sight.reached[0]]),
                REACHED.row([1, sight.reached[1]]),
                LAST_MOVE.row([last.iter().position(|&end| end == square).map_or(0, |end| end + 1)]),
                turn,
                castling,
            ]);
        }
        tokens.close();
    }

    fn push_choices(&self, legal: &[Move], choices: &mut Bags) {
        let squares = count(self.0.board.game());
        for &candidate in legal {
            choices.push(&[
                (POOLED + self.seen(candidate.from()) * squares + self.seen(candidate.to())) as u16,
                PROMOTES.row([chess::Position::promotion(candidate).map_or(0, |kind| kind as usize)]),
                REPEATS.row([self.0.times_seen_after(candidate)]),
            ]);
        }
    }
}
