//! A model as a UCI engine, for GUIs and match runners.

mod command;
mod go;
mod gui;
mod info;
mod options;

use std::{io, sync::mpsc::Receiver, time::Instant};

use herd_model::Model;
use herd_rules::{Board, Ending, FenError, Game, MoveError, Position, Referee};

use self::{
    command::{Command, Limits, read_position},
    go::Go,
    gui::Gui,
    options::Options,
};
use crate::{EvaluatorError, GameRng, MoveChooser, Search, loaded_model::SessionEvaluator};

#[derive(Debug, thiserror::Error)]
enum UciError {
    #[error("a position is startpos or fen")]
    NoStart,
    #[error(transparent)]
    Fen(#[from] FenError),
    #[error("ply {ply}: {cause}")]
    Move { ply: usize, cause: MoveError },
    #[error("there is no position")]
    NoPosition,
    #[error("there is no move to make: the game has ended in {0}")]
    GameOver(Ending),
    #[error("{0} is a whole number")]
    Limit(&'static str),
    #[error("no such option: {0}")]
    NoSuchOption(String),
    #[error("{name} is {expected}")]
    OptionValue { name: String, expected: String },
    #[error("Rank names one move, so it cannot go with Lookahead or Sims")]
    RankWithSearch,
    #[error(transparent)]
    Model(#[from] EvaluatorError),
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// Sends one or more lines to the GUI at once, and ends the last.
pub type Print<'a> = &'a mut dyn FnMut(&str) -> io::Result<()>;

/// Answers the lines of `input` until `quit` or their end. `name` is what the engine calls itself.
pub fn serve(
    model: &Model,
    name: &str,
    rng: GameRng,
    input: Receiver<String>,
    print: Print,
) -> io::Result<()> {
    let gui = &mut Gui::new(input, print);
    let mut engine = Engine {
        model,
        options: Options::at_start(),
        game: Some(Referee::new(Board::start(model.config().game))),
        rng,
        evaluators: Vec::new(),
        last_search: None,
    };
    while let Some(command) = gui.next_command() {
        let is_go = matches!(command, Command::Go(_));
        let done = match command {
            Command::Quit => break,
            Command::Uci => {
                let options = Options::declarations();
                Ok(gui.say(&format!("id name {name}\nid author The Herd maintainers\n{options}\nuciok"))?)
            }
            Command::IsReady => Ok(gui.say("readyok")?),
            Command::NewGame => {
                engine.forget_search();
                Ok(())
            }
            Command::SetOption { name, value } => engine.set_option(&name, &value),
            Command::Position(words) => engine.set_position(&words),
            Command::Go(words) => engine.go(&words, gui),
            Command::Stop | Command::PonderHit => Ok(()),
        };
        match done {
            Ok(()) => continue,
            Err(UciError::Output(cause)) => return Err(cause),
            Err(error) => gui.say(&format!("info string error: {error}"))?,
        }
        if is_go {
            gui.say(if model.config().game == Game::Chess { "bestmove 0000" } else { "bestmove (none)" })?;
        }
    }
    Ok(())
}

struct Engine<'a> {
    model: &'a Model,
    options: Options,
    /// None after a position that could not be read: a move for the one before would be wrong.
    game: Option<Referee>,
    rng: GameRng,
    /// One for each thread, from the first search on.
    evaluators: Vec<SessionEvaluator>,
    /// The position that was searched last, and the tree from there.
    last_search: Option<(Referee, MoveChooser)>,
}

impl Engine<'_> {
    fn set_option(&mut self, name: &str, value: &str) -> Result<(), UciError> {
        // A tree that was made with other resources is of no use.
        let before = self.options.resources;
        self.options.set(name, value)?;
        if self.options.resources != before {
            self.last_search = None;
            self.evaluators.clear();
        }
        Ok(())
    }

    fn set_position(&mut self, words: &[String]) -> Result<(), UciError> {
        self.game = None;
        self.game = Some(read_position(self.model.config().game, words)?);
        Ok(())
    }

    fn forget_search(&mut self) {
        if let Some((_, chooser)) = self.last_search.take() {
            chooser.end(&mut self.evaluators[0]);
        }
    }

    /// The last search's if the game has gone on from there, and otherwise a new one.
    fn chooser_for(&mut self, game: &Referee) -> Result<MoveChooser, UciError> {
        let leads_here = |(earlier, _): &mut (Referee, MoveChooser)| {
            let is_same_game = earlier.start() == game.start() && earlier.rules() == game.rules();
            is_same_game && game.moves().strip_prefix(earlier.moves()).is_some_and(|since| !since.is_empty())
        };
        if let Some((_, chooser)) = self.last_search.take_if(leads_here) {
            return Ok(chooser);
        }
        self.forget_search();
        while self.evaluators.len() < self.options.resources.threads {
            self.evaluators.push(SessionEvaluator::new(self.model)?);
        }
        let largest = self.has_value_head().then_some(Search::Open);
        let mut chooser = MoveChooser::new(&mut self.evaluators[0], game.start(), largest)?;
        chooser.resources = self.options.resources;
        Ok(chooser)
    }

    fn has_value_head(&self) -> bool {
        self.model.encoding().value_outputs().is_some()
    }

    fn go(&mut self, words: &[String], gui: &mut Gui) -> Result<(), UciError> {
        let started = Instant::now();
        let game = self.game.clone().ok_or(UciError::NoPosition)?.with_rules(self.options.rules);
        if game.legal_moves().is_empty() {
            return Err(UciError::GameOver(game.board().verdict_without_moves().ending));
        }
        let limits = Limits::read(game.board(), words)?;
        let (sampling, search) = self.options.search(&limits, self.has_value_head())?;
        let mut chooser = self.chooser_for(&game)?;
        chooser.start(&mut self.evaluators[0], &game, sampling, search);
        chooser.restrict_to(&limits.searchmoves);
        let budgets = self.options.budgets(&limits);
        let lines = self.options.lines;
        let go = Go {
            gui,
            game: &game,
            chooser: &mut chooser,
            limits,
            budgets,
            lines,
            started,
            clock_started: started,
        };
        // A step that fails spoils its evaluator's cache.
        go.run(&mut self.evaluators, &mut self.rng).inspect_err(|_| self.evaluators.clear())?;
        self.last_search = Some((game, chooser));
        Ok(())
    }
}
