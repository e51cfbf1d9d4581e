mod support;

use std::{collections::HashMap, fs, path::Path};

use herd_checkpoint::{Checkpoint, Config, Family, Preset, Shape};
use herd_rules::Game;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use support::{lightning_pickle, write_lightning};

fn refusal(path: &Path) -> String {
    Checkpoint::load(path).map(drop).unwrap_err().to_string()
}

#[test]
fn the_presets_have_the_published_sizes() {
    let config = |name, game| {
        Preset::named(name).map(|preset| Config::new(game, preset.family, preset.shape).unwrap()).unwrap()
    };
    assert_eq!(config("elephantformer", Game::Xiangqi).parameters(), 4_889_894);
    assert_eq!(config("chess-llama", Game::Chess).parameters(), 23_001_600);
    assert_eq!(config("chessgpt", Game::Chess).parameters(), 432_087_168);
    assert_eq!(config("chessgpt", Game::Xiangqi).vocabulary.tokens.len(), 3 + 2086);
}

fn llama(game: Game) -> Checkpoint {
    let shape = Shape {
        kv_heads: Some(2),
        tied: game == Game::Xiangqi,
        head_width: (game == Game::Chess).then_some(6),
        ..Shape::of(Family::ChessLlama, [32, 2, 4, 43, 70])
    };
    Checkpoint::initial(Config::new(game, Family::ChessLlama, shape).unwrap(), 1)
}

#[test]
fn an_exported_llama_reads_back_whole() {
    for game in [Game::Chess, Game::Xiangqi] {
        let (folder, checkpoint) = (tempfile::tempdir().unwrap(), llama(game));
        checkpoint.save(folder.path()).unwrap();
        assert!(fs::read_to_string(folder.path().join("config.json")).unwrap().contains("LlamaForCausalLM"));
        assert!(
            Checkpoint::load(&folder.path().join("model.safetensors")).unwrap().to_bundle()
                == checkpoint.to_bundle()
        );
    }
}

#[test]
fn an_exported_llama_keeps_its_value_head_in_a_file_of_its_own() {
    for game in [Game::Chess, Game::Xiangqi] {
        let (folder, valued) = (tempfile::tempdir().unwrap(), llama(game).with_value_head());
        assert_eq!(valued.values().len(), llama(game).values().len() + 3 * 32);
        let values = valued.values().iter().map(|&value| if value == 0.0 { 0.5 } else { value }).collect();
        let valued = Checkpoint::new(valued.config().clone(), values).unwrap();
        valued.save(folder.path()).unwrap();
        assert!(Checkpoint::load(folder.path()).unwrap().to_bundle() == valued.to_bundle());

        let head = folder.path().join("value_head.safetensors");
        fs::write(&head, "cut short").unwrap();
        assert!(refusal(folder.path()).contains("value_head.safetensors is damaged"));
        fs::remove_file(head).unwrap();
        assert!(Checkpoint::load(folder.path()).unwrap().to_bundle() == llama(game).to_bundle());
    }
}

#[test]
fn other_files_in_a_folder_are_neither_taken_for_its_model_nor_disturbed() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("config.json"), "someone else's").unwrap();
    assert!(llama(Game::Chess).save(folder.path()).is_err());
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    fs::write(folder.path().join("epoch3.safetensors"), "").unwrap();
    assert!(refusal(&folder.path().join("epoch3.safetensors")).contains("not a checkpoint by itself"));
}

#[test]
fn shards_of_f16_and_bf16_read_to_their_rounding() {
    let (folder, checkpoint) = (tempfile::tempdir().unwrap(), llama(Game::Chess));
    checkpoint.save(folder.path()).unwrap();
    let whole = fs::read(folder.path().join("model.safetensors")).unwrap();
    fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    let mut index = HashMap::new();
    for (number, (name, view)) in SafeTensors::deserialize(&whole).unwrap().tensors().into_iter().enumerate()
    {
        let kind = [Dtype::F16, Dtype::BF16][number % 2];
        let narrow = |value| {
            if kind == Dtype::F16 {
                half::f16::from_f32(value).to_le_bytes()
            } else {
                half::bf16::from_f32(value).to_le_bytes()
            }
        };
        let bytes: Vec<u8> =
            view.data().as_chunks().0.iter().flat_map(|&bytes| narrow(f32::from_le_bytes(bytes))).collect();
        let shard = safetensors::serialize(
            [(&name, TensorView::new(kind, view.shape().into(), &bytes).unwrap())],
            None,
        )
        .unwrap();
        fs::write(folder.path().join(format!("{number}.safetensors")), shard).unwrap();
        index.insert(name, format!("{number}.safetensors"));
    }
    let write_index = |index: &HashMap<_, _>| {
        fs::write(
            folder.path().join("model.safetensors.index.json"),
            serde_json::json!({ "weight_map": index }).to_string(),
        )
        .unwrap();
    };
    write_index(&index);
    let read = Checkpoint::load(folder.path()).unwrap();
    assert!(
        read.values()
            .iter()
            .zip(checkpoint.values())
            .all(|(read, true_value)| (read - true_value).abs() < 2e-4)
    );

    index.remove("lm_head.weight");
    write_index(&index);
    assert!(refusal(folder.path()).contains("lm_head.weight is missing"));
    index.insert("lm_head.weight".into(), "../elsewhere".into());
    write_index(&index);
    assert!(refusal(folder.path()).contains("no file beside it"));
}

#[test]
fn what_herd_cannot_run_exactly_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    llama(Game::Chess).save(folder.path()).unwrap();
    for (file, from, to, cause) in [
        ("config.json", "\"llama\"", "\"gpt2\"", "is not LlamaForCausalLM"),
        ("config.json", "\"silu\"", "\"gelu\"", "hidden_act is \"gelu\""),
        ("config.json", "\"default\"", "\"yarn\"", "rope_type is \"yarn\""),
        ("config.json", "\"hidden_size\"", "\"size\"", "hidden_size is missing"),
        (
            "config.json",
            "\"num_hidden_layers\": 2",
            "\"num_hidden_layers\": 1",
            "model.layers.1.input_layernorm.weight has no place",
        ),
        (
            "config.json",
            "\"intermediate_size\": 43",
            "\"intermediate_size\": 64",
            "gate_proj.weight is [43, 32], not [64, 32]",
        ),
        (
            "config.json",
            "\"tie_word_embeddings\": false",
            "\"tie_word_embeddings\": true",
            "lm_head.weight has no place",
        ),
        ("config.json", "10000.0", "\"500\"", "rope_theta is \"500\""),
        ("tokenizer.json", "\"e2e4\"", "\"e4\"", "no token \"e2e4\""),
    ] {
        let (path, good) = (folder.path().join(file), fs::read_to_string(folder.path().join(file)).unwrap());
        fs::write(&path, good.replace(from, to)).unwrap();
        assert!(refusal(folder.path()).contains(cause), "{}", refusal(folder.path()));
        fs::write(path, good).unwrap();
    }
}

#[test]
fn a_lightning_file_is_read_as_data_and_its_calls_are_never_made() {
    let folder = tempfile::tempdir().unwrap();
    let (path, trace) = (folder.path().join("last.ckpt"), folder.path().join("made"));
    let name = trace.to_str().unwrap();
    write_lightning(
        &path,
        &lightning_pickle(
            &[b"cos\nmkdir\n\x8c", &[name.len() as u8][..], name.as_bytes(), b"\x85R"].concat(),
        ),
    );
    let checkpoint = Checkpoint::load(&path).unwrap();
    assert!(!trace.exists());
    assert_eq!((checkpoint.config().shape.context, checkpoint.tensor("embedding.weight")[5]), (20, 20.0));
    assert_eq!(checkpoint.tensor("head.bias")[8..11], [8.0, 0.0, 1.0]);

    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    assert!(refusal(&path).contains("not a whole PyTorch checkpoint"));
}
