//! What the scripts on a board's page are told. They know no rules: each request carries the whole game.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use herd_arena::PlayerSpec;
use herd_jobs::{Candidate, MAX_PLIES, start_fen, start_from};
use herd_records::{Format, Record, Transcript, spell, write_text};
use herd_rules::{Board, Game, Move, MoveList, Outcome, Position, Referee, Rules, Side};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Failure, dashboard::Shared};

const CANDIDATES_SHOWN: usize = 5;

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

pub fn describe_game(record: &Record) -> Result<Value, Failure> {
    let (transcript, game) = (Transcript::new(record).map_err(Failure::invalid)?, record.start.game());
    let scenes = transcript.scenes.iter().enumerate().map(|(ply, scene)| {
        let played = scene.played.map(|played| describe_move(&transcript.scenes[ply - 1].board, played));
        let side = scene.board.side_to_move() as usize;
        json!({ "squares": scene.squares(), "check": scene.check(), "side": side, "move": played })
    });
    let (last, mut legal) = (&transcript.last().board, MoveList::new());
    if transcript.outcome.is_none() {
        last.legal_moves(&mut legal);
    }
    let mut pgn = String::new();
    write_text(record, Format::Pgn, &mut pgn).map_err(Failure::invalid)?;
    Ok(json!({
        "game": game,
        "rules": transcript.rules,
        "fen": start_fen(&record.start).unwrap_or_default(),
        "notations": Value::from_iter(notations(game).iter().map(|&(name, _)| name)),
        "scenes": Value::from_iter(scenes),
        "repeated": Value::from_iter(transcript.repeated()),
        "conduct": Value::from_iter(transcript.conduct.iter().map(|one| json!([one.ply, one.to_string()]))),
        "result": transcript.outcome.map(Outcome::name),
        "ending": transcript.ending.map(|ending| ending.name()),
        "pgn": pgn,
        "conclusion": transcript.conclusion(),
        "legal": Value::from_iter(legal.iter().map(|&legal| describe_move(last, legal))),
    }))
}

#[derive(Deserialize)]
pub struct SoFar {
    game: Game,
    #[serde(default)]
    rules: Rules,
    #[serde(default)]
    fen: String,
    moves: Vec<String>,
    /// The side that has given up: 0 is the first.
    resigned: Option<u8>,
    /// The names for the PGN.
    players: Option<[String; 2]>,
    /// Who is asked for a move.
    #[serde(default)]
    player: String,
}

impl SoFar {
    fn replay(&self) -> Result<Referee, Failure> {
        if self.moves.len() > MAX_PLIES as usize {
            return Err(Failure::Invalid(format!("a game may have up to {MAX_PLIES} plies")));
        }
        let fen = Some(self.fen.as_str()).filter(|fen| !fen.is_empty());
        let mut referee = Referee::new(start_from(self.game, fen).map_err(Failure::invalid)?);
        for text in &self.moves {
            require_unfinished(&referee)?;
            referee.play_unchecked(referee.board().parse_move(text).map_err(Failure::invalid)?);
        }
        Ok(referee.with_rules(self.rules))
    }
}

fn require_unfinished(game: &Referee) -> Result<(), Failure> {
    game.verdict()
        .map_or(Ok(()), |verdict| Err(Failure::Invalid(format!("the game has ended by {}", verdict.ending))))
}

/// A failure as JSON, not as a page.
pub struct Refusal(Failure);

impl<T: Into<Failure>> From<T> for Refusal {
    fn from(cause: T) -> Refusal {
        Refusal(cause.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0.status(), Json(json!({ "error": self.0.to_string() }))).into_response()
    }
}

pub async fn game(Json(so_far): Json<SoFar>) -> Result<Json<Value>, Refusal> {
    let game = so_far.replay()?;
    let names = Side::BOTH.into_iter().zip(so_far.players.into_iter().flatten());
    let mut tags = Vec::from_iter(names.map(|(side, name)| (so_far.game.colour(side).into(), name)));
    tags.push(("Rules".into(), so_far.rules.to_string()));
    let resignation = so_far.resigned.map(|side| Outcome::win_for(Side::BOTH[usize::from(side == 0)]));
    let outcome = game.verdict().map(|verdict| verdict.outcome).or(resignation);
    let record = Record { tags, start: game.start().clone(), moves: game.moves().into(), outcome };
    Ok(Json(describe_game(&record)?))
}

pub async fn ask(State(dashboard): Shared, Json(so_far): Json<SoFar>) -> Result<Json<Value>, Refusal> {
    let (game, player) = (so_far.replay()?, so_far.player.parse::<PlayerSpec>().map_err(Failure::invalid)?);
    require_unfinished(&game)?;
    let opinion = dashboard.client.ask(player.into(), &game).await?;
    let candidates = opinion.candidates.iter().take(CANDIDATES_SHOWN).map(|&Candidate { legal, probability }| {
        json!({ "move": describe_move(game.board(), legal), "probability": probability })
    });
    Ok(Json(json!({
        "move": opinion.chosen.to_string(),
        "candidates": Value::from_iter(candidates),
        "chances": opinion.chances.map(|[loss, draw, win]| json!({ "win": win, "draw": draw, "loss": loss })),
    })))
}
