//! The choice of rules for repetitions, from the flag to the verdict, the report and the replay.

use herd_checkpoint::{Checkpoint, Config, Family, Shape};
use herd_client::Publisher;
use herd_proto::Client;
use herd_rules::{Board, Game, Referee, Rules};
use serde_json::json;

use crate::harness::{Desk, Farm, TOKEN};

/// Black's chariot chases the cannon, which checks with every other move. Black's c9c1 would complete the repetition.
const FEN: &str = "3ak4/9/9/9/8P/9/9/9/1Cr6/5K3 w - - 0 1";
const MOVES: &str = "b1b9 c1c9 b9b1 c9c1 b1b9 c1c9 b9b1";

fn untrained() -> Checkpoint {
    let config = Config::new(Game::Xiangqi, Family::Sighted, Shape::of(Family::Sighted, [32, 1, 2, 32, 32]));
    Checkpoint::initial(config.unwrap(), 1)
}

#[test]
fn a_chase_that_is_answered_with_checks_loses_by_the_wxf_rules_alone() {
    let desk = Desk::new();
    let judge = format!("judge --fen {} --moves {}~c9c1", FEN.replace(' ', "~"), MOVES.replace(' ', "~"));
    let judged = desk.run(&judge).ok();
    assert_eq!(judged.stdout, "1-0 perpetual-chase\n");
    assert!(
        judged.stderr.contains("ply 1: b1b9 checks\nply 2: c1c9 chases the cannon on b9\n"),
        "{}",
        judged.stderr
    );
    let judged = desk.json(&judge);
    let last = json!({ "ply": 8, "checks": false, "chases": [{ "piece": "cannon", "square": "b1" }] });
    assert_eq!((&judged["referee"], &judged["conduct"][7]), (&json!("wxf-1"), &last));
    assert_eq!(desk.run(&format!("{judge} --rules pikafish")).ok().stdout, "1/2-1/2 repetition\n");
    desk.run("judge --rules axf").fails(2, "wxf and pikafish");
}

#[test]
fn a_job_is_played_counted_and_replayed_by_the_rules_that_it_names() {
    let mut desk = Desk::new();
    desk.variables.push(("HERD_DEVICE", "cpu".into()));
    untrained().save(&desk.path("m")).unwrap();
    desk.write("chase.txt", format!("{FEN} moves {MOVES}\n"));
    let _up = desk.up();
    let selfplay = |player: &str, flags: &str| {
        format!(
            "selfplay {player} --openings chase.txt --games 300 --max-plies 8 --seed 1 --out games.pgn {flags}"
        )
    };
    let replay_first = |ending: &str| {
        let index = desk.games("games.pgn").iter().position(|game| game.tag("Termination") == Some(ending));
        desk.run(&format!("replay games.pgn --ply 8 --number {}", index.unwrap() + 1)).ok().stdout
    };

    let wxf = desk.json(&selfplay("random", ""));
    let chases = &wxf["by_ending"]["perpetual-chase"]["games"];
    assert_eq!((&wxf["rules"], &wxf["repetition_losses"][0]), (&json!("wxf"), chases));
    let shown = replay_first("perpetual-chase");
    assert!(
        shown.ends_with("chases the cannon on b1.\nRed wins: Black chased a piece perpetually\n"),
        "{shown}"
    );

    let pikafish = desk.json(&selfplay("random", "--rules pikafish --id kept"));
    assert_eq!(
        (&pikafish["referee"], &pikafish["by_ending"]["repetition"]["games"]),
        (&json!("herd-1"), chases)
    );
    let shown = replay_first("repetition");
    assert!(shown.ends_with("chases the cannon on b1.\nDraw: the position stood three times\n"), "{shown}");
    assert_eq!(desk.json(&selfplay("random", "--id kept"))["rules"], "pikafish");
    desk.run(&selfplay("random", "--id kept --rules wxf")).fails(2, "judged by the pikafish rules");

    // A model repeats only where that does not lose.
    let model = "model:./m,temperature=1";
    assert_eq!(desk.json(&selfplay(model, ""))["max_plies_draws"], 300);
    assert!(desk.json(&selfplay(model, "--rules pikafish"))["by_ending"]["repetition"].is_object());
}

#[test]
fn a_report_counts_each_engines_losses_by_repetition() {
    let desk = Desk::with_engines();
    // Red has checked four times, and Black wins by stepping back.
    desk.write("checks.txt", "3k5/R8/9/9/9/9/9/9/9/4K4 w - - 0 1 moves a8a9 d9d8 a9a8 d8d9 a8a9 d9d8 a9a8\n");
    let ladder =
        "ladder alphabeta:depth=1 --engine fairy-stockfish --nodes 100 --openings checks.txt --games 2";
    let note =
        "engine:fairy-stockfish,nodes=100 lost 1 by perpetual check or chase, and may play by other rules";
    for command in [&format!("{ladder} --max-plies 8 --id ladder"), "report ladder"] {
        let shown = desk.run(command).ok().stdout;
        assert!(shown.contains(note), "{shown}");
    }
    assert_eq!(desk.json("report ladder")["repetition_losses"][1], 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_single_move_avoids_forfeits_by_the_rules_of_its_game() {
    let farm = Farm::new(Desk::new());
    let _worker = farm.worker("--device cpu");
    let client = Client::new(&farm.address, TOKEN).unwrap();
    Publisher::claim(&client, "m").await.unwrap().publish(&untrained(), vec![]).await.unwrap();
    for rules in Rules::ALL {
        let mut game = Referee::new(Board::from_fen(Game::Xiangqi, FEN).unwrap()).with_rules(rules);
        MOVES.split(' ').for_each(|text| game.play_unchecked(game.board().parse_move(text).unwrap()));
        let mut repeats = false;
        for rank in 1..=game.legal_moves().len() {
            let player = format!("model:m,rank={rank}").parse::<herd_client::PlayerSpec>().unwrap();
            repeats |= client.ask(player.into(), &game).await.unwrap().chosen.to_string() == "c9c1";
        }
        assert_eq!(repeats, rules == Rules::Pikafish);
    }
}
