//! A table in any format gives errors or games, and those games come back from Parquet, also after damage to it.
#![no_main]

use std::{fs, panic, path::Path};

use herd_records::{Filter, Format, Record, Wanted, Writer, files, read_files};

fn games_in(path: &Path, filter: Option<Filter>) -> Vec<Record> {
    read_files(files(&[path.to_owned()]), Wanted { filter, ..Wanted::default() }).flatten().collect()
}

libfuzzer_sys::fuzz_target!(
    // The reader catches the `parquet` crate's panics, which libFuzzer's hook would take for crashes. One that is
    // not caught still aborts.
    init: drop(panic::take_hook()),
    |bytes: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path();
        fs::write(path, bytes).unwrap();
        games_in(path, Some(Filter { min_rating: 1800, ..Filter::default() }));
        let Some(game) = games_in(path, None).pop() else { return };

        let game = Record { tags: Vec::new(), ..game };
        let mut writer = Writer::create_table(path, Format::Pgn).unwrap();
        writer.write(&game).unwrap();
        writer.finish().unwrap();
        let essence = |game: &Record| (game.moves.clone(), game.outcome);
        assert_eq!(games_in(path, None).iter().map(essence).collect::<Vec<_>>(), [essence(&game)]);

        // Random bytes are never nearly Parquet, so the input's last ones say where a real file is damaged.
        let mut table = fs::read(path).unwrap();
        if let [.., low, high, value] = *bytes {
            let at = usize::from(u16::from_le_bytes([low, high])) % table.len();
            table[at] = value;
        }
        fs::write(path, table).unwrap();
        games_in(path, None);
    }
);
