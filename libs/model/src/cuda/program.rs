//! The kernels, compiled for one model's settings.

use std::{
    ffi::{CStr, c_void},
    sync::Mutex,
};

use cudarc::driver::{result, sys::CUfunction};
use herd_checkpoint::{Config, FeedForward, Norm, NormPlace, Precision, Shape};
use herd_encoding::squares;

use super::{Gpu, driver, gpu::locked, nvrtc, stream::Stream};
use crate::{ModelError, batch::PAGE};

pub(super) const BLOCK_THREADS: usize = 128;
const SOURCES: [&str; 4] = [
    include_str!("kernels/common.cu"),
    include_str!("kernels/rows.cu"),
    include_str!("kernels/attention.cu"),
    include_str!("kernels/head.cu"),
];

#[derive(Clone, Copy)]
pub(super) struct Kernel(CUfunction);

// SAFETY: any thread may launch a kernel, and its module is never unloaded.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

impl Kernel {
    /// Queues at least this many threads of it.
    ///
    /// # Safety
    /// The arguments must be those that its source declares, all of which are 64 bits wide, and the memory that they
    /// name must be large enough and stay allocated until it has run.
    pub unsafe fn launch<const N: usize>(
        self,
        stream: &Stream,
        threads: usize,
        mut arguments: [u64; N],
    ) -> Result<(), ModelError> {
        let mut pointers = arguments.each_mut().map(|argument| std::ptr::from_mut(argument).cast::<c_void>());
        let grid = (threads.div_ceil(BLOCK_THREADS) as u32, 1, 1);
        let block = (BLOCK_THREADS as u32, 1, 1);
        // SAFETY: the caller's promise.
        Ok(unsafe { result::launch_kernel(self.0, grid, block, 0, stream.handle, &mut pointers) }?)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Program {
    pub embed: Kernel,
    pub normalise: Kernel,
    pub activate: Kernel,
    pub copy_pages: Kernel,
    pub rotate_and_cache: Kernel,
    pub attend: Kernel,
    pub attend_for_answers: Kernel,
    pub score: Kernel,
    pub score_boards: Kernel,
}

impl Program {
    /// Each is remembered, so that a run's next checkpoint loads without compiling.
    pub fn compile(gpu: &Gpu, config: &Config, precision: Precision) -> Result<Program, ModelError> {
        static COMPILED: Mutex<Vec<((usize, String), Program)>> = Mutex::new(Vec::new());
        let key = (gpu.ordinal, source(config, precision));
        let mut compiled = locked(&COMPILED);
        if let Some((_, known)) = compiled.iter().find(|(known, _)| *known == key) {
            return Ok(*known);
        }
        let nvrtc::Compiled { cubin, log } = nvrtc::compile(&key.1, driver::capability(gpu.ordinal)?)?;
        tracing::debug!("{log}");
        // SAFETY: NVRTC has just made the image.
        let module = gpu.watch(|| Ok(unsafe { result::module::load_data(cubin.as_ptr().cast()) }?))?;
        // SAFETY: the module is never unloaded.
        let kernel = |name: &CStr| unsafe { result::module::get_function(module, name.into()) }.map(Kernel);
        let program = Program {
            embed: kernel(c"embed")?,
            normalise: kernel(c"normalise")?,
            activate: kernel(c"activate")?,
            copy_pages: kernel(c"copy_pages")?,
            rotate_and_cache: kernel(c"rotate_and_cache")?,
            attend: kernel(c"attend")?,
            attend_for_answers: kernel(c"attend_for_answers")?,
            score: kernel(c"score")?,
            score_boards: kernel(c"score_boards")?,
        };
        compiled.push((key, program));
        Ok(program)
    }
}

/// How many of this many numbers can always be loaded together.
fn chunk(count: usize) -> usize {
    1 << count.trailing_zeros().min(3)
}

/// How many lanes rotate one head.
pub(super) fn rotate_lanes(shape: &Shape) -> usize {
    let half = shape.head_width() / 2;
    (half / chunk(half)).next_power_of_two().min(32)
}

/// How many heads with the same keys one warp attends for. More would not fit its registers.
pub(super) fn tile_heads(shape: &Shape) -> usize {
    if (shape.heads / shape.kv_heads()).is_multiple_of(2) { 2 } else { 1 }
}

fn source(config: &Config, precision: Precision) -> String {
    let shape = &config.shape;
    let [pooled, step_width, _] = squares::head_rows(shape.width);
    let settings = [
        ("BLOCK_THREADS", BLOCK_THREADS),
        ("PAGE", PAGE),
        ("BF16", (precision == Precision::Bf16).into()),
        ("WIDTH", shape.width),
        ("UNPADDED_WIDTH", shape.width - shape.padding.width),
        ("INNER_WIDTH", shape.feed_forward_width),
        ("CACHE_LAYERS", shape.layers),
        ("HEADS", shape.heads),
        ("KV_HEADS", shape.kv_heads()),
        ("HEAD_WIDTH", shape.head_width()),
        ("HEAD_CHUNK", chunk(shape.head_width())),
        ("HALF_CHUNK", chunk(shape.head_width() / 2)),
        ("ROTATE_LANES", rotate_lanes(shape)),
        ("TEAM_LANES", shape.head_width().div_ceil(8).next_power_of_two()),
        ("TILE_HEADS", tile_heads(shape)),
        ("LAYER_NORM", (shape.norm == Norm::Layer).into()),
        ("POST_NORM", (shape.norm_place == NormPlace::Post).into()),
        ("QK_NORM", shape.qk_norm.into()),
        ("SWIGLU", (shape.feed_forward == FeedForward::Swiglu).into()),
        ("SQUARES", config.squares().unwrap_or(0)),
        ("POOLED", pooled),
        ("STEP_WIDTH", step_width),
    ];
    let defines: String = settings.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect();
    format!("{defines}#define EPSILON {:e}f\n{}", shape.norm_epsilon, SOURCES.concat())
}

#[cfg(test)]
mod tests {
    use herd_checkpoint::{Family, Preset};
    use herd_rules::Game;

    use super::*;

    #[test]
    fn nvidia_s_compiler_builds_every_kernel_with_no_spills() {
        herd_gpu_sim::with_real_nvrtc(|| {
            let published = ["sighted-base", "board-base", "elephantformer", "chessgpt"];
            let mut models =
                published.map(|name| Preset::named(name).unwrap()).map(|p| (p.family, p.shape)).to_vec();
            // The widest heads, and the most awkward, each with shared keys.
            for (width, heads, kv_heads) in [(512, 4, 1), (1008, 8, 4)] {
                let shape = Shape::of(Family::Chessgpt, [width, 2, heads, 64, 64]);
                models.push((Family::Chessgpt, Shape { kv_heads: Some(kv_heads), ..shape }));
            }
            for (family, shape) in models {
                let config = Config::new(Game::Xiangqi, family, shape).unwrap();
                for precision in [Precision::Bf16, Precision::F32] {
                    for capability in [(8, 0), (8, 9), (9, 0)] {
                        let compiled = nvrtc::compile(&source(&config, precision), capability).unwrap();
                        let clean = " 0 bytes spill stores, 0 bytes spill loads";
                        let kernels = SOURCES.concat().matches("\nKERNEL ").count();
                        assert_eq!(
                            compiled.log.matches(clean).count(),
                            kernels,
                            "{shape:?}: {}",
                            compiled.log
                        );
                        assert!(!compiled.log.contains("warning"), "{}", compiled.log);
                        assert!(compiled.cubin.starts_with(b"\x7fELF"));
                    }
                }
            }
        });
    }
}
