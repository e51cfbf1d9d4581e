//! Chess Llama and ChessGPT, as `transformers` saves them.

use std::collections::{BTreeMap, BTreeSet};

use herd_encoding::{MAX_TOKENS, VALUE_OUTPUTS};
use herd_rules::Game;
use safetensors::{SafeTensors, tensor::TensorView};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    assembly::{RawTensor, SourceLayer, Tensors, sources_by_table},
    field_error, size, sizes, unsupported,
};
use crate::{Checkpoint, CheckpointError, Config, Family, Part, Shape, source::Source};

/// Llama has no place for a value head, so that is a file of its own, which `transformers` does not read.
pub(super) const VALUE_HEAD_FILE: &str = "value_head.safetensors";
pub(super) const VALUE_HEAD_TENSOR: &str = "value_head.weight";

pub(super) const LLAMA_SIZES: [&str; 5] = [
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "intermediate_size",
    "max_position_embeddings",
];

const LLAMA_NAMES: &[(&str, &[&str])] = &[
    ("embedding", &["model.embed_tokens"]),
    ("attention_norm", &["model.layers.#.input_layernorm"]),
    (
        "qkv",
        &[
            "model.layers.#.self_attn.q_proj",
            "model.layers.#.self_attn.k_proj",
            "model.layers.#.self_attn.v_proj",
        ],
    ),
    ("attention_out", &["model.layers.#.self_attn.o_proj"]),
    ("feed_forward_norm", &["model.layers.#.post_attention_layernorm"]),
    ("up", &["model.layers.#.mlp.gate_proj", "model.layers.#.mlp.up_proj"]),
    ("down", &["model.layers.#.mlp.down_proj"]),
    ("final_norm", &["model.norm"]),
    ("head", &["lm_head"]),
];

const GPT_NAMES: &[(&str, &[&str])] = &[
    ("embedding", &["model.embed_tokens"]),
    ("attention_norm", &["model.blocks.#.ln1"]),
    ("qkv", &["model.blocks.#.attn.qkv"]),
    ("query_norm", &["model.blocks.#.attn.q_norm"]),
    ("key_norm", &["model.blocks.#.attn.k_norm"]),
    ("attention_out", &["model.blocks.#.attn.proj"]),
    ("feed_forward_norm", &["model.blocks.#.ln2"]),
    ("up", &["model.blocks.#.ffn.w1", "model.blocks.#.ffn.w3"]),
    ("down", &["model.blocks.#.ffn.w2"]),
    ("final_norm", &["model.ln_f"]),
    ("head", &["lm_head"]),
];

pub(super) fn llama_pieces(shape: &Shape, part: &Part) -> Vec<SourceLayer> {
    let qkv_rows = [shape.query_width(), shape.kv_width(), shape.kv_width()];
    sources_by_table(LLAMA_NAMES, part, part.name().ends_with("qkv").then_some(&qkv_rows))
}

pub(crate) fn read(source: &dyn Source, settings: &Value) -> Result<Checkpoint, CheckpointError> {
    let (family, mut shape, ids) = match settings["model_type"].as_str() {
        Some("llama") => {
            (Family::ChessLlama, llama_shape(settings)?, llama_ids(&source.json("tokenizer.json")?))
        }
        Some("chessgpt") => {
            let shape = Shape::of(
                Family::Chessgpt,
                sizes(settings, ["d_model", "n_layers", "n_heads", "d_ff", "max_seq_len"])?,
            );
            (Family::Chessgpt, shape, source.json("vocab.json")?)
        }
        _ => {
            let named = [&settings["architectures"][0], &settings["model_type"]]
                .into_iter()
                .find(|name| name.is_string());
            let name = named.map_or("that config.json describes".into(), Value::to_string);
            return Err(unsupported(format!(
                "the architecture {name} is not LlamaForCausalLM or ChessGPTForCausalLM"
            )));
        }
    };
    read_options(settings, &mut shape)?;
    let tokens = tokens_in_order(&ids, size(settings, "vocab_size")?)?;
    let game = if tokens.iter().any(|token| token == "a0a1") { Game::Xiangqi } else { Game::Chess };
    let mut config = Config::with_tokens(game, family, shape, tokens)?;
    config.origin = serde_json::from_value(settings["herd_origin"].clone()).unwrap_or_default();

    let files = weight_files(source)?
        .into_iter()
        .map(|name| Ok((source.require(&name)?, name)))
        .collect::<Result<Vec<_>, CheckpointError>>()?;
    let mut tensors = BTreeMap::new();
    for (bytes, name) in &files {
        tensors.extend(tensors_in(name, bytes)?);
    }
    // Some savers write a tied head out again. One that differs is left to be refused.
    let bytes_of = |name: &str| tensors.get(name).map(|tensor: &RawTensor| tensor.bytes);
    if shape.tied && bytes_of("lm_head.weight") == bytes_of("model.embed_tokens.weight") {
        tensors.remove("lm_head.weight");
    }
    let spare = |name: &str| ["freqs_cos", "freqs_sin", "inv_freq"].iter().any(|table| name.ends_with(table));
    match family {
        Family::ChessLlama => {
            let llama =
                Tensors(tensors).assemble(config, |part| llama_pieces(&shape, part), |_, _| {}, spare)?;
            add_value_head(llama, source)
        }
        _ => Tensors(tensors).assemble(
            config,
            |part| sources_by_table(GPT_NAMES, part, None),
            |part, weight| split_pairs(&shape, part, weight),
            spare,
        ),
    }
}

fn tensors_in<'a>(name: &str, bytes: &'a [u8]) -> Result<BTreeMap<String, RawTensor<'a>>, CheckpointError> {
    let file =
        SafeTensors::deserialize(bytes).map_err(|cause| CheckpointError::Safetensors(name.into(), cause))?;
    let raw = |view: TensorView<'a>| RawTensor {
        kind: view.dtype(),
        sides: view.shape().into(),
        bytes: view.data(),
    };
    Ok(file.tensors().into_iter().map(|(name, view)| (name, raw(view))).collect())
}

/// Leaves the model as it is if the source has no value head.
fn add_value_head(llama: Checkpoint, source: &dyn Source) -> Result<Checkpoint, CheckpointError> {
    let Some(bytes) = source.read(VALUE_HEAD_FILE)? else { return Ok(llama) };
    let sides = [VALUE_OUTPUTS, llama.config().shape.width];
    let rows = Tensors(tensors_in(VALUE_HEAD_FILE, &bytes)?).take(VALUE_HEAD_TENSOR, &sides, false)?;
    let llama = llama.with_value_head();
    let mut values = llama.values().to_vec();
    values[llama.value_rows().expect("a value head was added")].copy_from_slice(&rows);
    Checkpoint::new(llama.config().clone(), values)
}

fn llama_shape(settings: &Value) -> Result<Shape, CheckpointError> {
    let mut shape = Shape::of(Family::ChessLlama, sizes(settings, LLAMA_SIZES)?);
    shape.kv_heads = settings["num_key_value_heads"]
        .as_u64()
        .map(|heads| heads as usize)
        .filter(|&heads| heads != shape.heads);
    let head_width: Option<usize> = optional(settings, "head_dim", "a whole number")?;
    shape.head_width = head_width.filter(|&given| given.checked_mul(shape.heads) != Some(shape.width));
    let usual = [("hidden_act", json!("silu")), ("attention_bias", json!(false)), ("mlp_bias", json!(false))];
    if let Some((name, wanted)) =
        usual.iter().find(|(name, wanted)| ![&Value::Null, wanted].contains(&&settings[name]))
    {
        return Err(field_error(name, settings, &wanted.to_string()));
    }
    Ok(shape)
}

fn optional<T: DeserializeOwned>(
    settings: &Value,
    name: &str,
    wanted: &str,
) -> Result<Option<T>, CheckpointError> {
    serde_json::from_value(settings[name].clone()).map_err(|_| field_error(name, settings, wanted))
}

/// The settings that both families may give, or leave at their usual values.
fn read_options(settings: &Value, shape: &mut Shape) -> Result<(), CheckpointError> {
    let rope = &settings["rope_parameters"];
    optional::<()>(settings, "rope_scaling", "null")?;
    if optional::<String>(rope, "rope_type", "text")?.is_some_and(|kind| kind != "default") {
        return Err(field_error("rope_type", rope, "\"default\""));
    }
    let theta = optional(rope, "rope_theta", "a number")?.or(optional(settings, "rope_theta", "a number")?);
    shape.rope_theta = theta.unwrap_or(shape.rope_theta);
    shape.norm_epsilon = optional(settings, "rms_norm_eps", "a number")?.unwrap_or(shape.norm_epsilon);
    shape.tied = optional(settings, "tie_word_embeddings", "true or false")?.unwrap_or(shape.tied);
    Ok(())
}

/// Special tokens may be listed only among the added ones.
fn llama_ids(tokenizer: &Value) -> Value {
    let mut ids = tokenizer["model"]["vocab"].as_object().cloned().unwrap_or_default();
    let added = tokenizer["added_tokens"].as_array().into_iter().flatten();
    ids.extend(added.filter_map(|token| Some((token["content"].as_str()?.to_owned(), token["id"].clone()))));
    ids.into()
}

/// Ids that no token has get an empty one.
fn tokens_in_order(ids: &Value, count: usize) -> Result<Vec<String>, CheckpointError> {
    if count > MAX_TOKENS {
        return Err(unsupported(format!(
            "the field vocab_size is {count}: that is a vocabulary of text, not of moves"
        )));
    }
    let mut tokens = vec![String::new(); count];
    for (token, id) in ids.as_object().into_iter().flatten() {
        let slot = id.as_u64().and_then(|id| tokens.get_mut(id as usize));
        token.clone_into(slot.ok_or_else(|| {
            unsupported(format!("the token {token:?} has the id {id}, and vocab_size is {count}"))
        })?);
    }
    Ok(tokens)
}

fn weight_files(source: &dyn Source) -> Result<BTreeSet<String>, CheckpointError> {
    const INDEX: &str = "model.safetensors.index.json";
    if source.read(INDEX)?.is_none() {
        return Ok(["model.safetensors".into()].into());
    }
    let plain = |shard: &Value| match shard.as_str() {
        Some(name) if !name.contains(['/', '\\', '?', '#', '%']) => Ok(name.to_owned()),
        _ => Err(unsupported(format!("{INDEX} names {shard}, which is no file beside it"))),
    };
    source.json(INDEX)?["weight_map"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(_, shard)| plain(shard))
        .collect()
}

/// ChessGPT rotates adjacent pairs. Putting each head's even rows before its odd ones, in queries and keys
/// alike, makes that the decoder's rotation of halves.
fn split_pairs(shape: &Shape, part: &Part, weight: &mut [f32]) {
    let rows = match part.name().rsplit('.').next() {
        Some("qkv") => 2 * shape.width,
        Some("query_norm" | "key_norm") => part.rows,
        _ => return,
    };
    for head in weight[..rows * part.columns].chunks_exact_mut(shape.head_width() * part.columns) {
        let rows = || head.chunks_exact(part.columns);
        let reordered: Vec<f32> =
            rows().step_by(2).chain(rows().skip(1).step_by(2)).flatten().copied().collect();
        head.copy_from_slice(&reordered);
    }
}
