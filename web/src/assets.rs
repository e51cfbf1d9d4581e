//! The style sheets, scripts and drawings, built into the binary.

use axum::{
    extract::Path,
    http::header,
    response::{IntoResponse, Response},
};

use crate::Failure;

/// Pairs each path under `assets/` with the file's text.
macro_rules! files {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../assets/", $path)))),*] };
}

pub const STYLE: &str = include_str!("../assets/style.css");
/// These are put into the page, because browsers disagree on how a content policy treats drawings in other files.
pub const PIECES: &str =
    concat!(include_str!("../assets/game/chess.svg"), include_str!("../assets/game/xiangqi.svg"));

/// The board and the play script, which an exported site has too.
pub const GAME_FILES: &[(&str, &str)] = files![
    "game/address.js",
    "game/analysis.js",
    "game/board.css",
    "game/board.js",
    "game/dialog.js",
    "game/elements.js",
    "game/layouts.js",
    "game/moves.js",
    "game/panel.js",
    "game/play.js",
    "game/storage.js",
    "game/text.js",
    "game/words.js",
];
const DASHBOARD_FILES: &[(&str, &str)] =
    files!["forms.js", "live.js", "play.js", "replay.js", "server.js", "style.css"];

pub async fn serve(Path(path): Path<String>) -> Result<Response, Failure> {
    let found = GAME_FILES.iter().chain(DASHBOARD_FILES).find(|(known, _)| *known == path);
    let (_, contents) = found.ok_or_else(|| Failure::NotFound("there is no such file".into()))?;
    let kind =
        if path.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
    Ok(([(header::CONTENT_TYPE, kind)], *contents).into_response())
}
