//! A job's games as PGN or CSV, streamed from the cluster in order.

use std::{io, path::PathBuf};

use anyhow::{Context, Result, bail};
use herd_proto::{
    Client, rpc, start_from, unpack_moves,
    wire::{GamesRequest, PlayedGame},
};
use herd_records::{Format, Output, Record, Writer};
use herd_rules::{Outcome, Side, Verdict};

use super::Report;
use crate::Usage;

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

#[derive(clap::Args, Default)]
pub struct ExportArgs {
    /// Write the games as PGN; `.gz` and `.zst` compress [default with no FILE: standard output].
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    pub pgn: Option<PathBuf>,
    /// Write a row for each game [default with no FILE: standard output].
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    pub csv: Option<PathBuf>,
}

pub struct Exports {
    pgn: Option<Writer>,
    csv: Option<Output>,
    pub takes_stdout: bool,
}

impl ExportArgs {
    /// Before the games are played, so that a path that cannot be written is found out at once.
    pub fn open(&self, json: bool) -> Result<Exports> {
        let on_stdout =
            [&self.pgn, &self.csv].into_iter().flatten().filter(|path| path.as_os_str() == "-").count();
        if on_stdout + usize::from(json) > 1 {
            bail!(Usage(
                "only one of --json, --pgn and --csv can go to standard output: give the others a file"
                    .into()
            ));
        }
        let pgn = self.pgn.as_ref().map(|path| Writer::create(path, Format::Pgn)).transpose()?;
        let csv = self.csv.as_deref().map(Output::create).transpose()?;
        Ok(Exports { pgn, csv, takes_stdout: on_stdout > 0 })
    }
}

impl Exports {
    /// A match gives the games that its report counts. Self-play gives all that finished. With no games at
    /// all, files that exist are left alone.
    pub async fn write(mut self, client: &Client, reports: &[Report]) -> Result<()> {
        let has_games = |report: &Report| {
            if report.is_match() { !report.pairs.is_empty() } else { report.games_done() > 0 }
        };
        if (self.pgn.is_none() && self.csv.is_none()) || !reports.iter().any(has_games) {
            return Ok(());
        }
        let mut csv = self.csv.map(csv::Writer::from_writer);
        csv.as_mut().map(|csv| csv.write_record(CSV_HEADINGS)).transpose()?;
        for report in reports {
            let (per_item, mut written) = (report.spec.games_per_item(), 0);
            let to_item = if report.is_match() { report.pairs.len() } else { report.spec.items };
            let mut batches =
                rpc!(client, read_games, GamesRequest { id: report.job.id.clone(), from_item: 0, to_item })
                    .await?;
            while let Some(batch) = batches.message().await.map_err(|status| client.error(status))? {
                for (number, played) in
                    batch.items.iter().flat_map(|item| (item.index * per_item..).zip(&item.games))
                {
                    let game = Exported { report, number, played, verdict: verdict(played)? };
                    if let Some(pgn) = &mut self.pgn {
                        pgn.write(&game.record()?)?;
                    }
                    if let Some(csv) = &mut csv {
                        csv.write_record(game.row()).map_err(|cause| match cause.into_kind() {
                            csv::ErrorKind::Io(cause) => cause,
                            other => io::Error::other(format!("{other:?}")),
                        })?;
                    }
                    written += 1;
                }
            }
            if written < report.total().games() {
                bail!(
                    "the store holds only {written} of the {} games of job {}",
                    report.total().games(),
                    report.job.id
                );
            }
        }
        csv.map(|csv| csv.into_inner().map_err(|cause| cause.into_error())?.finish()).transpose()?;
        self.pgn.map(Writer::finish).transpose()?;
        Ok(())
    }
}

fn verdict(played: &PlayedGame) -> Result<Verdict> {
    Verdict::from_byte(played.verdict as u8)
        .context("a stored game has an ending that this Herd does not know")
}

struct Exported<'a> {
    report: &'a Report,
    number: u64,
    played: &'a PlayedGame,
    verdict: Verdict,
}

impl Exported<'_> {
    /// The player on this side, with the step and the hash of the checkpoint that really played.
    fn player(&self, side: Side) -> (String, Option<&str>) {
        let player = &self.report.spec.players[self.report.spec.player_index(self.number, side)];
        match (&player.model, player.followed()) {
            (Some(model), Some(tag)) => {
                let step = format!("{}@{}", model.name, self.played.model_step);
                (player.spec.replacen(&tag, &step, 1), Some(&self.played.model_hash))
            }
            (model, _) => (player.spec.clone(), model.as_ref().map(|model| model.hash.as_str())),
        }
    }

    fn record(&self) -> Result<Record> {
        let (report, played, mut tags) = (self.report, self.played, Vec::new());
        let mut tag = |name: &str, value: String| tags.push((name.to_owned(), value));
        tag("Event", format!("Herd job {}", report.job.id));
        tag("Round", (self.number + 1).to_string());
        for side in Side::BOTH {
            let (colour, (name, hash)) = (report.game.colour(side), self.player(side));
            tag(colour, name);
            hash.inspect(|hash| tag(&format!("{colour}Model"), hash.to_string()));
        }
        tag("Termination", self.verdict.ending.to_string());
        if !played.illegal_move.is_empty() {
            tag("IllegalMove", played.illegal_move.clone());
        }
        if played.opening_plies > 0 {
            tag("OpeningPlies", played.opening_plies.to_string());
        }
        let (start, moves) = (start_from(report.game, &played.fen)?, unpack_moves(&played.moves).collect());
        Ok(Record { tags, start, moves, outcome: Some(self.verdict.outcome) })
    }

    /// No cell can start like a formula, and the result is a word because a spreadsheet reads `1-0` as a date.
    fn row(&self) -> [String; CSV_HEADINGS.len()] {
        let (report, played, outcome) = (self.report, self.played, self.verdict.outcome);
        let winner = Side::BOTH.into_iter().find(|&side| outcome == Outcome::win_for(side));
        let side_of_a = Side::BOTH[(self.number % report.spec.games_per_item()) as usize];
        [
            report.job.id.clone(),
            (self.number + 1).to_string(),
            (self.number / report.spec.games_per_item() + 1).to_string(),
            self.player(Side::First).0,
            self.player(Side::Second).0,
            winner.map_or("draw".into(), |side| report.game.colour(side).to_lowercase()),
            ["0", "0.5", "1"][outcome.half_points(side_of_a)].into(),
            self.verdict.ending.to_string(),
            (played.moves.len() / 2).to_string(),
            played.opening_plies.to_string(),
            played.fen.clone(),
            unpack_moves(&played.moves).map(|next| next.to_string()).collect::<Vec<_>>().join(" "),
        ]
    }
}
