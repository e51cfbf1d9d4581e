//! A static site in which a model plays, with no server behind it.

use std::{borrow::Cow, io::Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use herd_checkpoint::{Checkpoint, CheckpointError, Precision};
use herd_model::{Device, Model, ModelError, probe_error, tolerance};
use herd_play::{WEIGHTS_FILE, from_compact, to_compact};
use maud::{DOCTYPE, PreEscaped, html};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use zip::{ZipWriter, result::ZipError, write::SimpleFileOptions};

use crate::{
    assets::{GAME_FILES, PIECES, STYLE},
    levels::{levels, model_settings},
};

/// The WebAssembly module, and the licence notices of the crates in it.
#[cfg(has_module)]
const MODULE: Option<(&[u8], &str)> =
    Some((include_bytes!("../site/herd.wasm"), include_str!("../site/notices.txt")));
#[cfg(not(has_module))]
const MODULE: Option<(&[u8], &str)> = None;

const MODULE_FILE: &str = "herd.wasm";
const OWN_FILES: [(&str, &[u8]); 6] = [
    ("site.js", include_bytes!("../site/site.js")),
    ("site.css", include_bytes!("../site/site.css")),
    ("thread.js", include_bytes!("../site/thread.js")),
    ("worker.js", include_bytes!("../site/worker.js")),
    ("module.js", include_bytes!("../site/module.js")),
    ("icon.png", include_bytes!("../site/icon.png")),
];
const LICENCES: &str = concat!(
    "Herd's code, which is all of this site but the model's weights and what is named below:\n\n",
    include_str!("../../LICENSE-MIT"),
    "\n\nThe xiangqi characters:\n\n",
    include_str!("../assets/OFL.txt"),
    "\n\nThe module herd.wasm holds parts of Rust's standard library, copyright The Rust Project Developers, under \
     the MIT terms above. It is also built from these crates:\n",
);
/// It keeps the page from asking any other host for anything.
const POLICY: &str = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; img-src 'self' data:";
/// Of the 4 GiB that a module can address, what the weights may take while they load.
const MOST_WEIGHT_BYTES: usize = 2_500_000_000;

#[derive(Debug, thiserror::Error)]
pub enum SiteError {
    #[error(
        "this herd was built without its WebAssembly module: run `make wasm build`, or install a release"
    )]
    NoModule,
    #[error("browsers have no instructions for bf16: choose int8 or f32")]
    Bf16,
    #[error("a browser has memory for {most} parameters in {precision}, and the model has {parameters}")]
    TooLarge { parameters: usize, most: usize, precision: Precision },
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Zip(#[from] ZipError),
}

pub struct Site {
    /// Each file's path and contents.
    pub files: Vec<(&'static str, Cow<'static, [u8]>)>,
    pub precision: Precision,
}

impl Site {
    /// With no precision given, it is int8, unless that computes the checkpoint's probe too inexactly.
    pub fn new(name: &str, checkpoint: &Checkpoint, precision: Option<Precision>) -> Result<Site, SiteError> {
        let (module, notices) = MODULE.ok_or(SiteError::NoModule)?;
        let mut chosen = precision.unwrap_or(Precision::Int8);
        let mut weights = compact(checkpoint, chosen)?;
        if precision.is_none() && !is_exact_in_int8(&weights)? {
            chosen = Precision::F32;
            weights = compact(checkpoint, chosen)?;
        }
        let mut files: Vec<(&str, Cow<[u8]>)> = vec![
            ("index.html", page(name, &settings(name, checkpoint, chosen)).into_bytes().into()),
            ("manifest.json", manifest(name).to_string().into_bytes().into()),
            ("style.css", STYLE.as_bytes().into()),
            (MODULE_FILE, module.into()),
            (WEIGHTS_FILE, weights.into()),
            ("licences.txt", [LICENCES, notices].concat().into_bytes().into()),
        ];
        files.extend(OWN_FILES.map(|(path, contents)| (path, contents.into())));
        files.extend(GAME_FILES.iter().map(|&(path, text)| (path, text.as_bytes().into())));
        files.push(("offline.js", service_worker(&files).into_bytes().into()));
        Ok(Site { files, precision: chosen })
    }

    pub fn zip(&self) -> Result<Vec<u8>, SiteError> {
        let mut archive = ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for (path, contents) in &self.files {
            archive.start_file(path, SimpleFileOptions::default())?;
            archive.write_all(contents).map_err(ZipError::from)?;
        }
        Ok(archive.finish()?.into_inner())
    }
}

fn compact(checkpoint: &Checkpoint, precision: Precision) -> Result<Vec<u8>, SiteError> {
    if precision == Precision::Bf16 {
        return Err(SiteError::Bf16);
    }
    let parameters = checkpoint.config().parameters();
    // The module holds each weight in f32 and in its own precision at once.
    let most = MOST_WEIGHT_BYTES / (size_of::<f32>() + precision.bytes());
    if parameters > most {
        return Err(SiteError::TooLarge { parameters, most, precision });
    }
    Ok(to_compact(checkpoint, precision == Precision::Int8))
}

fn is_exact_in_int8(weights: &[u8]) -> Result<bool, SiteError> {
    let model = Model::load(&from_compact(weights)?, Device::cpu(), Precision::Int8)?;
    Ok(probe_error(&model)?.is_none_or(|error| error <= tolerance(Precision::Int8)))
}

/// What `site.js` starts from.
fn settings(name: &str, checkpoint: &Checkpoint, precision: Precision) -> Value {
    let config = checkpoint.config();
    let mut levels = levels("model:site", model_settings(config.value_outputs().is_some()));
    // Chess Llama's easier level.
    levels.insert(1, json!({ "id": "second-best", "player": "model:site,rank=2" }));
    // Under a name of its own, the analyst keeps a cache of its own.
    let opponent = json!({ "id": "model", "name": name, "analyst": "model:analyst", "levels": levels });
    json!({ "game": config.game, "precision": precision, "opponent": opponent })
}

fn page(name: &str, settings: &Value) -> String {
    let scripts = GAME_FILES.iter().map(|&(path, _)| path).filter(|path| path.ends_with(".js"));
    let imported = ["thread.js", "module.js"].into_iter().chain(scripts);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="content-security-policy" content=(POLICY);
                title { (name) }
                link rel="icon" href="icon.png";
                link rel="apple-touch-icon" href="icon.png";
                link rel="manifest" href="manifest.json";
                @for sheet in ["style.css", "game/board.css", "site.css"] { link rel="stylesheet" href=(sheet); }
                // Fetched together, and not each only once the script that imports it has come.
                @for path in imported {
                    link rel="modulepreload" href=(path);
                }
                script type="module" src="site.js" {}
            }
            body {
                main data-site=(settings) {
                    p #loading .remark {
                        "Loading… This page needs JavaScript, and a web server: it does not work as a local file."
                        br;
                        span lang="zh" { "加载中… 本页需要 JavaScript，并须通过网页服务器打开，不能作为本地文件运行。" }
                    }
                }
                (PreEscaped(PIECES))
            }
        }
    };
    page.into_string()
}

fn manifest(name: &str) -> Value {
    let icon =
        |purpose| json!({ "src": "icon.png", "sizes": "512x512", "type": "image/png", "purpose": purpose });
    json!({
        "name": name, "start_url": ".", "display": "standalone", "background_color": "#f6f4f0",
        "icons": [icon("any"), icon("maskable")],
    })
}

/// What `fetch` checks a file against. Text is not checked, because some hosts rewrite it.
fn integrity(path: &str, contents: &[u8]) -> String {
    match path {
        MODULE_FILE | WEIGHTS_FILE => format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(contents))),
        _ => String::new(),
    }
}

fn service_worker(files: &[(&str, Cow<[u8]>)]) -> String {
    let mut hasher = blake3::Hasher::new();
    files.iter().for_each(|(_, contents)| _ = hasher.update(contents));
    let listed =
        Value::from_iter(files.iter().map(|(path, contents)| json!([path, integrity(path, contents)])));
    let script = include_str!("../site/offline.js");
    format!("const VERSION = \"{}\";\nconst FILES = {listed};\n\n{script}", hasher.finalize())
}
