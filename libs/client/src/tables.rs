//! Games and moves as Arrow record batches.

use std::{fmt::Write, sync::Arc};

use arrow_array::{ArrayRef, Float32Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::SchemaRef;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use herd_jobs::{Annotations, MoveNote, Report, StoredGame};
use herd_proto::{Client, Games};
use herd_rules::{Move, Outcome, Position, Side};

use crate::Result;

/// How many games go into one batch.
pub(crate) const BATCH_GAMES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// A row for each game, with the columns of `--csv`.
    Games,
    /// A row for each move, the opening's included.
    Moves,
}

impl Table {
    pub fn schema(self) -> SchemaRef {
        self.batch(&[]).expect("no game is unreadable").schema()
    }

    /// Of the games that [`games_of`] gives.
    pub fn batches<'a>(
        self,
        client: &'a Client,
        reports: &'a [Report],
    ) -> impl Stream<Item = Result<RecordBatch>> + Send + 'a {
        games_of(client, reports)
            .chunks(BATCH_GAMES)
            .map(move |games| self.batch(&games.into_iter().collect::<Result<Vec<_>>>()?))
    }

    pub(crate) fn batch(self, games: &[StoredGame]) -> Result<RecordBatch> {
        let columns = match self {
            Table::Games => game_columns(&Vec::from_iter(games.iter().map(GameRow::of))),
            Table::Moves => move_columns(games)?,
        };
        let nullable = columns.into_iter().map(|(name, column)| (name, column, true));
        Ok(RecordBatch::try_from_iter_with_nullable(nullable).expect("the columns are equally long"))
    }
}

/// The games that the reports count, in order.
pub fn games_of<'a>(
    client: &'a Client,
    reports: &'a [Report],
) -> impl Stream<Item = Result<StoredGame>> + Send + 'a {
    let each = |games: Games| {
        stream::try_unfold(games, |mut games| async { Ok(games.next().await?.map(|game| (game, games))) })
    };
    stream::iter(0..reports.len())
        .then(|index| Games::all(client, &reports[index]))
        .map_ok(each)
        .try_flatten()
}

type Columns = Vec<(&'static str, ArrayRef)>;

fn column<A: FromIterator<Option<T>> + arrow_array::Array + 'static, T>(
    cells: impl Iterator<Item = Option<T>>,
) -> ArrayRef {
    Arc::new(A::from_iter(cells))
}

pub(crate) struct GameRow<'a> {
    pub job: &'a str,
    /// This and `item` count from 1.
    pub game: u64,
    pub item: u64,
    pub first: String,
    pub second: String,
    /// A colour or `draw`, because a spreadsheet reads `1-0` as a date.
    pub winner: String,
    /// For the job's first player.
    pub score: f32,
    pub ending: &'static str,
    pub plies: usize,
    pub opening_plies: u32,
    pub fen: Option<&'a str>,
    pub moves: String,
}

impl GameRow<'_> {
    pub fn of(game: &StoredGame) -> GameRow<'_> {
        let spec = &game.job.spec;
        let played = &game.played;
        let outcome = played.verdict.outcome;
        let winner = Side::BOTH.into_iter().find(|&side| outcome == Outcome::win_for(side));
        let first_players_side = Side::BOTH[(game.number % spec.games_per_item()) as usize];
        let mut moves = String::with_capacity(6 * played.moves.len());
        for next in &played.moves {
            let _ = write!(moves, "{next} ");
        }
        moves.pop();
        GameRow {
            job: &game.job.id,
            game: game.number + 1,
            item: game.number / spec.games_per_item() + 1,
            first: game.player(Side::First).0,
            second: game.player(Side::Second).0,
            winner: winner.map_or("draw".into(), |side| spec.game.colour(side).to_lowercase()),
            score: outcome.half_points(first_players_side) as f32 / 2.0,
            ending: played.verdict.ending.name(),
            plies: played.moves.len(),
            opening_plies: played.opening_plies,
            fen: played.fen.as_deref(),
            moves,
        }
    }
}

fn game_columns<'a>(rows: &'a [GameRow]) -> Columns {
    let text = |cell: fn(&'a GameRow) -> &'a str| column::<StringArray, _>(rows.iter().map(cell).map(Some));
    let count = |cell: fn(&GameRow) -> i64| column::<Int64Array, _>(rows.iter().map(cell).map(Some));
    vec![
        ("job", text(|row| row.job)),
        ("game", count(|row| row.game as i64)),
        ("item", count(|row| row.item as i64)),
        ("first", text(|row| &row.first)),
        ("second", text(|row| &row.second)),
        ("winner", text(|row| &row.winner)),
        ("score", column::<Float32Array, _>(rows.iter().map(|row| Some(row.score)))),
        ("ending", text(|row| row.ending)),
        ("plies", count(|row| row.plies as i64)),
        ("opening_plies", count(|row| row.opening_plies.into())),
        ("fen", column::<StringArray, _>(rows.iter().map(|row| row.fen))),
        ("moves", text(|row| &row.moves)),
    ]
}

struct MoveRow<'a> {
    game: &'a StoredGame,
    /// From 0.
    ply: usize,
    colour: &'a str,
    /// Nobody chose the moves of an opening, and a label job's were played elsewhere.
    player: Option<&'a str>,
    played: Move,
    note: MoveNote,
}

fn move_columns(games: &[StoredGame]) -> Result<Columns> {
    let names = |game: &StoredGame| {
        Side::BOTH.map(|side| (game.job.spec.game.colour(side).to_lowercase(), game.player(side).0))
    };
    let names = Vec::from_iter(games.iter().map(names));
    let mut rows = Vec::new();
    for (game, names) in games.iter().zip(&names) {
        let opener = game.played.start(game.job.spec.game)?.side_to_move();
        for (ply, &played) in game.played.moves.iter().enumerate() {
            let (colour, player) = &names[(opener as usize + ply) % 2];
            let after_opening = ply.checked_sub(game.played.opening_plies as usize);
            let (player, note) = match &game.played.annotations {
                Annotations::Labels(labels) => {
                    let score = labels.get(ply).and_then(|label| label.score_of(played));
                    (None, MoveNote { score, ..MoveNote::default() })
                }
                Annotations::Notes(notes) => {
                    let note = after_opening.and_then(|index| notes.get(index)).copied();
                    (after_opening.and(Some(player.as_str())), note.unwrap_or_default())
                }
                _ => (after_opening.and(Some(player.as_str())), MoveNote::default()),
            };
            rows.push(MoveRow { game, ply, colour, player, played, note });
        }
    }
    let number = |cell: fn(&MoveNote) -> Option<f32>| {
        column::<Float32Array, _>(rows.iter().map(|row| cell(&row.note)))
    };
    Ok(vec![
        ("job", column::<StringArray, _>(rows.iter().map(|row| Some(&row.game.job.id)))),
        ("game", column::<Int64Array, _>(rows.iter().map(|row| Some(row.game.number as i64 + 1)))),
        ("ply", column::<Int64Array, _>(rows.iter().map(|row| Some(row.ply as i64 + 1)))),
        ("colour", column::<StringArray, _>(rows.iter().map(|row| Some(row.colour)))),
        ("player", column::<StringArray, _>(rows.iter().map(|row| row.player))),
        ("move", column::<StringArray, _>(rows.iter().map(|row| Some(row.played.to_string())))),
        ("probability", number(|note| note.probability)),
        ("value", number(|note| note.value)),
        ("score", column::<Int32Array, _>(rows.iter().map(|row| row.note.score))),
        ("milliseconds", number(|note| note.milliseconds)),
    ])
}
