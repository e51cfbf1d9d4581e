use std::{fs, path::PathBuf};

use herd_records::{Format, ReadError, Record, Wanted, Writer, files, read, read_files};
use herd_rules::{Board, Game, MoveList, Outcome, Position};
use rand::{SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

pub type Random = Xoshiro256PlusPlus;
pub type Read = Vec<Result<Record, ReadError>>;

pub const OPENING: &str = "h2e2 h9g7 h0g2 i9h9";

pub fn random(seed: u64) -> Random {
    Random::seed_from_u64(seed)
}

pub fn in_a_file<T>(content: impl AsRef<[u8]>, use_it: impl FnOnce(PathBuf) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("games");
    fs::write(&path, content).unwrap();
    use_it(path)
}

pub fn read_as(content: impl AsRef<[u8]>, game: Option<Game>) -> Read {
    in_a_file(content, |path| read(&[path], game).collect())
}

pub fn read_with_null_moves(
    paths: &[PathBuf],
    game: Option<Game>,
) -> impl Iterator<Item = Result<Record, ReadError>> + use<> {
    read_files(files(paths), Wanted { game, null_moves: true, ..Wanted::default() })
        .filter(|game| !game.as_ref().is_err_and(ReadError::is_note))
}

/// Each game's main line, and each error or note with its path from `folder`.
pub fn account(folder: &std::path::Path, name: &str) -> Vec<String> {
    let describe = |game: Result<Record, ReadError>| match game {
        Ok(record) => main_line(&record),
        Err(error) => {
            let kind = if error.is_note() { "note" } else { "error" };
            format!("{kind} {}", error.to_string().replace(&format!("{}/", folder.display()), ""))
        }
    };
    read_files(files(&[folder.join(name)]), Wanted::default()).map(describe).collect()
}

/// Each game's main line and then its result.
pub fn with_results(content: impl AsRef<[u8]>) -> Vec<String> {
    let describe = |game: &Record| format!("{} {}", main_line(game), game.outcome.map_or("*", Outcome::name));
    records(content).iter().map(describe).collect()
}

pub fn records(content: impl AsRef<[u8]>) -> Vec<Record> {
    read_as(content, None).into_iter().map(|game| game.unwrap_or_else(|error| panic!("{error}"))).collect()
}

pub fn main_line(record: &Record) -> String {
    record.moves.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

pub fn main_lines(content: impl AsRef<[u8]>) -> Vec<String> {
    records(content).iter().map(main_line).collect()
}

/// Each game's main line, or its error's cause and line.
pub fn summary(content: impl AsRef<[u8]>) -> Vec<String> {
    let sum_up = |game: &Result<Record, ReadError>| match game {
        Ok(record) => main_line(record),
        Err(error) => {
            error.cause().to_owned() + &line_of(error).map_or(String::new(), |line| format!(" at {line}"))
        }
    };
    read_as(content, None).iter().map(sum_up).collect()
}

/// The line that the message names, for a file made by [`in_a_file`].
pub fn line_of(error: &ReadError) -> Option<u64> {
    error.to_string().split_once("games:")?.1.split(':').next()?.parse().ok()
}

pub fn first_error(content: impl AsRef<[u8]>) -> ReadError {
    read_as(content, None).into_iter().find_map(Result::err).expect("an error")
}

pub fn written(games: &[Record], format: Format) -> String {
    in_a_file("", |path| {
        let mut writer = Writer::create(&path, format).unwrap();
        games.iter().for_each(|game| writer.write(game).unwrap());
        writer.finish().unwrap();
        fs::read_to_string(path).unwrap()
    })
}

pub fn random_game(start: Board, plies: usize, random: &mut Random) -> Record {
    let (mut board, mut legal, mut moves) = (start.clone(), MoveList::new(), Vec::new());
    for _ in 0..plies {
        board.legal_moves(&mut legal);
        let Some(&chosen) = legal.choose(random) else { break };
        board.play_unchecked(chosen);
        moves.push(chosen);
    }
    let tags = vec![("Event".to_owned(), "随机 \"random\"".to_owned())];
    Record { tags, start, moves, outcome: Outcome::ALL.choose(random).copied() }
}

/// An XQF file of a game won by Red, with a comment on every record. Squares are 10 × file + rank.
pub fn xqf(version: u8, squares: [u8; 32], moves: &[(u8, u8)]) -> Vec<u8> {
    let mut file = vec![0; 1024];
    file[..16]
        .copy_from_slice(&[b'X', b'Q', version, 0xb5, 0, 0, 0, 0, 0x12, 0x41, 0x08, 0x80, 201, 77, 13, 150]);
    file[51] = 1;
    file[304..309].copy_from_slice(b"\x04\xba\xec\xb7\xbd");
    // Worked out from the key bytes above.
    let (position, origin, destination, length, masks) = match version {
        10 => (0, 0, 0, 0, [0; 4]),
        _ => (103, 181, 57, 20_300, [0x93, 0x45, 0x0d, 0x94]),
    };
    for index in 0..32 {
        let piece = if version >= 12 { (index + usize::from(position) + 1) % 32 } else { index };
        file[16 + index] = squares[piece].wrapping_add(position);
    }
    for (index, (from, to)) in [(0, 0)].iter().chain(moves).enumerate() {
        let next = if index < moves.len() { 0x80 } else { 0 };
        let flags = if version == 10 { next } else { next | 0x20 };
        file.extend([(from + 24).wrapping_add(origin), (to + 32).wrapping_add(destination), flags, 0]);
        file.extend(u32::to_le_bytes(length + 3));
        file.extend(b"hmm");
    }
    for (offset, byte) in file.iter_mut().enumerate().skip(1024) {
        *byte = byte.wrapping_add(b"[(C) Copyright Mr. Dong Shiwei.]"[offset % 32] & masks[offset % 4]);
    }
    file
}

pub const XQF_START: [u8; 32] = [
    0, 10, 20, 30, 40, 50, 60, 70, 80, 12, 72, 3, 23, 43, 63, 83, 9, 19, 29, 39, 49, 59, 69, 79, 89, 17, 77,
    6, 26, 46, 66, 86,
];
pub const XQF_OPENING: [(u8, u8); 4] = [(72, 42), (79, 67), (70, 62), (89, 79)];
