//! `kernels.cu`, compiled for one shape.

use std::sync::{Arc, Mutex};

use cudarc::{
    driver::{CudaContext, CudaFunction},
    nvrtc::{CompileOptions, compile_ptx_with_opts},
};
use herd_checkpoint::{FeedForward, Norm, NormPlace, Precision, Shape};

use crate::ModelError;

/// Warps that share one position's moves.
pub(super) const SCORERS: usize = 8;

pub(super) struct Program {
    ordinal: usize,
    source: String,
    pub embed: CudaFunction,
    pub normalise: CudaFunction,
    pub add_bias: CudaFunction,
    pub cache: CudaFunction,
    pub attend: CudaFunction,
    pub activate: CudaFunction,
    pub score: CudaFunction,
}

impl Program {
    /// Remembered, so that a run's next checkpoint loads without compiling.
    pub fn compile(
        context: &Arc<CudaContext>,
        shape: &Shape,
        precision: Precision,
    ) -> Result<Arc<Program>, ModelError> {
        static COMPILED: Mutex<Vec<Arc<Program>>> = Mutex::new(Vec::new());
        let (ordinal, source) = (context.ordinal(), source(shape, precision));
        let mut compiled = COMPILED.lock().expect("nothing panics under this lock");
        if let Some(known) =
            compiled.iter().find(|known| (known.ordinal, &known.source) == (ordinal, &source))
        {
            return Ok(known.clone());
        }
        let (major, minor) = context.compute_capability()?;
        let options = CompileOptions {
            options: vec![format!("--gpu-architecture=compute_{major}{minor}")],
            ..Default::default()
        };
        let ptx =
            compile_ptx_with_opts(&source, options).map_err(|cause| ModelError::Cuda(cause.to_string()))?;
        let module = context.load_module(ptx)?;
        let program = Arc::new(Program {
            ordinal,
            source,
            embed: module.load_function("embed")?,
            normalise: module.load_function("normalise")?,
            add_bias: module.load_function("add_bias")?,
            cache: module.load_function("cache")?,
            attend: module.load_function("attend")?,
            activate: module.load_function("activate")?,
            score: module.load_function("score")?,
        });
        compiled.push(program.clone());
        Ok(program)
    }
}

fn source(shape: &Shape, precision: Precision) -> String {
    let settings = [
        ("WIDTH", shape.width),
        ("HEADS", shape.heads),
        ("KV_HEADS", shape.kv_heads()),
        ("HEAD_WIDTH", shape.head_width()),
        ("INNER_WIDTH", shape.feed_forward_width),
        ("TEAM", shape.head_width().div_ceil(8).next_power_of_two()),
        ("SCORERS", SCORERS),
        ("BF16", (precision == Precision::Bf16).into()),
        ("LAYER_NORM", (shape.norm == Norm::Layer).into()),
        ("POST_NORM", (shape.norm_place == NormPlace::Post).into()),
        ("SWIGLU", (shape.feed_forward == FeedForward::Swiglu).into()),
    ];
    let defines: String = settings.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect();
    format!("{defines}#define EPSILON {:e}f\n{}", shape.norm_epsilon, include_str!("kernels.cu"))
}
