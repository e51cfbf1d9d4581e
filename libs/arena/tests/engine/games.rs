use futures::future::join_all;
use herd_arena::engine::{EngineSpec, Engines};
use herd_rules::{Board, Game, Move, Referee};

use crate::rig::*;

fn new_game(game: Game) -> Referee {
    Referee::new(Board::start(game))
}

#[tokio::test]
async fn installed_engines_offer_the_games_they_play() {
    let engines = installed(1, 1).await;
    let offer = |name| engines.offers().iter().find(|offer| offer.name == name).unwrap();
    assert_eq!(offer("fairy-stockfish").games, [Game::Xiangqi, Game::Chess]);
    assert_eq!(offer("stockfish").games, [Game::Chess]);
    assert!(offer("stockfish").identity.starts_with("Stockfish"));
    assert_says(&offer("stockfish").identity, ", network ");

    let mut table = engines.try_table().unwrap();
    for (name, expected) in [("stockfish", "does not play xiangqi"), ("komodo", "fairy-stockfish, ")] {
        let error = first_move(&mut table, &spec(name, 1, &[])).await.unwrap_err();
        assert!(error.is_permanent());
        assert_says(error, expected);
    }
}

#[tokio::test]
async fn real_engines_play_legal_games_of_chess() {
    let engines = installed(1, 1).await;
    let by_depth = EngineSpec { name: "stockfish".into(), depth: Some(4), ..EngineSpec::default() };
    let by_clock = EngineSpec { name: "fairy-stockfish".into(), movetime: Some(2), ..EngineSpec::default() };
    let mut plies = 0;
    // Several, because an engine that is denied its two milliseconds may be mated at once.
    for _ in 0..3 {
        plies += play(engines.try_table().unwrap(), [&by_depth, &by_clock], new_game(Game::Chess), 300)
            .await
            .len();
    }
    assert!(plies > 30);
}

#[tokio::test]
async fn both_rank_numberings_give_the_same_game() {
    let rig = Rig::new(&[], "");
    let (scripted, real) = (rig.pool(1, 1).await, installed(1, 1).await);
    let (pikafish, fairy) = (spec("pikafish", 300, &[]), spec("fairy-stockfish", 300, &[]));
    let from_zero = play(scripted.try_table().unwrap(), [&pikafish; 2], new_game(Game::Xiangqi), 200).await;
    let from_one = play(real.try_table().unwrap(), [&fairy; 2], new_game(Game::Xiangqi), 200).await;
    assert!(from_zero.len() > 20);
    assert_eq!(from_zero, from_one);
}

#[tokio::test]
async fn mates_are_scored_for_the_mover() {
    let engines = installed(1, 1).await;
    let mut table = engines.try_table().unwrap();
    for (name, game, fen) in [
        ("fairy-stockfish", Game::Xiangqi, "3k5/9/4P4/9/9/9/9/9/9/4K4 w - - 0 1"),
        ("stockfish", Game::Chess, "7k/P7/6K1/8/8/8/8/8 w - - 0 1"),
    ] {
        let (spec, start) = (spec(name, 2000, &[("MultiPV", "4")]), Board::from_fen(game, fen).unwrap());
        let mating = table.search(0, &spec, &start, &[]).await.unwrap();
        assert_eq!(mating.score, Some(31_999), "{name}");
        let mate = start.check(mating.choice.unwrap()).unwrap();
        let mated = table.search(0, &spec, &start, &[mate]).await.unwrap();
        assert_eq!((mated.choice, mated.score), (Err("(none)".into()), Some(-32_000)), "{name}");
    }
}

/// Eight openings, with the engines' strength and options varying from game to game.
async fn node_limited_games(engines: Engines, at_once: usize) -> Vec<Vec<Move>> {
    let one_game = |index: usize| {
        let (game, rival) =
            if index % 4 == 3 { (Game::Chess, "stockfish") } else { (Game::Xiangqi, "fairy-stockfish") };
        let mut opening = new_game(game);
        opening.play(opening.legal_moves()[index / 2]).unwrap();
        let options: &[_] = if index % 3 == 1 { &[("MultiPV", "3")] } else { &[] };
        let seats = [spec("fairy-stockfish", 600 + 50 * index as u64, options), spec(rival, 800, &[])];
        let table = engines.try_table().unwrap();
        tokio::spawn(async move { play(table, seats.each_ref(), opening, 60).await })
    };
    let mut games = Vec::new();
    for first in (0..8).step_by(at_once) {
        games.extend(join_all((first..first + at_once).map(one_game)).await.into_iter().map(Result::unwrap));
    }
    games
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn node_limited_games_are_identical_with_one_table_and_with_eight() {
    let one_by_one = node_limited_games(installed(1, 1).await, 1).await;
    let all_at_once = node_limited_games(installed(8, 2).await, 8).await;
    assert_eq!(one_by_one, all_at_once);
}
