//! The [`Player`] trait, and the one place where a [`PlayerSpec`] becomes a player.

mod alphabeta;
mod builtin;
#[cfg(feature = "engines")]
mod engine;
mod model;
mod self_play;

use std::sync::atomic::AtomicBool;

pub use alphabeta::{alphabeta, appraise};
pub(crate) use builtin::any;
pub use builtin::{greedy, random};
#[cfg(feature = "engines")]
pub use engine::Labeller;
use futures::future::BoxFuture;
use herd_rules::{Board, Move, Referee};
pub use self_play::{Searched, SelfPlayMix, SelfPlayer};

use crate::{
    Choice, Clocks, Evaluator, Failure, GameRng, LoadedModel, PlayerSpec, SequenceId, TimeLimit,
    engine::{Line, Reply, Table},
};

impl PlayerSpec {
    /// A player for one game.
    pub fn player(&self) -> Box<dyn Player> {
        match self {
            PlayerSpec::Random => Box::new(builtin::Random),
            PlayerSpec::Greedy => Box::new(builtin::Greedy),
            &PlayerSpec::AlphaBeta { depth, tc } => Box::new(alphabeta::AlphaBeta { depth, tc }),
            PlayerSpec::Model(spec) => Box::new(model::ModelPlayer::new(spec.clone())),
            #[cfg(feature = "engines")]
            PlayerSpec::Engine(spec) => Box::new(engine::EnginePlayer(spec.clone())),
            #[cfg(not(feature = "engines"))]
            PlayerSpec::Engine(_) => Box::new(NoEngine),
        }
    }
}

/// Chooses the moves of one game, for one side or for both.
pub trait Player: Send {
    fn pace(&self) -> Pace {
        Pace::Instant
    }

    fn time_limit(&self) -> Option<TimeLimit> {
        None
    }

    /// After [`Progress::Asked`] and [`Player::hear`], it is called again for the same move.
    fn choose<'a>(&'a mut self, turn: Turn<'a>) -> Result<Progress<'a>, Failure>;

    /// Takes in the answers of the evaluator's last step.
    fn hear(&mut self, _turn: Turn<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// The game is over, so all that the player holds in the evaluator is given back.
    fn leave(&mut self, _evaluator: &mut dyn Evaluator) {}

    /// The most memory that it takes on this model, in a game of this many plies.
    fn cache_bytes(&self, _model: &dyn LoadedModel, _plies: usize) -> usize {
        0
    }
}

/// What a player's moves wait for, which decides where they are chosen. The slowest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// Nothing: it moves on the game loop's thread.
    Instant,
    /// Its own search, on another thread.
    Search,
    /// A step of its model, in a batch with other games.
    Model,
    /// Another process, in an asynchronous task.
    Engine,
}

/// All that a player is given for one move.
pub struct Turn<'a> {
    /// It has a legal move.
    pub game: &'a Referee,
    /// The only source of chance, so that a seed always gives the same game.
    pub rng: &'a mut GameRng,
    /// Once this is set, nobody waits for the move.
    pub abandoned: &'a AtomicBool,
    /// For a player on a clock, as they stood when the turn began.
    pub clocks: Option<Clocks>,
    /// For a player whose pace is [`Pace::Model`].
    pub evaluator: Option<&'a mut (dyn Evaluator + 'static)>,
    /// For a player whose pace is [`Pace::Engine`].
    pub table: Option<&'a mut Table>,
}

pub enum Progress<'a> {
    Decided(Decision),
    /// It has asked the evaluator something. This sequence is the game's own.
    Asked(SequenceId),
    Awaiting(BoxFuture<'a, Result<Decision, Failure>>),
}

impl Progress<'_> {
    /// For a player that has no evaluator to ask.
    pub(crate) async fn decision(self) -> Result<Decision, Failure> {
        match self {
            Progress::Decided(decision) => Ok(decision),
            Progress::Asked(_) => Err(Failure::permanent("only a model's player may ask an evaluator")),
            Progress::Awaiting(decision) => decision.await,
        }
    }
}

pub enum Decision {
    /// One of the referee's legal moves.
    Move(Move),
    /// A legal move, with what the model made of it.
    Choice(Choice),
    /// A legal move, with what its search found. With no score, the game is not adjudicated.
    Searched { chosen: Move, searched: Searched, score: Option<i32> },
    /// An answer from outside Herd, which may be no legal move.
    Reply(Reply),
    /// A recorded move, with an engine's best moves in the position before it.
    Labelled(Move, Vec<Line>),
}

impl Decision {
    /// The error has what was answered in place of a legal move.
    pub(crate) fn legal_move(&self, board: &Board) -> Result<Move, String> {
        match self {
            Decision::Move(legal)
            | Decision::Searched { chosen: legal, .. }
            | Decision::Labelled(legal, _) => Ok(*legal),
            Decision::Choice(choice) => Ok(choice.chosen),
            Decision::Reply(reply) => {
                reply.choice.clone().and_then(|choice| board.check(choice).map_err(|_| choice.to_string()))
            }
        }
    }
}

impl From<Move> for Progress<'_> {
    fn from(legal: Move) -> Self {
        Progress::Decided(Decision::Move(legal))
    }
}

#[cfg(not(feature = "engines"))]
struct NoEngine;

#[cfg(not(feature = "engines"))]
impl Player for NoEngine {
    fn choose<'a>(&'a mut self, _turn: Turn<'a>) -> Result<Progress<'a>, Failure> {
        Err(Failure::permanent("this build of Herd cannot run engines"))
    }
}
