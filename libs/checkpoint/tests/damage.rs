//! Whatever is done to a checkpoint, reading it ends in a model or an error, within a bound on memory.

mod support;

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    collections::HashMap,
    sync::LazyLock,
};

use herd_checkpoint::{Checkpoint, CheckpointError, Config, Family, Probe, Shape, Source};
use herd_rules::Game;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};
use serde_json::{Value, json};
use support::{lightning_pickle, write_lightning};

/// In all, for files of under 500 kB.
const MOST_BYTES: usize = 16 << 20;

struct Counting;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

#[allow(unsafe_code)]
// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What opens must also be whole.
fn read_frugally(read: impl FnOnce() -> Result<Checkpoint, CheckpointError>) -> Result<(), String> {
    ALLOCATED.set(0);
    let read = read();
    assert!(ALLOCATED.get() < MOST_BYTES, "{} bytes were allocated", ALLOCATED.get());
    let checkpoint = read.map_err(|cause| cause.to_string())?;
    checkpoint.config().encoding();
    Checkpoint::from_bundle(&checkpoint.to_bundle()).unwrap();
    Ok(())
}

fn read_pickle(pickle: &[u8]) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    write_lightning(file.path(), pickle);
    read_frugally(|| Checkpoint::load(file.path()))
}

#[derive(Clone)]
struct Files(HashMap<String, Vec<u8>>);

impl Source for Files {
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, CheckpointError> {
        Ok(self.0.get(name).cloned())
    }
}

/// One of Herd's own, with every optional setting, and a Llama's.
static FOLDERS: LazyLock<[Files; 2]> = LazyLock::new(|| {
    [Family::Elephantformer, Family::ChessLlama].map(|family| {
        let config = Config::new(Game::Xiangqi, family, Shape::of(family, [16, 1, 2, 16, 16])).unwrap();
        let probe = Probe::new(&Probe::usual(Game::Xiangqi), &[0.02; 256]);
        let folder = tempfile::tempdir().unwrap();
        Checkpoint::initial(config, 1).with_value_head().with_probe(probe).save(folder.path()).unwrap();
        let paths = folder.path().read_dir().unwrap().map(|entry| entry.unwrap());
        Files(
            paths
                .map(|at| (at.file_name().into_string().unwrap(), std::fs::read(at.path()).unwrap()))
                .collect(),
        )
    })
});

/// Of every value in it, however deep.
fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten();
    fields
        .flat_map(|(key, inner)| pointers(inner, &format!("{prefix}/{key}")))
        .chain([prefix.into()])
        .collect()
}

fn odd_values() -> impl Strategy<Value = Value> {
    let numbers = [0, 1, 3, 16, 256, 32_768, 1 << 32, u64::MAX].map(Value::from);
    let others = json!([null, true, -1, 1e39, 1e-60, "", "sighted", "chess", "rope", "a0a9", [], [""], {}]);
    select([&numbers[..], others.as_array().unwrap()].concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_bundle_that_is_cut_short_is_refused(end: Index) {
        let bundle = &FOLDERS[0].0["model.safetensors"];
        prop_assert!(read_frugally(|| Checkpoint::from_bundle(&bundle[..end.index(bundle.len())])).is_err());
    }

    #[test]
    fn changed_bytes_in_a_bundle_s_header_cause_no_panic(changes in vec((any::<Index>(), 0x20..0x7fu8), 1..4)) {
        let mut bundle = FOLDERS[0].0["model.safetensors"].clone();
        let header = 8 + u64::from_le_bytes(*bundle.first_chunk().unwrap()) as usize;
        changes.into_iter().for_each(|(place, byte)| bundle[place.index(header)] = byte);
        let _ = read_frugally(|| Checkpoint::from_bundle(&bundle));
    }

    #[test]
    fn odd_settings_cause_no_panic(folder in 0..2usize, changes in vec((any::<Index>(), odd_values()), 1..3)) {
        let mut files = FOLDERS[folder].clone();
        let mut config = files.json("config.json").unwrap();
        for (place, value) in changes {
            let pointer = place.get(&pointers(&config, "")).clone();
            config.pointer_mut(&pointer).into_iter().for_each(|setting| *setting = value.clone());
        }
        files.0.insert("config.json".into(), config.to_string().into());
        let _ = read_frugally(|| Checkpoint::read(&files));
    }

    #[test]
    fn changed_bytes_in_a_pickle_cause_no_panic(changes in vec(any::<(Index, u8)>(), 1..4)) {
        let mut pickle = lightning_pickle(b"N");
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut pickle) = byte);
        let _ = read_pickle(&pickle);
    }

    #[test]
    fn a_pickle_of_instructions_in_any_order_is_refused(pickle in vec(select(&b"()]}tuesaRQbNK\x85\x86\x93\x94h\0."[..]), 0..60)) {
        prop_assert!(read_pickle(&pickle).is_err());
    }
}

#[test]
fn the_undamaged_files_open() {
    FOLDERS.iter().for_each(|files| read_frugally(|| Checkpoint::read(files)).unwrap());
    read_pickle(&lightning_pickle(b"N")).unwrap();
}

#[test]
fn a_file_past_its_limit_is_refused_unread() {
    for (name, size) in [("config.json", 65 << 20), ("model.ckpt", 33 << 30)] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::File::create(folder.path().join(name)).unwrap().set_len(size).unwrap();
        for path in [folder.path(), &folder.path().join(name)] {
            assert!(read_frugally(|| Checkpoint::load(path)).unwrap_err().contains("at most"));
        }
    }
    let endless = herd_checkpoint::read_within_limit("config.json", 0, std::io::repeat(b' '));
    assert!(endless.unwrap_err().to_string().contains("at most 64 MiB"));
}

#[test]
fn a_small_file_cannot_describe_a_huge_model_or_an_endless_pickle() {
    let mut pickle = lightning_pickle(b"N");
    let layers = pickle.windows(7).position(|bytes| bytes == b"layersK").unwrap() + 7;
    pickle[layers] = 255;
    assert!(read_pickle(&pickle).unwrap_err().contains("too small for"));
    assert!(read_pickle(&vec![b'Q'; 2 << 20]).unwrap_err().contains("instructions"));
}
