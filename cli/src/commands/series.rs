//! `herd ladder` and `herd tournament`: several matches, and what they say together.

use std::process::ExitCode;

use anyhow::{Result, bail};
use herd_arena::PlayerSpec;
use herd_jobs::{Report, Tally, merged};
use herd_proto::wire::Series;
use herd_stats::{Crossing, Encounter, PoolRating, crossing, pool_ratings};
use serde_json::{Value, json};

use super::{
    Common,
    matches::{MatchOptions, PLAYERS_HELP},
};
use crate::{
    Usage,
    output::{or_dash, table},
};

const MOST_PLAYERS: usize = 32;

#[derive(clap::Args)]
#[command(after_help = PLAYERS_HELP)]
pub struct LadderArgs {
    player: PlayerSpec,
    /// Its name, and any settings but the node count: NAME[,option.KEY=VALUE].
    #[arg(long)]
    engine: String,
    /// The engine's nodes a move on each rung.
    #[arg(long, value_delimiter = ',', default_value = "16,256,4096")]
    nodes: Vec<u64>,
    #[command(flatten)]
    options: MatchOptions,
}

/// A row for each match, led by `label`, and who lost games by a repetition rule.
fn results(heading: &str, reports: &[Report], label: impl Fn(usize) -> String) -> String {
    let row = |(index, report): (usize, &Report)| {
        let verdict = report.test.as_ref().and_then(|test| test.verdict());
        let stop = verdict
            .map(|verdict| format!(", SPRT {}, not corrected for the stop", verdict.name()))
            .unwrap_or_default();
        [
            vec![label(index)],
            report.total().cells(),
            vec![or_dash(report.pairs.rating()) + &stop, report.job.id.clone()],
        ]
        .concat()
    };
    let headings = [&[heading][..], &Tally::HEADINGS, &["Elo", "Job"]].concat();
    let notes = Report::labelled(Report::repetition_notes(reports));
    format!("{}\n\n{notes}", table(&headings, reports.iter().enumerate().map(row))).trim_end().to_owned()
}

pub async fn ladder(mut args: LadderArgs, common: &Common) -> Result<ExitCode> {
    args.nodes.sort_unstable();
    args.nodes.dedup();
    let engine = args.engine.strip_prefix("engine:").unwrap_or(&args.engine);
    let rung = |nodes| -> Result<PlayerSpec, Usage> {
        let rung = format!("engine:{engine},nodes={nodes}").parse();
        let mut rung = rung.map_err(|cause| Usage(format!("--engine: {cause}")))?;
        if let PlayerSpec::Engine(engine) = &mut rung {
            engine.is_ladder_rung = true;
        }
        Ok(rung)
    };
    let players =
        std::iter::once(Ok(args.player)).chain(args.nodes.iter().map(rung)).collect::<Result<Vec<_>, _>>()?;
    let lineups: Vec<_> = (1..players.len()).map(|rung| vec![0, rung]).collect();
    let series = Series { engine: engine.to_owned(), ..Series::default() };
    args.options.play(common, &players, &lineups, Some(series)).await
}

/// What a series' matches say together, as JSON and as text.
pub fn conclude(series: &Series, lineups: &[Vec<usize>], reports: &[Report]) -> (Value, String) {
    match series.engine.as_str() {
        "" => standings(series.anchor as usize, lineups, reports),
        engine => level(engine, reports),
    }
}

fn level(engine: &str, reports: &[Report]) -> (Value, String) {
    let nodes_of = |report: &Report| match report.spec.players[1].spec.parse() {
        Ok(PlayerSpec::Engine(rung)) => rung.nodes.unwrap_or_default(),
        _ => 0,
    };
    let rungs = || reports.iter().map(|report| (nodes_of(report), report));
    let rated: Vec<_> = rungs().filter_map(|(nodes, report)| Some((nodes, report.pairs.rating()?))).collect();
    let whole = |nodes: Option<f64>, otherwise: &str| {
        nodes.map_or(otherwise.to_owned(), |nodes| format!("{nodes:.0}"))
    };
    let (level, verdict) = match crossing(&rated) {
        None => (Value::Null, "unknown".into()),
        Some(Crossing::Below(nodes)) => (json!({ "below": nodes }), format!("below {nodes} nodes")),
        Some(Crossing::Above(nodes)) => (json!({ "above": nodes }), format!("above {nodes} nodes")),
        Some(Crossing::At { nodes, low, high }) => (
            json!({ "nodes": nodes, "low": low, "high": high }),
            format!(
                "at {nodes:.0} nodes (95%: {} to {})",
                whole(low, "below the ladder"),
                whole(high, "above the ladder")
            ),
        ),
    };
    let player = &reports[0].spec.players[0].spec;
    let rungs =
        Value::from_iter(rungs().map(|(nodes, report)| merged([json!({ "nodes": nodes }), report.json()])));
    let rows = results(">Nodes", reports, |rung| nodes_of(&reports[rung]).to_string());
    (
        json!({ "player": player, "engine": engine, "level": level, "verdict": verdict, "rungs": rungs }),
        format!("{player} against {engine}\n\n{rows}\n\nLevel {verdict}"),
    )
}

#[derive(clap::Args)]
#[command(after_help = PLAYERS_HELP)]
pub struct TournamentArgs {
    #[arg(required = true, num_args = 2..=MOST_PLAYERS)]
    players: Vec<PlayerSpec>,
    /// Only the first player meets the others [default: a round robin].
    #[arg(long)]
    gauntlet: bool,
    /// The player that is rated 0 [default: the first].
    #[arg(long, value_name = "PLAYER")]
    anchor: Option<PlayerSpec>,
    #[command(flatten)]
    options: MatchOptions,
}

pub async fn tournament(args: TournamentArgs, common: &Common) -> Result<ExitCode> {
    let players = &args.players;
    if let Some(twice) = players.iter().enumerate().find(|&(place, player)| players[..place].contains(player))
    {
        bail!(Usage(format!("{} is entered twice", twice.1)));
    }
    let place = |anchor: &PlayerSpec| {
        players
            .iter()
            .position(|player| player == anchor)
            .ok_or(Usage(format!("the anchor {anchor} is not a player")))
    };
    let anchor = args.anchor.as_ref().map_or(Ok(0), place)?;
    let hosts = if args.gauntlet { 1 } else { players.len() };
    let lineups: Vec<Vec<usize>> =
        (0..hosts).flat_map(|a| (a + 1..players.len()).map(move |b| vec![a, b])).collect();
    let series = Series { anchor: anchor as u32, ..Series::default() };
    args.options.play(common, players, &lineups, Some(series)).await
}

fn standings(anchor: usize, lineups: &[Vec<usize>], reports: &[Report]) -> (Value, String) {
    let players = lineups.iter().flatten().max().map_or(0, |last| last + 1);
    let matches = || lineups.iter().zip(reports);
    let encounters: Vec<_> = matches()
        .map(|(lineup, report)| Encounter { a: lineup[0], b: lineup[1], pairs: &report.pairs })
        .collect();
    let standing = |(player, rating): (usize, PoolRating)| {
        let seats = || {
            matches().filter_map(|(lineup, report)| {
                Some((lineup.iter().position(|&seated| seated == player)?, report))
            })
        };
        let name = seats().next().map_or("", |(seat, report)| &report.spec.players[seat].spec);
        let tally: Tally = seats()
            .map(|(seat, report)| if seat == 0 { report.total() } else { report.total().flipped() })
            .sum();
        (name, tally, rating, player == anchor)
    };
    let mut rows: Vec<_> =
        pool_ratings(players, &encounters, anchor).into_iter().enumerate().map(standing).collect();
    // A player with only a lower bound stands above all that have a rating, and one with only an upper bound below.
    let rank = |rating: &PoolRating| {
        rating.elo.unwrap_or(if rating.elo_low.is_some() { f64::MAX } else { f64::MIN })
    };
    rows.sort_by(|a, b| rank(&b.2).total_cmp(&rank(&a.2)).then(b.1.score().total_cmp(&a.1.score())));

    let ratings = rows.iter().map(|(name, tally, rating, is_anchor)| {
        let rating = json!({ "player": name, "anchor": is_anchor, "elo": rating.elo, "elo_low": rating.elo_low, "elo_high": rating.elo_high });
        merged([rating, tally.json()])
    });
    let json = json!({ "ratings": Value::from_iter(ratings), "matches": Value::from_iter(reports.iter().map(Report::json)) });
    let row = |(name, tally, rating, is_anchor): &(&str, Tally, PoolRating, bool)| {
        [
            vec![name.to_string()],
            tally.cells(),
            vec![if *is_anchor { "0 (anchor)".into() } else { rating.to_string() }],
        ]
        .concat()
    };
    let standings = table(&[&["Player"][..], &Tally::HEADINGS, &["Elo"]].concat(), rows.iter().map(row));
    (json, format!("{}\n\n{standings}", results("Match", reports, |index| reports[index].title())))
}
