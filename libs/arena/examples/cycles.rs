//! Makes up games of xiangqi that end by repetition, for `make wxf-check`. Prints each one's FEN, moves and verdict.
//!
//!     cycles COUNT SEED

use std::error::Error;

use herd_arena::GameRng;
use herd_rules::{Board, Ending, Game, Move, Position, Referee, Rules, Side, xiangqi::Squares};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};

const MOST_PLIES: usize = 40;

/// The enemies that the side's pieces attack, whether or not a referee would call that a chase.
fn attacked(board: &Board, side: Side) -> Squares {
    let Board::Xiangqi(position) = board else { unreachable!("the games are of xiangqi") };
    let placement = position.placement();
    let own = placement.pieces().filter(|(_, piece)| piece.side() == side);
    let reached = own.fold(Squares::NONE, |all, (at, piece)| all | placement.attacks(side, piece.kind(), at));
    reached & placement.of_side(!side)
}

/// Sorted, so that a seed gives the same games whatever the order in which moves are generated.
fn sorted_moves(game: &Referee) -> Vec<Move> {
    let mut moves = game.legal_moves().to_vec();
    moves.sort();
    moves
}

/// Where a random game stands after a random number of plies.
fn random_position(rng: &mut GameRng) -> Option<Board> {
    let mut game = Referee::new(Board::start(Game::Xiangqi));
    for _ in 0..rng.random_range(10..250) {
        game.play_unchecked(*sorted_moves(&game).choose(rng)?);
    }
    // Without its clock, so that the sixty-move rule plays no part.
    let fen = game.board().fen();
    let fields: Vec<&str> = fen.split(' ').take(2).collect();
    Board::from_fen(Game::Xiangqi, &fields.join(" ")).ok()
}

/// Favours moves that attack, flee, or return to an earlier position. Only the first may capture.
fn random_cycle(rng: &mut GameRng) -> Option<Referee> {
    let mut game = Referee::new(random_position(rng)?);
    let aggression = Side::BOTH.map(|_| *[1, 30, 1000].choose(rng).expect("it is not empty"));
    let urge_to_repeat = *[30, 1000, 30_000].choose(rng).expect("it is not empty");
    let mut keys = vec![game.board().key()];
    while game.verdict().is_none() && game.moves().len() < MOST_PLIES {
        let board = game.board();
        let side = board.side_to_move();
        let targets = attacked(board, side);
        let threatened = attacked(board, !side);
        let weight = |&legal: &Move| -> u64 {
            let mut next = board.clone();
            next.play_unchecked(legal);
            let factors = [
                (board.captured_value(legal) > 0 && !game.moves().is_empty(), 0),
                (!(attacked(&next, side) - targets).is_empty(), aggression[side as usize]),
                (attacked(&next, !side).len() < threatened.len(), 10),
                (game.moves().iter().any(|earlier| earlier.to() == legal.from()), 10),
                (
                    game.moves()
                        .iter()
                        .any(|earlier| (earlier.from(), earlier.to()) == (legal.to(), legal.from())),
                    30,
                ),
                (keys.contains(&next.key()), urge_to_repeat),
            ];
            factors.into_iter().filter_map(|(applies, factor)| applies.then_some(factor)).product()
        };
        let weighted: Vec<(Move, u64)> =
            sorted_moves(&game).iter().map(|legal| (*legal, weight(legal))).collect();
        game.play_unchecked(weighted.choose_weighted(rng, |&(_, weight)| weight).ok()?.0);
        keys.push(game.board().key());
    }
    let ending = game.verdict()?.ending;
    (ending == Ending::Repetition || ending.is_perpetual()).then_some(game)
}

/// Whether one side attacks something new with each of its last three moves. Few other cycles are hard to judge.
fn is_aggressive(game: &Referee) -> bool {
    let mut board = game.start().clone();
    let mut streaks = [0; 2];
    for &played in game.moves() {
        let side = board.side_to_move();
        let before = attacked(&board, side);
        board.play_unchecked(played);
        let streak = &mut streaks[side as usize];
        *streak = if (attacked(&board, side) - before).is_empty() { 0 } else { *streak + 1 };
    }
    streaks.iter().any(|&streak| streak >= 3)
}

/// Most cycles are plain draws, so few of those are kept.
fn is_kept(game: &Referee, rng: &mut GameRng) -> bool {
    let is_chase = |rules| {
        let verdict = game.clone().with_rules(rules).verdict();
        verdict.is_some_and(|verdict| verdict.ending == Ending::PerpetualChase)
    };
    rng.random_bool(if is_aggressive(game) { 0.1 } else { 0.01 }) || Rules::ALL.into_iter().any(is_chase)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [count, seed] = &arguments[..] else { return Err("give COUNT SEED".into()) };
    let rng = &mut GameRng::seed_from_u64(seed.parse()?);
    let wanted = || random_cycle(rng).filter(|game| is_kept(game, rng));
    for game in std::iter::repeat_with(wanted).flatten().take(count.parse()?) {
        let moves: Vec<String> = game.moves().iter().map(Move::to_string).collect();
        let verdict = game.verdict().expect("a cycle has ended");
        println!("{}\t{}\t{}\t{}", game.start().fen(), moves.join(" "), verdict.outcome, verdict.ending);
    }
    Ok(())
}
