//! Replays each reported game, so that only what the referee confirms is counted.

use herd_jobs::{Annotations, GameOutcome, Item, Job, JobSpec, Label, PlayedGame};
use herd_rules::{Board, Ending, Move, MoveList, Outcome, Position, Referee, Side, Verdict};

use super::log::Totals;
use crate::{Error, error::invalid};

/// No real game takes as long, and a whole job of such numbers fits in a counter of Redis's.
const MOST_MICROSECONDS: u128 = 1 << 36;

/// One player's moves in an item, after the openings.
#[derive(Clone, Copy, Default)]
struct Effort {
    moves: u64,
    microseconds: u64,
    /// How often a model's likeliest move was checked, and how often it was legal.
    checked: u64,
    legal: u64,
}

/// An item that the referee has confirmed.
pub(super) struct Verified {
    pub item: Item,
    pub outcomes: Vec<u8>,
    pub totals: Totals,
}

pub(super) fn verify(spec: &JobSpec, item: Item) -> Result<Verified, Error> {
    if item.index >= spec.items || item.games.len() as u64 != spec.games_per_item() {
        return Err(invalid(format!("item {} is not a whole item of the job", item.index)));
    }
    let mut efforts = [Effort::default(); 2];
    let mut outcomes = Vec::new();
    for (played, side) in item.games.iter().zip(Side::BOTH) {
        let refused = |cause| invalid(format!("the referee refuses a game of item {}: {cause}", item.index));
        outcomes.extend(outcome(spec, played, side, &mut efforts).map_err(refused)?.to_bytes());
    }
    let efforts = efforts.map(|effort| [effort.moves, effort.microseconds, effort.checked, effort.legal]);
    let mut totals = Totals::default();
    totals[0] = 1;
    totals[1] = item.games.iter().map(|game| game.moves.len() as u64).sum();
    totals[2..].copy_from_slice(efforts.as_flattened());
    Ok(Verified { item, outcomes, totals })
}

/// Checks legality only, as for a recorded game. `check` sees each ply's number and legal moves.
pub(super) fn replay(
    mut board: Board,
    moves: &[Move],
    mut check: impl FnMut(usize, &[Move]) -> Result<(), String>,
) -> Result<(), String> {
    let mut legal = MoveList::new();
    for (ply, &played) in moves.iter().enumerate() {
        board.legal_moves(&mut legal);
        if !legal.contains(&played) {
            return Err(format!("move {} is not legal", ply + 1));
        }
        check(ply, &legal)?;
        board.play_unchecked(played);
    }
    Ok(())
}

/// `side` is the first player's. The game is added to the players' `efforts`.
fn outcome(
    spec: &JobSpec,
    played: &PlayedGame,
    side: Side,
    efforts: &mut [Effort; 2],
) -> Result<GameOutcome, String> {
    let outcome = GameOutcome::of(played).filter(|outcome| u32::from(outcome.plies) <= spec.max_plies);
    let outcome = outcome.ok_or_else(|| format!("it has more than {} plies", spec.max_plies))?;
    if played.opening_plies > outcome.plies.into() || (spec.book().is_none() && played.fen.is_some()) {
        return Err("it does not have one of the job's openings".into());
    }
    let start = played.start(spec.game).map_err(|cause| cause.to_string())?;
    let opener = start.side_to_move();
    let chosen_plies = played.opening_plies..outcome.plies.into();
    let moves_of =
        |mover: Side| chosen_plies.clone().filter(|ply| ply.is_multiple_of(2) == (opener == mover)).count();
    let player_on = |mover: Side| spec.player_index(side as u64, mover);
    for (mover, thinking) in Side::BOTH.into_iter().zip(played.thinking) {
        efforts[player_on(mover)].moves += moves_of(mover) as u64;
        efforts[player_on(mover)].microseconds += thinking.as_micros().min(MOST_MICROSECONDS) as u64;
    }
    match (&spec.job, &played.annotations) {
        (Job::Label { .. }, Annotations::Labels(labels)) => {
            return check_labels(start, played, labels).and(Ok(outcome));
        }
        (Job::Label { .. }, _) => return check_labels(start, played, &[]).and(Ok(outcome)),
        (Job::Rollout { .. }, annotations) => check_choices(annotations, moves_of(side))?,
        (Job::SelfPlayRollout { .. }, annotations) => check_searches(start.clone(), played, annotations)?,
        (_, Annotations::None) => {}
        (_, Annotations::Notes(notes)) if notes.len() == chosen_plies.len() => {
            for (ply, note) in chosen_plies.clone().zip(notes) {
                let effort = &mut efforts[player_on(if ply.is_multiple_of(2) { opener } else { !opener })];
                effort.checked += u64::from(note.top_is_legal.is_some());
                effort.legal += u64::from(note.top_is_legal == Some(true));
            }
        }
        _ => return Err("it does not have a note for each move after the opening".into()),
    }
    let referee = Referee::replay(start, played.moves.iter().copied()).map_err(|cause| cause.to_string())?;
    let rules = spec.rules().map_err(|cause| cause.to_string())?;
    let is_on_clock = |mover: Side| spec.players()[player_on(mover)].spec.time_control().is_some();
    check_verdict(spec, &referee.with_rules(rules), outcome, is_on_clock).and(Ok(outcome))
}

fn check_verdict(
    spec: &JobSpec,
    referee: &Referee,
    outcome: GameOutcome,
    is_on_clock: impl Fn(Side) -> bool,
) -> Result<(), String> {
    let claimed = outcome.verdict;
    let mover = referee.board().side_to_move();
    let confirmed = match (referee.verdict(), claimed.ending) {
        (Some(verdict), _) => claimed == verdict,
        (None, Ending::IllegalMove) => claimed == Verdict::loss_for(mover, Ending::IllegalMove),
        (None, Ending::TimeForfeit) => {
            is_on_clock(mover) && claimed == Verdict::loss_for(mover, Ending::TimeForfeit)
        }
        (None, Ending::MaxPlies) => {
            u32::from(outcome.plies) == spec.max_plies && claimed.outcome == Outcome::Draw
        }
        (None, Ending::AdjudicatedWin) => {
            spec.adjudication.resign.is_some() && claimed.outcome != Outcome::Draw
        }
        (None, Ending::AdjudicatedDraw) => {
            spec.adjudication.draw.is_some() && claimed.outcome == Outcome::Draw
        }
        (None, _) => false,
    };
    confirmed
        .then_some(())
        .ok_or_else(|| format!("it does not end {} by {}", claimed.outcome, claimed.ending))
}

/// One number that is not finite would spoil the learner's weights.
fn check_choices(annotations: &Annotations, moves: usize) -> Result<(), String> {
    let is_sound =
        |numbers: &[f32]| numbers.len() == moves && numbers.iter().all(|number| number.is_finite());
    match annotations {
        Annotations::Choices { log_probabilities, values }
            if is_sound(log_probabilities) && is_sound(values) =>
        {
            Ok(())
        }
        Annotations::None if moves == 0 => Ok(()),
        _ => Err(format!("it lacks a probability and a value for each of the learner's {moves} moves")),
    }
}

fn check_searches(start: Board, played: &PlayedGame, annotations: &Annotations) -> Result<(), String> {
    let searches = if let Annotations::Searches(searches) = annotations { &searches[..] } else { &[] };
    let opening = played.opening_plies as usize;
    if opening + searches.len() != played.moves.len() {
        return Err("it does not have a search for each move after the opening".into());
    }
    replay(start, &played.moves, |ply, legal| {
        let is_sound = ply < opening || searches[ply - opening].is_sound(legal);
        is_sound
            .then_some(())
            .ok_or_else(|| format!("the search of move {} gave no sound policy and value", ply + 1))
    })
}

fn check_labels(start: Board, played: &PlayedGame, labels: &[Label]) -> Result<(), String> {
    if labels.len() != played.moves.len() {
        return Err("it does not have a label for each move".into());
    }
    replay(start, &played.moves, |ply, legal| {
        let Label { moves, scores } = &labels[ply];
        let is_sound = moves.len() == scores.len() && moves.iter().all(|candidate| legal.contains(candidate));
        is_sound.then_some(()).ok_or_else(|| format!("the label of move {} is not of legal moves", ply + 1))
    })
}
