//! The kernels work on whole strips of 16 values, and take the heads together to be as wide as the stream.
//! A model of any other shape is widened with zeros as it loads, in a way that changes none of its outputs.

use std::borrow::Cow;

use herd_checkpoint::{Checkpoint, Config, FeedForward, Padding, Part, Positions, Role, Shape};

const STRIP: usize = 16;

/// The narrowest shape that holds this one and suits the kernels.
fn padded_shape(shape: &Shape) -> Shape {
    let suits = |head_width: &usize| {
        let width = shape.heads * head_width;
        head_width.is_multiple_of(2)
            && width >= shape.width
            && width.is_multiple_of(STRIP)
            && (shape.kv_heads() * head_width).is_multiple_of(STRIP / 2)
    };
    let head_width = (shape.head_width()..).find(suits).expect("a wide enough multiple of a strip suits");
    let width = shape.heads * head_width;
    Shape {
        width,
        head_width: shape.head_width.map(|_| head_width),
        feed_forward_width: shape.feed_forward_width.next_multiple_of(STRIP),
        padding: Padding { width: width - shape.width, head_width: head_width - shape.head_width() },
        ..*shape
    }
}

pub(crate) fn needs_padding(shape: &Shape) -> bool {
    padded_shape(shape) != *shape
}

pub(crate) fn padded(checkpoint: &Checkpoint) -> Cow<'_, Checkpoint> {
    let original = checkpoint.config();
    if !needs_padding(&original.shape) {
        return Cow::Borrowed(checkpoint);
    }
    let config = Config { shape: padded_shape(&original.shape), ..original.clone() };
    let mut values = vec![0.0; config.parameters()];
    for (part, wider) in original.parts().iter().zip(config.parts()) {
        let layout = Layout::of(part, &wider, original, &config.shape);
        let columns = Vec::from_iter(spread(part.columns, wider.columns, layout.column_groups));
        let weights = checkpoint.values()[part.weight_range()].chunks_exact(part.columns);
        let biases = &checkpoint.values()[part.bias_range()];
        let kept = layout.kept_rows;
        let spread_rows = spread(part.rows - kept, wider.rows - kept, layout.row_groups);
        let rows = (0..kept).chain(spread_rows.map(|row| kept + row));
        for (index, (weights, row)) in weights.zip(rows).enumerate() {
            let scale = if layout.scaled_rows.contains(&index) { layout.scale } else { 1.0 };
            let target = &mut values[wider.weight_range()][row * wider.columns..];
            weights.iter().zip(&columns).for_each(|(weight, &column)| target[column] = weight * scale);
            if let Some(bias) = biases.get(index) {
                values[wider.bias_range()][row] = bias * scale;
            }
        }
    }
    // A weight that overflows by its scale would overflow in the first product too.
    values.iter_mut().for_each(|value| *value = value.clamp(f32::MIN, f32::MAX));
    Cow::Owned(Checkpoint::new(config, values).expect("the values are finite"))
}

/// Where each of `count` values goes, when each of their equal groups is padded at its end.
fn spread(count: usize, padded: usize, groups: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |index| index / (count / groups) * (padded / groups) + index % (count / groups))
}

/// How one part's rows and columns are grouped, and which rows make up for a kernel's wider divisor.
struct Layout {
    /// The first rows, which come before the groups.
    kept_rows: usize,
    row_groups: usize,
    column_groups: usize,
    scaled_rows: std::ops::Range<usize>,
    scale: f32,
}

impl Layout {
    fn of(part: &Part, wider: &Part, config: &Config, padded: &Shape) -> Layout {
        let shape = &config.shape;
        let plain = Layout { kept_rows: 0, row_groups: 1, column_groups: 1, scaled_rows: 0..0, scale: 1.0 };
        // RoPE pairs a head's first half with its second, so each half is padded.
        let halves = if shape.positions == Positions::Rope { 2 } else { 1 };
        // Attention and the norms of heads divide by the root of the padded width.
        let root = |wide: usize, narrow: usize| (wide as f32 / narrow as f32).sqrt();
        let scale = root(padded.head_width(), shape.head_width());
        match part.name().rsplit('.').next() {
            Some("qkv") => {
                let normalised_keys = if shape.qk_norm { shape.kv_width() } else { 0 };
                let row_groups = (shape.heads + 2 * shape.kv_heads()) * halves;
                Layout { row_groups, scaled_rows: 0..shape.query_width() + normalised_keys, scale, ..plain }
            }
            // A normalised query keeps its scale, which attention needs. A key must lose it.
            Some("query_norm") => Layout { row_groups: halves, ..plain },
            Some("key_norm") => {
                Layout { row_groups: halves, scaled_rows: 0..part.rows, scale: scale.recip(), ..plain }
            }
            Some("attention_out") => Layout { column_groups: shape.heads * halves, ..plain },
            Some("up") if shape.feed_forward == FeedForward::Swiglu => Layout { row_groups: 2, ..plain },
            _ if part.role == Role::Head && config.squares().is_some() => {
                let [pooled, step, _] = herd_encoding::squares::head_rows(shape.width);
                let scale = root((wider.rows - pooled) / 2, step);
                Layout {
                    kept_rows: pooled,
                    row_groups: 2,
                    scaled_rows: pooled..pooled + step,
                    scale,
                    ..plain
                }
            }
            _ => plain,
        }
    }
}
