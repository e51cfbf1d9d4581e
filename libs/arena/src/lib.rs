//! Where games are played: the [`Player`] and [`Evaluator`] traits, the built-in players, search, UCI engines, and
//! the one batched [`GameLoop`].

mod adjudication;
mod chooser;
pub mod engine;
mod evaluator;
mod failure;
mod game_loop;
mod loaded_model;
mod openings;
mod players;
mod sampling;
mod search;
mod single_move;
mod spec;
mod streams;
mod time;
mod time_control;
#[cfg(feature = "engines")]
pub mod uci;

pub use adjudication::{Adjudication, Adjudicator, DrawRule, ResignRule};
pub use chooser::{Choice, MoveChooser};
pub use evaluator::{Chances, Evaluation, Evaluator, EvaluatorError, SequenceId};
pub use failure::{Failure, Remedy, catch_panic};
pub use game_loop::{
    EndedGame, GameLoop, GameNotes, GameRecord, GameSetup, Inbox, Lengths, LoopSettings, MoveNote, Plies,
    Seat, Spawner, seat_of,
};
pub use loaded_model::LoadedModel;
pub use openings::level_opening;
#[cfg(feature = "engines")]
pub use players::Labeller;
pub use players::{
    Decision, Pace, Player, Progress, Searched, SelfPlayMix, SelfPlayer, Turn, alphabeta, appraise, greedy,
    random,
};
pub use sampling::{Draw, Sampling, most_probable, softmax_in_place};
pub use search::{Line, MATERIAL_SHARE, Resources, Search, SearchTargets, SharedSearch};
pub use single_move::{MoveFound, SingleMove};
pub use spec::{ModelSpec, PlayerSpec, SpecError};
pub use streams::{GameRng, Stream, stream};
pub use time::{TimeBudget, TimeLeft};
pub use time_control::{Clocks, TimeControl, TimeLimit};
