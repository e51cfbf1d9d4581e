//! Finds out whether a process obeys the limits that it is about to be given.
//!
//! UCI has no way to declare limits, and an engine passes over one that it does not know: Toga II then searches
//! for ever, and Ethereal 12 stops at depth 1. The searches here are few and small, and are judged by what the engine
//! reports, so that the machine's load does not matter.

use std::collections::BTreeMap;

use herd_rules::{Board, Game, Move};

use super::{
    EngineError, EngineSpec,
    profile::Setup,
    reply::reported,
    session::Session,
    spec::{Limit, MAX_NODES},
};

/// Engines look at their limits only now and then. These are far beyond what any overshoots by, on each thread.
const SPARE_NODES: u64 = 200_000;
const SPARE_DEPTH: u64 = 8;
/// A search may end early, and some engines report only whole iterations, but not by this factor.
const MOST_SHORTFALL: u64 = 16;

/// What an engine does with one kind of limit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Response {
    /// It searches more under a higher limit.
    Obeys,
    /// It does not end the search until it is told to.
    Overruns,
    /// It searches this many nodes, whatever the limit.
    Constant(u64),
    /// It ends the search, and nothing more can be told.
    Unknown,
}

/// What one process has shown so far.
#[derive(Default)]
pub(super) struct Trials {
    responses: BTreeMap<Limit, Response>,
    /// The rungs of ladders whose nodes it has searched.
    rungs: Vec<EngineSpec>,
}

impl Trials {
    /// Fails if the process would not play as `spec` says. It remembers nothing of any search made here.
    pub async fn check(
        &mut self,
        session: &mut Session,
        setup: &Setup,
        spec: &EngineSpec,
    ) -> Result<(), EngineError> {
        let mut trial = Trial { session, setup, known: self, has_searched: false };
        for (limit, _) in spec.limits() {
            if let Some(cause) = trial.objection(limit, spec).await? {
                return Err(EngineError::Limit { engine: spec.name.clone(), limit: limit.name(), cause });
            }
        }
        if trial.has_searched {
            session.new_game(&[]).await?;
        }
        Ok(())
    }
}

struct Trial<'a> {
    session: &'a mut Session,
    setup: &'a Setup,
    known: &'a mut Trials,
    has_searched: bool,
}

impl Trial<'_> {
    async fn objection(&mut self, limit: Limit, spec: &EngineSpec) -> Result<Option<String>, EngineError> {
        const NO_LADDER: &str = "so it cannot be a ladder's engine";
        let rung = spec.nodes.filter(|_| spec.is_ladder_rung && limit == Limit::Nodes);
        let other = if limit == Limit::Nodes { Limit::Depth } else { Limit::Nodes };
        let other_name = other.name();
        Ok(match (self.response(limit).await?, rung) {
            (Response::Overruns, None) => {
                Some(format!("it searches on past the limit, so try {other_name}=N"))
            }
            (Response::Overruns, Some(_)) => Some(format!("it searches on past the limit, {NO_LADDER}")),
            (Response::Constant(nodes), Some(_)) => {
                Some(format!("it searches {nodes} nodes whatever the limit, {NO_LADDER}"))
            }
            // An engine with only one way to play, such as a network with no search, is within any limit.
            (Response::Constant(nodes), None) => (self.response(other).await? == Response::Obeys)
                .then(|| format!("it searches {nodes} nodes whatever the limit, so give it {other_name}=N")),
            (Response::Unknown, Some(_)) => Some(format!("it reports no count of its nodes, {NO_LADDER}")),
            (Response::Obeys, Some(rung)) if !self.known.rungs.contains(spec) => {
                let mut nodes = 0;
                let position = self.position();
                let count = |line: &str| nodes = reported(line, "nodes").unwrap_or(nodes);
                self.session.search(&position, spec, None, count).await?;
                if nodes < rung / MOST_SHORTFALL {
                    return Ok(Some(format!(
                        "it searches {nodes} nodes on the rung of {rung}, so end the ladder lower"
                    )));
                }
                self.known.rungs.push(spec.clone());
                None
            }
            (Response::Obeys, _) | (Response::Unknown, None) => None,
        })
    }

    async fn response(&mut self, limit: Limit) -> Result<Response, EngineError> {
        if let Some(&known) = self.known.responses.get(&limit) {
            return Ok(known);
        }
        let response = self.raise(limit).await?;
        self.known.responses.insert(limit, response);
        Ok(response)
    }

    /// Raises the limit from 1 until the engine searches more, so that a slow engine is asked for little.
    async fn raise(&mut self, limit: Limit) -> Result<Response, EngineError> {
        let mut least = self.search(limit, 1).await?;
        if limit == Limit::Nodes && least == Some(0) {
            // It may have been cut off before its first report.
            least = self.search(limit, 1024).await?;
        }
        let Some(least) = least else { return Ok(Response::Overruns) };
        let higher = match limit {
            Limit::Nodes if least > 0 => [16, 256].map(|times| least.saturating_mul(times).min(MAX_NODES)),
            Limit::Depth if least > 0 => [3, 6],
            // What fits into a time depends on the machine's load.
            _ => return Ok(Response::Unknown),
        };
        for value in higher {
            match self.search(limit, value).await? {
                None => return Ok(Response::Overruns),
                Some(nodes) if nodes / 2 >= least => return Ok(Response::Obeys),
                Some(_) => {}
            }
        }
        Ok(Response::Constant(least))
    }

    /// The nodes searched, which are 0 if it reports none. `None` if it had to be stopped.
    async fn search(&mut self, limit: Limit, value: u64) -> Result<Option<u64>, EngineError> {
        let most = match limit {
            Limit::Nodes => 2 * value + SPARE_NODES * u64::from(self.setup.threads()),
            Limit::Depth => value + SPARE_DEPTH,
            Limit::Movetime => u64::MAX,
        };
        let mut nodes = 0;
        let has_overrun = |line: &str| {
            nodes = reported(line, "nodes").unwrap_or(nodes);
            reported(line, limit.name()).is_some_and(|reached| reached > most)
        };
        let position = self.position();
        let has_ended = self.session.ends_by_itself(&position, &limit.at(value), has_overrun).await?;
        Ok(has_ended.then_some(nodes))
    }

    /// Odd moves, so that no opening book answers.
    fn position(&mut self) -> String {
        self.has_searched = true;
        let game = self.setup.notation.game();
        let moves = match game {
            Game::Xiangqi => ["a0a1", "i9i8", "i0i1", "a9a8"],
            Game::Chess => ["a2a3", "h7h6", "h2h3", "a7a6"],
        };
        let moves: Vec<Move> = moves.iter().filter_map(|text| Move::parse(game, text)).collect();
        self.setup.notation.position_command(&Board::start(game), &moves)
    }
}
