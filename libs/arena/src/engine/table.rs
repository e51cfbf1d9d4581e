//! What one game asks of the pool's engines.

use std::sync::Arc;

use herd_rules::{Board, Move, Position};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    EngineError, EngineSpec, Line, Reply,
    analysis::Analysis,
    notation::Notation,
    pool::{Engine, Pool, SEATS, count_loss},
    reply::principal_score,
};

/// One game's hold on the pool, with a process for each seat that searches. It may be dropped anywhere.
pub struct Table {
    pool: Arc<Pool>,
    seats: [Option<Engine>; SEATS],
    _place: OwnedSemaphorePermit,
}

impl Table {
    pub(super) fn new(pool: Arc<Pool>, place: OwnedSemaphorePermit) -> Table {
        Table { pool, seats: Default::default(), _place: place }
    }

    /// Asks the engine in seat 0 or 1 for the move that follows `moves`.
    ///
    /// If the search fails or is dropped, its process is ended and the seat's next search has another.
    pub async fn search(
        &mut self,
        seat: usize,
        spec: &EngineSpec,
        start: &Board,
        moves: &[Move],
    ) -> Result<Reply, EngineError> {
        let mut score = None;
        let overhear = |line: &str, _| score = principal_score(line).or(score);
        let choice = self.consult(seat, spec, start, moves, None, overhear).await?;
        Ok(Reply { choice, score })
    }

    /// Up to `most` of the best moves after `moves`, with exact scores, and the engine's choice first. There are none
    /// where the engine takes the game to be over, or gives no score.
    pub async fn analyse(
        &mut self,
        spec: &EngineSpec,
        start: &Board,
        moves: &[Move],
        most: usize,
    ) -> Result<Vec<Line>, EngineError> {
        let mut spec = spec.clone();
        let mut board = start.clone();
        spec.options.extend((most > 1).then(|| ("MultiPV".into(), most.to_string())));
        moves.iter().for_each(|&played| board.play_unchecked(played));
        let mut analysis = Analysis::new(&board, most);
        let choice =
            self.consult(0, &spec, start, moves, None, |line, notation| analysis.hear(line, notation));
        let Ok(best) = choice.await? else { return Ok(Vec::new()) };
        if analysis.has_only_a_bound(best) {
            let mut alone = Analysis::new(&board, most);
            let _ = self
                .consult(0, &spec, start, moves, Some(best), |line, notation| alone.hear(line, notation))
                .await?;
            analysis.rescore(best, &alone);
        }
        Ok(analysis.lines(best))
    }

    async fn consult(
        &mut self,
        seat: usize,
        spec: &EngineSpec,
        start: &Board,
        moves: &[Move],
        only: Option<Move>,
        mut overhear: impl FnMut(&str, Notation),
    ) -> Result<Result<Move, String>, EngineError> {
        let pool = &*self.pool;
        let seat = self.seats.get_mut(seat).ok_or(EngineError::NoSuchSeat(seat))?;
        spec.check()?;
        let profile = pool.profile(&spec.name)?;
        let setup = profile.setup(spec, start.game())?;
        let notation = setup.notation;
        let position = notation.position_command(start, moves);
        let only = only.map(|only| notation.move_text(only));

        // Starting a process needs a core too: a crowd that started at once would miss its deadlines.
        let _cores = pool.cores_for(&setup).await;
        // The future owns the process while it thinks, so that dropping the future ends it.
        let mut engine = match seat.take() {
            Some(engine) if engine.setup == setup => engine,
            unsuited => {
                pool.idle().extend(unsuited);
                pool.engage(profile, setup).await?
            }
        };
        engine.trials.check(&mut engine.session, &engine.setup, spec).await.inspect_err(count_loss)?;
        let searching =
            engine.session.search(&position, spec, only.as_deref(), |line| overhear(line, notation));
        let text = searching.await.inspect_err(count_loss)?;
        *seat = Some(engine);
        Ok(notation.read_move(&text).ok_or(text))
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.pool.idle().extend(self.seats.iter_mut().filter_map(Option::take));
    }
}
