#[derive(Clone, Debug, thiserror::Error)]
pub enum ModelError {
    #[error("unknown device {0:?}: write auto, cpu, cuda or cuda:N")]
    UnknownDevice(String),
    #[error("CUDA is not available: {0}")]
    NoCuda(String),
    #[error("there is a GPU, but Herd cannot use it: {0}. To do without it, choose the device cpu")]
    UnusableGpu(String),
    #[error("the GPU is lost until this process starts again: {0}")]
    GpuLost(String),
    #[error("the GPU failed: {0}")]
    Cuda(String),
    #[error("int8 is for CPUs: on a GPU, choose bf16 or f32")]
    Int8OnGpu,
    #[error("the GPU is out of memory")]
    OutOfMemory,
    #[error("the model's output is not finite: its weights are damaged or have diverged")]
    NotFinite,
    #[error(
        "on {device} in {precision}, a probability is {error:.3} away from the one stored with the checkpoint"
    )]
    Inexact { device: String, precision: herd_checkpoint::Precision, error: f64 },
    #[error(transparent)]
    Config(#[from] herd_checkpoint::ConfigError),
    #[error(transparent)]
    Encoding(#[from] herd_encoding::EncodingError),
}
