//! The `herd` binary as users run it: real processes, a real Redis, real engines.

mod access;
#[cfg(feature = "training")]
mod alphazero;
#[cfg(feature = "training")]
mod board;
mod browser;
mod browser_driver;
mod browser_play;
mod chaos;
mod clocks;
mod cluster;
mod dashboard;
mod dashboard_run;
mod devices;
mod doctor;
mod embedded;
mod engines;
#[cfg(feature = "training")]
mod families;
mod files;
mod gpu;
mod harness;
mod hosted_redis;
mod housekeeping;
mod hub_server;
mod labels;
mod limits;
#[cfg(feature = "training")]
mod loops;
#[cfg(feature = "training")]
mod models;
#[cfg(feature = "training")]
mod monitoring;
#[cfg(feature = "training")]
mod ppo;
mod protocol;
mod proxy;
mod puppet;
mod ratings;
mod recovery;
mod redis;
mod remote;
mod rollouts;
mod rules;
mod s3;
mod scale;
#[cfg(feature = "training")]
mod search;
mod storage;
mod terminal;
#[cfg(feature = "training")]
mod training;
#[cfg(feature = "training")]
mod training_outages;
mod upgrade;
mod voiding;
