//! A step of cached decoding, written once over the kernels that each device supplies.

use herd_checkpoint::{Block, Config, NormPlace, Shape, Weights};

use crate::ModelError;

pub(crate) type Done = Result<(), ModelError>;

/// Works on three matrices with a row for each token: the f32 *stream*, the *operand* of the next matrix
/// product, in the model's precision, and the *product*.
pub(crate) trait Kernels {
    type Part;
    /// What the kernels need to be told of the tokens.
    type Batch;

    /// Sets the stream to the batch's tokens.
    fn embed(&mut self, batch: &Self::Batch, table: &Self::Part, positions: Option<&Self::Part>) -> Done;
    /// Sets the operand to the stream, normalised if there is a norm. A post-norm decoder's stream follows.
    fn normalise(&mut self, norm: Option<&Self::Part>) -> Done;
    /// Sets the product to the operand times this layer.
    fn project(&mut self, linear: &Self::Part) -> Done;
    /// Adds the operand times this layer to the stream.
    fn project_into_stream(&mut self, linear: &Self::Part) -> Done;
    /// Replaces the operand with the feed-forward activation of itself times this layer.
    fn project_and_activate(&mut self, linear: &Self::Part) -> Done;
    /// Normalises and rotates the product's queries and keys, caches its keys and values, and sets the operand
    /// to what its queries attend to.
    fn attend(&mut self, batch: &Self::Batch, layer: LayerAttention<Self::Part>) -> Done;
}

pub(crate) struct LayerAttention<'a, P> {
    /// The layer of the cache.
    pub number: usize,
    pub qk_norms: Option<&'a [P; 2]>,
    /// Whether to drop all other rows for good.
    pub only_wanted: bool,
}

/// What the sessions of a model on one device share.
pub(crate) struct Network<P> {
    /// Its layers are those of the cache. The board family keeps nothing, so all its layers take turns in one.
    pub shape: Shape,
    /// In the board family, how many rows a token is cut into.
    pub squares: Option<usize>,
    weights: Weights<P>,
}

impl<P> Network<P> {
    pub fn new(config: &Config, weights: Weights<P>) -> Network<P> {
        let squares = config.squares();
        let layers = if squares.is_some() { 1 } else { config.shape.layers };
        Network { shape: Shape { layers, ..config.shape }, squares, weights }
    }

    pub fn is_causal(&self) -> bool {
        self.squares.is_none()
    }

    pub fn layers(&self) -> usize {
        self.weights.blocks.len()
    }

    pub fn head(&self) -> &P {
        &self.weights.head
    }

    /// Leaves the head's input in the operand.
    pub fn run<K: Kernels<Part = P>>(&self, kernels: &mut K, batch: &K::Batch) -> Done {
        self.begin(kernels, batch)?;
        (0..self.layers()).try_for_each(|layer| {
            if self.shape.attention {
                kernels.attend(batch, self.attention(layer))?;
            }
            self.after_attention(kernels, layer)
        })
    }

    /// Up to the first attention.
    pub fn begin<K: Kernels<Part = P>>(&self, kernels: &mut K, batch: &K::Batch) -> Done {
        let (weights, first) = (&self.weights, &self.weights.blocks[0]);
        kernels.embed(batch, &weights.embedding, weights.positions.as_ref())?;
        kernels.normalise((self.shape.norm_place == NormPlace::Pre).then_some(first_norm(first)))?;
        project_qkv(kernels, first)
    }

    pub fn attention(&self, layer: usize) -> LayerAttention<'_, P> {
        LayerAttention {
            number: layer % self.shape.layers,
            qk_norms: self.weights.blocks[layer].attention.as_ref().and_then(|own| own.qk_norms.as_ref()),
            // Nothing reads the last layer's output except where a move is wanted.
            only_wanted: layer + 1 == self.layers() && self.is_causal(),
        }
    }

    /// Up to the next attention, or to the head.
    pub fn after_attention(&self, kernels: &mut impl Kernels<Part = P>, layer: usize) -> Done {
        let (block, next) = (&self.weights.blocks[layer], self.weights.blocks.get(layer + 1));
        let is_pre_norm = self.shape.norm_place == NormPlace::Pre;
        if let Some(attention) = &block.attention {
            kernels.project_into_stream(&attention.out)?;
            kernels.normalise(Some(if is_pre_norm { &block.feed_forward_norm } else { &attention.norm }))?;
        }
        kernels.project_and_activate(&block.up)?;
        kernels.project_into_stream(&block.down)?;
        kernels.normalise(match is_pre_norm {
            true => next.map(first_norm).or(self.weights.final_norm.as_ref()),
            false => Some(&block.feed_forward_norm),
        })?;
        next.map_or(Ok(()), |next| project_qkv(kernels, next))
    }
}

fn first_norm<P>(block: &Block<P>) -> &P {
    block.attention.as_ref().map_or(&block.feed_forward_norm, |attention| &attention.norm)
}

fn project_qkv<K: Kernels>(kernels: &mut K, block: &Block<K::Part>) -> Done {
    block.attention.as_ref().map_or(Ok(()), |attention| kernels.project(&attention.qkv))
}
