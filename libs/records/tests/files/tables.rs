//! Parquet, JSON Lines, and CSV as data sets have it.

use std::{fs, io::Write, path::Path, sync::Arc};

use arrow_array::{
    ArrayRef, Date32Array, Decimal128Array, DictionaryArray, Float64Array, Int16Array, LargeStringArray,
    RecordBatch, StringArray,
    builder::{ListBuilder, StringBuilder},
    types::Int8Type,
};
use herd_records::{Filter, Format, GameFacts, Record, Wanted, Writer, files, read, read_files};
use herd_rules::{Board, Game, Outcome, Position};
use parquet::{
    arrow::ArrowWriter,
    basic::Compression,
    file::{
        metadata::{ParquetMetaData, ParquetMetaDataWriter},
        properties::WriterProperties,
    },
};
use rand::RngExt;
use serde_json::json;

use crate::support::*;

pub fn strings(cells: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(cells.to_vec()))
}

/// It has several row groups.
pub fn parquet(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties =
        WriterProperties::builder().set_max_row_group_row_count(Some(batch.num_rows().div_ceil(3))).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn as_parquet(games: &[Record], format: Format) -> Vec<u8> {
    in_a_file("", |path| {
        let mut writer = Writer::create_table(&path, format).unwrap();
        games.iter().for_each(|game| writer.write(game).unwrap());
        writer.finish().unwrap();
        fs::read(path).unwrap()
    })
}

/// Each game's main line, or its error's cause.
fn read_with(content: impl AsRef<[u8]>, wanted: Wanted) -> Vec<String> {
    let describe = |game: Result<Record, herd_records::ReadError>| {
        game.map_or_else(|error| error.cause().to_owned(), |game| main_line(&game))
    };
    in_a_file(content, |path| read_files(files(&[path]), wanted).map(describe).collect())
}

fn from_column(heading: &str) -> Wanted {
    Wanted { moves_column: Some(heading.into()), ..Wanted::default() }
}

/// The same table as CSV, TSV, JSON Lines and Parquet.
fn in_every_format(header: &[&str], rows: &[Vec<&str>]) -> [Vec<u8>; 4] {
    let delimited = |delimiter| {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        writer.write_record(header).unwrap();
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        writer.into_inner().unwrap()
    };
    let object =
        |row: &Vec<&str>| -> serde_json::Value { header.iter().copied().zip(row.iter().copied()).collect() };
    let lines: String = rows.iter().map(|row| format!("{}\n", object(row))).collect();
    let column =
        |index: usize| (header[index], strings(&rows.iter().map(|row| row[index]).collect::<Vec<_>>()));
    let columns = (0..header.len()).map(column);
    [delimited(b','), delimited(b'\t'), lines.into_bytes(), parquet(columns.collect())]
}

#[test]
fn parquet_is_read_with_the_types_that_lichess_and_data_frames_give_it() {
    let table = parquet(vec![
        ("Result", Arc::new(["1-0", "0-1", "*"].into_iter().collect::<DictionaryArray<Int8Type>>())),
        ("WhiteElo", Arc::new(Int16Array::from(vec![Some(1850), None, Some(900)]))),
        ("black_rating", Arc::new(Float64Array::from(vec![2001.0, 1500.0, 1000.0]))),
        ("UTCDate", Arc::new(Date32Array::from(vec![20_270; 3]))),
        (
            "movetext",
            Arc::new(LargeStringArray::from(vec!["1. e4 { [%clk 0:03:00] } 1... e5 1-0", "1. d4", "1. e5"])),
        ),
    ]);
    let mut compressed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    compressed.write_all(&table).unwrap();
    for content in [table.clone(), compressed.finish().unwrap()] {
        let [Ok(first), Ok(second), Err(third)] = &read_as(content, None)[..] else { panic!() };
        assert_eq!([main_line(first), main_line(second)], ["e2e4 e7e5", "d2d4"]);
        assert_eq!([first.outcome, second.outcome], [Some(Outcome::FirstWins), Some(Outcome::SecondWins)]);
        assert_eq!([first.rating(), second.rating()], [1850, 0]);
        assert_eq!(first.tag("UTCDate"), Some("2025.07.01"));
        assert!(third.to_string().contains("games: row 3: illegal move e5"), "{third}");
    }
}

#[test]
fn moves_may_be_a_list() {
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.append_value([Some("e4"), Some("e5")]);
    lists.append_value([Some("d4"), Some("d5")]);
    for content in [
        parquet(vec![("game", Arc::new(lists.finish()))]),
        b"{\"game\": [\"e4\", \"e5\"]}\n{\"game\": [\"d4\", \"d5\"]}".to_vec(),
        b"moves,id\n\"['e4', 'e5']\",1\n\"[\"\"d4\"\", \"\"d5\"\"]\",2".to_vec(),
        b"moves\tid\n['e4' 'e5']\t1\n['d4' 'd5']\t2".to_vec(),
    ] {
        assert_eq!(summary(content), ["e2e4 e7e5", "d2d4 d7d5"]);
    }
}

#[test]
fn the_moves_are_found_by_content_and_a_doubt_is_settled_by_their_heading() {
    let rows =
        [vec!["Ann", "2", "e4 e5", "e2e4 e7e5", "c4 c5"], vec!["Bob", "2", "d4 d5", "d2d4 d7d5", "g3 g6"]];
    let header = ["player", "moves", "moves_san", "moves_uci", "advice"];
    for content in in_every_format(&header[..4], &rows.clone().map(|row| row[..4].to_vec())) {
        assert_eq!(summary(&content), ["e2e4 e7e5", "d2d4 d7d5"]);
        assert_eq!(records(&content)[1].tag("player"), Some("Bob"));
    }
    for content in in_every_format(&header, &rows) {
        let error = first_error(&content).to_string();
        assert!(error.contains("(moves_san, moves_uci, advice): choose one with --moves-column"), "{error}");
        assert_eq!(read_with(&content, from_column("Advice")), ["c2c4 c7c5", "g2g3 g7g6"]);
        assert_eq!(read_with(&content, from_column("absent")), ["no column of moves"]);
    }
}

#[test]
fn a_start_that_few_rows_have_is_kept() {
    let ending = "4k3/8/8/8/8/8/4P3/4K3 w - - 0 1";
    let mut rows = vec![vec!["e4 e5", ""]; 25];
    rows.push(vec!["e4 Kd7", ending]);
    for heading in ["initialFen", "start_fen", "Starting FEN"] {
        for content in in_every_format(&["moves", heading], &rows) {
            assert_eq!(
                records(content)[25].start,
                Board::from_fen(Game::Chess, ending).unwrap(),
                "{heading}"
            );
        }
    }
}

#[test]
fn a_list_of_a_games_positions_is_neither_its_start_nor_a_book() {
    let fens = [
        "rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq - 0 1",
        "rnbqkbnr/pppp1ppp/8/4p3/4P3/8/PPPP1PPP/RNBQKBNR w KQkq - 0 2",
    ];
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.append_value(fens.map(Some));
    for content in [
        parquet(vec![("moves", strings(&["e4 e5"])), ("fens", Arc::new(lists.finish()))]),
        json!({ "moves": "e4 e5", "fens": fens }).to_string().into_bytes(),
        json!({ "moves": ["e4", "e5"], "positions": fens }).to_string().into_bytes(),
    ] {
        assert_eq!(summary(content), ["e2e4 e7e5"]);
    }
}

#[test]
fn unknown_headings_still_name_the_tags() {
    assert_eq!(records("who,what\nAnn,1. e4 e5\nBob,1. d4 d5")[1].tag("who"), Some("Bob"));
    assert_eq!(records("#,who,moves\n1,Ann,e4 e5")[0].tag("who"), Some("Ann"));
    assert_eq!(
        with_results("pgn\n\"[Result \"\"0-1\"\"]\n\n1. e4 e5\"\n\"1. d4\nd5\""),
        ["e2e4 e7e5 0-1", "d2d4 d7d5 *"]
    );
}

#[test]
fn a_filter_refuses_a_row_before_its_moves_are_read() {
    let rows = [
        vec!["1,850", "1900.0", "1-0", "1. e4 e5"],
        vec!["1799", "2500", "1-0", "1. nonsense"],
        vec!["2000", "2000", "1/2-1/2", "1. e5 e4"],
        vec!["", "", "", "[WhiteElo \"2000\"]\n[BlackElo \"2000\"]\n\n1. d4 d5 0-1"],
    ];
    let filter = Filter { min_rating: 1800, only_winners: true, ..Filter::default() };
    for content in in_every_format(&["white_elo", "Black Rating", "result", "game text"], &rows) {
        let found = read_with(content, Wanted { filter: Some(filter.clone()), ..Wanted::default() });
        assert_eq!(found, ["e2e4 e7e5", "not rated min_rating or more", "with no winner", "d2d4 d7d5"]);
    }
}

#[test]
fn a_column_of_outcomes_gives_the_results_that_it_holds() {
    let rows = [vec!["0-1", "e4 e5"], vec!["resigned", "d4 d5"]];
    let [csv, ..] = in_every_format(&["Outcome", "moves"], &rows);
    let outcomes = Vec::from_iter(records(csv).iter().map(|record| record.outcome));
    assert_eq!(outcomes, [Some(herd_rules::Outcome::SecondWins), None]);
}

#[test]
fn a_rating_is_read_as_spreadsheets_write_it() {
    let spellings =
        ["1850", "1850.0", "1850,5", "1,850", "1.850,0", "1\u{a0}850", "1.85E+03", "１８５０", " 1850"];
    let rows: Vec<_> =
        spellings.iter().chain(&["?", "-5", "inf"]).map(|&rating| vec![rating, "2000", "e4 e5"]).collect();
    let [csv, ..] = in_every_format(&["WhiteElo", "BlackElo", "moves"], &rows);
    assert_eq!(
        records(csv).iter().map(Record::rating).collect::<Vec<_>>(),
        [&[1850; 9][..], &[0; 3]].concat()
    );
    assert_eq!(summary("{\"WhiteElo\": NaN, \"moves\": \"e4\"}\n{\"moves\": \"d4\"}"), ["e2e4", "d2d4"]);
}

/// A table in every format whose games differ only in the cell under `heading`.
fn with_a_column(heading: &str, cells: &[&str]) -> [Vec<u8>; 4] {
    in_every_format(&["moves", heading], &Vec::from_iter(cells.iter().map(|&cell| vec!["e4 e5", cell])))
}

/// Each game's result, or its error's cause.
fn results(content: impl AsRef<[u8]>) -> Vec<&'static str> {
    let name = |game: Record| game.outcome.map_or("*", Outcome::name);
    read_as(content, None).into_iter().map(|game| game.map_or_else(|error| error.cause(), name)).collect()
}

const WIN_DRAW_LOSS: [&str; 3] = ["1-0", "1/2-1/2", "0-1"];

#[test]
fn results_may_be_numbers() {
    for heading in ["result", "Outcome", "winner"] {
        for cells in [
            ["1", "0.5", "0"],
            ["1,0", "0,5", "0,0"],
            ["１", "０．５", "０"],
            ["1", "½", "0.00"],
            ["+1", "0", "−1"],
        ] {
            for content in with_a_column(heading, &cells) {
                assert_eq!(results(content), WIN_DRAW_LOSS, "{heading}: {cells:?}");
            }
        }
    }
    let points = [1.0, 0.5, 0.0];
    let decimals = Decimal128Array::from(vec![10, 5, 0]).with_precision_and_scale(2, 1).unwrap();
    let typed = |column: ArrayRef| parquet(vec![("moves", strings(&["e4"; 3])), ("result", column)]);
    for content in [
        points
            .map(|points| format!("{}\n", json!({ "moves": "e4", "result": points })))
            .concat()
            .into_bytes(),
        typed(Arc::new(Float64Array::from(points.to_vec()))),
        typed(Arc::new(Int16Array::from(vec![1, 0, -1]))),
        typed(Arc::new(decimals)),
        b"Ann,1. e4 e5,1\nBob,1. d4 d5,1/2\nCy,1. c4 e5,0".to_vec(),
    ] {
        assert_eq!(results(content), WIN_DRAW_LOSS);
    }
}

#[test]
fn ones_and_zeros_are_points_until_a_later_row_shows_otherwise() {
    let first_rows = ["1", "0"].repeat(15);
    for content in with_a_column("result", &[&first_rows[..], &["7", "1", "0.5", "0"]].concat()) {
        assert_eq!(results(content)[30..], [&["unreadable result"][..], &WIN_DRAW_LOSS].concat());
    }
    for content in with_a_column("result", &[&first_rows[..], &["-1", "0"]].concat()) {
        let [Err(error)] = &read_as(content, None)[30..] else { panic!("reading went on") };
        assert!(error.is_whole_file() && error.to_string().contains("-1 does not fit"), "{error}");
    }
}

#[test]
fn numbers_of_no_certain_meaning_give_no_result() {
    for (heading, cells, expected) in [
        ("result", ["2", "1", "0"], "unreadable result"),
        ("result", ["0.53", "0.5", "0.41"], "*"),
        ("winner", ["0", "1", "0"], "*"),
    ] {
        for content in with_a_column(heading, &cells) {
            assert_eq!(results(content)[..3], [expected; 3], "{heading}: {cells:?}");
        }
    }
    let marked = "moves,result\ne4 e5 1-0,0\ne4 e5 1/2-1/2,0.5\ne4 e5 0-1,1";
    assert_eq!(results(marked), WIN_DRAW_LOSS);
}

const CHESS_START: &str = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1";
const AFTER_E4_E5: &str = "rnbqkbnr/pppp1ppp/8/4p3/4P3/8/PPPP1PPP/RNBQKBNR w KQkq e6 0 2";

#[test]
fn a_position_that_the_moves_reach_is_not_their_start() {
    // The xiangqi moves are legal from the position that they reach, too.
    let after_soldiers = "rnbakabnr/9/1c5c1/p1p1p3p/6p2/2P6/P3P1P1P/1C5C1/9/RNBAKABNR w";
    for (moves, reached, game) in [
        ("e4 e5", AFTER_E4_E5, Game::Chess),
        ("e4 e5 Nf3 Nc6", AFTER_E4_E5, Game::Chess),
        ("e4 e5", AFTER_E4_E5.split(' ').next().unwrap(), Game::Chess),
        ("兵七进一 卒７进１", after_soldiers, Game::Xiangqi),
    ] {
        for (first_row, times) in
            [(["", CHESS_START], 1), (["e5", CHESS_START], 1), ([moves, ""], 1), (["", CHESS_START], 19)]
        {
            let rows = [vec![first_row.to_vec(); times], vec![vec![moves, reached]; 3]].concat();
            for content in ["fen", "final_fen"]
                .into_iter()
                .flat_map(|heading| in_every_format(&["moves", heading], &rows))
            {
                let games = read_as(content, None);
                let starts = games[times..].iter().map(|game| game.as_ref().unwrap().start.clone());
                assert_eq!(
                    Vec::from_iter(starts),
                    vec![Board::start(game); 3],
                    "{moves} after {first_row:?}"
                );
            }
        }
    }
    let rows = [vec![vec!["", CHESS_START]; 25], vec![vec!["e4 e5", AFTER_E4_E5]]].concat();
    for content in in_every_format(&["moves", "fen"], &rows) {
        assert_eq!(summary(content)[25], "e2e4 e7e5");
    }
}

#[test]
fn a_table_may_give_both_the_start_and_the_end() {
    let start = "4k3/8/8/8/8/8/4P3/4K3 w - - 0 1";
    let end = "8/3k4/8/8/4P3/8/8/4K3 w - - 1 2";
    for (header, row) in [
        (["moves", "fen", "position"], ["e4 Kd7", end, start]),
        (["moves", "start_fen", "fen"], ["e4 Kd7", start, end]),
    ] {
        for content in in_every_format(&header, &[row.to_vec()]) {
            assert_eq!(records(content)[0].start.fen(), start, "{header:?}");
        }
    }
}

#[test]
fn parquet_is_read_in_every_compression_but_lzo() {
    let batch = RecordBatch::try_from_iter([("moves", strings(&["e4 e5"]))]).unwrap();
    let compressed = |compression| {
        let properties = WriterProperties::builder().set_compression(compression).build();
        let mut table = Vec::new();
        let mut writer = ArrowWriter::try_new(&mut table, batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        let metadata = writer.close().unwrap();
        (table, metadata)
    };
    for compression in [
        Compression::SNAPPY,
        Compression::BROTLI(Default::default()),
        Compression::GZIP(Default::default()),
        Compression::ZSTD(Default::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
    ] {
        assert_eq!(summary(compressed(compression).0), ["e2e4 e7e5"], "{compression}");
    }

    // Nothing here can write LZO, so a new footer only claims it.
    let (mut table, metadata) = compressed(Compression::UNCOMPRESSED);
    let mut group = metadata.row_group(0).clone();
    group.columns_mut()[0] =
        group.column(0).clone().into_builder().set_compression(Compression::LZO).build().unwrap();
    let metadata = ParquetMetaData::new(metadata.file_metadata().clone(), vec![group]);
    ParquetMetaDataWriter::new(&mut table, &metadata).finish().unwrap();
    assert!(first_error(table).to_string().contains("compressed with LZO, which is not supported"));
}

#[test]
fn json_lines_have_no_limit_and_a_bad_line_spoils_only_itself() {
    let lines = "{\"moves\": \"e4\", \"WhiteElo\": 1850}\r\n{\"moves\": \"d4\r\n\r\n{\"new\": true, \"Moves\": \"c4\"}";
    assert_eq!(summary(lines), ["e2e4", "malformed game at 2", "c2c4"]);
    let games = read_as(lines, None);
    assert_eq!(games[0].as_ref().unwrap().tag("WhiteElo"), Some("1850"));
    assert_eq!(games[2].as_ref().unwrap().tag("new"), Some("true"));

    let line = format!("{}\n", json!({ "moves": "e4 e5", "remark": "x".repeat(60_000) }));
    let count = herd_records::limits::JSON_BYTES / line.len() + 1;
    assert_eq!(main_lines(line.repeat(count)), vec!["e2e4 e7e5"; count]);
}

#[test]
fn written_parquet_keeps_every_tag_start_and_result() {
    let mut random = random(3);
    let ending = Board::from_fen(Game::Chess, "4k3/8/8/8/8/8/1R6/4K3 b - - 3 40").unwrap();
    let chess = [Board::start(Game::Chess), ending];
    let xiangqi = [Board::start(Game::Xiangqi)];
    for (starts, format) in [(&chess[..], Format::Pgn), (&chess, Format::Moves), (&xiangqi, Format::Chinese)]
    {
        let game = |plies: usize| random_game(starts[plies % starts.len()].clone(), plies, &mut random);
        let mut games: Vec<Record> = (0..40).map(game).collect();
        games[39].tags.extend(
            [("BlackElo", "2100"), ("Late", "two\nlines")].map(|(name, value)| (name.into(), value.into())),
        );
        assert_eq!(records(as_parquet(&games, format)), games, "{format}");
    }
}

#[test]
fn damaged_parquet_is_an_error_and_never_a_panic() {
    let mut random = random(4);
    let games: Vec<Record> =
        (0..5).map(|_| random_game(Board::start(Game::Chess), 10, &mut random)).collect();
    let table = as_parquet(&games, Format::Pgn);
    let error = first_error(&table[..table.len() - 9]);
    assert!(error.is_whole_file() && error.to_string().contains("damaged or cut short"), "{error}");
    for _ in 0..300 {
        let mut damaged = table.clone();
        damaged[random.random_range(4..table.len())] = random.random();
        assert!(!read_as(damaged, None).is_empty());
    }
}

#[test]
#[cfg_attr(not(shared_data), ignore = "needs ../shared/data")]
fn real_games_are_the_same_in_every_format() {
    for name in ["lichess.pgn.zst", "masters.pgn.zst"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/chess").join(name);
        let games: Vec<Record> = read(std::slice::from_ref(&path), None).map(Result::unwrap).collect();
        // The tables hold each game's own text, with its comments and variations, and not Herd's spelling of it.
        let text =
            String::from_utf8_lossy(&zstd::decode_all(fs::File::open(path).unwrap()).unwrap()).into_owned();
        let header = ["White", "Result", "FEN", "movetext"];
        let mut rows = Vec::new();
        for game in text.split("[Event \"").skip(1) {
            let tag = |name: &str| {
                game.split_once(&format!("[{name} \""))
                    .map_or("", |(_, rest)| rest.split('"').next().unwrap())
            };
            let moves = game.split_once("\"]\n\n").or(game.split_once("\"]\r\n\r\n")).unwrap().1.trim();
            rows.push(vec![tag("White"), tag("Result"), tag("FEN"), moves]);
        }
        let essence =
            |games: Vec<Record>| games.into_iter().map(|game| (game.start, game.moves, game.outcome));
        for content in in_every_format(&header, &rows).into_iter().chain([as_parquet(&games, Format::Pgn)]) {
            assert!(essence(records(content)).eq(essence(games.clone())), "{name}");
        }
    }
}
