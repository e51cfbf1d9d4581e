//! Makes LibTorch ready for a device, and turns its failures there into errors.

use std::{
    error::Error,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{LazyLock, Mutex},
};

use herd_checkpoint::{Config, Precision};
use herd_model::{Device, Learner};
use tch::{Kind, Tensor};

use crate::{TrainError, shim};

/// Why LibTorch's CUDA half could not be loaded, if it could not.
static CUDA_FAULT: LazyLock<Option<String>> = LazyLock::new(|| {
    if let Err(cause) = load_for_good("libcuda.so.1") {
        return Some(format!("there is no NVIDIA driver ({cause})"));
    }
    let cause = ["libtorch_cuda.so", "libcaffe2_nvrtc.so"].into_iter().try_for_each(load_for_good).err()?;
    Some(format!("this LibTorch lacks its CUDA libraries ({cause}); install Herd's cuda flavour"))
});

#[allow(unsafe_code)]
fn load_for_good(name: &str) -> Result<(), String> {
    // SAFETY: these are NVIDIA's and LibTorch's own libraries, and they are never unloaded.
    let library = unsafe { libloading::Library::new(name) };
    library.map(std::mem::forget).map_err(|error| error.source().unwrap_or(&error).to_string())
}

/// Loads LibTorch's CUDA half, once, on a machine with an NVIDIA driver. LibTorch decides for good whether it
/// has CUDA at its first backward pass or seeding, even on a CPU, so this comes before any of those.
pub(crate) fn load_cuda() {
    LazyLock::force(&CUDA_FAULT);
}

/// LibTorch's name for the device, once it is known to work there. Call this before any other use of LibTorch
/// in a process that may come to use a GPU.
pub fn open_device(device: Device) -> Result<tch::Device, TrainError> {
    load_cuda();
    let Device::Cuda(ordinal) = device else { return Ok(tch::Device::Cpu) };
    let unusable = |cause| TrainError::UnusableGpu { device, cause };
    if let Some(cause) = &*CUDA_FAULT {
        return Err(unusable(cause.clone()));
    }
    let count = tch::Cuda::device_count() as usize;
    if ordinal >= count {
        return Err(unusable(format!("it finds {count} GPUs, and needs a driver for CUDA 13")));
    }
    shim::disable_cudnn_attention();
    // A card that LibTorch has no kernels for fails only at the first launch.
    on_device(device, || Tensor::ones([], (Kind::Float, torch_device(device))).double_value(&[]))?;
    Ok(torch_device(device))
}

pub(crate) fn torch_device(device: Device) -> tch::Device {
    match device {
        Device::Cpu(_) => tch::Device::Cpu,
        Device::Cuda(ordinal) => tch::Device::Cuda(ordinal),
    }
}

/// How many threads LibTorch spreads this thread's operations over.
pub(crate) fn set_threads(threads: usize) {
    // A thread's first use of LibTorch adopts whatever number any thread set last, so that has to come first.
    tch::get_num_threads();
    tch::set_num_threads(threads as i32);
}

/// Herd's own passes, where they serve. They use one core, on which they are several times as fast as LibTorch's.
pub(crate) fn own_passes(
    config: &Config,
    device: Device,
    threads: usize,
    precision: Precision,
) -> Option<Box<dyn Learner>> {
    let Device::Cpu(instructions) = device else { return None };
    (threads == 1 && <dyn Learner>::supports(config))
        .then(|| <dyn Learner>::new(config, instructions, precision))
}

/// Runs `draw` with the device's generator freshly seeded. Only replicas on one device take turns at this.
pub(crate) fn with_seed<T>(device: tch::Device, seed: u64, draw: impl FnOnce() -> T) -> T {
    static CPU: Mutex<()> = Mutex::new(());
    static GPUS: [Mutex<()>; 64] = [const { Mutex::new(()) }; 64];
    let generator = if let tch::Device::Cuda(ordinal) = device { &GPUS[ordinal % GPUS.len()] } else { &CPU };
    let _turn = generator.lock();
    shim::seed(device, seed);
    draw()
}

/// `tch` reports every failure of a device by panicking.
pub(crate) fn on_device<T>(device: Device, work: impl FnOnce() -> T) -> Result<T, TrainError> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
        if message.contains("out of memory") || message.contains("can't allocate memory") {
            TrainError::OutOfMemory(device)
        } else {
            TrainError::Device(device, message.chars().take(400).collect())
        }
    })
}
