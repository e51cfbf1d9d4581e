//! The UCI conversation with one process. After an error the process is dead.

use std::time::Duration;

use herd_rules::Side;
use tokio::time::Instant;

use super::{
    EngineError, EngineSpec, Fault,
    config::{Deadlines, Program},
    error::excerpt,
    options::{Declaration, Declarations, Setting},
    process::Process,
    reply::best_move,
};
use crate::{Clocks, time_control::MARGIN};

/// What an engine says of itself.
#[derive(Default)]
pub(super) struct Greeting {
    pub id: String,
    pub options: Declarations,
}

pub(super) struct Session {
    engine: String,
    deadlines: Deadlines,
    process: Process,
    /// How many `isready` await their `readyok`.
    unanswered: usize,
}

impl Session {
    pub async fn start(program: &Program) -> Result<(Session, Greeting), EngineError> {
        let process = Process::spawn(program.command()).await.map_err(|cause| {
            program.unusable(format!("{} does not start: {cause}", program.path.display()))
        })?;
        let mut session = Session {
            engine: program.name.clone(),
            deadlines: program.entry.deadlines(),
            process,
            unanswered: 0,
        };
        let mut greeting = Greeting::default();
        let listen = |line: &str| {
            if let Some(id) = line.strip_prefix("id name ") {
                greeting.id = excerpt(id);
            } else if let Some(option) = Declaration::parse(line) {
                greeting.options.add(option);
            }
            (line == "uciok").then_some(())
        };
        let greeted = session.ask("uci\n", "uciok", Duration::ZERO, listen).await;
        match greeted {
            Ok(()) => Ok((session, greeting)),
            // An engine for xboard complains of the word, or says nothing.
            Err(failure) if greeting.id.is_empty() => Err(program.unusable(format!(
                "it gave no answer to `uci`, so it speaks another protocol or did not start ({failure})"
            ))),
            Err(failure) => Err(failure),
        }
    }

    /// Applies the settings, and makes the engine forget all that it has searched.
    pub async fn new_game(&mut self, settings: &[Setting]) -> Result<(), EngineError> {
        let set = |Setting { name, value }: &Setting| format!("setoption name {name} value {value}\n");
        let request = settings.iter().map(set).collect::<String>() + "ucinewgame\nisready\n";
        self.ask(&request, "readyok", Duration::ZERO, |line| (line == "readyok").then_some(())).await
    }

    /// Returns the move as the engine wrote it. `overhear` is shown each line up to that. `only` is the one move to search.
    pub async fn search(
        &mut self,
        position: &str,
        limits: &EngineSpec,
        only: Option<&str>,
        mut overhear: impl FnMut(&str),
    ) -> Result<String, EngineError> {
        let request = search_request(
            position,
            limits,
            &only.map(|only| format!(" searchmoves {only}")).unwrap_or_default(),
        );
        let listen = |line: &str| {
            overhear(line);
            best_move(line).map(excerpt)
        };
        self.ask(&request, "bestmove", self.deadlines.thinking_time(limits), listen).await
    }

    /// As [`Session::search`]. `None` if the engine's time ran out, which leaves the process of no further use.
    pub async fn search_on_clock(
        &mut self,
        position: &str,
        limits: &EngineSpec,
        Clocks { mover, own, opponent }: Clocks,
        mut overhear: impl FnMut(&str),
    ) -> Result<Option<String>, EngineError> {
        let sides = if mover == Side::First { [own, opponent] } else { [opponent, own] };
        // Engines take a time of 0 for no limit.
        let [wtime, btime] = sides.map(|side| side.remaining.as_millis().max(1));
        let [winc, binc] = sides.map(|side| side.increment.as_millis());
        let request = search_request(
            position,
            limits,
            &format!(" wtime {wtime} btime {btime} winc {winc} binc {binc}"),
        );
        let listen = |line: &str| {
            overhear(line);
            best_move(line).map(excerpt)
        };
        let began = Instant::now();
        let deadline = began + own.remaining + MARGIN;
        match self.exchange(&request, deadline, listen).await {
            Ok(Some(text)) => Ok(Some(text)),
            Ok(None) if Instant::now() < deadline => {
                Err(self.fail(Fault::Hung { awaited: "bestmove", waited: began.elapsed() }).await)
            }
            // Only an engine that is alive loses on time. One that has hung is a fault.
            Ok(None) => {
                self.ask("stop\nisready\n", "readyok", Duration::ZERO, |line| {
                    (line == "readyok").then_some(None)
                })
                .await
            }
            Err(fault) => Err(self.fail(fault).await),
        }
    }

    /// Whether a signal has stopped the process since the last call.
    pub fn was_suspended(&self) -> bool {
        self.process.was_suspended()
    }

    /// Whether a search that should take no time ends by itself, before a line shows that it `has_overrun`.
    /// Otherwise it is stopped. An engine that ignores `stop` too has hung.
    pub async fn ends_by_itself(
        &mut self,
        position: &str,
        limits: &EngineSpec,
        mut has_overrun: impl FnMut(&str) -> bool,
    ) -> Result<bool, EngineError> {
        let listen = |line: &str| best_move(line).map(|_| true).or(has_overrun(line).then_some(false));
        let deadline = Instant::now() + self.deadlines.answer;
        match self.exchange(&search_request(position, limits, ""), deadline, listen).await {
            Ok(Some(true)) => Ok(true),
            Ok(_) => {
                self.ask("stop\n", "bestmove", Duration::ZERO, |line| best_move(line).map(|_| false)).await
            }
            Err(fault) => Err(self.fail(fault).await),
        }
    }

    pub async fn stop(&mut self) {
        self.process.stop().await;
    }

    /// Sends the request, and shows `listen` each line of the answer until it returns something.
    async fn ask<T>(
        &mut self,
        request: &str,
        awaited: &'static str,
        thinking_time: Duration,
        listen: impl FnMut(&str) -> Option<T>,
    ) -> Result<T, EngineError> {
        let began = Instant::now();
        let fault = match self.exchange(request, began + thinking_time + self.deadlines.answer, listen).await
        {
            Ok(Some(answer)) => return Ok(answer),
            Ok(None) => Fault::Hung { awaited, waited: began.elapsed() },
            Err(fault) => fault,
        };
        Err(self.fail(fault).await)
    }

    async fn fail(&mut self, fault: Fault) -> EngineError {
        self.stop().await;
        EngineError::Failed { engine: self.engine.clone(), fault, last_words: self.process.last_words() }
    }

    /// `None` if the engine misses the deadline, or falls silent and then ignores `isready`. A deep search
    /// may rightly be silent for long, so silence alone proves nothing.
    async fn exchange<T>(
        &mut self,
        request: &str,
        deadline: Instant,
        mut listen: impl FnMut(&str) -> Option<T>,
    ) -> Result<Option<T>, Fault> {
        let answer_time = self.deadlines.answer;
        let patience = || deadline.min(Instant::now() + answer_time);
        self.unanswered += request.lines().filter(|&line| line == "isready").count();
        self.process.send(request, patience()).await;
        let mut fenced_off = self.unanswered > 0;
        loop {
            match self.process.receive(patience()).await? {
                Some(line) => {
                    let line = line.trim();
                    self.unanswered = self.unanswered.saturating_sub(usize::from(line == "readyok"));
                    fenced_off &= self.unanswered > 0;
                    if !fenced_off && let Some(answer) = listen(line) {
                        return Ok(Some(answer));
                    }
                }
                None if self.unanswered > 0 || Instant::now() >= deadline => return Ok(None),
                None => {
                    self.unanswered += 1;
                    self.process.send("isready\n", patience()).await;
                }
            }
        }
    }
}

/// `isready` fences off stray lines of the last search. Sent in one write, it costs no round trip.
fn search_request(position: &str, limits: &EngineSpec, more_terms: &str) -> String {
    format!("{position}\nisready\n{}{more_terms}\n", limits.go_command())
}
