//! What is typed into the form for a new match, and the job that it comes to.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr};

use herd_arena::PlayerSpec;
use herd_jobs::{DEFAULT_MAX_PLIES, Job, JobSpec, MAX_GAMES, MAX_PLIES, Player, fresh_id};
use herd_proto::Client;
use herd_rules::{Game, Rules};
use herd_stats::{EloModel, Sprt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::models::engines;
use crate::{Failure, dashboard::Dashboard};

/// An SPRT's chance of each kind of error.
const ERROR_RATE: f64 = 0.05;

/// The fields are kept as they were typed, so that a refused form comes back as it was.
#[derive(Deserialize, Serialize)]
#[serde(default)]
pub struct MatchForm {
    pub a: String,
    pub b: String,
    pub game: String,
    pub rules: Rules,
    pub games: String,
    pub max_plies: String,
    pub seed: String,
    pub elo0: String,
    pub elo1: String,
    /// It is new each time that the form is shown. A program need not send one.
    nonce: Option<String>,
}

impl Default for MatchForm {
    fn default() -> MatchForm {
        MatchForm {
            a: String::new(),
            b: "random".into(),
            game: String::new(),
            rules: Rules::default(),
            games: "200".into(),
            max_plies: DEFAULT_MAX_PLIES.to_string(),
            seed: String::new(),
            elo0: String::new(),
            elo1: String::new(),
            nonce: None,
        }
    }
}

/// Why a form was refused, with the name of the field that is at fault, if one is.
pub struct FormError {
    pub field: Option<&'static str>,
    pub cause: Failure,
}

fn at(field: &'static str) -> impl Fn(Failure) -> FormError {
    move |cause| FormError { field: Some(field), cause }
}

fn number<T: FromStr + PartialOrd + Display>(text: &str, range: RangeInclusive<T>) -> Result<T, Failure> {
    let refusal =
        || Failure::Invalid(format!("Give a whole number from {} to {}", range.start(), range.end()));
    text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(refusal)
}

/// A model is only ever a name in the registry here, never a path on the server.
async fn pinned(client: &Client, text: &str) -> Result<Player, Failure> {
    let player: PlayerSpec = text.trim().parse().map_err(Failure::invalid)?;
    let PlayerSpec::Model(spec) = &player else { return Ok(player.into()) };
    Ok(Player::pinned(spec, client.resolve(&spec.model.as_str().into()).await?, false))
}

/// A job would wait for ever for an engine that no worker has.
async fn require_engine(dashboard: &Dashboard, name: &str, game: Game) -> Result<(), Failure> {
    let workers = dashboard.client.workers().await?;
    // A cluster may have no worker until it has a job. Then an engine that has played before will do.
    if workers.is_empty() && dashboard.jobs().await?.iter().any(|job| job.engines.contains_key(name)) {
        return Ok(());
    }
    let mut offered = engines(&workers);
    offered.retain(|_, games| games.contains(game.name()));
    if offered.contains_key(name) {
        return Ok(());
    }
    let advice = match workers.iter().find_map(|worker| worker.broken_engines.get(name)) {
        Some(cause) => format!(": {cause}"),
        None if workers.iter().any(|worker| worker.proving_engines) => {
            " yet: a worker is still starting".into()
        }
        None if offered.is_empty() => String::new(),
        None => format!(". On offer: {}", Vec::from_iter(offered.into_keys()).join(", ")),
    };
    Err(Failure::Invalid(format!("no worker offers an engine named {name} for {game}{advice}")))
}

impl MatchForm {
    fn games(&self) -> Result<u64, Failure> {
        let games = number(&self.games, 2..=MAX_GAMES)?;
        let refusal =
            || Failure::invalid("games are played in pairs with colours swapped: give an even number");
        games.is_multiple_of(2).then_some(games).ok_or_else(refusal)
    }

    fn sprt(&self) -> Result<Option<Sprt>, Failure> {
        let bounds = [&self.elo0, &self.elo1].map(|text| text.trim());
        match bounds.map(str::parse) {
            [Ok(elo0), Ok(elo1)] => Sprt::new(elo0, elo1, ERROR_RATE, ERROR_RATE, EloModel::default())
                .map(Some)
                .map_err(Failure::invalid),
            _ if bounds == ["", ""] => Ok(None),
            _ => Err(Failure::invalid("an SPRT needs a number for each bound")),
        }
    }

    async fn spec(&self, dashboard: &Dashboard) -> Result<JobSpec, FormError> {
        let games = self.games().map_err(at("games"))?;
        let game = (!self.game.is_empty()).then(|| self.game.parse()).transpose();
        let game = game.map_err(|cause| FormError { field: None, cause: Failure::invalid(cause) })?;
        let seed = (!self.seed.trim().is_empty()).then(|| number(&self.seed, 0..=u64::MAX));
        let seed = seed.transpose().map_err(at("seed"))?;
        let max_plies = number(&self.max_plies, 1..=MAX_PLIES).map_err(at("max_plies"))?;
        let sprt = self.sprt().map_err(at("elo1"))?;
        let players = [
            pinned(&dashboard.client, &self.a).await.map_err(at("a"))?,
            pinned(&dashboard.client, &self.b).await.map_err(at("b"))?,
        ];
        let usual = JobSpec::new(Job::Match { players, sprt, series: None }, game, self.rules, games);
        for (player, field) in usual.players().iter().zip(["a", "b"]) {
            if let PlayerSpec::Engine(engine) = &player.spec {
                require_engine(dashboard, &engine.name, usual.game).await.map_err(at(field))?;
            }
        }
        Ok(JobSpec { seed: seed.unwrap_or(usual.seed), max_plies, ..usual })
    }

    /// A form that comes twice has one id, and the orchestrator joins the second request to the first's job.
    fn job_id(&self) -> String {
        match self.nonce {
            Some(_) => format!("j{}", &blake3::hash(json!(self).to_string().as_bytes()).to_hex()[..9]),
            None => fresh_id(),
        }
    }

    /// Returns the job's id.
    pub async fn submit(&self, dashboard: &Dashboard) -> Result<String, FormError> {
        let spec = self.spec(dashboard).await?;
        let request = format!("{} against {}, from the dashboard", self.a.trim(), self.b.trim());
        let job = dashboard.client.submit(&self.job_id(), &spec, &request).await;
        Ok(job.map_err(|cause| FormError { field: None, cause: cause.into() })?.id)
    }
}
