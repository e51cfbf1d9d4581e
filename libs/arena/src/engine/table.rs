//! What one game asks of the pool's engines.

use std::{sync::Arc, time::Instant};

use herd_rules::{Board, Move, Position};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    EngineError, EngineSpec, Line, Reply,
    analysis::Analysis,
    notation::Notation,
    pool::{Engine, Pool, SEATS, count_loss},
    reply::principal_score,
};
use crate::Clocks;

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
        self.search_on_clock(seat, spec, start, moves, None).await
    }

    /// As [`Table::search`]. If its time runs out, the reply has no move, and took longer than was left.
    pub async fn search_on_clock(
        &mut self,
        seat: usize,
        spec: &EngineSpec,
        start: &Board,
        moves: &[Move],
        clocks: Option<Clocks>,
    ) -> Result<Reply, EngineError> {
        let mut score = None;
        let overhear = |line: &str, _| score = principal_score(line).or(score);
        let reply = self.consult(seat, spec, start, moves, None, clocks, overhear).await?;
        Ok(Reply { score, ..reply })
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
            self.consult(0, &spec, start, moves, None, None, |line, notation| analysis.hear(line, notation));
        let Ok(best) = choice.await?.choice else { return Ok(Vec::new()) };
        if analysis.has_only_a_bound(best) {
            let mut alone = Analysis::new(&board, most);
            let _ = self
                .consult(0, &spec, start, moves, Some(best), None, |line, notation| {
                    alone.hear(line, notation)
                })
                .await?;
            analysis.rescore(best, &alone);
        }
        Ok(analysis.lines(best))
    }

    #[allow(clippy::too_many_arguments)]
    async fn consult(
        &mut self,
        seat: usize,
        spec: &EngineSpec,
        start: &Board,
        moves: &[Move],
        only: Option<Move>,
        clocks: Option<Clocks>,
        mut overhear: impl FnMut(&str, Notation),
    ) -> Result<Reply, EngineError> {
        let pool = &*self.pool;
        let seat = self.seats.get_mut(seat).ok_or(EngineError::NoSuchSeat(seat))?;
        spec.check()?;
        if spec.tc.is_some() && clocks.is_none() {
            let cause = "tc is for games: give nodes, depth or movetime".into();
            return Err(EngineError::Spec { engine: spec.name.clone(), cause });
        }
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
        let overhear = |line: &str| overhear(line, notation);
        let began = Instant::now();
        let searched = match clocks {
            Some(clocks) => engine.session.search_on_clock(&position, spec, clocks, overhear).await,
            None => engine.session.search(&position, spec, only.as_deref(), overhear).await.map(Some),
        };
        let thinking = began.elapsed();
        let text = searched.inspect_err(count_loss)?;
        if engine.session.was_suspended() && (clocks.is_some() || spec.movetime.is_some()) {
            return Err(EngineError::Suspended { engine: spec.name.clone() });
        }
        *seat = text.is_some().then_some(engine);
        let text = text.unwrap_or_default();
        Ok(Reply { choice: notation.read_move(&text).ok_or(text), score: None, thinking })
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.pool.idle().extend(self.seats.iter_mut().filter_map(Option::take));
    }
}
