//! UCI engines as players.
//!
//! A worker loads its [`EngineConfig`], and [`Engines::discover`] proves what is installed. Each game
//! takes a [`Table`] and asks it for moves, naming an engine and its limits in an [`EngineSpec`].
//! A spec comes from a job and is not trusted: only the configuration names commands and files.
//!
//! Without the feature `engines`, only what needs no process is left.
#![cfg_attr(not(feature = "engines"), allow(dead_code, rustdoc::broken_intra_doc_links))]

mod analysis;
#[cfg(feature = "engines")]
mod child;
#[cfg(feature = "engines")]
mod config;
#[cfg(feature = "engines")]
mod discovery;
mod error;
#[cfg(feature = "engines")]
mod files;
mod jumbles;
#[cfg(feature = "engines")]
mod limits;
mod notation;
mod options;
#[cfg(feature = "engines")]
mod pool;
mod positions;
#[cfg(feature = "engines")]
mod process;
#[cfg(feature = "engines")]
mod profile;
mod reply;
#[cfg(feature = "engines")]
mod session;
mod spec;
#[cfg(feature = "engines")]
mod table;

pub use analysis::Line;
pub use error::{EngineError, Fault};
pub use jumbles::check_line;
pub use positions::has_possible_pieces;
pub use reply::Reply;
pub use spec::EngineSpec;
#[cfg(feature = "engines")]
pub use {config::EngineConfig, pool::Engines, profile::Offer, table::Table};

#[cfg(not(feature = "engines"))]
pub enum Table {}
