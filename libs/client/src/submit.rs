//! Submitting jobs, and finding them again.

use herd_arena::PlayerSpec;
use herd_checkpoint::Family;
use herd_encoding::EncodingError;
use herd_jobs::{
    Job, JobAction, JobSpec, JobState, JobStatus, Openings, Player, Report, Results, Series, fresh_id,
};

use crate::{Cluster, Contest, Error, JobSettings, Result, Role, book};

impl Cluster {
    /// Plays a match to its end, or until the caller stops it. The result is for `player`.
    pub async fn play_match(
        &self,
        player: PlayerSpec,
        opponent: PlayerSpec,
        settings: &JobSettings,
    ) -> Result<Report> {
        Ok(self.play(&Contest::head_to_head(player, opponent), settings).await?.reports.remove(0))
    }

    /// Plays the contest to its end, or until the caller stops it.
    pub async fn play(&self, contest: &Contest, settings: &JobSettings) -> Result<Results> {
        let reports = self.follow(self.submit(contest, settings).await?, Role::Owner).await?;
        Ok(Results { reports, series: contest.series() })
    }

    /// Submits the contest's jobs, which share their seed and openings.
    pub async fn submit(&self, contest: &Contest, settings: &JobSettings) -> Result<Vec<JobStatus>> {
        contest.check(settings)?;
        let contest = &contest.on_clock(settings.tc);
        let id = settings.id.clone().unwrap_or_else(fresh_id);
        let mut pinned = Vec::new();
        for player in &contest.players {
            pinned.push(self.pin(player, contest.lineups.is_empty()).await?);
        }
        let game = settings.game.or(pinned.iter().find_map(|player| player.model.as_ref()?.game));
        let new_spec = |job| JobSpec::new(job, game, settings.rules.unwrap_or_default(), settings.games);
        let sprt = settings.test()?;
        let a_match = |lineup: &[usize; 2]| {
            let series = contest.series().map(|kind| Series { id: id.clone(), lineup: *lineup, kind });
            let players = lineup.map(|player| pinned[player].clone());
            (lineup.to_vec(), new_spec(Job::Match { players, sprt, series }))
        };
        let specs: Vec<(Vec<usize>, JobSpec)> = match contest.lineups.is_empty() {
            true => vec![(vec![0], new_spec(Job::SelfPlay { player: pinned[0].clone() }))],
            false => contest.lineups.iter().map(a_match).collect(),
        };

        let JobSpec { game, items, seed, mut referee, .. } = specs[0].1.clone();
        let mut seed = settings.seed.unwrap_or(seed);
        let mut book = None;
        if !settings.openings.is_empty() {
            let uploaded = book::upload(self, settings, game, items, seed, contest.has_engine()).await?;
            if let Some(family) = pinned.iter().find_map(blind_family).filter(|_| uploaded.has_fens) {
                return Err(Error::UnsuitableBook(EncodingError::Start(family)));
            }
            book = Some(uploaded);
        }
        // A job that exists is joined only if this text is the same, so its form must never change.
        let asked = serde_json::json!({
            "game": game, "games": settings.games, "max_plies": settings.max_plies, "seed": settings.seed,
            "openings": book.as_ref().map(|book| book.digest), "resign": settings.resign, "draw": settings.draw,
            "sprt": settings.sprt.map(|[elo0, elo1]| (elo0, elo1, settings.alpha, settings.beta, settings.elo_model.name())),
        });

        let is_alone = specs.len() == 1;
        let mut jobs = Vec::<JobStatus>::new();
        // From here a signal waits until every job is known, so that none is left running unnoticed.
        self.caller().defer_signals();
        for (lineup, usual) in specs {
            let mut spec = JobSpec {
                referee: referee.clone(),
                seed,
                max_plies: settings.max_plies,
                openings: book.as_ref().map_or(usual.openings, |book| Openings::Book(book.choice.clone())),
                adjudication: settings.adjudication(),
                priority: settings.priority,
                ..usual
            };
            self.stop_at_end_of_book(&mut spec);
            let typed: Vec<String> =
                lineup.iter().map(|&player| contest.players[player].to_string()).collect();
            let request = format!("{} {asked}", typed.join(" against "));
            let id = if is_alone { id.clone() } else { format!("{id}-{}", jobs.len() + 1) };
            let job = self.client.submit(&id, &spec, &request).await.inspect_err(|_| {
                jobs.iter()
                    .for_each(|job| self.caller().note(format!("job {} was submitted, and stands", job.id)));
            })?;
            // A job that is joined keeps its referee, and so does the rest of its series.
            if settings.rules.is_some() && job.spec.referee != referee {
                let rules = job.spec.rules()?;
                return Err(Error::Invalid(format!("job {id} exists, and is judged by the {rules} rules")));
            }
            referee = job.spec.referee.clone();
            if job.state == JobState::Paused {
                self.client.change_job(&id, JobAction::Resume).await?;
            }
            // A series that is joined halfway goes on with the seed that it began with.
            if jobs.is_empty() && book.is_none() {
                seed = job.spec.seed;
            }
            jobs.push(job);
        }
        Ok(jobs)
    }

    fn stop_at_end_of_book(&self, spec: &mut JobSpec) {
        let can_only_repeat =
            spec.players().iter().all(|player| player.spec.is_deterministic() && !player.follows_tag);
        if let Some(size) = spec.recurring_openings().filter(|_| can_only_repeat) {
            spec.items = size as u64;
            self.caller().note(format!(
                "the book ends after {} games, and these players would only repeat them: stopping there",
                spec.games()
            ));
        }
    }

    /// Fixes the checkpoint that a player names, or with `follow` its tag. A model given by its path is uploaded.
    pub async fn pin(&self, player: &PlayerSpec, follow: bool) -> Result<Player> {
        match player {
            PlayerSpec::Model(spec) => {
                return Ok(Player::pinned(spec, self.pin_model(&spec.model).await?, follow));
            }
            PlayerSpec::Engine(_) => self.require_given_engines()?,
            _ => {}
        }
        Ok(player.clone().into())
    }

    /// The job with this id, or else the matches of the ladder or tournament that has it. Never empty.
    pub async fn find_jobs(&self, id: &str) -> Result<Vec<JobStatus>> {
        let missing = match self.client.job(id).await {
            Err(cause) if cause.is_not_found() => cause,
            found => return Ok(vec![found?]),
        };
        let lineup =
            |job: &JobStatus| job.spec.series().filter(|series| series.id == id).map(|series| series.lineup);
        let mut matches = self.client.jobs().await?;
        matches.retain(|job| lineup(job).is_some());
        matches.sort_by_key(lineup);
        if matches.is_empty() { Err(missing.into()) } else { Ok(matches) }
    }
}

/// The player's family, if that cannot see a position that it has not played its way to.
fn blind_family(player: &Player) -> Option<Family> {
    player.model.as_ref()?.known_family().filter(|family| !family.sees_the_board())
}
