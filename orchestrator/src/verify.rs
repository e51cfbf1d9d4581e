//! Replays each reported game, so that only what the referee confirms is counted.

use herd_proto::{
    GameOutcome, start_from, unpack_moves,
    wire::{Items, JobKind, JobSpec, PlayedGame},
};
use herd_rules::{Ending, Game, Move, MoveList, Outcome, Position, Referee, Rules, Side, Verdict};

use crate::{Error, error::invalid};

/// For each item its lease, index and plies, and then its outcomes.
pub(crate) fn entries(spec: &JobSpec, items: &Items) -> Result<Vec<u8>, Error> {
    let (game, mut entries) = (spec.game.parse().map_err(invalid)?, Vec::new());
    for item in &items.items {
        if item.index >= spec.items || item.games.len() as u64 != spec.games_per_item() {
            return Err(invalid(format!("item {} is not a whole item of the job", item.index)));
        }
        let outcomes: Result<Vec<_>, _> = item
            .games
            .iter()
            .zip(Side::BOTH)
            .map(|(played, side)| outcome(spec, game, played, side))
            .collect();
        let outcomes = outcomes.map_err(|cause| {
            invalid(format!("the referee refuses a game of item {}: {cause}", item.index))
        })?;
        entries.extend(item.lease.to_le_bytes());
        entries.extend((item.index as u32).to_le_bytes());
        entries.extend(outcomes.iter().map(|outcome| u32::from(outcome.plies)).sum::<u32>().to_le_bytes());
        entries.extend(outcomes.into_iter().flat_map(GameOutcome::to_bytes));
    }
    Ok(entries)
}

/// Checks legality only, as for a recorded game. `look` sees each ply's number and legal moves.
pub(crate) fn replay(
    game: Game,
    fen: &str,
    moves: &[u8],
    mut look: impl FnMut(usize, &[Move]) -> Result<(), String>,
) -> Result<(), String> {
    let (mut board, mut legal) = (start_from(game, fen).map_err(|cause| cause.to_string())?, MoveList::new());
    for (ply, played) in unpack_moves(moves).enumerate() {
        board.legal_moves(&mut legal);
        if !legal.contains(&played) {
            return Err(format!("move {} is not legal", ply + 1));
        }
        look(ply, &legal)?;
        board.play_unchecked(played);
    }
    Ok(())
}

/// `side` is the first player's.
fn outcome(spec: &JobSpec, game: Game, played: &PlayedGame, side: Side) -> Result<GameOutcome, String> {
    let outcome = herd_proto::outcome_of(played).ok_or("it has no verdict")?;
    if u32::from(outcome.plies) > spec.max_plies || !played.moves.len().is_multiple_of(2) {
        return Err(format!("it does not have up to {} whole moves", spec.max_plies));
    }
    if played.opening_plies > outcome.plies.into() || (spec.book.is_none() && !played.fen.is_empty()) {
        return Err("it does not have one of the job's openings".into());
    }
    if spec.kind() == JobKind::Label {
        return check_labels(game, played).map(|()| outcome);
    }
    let start = start_from(game, &played.fen).map_err(|cause| cause.to_string())?;
    let opener = start.side_to_move();
    let referee = Referee::replay(start, unpack_moves(&played.moves)).map_err(|cause| cause.to_string())?;
    let rules = Rules::of_referee(game, &spec.referee).map_err(|cause| cause.to_string())?;
    check_verdict(spec, &referee.with_rules(rules), outcome)?;
    if spec.kind() == JobKind::Rollout {
        let is_learners = |ply: &u32| ply.is_multiple_of(2) == (opener == side);
        check_choices(played, (played.opening_plies..outcome.plies.into()).filter(is_learners).count())?;
    }
    Ok(outcome)
}

fn check_verdict(spec: &JobSpec, referee: &Referee, outcome: GameOutcome) -> Result<(), String> {
    let (claimed, rules) = (outcome.verdict, spec.adjudication_rules());
    let confirmed = match (referee.verdict(), claimed.ending) {
        (Some(verdict), _) => claimed == verdict,
        (None, Ending::IllegalMove) => {
            claimed == Verdict::loss_for(referee.board().side_to_move(), Ending::IllegalMove)
        }
        (None, Ending::MaxPlies) => {
            u32::from(outcome.plies) == spec.max_plies && claimed.outcome == Outcome::Draw
        }
        (None, Ending::AdjudicatedWin) => rules.resign.is_some() && claimed.outcome != Outcome::Draw,
        (None, Ending::AdjudicatedDraw) => rules.draw.is_some() && claimed.outcome == Outcome::Draw,
        (None, _) => false,
    };
    confirmed
        .then_some(())
        .ok_or_else(|| format!("it does not end {} by {}", claimed.outcome, claimed.ending))
}

/// One number that is not finite would spoil the learner's weights.
fn check_choices(played: &PlayedGame, moves: usize) -> Result<(), String> {
    let is_sound =
        |numbers: &[f32]| numbers.len() == moves && numbers.iter().all(|number| number.is_finite());
    (is_sound(&played.log_probabilities) && is_sound(&played.values))
        .then_some(())
        .ok_or_else(|| format!("it lacks a probability and a value for each of the learner's {moves} moves"))
}

fn check_labels(game: Game, played: &PlayedGame) -> Result<(), String> {
    if played.labels.len() != played.moves.len() / 2 {
        return Err("it does not have a label for each move".into());
    }
    replay(game, &played.fen, &played.moves, |ply, legal| {
        let label = &played.labels[ply];
        let is_sound = label.moves.len() == 2 * label.scores.len()
            && unpack_moves(&label.moves).all(|candidate| legal.contains(&candidate));
        is_sound.then_some(()).ok_or_else(|| format!("the label of move {} is not of legal moves", ply + 1))
    })
}
