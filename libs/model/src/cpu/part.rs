//! One of a checkpoint's parts, laid out for the kernels.

use herd_checkpoint::{Checkpoint, FeedForward, Part, Role};

use super::{element::Element, linear::Linear, matrix::Buffer, rows};

/// A part is kept as plain rows, packed for products, or both, as a head may need.
pub(super) struct CpuPart {
    /// An embedding or a norm in f32, or a head whose rows are whole lines of the operands' element.
    pub values: Buffer,
    pub bias: Option<Vec<f32>>,
    pub columns: usize,
    linear: Option<Linear>,
}

impl CpuPart {
    /// Whole products are in `P`, and single outputs of the head in `E`.
    pub fn new<E: Element, P: Element>(checkpoint: &Checkpoint, part: &Part) -> CpuPart {
        let (weights, bias, columns) =
            (checkpoint.tensor(&part.weight_name()), checkpoint.bias(part), part.columns);
        let (config, mut values) = (checkpoint.config(), Buffer::default());
        let is_multiplied = match part.role {
            Role::Embedding | Role::Norm => {
                values.grow_to::<f32>(weights.len());
                values.view_mut()[..weights.len()].copy_from_slice(weights);
                false
            }
            Role::Head => {
                let padded = columns.next_multiple_of(E::PER_LINE);
                values.grow_to::<E>(part.rows * padded);
                let targets = values.view_mut::<E>().chunks_exact_mut(padded);
                targets
                    .zip(weights.chunks_exact(columns))
                    .for_each(|(target, row)| rows::narrow(target, row));
                !config.family.sees_the_board_in_one_token()
            }
            Role::Linear | Role::Residual => true,
        };
        let gated = part.name().ends_with(".up") && config.shape.feed_forward == FeedForward::Swiglu;
        let linear = is_multiplied.then(|| Linear::new::<P>(weights, bias.as_deref(), columns, gated));
        CpuPart { values, bias, columns, linear }
    }

    pub fn linear(&self) -> &Linear {
        self.linear.as_ref().expect("only what is multiplied is packed")
    }

    /// Sets the columns of `output` from `first` on, `N` at a time in registers, to the sum of the bag's rows.
    /// Returns the first column left over.
    #[inline(always)]
    pub fn sum_rows<const N: usize>(&self, bag: &[u16], output: &mut [f32], mut first: usize) -> usize {
        let values = self.values.view::<f32>();
        for chunk in output[first..].as_chunks_mut::<N>().0 {
            let mut sums = [0.0; N];
            for &row in bag {
                let terms = &values[usize::from(row) * self.columns + first..][..N];
                for column in 0..N {
                    sums[column] += terms[column];
                }
            }
            *chunk = sums;
            first += N;
        }
        first
    }
}
