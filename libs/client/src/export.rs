//! A job's games as PGN, CSV or Parquet, streamed from the cluster in order.

use std::{io::Write, num::NonZero, path::Path, pin::pin};

use arrow_array::RecordBatch;
use futures::StreamExt;
use herd_jobs::{Report, StoredGame};
use herd_proto::Client;
use herd_records::{Format, Output, write_text};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};

use crate::{
    Result,
    tables::{BATCH_GAMES, GameRow, Table, games_of},
};

pub struct Exports {
    pgn: Option<Output>,
    csv: Option<Output>,
    parquet: Option<Output>,
}

impl Exports {
    /// Opened before the games are played, a path that cannot be written is found out at once.
    pub fn create(pgn: Option<&Path>, csv: Option<&Path>) -> Result<Exports> {
        Ok(Exports {
            pgn: pgn.map(Output::create).transpose()?,
            csv: csv.map(Output::create).transpose()?,
            parquet: None,
        })
    }

    /// Also writes [`Table::Moves`].
    pub fn with_parquet(self, path: Option<&Path>) -> Result<Exports> {
        Ok(Exports { parquet: path.map(Output::create).transpose()?, ..self })
    }

    /// With no games at all, files that exist are left alone.
    pub async fn write(mut self, client: &Client, reports: &[Report]) -> Result<()> {
        let has_games = |report: &Report| {
            if report.is_match() { !report.pairs.is_empty() } else { report.job.games_done() > 0 }
        };
        let wanted =
            Wanted { pgn: self.pgn.is_some(), csv: self.csv.is_some(), moves: self.parquet.is_some() };
        if !(wanted.pgn || wanted.csv || wanted.moves) || !reports.iter().any(has_games) {
            return Ok(());
        }
        if let Some(csv) = &mut self.csv {
            let schema = Table::Games.schema();
            writeln!(
                csv,
                "{}",
                Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str())).join(",")
            )?;
        }
        let compressed =
            WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
        let open = |file| ArrowWriter::try_new(file, Table::Moves.schema(), Some(compressed));
        let mut parquet = self.parquet.map(open).transpose()?;

        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        let render = move |games| tokio::task::spawn_blocking(move || Rendered::of(games, wanted));
        let mut batches = pin!(games_of(client, reports).chunks(BATCH_GAMES).map(render).buffered(threads));
        while let Some(batch) = batches.next().await {
            let (rendered, ending) = batch?;
            self.pgn.as_mut().map(|pgn| pgn.write_all(rendered.pgn.as_bytes())).transpose()?;
            self.csv.as_mut().map(|csv| csv.write_all(&rendered.csv)).transpose()?;
            parquet.as_mut().zip(rendered.moves).map(|(parquet, moves)| parquet.write(&moves)).transpose()?;
            ending?;
        }
        let parquet = parquet.map(ArrowWriter::into_inner).transpose()?;
        Ok([self.csv, self.pgn, parquet].into_iter().flatten().try_for_each(Output::finish)?)
    }
}

#[derive(Clone, Copy)]
struct Wanted {
    pgn: bool,
    csv: bool,
    moves: bool,
}

#[derive(Default)]
struct Rendered {
    pgn: String,
    csv: Vec<u8>,
    moves: Option<RecordBatch>,
}

impl Rendered {
    /// The games before the first failure, and that failure.
    fn of(batch: Vec<Result<StoredGame>>, wanted: Wanted) -> (Rendered, Result<()>) {
        let mut games = Vec::new();
        let read = batch.into_iter().try_for_each(|game| game.map(|game| games.push(game)));
        let mut rendered = Rendered::default();
        let ending = rendered.add(&games, wanted).and(read);
        (rendered, ending)
    }

    fn add(&mut self, games: &[StoredGame], wanted: Wanted) -> Result<()> {
        // Dropping it flushes it, into memory.
        let mut rows = csv::Writer::from_writer(&mut self.csv);
        let mut one_game = String::new();
        for game in games {
            if wanted.pgn {
                one_game.clear();
                write_text(&game.record()?, Format::Pgn, &mut one_game)?;
                self.pgn += &one_game;
            }
            if wanted.csv {
                // No cell can start like a spreadsheet's formula.
                let GameRow {
                    job,
                    game,
                    item,
                    first,
                    second,
                    winner,
                    score,
                    ending,
                    plies,
                    opening_plies,
                    fen,
                    moves,
                } = GameRow::of(game);
                rows.serialize((
                    job,
                    game,
                    item,
                    first,
                    second,
                    winner,
                    score.to_string(),
                    ending,
                    plies,
                    opening_plies,
                    fen,
                    moves,
                ))?;
            }
        }
        self.moves = wanted.moves.then(|| Table::Moves.batch(games)).transpose()?;
        Ok(())
    }
}
