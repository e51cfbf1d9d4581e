//! One game in flight.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use herd_rules::{Ending, Position, Referee, Side, Verdict};

use super::{GameNotes, GameRecord, MoveNote, budget::Reservation, clock::Timekeeper};
use crate::{
    Adjudication, Adjudicator, Decision, Evaluator, Failure, GameRng, LoadedModel, Pace, Player, Progress,
    SequenceId, Stream, Turn, catch_panic, engine::Table, stream,
};

/// After this long a search gives its thread to other games, between two moves.
const TIME_SLICE: Duration = Duration::from_millis(20);

/// A player in one game, with its model if it has one.
pub struct Seat {
    pub(super) player: Box<dyn Player>,
    pub(super) pace: Pace,
    pub(super) model: Option<Arc<dyn LoadedModel>>,
    pub(super) is_in_batch: bool,
}

impl Seat {
    pub fn new(player: Box<dyn Player>, model: Option<Arc<dyn LoadedModel>>) -> Seat {
        Seat { pace: player.pace(), player, model, is_in_batch: false }
    }
}

/// Which of one or two seats has this side in the game with this number. Two take turns to move first.
pub fn seat_of(seats: usize, game_number: u64, side: Side) -> usize {
    if seats == 1 { 0 } else { (game_number % 2) as usize ^ side as usize }
}

/// How long a game goes on.
#[derive(Clone, Copy)]
pub enum Plies {
    /// It is drawn if it gets this far.
    AtMost(usize),
    /// A recorded game ends with its last move, whatever the referee said before.
    Exactly(usize),
}

/// A game to play.
pub struct GameSetup {
    /// The caller's name for it.
    pub id: u64,
    /// With the opening played.
    pub referee: Referee,
    /// One that plays both sides, or two.
    pub seats: Vec<Seat>,
    /// Among the games that follow from its seed.
    number: u64,
    rng: GameRng,
    pub plies: Plies,
    pub adjudication: Adjudication,
    /// Whether the record keeps the choices of seat 0.
    pub keeps_choices: bool,
    /// If a player is an engine.
    pub table: Option<Table>,
    /// Once this is set, the game ends with no result.
    pub abandoned: Arc<AtomicBool>,
    /// Whether the notes say if each top move of a model was legal.
    pub checks_top_moves: bool,
}

/// What is known of the mover's likeliest move, of all moves. The first step of a turn tells.
#[derive(Clone, Copy)]
enum TopMove {
    Unasked,
    Asked(SequenceId),
    IsLegal(Option<bool>),
}

pub(super) struct Game {
    pub setup: GameSetup,
    /// The group of batches that its models are in.
    pub group: usize,
    pub reservation: Reservation,
    /// What the present move has taken so far. In an untimed game, that is a model's share of its batch's steps.
    pub thinking: Duration,
    /// In a timed game.
    timekeeper: Option<Timekeeper>,
    keeps_move_notes: bool,
    top_move: TopMove,
    adjudicator: Adjudicator,
    notes: GameNotes,
    /// Set by a forfeit, an adjudication or a fault.
    cut_short: Option<Result<Verdict, Failure>>,
}

impl GameSetup {
    /// The game with this number, among those that follow from the seed.
    pub fn new(seed: u64, number: u64, referee: Referee, seats: Vec<Seat>, max_plies: usize) -> GameSetup {
        GameSetup {
            id: number,
            referee,
            seats,
            number,
            rng: stream(seed, Stream::Game(number)),
            plies: Plies::AtMost(max_plies),
            adjudication: Adjudication::default(),
            keeps_choices: false,
            checks_top_moves: false,
            table: None,
            abandoned: Arc::default(),
        }
    }

    fn seat_of(&self, side: Side) -> usize {
        seat_of(self.seats.len(), self.number, side)
    }

    fn seat_to_move(&self) -> usize {
        self.seat_of(self.referee.board().side_to_move())
    }
}

impl Game {
    pub fn new(setup: GameSetup) -> Game {
        // A player of both sides has nobody to agree with, so whatever scores it gives count.
        let gives_scores =
            |side| setup.seats.len() == 1 || setup.seats[setup.seat_of(side)].pace == Pace::Engine;
        let limits = Side::BOTH.map(|side| setup.seats[setup.seat_of(side)].player.time_limit());
        let is_timed = limits.iter().any(Option::is_some);
        let timekeeper = is_timed.then(|| Timekeeper::new(limits.map(|limit| limit?.clock()))).transpose();
        Game {
            cut_short: timekeeper.as_ref().err().cloned().map(Err),
            timekeeper: timekeeper.ok().flatten(),
            thinking: Duration::ZERO,
            keeps_move_notes: !setup.keeps_choices && setup.seats.iter().any(|seat| seat.pace >= Pace::Model),
            adjudicator: Adjudicator::new(setup.adjudication, Side::BOTH.map(gives_scores)),
            top_move: TopMove::Unasked,
            group: 0,
            reservation: Reservation::default(),
            notes: GameNotes::default(),
            setup,
        }
    }

    pub fn mover(&self) -> &Seat {
        &self.setup.seats[self.setup.seat_to_move()]
    }

    pub fn is_abandoned(&self) -> bool {
        self.setup.abandoned.load(Ordering::Relaxed)
    }

    pub fn plies(&self) -> usize {
        self.setup.referee.moves().len()
    }

    pub fn most_plies(&self) -> usize {
        let (Plies::AtMost(plies) | Plies::Exactly(plies)) = self.setup.plies;
        plies
    }

    fn verdict(&self) -> Option<Verdict> {
        let is_at_limit = self.plies() >= self.most_plies();
        if matches!(self.setup.plies, Plies::Exactly(_)) && !is_at_limit {
            return None;
        }
        self.setup.referee.verdict().or(is_at_limit.then(|| Verdict::draw(Ending::MaxPlies)))
    }

    /// Plays the moves that take no time. Returns what the game then waits for, unless it is over.
    pub fn advance(&mut self) -> Option<Pace> {
        let advanced = catch_panic(|| {
            while self.cut_short.is_none() && !self.is_abandoned() && self.verdict().is_none() {
                match self.mover().pace {
                    Pace::Instant => _ = self.choose_now(None),
                    slower => return Some(slower),
                }
            }
            None
        });
        advanced.map_err(|failure| self.fail(failure)).ok()?
    }

    fn turn<'a>(
        &'a mut self,
        evaluator: Option<&'a mut (dyn Evaluator + 'static)>,
    ) -> (&'a mut dyn Player, Turn<'a>) {
        let mover = self.setup.seat_to_move();
        let side = self.setup.referee.board().side_to_move();
        let clocks = self.timekeeper.as_mut().and_then(|timekeeper| timekeeper.begin_turn(side));
        let GameSetup { seats, referee, rng, abandoned, table, .. } = &mut self.setup;
        (
            &mut *seats[mover].player,
            Turn { game: referee, rng, abandoned, clocks, evaluator, table: table.as_mut() },
        )
    }

    /// Returns whether the turn is over. If not, the player has asked the evaluator something.
    pub fn choose_now(&mut self, mut evaluator: Option<&mut (dyn Evaluator + 'static)>) -> bool {
        let has_evaluator = evaluator.is_some();
        let (player, turn) = self.turn(evaluator.as_deref_mut());
        let decision = player.choose(turn).and_then(|progress| match progress {
            Progress::Decided(decision) => Ok(ControlFlow::Break(decision)),
            Progress::Asked(sequence) if has_evaluator => Ok(ControlFlow::Continue(sequence)),
            _ => Err(Failure::permanent("a player waited for something that its pace does not allow")),
        });
        match decision {
            Ok(ControlFlow::Continue(sequence)) => {
                if self.setup.checks_top_moves
                    && let (TopMove::Unasked, Some(evaluator)) = (self.top_move, evaluator)
                {
                    evaluator.inspect_next_step();
                    self.top_move = TopMove::Asked(sequence);
                }
                return false;
            }
            Ok(ControlFlow::Break(decision)) => self.play(Ok(decision)),
            Err(failure) => self.fail(failure),
        }
        true
    }

    /// After the step that answers [`Game::choose_now`].
    pub fn hear(&mut self, evaluator: &mut (dyn Evaluator + 'static)) {
        if let TopMove::Asked(sequence) = self.top_move {
            self.top_move = TopMove::IsLegal(evaluator.top_is_legal(sequence));
        }
        let (player, turn) = self.turn(Some(evaluator));
        player.hear(turn).unwrap_or_else(|failure| self.fail(failure));
    }

    /// Plays on, away from the game loop's thread, for as long as the players to move have this pace.
    pub async fn play_slow_moves(&mut self, pace: Pace) {
        let started = Instant::now();
        while self.advance() == Some(pace) && (pace == Pace::Engine || started.elapsed() < TIME_SLICE) {
            let began = Instant::now();
            let progress = {
                let (player, turn) = self.turn(None);
                player.choose(turn)
            };
            let decision = async { progress?.decision().await }.await;
            self.thinking = began.elapsed();
            self.play(decision);
        }
    }

    fn play(&mut self, decision: Result<Decision, Failure>) {
        self.cut_short = decision.and_then(|decision| self.judge(decision)).transpose();
    }

    /// Plays the move, unless it is late or illegal. Returns the verdict of a forfeit or an adjudication.
    fn judge(&mut self, decision: Decision) -> Result<Option<Verdict>, Failure> {
        let side = self.setup.referee.board().side_to_move();
        let searched = if let Decision::Reply(reply) = &decision { Some(reply.thinking) } else { None };
        let mut thinking = searched.unwrap_or(std::mem::take(&mut self.thinking));
        if let Some(timekeeper) = &mut self.timekeeper {
            match timekeeper.end_turn(side, searched)? {
                Some(timed) => thinking = timed,
                None => return Ok(Some(Verdict::loss_for(side, Ending::TimeForfeit))),
            }
        }
        match decision.legal_move(self.setup.referee.board()) {
            Ok(legal) => self.setup.referee.play_unchecked(legal),
            Err(text) => {
                self.notes.illegal_move = Some(text);
                return Ok(Some(Verdict::loss_for(side, Ending::IllegalMove)));
            }
        }
        self.notes.thinking[side as usize] += thinking;
        let milliseconds = (!thinking.is_zero()).then_some(thinking.as_secs_f32() * 1e3);
        let mut note = MoveNote { milliseconds, ..MoveNote::default() };
        if let TopMove::IsLegal(is_legal) = std::mem::replace(&mut self.top_move, TopMove::Unasked) {
            note.top_is_legal = is_legal;
        }
        let mut verdict = None;
        match decision {
            Decision::Move(_) => {}
            Decision::Choice(choice) => {
                note.probability = Some(choice.probability);
                note.value = choice.value;
                if self.setup.keeps_choices && self.setup.seat_of(side) == 0 {
                    self.notes.choices.push(choice);
                }
            }
            Decision::Searched { searched, score, .. } => {
                self.notes.searches.push(searched);
                verdict = self.adjudicator.observe(side, score, self.setup.referee.moves().len());
            }
            Decision::Reply(reply) => {
                note.score = reply.score;
                verdict = self.adjudicator.observe(side, reply.score, self.setup.referee.moves().len());
            }
            Decision::Labelled(_, lines) => self.notes.labels.push(lines),
        }
        if self.keeps_move_notes {
            self.notes.moves.push(note);
        }
        Ok(verdict)
    }

    pub fn fail(&mut self, failure: Failure) {
        self.cut_short = Some(Err(failure));
    }

    /// For a game that is over. There is nothing to say of one that was abandoned.
    pub fn into_record(mut self) -> Option<Result<GameRecord, Failure>> {
        if self.is_abandoned() {
            return None;
        }
        let failure = self.cut_short.take_if(|ending| ending.is_err());
        let verdict = failure.or_else(|| self.verdict().map(Ok)).or(self.cut_short.take())?;
        Some(verdict.map(|verdict| GameRecord { referee: self.setup.referee, verdict, notes: self.notes }))
    }
}
