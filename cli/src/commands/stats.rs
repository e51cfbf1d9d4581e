use std::process::ExitCode;

use anyhow::{Result, bail};
use herd_client::JobSettings;
use herd_stats::{EloModel, Pentanomial, Rating, fisher};
use serde_json::json;

use super::{Common, numbers};
use crate::{
    Usage,
    output::{or_dash, percent},
};

#[derive(clap::Args)]
pub struct SprtArgs {
    /// Test ELO0 against ELO1. A match stops as soon as that is decided.
    #[arg(long, value_name = "ELO0,ELO1", allow_hyphen_values = true, value_parser = numbers::<f64, 2>)]
    sprt: Option<[f64; 2]>,
    /// What the bounds are in: logistic or normalized Elo.
    #[arg(long, default_value_t)]
    elo_model: EloModel,
    /// The chance of accepting ELO1 when ELO0 is true.
    #[arg(long, default_value_t = JobSettings::default().alpha, requires = "sprt")]
    alpha: f64,
    /// The chance of accepting ELO0 when ELO1 is true.
    #[arg(long, default_value_t = JobSettings::default().beta, requires = "sprt")]
    beta: f64,
}

impl SprtArgs {
    pub fn add_to(&self, settings: JobSettings) -> JobSettings {
        let SprtArgs { sprt, elo_model, alpha, beta } = *self;
        JobSettings { sprt, elo_model, alpha, beta, ..settings }
    }
}

#[derive(clap::Args)]
pub struct StatsArgs {
    /// How many pairs scored 0, 0.5, 1, 1.5 and 2 points.
    #[arg(long, value_name = "N,N,N,N,N", value_parser = numbers::<u64, 5>, required_unless_present = "fisher")]
    pentanomial: Option<Pentanomial>,
    #[command(flatten)]
    sprt: SprtArgs,
    /// Compare two rates by Fisher's exact test.
    #[arg(long, value_name = "WINS,GAMES,WINS,GAMES", value_parser = numbers::<u64, 4>, conflicts_with_all = ["pentanomial", "sprt"])]
    fisher: Option<[u64; 4]>,
}

pub fn stats(args: StatsArgs, common: &Common) -> Result<ExitCode> {
    if let Some([a_wins, a_games, b_wins, b_games]) = args.fisher {
        if a_wins > a_games || b_wins > b_games {
            bail!(Usage("--fisher has more wins than games".into()));
        }
        let test = fisher(a_wins, a_games, b_wins, b_games);
        let ratio = or_dash(test.odds_ratio.map(|ratio| format!("{ratio:.3}")));
        return common.print(
            || json!({ "odds_ratio": test.odds_ratio, "p": test.p }),
            || format!("odds ratio {ratio}, p = {:.2e}", test.p),
        );
    }
    let counts = args.pentanomial.unwrap_or_default();
    let rating = Rating::new(&counts).ok_or_else(|| Usage("--pentanomial has no pairs".into()))?;
    let test = args.sprt.add_to(JobSettings::default()).test()?.map(|test| (test, test.llr(&counts)));
    let verdict = test.and_then(|(test, llr)| test.verdict(llr)).map(|verdict| verdict.name());
    let json = || {
        json!({
            "score": rating.score, "elo": rating.elo, "elo_low": rating.elo_low, "elo_high": rating.elo_high,
            "nelo": rating.nelo, "los": rating.los, "llr": test.map(|(_, llr)| llr), "verdict": verdict,
        })
    };
    common.print(json, || {
        let nelo = or_dash(rating.nelo.map(|nelo| format!("{nelo:+.1}")));
        let llr = test.map(|(test, llr)| {
            let (low, high) = test.bounds();
            format!("\nLLR    {llr:.3} (bounds {low:.3} and {high:.3}): {}", verdict.unwrap_or("undecided"))
        });
        format!(
            "Score  {}\nElo    {rating}\nnElo   {nelo}\nLOS    {}{}",
            percent(rating.score),
            percent(rating.los),
            llr.unwrap_or_default()
        )
    })
}
