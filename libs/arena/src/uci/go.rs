//! One `go`, from the command to `bestmove`.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use herd_rules::Referee;

use super::{
    UciError,
    command::Limits,
    gui::{Gui, Interruption},
    info,
};
use crate::{Evaluator, GameRng, MoveChooser, TimeBudget, loaded_model::SessionEvaluator};

const INFO_PERIOD: Duration = Duration::from_millis(200);
/// A script's `quit` comes right behind its `go`, so a search with a limit gets this long to reach it.
const QUIT_GRACE: Duration = Duration::from_millis(500);

pub(super) struct Go<'a, 'b> {
    pub gui: &'a mut Gui<'b>,
    pub game: &'a Referee,
    /// It has been started on the game.
    pub chooser: &'a mut MoveChooser,
    pub limits: Limits,
    pub budgets: Vec<TimeBudget>,
    pub lines: usize,
    pub started: Instant,
    /// When the engine's own time began to run, which is later than `started` if it pondered.
    pub clock_started: Instant,
}

impl Go<'_, '_> {
    /// There is an evaluator for each thread.
    pub fn run(mut self, evaluators: &mut [SessionEvaluator], rng: &mut GameRng) -> Result<(), UciError> {
        let (evaluator, others) = evaluators.split_first_mut().expect("there is a thread");
        let game = self.game;
        self.step(evaluator, rng)?;
        let shared = self.chooser.shared();
        let done = &AtomicBool::new(false);
        thread::scope(|scope| {
            let mut helpers = Vec::new();
            if let Some(shared) = &shared {
                // A thread that the system refuses only makes the search slower.
                for other in others {
                    helpers.extend(
                        thread::Builder::new().spawn_scoped(scope, move || shared.help(other, game, done)),
                    );
                }
            }
            let searched = self.search(evaluator, rng);
            done.store(true, Ordering::Relaxed);
            helpers.into_iter().try_for_each(|helper| helper.join().expect("a search does not panic"))?;
            searched
        })?;
        self.report()?;
        while self.waits_for_gui() {
            self.listen(true)?;
        }
        Ok(self.gui.say(&info::best_move(&self.chooser.lines(game, 1)[0]))?)
    }

    fn step(&mut self, evaluator: &mut dyn Evaluator, rng: &mut GameRng) -> Result<(), UciError> {
        evaluator.step()?;
        Ok(self.chooser.receive(evaluator, self.game, rng)?)
    }

    fn search(&mut self, evaluator: &mut dyn Evaluator, rng: &mut GameRng) -> Result<(), UciError> {
        let mut reported = self.started;
        loop {
            self.listen(false)?;
            self.check_limits();
            if self.chooser.advance(evaluator, self.game).is_some() {
                return Ok(());
            }
            self.step(evaluator, rng)?;
            if reported.elapsed() >= INFO_PERIOD {
                self.report()?;
                reported = Instant::now();
            }
        }
    }

    /// The protocol forbids a `bestmove` until the GUI has called for it.
    fn waits_for_gui(&self) -> bool {
        self.limits.is_infinite || self.limits.is_pondering
    }

    fn listen(&mut self, blocks: bool) -> Result<(), UciError> {
        match self.gui.interruption(blocks)? {
            Some(Interruption::Stop) => self.stop(),
            Some(Interruption::PonderHit) if self.limits.is_pondering => {
                self.limits.is_pondering = false;
                self.clock_started = Instant::now();
            }
            Some(Interruption::Quit | Interruption::NoStopToCome) if self.waits_for_gui() => self.stop(),
            Some(Interruption::Quit) if self.started.elapsed() >= QUIT_GRACE => self.stop(),
            _ => {}
        }
        Ok(())
    }

    fn stop(&mut self) {
        self.chooser.stop();
        self.limits.is_infinite = false;
        self.limits.is_pondering = false;
    }

    fn check_limits(&mut self) {
        if self.waits_for_gui() {
            return;
        }
        let elapsed = self.clock_started.elapsed();
        self.budgets.iter().for_each(|&budget| self.chooser.check_time(budget, elapsed));
        if self.limits.depth.is_some_and(|depth| self.chooser.lines(self.game, 1)[0].moves.len() >= depth) {
            self.chooser.stop();
        }
    }

    fn report(&mut self) -> Result<(), UciError> {
        let lines = self.chooser.lines(self.game, self.lines);
        Ok(self.gui.say(&info::describe(&lines, self.chooser.nodes(), self.started.elapsed()))?)
    }
}
