//! `herd label`: recorded games, with an engine's best moves and scores for every position.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, bail};
use clap::value_parser;
use herd_arena::{PlayerSpec, engine::has_possible_pieces};
use herd_client::{Client, Role, games::Games};
use herd_jobs::{
    Annotations, Book, BookChoice, Job, JobAction, JobSpec, JobState, JobStatus, Label, MAX_PLIES, Opening,
    Openings, Report,
};
use herd_records::{Format, Record, Writer, limits::TAG_BYTES};
use serde_json::json;

use super::{Common, WorkerArgs, convert::refuse_to_replace_an_input};
use crate::{Usage, output, signals};

const TAG: &str = "Labels";
const DEFAULT_NODES: u64 = 10_000;
/// The word for a position that the engine gave no score.
const UNSCORED: &str = "-";
/// As in `a7a8q:-29998,`.
const LONGEST_CANDIDATE: usize = 13;
/// A job's games are held in memory, with their tags, until it is done.
const MOST_TAG_BYTES_PER_JOB: usize = 64 << 20;

#[derive(clap::Args)]
pub struct LabelArgs {
    /// Files, folders, or - for standard input.
    #[arg(required = true, value_name = "DATA")]
    data: Vec<PathBuf>,
    /// The engine's name, and any more of a player's settings, such as `pikafish,option.Hash=64`.
    #[arg(long, value_name = "NAME")]
    engine: String,
    /// For each position [default: 10000, unless --depth is given].
    #[arg(long, value_name = "N")]
    nodes: Option<u64>,
    /// For each position, for an engine that has no node limit.
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
    /// How many of the best moves to score in each position.
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = value_parser!(u32).range(1..=16))]
    moves: u32,
    /// Where the games go, as PGN; `.gz` and `.zst` compress.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Names the jobs. The same command again keeps what they have done, and goes on.
    #[arg(long, value_name = "KEY")]
    id: Option<String>,
    /// The data is cut into jobs of about this many positions, which run one after another.
    #[arg(long, default_value_t = 1_000_000, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000))]
    job_positions: u32,
    /// Jobs with a higher priority go first; equals share the cluster.
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    #[command(flatten, next_help_heading = "The embedded cluster's worker")]
    worker: WorkerArgs,
}

impl LabelArgs {
    fn player(&self) -> Result<PlayerSpec> {
        let nodes = self.nodes.or(self.depth.is_none().then_some(DEFAULT_NODES));
        let nodes = nodes.map(|nodes| format!(",nodes={nodes}")).unwrap_or_default();
        let depth = self.depth.map(|depth| format!(",depth={depth}")).unwrap_or_default();
        let player = format!("engine:{}{nodes}{depth}", self.engine).parse::<PlayerSpec>();
        match player.map_err(|cause| Usage(cause.to_string()))? {
            PlayerSpec::Engine(engine)
                if engine.options.iter().any(|(name, _)| name.eq_ignore_ascii_case("MultiPV")) =>
            {
                bail!(Usage("give --moves in place of option.MultiPV".into()))
            }
            player => Ok(player),
        }
    }

    /// The games of the next job. There are none at the end of the data.
    fn read_some(&self, games: &mut Games) -> Result<Vec<Record>> {
        let longest =
            ((TAG_BYTES - TAG.len() - 8) / (LONGEST_CANDIDATE * self.moves as usize)).min(MAX_PLIES as usize);
        let suits = |record: &Record| match record.moves.len() {
            0 => Err("with no moves"),
            plies if plies > longest => Err("too long for a tag to hold their labels"),
            _ if !has_possible_pieces(&record.start) => Err("with pieces that no game can lead to"),
            _ => Ok(()),
        };
        let (mut records, mut positions, mut tag_bytes) = (Vec::new(), 0, 0);
        while positions < self.job_positions as usize
            && tag_bytes < MOST_TAG_BYTES_PER_JOB
            && let Some(record) = games.next_where(suits)
        {
            let mut record = record?;
            record.tags.retain(|(name, _)| !name.eq_ignore_ascii_case(TAG));
            positions += record.moves.len();
            tag_bytes +=
                record.tags.iter().map(|tag| size_of_val(tag) + tag.0.len() + tag.1.len()).sum::<usize>();
            records.push(record);
        }
        Ok(records)
    }

    async fn submit(
        &self,
        client: &Client,
        id: &str,
        player: &PlayerSpec,
        records: &[Record],
    ) -> Result<JobStatus> {
        let openings = records.iter().map(|record| Opening::new(&record.start, &record.moves)).collect();
        let hash = client.upload_book(&Book { openings }).await?;
        let request = format!("label {hash} by {player} with {} moves", self.moves);
        let size = records.len() as u64;
        let job = Job::Label { engine: player.clone().into(), moves: self.moves };
        let spec = JobSpec {
            seed: 0,
            max_plies: MAX_PLIES,
            openings: Openings::Book(BookChoice { hash, size, source: "the games to label".into() }),
            priority: self.priority,
            ..JobSpec::new(job, Some(records[0].start.game()), Default::default(), size)
        };
        // From here a signal waits until the job is known, so that it is not left running unnoticed.
        signals::CALLER.defer_signals();
        let job = client.submit(id, &spec, &request).await?;
        if !matches!(job.state, JobState::Running | JobState::Done) {
            client.change_job(id, JobAction::Resume).await?;
        }
        Ok(job)
    }
}

pub async fn label(args: LabelArgs, common: &Common) -> Result<ExitCode> {
    if common.json && args.out.as_os_str() == "-" {
        bail!(Usage("only one of --json and --out can go to standard output".into()));
    }
    refuse_to_replace_an_input(&args.out, &args.data)?;
    let (player, mut writer) = (args.player()?, Writer::create(&args.out, Format::Pgn)?);
    let mut games = Games::read(&args.data, common.wanted(), &signals::CALLER);
    let mut records = args.read_some(&mut games)?;
    if records.is_empty() {
        bail!("there is no game to label: {}", games.summary());
    }
    let cluster = common.connect_with(&args.worker)?;
    cluster.require_given_engines()?;
    let key = args.id.clone().unwrap_or_else(herd_jobs::fresh_id);
    let mut jobs = Vec::new();
    let mut positions = 0;
    let mut unscored = 0;
    let mut seconds = 0.0;
    while !records.is_empty() {
        let id = format!("{key}-{}", jobs.len() + 1);
        let job = args.submit(&cluster.client, &id, &player, &records).await?;
        output::note(format!("job {id}: {} games", records.len()));
        let report = cluster.follow(vec![job], Role::Owner).await?.remove(0);
        if !report.is_done() {
            output::note(format!(
                "nothing was written: the same command with `--id {key}` goes on from here"
            ));
            return Ok(signals::status(false));
        }
        positions += records.iter().map(|record| record.moves.len()).sum::<usize>();
        seconds += report.job.seconds;
        unscored += write_labelled(&cluster.client, &report, records, &mut writer).await?;
        jobs.push(id);
        records = args.read_some(&mut games)?;
    }
    if unscored == positions {
        bail!("nothing was written: {player} gave no `score` with a `pv` for any position");
    }
    writer.finish().with_context(|| args.out.display().to_string())?;
    output::note(games.summary());
    let mut summary = format!("labelled {positions} positions of {} games in {seconds:.1} s", games.read);
    if unscored > 0 {
        summary += &format!(", but for {unscored} that the engine gave no score");
    }
    if args.out.as_os_str() == "-" {
        output::note(summary);
        return Ok(ExitCode::SUCCESS);
    }
    common.print(
        || json!({ "jobs": jobs, "games": games.read, "positions": positions, "unscored": unscored, "seconds": seconds }),
        || summary,
    )
}

/// Returns how many positions have no score.
async fn write_labelled(
    client: &Client,
    report: &Report,
    records: Vec<Record>,
    writer: &mut Writer,
) -> Result<usize> {
    let mut unscored = 0;
    let mut stored = herd_client::Games::all(client, report).await?;
    for mut record in records {
        let played =
            stored.next().await?.map(|game| game.played).filter(|played| played.moves == record.moves);
        let Some(Annotations::Labels(labels)) = played.map(|played| played.annotations) else {
            bail!("job {} holds labels for other games than these", report.job.id);
        };
        record.tags.push((TAG.into(), labels.iter().map(word).collect::<Vec<_>>().join(" ")));
        writer.write(&record)?;
        unscored += labels.iter().filter(|label| label.scores.is_empty()).count();
    }
    Ok(unscored)
}

fn word(label: &Label) -> String {
    if label.scores.is_empty() {
        return UNSCORED.into();
    }
    let candidates = label.moves.iter().zip(&label.scores);
    candidates.map(|(candidate, score)| format!("{candidate}:{score}")).collect::<Vec<_>>().join(",")
}
