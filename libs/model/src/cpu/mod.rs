//! Inference and training on one core. More cores open more sessions, so a step never waits for another thread.

/// Runs a loop compiled for the instruction set.
macro_rules! vectorised {
    ($simd:expr, $work:expr) => {
        $simd.vectorised(
            #[inline(always)]
            || $work,
        )
    };
}

mod attention;
mod cache;
mod element;
mod interleaved;
mod kernels;
mod learner;
mod linear;
mod matrix;
mod part;
mod prefetcher;
mod rows;
mod scoring;
mod simd;
mod stepper;

use std::{marker::PhantomData, sync::Arc};

use herd_checkpoint::{Checkpoint, Precision, Weights};
pub use learner::{CrossEntropy, Learner, Targets};
pub(crate) use rows::{add_scaled, dot};
pub use simd::InstructionSet;

use self::{element::Int8, part::CpuPart, simd::Simd, stepper::CpuStepper};
use crate::{Loaded, ModelError, Stepper, forward::Network};

struct CpuModel<S, P> {
    simd: S,
    products: P,
    network: Arc<Network<CpuPart>>,
}

impl<S: Simd, P: Simd> Loaded for CpuModel<S, P> {
    fn cache_precision(&self) -> Precision {
        if size_of::<S::Element>() == size_of::<f32>() { Precision::F32 } else { Precision::Bf16 }
    }

    fn stepper(&self) -> Result<Box<dyn Stepper>, ModelError> {
        Ok(Box::new(CpuStepper::new(self.simd, self.products, self.network.clone())))
    }
}

fn load_for<S: Simd, P: Simd>(checkpoint: &Checkpoint, simd: S, products: P) -> Box<dyn Loaded> {
    let config = checkpoint.config();
    let weights = Weights::build(config, |part| CpuPart::new::<S::Element, P::Element>(checkpoint, part));
    Box::new(CpuModel { simd, products, network: Arc::new(Network::new(config, weights)) })
}

#[cfg(target_arch = "x86_64")]
fn load_native(
    checkpoint: &Checkpoint,
    most: InstructionSet,
    precision: Precision,
) -> Option<Box<dyn Loaded>> {
    use simd::x86::{Avx2, Avx512, Avx512Bf16, Avx512Vnni, AvxVnni};
    let (bf16, avx512, avx2) = (Avx512Bf16::within(most), Avx512::within(most), Avx2::within(most));
    Some(match (precision, Avx512Vnni::within(most), bf16, avx512) {
        (Precision::Int8, Some(vnni), Some(simd), _) => load_for(checkpoint, simd, vnni),
        (Precision::Int8, Some(vnni), _, Some(simd)) => load_for(checkpoint, simd, vnni),
        (Precision::Int8, ..) => load_for(checkpoint, avx2?, AvxVnni::within(most)?),
        (Precision::Bf16, ..) => load_for(checkpoint, bf16?, bf16?),
        (Precision::F32, .., Some(simd)) => load_for(checkpoint, simd, simd),
        (Precision::F32, ..) => load_for(checkpoint, avx2?, avx2?),
    })
}

#[cfg(target_feature = "simd128")]
pub(crate) fn load(checkpoint: &Checkpoint, _: InstructionSet, precision: Precision) -> Box<dyn Loaded> {
    use simd::wasm::Simd128;
    let floats = Simd128::<f32>(PhantomData);
    match precision {
        // WebAssembly has no instructions for bf16, so f32 is both faster and more exact.
        Precision::F32 | Precision::Bf16 => load_for(checkpoint, floats, floats),
        Precision::Int8 => load_for(checkpoint, floats, Simd128::<Int8>(PhantomData)),
    }
}

#[cfg(not(target_feature = "simd128"))]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn load(checkpoint: &Checkpoint, most: InstructionSet, precision: Precision) -> Box<dyn Loaded> {
    use self::{element::Bf16, simd::Plain};
    #[cfg(target_arch = "x86_64")]
    if let Some(loaded) = load_native(checkpoint, most, precision) {
        return loaded;
    }
    let (floats, halves) = (Plain::<f32>(PhantomData), Plain::<Bf16>(PhantomData));
    match precision {
        Precision::F32 => load_for(checkpoint, floats, floats),
        Precision::Bf16 => load_for(checkpoint, halves, halves),
        Precision::Int8 => load_for(checkpoint, floats, Plain::<Int8>(PhantomData)),
    }
}
