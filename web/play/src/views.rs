//! Games, moves and a player's answers as JSON.

use herd_records::{Format, Record, Transcript, spell, write_text};
use herd_rules::{Board, Game, Move, MoveList, Position};
use serde_json::{Value, json};

use crate::PlayError;

/// The first is the default.
fn notations(game: Game) -> &'static [(&'static str, Format)] {
    match game {
        Game::Xiangqi => &[("WXF", Format::Wxf), ("Chinese", Format::Chinese), ("ICCS", Format::Moves)],
        Game::Chess => &[("SAN", Format::Pgn), ("UCI", Format::Moves)],
    }
}

fn describe_move(board: &Board, legal: Move) -> Value {
    let names = notations(board.game()).iter().map(|&(name, format)| (name, spell(board, legal, format)));
    json!({
        "id": legal.to_string(), "from": legal.from(), "to": legal.to(), "names": Value::from_iter(names),
        "number": board.move_number(), "side": board.side_to_move() as usize,
    })
}

pub fn describe_game(record: &Record) -> Result<Value, PlayError> {
    let transcript = Transcript::new(record)?;
    let game = record.start.game();
    let scenes = transcript.scenes.iter().enumerate().map(|(ply, scene)| {
        let played = scene.played.map(|played| describe_move(&transcript.scenes[ply - 1].board, played));
        let side = scene.board.side_to_move() as usize;
        json!({ "squares": scene.squares(), "check": scene.check(), "side": side, "move": played })
    });
    let last = &transcript.last().board;
    let mut legal = MoveList::new();
    if transcript.outcome.is_none() {
        last.legal_moves(&mut legal);
    }
    let mut pgn = String::new();
    write_text(record, Format::Pgn, &mut pgn)?;
    Ok(json!({
        "game": game,
        "rules": transcript.rules,
        "fen": if record.start.is_start() { String::new() } else { record.start.fen() },
        "notations": Value::from_iter(notations(game).iter().map(|&(name, _)| name)),
        "scenes": Value::from_iter(scenes),
        "repeated": Value::from_iter(transcript.repeated()),
        "conduct": Value::from_iter(transcript.conduct.iter().map(|one| json!([one.ply, one.to_string()]))),
        "result": transcript.outcome.map(|outcome| outcome.name()),
        "ending": transcript.ending.map(|ending| ending.name()),
        "conclusion": transcript.conclusion(),
        "legal": Value::from_iter(legal.iter().map(|&legal| describe_move(last, legal))),
        "pgn": pgn,
    }))
}

/// `candidates` come with their probabilities, the likeliest first. `chances` are the mover's, of a loss, a draw
/// and a win.
pub fn describe_answer(
    board: &Board,
    chosen: Move,
    candidates: impl IntoIterator<Item = (Move, f32)>,
    chances: Option<[f32; 3]>,
) -> Value {
    let candidates = candidates.into_iter().map(
        |(legal, probability)| json!({ "move": describe_move(board, legal), "probability": probability }),
    );
    json!({
        "move": chosen.to_string(),
        "candidates": Value::from_iter(candidates),
        "chances": chances.map(|[loss, draw, win]| json!({ "win": win, "draw": draw, "loss": loss })),
    })
}
