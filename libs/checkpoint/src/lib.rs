//! What a model is on disk: its configuration, presets, tensors, import and export. Needs no LibTorch.

mod config;
mod file;
mod foreign;
mod layout;
mod origin;
mod presets;
mod probe;
mod source;

pub use config::{
    Config, ConfigError, FORMAT_VERSION, FeedForward, Norm, NormPlace, Padding, Positions, Precision, Shape,
};
pub use file::{Checkpoint, CheckpointError, write_new_files};
pub use herd_encoding::{Family, Vocabulary};
pub use layout::{Attention, Block, Part, Role, Weights};
pub use origin::{DataSource, Origin, Parent};
pub use presets::Preset;
pub use probe::Probe;
pub use source::{Source, read_file, read_within_limit, size_limit};
