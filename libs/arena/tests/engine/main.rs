//! Engines as a worker uses them: those that Debian packages, and a scripted Pikafish.

mod configuration;
mod faults;
mod games;
mod limits;
mod options;
mod pool;
mod rig;
