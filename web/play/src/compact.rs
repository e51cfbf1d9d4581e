//! A checkpoint as a browser downloads it: one safetensors file, whose matrices may be in int8.
//!
//! It is only ever read by the Herd that wrote it, so it is not a stored format.

use std::collections::HashMap;

use herd_checkpoint::{Checkpoint, CheckpointError, Config, Origin};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

/// The file's name in a site.
pub const WEIGHTS_FILE: &str = "weights.safetensors";
const CONFIG_KEY: &str = "config";

fn scales_name(tensor: &str) -> String {
    format!("{tensor}.scales")
}

/// Each row has a scale of its own, as in the kernels, so that they round these weights no further.
fn quantise(matrix: &[f32], columns: usize) -> (Vec<u8>, Vec<f32>) {
    let mut bytes = Vec::with_capacity(matrix.len());
    let mut scales = Vec::new();
    for row in matrix.chunks_exact(columns) {
        let largest = row.iter().fold(0f32, |largest, weight| largest.max(weight.abs()));
        let scale = (largest / f32::from(i8::MAX)).max(f32::MIN_POSITIVE);
        bytes.extend(row.iter().map(|weight| ((weight / scale).round() as i8).cast_unsigned()));
        scales.push(scale);
    }
    (bytes, scales)
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

/// The file is made to be published, so it leaves out the origin, which names the owner's files.
pub fn to_compact(checkpoint: &Checkpoint, in_int8: bool) -> Vec<u8> {
    let mut tensors = Vec::new();
    for (name, dimensions) in checkpoint.config().tensors() {
        let values = checkpoint.tensor(&name);
        match dimensions[..] {
            [rows, columns] if in_int8 => {
                let (bytes, scales) = quantise(values, columns);
                tensors.push((
                    scales_name(&name),
                    Dtype::F32,
                    vec![rows],
                    bytemuck::cast_slice(&scales).into(),
                ));
                tensors.push((name, Dtype::I8, dimensions, bytes));
            }
            _ => tensors.push((name, Dtype::F32, dimensions, bytemuck::cast_slice(values).into())),
        }
    }
    let views = tensors.iter().map(|(name, dtype, dimensions, bytes)| {
        (name, TensorView::new(*dtype, dimensions.clone(), bytes).expect("the tensor fits its dimensions"))
    });
    let config = Config { origin: Origin::default(), ..checkpoint.config().clone() };
    let config = serde_json::to_string(&config).expect("a configuration serialises");
    safetensors::serialize(views, Some(HashMap::from([(CONFIG_KEY.to_owned(), config)])))
        .expect("plain tensors serialise")
}

pub fn from_compact(compact: &[u8]) -> Result<Checkpoint, CheckpointError> {
    let bad_weights = |cause| CheckpointError::Safetensors(WEIGHTS_FILE.into(), cause);
    let bad_config = |cause| CheckpointError::Json(WEIGHTS_FILE.into(), cause);
    let (_, header) = SafeTensors::read_metadata(compact).map_err(bad_weights)?;
    let config = header.metadata().as_ref().and_then(|metadata| metadata.get(CONFIG_KEY));
    let config: Config = serde_json::from_str(config.map_or("", String::as_str)).map_err(bad_config)?;
    config.shape.check()?;
    let file = SafeTensors::deserialize(compact).map_err(bad_weights)?;
    // A weight takes a byte or more, which bounds what a damaged configuration can reserve.
    let mut values = Vec::with_capacity(config.parameters().min(compact.len()));
    for (name, place) in config.tensor_ranges() {
        let tensor = file.tensor(&name).map_err(bad_weights)?;
        match (tensor.dtype(), tensor.shape()) {
            (Dtype::I8, &[_, columns]) if columns > 0 => {
                let scales = file.tensor(&scales_name(&name)).map_err(bad_weights)?;
                for (row, scale) in tensor.data().chunks_exact(columns).zip(floats(scales.data())) {
                    values.extend(row.iter().map(|byte| f32::from(byte.cast_signed()) * scale));
                }
            }
            (Dtype::F32, _) => values.extend(floats(tensor.data())),
            _ => {}
        }
        if values.len() != place.end {
            return Err(CheckpointError::Tensor { name, problem: "has the wrong type or size".into() });
        }
    }
    Checkpoint::new(config, values)
}
