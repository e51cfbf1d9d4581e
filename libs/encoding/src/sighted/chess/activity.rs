//! The rows by which the `tactical` family is told how active the pieces are, and how safe the kings.

use herd_rules::{
    Position,
    chess::bitboards::{self, BitBoard, Color, Piece, Square},
};

use super::{Chess, INPUTS};
use crate::{
    Bags,
    sighted::{Table, material, tables},
};

const ATTACKERS: [Piece; 4] = [Piece::Knight, Piece::Bishop, Piece::Rook, Piece::Queen];

// Each table starts with whether it is of the enemy.
tables! { TACTICAL_INPUTS, INPUTS + material::ROWS;
    PIECE[2, ATTACKERS.len(), 12, 3]    // its safe moves, the squares next to the other king that it attacks
    KING[2, 6, 4, 2]                    // next to it: attacked squares, its pawns; whether the enemy has a queen
    ARMY[2, 3, 3, 3, 2]                 // knights, bishops, rooks, queens
    PASSED_PAWN[2, 8, 2]                // its rank, whether it is blocked
}

/// Adds to the open token.
#[inline(always)]
pub(super) fn push(game: &Chess, tokens: &mut Bags) {
    material::push(&game.history.board, INPUTS, tokens);
    let board = game.position().bitboards();
    let us = game.history.board.side_to_move();
    let count = |squares: BitBoard, most: usize| (squares.len() as usize).min(most);
    for (theirs, side) in [us, !us].into_iter().enumerate() {
        let colour = Color::ALL[side as usize];
        let own = |kind| board.colored_pieces(colour, kind);
        let enemy = game.threats[!side as usize];
        let attacked = BitBoard(enemy.reach);
        for (index, kind) in ATTACKERS.into_iter().enumerate() {
            for square in own(kind) {
                let reach = attacks(kind, square, board.occupied());
                let safe_moves = count(reach - board.colors(colour) - attacked, 11);
                tokens.rows.push(PIECE.row([
                    theirs,
                    index,
                    safe_moves,
                    count(reach & BitBoard(enemy.near_king), 2),
                ]));
            }
        }
        let near_king = BitBoard(game.threats[side as usize].near_king);
        let enemy_queens = count(board.colored_pieces(!colour, Piece::Queen), 1);
        let [knights, bishops, rooks, queens] = ATTACKERS.map(|kind| count(own(kind), 2));
        tokens.rows.extend([
            KING.row([
                theirs,
                count(near_king & attacked, 5),
                count(near_king & own(Piece::Pawn), 3),
                enemy_queens,
            ]),
            ARMY.row([theirs, knights, bishops, rooks, queens.min(1)]),
        ]);
        let enemy_pawns = board.colored_pieces(!colour, Piece::Pawn);
        for pawn in own(Piece::Pawn) {
            let rank = pawn.rank().relative_to(colour) as usize;
            let ahead = BitBoard(!0xff << (8 * rank));
            let ahead = if colour == Color::White { ahead } else { ahead.flip_ranks() };
            if enemy_pawns.is_disjoint(ahead & (pawn.file().adjacent() | pawn.file().bitboard())) {
                let is_blocked = bitboards::get_pawn_quiets(pawn, colour, board.occupied()).is_empty();
                tokens.rows.push(PASSED_PAWN.row([theirs, rank, is_blocked.into()]));
            }
        }
    }
}

fn attacks(kind: Piece, square: Square, occupied: BitBoard) -> BitBoard {
    match kind {
        Piece::Knight => bitboards::get_knight_moves(square),
        Piece::Bishop => bitboards::get_bishop_moves(square, occupied),
        Piece::Rook => bitboards::get_rook_moves(square, occupied),
        _ => attacks(Piece::Bishop, square, occupied) | attacks(Piece::Rook, square, occupied),
    }
}
