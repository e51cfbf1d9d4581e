//! A step on one core.
//!
//! Attention waits for memory, and products leave memory idle. So a batch with a large cache is cut in two,
//! and each half's attention is fetched and worked through, a head at a time, between the other half's tiles.

use std::sync::Arc;

use super::{
    interleaved::{InterleavedAttention, ReadOrder},
    kernels::{Activations, CpuKernels, Workspace},
    part::CpuPart,
    simd::Simd,
};
use crate::{
    Batch, Head, ModelError, Step, Stepper, board,
    forward::{Done, Kernels, Network},
};

/// A smaller cache stays in the processor's own from one step to the next.
const LEAST_OVERLAPPED_BYTES: usize = 24 << 20;
/// With fewer tokens than this, each half would wait for the weights.
const LEAST_OVERLAPPED_TOKENS: usize = 48;
/// As many positions of the board family go into one pass as stay in a core's cache.
const BOARDS_AT_ONCE: usize = 4;

#[derive(Default)]
struct Half {
    batch: Batch,
    activations: Activations,
    read_order: ReadOrder,
}

pub(super) struct CpuStepper<S: Simd, P> {
    network: Arc<Network<CpuPart>>,
    workspace: Workspace<S, P>,
    halves: [Half; 2],
    /// For scoring apart from a step.
    head_input: Activations,
    submitted: Option<Step>,
}

impl<S: Simd, P: Simd> CpuStepper<S, P> {
    pub fn new(simd: S, products: P, network: Arc<Network<CpuPart>>) -> CpuStepper<S, P> {
        let workspace = Workspace::new(simd, products, network.shape);
        CpuStepper {
            workspace,
            network,
            halves: Default::default(),
            head_input: Default::default(),
            submitted: None,
        }
    }

    fn run(&mut self, Step { batch, logits, outputs }: &mut Step) -> Done {
        if let Some(squares) = self.network.squares {
            return self.run_boards(batch, squares, logits);
        }
        if let Some(middle) = self.middle(batch).filter(|_| outputs.is_none()) {
            return self.overlap(batch, middle, logits);
        }
        let mut kernels = CpuKernels::new(&mut self.workspace, &mut self.halves[0].activations, None);
        self.network.run(&mut kernels, batch)?;
        if let Some(outputs) = outputs {
            kernels.project(self.network.head())?;
            kernels.product().clone_into(outputs);
        }
        kernels.score(batch, self.network.head(), logits);
        Ok(())
    }

    fn run_boards(&mut self, batch: &Batch, squares: usize, logits: &mut [f32]) -> Done {
        let Half { batch: boards, activations, .. } = &mut self.halves[0];
        let mut kernels = CpuKernels::new(&mut self.workspace, activations, None);
        for (pass, wanted) in batch.wanted.chunks(BOARDS_AT_ONCE).enumerate() {
            board::spread(batch, wanted, squares, boards);
            self.network.run(&mut kernels, boards)?;
            kernels.project(self.network.head())?;
            let product = kernels.product();
            for (own, rows) in (pass * BOARDS_AT_ONCE..).zip(product.chunks(product.len() / wanted.len())) {
                let outputs = board::Outputs::new(rows, squares, self.network.shape.width);
                for choice in batch.choices_of(own) {
                    logits[choice] =
                        batch.choices.get(choice).iter().map(|&output| outputs.get(output.into())).sum();
                }
            }
        }
        Ok(())
    }

    /// The first token of the second half, if the batch is worth cutting.
    fn middle(&self, batch: &Batch) -> Option<usize> {
        let tokens = batch.tokens.len();
        let is_large = tokens >= LEAST_OVERLAPPED_TOKENS
            && batch.pages.len() * self.workspace.attention.cache.page_bytes() >= LEAST_OVERLAPPED_BYTES;
        // The cut comes after a wanted token, so that each half has one.
        let mut ends = batch.wanted.iter().map(|&token| token as usize + 1);
        ends.find(|&end| 2 * end >= tokens).filter(|&end| is_large && end < tokens)
    }

    fn overlap(&mut self, batch: &Batch, middle: usize, logits: &mut [f32]) -> Done {
        let (network, workspace, [first, second]) = (&*self.network, &mut self.workspace, &mut self.halves);
        workspace.attention.cache.prepare(batch);
        for (half, tokens) in [(&mut *first, 0..middle), (&mut *second, middle..batch.tokens.len())] {
            half.batch.copy_part(batch, tokens);
            half.read_order.plan(&half.batch, &workspace.attention.cache, &network.shape);
        }
        network.begin(&mut CpuKernels::new(workspace, &mut first.activations, None), &first.batch)?;
        for layer in 0..network.layers() {
            interleave(network, workspace, [second, first], layer, |kernels, batch| match layer {
                0 => network.begin(kernels, batch),
                _ => network.after_attention(kernels, layer - 1),
            })?;
            interleave(network, workspace, [first, second], layer, |kernels, _| {
                network.after_attention(kernels, layer)
            })?;
        }
        network.after_attention(
            &mut CpuKernels::new(workspace, &mut second.activations, None),
            network.layers() - 1,
        )?;

        let (early, late) = logits.split_at_mut(first.batch.choices.len());
        for (half, logits) in [(first, early), (second, late)] {
            CpuKernels::new(workspace, &mut half.activations, None).score(
                &half.batch,
                network.head(),
                logits,
            );
        }
        Ok(())
    }
}

/// Does some `work` of one half, and all of the other's attention in this layer.
fn interleave<S: Simd, P: Simd>(
    network: &Network<CpuPart>,
    workspace: &mut Workspace<S, P>,
    [own, other]: [&mut Half; 2],
    layer: usize,
    work: impl FnOnce(&mut CpuKernels<S, P>, &Batch) -> Done,
) -> Done {
    let attention = other.activations.attention(&other.batch, network.attention(layer), network.shape.width);
    let interleaved = InterleavedAttention::new(attention, &other.read_order, &workspace.attention.cache);
    let mut kernels = CpuKernels::new(workspace, &mut own.activations, Some(interleaved));
    work(&mut kernels, &own.batch)?;
    kernels.finish_interleaved();
    Ok(())
}

impl<S: Simd, P: Simd> Stepper for CpuStepper<S, P> {
    fn submit(&mut self, step: Step) {
        self.submitted = Some(step);
    }

    fn collect(&mut self) -> Result<Step, ModelError> {
        let mut step = self.submitted.take().expect("a step has been submitted");
        self.run(&mut step)?;
        Ok(step)
    }

    fn head(&mut self) -> Option<&mut dyn Head> {
        // The board family's head reads every square, and its passes overwrite each other.
        if self.network.is_causal() { Some(self) } else { None }
    }
}

impl<S: Simd, P: Simd> Head for CpuStepper<S, P> {
    fn input(&self, wanted: usize) -> Vec<f32> {
        let [first, second] = self.halves.each_ref().map(|half| &half.activations);
        let (activations, row) =
            wanted.checked_sub(first.rows()).map_or((first, wanted), |row| (second, row));
        activations.operand_row::<S::Element>(row, self.network.shape.width)
    }

    fn score(&mut self, input: &[f32], batch: &Batch, logits: &mut [f32]) {
        self.head_input.set_operand::<S::Element>(input);
        CpuKernels::new(&mut self.workspace, &mut self.head_input, None).score(
            batch,
            self.network.head(),
            logits,
        );
    }
}
