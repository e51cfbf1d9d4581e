//! Sources as one shuffled stream.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
};

use herd_records::{
    Filter, Format, GameFacts, GameStream, Record, Source, StreamError, StreamOptions, StreamPosition, Writer,
};
use herd_rules::{Board, Game};
use tempfile::TempDir;

use crate::{
    support::*,
    tables::{parquet, strings},
};

/// A game's rating is its source's number in thousands, and then its own.
fn sources(sizes: &[(&str, u32)]) -> (TempDir, Vec<PathBuf>) {
    let folder = tempfile::tempdir().unwrap();
    let mut random = random(1);
    let mut paths = Vec::new();
    for (&(name, games), number) in sizes.iter().zip(1..) {
        let path = folder.path().join(name);
        let mut writer = Writer::create(&path, Format::Pgn).unwrap();
        for index in 0..games {
            let mut game = random_game(Board::start(Game::Chess), 8, &mut random);
            game.tags =
                ["WhiteElo", "BlackElo"].map(|tag| (tag.into(), (1000 * number + index).to_string())).into();
            writer.write(&game).unwrap();
        }
        writer.finish().unwrap();
        paths.push(path);
    }
    (folder, paths)
}

fn open(paths: &[PathBuf], options: StreamOptions) -> Result<GameStream, StreamError> {
    GameStream::open(
        Source::open_all(paths, &BTreeMap::new())?,
        StreamOptions { shuffle_games: 100, ..options },
    )
}

fn ratings(games: impl Iterator<Item = Result<Record, StreamError>>) -> Vec<u32> {
    games.map(|game| game.unwrap().rating()).collect()
}

#[test]
fn each_pass_has_every_game_that_passes_the_filter_once_in_a_new_order() {
    let (_folder, paths) = sources(&[("a.pgn", 300), ("b.parquet", 200), ("c.pgn.zst", 1)]);
    let filter = Filter { min_rating: 1100, ..Filter::default() };
    let mut stream = open(&paths, StreamOptions { filter, ..StreamOptions::default() }).unwrap();
    let expected: Vec<u32> = (1100..1300).chain(2000..2200).chain([3000]).collect();
    let mut orders = Vec::new();
    for pass in 1..=2 {
        let mut order = ratings(stream.by_ref().take(expected.len() - 1));
        assert_eq!(stream.position().passes(), pass - 1);
        order.extend(ratings(stream.by_ref().take(1)));
        assert_eq!((stream.position().passes(), stream.position().epochs()), (pass, pass as f64));
        orders.push(order.clone());
        order.sort();
        assert_eq!(order, expected);
    }
    assert_ne!(orders[0], orders[1]);
    assert!([1, 2].iter().all(|source| orders[0][..50].iter().any(|rating| rating / 1000 == *source)));
    assert_eq!(stream.skipped()["not rated min_rating or more"], 200);
}

#[test]
fn weights_give_each_source_its_share_and_repeat_a_short_one() {
    let (_folder, paths) = sources(&[("a.pgn", 30), ("b.parquet", 100)]);
    let mut stream =
        open(&paths, StreamOptions { weights: vec![3.0, 1.0], ..StreamOptions::default() }).unwrap();
    let first = ratings(stream.by_ref().take(100));
    assert_eq!(first.iter().filter(|&&rating| rating < 2000).count(), 75);
    ratings(stream.by_ref().take(297));
    assert_eq!(stream.position().passes(), 0);
    ratings(stream.by_ref().take(3));
    assert_eq!(stream.position().passes(), 1);
}

#[test]
fn a_stream_goes_on_from_any_position_with_the_same_games_and_epochs() {
    let (_folder, paths) = sources(&[("a.pgn.gz", 150), ("b.parquet", 120), ("c.pgn", 40)]);
    let damaged = fs::read_to_string(&paths[2]).unwrap().replacen("1. ", "1. Ke5 ", 3);
    fs::write(&paths[2], format!("A title\n{damaged}")).unwrap();
    for weights in [vec![], vec![1.0, 2.0, 4.0]] {
        let filter = Filter { fraction: 0.8, ..Filter::default() };
        let options = StreamOptions { weights, filter, seed: 5, ..StreamOptions::default() };
        let run = |stream: &mut GameStream, games: usize| -> Vec<(Record, StreamPosition)> {
            (0..games).map(|_| (stream.next().unwrap().unwrap(), GameStream::position(stream))).collect()
        };
        let unbroken = run(&mut open(&paths, options.clone()).unwrap(), 900);
        for index in (0..700).step_by(33) {
            let mut resumed = open(&paths, StreamOptions { threads: 1, ..options.clone() }).unwrap();
            resumed.seek(&serde_json::from_value(serde_json::json!(unbroken[index].1)).unwrap()).unwrap();
            assert!(run(&mut resumed, 150) == unbroken[index + 1..][..150], "after game {index}");
        }
        let mut other = open(&paths[..2], StreamOptions::default()).unwrap();
        assert!(matches!(other.seek(&unbroken[0].1), Err(StreamError::Changed)));
    }
}

#[test]
fn a_large_parquet_file_is_read_in_parts_in_a_new_order_and_resumed_within_one() {
    let numbers: Vec<String> = (0..450).map(|number| (1000 + number).to_string()).collect();
    let games: Vec<String> =
        numbers.iter().map(|number| format!("1. e4 {{{}}} e5", number.repeat(300))).collect();
    let column = |cells: &[String]| strings(&cells.iter().map(String::as_str).collect::<Vec<_>>());
    let table = parquet(vec![
        ("WhiteElo", column(&numbers)),
        ("BlackElo", column(&numbers)),
        ("pgn", column(&games)),
    ]);
    in_a_file(table, |path| {
        let paths = [path];
        let mut stream = open(&paths, StreamOptions::default()).unwrap();
        let mut all = ratings(stream.by_ref().take(230));
        let position = stream.position();
        assert!((0.4..0.8).contains(&position.epochs()), "{position:?}");
        all.extend(ratings(stream.take(8 * 450 - 230)));
        let first_parts: BTreeSet<u32> = all.chunks(450).map(|pass| (pass[0] - 1000) / 150).collect();
        assert!(first_parts.len() > 1);
        assert!(all.chunks(450).all(|pass| pass.iter().collect::<BTreeSet<_>>().len() == 450));

        let mut resumed = open(&paths, StreamOptions::default()).unwrap();
        resumed.seek(&position).unwrap();
        assert_eq!(ratings(resumed.take(500)), all[230..730]);
    });
}

#[test]
fn a_stream_that_cannot_give_games_says_why() {
    let (folder, paths) = sources(&[("a.pgn", 5), ("b.pgn", 5)]);
    let failure = |paths: &[PathBuf], min_rating, weights: &[f64]| {
        let filter = Filter { min_rating, ..Filter::default() };
        let stream =
            open(paths, StreamOptions { filter, weights: weights.to_vec(), ..StreamOptions::default() });
        stream.and_then(|mut stream| stream.next().unwrap()).unwrap_err().to_string()
    };
    assert!(failure(&paths, 3000, &[]).contains("no game of the sources"));
    assert!(failure(&paths, 2000, &[1.0, 1.0]).contains("a.pgn has moves and passes the filters"));
    assert!(failure(&paths, 0, &[1.0]).contains("1 weights for 2 sources"));
    assert!(failure(&[folder.path().join("absent")], 0, &[]).contains("No such file"));
    assert!(failure(&["-".into()], 0, &[]).contains("cannot be streamed"));
}
