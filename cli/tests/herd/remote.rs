//! Games and models from the Hub, a web server and S3, which throttle, fail and stall.

use std::{fs, time::Duration};

use herd_records::{Format, Record, Writer};
use herd_rules::{Board, Game, MoveList, Outcome, Position};
use rand::{SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{
    harness::{Desk, Farm, eventually},
    hub_server::{Fault, HubServer},
};

const SET: &str = "hf://datasets/owner/games";
const TINY_CHESSGPT: &str = "preset = 'chessgpt'\nbatch_games = 4\nwarmup = 0.1\nshuffle_games = 300\n\
                             shape = { width = 32, layers = 1, heads = 2, feed_forward_width = 32, context = 64 }\n";

/// Random games, half of them rated too low for ChessGPT's recipe, in the format that the name asks for.
fn games_file(desk: &Desk, name: &str, games: usize, seed: u64) -> Vec<u8> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut writer = Writer::create(&desk.path(name), Format::Pgn).unwrap();
    let mut legal = MoveList::new();
    for index in 0..games {
        let mut board = Board::start(Game::Chess);
        let play = || {
            board.legal_moves(&mut legal);
            legal.choose(&mut random).copied().inspect(|&played| board.play_unchecked(played))
        };
        let moves = std::iter::from_fn(play).take(10 + index % 20).collect();
        let rating = if index % 2 == 0 { "2000" } else { "1500" };
        let tags = ["WhiteElo", "BlackElo"].map(|tag| (tag.into(), rating.into())).into();
        let outcome = Some(Outcome::FirstWins);
        writer.write(&Record { tags, start: Board::start(Game::Chess), moves, outcome }).unwrap();
    }
    writer.finish().unwrap();
    fs::read(desk.path(name)).unwrap()
}

fn moves(desk: &Desk, sources: &str) -> String {
    desk.run(&format!("convert {sources} --to moves")).ok().stdout
}

/// A desk with `0.parquet` to `3.parquet` and `games.pgn`, which the server has too.
fn with_server() -> (Desk, HubServer) {
    let mut desk = Desk::new();
    let server = HubServer::serve(&mut desk);
    let table = |seed| {
        (format!("data/month={seed}/0.parquet"), games_file(&desk, &format!("{seed}.parquet"), 20, seed))
    };
    let others = [("README.md", b"1. e4".to_vec()), ("games.pgn", games_file(&desk, "games.pgn", 1000, 9))];
    server.commit((0..4).map(table).chain(others.map(|(name, bytes)| (name.into(), bytes))));
    (desk, server)
}

#[test]
fn every_kind_of_url_gives_the_games_of_its_files() {
    let (desk, server) = with_server();
    let url = &server.url;
    let tables = "0.parquet 1.parquet 2.parquet 3.parquet";
    for (remote, local) in [
        (SET.into(), &*format!("{tables} games.pgn")),
        (format!("{SET}@main/data/month=[12]/*.parquet"), "1.parquet 2.parquet"),
        (format!("{SET}/data/month=3/0.parquet {SET}/games.pgn"), "3.parquet games.pgn"),
        (format!("{url}/web/games.pgn?signature=1 {url}/web/data/month=0/0.parquet"), "games.pgn 0.parquet"),
        (format!("{url}/no-ranges/games.pgn {url}/no-ranges/data/month=0/0.parquet"), "games.pgn 0.parquet"),
        ("s3://bucket/data s3://bucket/games.pgn".into(), &format!("{tables} games.pgn")),
        ("s3://bucket/data/*=2/*".into(), "2.parquet"),
    ] {
        assert!(moves(&desk, &remote) == moves(&desk, local), "{remote}");
    }
    let state = server.state();
    assert!(state.requests.iter().any(|request| request.line.contains("cursor=3")));
    for request in &state.requests {
        assert_eq!(request.has_token, request.line.contains("/datasets/owner/"), "{}", request.line);
    }
}

#[test]
fn a_url_that_cannot_be_read_says_why_without_its_secrets() {
    let (mut desk, server) = with_server();
    let with_secrets =
        format!("{}/web/absent.pgn?signature=secret", server.url.replace("//", "//me:secret@"));
    for (source, cause) in [
        (&*with_secrets, "/web/absent.pgn: cannot be read: there is no such file"),
        (&format!("{SET}/*.csv"), "no file matches"),
        (&format!("{SET}@v2/data"), "no such repository or revision"),
        ("hf://owner/games", "write hf://datasets/OWNER/NAME"),
        ("s3://key:secret@bucket/games.pgn", "with the keys in the environment"),
        ("ftp://127.0.0.1/games.pgn", "a URL starts with"),
    ] {
        let failed = desk.run(&format!("convert {source} --to moves")).fails(1, cause);
        assert!(!failed.stderr.contains("secret"), "{}", failed.stderr);
    }
    desk.variables.push(("HF_TOKEN", "another".into()));
    desk.run(&format!("convert {SET} --to moves")).fails(1, "needs an HF_TOKEN");
}

#[test]
fn a_download_goes_on_where_it_stopped_and_waits_as_long_as_it_is_asked() {
    let (mut desk, server) = with_server();
    desk.variables.push(("HERD_DOWNLOAD_TIMEOUT", "2".into()));
    server.state().faults.extend([
        ("/revision/", Fault::Status(429, "Retry-After: 1\r\n")),
        ("/resolve/", Fault::Status(429, "RateLimit: \"resolvers\";r=0;t=1\r\n")),
        ("/storage/", Fault::Cut),
        ("/storage/", Fault::Status(503, "Retry-After: 1\r\n")),
        ("/storage/", Fault::Stall),
    ]);
    let converted = desk.run(&format!("convert {SET}/games.pgn --to moves")).ok();
    assert!(converted.stdout == moves(&desk, "games.pgn"));
    assert!(!converted.stderr.contains("retry exhausted"), "{}", converted.stderr);
    let mut state = server.state();
    for (text, index) in [("/revision/", 0), ("/resolve/", 0), ("/storage/", 1)] {
        let requests: Vec<_> = state.requests.iter().filter(|request| request.line.contains(text)).collect();
        assert!(requests[index + 1].at - requests[index].at >= Duration::from_secs(1), "{text}");
    }
    let downloads = state.requests.iter().filter(|request| request.line.contains("/storage/"));
    let starts: Vec<usize> = downloads.map(|request| request.first_byte).collect();
    assert!(starts[..3] == [0, 32 << 10, 32 << 10] && starts[3] > starts[2], "{starts:?}");

    state.faults.extend([Fault::Status(500, ""), Fault::Cut, Fault::Cut].map(|fault| ("/no-ranges/", fault)));
    state.faults.push_back(("GET /bucket/", Fault::Cut));
    drop(state);
    let twice = format!("{}/no-ranges/games.pgn s3://bucket/games.pgn", server.url);
    assert!(moves(&desk, &twice) == moves(&desk, "games.pgn games.pgn"));
}

#[test]
fn a_file_that_changes_while_it_is_read_is_an_error() {
    let (desk, server) = with_server();
    server.state().faults.extend([Fault::None, Fault::None, Fault::Change].map(|fault| ("/web/", fault)));
    desk.run(&format!("convert {}/web/games.pgn --to moves", server.url))
        .fails(1, "it has changed on the server");
}

#[test]
fn seven_streamed_sources_give_the_same_bits_after_a_kill_with_a_failing_server_and_a_new_commit() {
    let mut desk = Desk::new();
    let server = HubServer::serve(&mut desk);
    let farm = Farm::new(desk);
    let desk = &farm.desk;
    let months = |seed: u64| {
        let file = |month| {
            (format!("data/month={month}/0.parquet"), games_file(desk, "made.parquet", 300, seed + month))
        };
        (1..=7).map(file).collect::<Vec<_>>()
    };
    let commit = server.commit(months(0));
    desk.write("recipe.toml", TINY_CHESSGPT);
    let sources: String = (1..=7).map(|month| format!("{SET}/data/month={month}/*.parquet ")).collect();
    let train = format!(
        "train {sources} --config recipe.toml --devices cpu,cpu --threads 2 --epochs 3 --checkpoints 4"
    );
    let unbroken = desk.json(&format!("{train} --name unbroken"));
    assert!(unbroken["validation_loss"].as_f64().unwrap() > 0.0);

    // A pass takes 14 downloads, so the run is held up after its first checkpoint and well before its end.
    let faults = [
        ("/storage/", Fault::Cut),
        ("/resolve/", Fault::Status(502, "")),
        ("/tree/", Fault::Status(500, "")),
    ];
    let hold = [[("/storage/", Fault::None); 24], [("/storage/", Fault::Stall); 24]];
    server.state().faults.extend(faults.iter().chain(hold.as_flattened()));
    let mut killed = desk.start(&format!("{train} --name broken"));
    eventually("it has published", || killed.stderr().contains("published").then_some(()));
    killed.kill();
    desk.end_claim("broken");
    server.commit(months(100));
    server.state().faults = faults.into();
    let resumed = desk.json(&format!("{train} --name broken --resume"));
    assert_eq!((&resumed["hash"], &resumed["steps"]), (&unbroken["hash"], &unbroken["steps"]));
    assert_eq!(desk.json("models show broken")["data"][6]["hash"], commit);

    let more = format!("{train} --name broken --resume").replace("--epochs 3", "--epochs 3.2");
    desk.run(&format!("{more} --set min_rating=0")).fails(1, "--accept-changed-data");
    assert!(
        desk.json(&format!("{more} --accept-changed-data"))["steps"].as_u64() > resumed["steps"].as_u64()
    );
    assert_ne!(desk.json("models show broken")["data"][6]["hash"], commit);
}

#[test]
fn every_command_that_reads_games_takes_a_url_and_a_column() {
    let mut desk = Desk::new();
    let server = HubServer::serve(&mut desk);
    let rows = "id,result,game,advice\n1,1-0,1. e4 e5 2. Nf3,1. a3\n2,0-1,1. d4 d5 2. c4,1. b3\n3,1-0,1. c4 c5 2. g3,1. h3\n";
    server.commit([("games.csv".into(), rows.into())]);
    let data = format!("{SET}/games.csv --moves-column game");
    let _up = desk.up();
    desk.run(&format!("convert {SET}/games.csv --to moves")).fails(1, "choose one with --moves-column");
    desk.run(&format!("convert {data} --to parquet --out games.parquet")).ok();
    assert_eq!(moves(&desk, "games.parquet"), "e2e4 e7e5 g1f3\nd2d4 d7d5 c2c4\nc2c4 c7c5 g2g3\n");
    let budget = "--epochs 1 --checkpoints 1 --threads 1 --set validation=0";
    assert_eq!(desk.json(&format!("train {data} --name m {budget}"))["positions"], 9);
    assert_eq!(desk.json(&format!("score m {data}"))["positions"], 9);
    desk.run(&format!("ppo p --from m --data {data} --steps 1 --checkpoints 1")).fails(0, "3 games read");
    let book = format!("match random random --game chess --games 2 --max-plies 8 --openings {data}");
    desk.run(&book).fails(0, "openings: 3 games read");
}

#[test]
fn a_model_from_the_hub_is_downloaded_once_through_redirects_errors_and_stalls() {
    let mut desk = Desk::new();
    let server = HubServer::serve(&mut desk);
    desk.variables.push(("HERD_DOWNLOAD_TIMEOUT", "2".into()));
    desk.unpack("reference-checkpoints");
    let file =
        |entry: fs::DirEntry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap());
    server.commit(fs::read_dir(desk.path("chess-llama")).unwrap().flatten().map(file));
    server
        .state()
        .faults
        .extend([("GET /storage/", Fault::Status(500, "")), ("GET /storage/", Fault::Stall)]);
    let predicted = |model: &str| desk.json(&format!("predict {model}"))["probabilities"].clone();
    assert_eq!(predicted("hf:old/model"), predicted("./chess-llama"));
    let requests = std::mem::take(&mut server.state().requests);
    assert!(requests.iter().all(|request| request.has_token != request.line.contains("/storage/")));
    assert!(server.state().faults.is_empty());

    assert_eq!(predicted("hf:old/model"), predicted("./chess-llama"));
    assert!(server.state().requests.iter().all(|request| request.line.starts_with("HEAD")));
    desk.run("predict hf:owner/other").fails(1, "there is no config.json");
    desk.run("predict hf:../model").fails(2, "hf:OWNER/NAME");
}

#[test]
fn a_checkpoint_at_a_url_is_refused_without_its_password() {
    let refused = Desk::new().run("predict http://user:secret@127.0.0.1:9/model").fails(2, "is a URL");
    assert!(!refused.stderr.contains("secret"), "{}", refused.stderr);
}
