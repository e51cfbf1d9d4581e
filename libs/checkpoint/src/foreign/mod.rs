//! Other programs' checkpoints: Hugging Face folders in and out, and PyTorch Lightning files in.

mod assembly;
mod hugging_face;
mod lightning;
mod llama_export;
mod pickle;

use serde_json::Value;

use crate::CheckpointError;
pub(crate) use hugging_face::read as read_hugging_face;
pub(crate) use lightning::read as read_lightning;
pub(crate) use llama_export::files as llama_files;

fn unsupported(cause: impl ToString) -> CheckpointError {
    CheckpointError::Unsupported(cause.to_string())
}

fn field_error(name: &str, settings: &Value, wanted: &str) -> CheckpointError {
    match &settings[name] {
        Value::Null => unsupported(format!("the field {name} is missing")),
        found => unsupported(format!("the field {name} is {found}, and Herd needs {wanted}")),
    }
}

fn size(settings: &Value, name: &str) -> Result<usize, CheckpointError> {
    settings[name]
        .as_u64()
        .map(|size| size as usize)
        .ok_or_else(|| field_error(name, settings, "a whole number"))
}

/// Width, layers, heads, feed-forward width and context, under these names.
fn sizes(settings: &Value, names: [&str; 5]) -> Result<[usize; 5], CheckpointError> {
    let [width, layers, heads, inner, context] = names.map(|name| size(settings, name));
    Ok([width?, layers?, heads?, inner?, context?.min(32_768)])
}
