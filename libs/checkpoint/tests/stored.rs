use std::fs;

use herd_checkpoint::{Checkpoint, Config, Family, Preset, Shape};
use herd_encoding::Bags;
use herd_rules::{Board, Game, Referee, Side};

fn small() -> Checkpoint {
    let shape = Shape { width: 16, layers: 1, heads: 1, feed_forward_width: 16, ..Preset::ALL[0].shape };
    Checkpoint::initial(Config::new(Game::Xiangqi, Family::Sighted, shape).unwrap(), 3)
}

#[test]
fn a_folder_and_a_bundle_hold_the_same_checkpoint() {
    let (folder, checkpoint) = (tempfile::tempdir().unwrap(), small());
    checkpoint.save(folder.path()).unwrap();
    let config = folder.path().join("config.json");
    fs::write(&config, format!("\u{feff}{}", fs::read_to_string(&config).unwrap().replace('\n', "\r\n")))
        .unwrap();
    assert!(Checkpoint::load(folder.path()).unwrap().to_bundle() == checkpoint.to_bundle());
    assert_eq!(Checkpoint::from_bundle(&checkpoint.to_bundle()).unwrap().values(), checkpoint.values());
}

#[test]
fn a_wrong_or_damaged_checkpoint_is_refused_with_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    small().save(folder.path()).unwrap();
    let [config, weights] = ["config.json", "model.safetensors"].map(|name| folder.path().join(name));
    let refusal = || Checkpoint::load(folder.path()).unwrap_err().to_string();
    let (good_config, mut bytes) = (fs::read_to_string(&config).unwrap(), fs::read(&weights).unwrap());
    for (from, to, cause) in [
        ("\"format_version\": 1", "\"format_version\": 2", "format version 2"),
        ("\"layers\": 1", "\"layers\": 2", "blocks.1.attention_norm.weight is missing"),
        ("\"width\": 16", "\"width\": 32", "embedding.weight is F32"),
        ("\"heads\": 1", "\"heads\": 0", "shape.heads"),
        ("\"pre\"", "\"post\"", "final_norm.weight has no place"),
        ("sighted", "blind", "unknown variant `blind`"),
    ] {
        fs::write(&config, good_config.replace(from, to)).unwrap();
        assert!(refusal().contains(cause), "{}", refusal());
    }
    fs::write(&config, good_config).unwrap();
    *bytes.last_chunk_mut().unwrap() = f32::NAN.to_le_bytes();
    fs::write(&weights, &bytes).unwrap();
    assert!(refusal().contains("not finite"));
    fs::write(&weights, &bytes[..bytes.len() / 2]).unwrap();
    assert!(refusal().contains("damaged or incomplete"));
}

#[test]
fn a_configuration_with_no_added_value_head_and_no_probe_is_written_as_it_always_was() {
    let written = serde_json::to_value(small().config()).unwrap();
    let keys: Vec<&String> = written.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["format_version", "game", "family", "shape", "vocabulary", "origin"]);
}

/// Stored weights mean nothing under any other names or rows. If this fails, the format needs a new version.
#[test]
fn format_version_1_keeps_its_tensors_and_its_encoding() {
    let config = small().config().clone();
    let names: Vec<String> =
        config.tensors().into_iter().map(|(name, sides)| format!("{name}{sides:?}")).collect();
    assert_eq!(
        names.join(" "),
        "embedding.weight[1939, 16] blocks.0.attention_norm.weight[16] blocks.0.qkv.weight[48, 16] \
         blocks.0.attention_out.weight[16, 16] blocks.0.feed_forward_norm.weight[16] blocks.0.up.weight[32, 16] \
         blocks.0.down.weight[16, 16] final_norm.weight[16] head.weight[4391, 16] head.bias[4391]"
    );
    let digests = [
        (Family::Sighted, Game::Xiangqi),
        (Family::Sighted, Game::Chess),
        (Family::Elephantformer, Game::Xiangqi),
    ]
    .map(|(family, game)| encoding_digest(&Config::new(game, family, config.shape).unwrap()));
    assert_eq!(digests, [12_675_782_676_418_305_755, 2_236_875_312_423_793_914, 3_482_767_155_667_593_007]);
}

#[test]
fn the_board_family_keeps_its_encoding() {
    let shape = Preset::named("board-tiny").unwrap().shape;
    let digests = [Game::Xiangqi, Game::Chess]
        .map(|game| encoding_digest(&Config::new(game, Family::Board, shape).unwrap()));
    assert_eq!(digests, [5_575_777_184_529_061_822, 9_384_930_373_805_307_166]);
}

/// Of every row that the encoding picks in some fixed games. A token a move needs none: its tokens are stored.
fn encoding_digest(config: &Config) -> u64 {
    let mut digest = 0u64;
    for stride in 1..40 {
        let mut game = Referee::new(Board::start(config.game));
        let mut encoder = config.encoding().encoder(game.start().clone(), Side::First);
        while game.verdict().is_none() {
            let (mut legal, mut tokens, mut choices) =
                (game.legal_moves().to_vec(), Bags::default(), Bags::default());
            legal.sort();
            encoder.push_tokens(game.moves().is_empty(), &mut tokens);
            encoder.push_choices(&legal, &mut choices);
            assert!(tokens.rows.iter().all(|&row| usize::from(row) < config.vocabulary.inputs));
            assert!(choices.rows.iter().all(|&row| usize::from(row) < config.vocabulary.outputs));
            digest = tokens
                .rows
                .iter()
                .chain(&choices.rows)
                .fold(digest, |digest, &row| digest.wrapping_mul(1_000_003) ^ u64::from(row));
            let next = legal[(game.moves().len() % 7 * stride + stride) % legal.len()];
            encoder.advance(next);
            game.play_unchecked(next);
        }
    }
    digest
}
