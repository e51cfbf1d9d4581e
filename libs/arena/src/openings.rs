use herd_rules::{Board, Game, Move, MoveList, Position};

use crate::{GameRng, appraise, players::any};

/// Enough for openings almost never to recur in a million games.
const PLIES: usize = 8;
/// Less than a soldier or pawn.
const LEVEL: i32 = 70;

/// Random quiet moves from the start, redrawn until a short search finds neither side ahead.
pub fn level_opening(game: Game, rng: &mut GameRng) -> Vec<Move> {
    let mut quiet = MoveList::new();
    loop {
        let (mut board, mut opening) = (Board::start(game), Vec::with_capacity(PLIES));
        while opening.len() < PLIES && !board.in_check() {
            board.legal_moves(&mut quiet);
            // Generals and kings, which alone are worth nothing, stay at home.
            quiet.retain(|legal| board.captured_value(*legal) == 0 && board.mover_value(*legal) > 0);
            let next = any(&quiet, rng);
            board.play_unchecked(next);
            opening.push(next);
        }
        if !board.in_check() && [0, 1].iter().all(|&depth| appraise(&board, depth).abs() <= LEVEL) {
            return opening;
        }
    }
}
