//! Checkpoints as the registry knows them.

use std::{collections::BTreeMap, convert::Infallible, fmt, io, str::FromStr};

use herd_checkpoint::Family;
use herd_rules::Game;
use serde_json::{Value, json};

/// Names a stored checkpoint, book or training state by the BLAKE3 hash of its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlobHash([u8; blake3::OUT_LEN]);

pub type ModelHash = BlobHash;

#[derive(Debug, thiserror::Error)]
#[error("{0:.80} is not a hash: that is 64 hexadecimal digits")]
pub struct HashError(String);

impl BlobHash {
    pub fn of(bytes: &[u8]) -> BlobHash {
        BlobHash(blake3::hash(bytes).into())
    }

    pub fn of_reader(reader: impl io::Read) -> io::Result<BlobHash> {
        Ok(BlobHash(blake3::Hasher::new().update_reader(reader)?.finalize().into()))
    }
}

/// In hexadecimal. A precision, as in `{hash:.12}`, shortens it.
impl fmt::Display for BlobHash {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl FromStr for BlobHash {
    type Err = HashError;

    fn from_str(text: &str) -> Result<BlobHash, HashError> {
        blake3::Hash::from_hex(text)
            .map(|hash| BlobHash(hash.into()))
            .map_err(|_| HashError(format!("{text:?}")))
    }
}

impl serde::Serialize for BlobHash {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// `NAME@TAG`, where the tag may also be a step or the start of a hash. `NAME` alone is `NAME@latest`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ModelRef {
    pub name: String,
    pub tag: String,
}

impl ModelRef {
    const SHORTEST_HASH: usize = 8;

    pub fn new(name: &str, tag: impl ToString) -> ModelRef {
        ModelRef { name: name.to_owned(), tag: tag.to_string() }
    }

    /// Whether the tag has the form of a step or a hash, and so can never move.
    pub fn is_fixed(&self) -> bool {
        self.tag.parse::<u64>().is_ok() || self.is_hash()
    }

    pub fn is_hash(&self) -> bool {
        self.tag.len() >= Self::SHORTEST_HASH && self.tag.bytes().all(|byte| byte.is_ascii_hexdigit())
    }
}

impl From<&str> for ModelRef {
    fn from(text: &str) -> ModelRef {
        let (name, tag) = text.split_once('@').unwrap_or((text, "latest"));
        ModelRef::new(name, tag)
    }
}

impl FromStr for ModelRef {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<ModelRef, Infallible> {
        Ok(text.into())
    }
}

impl fmt::Display for ModelRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.tag)
    }
}

/// The one of Herd's families that has this name.
pub fn known_family(name: &str) -> Option<Family> {
    serde_json::from_value(name.into()).ok()
}

/// One checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelInfo {
    /// Empty for a checkpoint that was given by its path.
    pub name: String,
    pub step: u64,
    pub hash: ModelHash,
    /// `None` for weights that play whichever game a job asks for.
    pub game: Option<Game>,
    /// One of Herd's, or any other name for a user's own.
    pub family: String,
    pub parameters: u64,
    pub validation_loss: Option<f64>,
    /// Whether it was published under a default limit on checkpoints. Such a limit deletes no others.
    pub expendable: bool,
}

impl ModelInfo {
    pub fn plays(&self, game: Game) -> bool {
        self.game.is_none_or(|own| own == game)
    }

    /// Empty if it plays any.
    pub fn game_name(&self) -> &'static str {
        self.game.map_or("", Game::name)
    }

    /// `None` for a user's own.
    pub fn known_family(&self) -> Option<Family> {
        known_family(&self.family)
    }

    pub fn reference(&self) -> ModelRef {
        ModelRef::new(&self.name, self.step)
    }

    /// `NAME@STEP`. A checkpoint with no name goes by the start of its hash, or by its family if that is a user's own.
    pub fn label(&self) -> String {
        match self.name.as_str() {
            "" if self.known_family().is_some() => self.short_hash(),
            "" => self.family.clone(),
            _ => self.reference().to_string(),
        }
    }

    pub fn short_hash(&self) -> String {
        format!("{:.12}", self.hash)
    }
}

/// A name in the registry.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub name: String,
    /// The oldest first.
    pub checkpoints: Vec<ModelInfo>,
    /// The step that each tag names.
    pub tags: BTreeMap<String, u64>,
}

impl Model {
    pub fn tags_of(&self, step: u64) -> Vec<&str> {
        self.tags.iter().filter(|&(_, &tagged)| tagged == step).map(|(tag, _)| tag.as_str()).collect()
    }

    /// One of its checkpoints, as `herd models` lists it.
    pub fn checkpoint_json(&self, info: &ModelInfo) -> Value {
        json!({
            "model": info.label(), "step": info.step, "hash": info.hash, "tags": self.tags_of(info.step),
            "game": info.game, "family": info.family, "parameters": info.parameters,
            "validation_loss": info.validation_loss,
        })
    }

    pub fn json(&self) -> Value {
        let checkpoints = self.checkpoints.iter().map(|info| self.checkpoint_json(info));
        json!({ "name": self.name, "tags": self.tags, "checkpoints": Value::from_iter(checkpoints) })
    }
}
