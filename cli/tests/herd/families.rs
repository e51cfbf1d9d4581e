use serde_json::Value;

use crate::harness::Desk;

const SMALL: &str = "learning_rate = 1e-2\nwarmup = 0.05\nbatch_games = 8\nprecision = 'f32'\nmin_rating = 0\n\
                     shape = { width = 32, layers = 1, heads = 2, feed_forward_width = 32, context = 64 }\n";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[test]
fn the_reference_checkpoints_give_their_original_code_s_outputs() {
    let desk = Desk::new();
    desk.unpack("reference-checkpoints");
    let folder = desk.path("");
    for model in ["elephantformer/model.ckpt", "chess-llama", "chessgpt"] {
        let expected = std::fs::read_to_string(
            folder.join(model.trim_end_matches("/model.ckpt")).join("expected.jsonl"),
        )
        .unwrap();
        let mut worst = 0f64;
        for row in expected.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            let moves = row["moves"].as_str().unwrap().replace(' ', "~");
            let found = desk.json(&format!("predict {} --moves=~{moves}", folder.join(model).display()));
            let [found, expected] = [&found, &row].map(|answer| answer["probabilities"].as_object().unwrap());
            assert_eq!(found.len(), expected.len());
            worst = expected.iter().fold(worst, |worst, (name, expected)| {
                worst.max((number(&found[name]) - number(expected)).abs())
            });
        }
        println!("{model}: {worst:.1e}");
        assert!(worst < 1e-4, "{model}: {worst}");
    }
    let folder = folder.join("elephantformer");
    let scored = desk.json(&format!("score {0} {0}/score.pgn", folder.display()));
    let expected: Value = serde_json::from_slice(&std::fs::read(folder.join("score.json")).unwrap()).unwrap();
    assert_eq!(scored["positions"], expected["total_predictions"]);
    assert!((100.0 * number(&scored["raw_accuracy"]) - number(&expected["accuracy"])).abs() < 1e-9);
    assert!((number(&scored["raw_perplexity"]) / number(&expected["perplexity"]) - 1.0).abs() < 1e-4);
}

/// Six games by heart: a model that has learnt them proves that training, scoring and play read games alike.
#[test]
fn every_family_learns_and_plays_each_of_its_games() {
    let desk = Desk::new();
    let _up = desk.up();
    for game in ["xiangqi", "chess"] {
        desk.run(&format!(
            "match alphabeta:depth=2 random --games 6 --seed 3 --game {game} --pgn {game}.pgn"
        ))
        .ok();
    }
    let runs = [
        ("elephantformer", "xiangqi"),
        ("chess-llama", "chess"),
        ("chessgpt", "chess"),
        ("chessgpt", "xiangqi"),
        ("sighted-tiny", "chess"),
    ];
    for (preset, game) in runs {
        let name = format!("{preset}-{game}");
        desk.write(
            "recipe.toml",
            format!("preset = '{preset}'\nmirror = false\nvalidation = 0\ndropout = 0.01\n{SMALL}"),
        );
        desk.run(&format!(
            "train {game}.pgn --name {name} --config recipe.toml --steps 250 --checkpoints 1 --threads 1"
        ))
        .ok();
        let scored = desk.json(&format!("score {name} {game}.pgn"));
        // A Llama is scored as if each side were to win, which is true of only half the moves.
        let least = if preset == "chess-llama" { 0.45 } else { 0.7 };
        assert!(
            number(&scored["accuracy"]) > least
                && number(&scored["top5_accuracy"]) >= number(&scored["accuracy"]),
            "{name}: {scored}"
        );
        match scored["raw_accuracy"].as_f64() {
            Some(raw) => {
                assert!(raw > 0.3 && raw <= number(&scored["legal_rate"]), "{name}: {scored}")
            }
            None => assert_eq!(preset, "sighted-tiny"),
        }
        let played = desk.json(&format!("match model:{name} model:{name},rank=2 --games 8 --max-plies 150"));
        assert_eq!((&played["games"], &played["game"]), (&8.into(), &game.into()));
    }
    let fen = "3k5/9/9/9/9/9/9/9/R8/4K4~w";
    desk.run(&format!("predict chessgpt-xiangqi --fen {fen}")).fails(1, "cannot start from a FEN");
    desk.write("book.fen", fen.replace('~', " "));
    desk.run("match model:elephantformer-xiangqi random --games 2 --openings book.fen")
        .fails(1, "cannot start from a FEN");
    desk.run("train chess.pgn --name e --preset elephantformer-tiny").fails(1, "does not play chess");
    desk.run("train chess.pgn xiangqi.pgn --name e").fails(1, "choose with --game");
}

#[test]
fn the_published_recipes_keep_only_their_games() {
    let desk = Desk::new();
    let game = |white: &str, black: &str, moves: &str| {
        format!("[WhiteElo \"{white}\"]\n[BlackElo \"{black}\"]\n\n{moves}\n\n")
    };
    let games = [
        game("1900", "1800", "1. e4 e5 1-0"),
        game("2500", "1799", "1. f3 e5 2. g4 Qh4# 0-1"),
        game("?", "2000", "1. d4 d5 1/2-1/2"),
    ];
    desk.write("games.pgn", games.concat());
    for (preset, summary) in [
        ("chess-llama", "1 games read, 2 skipped (2 not ended in mate)"),
        ("chessgpt", "1 games read, 2 skipped (2 not rated"),
    ] {
        desk.write("recipe.toml", format!("preset = '{preset}'\n{}", SMALL.replace("min_rating = 0", "")));
        let run = desk.run(&format!("train games.pgn --name {preset} --config recipe.toml --steps 1")).ok();
        assert!(run.stderr.contains(summary), "{}", run.stderr);
    }
}

/// A desk with an exported chess Llama in `llama`.
fn with_llama() -> Desk {
    let desk = Desk::new();
    let preset = herd_checkpoint::Preset::named("chess-llama-tiny").unwrap();
    let config = herd_checkpoint::Config::new(herd_rules::Game::Chess, preset.family, preset.shape).unwrap();
    herd_checkpoint::Checkpoint::initial(config, 0).save(&desk.path("llama")).unwrap();
    desk
}

#[test]
fn as_a_uci_engine_a_model_plays_the_moves_that_it_plays_as_a_model() {
    let desk = with_llama();
    let engine = format!(
        "[self]\ncommand = {:?}\nargs = ['uci', {:?}, '--device', 'cpu']\n",
        env!("CARGO_BIN_EXE_herd"),
        desk.path("llama")
    );
    desk.write("no-engines.toml", desk.read("no-engines.toml") + &engine);
    let _up = desk.up();
    for (player, file) in [("engine:self,option.Rank=2", "engine.pgn"), ("model:./llama,rank=2", "model.pgn")]
    {
        desk.run(&format!(
            "match {player} random --game chess --games 4 --max-plies 60 --seed 1 --pgn {file}"
        ))
        .ok();
    }
    assert_eq!(
        crate::harness::moves_of(&desk.games("engine.pgn")),
        crate::harness::moves_of(&desk.games("model.pgn"))
    );
}
