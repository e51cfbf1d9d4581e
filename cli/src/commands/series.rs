//! `herd ladder` and `herd tournament`.

use std::process::ExitCode;

use anyhow::Result;
use herd_client::{Contest, LadderSettings, PlayerSpec, TournamentSettings};

use super::{
    Common,
    matches::{MatchOptions, PLAYERS_HELP},
};

#[derive(clap::Args)]
#[command(after_help = PLAYERS_HELP)]
pub struct LadderArgs {
    player: PlayerSpec,
    /// Its name, and any settings but the one that is stepped: NAME[,option.KEY=VALUE].
    #[arg(long)]
    engine: String,
    /// The engine's nodes a move on each rung.
    #[arg(long, value_delimiter = ',', default_values_t = LadderSettings::default().nodes)]
    nodes: Vec<u64>,
    /// Step over movetime, depth, tc or any option instead, as in UCI_Elo=1400,1700.
    #[arg(long, value_name = "KEY=VALUES", conflicts_with = "nodes")]
    steps: Option<String>,
    /// Each rung's rating, to rate the player on that scale [default: a UCI_Elo rung's value].
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true)]
    ratings: Vec<f64>,
    #[command(flatten)]
    options: MatchOptions,
}

pub async fn ladder(args: LadderArgs, common: &Common) -> Result<ExitCode> {
    let LadderArgs { player, engine, nodes, steps, ratings, options } = args;
    let settings = LadderSettings { engine, nodes, steps, ratings };
    options.play(&Contest::ladder(player, &settings)?, common).await
}

#[derive(clap::Args)]
#[command(after_help = PLAYERS_HELP)]
pub struct TournamentArgs {
    #[arg(required = true, num_args = 2..=Contest::MOST_PLAYERS)]
    players: Vec<PlayerSpec>,
    /// Only the first player meets the others [default: a round robin].
    #[arg(long)]
    gauntlet: bool,
    /// The player that the others are rated against [default: the first].
    #[arg(long, value_name = "PLAYER")]
    anchor: Option<PlayerSpec>,
    /// The anchor's rating.
    #[arg(long, value_name = "ELO", default_value_t = 0.0, allow_negative_numbers = true)]
    anchor_elo: f64,
    #[command(flatten)]
    options: MatchOptions,
}

pub async fn tournament(args: TournamentArgs, common: &Common) -> Result<ExitCode> {
    let settings =
        TournamentSettings { gauntlet: args.gauntlet, anchor: args.anchor, anchor_elo: args.anchor_elo };
    args.options.play(&Contest::tournament(args.players, &settings)?, common).await
}
