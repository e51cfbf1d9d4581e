use std::sync::{Arc, atomic::Ordering};

use herd_arena::*;
use herd_checkpoint::{Checkpoint, Config, Family, Precision, Shape};
use herd_model::{Device, Model};
use herd_rules::{Board, Game, Move, Position, Referee};

use crate::checker::Checker;

const ONE_GROUP: LoopSettings = LoopSettings { batch_games: 8, groups: 1, cache_bytes: 1 << 30 };

fn untrained() -> Arc<dyn LoadedModel> {
    let config = Config::new(Game::Xiangqi, Family::Sighted, Shape::of(Family::Sighted, [32, 1, 2, 32, 32]));
    Arc::new(Model::load(&Checkpoint::initial(config.unwrap(), 1), Device::cpu(), Precision::F32).unwrap())
}

fn seat(spec: &str, model: Option<&Arc<dyn LoadedModel>>) -> Seat {
    Seat::new(spec.parse::<PlayerSpec>().unwrap().player(), model.cloned())
}

fn setup(number: u64, seats: Vec<Seat>) -> GameSetup {
    GameSetup::new(7, number, Referee::new(Board::start(Game::Xiangqi)), seats, 24)
}

/// In the order of their ids.
fn play(settings: LoopSettings, games: Vec<GameSetup>) -> Vec<EndedGame> {
    let mut game_loop = GameLoop::new(settings);
    let count = games.len();
    games.into_iter().for_each(|game| game_loop.begin(game, 24));
    let mut ended = Vec::new();
    while ended.len() < count {
        ended.extend(game_loop.step(false));
    }
    ended.sort_by_key(|game| game.id);
    ended
}

fn moves(ended: EndedGame) -> Vec<Move> {
    ended.record.unwrap().unwrap().referee.moves().to_vec()
}

#[test]
fn the_manual_s_new_player_is_this_one_and_plays_in_the_loop() {
    assert!(include_str!("../../../../docs/extending.md").contains(include_str!("checker.rs")));
    let games = (0..8).map(|number| setup(number, vec![Seat::new(Box::new(Checker), None)]));
    let mut chances = 0;
    for game in play(ONE_GROUP, games.collect()) {
        let mut referee = Referee::new(Board::start(Game::Xiangqi));
        for played in moves(game) {
            let could_check =
                referee.legal_moves().iter().any(|&legal| referee.after(legal).board().in_check());
            referee.play(played).unwrap();
            assert_eq!(referee.board().in_check(), could_check);
            chances += usize::from(could_check);
        }
    }
    assert!(chances > 0);
}

#[test]
fn a_game_is_the_same_alone_in_a_batch_in_two_groups_and_move_by_move() {
    let model = untrained();
    let specs = ["model:m,sims=4,temperature=1", "alphabeta:depth=1"];
    let game = |number| setup(number, vec![seat(specs[0], Some(&model)), seat(specs[1], None)]);
    let together =
        |settings| Vec::from_iter(play(settings, (0..6).map(game).collect()).into_iter().map(moves));
    let alone = Vec::from_iter((0..6).flat_map(|number| play(ONE_GROUP, vec![game(number)])).map(moves));
    assert_eq!(together(ONE_GROUP), alone);
    assert_eq!(together(LoopSettings { groups: 2, ..ONE_GROUP }), alone);

    // A search's later moves may build on the tree that the game has kept.
    let mut referee = Referee::new(Board::start(Game::Xiangqi));
    let mut rng = stream(7, Stream::Game(0));
    for (spec, model) in specs.into_iter().zip([Some(&*model), None]) {
        let player = &spec.parse().unwrap();
        let request = SingleMove { player, game: &referee, model, table: None, abandoned: &false.into() };
        let found = request.find(&mut rng).unwrap();
        referee.play(found.chosen).unwrap();
    }
    assert_eq!(referee.moves(), &alone[0][..2]);
}

#[test]
fn a_panic_or_an_abandonment_ends_its_own_game_only() {
    struct Buggy;
    impl Player for Buggy {
        fn choose<'a>(&'a mut self, _: Turn<'a>) -> Result<Progress<'a>, Failure> {
            panic!("the test's bug")
        }
    }
    let games = vec![
        setup(0, vec![Seat::new(Box::new(Buggy), None)]),
        setup(1, vec![seat("random", None)]),
        setup(2, vec![seat("random", None)]),
    ];
    games[1].abandoned.store(true, Ordering::Relaxed);
    let ended = play(ONE_GROUP, games);
    assert!(matches!(&ended[0].record, Some(Err(failure)) if failure.cause.contains("the test's bug")));
    assert!(ended[1].record.is_none());
    assert!(matches!(ended[2].record, Some(Ok(_))));
}
