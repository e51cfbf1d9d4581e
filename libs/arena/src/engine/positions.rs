//! Positions that the rules can play from, but on which strict engines exit.

use herd_rules::{
    Board, Position, Side,
    xiangqi::{FILES, Kind, RANKS},
};

/// Pikafish exits if a FEN's clock has reached the sixty-move limit, as a recorded game's may have.
const MAX_XIANGQI_CLOCK: u16 = 119;

/// Whether the pieces could have come from the start of a game. Pikafish exits on a piece on a point that it can
/// never reach, and newer Stockfish on more promoted pieces than missing pawns.
pub fn has_possible_pieces(board: &Board) -> bool {
    match board {
        Board::Xiangqi(position) => position.placement().pieces().all(|(square, piece)| {
            let file = square % FILES;
            let rank = if piece.side() == Side::First { square / FILES } else { RANKS - 1 - square / FILES };
            match piece.kind() {
                Kind::Soldier => rank >= 5 || (rank >= 3 && file.is_multiple_of(2)),
                Kind::Advisor => (file + rank) % 2 == 1,
                Kind::Elephant => rank % 2 == 0 && (file + rank) % 4 == 2,
                _ => true,
            }
        }),
        Board::Chess(_) => {
            let fen = board.fen();
            let placement = fen.split(' ').next().unwrap_or_default();
            ["PQRBN", "pqrbn"].iter().all(|letters| {
                let counts = letters.chars().map(|letter| placement.matches(letter).count());
                let former_pawns = counts.zip([0, 1, 2, 2, 2]).map(|(count, own)| count.saturating_sub(own));
                former_pawns.sum::<usize>() <= 8
            })
        }
    }
}

pub(super) fn fen_for_engines(board: &Board) -> String {
    let mut fields: Vec<String> = board.fen().split(' ').map(String::from).collect();
    if let (Board::Xiangqi(_), [.., clock, _]) = (board, &mut fields[..])
        && clock.parse().is_ok_and(|plies: u16| plies > MAX_XIANGQI_CLOCK)
    {
        *clock = MAX_XIANGQI_CLOCK.to_string();
    }
    fields.join(" ")
}

#[cfg(test)]
mod tests {
    use herd_rules::Game;

    use super::*;

    #[test]
    fn a_piece_may_stand_only_on_the_points_that_it_can_reach() {
        for (piece, points) in [('P', 55), ('A', 5), ('B', 7), ('p', 55), ('a', 5), ('b', 7)] {
            let is_possible = |square: usize, generals: [usize; 2]| {
                let mut squares = ['1'; 90];
                squares[generals[0]] = 'k';
                squares[generals[1]] = 'K';
                squares[square] = piece;
                let placement = squares.chunks(9).map(String::from_iter).collect::<Vec<_>>().join("/");
                let mut boards = ["w", "b"].into_iter().map(|side| format!("{placement} {side}"));
                boards.any(|fen| {
                    Board::from_fen(Game::Xiangqi, &fen).is_ok_and(|board| has_possible_pieces(&board))
                })
            };
            let found =
                (0..90).filter(|&square| is_possible(square, [3, 86]) || is_possible(square, [5, 84]));
            assert_eq!(found.count(), points, "{piece}");
        }
    }

    #[test]
    fn each_promoted_piece_takes_a_pawn() {
        for (fen, expected) in [
            ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w - - 0 1", true),
            ("4k3/8/8/8/8/8/PPPPPPP1/QQ2K3 w - - 0 1", true),
            ("4k3/8/8/8/8/8/PPPPPPPP/QQ2K3 w - - 0 1", false),
            ("nnn1k3/pppppppp/8/8/8/8/8/4K3 w - - 0 1", false),
        ] {
            assert_eq!(has_possible_pieces(&Board::from_fen(Game::Chess, fen).unwrap()), expected, "{fen}");
        }
    }
}
