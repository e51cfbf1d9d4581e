//! Positions as plain arrays, for models that are not Herd's. `docs/python.md` gives their layout.

use herd_rules::{Board, Game, Move, Position, chess};

/// A move is its `from` square, its `to` square, and the piece that it promotes to or 0.
pub type MoveRow = [i16; 3];

/// Fills the rest of a game that is shorter than the longest.
const NO_MOVE: MoveRow = [-1; 3];

/// A batch of positions of one game.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arrays {
    pub game: Game,
    /// A row of squares for each position. Pieces are numbered from 1, and the opponent's are negative.
    pub boards: Vec<i8>,
    /// Who is to move: 0 for the first player, and 1 for the second.
    pub sides: Vec<i8>,
    /// The legal moves of each position in turn.
    pub moves: Vec<MoveRow>,
    /// The position that each legal move belongs to.
    pub rows: Vec<i32>,
    /// Where each position's legal moves start.
    pub starts: Vec<i32>,
    pub histories: Histories,
}

/// The moves that led to each position. Few models read them, so they stay packed until they are asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histories {
    /// How many each position has.
    pub plies: Vec<i32>,
    moves: Vec<Move>,
}

impl Arrays {
    pub fn new(game: Game) -> Arrays {
        Arrays { game, ..Arrays::default() }
    }

    pub fn len(&self) -> usize {
        self.sides.len()
    }

    pub fn is_empty(&self) -> bool {
        self.sides.is_empty()
    }

    /// Leaves an empty batch in its place, with room for as much again.
    pub fn take(&mut self) -> Arrays {
        let mut next = Arrays::new(self.game);
        next.boards.reserve(self.boards.len());
        next.moves.reserve(self.moves.capacity());
        next.rows.reserve(self.rows.capacity());
        next.histories.moves.reserve(self.histories.moves.capacity());
        std::mem::replace(self, next)
    }

    pub fn squares(&self) -> usize {
        crate::squares::count(self.game)
    }

    /// The board must be of this batch's game.
    pub fn push(&mut self, board: &Board, legal: &[Move], history: &[Move]) {
        let row = self.len();
        let squares = self.squares();
        self.boards.resize((row + 1) * squares, 0);
        place_pieces(board, &mut self.boards[row * squares..]);
        self.sides.push(board.side_to_move() as i8);
        self.starts.push(self.moves.len() as i32);
        self.moves.extend(legal.iter().copied().map(move_row));
        self.rows.resize(self.moves.len(), row as i32);
        self.histories.plies.push(history.len() as i32);
        self.histories.moves.extend_from_slice(history);
    }

    /// Adds the positions of another batch of the same game.
    pub fn append(&mut self, other: &Arrays) {
        let first_row = self.len() as i32;
        let first_move = self.moves.len() as i32;
        self.boards.extend_from_slice(&other.boards);
        self.sides.extend_from_slice(&other.sides);
        self.moves.extend_from_slice(&other.moves);
        self.rows.extend(other.rows.iter().map(|row| first_row + row));
        self.starts.extend(other.starts.iter().map(|start| first_move + start));
        self.histories.plies.extend_from_slice(&other.histories.plies);
        self.histories.moves.extend_from_slice(&other.histories.moves);
    }
}

impl Histories {
    pub fn longest(&self) -> usize {
        self.plies.iter().max().map_or(0, |&plies| plies as usize)
    }

    /// [`Histories::longest`] rows for each position, oldest move first.
    pub fn padded(&self) -> Vec<MoveRow> {
        let longest = self.longest();
        let mut rows = Vec::with_capacity(self.plies.len() * longest);
        let mut first = 0;
        for &plies in &self.plies {
            let history = &self.moves[first..first + plies as usize];
            rows.extend(history.iter().copied().map(move_row));
            rows.resize(rows.len() + longest - history.len(), NO_MOVE);
            first += history.len();
        }
        rows
    }
}

#[inline]
fn move_row(legal: Move) -> MoveRow {
    let promotion = chess::Position::promotion(legal).map_or(0, |kind| kind as i16 + 1);
    [legal.from().into(), legal.to().into(), promotion]
}

fn place_pieces(board: &Board, squares: &mut [i8]) {
    let number = |kind: i8, is_movers: bool| if is_movers { kind + 1 } else { -kind - 1 };
    match board {
        Board::Xiangqi(position) => {
            for (square, piece) in position.placement().pieces() {
                let is_movers = piece.side() == position.side_to_move();
                squares[usize::from(square)] = number(piece.kind() as i8, is_movers);
            }
        }
        Board::Chess(position) => {
            let pieces = position.bitboards();
            let movers = pieces.colors(pieces.side_to_move());
            for kind in chess::Kind::ALL {
                for square in pieces.pieces(kind) {
                    squares[square as usize] = number(kind as i8, movers.has(square));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use herd_rules::Referee;

    use super::*;

    fn arrays(start: Board, moves: &[&str]) -> Arrays {
        let mut game = Referee::new(start);
        moves.iter().for_each(|text| game.play(game.board().parse_move(text).unwrap()).unwrap());
        let mut arrays = Arrays::new(game.board().game());
        arrays.push(game.board(), game.legal_moves(), game.moves());
        arrays
    }

    #[test]
    fn the_movers_pieces_are_positive_and_the_board_is_never_turned() {
        let arrays = arrays(Board::start(Game::Xiangqi), &["h2e2"]);
        assert_eq!(arrays.boards[..9], [-6, -4, -3, -2, -7, -2, -3, -4, -6]);
        assert_eq!(arrays.boards[2 * 9 + 4], -5);
        assert_eq!(arrays.boards[6 * 9], 1);
        assert_eq!(arrays.sides, [1]);
    }

    #[test]
    fn a_promotion_is_the_number_of_the_new_piece() {
        let arrays = arrays(Board::from_fen(Game::Chess, "8/P7/8/8/8/8/8/k1K5 w - - 0 1").unwrap(), &[]);
        let promotions: Vec<_> = arrays.moves.into_iter().filter(|row| row[0] == 48).collect();
        assert_eq!(promotions, [[48, 56, 2], [48, 56, 3], [48, 56, 4], [48, 56, 5]]);
    }

    #[test]
    fn appended_positions_keep_their_own_moves_and_histories() {
        let mut both = arrays(Board::start(Game::Chess), &["e2e4"]);
        both.append(&arrays(Board::start(Game::Chess), &["e2e4", "e7e5"]));
        assert_eq!(both.starts, [0, 20]);
        assert_eq!(both.rows, [vec![0; 20], vec![1; 29]].concat());
        assert_eq!(both.histories.padded(), [[12, 28, 0], NO_MOVE, [12, 28, 0], [52, 36, 0]]);
    }
}
