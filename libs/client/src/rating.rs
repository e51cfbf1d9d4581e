//! A loop's rating: the orchestrator plays each new checkpoint of a name, and moves `best` when one passes the gate.

use std::{cell::Cell, time::Duration};

use herd_arena::PlayerSpec;
use herd_jobs::{DEFAULT_MAX_PLIES, Loop, Player, Round, Run};
use herd_rules::Rules;
use herd_stats::{EloModel, Sprt};
use serde::Deserialize;

use crate::{Cluster, Error, Result, Stop, models};

const LOOK: Duration = Duration::from_millis(500);

/// Each field is the key of a loop's file with that name.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RatingSettings {
    pub name: String,
    pub rules: Rules,
    pub rate: Rate,
    pub gate: Gate,
    pub keep: Keep,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Rate {
    pub anchors: Vec<String>,
    pub games: u64,
    pub max_plies: u32,
    pub seed: u64,
    /// Of the checkpoints as players, such as `lookahead=1`.
    pub settings: String,
    /// The least seconds from one round to the next.
    pub every: Option<u32>,
}

impl Default for Rate {
    fn default() -> Rate {
        Rate {
            anchors: vec!["random".into(), "alphabeta:depth=1".into()],
            games: 200,
            max_plies: DEFAULT_MAX_PLIES,
            seed: 0,
            settings: String::new(),
            every: None,
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Gate {
    pub sprt: [f64; 2],
    pub alpha: f64,
    pub beta: f64,
    pub games: u64,
}

impl Default for Gate {
    fn default() -> Gate {
        Gate { sprt: [0.0, 30.0], alpha: 0.05, beta: 0.05, games: 2000 }
    }
}

/// 0 keeps all.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Keep {
    pub checkpoints: Option<u32>,
    pub rounds: u32,
}

impl Default for Keep {
    fn default() -> Keep {
        Keep { checkpoints: None, rounds: 50 }
    }
}

impl RatingSettings {
    /// The loop that they describe, with no anchor pinned. It refuses what can be refused with no cluster.
    pub fn to_loop(&self) -> Result<Loop> {
        let RatingSettings { name, rules, rate, gate, keep } = self;
        for (key, games) in [("rate.games", rate.games), ("gate.games", gate.games)] {
            if games == 0 || !games.is_multiple_of(2) {
                return Err(Error::Invalid(format!("{key} is {games}, and games are played in pairs")));
            }
        }
        let [elo0, elo1] = gate.sprt;
        let test = Sprt::new(elo0, elo1, gate.alpha, gate.beta, EloModel::Logistic);
        let anchor = |text: &String| match text.parse::<PlayerSpec>() {
            Ok(spec) => Ok(Player::from(spec)),
            Err(cause) => Err(Error::Invalid(format!("the player {text:?}: {cause}"))),
        };
        Ok(Loop {
            name: name.clone(),
            active: true,
            gate: Some(test.map_err(|cause| Error::Invalid(format!("[gate]: {cause}")))?),
            anchors: rate.anchors.iter().map(anchor).collect::<Result<_>>()?,
            anchor_pairs: rate.games / 2,
            gate_pairs: gate.games / 2,
            max_plies: rate.max_plies,
            rules: *rules,
            seed: rate.seed,
            player_settings: rate.settings.clone(),
            keep_checkpoints: keep.checkpoints.unwrap_or(0),
            keep_rounds: keep.rounds,
            interval_seconds: rate.every.unwrap_or(0),
        })
    }
}

pub struct Rating<'a> {
    cluster: &'a Cluster,
    settings: Loop,
    /// Whether this program has set the loop going.
    is_active: Cell<bool>,
    /// Whether all checkpoints that there will be have been published.
    is_published: Cell<bool>,
}

impl<'a> Rating<'a> {
    /// Uploads the anchors that are given by a path, which `locate` may change.
    pub async fn new(
        cluster: &'a Cluster,
        settings: &RatingSettings,
        locate: impl Fn(String) -> String,
    ) -> Result<Rating<'a>> {
        let mut settings = settings.to_loop()?;
        for anchor in &mut settings.anchors {
            // The orchestrator pins a name itself, once for the life of the loop.
            if let PlayerSpec::Model(spec) = &anchor.spec
                && models::is_path(&spec.model)
            {
                anchor.model = Some(cluster.pin_model(&locate(spec.model.clone())).await?);
            }
        }
        Ok(Rating { cluster, settings, is_active: false.into(), is_published: false.into() })
    }

    pub async fn activate(&self) -> Result<()> {
        self.cluster.client.set_loop(&self.settings).await?;
        self.is_active.set(true);
        Ok(())
    }

    /// Returns the run as it stands at the end, and whether its last checkpoint has been rated.
    ///
    /// `publishing` calls [`Rating::activate`], and returns whether all checkpoints that there will be have been
    /// published. If not, the rating goes on until the caller stops it. `on_round` hears of each round as it ends.
    pub async fn run<E: From<Error>>(
        &self,
        publishing: impl Future<Output = Result<bool, E>>,
        on_round: impl FnMut(&Round),
    ) -> Result<(Run, bool), E> {
        let caller = self.cluster.caller();
        caller.defer_signals();
        let mut seen = Run::default();
        let publishing = async { publishing.await.map(|is_published| self.is_published.set(is_published)) };
        let reporting = async { self.report_rounds(&mut seen, on_round).await.map_err(E::from) };
        let result = tokio::try_join!(publishing, reporting);
        // SIGTERM is a pod that moves, so rating goes on meanwhile.
        if self.is_active.get() && caller.stop_reason() != Some(Stop::Terminate) {
            let ended = Loop { active: false, ..self.settings.clone() };
            if let Err(cause) = self.cluster.client.set_loop(&ended).await {
                caller.note(format!("the loop is still active: {cause}"));
            }
        }
        result.map(|((), is_complete)| (seen, is_complete))
    }

    /// Tells of each round as it ends. Returns false if the caller stops it.
    async fn report_rounds(&self, seen: &mut Run, mut on_round: impl FnMut(&Round)) -> Result<bool> {
        let client = self.cluster.patient_client();
        let mut told = None;
        let reporting = async {
            loop {
                tokio::time::sleep(LOOK).await;
                if !self.is_active.get() {
                    continue;
                }
                let was_published = self.is_published.get();
                client.update_run(&self.settings.name, seen).await?;
                let ended = seen.ended_rounds();
                let first_new = told.replace(ended.len()).unwrap_or(ended.len().saturating_sub(1));
                ended.iter().skip(first_new).for_each(&mut on_round);

                let last_rated = ended.last().map(|round| &round.candidate);
                if was_published
                    && seen.model.checkpoints.last().is_none_or(|latest| Some(latest) == last_rated)
                {
                    return Ok(true);
                }
                // A program that this one took over from has ended the loop on its way out.
                if !seen.has_active_loop() {
                    client.set_loop(&self.settings).await?;
                }
            }
        };
        tokio::select! {
            reported = reporting => reported,
            _ = self.cluster.caller().stopped() => Ok(false),
        }
    }
}
