//! UCI engines as players.
//!
//! A worker loads its [`EngineConfig`], and [`Engines::discover`] proves what is installed. Each game
//! takes a [`Table`] and asks it for moves, naming an engine and its limits in an [`EngineSpec`].
//! A spec comes from a job and is not trusted: only the configuration names commands and files.

mod analysis;
mod child;
mod config;
mod discovery;
mod error;
mod files;
mod jumbles;
mod limits;
mod notation;
mod options;
mod pool;
mod positions;
mod process;
mod profile;
mod reply;
mod session;
mod spec;
mod table;

pub use analysis::Line;
pub use config::EngineConfig;
pub use error::{EngineError, Fault};
pub use jumbles::check_line;
pub use pool::Engines;
pub use positions::has_possible_pieces;
pub use profile::Offer;
pub use reply::Reply;
pub use spec::EngineSpec;
pub use table::Table;
