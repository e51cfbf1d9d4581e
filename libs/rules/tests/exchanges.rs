//! The shortcuts that a search takes, against playing the moves.

use herd_rules::{Board, Game, Move, MoveList, Position};

fn legal_moves(board: &Board) -> MoveList {
    let mut moves = MoveList::new();
    board.legal_moves(&mut moves);
    moves
}

fn after(board: &Board, legal: Move) -> Board {
    let mut next = board.clone();
    next.play_unchecked(legal);
    next
}

/// The positions of many games whose moves follow from their keys.
fn positions(game: Game) -> impl Iterator<Item = Board> {
    (1000..1400).flat_map(move |salt: u64| {
        let next = move |board: &Board| {
            let moves = legal_moves(board);
            let index = (board.key().wrapping_mul(2 * salt + 1) >> 32).checked_rem(moves.len() as u64)?;
            Some(after(board, moves[index as usize]))
        };
        std::iter::successors(Some(Board::start(game)), next).take(150)
    })
}

#[test]
fn every_check_is_among_the_possible_ones_and_most_other_moves_are_not() {
    for game in [Game::Xiangqi, Game::Chess] {
        let [mut all, mut kept] = [0, 0];
        for board in positions(game) {
            let mut possible = legal_moves(&board);
            board.keep_possible_checks(&mut possible);
            for legal in legal_moves(&board) {
                assert!(
                    possible.contains(&legal) || !after(&board, legal).in_check(),
                    "{legal} in {}",
                    board.fen()
                );
                all += 1;
            }
            kept += possible.len();
        }
        assert!(5 * kept < all, "{game}: {kept} of {all}");
    }
}

#[test]
fn a_piece_can_be_retaken_when_a_reply_takes_it_and_otherwise_seldom() {
    for game in [Game::Xiangqi, Game::Chess] {
        let [mut claimed, mut taken] = [0, 0];
        for board in positions(game) {
            for capture in legal_moves(&board).into_iter().filter(|&legal| board.captured_value(legal) > 0) {
                let is_taken =
                    legal_moves(&after(&board, capture)).iter().any(|reply| reply.to() == capture.to());
                assert!(board.can_be_retaken(capture) || !is_taken, "{capture} in {}", board.fen());
                claimed += usize::from(board.can_be_retaken(capture));
                taken += usize::from(is_taken);
            }
        }
        // The rest are pinned, or would step into check.
        assert!(10 * taken > 8 * claimed, "{game}: {taken} of {claimed}");
    }
}

#[test]
fn a_settled_lead_counts_the_captures_that_gain() {
    for (game, fen, gain) in [
        // A free horse, and then one that a chariot guards.
        (Game::Xiangqi, "3k5/9/9/n8/9/9/9/9/9/R3K4 w", 400..520),
        (Game::Xiangqi, "r2k5/9/9/n8/9/9/9/9/9/R3K4 w", 0..1),
        // A pawn takes a guarded rook, and a knight that is attacked twice and guarded once falls.
        (Game::Chess, "k7/8/2p5/3r4/4P3/8/8/7K w - - 0 1", 350..450),
        (Game::Chess, "k7/8/5n2/3n4/8/2N1N3/8/7K w - - 0 1", 260..360),
    ] {
        let board = Board::from_fen(game, fen).unwrap();
        let found = board.settled_lead() - board.evaluate();
        assert!(gain.contains(&found), "{fen}: {found}");
    }
    let mated = Board::from_fen(Game::Chess, "R6k/6pp/8/8/8/8/8/K7 b - - 0 1").unwrap();
    assert_eq!(mated.settled_lead(), -10_000);
}
