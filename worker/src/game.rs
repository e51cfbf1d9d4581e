//! One game in flight.

use std::sync::{Arc, atomic::Ordering};

use herd_arena::{
    Adjudicator, Choice, Evaluator, GameRng, PlayerSpec, SequenceId, Stream, Thought,
    engine::{Reply, Table},
    greedy, random, stream,
};
use herd_proto::{
    pack_moves, start_fen,
    wire::{JobKind, Label, PlayedGame},
};
use herd_rules::{Ending, Move, Position, Referee, Side, Verdict};

use crate::{
    budget::Reservation,
    failure::{Failure, catch_panic},
    model_cache::Version,
    plan::Plan,
    queues::Assignment,
};

/// A model's view of the game, in one of the game thread's batches.
pub(crate) struct Seat {
    pub version: Version,
    pub sequence: SequenceId,
}

pub(crate) struct Game {
    pub assignment: Assignment,
    pub plan: Arc<Plan>,
    pub referee: Referee,
    pub rng: GameRng,
    /// For each of the job's players that is a model.
    pub seats: Vec<Option<Seat>>,
    /// The game thread's group that its seats are in.
    pub group: usize,
    pub reservation: Reservation,
    /// The move that a model is working on.
    pub thought: Option<Thought>,
    pub table: Option<Table>,
    /// In a label job, all the game's moves.
    recorded: Option<Vec<Move>>,
    adjudicator: Adjudicator,
    /// What is known so far of what will be reported.
    notes: PlayedGame,
    /// Set by a forfeit, an adjudication or a fault.
    cut_short: Option<Result<Verdict, Failure>>,
}

/// Who the game waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    Search { depth: u8 },
    Model,
    Engine,
    Over,
}

fn play_from_book(referee: &mut Referee, moves: &[Move]) -> Result<(), String> {
    moves.iter().try_for_each(|&next| referee.play(next)).map_err(|cause| format!("in the book, {cause}"))
}

impl Game {
    pub fn new(assignment: Assignment, plan: Arc<Plan>, table: Option<Table>) -> Result<Game, String> {
        let (spec, number) = (&plan.spec, assignment.number);
        let (start, opening) = plan.opening(number / spec.games_per_item())?;
        let mut referee = Referee::new(start).with_rules(plan.rules);
        let (mut recorded, mut notes) =
            (None, PlayedGame { fen: start_fen(referee.start()), ..PlayedGame::default() });
        if let Some(entry) = plan.book_entry(number).filter(|_| spec.kind() == JobKind::Label) {
            play_from_book(&mut referee.clone(), &opening)?;
            (recorded, notes.fen) = (Some(opening), entry.fen.clone());
        } else {
            play_from_book(&mut referee, &opening[..opening.len().min(spec.max_plies as usize)])?;
            notes.opening_plies = referee.moves().len() as u32;
        }
        let is_engine = Side::BOTH
            .map(|side| matches!(plan.players[spec.player_index(number, side)], PlayerSpec::Engine(_)));
        Ok(Game {
            rng: stream(spec.seed, Stream::Game(number)),
            adjudicator: Adjudicator::new(spec.adjudication_rules(), is_engine),
            seats: Vec::new(),
            group: 0,
            reservation: Reservation::default(),
            thought: None,
            recorded,
            notes,
            cut_short: None,
            assignment,
            plan,
            referee,
            table,
        })
    }

    pub fn side(&self) -> Side {
        self.referee.board().side_to_move()
    }

    /// Which of the job's players is to move.
    pub fn mover(&self) -> usize {
        self.plan.spec.player_index(self.assignment.number, self.side())
    }

    pub fn is_revoked(&self) -> bool {
        self.assignment.lease.revoked.load(Ordering::Relaxed)
    }

    /// In a label job, the move that is to be labelled.
    pub fn next_recorded(&self) -> Option<Move> {
        self.recorded.as_ref()?.get(self.referee.moves().len()).copied()
    }

    /// A recorded game ends with its last move, whatever the referee said before.
    fn verdict(&self) -> Option<Verdict> {
        if self.next_recorded().is_some() {
            return None;
        }
        let too_long =
            self.recorded.is_some() || self.referee.moves().len() >= self.plan.spec.max_plies as usize;
        self.referee.verdict().or(too_long.then(|| Verdict::draw(Ending::MaxPlies)))
    }

    /// Plays the moves that take no time.
    pub fn advance(&mut self) -> Turn {
        catch_panic(|| self.play_instant_moves()).unwrap_or_else(|failure| {
            self.fail(failure);
            Turn::Over
        })
    }

    fn play_instant_moves(&mut self) -> Turn {
        while self.cut_short.is_none() && !self.is_revoked() && self.verdict().is_none() {
            let next = match self.plan.players[self.mover()] {
                PlayerSpec::Random => random(&self.referee, &mut self.rng),
                PlayerSpec::Greedy => greedy(&self.referee, &mut self.rng),
                PlayerSpec::AlphaBeta { depth } => return Turn::Search { depth },
                PlayerSpec::Model(_) => return Turn::Model,
                PlayerSpec::Engine(_) => return Turn::Engine,
            };
            self.referee.play_unchecked(next);
        }
        Turn::Over
    }

    /// On a model's turn: returns whether it has moved. If not, it has asked the evaluator something.
    pub fn think(&mut self, evaluator: &mut dyn Evaluator) -> bool {
        let Some(thought) = &mut self.thought else {
            let mover = self.mover();
            let (PlayerSpec::Model(model), Some(seat)) = (&self.plan.players[mover], &self.seats[mover])
            else {
                unreachable!("only a model thinks, and it has a seat");
            };
            self.thought =
                Some(Thought::begin(model.sampling, model.search, evaluator, seat.sequence, &self.referee));
            return false;
        };
        let Some(choice) = thought.go_on(evaluator, &self.referee) else { return false };
        self.thought.take().into_iter().for_each(|thought| thought.end(evaluator));
        self.play_choice(choice);
        true
    }

    /// After the step that answers [`Game::think`].
    pub fn hear(&mut self, evaluator: &mut dyn Evaluator) {
        let thought = self.thought.as_mut().expect("the game has asked");
        if let Err(cause) = thought.hear(evaluator, &self.referee, &mut self.rng) {
            self.fail(Failure::permanent(cause.to_string()));
        }
    }

    fn play_choice(&mut self, choice: Choice) {
        if self.plan.spec.kind() == JobKind::Rollout && self.mover() == 0 {
            let Some(value) = choice.value else {
                return self.fail(Failure::permanent("a rollout's first player needs a value head".into()));
            };
            self.notes.log_probabilities.push(choice.log_probability);
            self.notes.values.push(value);
        }
        self.referee.play_unchecked(choice.chosen);
    }

    pub fn play_labelled(&mut self, recorded: Move, label: Label) {
        self.notes.labels.push(label);
        self.referee.play_unchecked(recorded);
    }

    /// An illegal move forfeits.
    pub fn play_engine_reply(&mut self, reply: Reply) {
        let side = self.side();
        match reply.choice.and_then(|choice| self.referee.play(choice).map_err(|_| choice.to_string())) {
            Ok(()) => {
                self.cut_short =
                    self.adjudicator.observe(side, reply.score, self.referee.moves().len()).map(Ok)
            }
            Err(text) => {
                (self.notes.illegal_move, self.cut_short) =
                    (text, Some(Ok(Verdict::loss_for(side, Ending::IllegalMove))))
            }
        }
    }

    pub fn fail(&mut self, failure: Failure) {
        self.cut_short = Some(Err(failure));
    }

    /// For a game whose turn is [`Turn::Over`]. There is nothing to say of one that was revoked.
    pub fn into_result(mut self) -> Option<(Assignment, Result<PlayedGame, Failure>)> {
        if self.is_revoked() {
            return None;
        }
        let failure = self.cut_short.take_if(|ending| ending.is_err());
        let verdict = failure.or_else(|| self.verdict().map(Ok)).or(self.cut_short.take())?;
        let followed = self.plan.spec.players.iter().zip(&self.seats).find(|(player, _)| player.follows_tag);
        let model = followed.and_then(|(_, seat)| Some(&seat.as_ref()?.version.info));
        let played = verdict.map(|verdict| PlayedGame {
            moves: pack_moves(self.referee.moves()),
            verdict: verdict.to_byte().into(),
            model_hash: model.map(|model| model.hash.clone()).unwrap_or_default(),
            model_step: model.map_or(0, |model| model.step),
            ..self.notes
        });
        Some((self.assignment, played))
    }
}
