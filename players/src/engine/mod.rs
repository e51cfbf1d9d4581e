//! UCI engines as players.
