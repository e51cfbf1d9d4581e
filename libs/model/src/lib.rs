//! The decoder on kernels of its own, with no LibTorch. [`Model`] plays, stepping many games at once through a
//! paged KV cache on any [`Backend`], and [`Learner`] trains on a CPU.
//!
//! The features `cpu` and `cuda` bring Herd's own backends. `cpu` also builds for WebAssembly.

mod backend;
mod batch;
#[cfg(feature = "cpu")]
mod board;
#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "cpu")]
mod device;
mod error;
#[cfg(feature = "cpu")]
mod forward;
mod padding;
mod pages;
#[cfg(feature = "cpu")]
mod probe;
pub mod rope;
#[cfg(feature = "cpu")]
mod self_test;
mod sequences;
mod session;

pub use backend::{Backend, Head, Loaded, Step, Stepper};
pub use batch::{Batch, PAGE, PageCopy};
#[cfg(feature = "cpu")]
pub use cpu::{CrossEntropy, InstructionSet, Learner, Targets};
#[cfg(feature = "cpu")]
pub use device::Device;
pub use error::ModelError;
#[cfg(feature = "cpu")]
pub use probe::{load_checked, probe_error, stamp, tolerance};
#[cfg(feature = "cpu")]
pub use self_test::self_test;
pub use sequences::Sequences;
pub use session::{Answer, Model, Question, Sequence, Session, softmax};
