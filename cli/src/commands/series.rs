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
    /// Its name, and any settings but the node count: NAME[,option.KEY=VALUE].
    #[arg(long)]
    engine: String,
    /// The engine's nodes a move on each rung.
    #[arg(long, value_delimiter = ',', default_values_t = LadderSettings::default().nodes)]
    nodes: Vec<u64>,
    #[command(flatten)]
    options: MatchOptions,
}

pub async fn ladder(args: LadderArgs, common: &Common) -> Result<ExitCode> {
    let settings = LadderSettings { engine: args.engine, nodes: args.nodes };
    args.options.play(&Contest::ladder(args.player, &settings)?, common).await
}

#[derive(clap::Args)]
#[command(after_help = PLAYERS_HELP)]
pub struct TournamentArgs {
    #[arg(required = true, num_args = 2..=Contest::MOST_PLAYERS)]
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
    let settings = TournamentSettings { gauntlet: args.gauntlet, anchor: args.anchor };
    args.options.play(&Contest::tournament(args.players, &settings)?, common).await
}
