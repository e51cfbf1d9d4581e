//! A `chess-llama` model as a folder that `transformers` loads.

use std::collections::HashMap;

use herd_encoding::VALUE_OUTPUTS;
use safetensors::{Dtype, tensor::TensorView};
use serde_json::{Value, json};

use super::hugging_face::{LLAMA_SIZES, VALUE_HEAD_FILE, VALUE_HEAD_TENSOR, llama_pieces};
use crate::{Checkpoint, Config, Family, Role, Shape};

/// Each file's name and contents, or `None` for a model that Llama's code cannot run.
pub(crate) fn files(checkpoint: &Checkpoint) -> Option<Vec<(&'static str, Vec<u8>)>> {
    let (config, shape) = (checkpoint.config(), checkpoint.config().shape);
    let sizes = [shape.width, shape.layers, shape.heads, shape.feed_forward_width, shape.context];
    let Shape { kv_heads, head_width, norm_epsilon, rope_theta, tied, .. } = shape;
    if (config.family, shape)
        != (
            Family::ChessLlama,
            Shape {
                kv_heads,
                head_width,
                norm_epsilon,
                rope_theta,
                tied,
                ..Shape::of(Family::ChessLlama, sizes)
            },
        )
    {
        return None;
    }
    let mut views = Vec::new();
    // A value head's rows come last, and are left over here.
    for part in (Config { added_value_head: false, ..config.clone() }).parts() {
        let mut values = checkpoint.tensor(&part.weight_name());
        for (layer, rows) in llama_pieces(&shape, &part) {
            let sides = if part.role == Role::Norm { vec![rows] } else { vec![rows, part.columns] };
            let view = TensorView::new(
                Dtype::F32,
                sides,
                bytemuck::cast_slice(values.split_off(..rows * part.columns)?),
            );
            views.push((format!("{layer}.weight"), view.ok()?));
        }
    }
    let weights =
        safetensors::serialize(views, Some(HashMap::from([("format".into(), "pt".into())]))).ok()?;

    let tokens = &config.vocabulary.tokens;
    let id = |token: &str| tokens.iter().position(|known| known == token);
    let mut settings = json!({
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_act": "silu", "dtype": "float32",
        "vocab_size": tokens.len(), "num_key_value_heads": shape.kv_heads(), "head_dim": shape.head_width(),
        "rms_norm_eps": norm_epsilon, "tie_word_embeddings": tied,
        // Under both the older name and the newer.
        "rope_theta": rope_theta, "rope_parameters": { "rope_type": "default", "rope_theta": rope_theta },
        "bos_token_id": id("<s>"), "eos_token_id": id("</s>"), "pad_token_id": id("<pad>"),
        "herd_origin": config.origin,
    });
    LLAMA_SIZES.into_iter().zip(sizes).for_each(|(name, size)| settings[name] = size.into());
    let vocabulary = Value::from_iter(tokens.iter().zip(0..).filter(|(token, _)| !token.is_empty()));
    let tokenizer = json!({
        "version": "1.0", "added_tokens": [], "pre_tokenizer": { "type": "WhitespaceSplit" },
        // Transformers.js refuses a tokenizer that leaves these out.
        "normalizer": null, "post_processor": null, "decoder": null,
        "model": { "type": "WordLevel", "vocab": vocabulary, "unk_token": "<unk>" },
    });
    let mut tokenizer_settings =
        json!({ "tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": shape.context });
    for (role, token) in
        [("unk_token", "<unk>"), ("bos_token", "<s>"), ("eos_token", "</s>"), ("pad_token", "<pad>")]
    {
        tokenizer_settings[role] = id(token).map(|_| token).into();
    }
    let text = |value: Value| format!("{value:#}\n").into_bytes();
    let mut files = vec![
        ("model.safetensors", weights),
        ("tokenizer.json", text(tokenizer)),
        ("tokenizer_config.json", text(tokenizer_settings)),
        ("config.json", text(settings)),
    ];
    if let Some(rows) = checkpoint.value_rows() {
        let bytes = bytemuck::cast_slice(&checkpoint.values()[rows]);
        let view = TensorView::new(Dtype::F32, vec![VALUE_OUTPUTS, shape.width], bytes).ok()?;
        // Before `config.json`, so that a folder is not a checkpoint until it is whole.
        files.insert(0, (VALUE_HEAD_FILE, safetensors::serialize([(VALUE_HEAD_TENSOR, view)], None).ok()?));
    }
    Some(files)
}
