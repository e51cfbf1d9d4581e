//! The orchestrator's parts and their Lua, called directly, on a real Redis and a manual clock.

mod deletion;
mod harness;
mod leases;
mod logs;
mod loops;
mod registry;
mod scheduler;
mod storage;
