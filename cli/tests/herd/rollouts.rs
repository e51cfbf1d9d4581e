//! What a trainer and a person at the board get from a worker.

use herd_checkpoint::{Checkpoint, Config, Family, Origin, Precision, Shape};
use herd_client::Publisher;
use herd_model::{Device, Model, softmax};
use herd_proto::{
    Client, Convert, rpc,
    wire::{Item, JobKind, JobSpec, JobState, Opening, Player, Question, RolloutRequest, Submission},
};
use herd_rules::{Board, Game, Move, Referee};

use crate::harness::{Desk, Farm, TOKEN};

/// With opinions strong enough that one checkpoint cannot pass for another.
fn opinionated(step: u64) -> Checkpoint {
    let config =
        Config::new(Game::Xiangqi, Family::Sighted, Shape::of(Family::Sighted, [32, 1, 2, 32, 32])).unwrap();
    let config = Config { origin: Origin { step, ..Origin::default() }, ..config };
    let calm = Checkpoint::initial(config.clone(), step);
    let stirred = calm
        .values()
        .iter()
        .zip(step..)
        .map(|(value, index)| value + 0.1 * ((index * index % 1009) as f32).sin());
    Checkpoint::new(config, stirred.collect()).unwrap()
}

/// The probabilities of the moves that do not forfeit, and the chances of a loss, a draw and a win.
fn opinion(model: &Model, game: &Referee, temperature: f32) -> (Vec<f64>, Vec<f64>) {
    let mut session = model.session().unwrap();
    let allowed = game.without_forfeits(game.legal_moves());
    let question = session.ask(&mut session.begin(game.start()).unwrap(), game.moves(), &allowed);
    session.step().unwrap();
    let answer = session.answer(question);
    let tempered: Vec<f32> = answer.logits.iter().map(|logit| logit / temperature).collect();
    (softmax(&tempered), softmax(&answer.values.unwrap()))
}

fn check_trajectories(item: &Item, model: &Model) {
    for (learner_side, played) in item.games.iter().enumerate() {
        let mut game = Referee::new(Board::start(Game::Xiangqi));
        let mut reported = played.log_probabilities.iter().zip(&played.values);
        for (ply, next) in Vec::<Move>::from_wire(played.moves.clone()).unwrap().into_iter().enumerate() {
            if ply >= played.opening_plies as usize && ply % 2 == learner_side {
                let ((probabilities, chances), (&log_probability, &value)) =
                    (opinion(model, &game, 0.8), reported.next().unwrap());
                let drawn = game
                    .without_forfeits(game.legal_moves())
                    .iter()
                    .position(|&legal| legal == next)
                    .unwrap();
                assert!((probabilities[drawn].ln() - f64::from(log_probability)).abs() < 1e-3);
                assert!((chances[2] - chances[0] - f64::from(value)).abs() < 1e-3);
            }
            game.play_unchecked(next);
        }
        assert!(reported.next().is_none() && played.opening_plies == 8);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_burst_of_rollouts_is_played_by_the_newest_weights_and_reports_their_choices() {
    let farm = Farm::new(Desk::new());
    let (_worker, client) = (farm.worker("--device cpu"), Client::new(&farm.address, TOKEN).unwrap());
    let publisher = Publisher::claim(&client, "m").await.unwrap();
    let first = publisher.publish(&opinionated(1), vec![]).await.unwrap();
    let spec = "model:m@latest,temperature=0.8,precision=f32".into();
    let learner = Player { spec, model: first.to_wire(), follows_tag: true };
    let opponents = [
        ("built-in", Player { spec: "alphabeta:depth=1".into(), ..Player::default() }),
        ("past", Player { spec: "model:m@1,lookahead=1".into(), model: first.to_wire(), follows_tag: false }),
    ];
    for (id, opponent) in opponents.clone() {
        let spec = JobSpec {
            kind: JobKind::Rollout.into(),
            game: "xiangqi".into(),
            players: vec![learner.clone(), opponent],
            items: 1000,
            max_plies: 44,
            level_openings: true,
            ..JobSpec::default()
        };
        rpc!(client, submit, Submission { id: id.into(), spec: Some(spec), request: id.into() })
            .await
            .unwrap();
    }
    for step in 1..=4 {
        let newest = if step == 1 {
            first.clone()
        } else {
            publisher.publish(&opinionated(step), vec![]).await.unwrap()
        };
        let model = Model::load(&opinionated(step), Device::cpu(), Precision::F32).unwrap();
        let mut taken = Vec::new();
        while taken.len() < 6 {
            for (id, _) in &opponents {
                let request = RolloutRequest { id: id.to_string(), allowed_items: 3 * step, oldest_step: 0 };
                let rollouts = rpc!(client, take_rollouts, request).await.unwrap();
                assert_eq!(rollouts.job.as_ref().unwrap().state(), JobState::Running, "{rollouts:?}");
                taken.extend(rollouts.items);
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        for item in &taken {
            assert!(
                item.games
                    .iter()
                    .all(|game| (game.model_step, &game.model_hash) == (step, &newest.hash.to_string()))
            );
            check_trajectories(item, &model);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_player_answers_while_jobs_hold_every_thread_and_engine() {
    let farm = Farm::new(Desk::with_engines());
    let (worker, client) =
        (farm.worker("--device cpu --engine-pool 1"), Client::new(&farm.address, TOKEN).unwrap());
    Publisher::claim(&client, "m").await.unwrap().publish(&opinionated(1), vec![]).await.unwrap();
    let ask = async |spec: &str, fen: &str, moves: &[&str]| {
        let moves: Vec<Move> = moves.iter().map(|text| Move::parse(Game::Xiangqi, text).unwrap()).collect();
        let question = Question {
            game: "xiangqi".into(),
            player: Some(Player { spec: spec.into(), ..Player::default() }),
            position: Some(Opening { fen: fen.into(), moves: moves.to_wire() }),
            ..Question::default()
        };
        let answer = rpc!(client, ask, question).await.map_err(|cause| cause.to_string())?;
        if answer.failure.is_empty() { Ok(answer) } else { Err(answer.failure) }
    };

    let answer = ask("model:m,precision=f32", "", &["h2e2"]).await.unwrap();
    let mut game = Referee::new(Board::start(Game::Xiangqi));
    game.play(game.board().parse_move("h2e2").unwrap()).unwrap();
    let (probabilities, chances) =
        opinion(&Model::load(&opinionated(1), Device::cpu(), Precision::F32).unwrap(), &game, 1.0);
    assert_eq!((answer.candidates.len(), answer.r#move), (probabilities.len(), answer.candidates[0].r#move));
    assert!(answer.candidates.is_sorted_by(|a, b| a.probability >= b.probability));
    for (legal, expected) in game.legal_moves().iter().zip(probabilities) {
        let candidate =
            answer.candidates.iter().find(|candidate| candidate.r#move == u32::from(legal.bits()));
        assert!((f64::from(candidate.unwrap().probability) - expected).abs() < 1e-4);
    }
    assert!((0..3).all(|outcome| (f64::from(answer.chances[outcome]) - chances[outcome]).abs() < 1e-4));

    farm.desk.run("match engine:fairy-stockfish,nodes=100000000000 random --games 2 --detach").ok();
    farm.desk.run("match model:m random --games 1000000 --detach --id busy").ok();
    farm.desk.wait_for_games("busy", 1);
    let mate_in_one = "4k4/R8/9/9/9/9/9/9/1R7/3K5 w";
    for spec in [
        "model:m,precision=f32,sims=32",
        "model:m,precision=f32,lookahead=1",
        "alphabeta",
        "engine:fairy-stockfish",
        "greedy",
    ] {
        let mut game = Referee::new(Board::from_fen(Game::Xiangqi, mate_in_one).unwrap());
        game.play(Move::from_bits(ask(spec, mate_in_one, &[]).await.unwrap().r#move as u16)).unwrap();
        assert!(game.legal_moves().is_empty() || spec == "greedy", "{spec} played {:?}", game.moves());
    }
    assert!(ask("random", mate_in_one, &["b1b9"]).await.is_err());
    assert!(ask("random", "", &["a0a5"]).await.unwrap_err().contains("not legal"));
    assert!(
        worker.stderr().matches("loaded m@1").count() <= 2,
        "once for the questions, and once for the match"
    );
}
