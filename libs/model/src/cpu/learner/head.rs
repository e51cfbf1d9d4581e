//! The head, forwards and backwards: only the outputs that legal moves pick, or softmaxes over all.

use std::ops::Range;

use herd_checkpoint::Config;
use herd_encoding::VALUE_OUTPUTS;

use super::{CrossEntropy, PartRanges, Targets, linear::Linear, matrix::Matrix, pointwise::softmax, spans};

use crate::{
    Sequences, board,
    cpu::{
        rows::{add_scaled, dot},
        simd::{LANES, Simd},
    },
};

pub(super) struct Head<S> {
    simd: S,
    part: PartRanges,
    linear: Linear<S>,
    width: usize,
    squares: Option<usize>,
    /// In the board family, what the head makes of each square.
    projected: Matrix,
    /// The size of each softmax. An added value head's outputs come after them.
    softmaxes: Vec<usize>,
    value_outputs: Range<u16>,
    /// The distinct outputs that each position needs. The moves of a position share most of theirs.
    picked: Vec<u16>,
    picked_ends: Vec<usize>,
    /// Each output's value or gradient, for one position.
    scratch: Vec<f32>,
    /// The gradients of all outputs, for each position.
    gradients: Matrix,
    pub input_gradients: Matrix,
}

/// The bags of each position's legal moves, and the length of a row of logits.
fn layout(input: &Sequences) -> (impl Iterator<Item = Range<usize>>, usize) {
    let bags = input.choice_counts.iter().scan(0, |end, &count| {
        let start = std::mem::replace(end, *end + count as usize);
        Some(start..*end)
    });
    (bags, VALUE_OUTPUTS + input.choice_counts.iter().copied().max().unwrap_or(0) as usize)
}

impl<S: Simd> Head<S> {
    pub fn new(config: &Config, simd: S) -> Head<S> {
        let (part, (picked, picked_ends, gradients, input_gradients)) =
            (spans(config).head, Default::default());
        Head {
            simd,
            scratch: vec![0.0; config.vocabulary.outputs + VALUE_OUTPUTS],
            width: config.shape.width,
            squares: config.squares(),
            projected: Matrix::default(),
            part,
            linear: Linear::new(simd),
            softmaxes: config.encoding().softmaxes(),
            value_outputs: config.value_outputs().unwrap_or_default(),
            picked,
            picked_ends,
            gradients,
            input_gradients,
        }
    }

    fn pick(&mut self, input: &Sequences) {
        let (mut last_picker, mut count) = (vec![u32::MAX; self.scratch.len()], 0);
        self.picked.resize(input.choices.rows.len() + VALUE_OUTPUTS * input.wanted.len(), 0);
        self.picked_ends.clear();
        for (bags, position) in layout(input).0.zip(0..) {
            // There is no branch here, since it would be taken at random.
            let mut pick = |output: u16| {
                self.picked[count] = output;
                count += usize::from(
                    std::mem::replace(&mut last_picker[usize::from(output)], position) != position,
                );
            };
            self.value_outputs.clone().for_each(&mut pick);
            input.choices.span(bags).iter().copied().for_each(&mut pick);
            self.picked_ends.push(count);
        }
    }

    pub fn logits(&mut self, weights: &[f32], input: &Sequences, hidden: &Matrix) -> Vec<f32> {
        self.pick(input);
        let (head, biases) = self.part.of(weights);
        if self.squares.is_some() {
            let projected = self.projected.reshape(hidden.count, biases.len().next_multiple_of(LANES));
            self.linear.forward(weights, &self.part, hidden, projected, false);
        }
        let ((positions, length), width, mut first) = (layout(input), hidden.width, 0);
        let mut logits = vec![f32::NEG_INFINITY; input.wanted.len() * length];
        vectorised!(self.simd, {
            for (position, (bags, logits)) in positions.zip(logits.chunks_exact_mut(length)).enumerate() {
                let (hidden, end) = (hidden.row(position), self.picked_ends[position]);
                let board = self.squares.map(|squares| {
                    board::Outputs::new(self.projected.block(position, squares), squares, width)
                });
                for &output in &self.picked[std::mem::replace(&mut first, end)..end] {
                    let output = usize::from(output);
                    self.scratch[output] = match &board {
                        Some(board) => board.get(output),
                        None => {
                            dot(hidden, &head[output * width..][..width]) + biases.get(output).unwrap_or(&0.0)
                        }
                    };
                }
                let of = |output: u16| self.scratch[usize::from(output)];
                let (values, moves) = logits.split_at_mut(VALUE_OUTPUTS);
                values.fill(0.0);
                values
                    .iter_mut()
                    .zip(self.value_outputs.clone())
                    .for_each(|(logit, output)| *logit = of(output));
                for (logit, bag) in moves.iter_mut().zip(bags) {
                    *logit = input.choices.get(bag).iter().map(|&output| of(output)).sum();
                }
            }
        });
        logits
    }

    pub fn logits_backward(
        &mut self,
        weights: &[f32],
        input: &Sequences,
        hidden: &Matrix,
        gradients: &[f32],
        weight_gradients: &mut [f32],
    ) {
        let ((positions, length), width, mut first) = (layout(input), hidden.width, 0);
        self.input_gradients.reshape(hidden.count, width).zero();
        self.gradients.reshape(self.projected.count, self.projected.width).zero();
        self.scratch.fill(0.0);
        vectorised!(self.simd, {
            for (position, (bags, gradients)) in positions.zip(gradients.chunks_exact(length)).enumerate() {
                let (values, moves) = gradients.split_at(VALUE_OUTPUTS);
                for (output, gradient) in self.value_outputs.clone().zip(values) {
                    self.scratch[usize::from(output)] += gradient;
                }
                for (bag, gradient) in bags.zip(moves) {
                    input
                        .choices
                        .get(bag)
                        .iter()
                        .for_each(|&output| self.scratch[usize::from(output)] += gradient);
                }
                let (hidden, sums) = (hidden.row(position), self.input_gradients.row_mut(position));
                let end = self.picked_ends[position];
                let picked = self.picked[std::mem::replace(&mut first, end)..end]
                    .iter()
                    .map(|&output| usize::from(output));
                let picked = picked.map(|output| (output, std::mem::take(&mut self.scratch[output])));
                if let Some(squares) = self.squares {
                    let board = board::Outputs::new(self.projected.block(position, squares), squares, width);
                    let gradients = self.gradients.values_from(position * squares, 0);
                    let gradients = &mut gradients[..squares * self.projected.width];
                    for (output, gradient) in picked {
                        board.add_gradient(output, gradient, gradients);
                    }
                    continue;
                }
                for (output, gradient) in picked {
                    let start = self.part.weight.start + output * width;
                    add_scaled(sums, gradient, &weights[start..][..width]);
                    add_scaled(&mut weight_gradients[start..][..width], gradient, hidden);
                    if !self.part.bias.is_empty() {
                        weight_gradients[self.part.bias.start + output] += gradient;
                    }
                }
            }
        });
        if self.squares.is_some() {
            self.linear.backward(
                weights,
                &self.part,
                hidden,
                &self.gradients,
                weight_gradients,
                &mut self.input_gradients,
            );
        }
    }

    /// The head's ranges without the rows of an added value head.
    fn softmax_part(&self) -> PartRanges {
        let (PartRanges { weight, bias }, outputs) = (&self.part, self.softmaxes.iter().sum::<usize>());
        PartRanges {
            weight: weight.start..weight.start + outputs * self.width,
            bias: bias.start..bias.end.min(bias.start + outputs),
        }
    }

    /// Leaves the outputs' gradients in place of the outputs.
    pub fn cross_entropy(&mut self, weights: &[f32], hidden: &Matrix, targets: &Targets) -> CrossEntropy {
        let (part, outputs) = (self.softmax_part(), self.softmaxes.iter().sum::<usize>());
        let matrix = self.gradients.reshape(hidden.count, outputs.next_multiple_of(LANES));
        self.linear.forward(weights, &part, hidden, matrix, false);
        let (mut loss, mut correct, mut first_target) = (0.0, 0, 0);
        let mut probabilities = vec![0.0; matrix.width];
        vectorised!(self.simd, {
            for (position, row) in matrix.rows_mut().enumerate() {
                let count =
                    targets.rows[first_target..].iter().take_while(|&&own| own == position as i64).count();
                let columns = targets.columns[first_target..][..count].iter().map(|&column| column as usize);
                let own = columns.zip(&targets.weights[first_target..]);
                first_target += count;
                loss -= own.clone().map(|(column, weight)| f64::from(weight * row[column])).sum::<f64>();
                let (mut is_correct, mut end) = (true, 0);
                for (&size, &best) in
                    self.softmaxes.iter().zip(&targets.best[position * self.softmaxes.len()..])
                {
                    let place = end..end + size;
                    end = place.end;
                    let total: f32 =
                        own.clone().filter(|target| place.contains(&target.0)).map(|target| target.1).sum();
                    probabilities[..size].copy_from_slice(&row[place.clone()]);
                    let softmax = softmax::<S>(&mut probabilities, size, 1.0);
                    loss += f64::from(total * softmax.normaliser);
                    is_correct &= row.get(best as usize) == Some(&softmax.top);
                    row[place]
                        .iter_mut()
                        .zip(&probabilities)
                        .for_each(|(gradient, share)| *gradient = total * share);
                }
                correct += usize::from(is_correct);
                own.for_each(|(column, weight)| row[column] -= weight);
            }
        });
        CrossEntropy { loss: loss as f32, correct }
    }

    pub fn cross_entropy_backward(
        &mut self,
        weights: &[f32],
        hidden: &Matrix,
        gradient: f32,
        weight_gradients: &mut [f32],
    ) {
        vectorised!(self.simd, self.gradients.values_mut().iter_mut().for_each(|value| *value *= gradient));
        self.linear.backward(
            weights,
            &self.softmax_part(),
            hidden,
            &self.gradients,
            weight_gradients,
            &mut self.input_gradients,
        );
    }
}
