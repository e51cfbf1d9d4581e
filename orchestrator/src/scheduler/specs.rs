//! Which jobs may be submitted.

use herd_arena::PlayerSpec;
use herd_jobs::{BlobHash, Job, JobKind, JobSpec, JobState, JobStatus, MAX_GAMES, MAX_PLIES, ModelInfo};
use herd_proto::Message;
use herd_rules::Game;

use crate::{
    Error,
    error::{invalid, require},
};

const MAX_SPEC_BYTES: usize = 64 << 10;
const MAX_LABEL_MOVES: u32 = 128;

/// Checks all that can be told from the spec alone.
pub(crate) fn check(spec: &JobSpec) -> Result<(), Error> {
    spec.rules().map_err(invalid)?;
    require(
        spec.encode().len() <= MAX_SPEC_BYTES,
        format_args!("a job's spec may have {MAX_SPEC_BYTES} bytes"),
    )?;
    require((1..=MAX_GAMES).contains(&spec.games()), format_args!("a job has from 1 to {MAX_GAMES} games"))?;
    require(
        (1..=MAX_PLIES).contains(&spec.max_plies),
        format_args!("a game may have from 1 to {MAX_PLIES} plies"),
    )?;
    require(spec.book().is_none_or(|book| book.size > 0), "the book has no openings")?;
    for (place, player) in spec.players().iter().enumerate() {
        let is_model = matches!(player.spec, PlayerSpec::Model(_));
        require(is_model == player.model.is_some(), format_args!("{} is not pinned", player.spec))?;
        let may_follow =
            is_model && place == 0 && matches!(spec.kind(), JobKind::SelfPlay | JobKind::Rollout);
        require(
            may_follow || !player.follows_tag,
            "only a learner or a model in self-play can follow a tag",
        )?;
        player.model.iter().try_for_each(|model| check_game(model, spec.game))?;
    }
    match &spec.job {
        Job::Rollout { players: [player, _] } | Job::SelfPlayRollout { player, .. } => {
            let plays_itself = matches!(spec.job, Job::SelfPlayRollout { .. });
            let is_fit = matches!(&player.spec, PlayerSpec::Model(model)
                if model.search.is_some() == plays_itself && (plays_itself || model.time.is_none()));
            require(player.follows_tag, "a rollout's first player follows a tag")?;
            require(is_fit, "a rollout's first player is a model that searches only if it plays itself")
        }
        Job::Label { engine, moves } => {
            require(matches!(engine.spec, PlayerSpec::Engine(_)), "only an engine can label games")?;
            require(
                spec.book().is_some_and(|book| book.size == spec.items),
                "a label job's items are its book's games",
            )?;
            require(
                (1..=MAX_LABEL_MOVES).contains(moves),
                format_args!("a label has from 1 to {MAX_LABEL_MOVES} moves"),
            )
        }
        Job::Match { .. } | Job::SelfPlay { .. } => Ok(()),
    }
}

pub(super) fn check_game(model: &ModelInfo, game: Game) -> Result<(), Error> {
    match model.game {
        Some(own) if own != game => Err(invalid(format!("{} plays {own}, not {game}", model.label()))),
        _ => Ok(()),
    }
}

pub(crate) fn require_stopped(job: &JobStatus) -> Result<(), Error> {
    match job.state {
        JobState::Running => Err(Error::Conflict(format!("job {} is running: cancel it first", job.id))),
        _ => Ok(()),
    }
}

/// The job's checkpoints and its book.
pub(crate) fn blobs(spec: &JobSpec) -> Vec<BlobHash> {
    let models = spec.players().iter().filter_map(|player| Some(player.model.as_ref()?.hash));
    models.chain(spec.book().map(|book| book.hash)).collect()
}
