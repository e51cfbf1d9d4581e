//! ElephantFormer, as PyTorch Lightning saves it: a zip of one pickle and the tensors' raw storage.

use std::{
    collections::BTreeMap,
    io::{Cursor, Read},
};

use herd_rules::Game;
use safetensors::Dtype;
use serde_json::Value;

use super::{
    assembly::{RawTensor, Tensors, sources_by_table},
    pickle::{Id, Object, Pickle},
    sizes, unsupported,
};
use crate::{Checkpoint, CheckpointError, Config, Family, Part, Shape};

/// Tensors are not in the pickle, so even a large model's is small.
const MAX_PICKLE_BYTES: u64 = 16 << 20;

const NAMES: &[(&str, &[&str])] = &[
    ("embedding", &["model.token_embedding"]),
    ("positions", &["model.positional_encoding"]),
    ("attention_norm", &["model.transformer_encoder.layers.#.norm1"]),
    ("qkv", &["model.transformer_encoder.layers.#.self_attn.in_proj_"]),
    ("attention_out", &["model.transformer_encoder.layers.#.self_attn.out_proj"]),
    ("feed_forward_norm", &["model.transformer_encoder.layers.#.norm2"]),
    ("up", &["model.transformer_encoder.layers.#.linear1"]),
    ("down", &["model.transformer_encoder.layers.#.linear2"]),
    ("head", &["model.head_fx", "model.head_fy", "model.head_tx", "model.head_ty"]),
];

pub(crate) fn read(file: &[u8]) -> Result<Checkpoint, CheckpointError> {
    let damaged =
        |cause: &dyn std::fmt::Display| unsupported(format!("it is not a whole PyTorch checkpoint: {cause}"));
    let mut zip = zip::ZipArchive::new(Cursor::new(file)).map_err(|cause| damaged(&cause))?;
    let folder = zip
        .file_names()
        .find_map(|name| name.strip_suffix("data.pkl"))
        .ok_or_else(|| damaged(&"it has no data.pkl"))?
        .to_owned();
    let mut entry = |name: &str, limit: u64| {
        let (entry, mut bytes) = (
            zip.by_name(&format!("{folder}{name}")).map_err(|cause| damaged(&format!("{name}: {cause}")))?,
            Vec::new(),
        );
        entry
            .take(limit)
            .read_to_end(&mut bytes)
            .map(|_| bytes)
            .map_err(|cause| damaged(&format!("{name}: {cause}")))
    };
    let pickle = Pickle::parse(&entry("data.pkl", MAX_PICKLE_BYTES)?).map_err(|cause| damaged(&cause))?;
    let section = |name: &str| {
        let found = pickle
            .entries(pickle.root)
            .find(|&(key, _)| key == name)
            .map(|(_, section)| pickle.entries(section));
        found.ok_or_else(|| {
            unsupported(format!("it has no {name}, so it is not a Lightning checkpoint of ElephantFormer"))
        })
    };
    let settings: Value =
        section("hyper_parameters")?.map(|(name, value)| (name, pickle.count(value))).collect();
    let shape = Shape::of(
        Family::Elephantformer,
        sizes(&settings, ["d_model", "num_encoder_layers", "nhead", "dim_feedforward", "max_seq_len"])?,
    );
    let config = Config::new(Game::Xiangqi, Family::Elephantformer, shape)?;

    // Tensors may share a storage, and storages a stretch of the zip, so a small file could describe a huge model.
    if config.parameters() > file.len() {
        return Err(damaged(&format!("it is too small for {} parameters", config.parameters())));
    }
    let (mut views, mut storages, mut unread) = (Vec::new(), BTreeMap::new(), file.len());
    for (name, tensor) in section("state_dict")? {
        let wrong = || CheckpointError::Tensor {
            name: name.to_owned(),
            problem: "is not a plain tensor of floats".into(),
        };
        let view = View::of(&pickle, tensor).ok_or_else(wrong)?;
        if !storages.contains_key(view.storage) {
            let storage = entry(&format!("data/{}", view.storage), unread as u64)?;
            unread -= storage.len();
            storages.insert(view.storage, storage);
        }
        views.push((name, view, wrong()));
    }
    let raw = |(name, view, wrong): (&str, View, CheckpointError)| {
        let bytes = view.bytes(&storages[view.storage]).ok_or(wrong)?;
        Ok((name.to_owned(), RawTensor { kind: view.kind, sides: view.sides, bytes }))
    };
    let sources = |part: &Part| {
        sources_by_table(NAMES, part, (part.name() == "head").then_some(&herd_encoding::COORDINATE_HEADS))
    };
    // The original multiplies its embeddings at every use. Doing it once comes to the same.
    let scale_embedding = |part: &Part, weight: &mut [f32]| {
        let scale = if part.name() == "embedding" { (shape.width as f32).sqrt() } else { 1.0 };
        weight.iter_mut().for_each(|value| *value *= scale);
    };
    Tensors(views.into_iter().map(raw).collect::<Result<_, CheckpointError>>()?).assemble(
        config,
        sources,
        scale_embedding,
        |_| false,
    )
}

/// Where a tensor's values are.
struct View<'a> {
    storage: &'a str,
    kind: Dtype,
    offset: usize,
    sides: Vec<usize>,
}

impl<'a> View<'a> {
    /// Reads the arguments of `torch._utils._rebuild_tensor_v2`, for a tensor whose rows lie one after another.
    fn of(pickle: &'a Pickle, tensor: Id) -> Option<View<'a>> {
        let &Object::Call { function, arguments, .. } = pickle.get(tensor) else { return None };
        let (&[storage, offset, sides, strides, ..], Some("torch._utils _rebuild_tensor_v2")) =
            (pickle.items(arguments), pickle.text(function))
        else {
            return None;
        };
        let &[_, kind, storage, ..] = pickle.items(storage) else { return None };
        let kind = match pickle.text(kind)? {
            "torch FloatStorage" => Dtype::F32,
            "torch HalfStorage" => Dtype::F16,
            "torch BFloat16Storage" => Dtype::BF16,
            _ => return None,
        };
        let counts = |list| {
            let items = Some(pickle.items(list)).filter(|items| items.len() <= 2)?;
            items.iter().map(|&item| pickle.count(item)).collect::<Option<Vec<_>>>()
        };
        let (sides, strides) = (counts(sides)?, counts(strides)?);
        let is_dense = strides.last().is_none_or(|&last| last == 1)
            && (sides.len() < 2 || strides.first() == sides.last());
        is_dense.then_some(View {
            storage: pickle.text(storage)?,
            kind,
            offset: pickle.count(offset)?,
            sides,
        })
    }

    fn bytes<'b>(&self, storage: &'b [u8]) -> Option<&'b [u8]> {
        let size = self.kind.bitsize() / 8;
        let length = self.sides.iter().try_fold(size, |length, &side| length.checked_mul(side))?;
        storage.get(self.offset.checked_mul(size)?..)?.get(..length)
    }
}
