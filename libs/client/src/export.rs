//! A job's games as PGN or CSV, streamed from the cluster in order.

use std::{fmt::Write as _, io::Write, num::NonZero, path::Path, pin::pin};

use futures::{StreamExt, stream};
use herd_jobs::{Report, StoredGame};
use herd_proto::{Client, ClientError, Games};
use herd_records::{Format, Output, write_text};
use herd_rules::{Outcome, Side};

use crate::Result;

/// How many games one thread turns into text at a time.
const BATCH_GAMES: usize = 256;
const CSV_HEADINGS: [&str; 12] = [
    "job",
    "game",
    "item",
    "first",
    "second",
    "winner",
    "score",
    "ending",
    "plies",
    "opening_plies",
    "fen",
    "moves",
];

pub struct Exports {
    pgn: Option<Output>,
    csv: Option<Output>,
}

impl Exports {
    /// Opened before the games are played, a path that cannot be written is found out at once.
    pub fn create(pgn: Option<&Path>, csv: Option<&Path>) -> Result<Exports> {
        Ok(Exports { pgn: pgn.map(Output::create).transpose()?, csv: csv.map(Output::create).transpose()? })
    }

    /// With no games at all, files that exist are left alone.
    pub async fn write(mut self, client: &Client, reports: &[Report]) -> Result<()> {
        let has_games = |report: &Report| {
            if report.is_match() { !report.pairs.is_empty() } else { report.job.games_done() > 0 }
        };
        if (self.pgn.is_none() && self.csv.is_none()) || !reports.iter().any(has_games) {
            return Ok(());
        }
        if let Some(csv) = &mut self.csv {
            writeln!(csv, "{}", CSV_HEADINGS.join(","))?;
        }
        let (wants_pgn, wants_csv) = (self.pgn.is_some(), self.csv.is_some());
        let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        for report in reports {
            let games = stream::try_unfold(Games::all(client, report).await?, |mut games| async move {
                Ok(games.next().await?.map(|game| (game, games)))
            });
            let render =
                move |batch| tokio::task::spawn_blocking(move || Texts::of(batch, wants_pgn, wants_csv));
            let mut rendered = pin!(games.chunks(BATCH_GAMES).map(render).buffered(threads));
            while let Some(batch) = rendered.next().await {
                let (texts, ending) = batch?;
                self.pgn.as_mut().map(|pgn| pgn.write_all(texts.pgn.as_bytes())).transpose()?;
                self.csv.as_mut().map(|csv| csv.write_all(&texts.csv)).transpose()?;
                ending?;
            }
        }
        self.csv.map(Output::finish).transpose()?;
        self.pgn.map(Output::finish).transpose()?;
        Ok(())
    }
}

#[derive(Default)]
struct Texts {
    pgn: String,
    csv: Vec<u8>,
}

impl Texts {
    /// The games before the first failure, and that failure.
    fn of(
        batch: Vec<Result<StoredGame, ClientError>>,
        wants_pgn: bool,
        wants_csv: bool,
    ) -> (Texts, Result<()>) {
        let mut texts = Texts::default();
        let (mut rows, mut one_game) = (csv::Writer::from_writer(&mut texts.csv), String::new());
        let ending = batch.into_iter().try_for_each(|game| -> Result<()> {
            let game = game?;
            if wants_pgn {
                one_game.clear();
                write_text(&game.record()?, Format::Pgn, &mut one_game)?;
                texts.pgn += &one_game;
            }
            if wants_csv {
                rows.write_record(row(&game))?;
            }
            Ok(())
        });
        // Dropping flushes it, into memory.
        drop(rows);
        (texts, ending)
    }
}

/// No cell can start like a formula, and the result is a word because a spreadsheet reads `1-0` as a date.
fn row(game: &StoredGame) -> [String; CSV_HEADINGS.len()] {
    let spec = &game.job.spec;
    let played = &game.played;
    let outcome = played.verdict.outcome;
    let winner = Side::BOTH.into_iter().find(|&side| outcome == Outcome::win_for(side));
    let side_of_a = Side::BOTH[(game.number % spec.games_per_item()) as usize];
    let mut moves = String::with_capacity(6 * played.moves.len());
    for next in &played.moves {
        let _ = write!(moves, "{next} ");
    }
    moves.pop();
    [
        game.job.id.clone(),
        (game.number + 1).to_string(),
        (game.number / spec.games_per_item() + 1).to_string(),
        game.player(Side::First).0,
        game.player(Side::Second).0,
        winner.map_or("draw".into(), |side| spec.game.colour(side).to_lowercase()),
        ["0", "0.5", "1"][outcome.half_points(side_of_a)].into(),
        played.verdict.ending.to_string(),
        played.moves.len().to_string(),
        played.opening_plies.to_string(),
        played.fen.clone().unwrap_or_default(),
        moves,
    ]
}
