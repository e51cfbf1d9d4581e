//! Who plays and how: player specs, the built-in players, sampling and search on a model, and UCI engines.

mod adjudication;
mod alphabeta;
mod builtin;
pub mod engine;
mod evaluator;
mod openings;
mod sampling;
mod search;
mod spec;
mod streams;
mod thought;

pub use adjudication::{Adjudication, Adjudicator, DrawRule, ResignRule};
pub use alphabeta::{alphabeta, appraise};
pub use builtin::{greedy, random};
pub use evaluator::{Chances, Evaluation, Evaluator, EvaluatorError, SequenceId};
pub use openings::level_opening;
pub use sampling::{Draw, Sampling, most_probable, softmax_in_place};
pub use search::Search;
pub use spec::{ModelSpec, PlayerSpec, SpecError};
pub use streams::{GameRng, Stream, stream};
pub use thought::{Choice, Problem, Solution, Thought};
