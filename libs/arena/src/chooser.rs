//! How a model comes to its moves, a step at a time, so that many games can share each step of an [`Evaluator`].

use std::time::Duration;

use herd_rules::{Board, Move, Referee};

use crate::{
    Chances, Evaluation, Evaluator, EvaluatorError, GameRng, Line, Resources, Sampling, Search,
    SearchTargets, SequenceId, SharedSearch, TimeBudget,
    search::{Root, Searcher},
    softmax_in_place,
};

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub chosen: Move,
    /// Of the probability with which it was drawn from [`Referee::without_forfeits`]. It is 0 for a search.
    pub log_probability: f32,
    /// What the model gave it among the legal moves, at temperature 1 and before any search.
    pub probability: f32,
    /// For the mover, from -1 to 1, if the model has a value head. A search gives its own estimate.
    pub value: Option<f32>,
    /// The position itself, and one for each simulation.
    pub nodes: usize,
}

/// One model's state in one game: its sequence, and the tree that it keeps from move to move.
///
/// For each move, call [`start`](Self::start). Then step the evaluator, [`receive`](Self::receive) and
/// [`advance`](Self::advance), until that gives the move. All of these take the same position.
pub struct MoveChooser {
    sequence: SequenceId,
    pub resources: Resources,
    /// From 0 to 1: how much of each value in a tree search is a count of material, and not the model's.
    pub material_share: f32,
    /// Whether the rules look ahead from every legal move, however unlikely. That takes as long as a few simulations.
    pub proves_every_move: bool,
    sampling: Sampling,
    search: Option<Search>,
    /// If not empty, the move is one of these.
    only: Vec<Move>,
    /// The model's probabilities of the legal moves.
    policy: Vec<f32>,
    is_stopped: bool,
    is_choosing: bool,
    stage: Stage,
    searcher: Option<Box<Searcher>>,
}

#[derive(Clone, Copy)]
enum Stage {
    AwaitingRoot,
    Drawn(Choice),
    Searching,
}

impl MoveChooser {
    /// `search` is the largest that it will be asked for.
    pub fn new(
        evaluator: &mut dyn Evaluator,
        start: &Board,
        search: Option<Search>,
    ) -> Result<MoveChooser, EvaluatorError> {
        Ok(MoveChooser {
            sequence: evaluator.begin(start, Search::depth(search))?,
            resources: Resources::default(),
            material_share: evaluator.material_share(),
            proves_every_move: true,
            sampling: Sampling::default(),
            search: None,
            only: Vec::new(),
            policy: Vec::new(),
            is_stopped: false,
            is_choosing: false,
            stage: Stage::AwaitingRoot,
            searcher: None,
        })
    }

    /// The game's own. After a move's first step, its evaluation is that of the position, before any search.
    pub fn sequence(&self) -> SequenceId {
        self.sequence
    }

    /// Whether a move has been started and not yet given.
    pub fn is_choosing(&self) -> bool {
        self.is_choosing
    }

    /// The game has a legal move, and has gone on since the last move was started.
    pub fn start(
        &mut self,
        evaluator: &mut dyn Evaluator,
        game: &Referee,
        sampling: Sampling,
        search: Option<Search>,
    ) {
        evaluator.ask(self.sequence, game);
        self.sampling = sampling;
        self.search = search;
        self.only.clear();
        self.is_stopped = false;
        self.is_choosing = true;
        self.stage = Stage::AwaitingRoot;
    }

    /// Holds the move that has just been started to these legal moves, if there are any.
    pub fn restrict_to(&mut self, moves: &[Move]) {
        self.only.extend(moves);
    }

    /// Takes in the answers of the evaluator's last step. That must happen before the next is submitted.
    pub fn receive(
        &mut self,
        evaluator: &mut dyn Evaluator,
        game: &Referee,
        rng: &mut GameRng,
    ) -> Result<(), EvaluatorError> {
        match (self.stage, &mut self.searcher) {
            (Stage::AwaitingRoot, _) => self.stage = self.receive_root(evaluator, game, rng)?,
            (Stage::Searching, Some(searcher)) => searcher.receive(evaluator, game),
            _ => {}
        }
        Ok(())
    }

    fn receive_root(
        &mut self,
        evaluator: &mut dyn Evaluator,
        game: &Referee,
        rng: &mut GameRng,
    ) -> Result<Stage, EvaluatorError> {
        let evaluation = evaluator.evaluation(self.sequence);
        let value = evaluation.chances.map(Chances::value);
        evaluation.logits.clone_into(&mut self.policy);
        softmax_in_place(&mut self.policy);
        let allowed =
            game.without_forfeits(if self.only.is_empty() { game.legal_moves() } else { &self.only });
        let filtered: (Vec<Move>, Vec<f32>);
        let (moves, logits) = if self.only.is_empty() && allowed.len() == game.legal_moves().len() {
            (game.legal_moves(), evaluation.logits)
        } else {
            let scored = game.legal_moves().iter().zip(evaluation.logits);
            filtered = scored.filter(|(legal, _)| allowed.contains(legal)).unzip();
            (&filtered.0[..], &filtered.1[..])
        };
        let search = match (self.search, value) {
            (Some(Search::Simulations(_)), None) => {
                return Err(EvaluatorError::Failed(
                    "sims needs a model with a value head, and this one has none: use lookahead=1".into(),
                ));
            }
            (None, _) | (Some(Search::Open), None) => {
                let drawn = self.sampling.draw(logits, rng);
                let choice = self.choice(game, moves[drawn.index], value, 1);
                return Ok(Stage::Drawn(Choice { log_probability: drawn.log_probability, ..choice }));
            }
            (Some(search), _) => search,
        };
        // A search tries even the unlikeliest moves, so those that are ruled out are kept from it, unless all are.
        let is_open = |logit: f32| logit > Evaluation::RULED_OUT;
        let any_is_open = logits.iter().copied().any(is_open);
        let scored = moves.iter().copied().zip(logits.iter().copied());
        let (moves, logits): (Vec<Move>, Vec<f32>) =
            scored.filter(|&(_, logit)| is_open(logit) || !any_is_open).unzip();
        let material_share = if search == Search::Lookahead { 0.0 } else { self.material_share };
        let root = Root {
            game,
            moves: &moves,
            logits: &logits,
            value,
            material_share,
            proves_every_move: self.proves_every_move,
        };
        let searcher = self.searcher.get_or_insert_with(|| Box::new(Searcher::new(self.sequence, game)));
        searcher.start(&root, search, self.sampling, self.resources, evaluator, rng);
        Ok(Stage::Searching)
    }

    /// Returns the move, or else wants another step of the evaluator.
    pub fn advance(&mut self, evaluator: &mut dyn Evaluator, game: &Referee) -> Option<Choice> {
        let choice = match (self.stage, &mut self.searcher) {
            (Stage::Drawn(choice), _) => Some(choice),
            (Stage::Searching, Some(searcher)) => {
                let best = (self.is_stopped || !searcher.ask(evaluator, game)).then(|| searcher.best());
                best.map(|(chosen, value)| self.choice(game, chosen, value, self.nodes()))
            }
            _ => None,
        };
        self.is_choosing = choice.is_none();
        choice
    }

    fn choice(&self, game: &Referee, chosen: Move, value: Option<f32>, nodes: usize) -> Choice {
        let index = game.legal_moves().iter().position(|&legal| legal == chosen).expect("the move is legal");
        Choice { chosen, log_probability: 0.0, probability: self.policy[index], value, nodes }
    }

    /// Makes the next [`MoveChooser::advance`] that follows a step give the best move so far.
    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Stops a search that has had as much of its budget as it should.
    pub fn check_time(&mut self, budget: TimeBudget, elapsed: Duration) {
        self.is_stopped |=
            self.search_so_far().is_some_and(|searcher| budget.is_spent(elapsed, || searcher.standing()));
    }

    /// The search of the last move that was started, once it has begun.
    fn search_so_far(&self) -> Option<&Searcher> {
        self.searcher.as_deref().filter(|_| matches!(self.stage, Stage::Searching))
    }

    /// The position itself, and one for each simulation so far.
    pub fn nodes(&self) -> usize {
        self.search_so_far().map_or(1, Searcher::nodes)
    }

    /// The best lines so far in the position of the last move that was started. The first is the one to play.
    pub fn lines(&self, game: &Referee, count: usize) -> Vec<Line> {
        match self.stage {
            Stage::Drawn(Choice { chosen, value, .. }) => {
                vec![Line { moves: vec![chosen], value, mate_in_plies: None, visits: 0 }]
            }
            _ => self.search_so_far().map_or(Vec::new(), |searcher| searcher.lines(game, count)),
        }
    }

    /// In the position of the last move that was started, if it was searched.
    pub fn targets(&self, game: &Referee) -> Option<SearchTargets> {
        self.search_so_far().map(|searcher| searcher.targets(game))
    }

    /// The search in progress, if it is of a kind that more threads can work on.
    pub fn shared(&self) -> Option<SharedSearch> {
        self.search_so_far()?.shared()
    }

    /// Gives back all its cache, also in the middle of a move.
    pub fn end(self, evaluator: &mut dyn Evaluator) {
        if let Some(searcher) = self.searcher {
            searcher.end(evaluator);
        }
        evaluator.end(self.sequence);
    }
}
