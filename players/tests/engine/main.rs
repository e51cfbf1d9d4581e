//! Engines as a worker uses them: the real Fairy-Stockfish and Stockfish, and a scripted Pikafish.

mod configuration;
mod faults;
mod games;
mod options;
mod pool;
mod rig;
