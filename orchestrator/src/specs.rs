//! Which jobs may be submitted.

use herd_arena::PlayerSpec;
use herd_proto::{
    MAX_GAMES, MAX_PLIES,
    wire::{JobKind, JobSpec},
};
use herd_rules::{Game, Rules};
use prost::Message;

use crate::{
    Error, Orchestrator,
    error::{invalid, require},
};

const MAX_SPEC_BYTES: usize = 64 << 10;
const MAX_LABEL_MOVES: u32 = 128;

/// All that can be told from the spec alone.
pub(crate) fn check(spec: &JobSpec) -> Result<(), Error> {
    let kind = JobKind::try_from(spec.kind).map_err(invalid)?;
    let game: Game = spec.game.parse().map_err(invalid)?;
    Rules::of_referee(game, &spec.referee).map_err(invalid)?;
    require(
        spec.encoded_len() <= MAX_SPEC_BYTES,
        format_args!("a job's spec may have {MAX_SPEC_BYTES} bytes"),
    )?;
    require(
        spec.players.len() as u64 == spec.games_per_item(),
        "a match or a rollout has two players, and any other job one",
    )?;
    require((1..=MAX_GAMES).contains(&spec.games()), format_args!("a job has from 1 to {MAX_GAMES} games"))?;
    require(
        (1..=MAX_PLIES).contains(&spec.max_plies),
        format_args!("a game may have from 1 to {MAX_PLIES} plies"),
    )?;
    let tested = spec.sequential_test().map_err(invalid)?.is_some();
    require(!tested || kind == JobKind::Match, "only a match can have an SPRT")?;
    require(spec.book.as_ref().is_none_or(|book| book.size > 0), "the book has no openings")?;

    let parsed = spec.player_specs().map_err(invalid)?;
    for (place, (player, parsed)) in spec.players.iter().zip(&parsed).enumerate() {
        let is_model = matches!(parsed, PlayerSpec::Model(_));
        require(is_model == player.model.is_some(), format_args!("{parsed} is not pinned"))?;
        let may_follow = is_model && place == 0 && matches!(kind, JobKind::SelfPlay | JobKind::Rollout);
        require(
            may_follow || !player.follows_tag,
            "only a learner or a model in self-play can follow a tag",
        )?;
        if let Some(model) = &player.model {
            require(
                model.game == game.name(),
                format_args!("{} plays {}, not {game}", model.label(), model.game),
            )?;
        }
    }
    match kind {
        JobKind::Rollout => require(spec.players[0].follows_tag, "a rollout's first player follows a tag"),
        JobKind::Label => {
            require(matches!(parsed[0], PlayerSpec::Engine(_)), "only an engine can label games")?;
            require(
                spec.book.as_ref().is_some_and(|book| book.size == spec.items),
                "a label job's items are its book's games",
            )?;
            let moves = 1..=MAX_LABEL_MOVES;
            require(
                moves.contains(&spec.label_moves),
                format_args!("a label has from 1 to {MAX_LABEL_MOVES} moves"),
            )
        }
        JobKind::Match | JobKind::SelfPlay => Ok(()),
    }
}

/// The checkpoints and the book.
pub(crate) fn blobs(spec: &JobSpec) -> impl Iterator<Item = &String> {
    let models = spec.players.iter().filter_map(|player| Some(&player.model.as_ref()?.hash));
    models.chain(spec.book.as_ref().map(|book| &book.hash))
}

impl Orchestrator {
    pub(crate) async fn check_spec(&self, spec: &JobSpec) -> Result<(), Error> {
        check(spec)?;
        for hash in Vec::from_iter(blobs(spec)) {
            self.require_blob(hash).await?;
        }
        if let Some(reference) = spec.players[0].followed() {
            self.resolve_model(&reference).await?;
        }
        Ok(())
    }
}
