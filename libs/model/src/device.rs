use std::{fmt, str::FromStr};

use herd_checkpoint::{Checkpoint, Precision};

#[cfg(feature = "cuda")]
use crate::cuda::{self, Gpu};
use crate::{Backend, InstructionSet, Loaded, ModelError, cpu};

/// A device that this machine has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu(InstructionSet),
    #[cfg(feature = "cuda")]
    Cuda(usize),
}

impl Device {
    pub fn cpu() -> Device {
        Device::Cpu(InstructionSet::best())
    }

    /// bf16 where the hardware is fast at it.
    pub fn fastest_precision(self) -> Precision {
        let has_bf16 = match self {
            Device::Cpu(instructions) => instructions.has_bf16(),
            #[cfg(feature = "cuda")]
            Device::Cuda(ordinal) => cuda::has_bf16(ordinal),
        };
        if has_bf16 { Precision::Bf16 } else { Precision::F32 }
    }

    /// The device with what it is, such as `cuda:0 (NVIDIA H100)`.
    pub fn describe(self) -> Result<String, ModelError> {
        Ok(match self {
            Device::Cpu(instructions) => format!("{self} ({instructions})"),
            #[cfg(feature = "cuda")]
            Device::Cuda(ordinal) => format!("{self} ({})", cuda::name(ordinal)?),
        })
    }

    /// A GPU's free memory, in bytes.
    pub fn free_memory(self) -> Result<Option<usize>, ModelError> {
        Ok(match self {
            Device::Cpu(_) => None,
            #[cfg(feature = "cuda")]
            Device::Cuda(ordinal) => Some(Gpu::open(ordinal)?.free_memory()?),
        })
    }

    /// Fails once a GPU has met an error that only a new process recovers from.
    pub fn check_alive(self) -> Result<(), ModelError> {
        match self {
            Device::Cpu(_) => Ok(()),
            #[cfg(feature = "cuda")]
            Device::Cuda(ordinal) => Gpu::open(ordinal)?.check_alive(),
        }
    }
}

impl Backend for Device {
    fn load(&self, checkpoint: &Checkpoint, precision: Precision) -> Result<Box<dyn Loaded>, ModelError> {
        let checkpoint = &*crate::padding::padded(checkpoint);
        match *self {
            Device::Cpu(instructions) => Ok(cpu::load(checkpoint, instructions, precision)),
            #[cfg(feature = "cuda")]
            Device::Cuda(ordinal) => cuda::load(checkpoint, ordinal, precision),
        }
    }
}

impl FromStr for Device {
    type Err = ModelError;

    #[cfg(not(feature = "cuda"))]
    fn from_str(text: &str) -> Result<Device, ModelError> {
        match text {
            "cpu" | "auto" => Ok(Device::cpu()),
            _ if text.starts_with("cuda") => {
                Err(ModelError::NoCuda("this program was built without it".into()))
            }
            _ => Err(ModelError::UnknownDevice(text.to_owned())),
        }
    }

    /// `auto` is the first GPU if there is one. A GPU that cannot be used is an error, even then.
    #[cfg(feature = "cuda")]
    fn from_str(text: &str) -> Result<Device, ModelError> {
        let ordinal = match text {
            "cpu" => return Ok(Device::cpu()),
            "auto" if matches!(cuda::count(), Err(ModelError::NoCuda(_))) => return Ok(Device::cpu()),
            "auto" | "cuda" => 0,
            _ => (text.strip_prefix("cuda:").and_then(|number| number.parse().ok()))
                .ok_or_else(|| ModelError::UnknownDevice(text.to_owned()))?,
        };
        cuda::check_usable(ordinal)?;
        Ok(Device::Cuda(ordinal))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Device::Cpu(_) => f.write_str("cpu"),
            #[cfg(feature = "cuda")]
            Device::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}
