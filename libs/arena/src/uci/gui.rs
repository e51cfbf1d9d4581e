//! The engine's two pipes, and which commands can wait for a search to end.

use std::{
    collections::VecDeque,
    io,
    sync::mpsc::{Receiver, TryRecvError},
};

use super::{Print, command::Command};

/// What reaches a search while it runs.
pub(super) enum Interruption {
    Stop,
    PonderHit,
    Quit,
    /// No `stop` can come for this search any more: the input has ended, or has gone on to another `go`.
    NoStopToCome,
}

pub(super) struct Gui<'a> {
    input: Receiver<String>,
    print: Print<'a>,
    /// Commands that came during a search. A script sends all of its own at once.
    waiting: VecDeque<Command>,
}

impl<'a> Gui<'a> {
    pub fn new(input: Receiver<String>, print: Print<'a>) -> Gui<'a> {
        Gui { input, print, waiting: VecDeque::new() }
    }

    pub fn say(&mut self, text: &str) -> io::Result<()> {
        (self.print)(text)
    }

    /// Waits for it. There is none once the input has ended.
    pub fn next_command(&mut self) -> Option<Command> {
        self.waiting.pop_front().or_else(|| self.input.iter().find_map(|line| Command::parse(&line)))
    }

    /// Answers `isready`, and keeps other commands for after the search. It reads no further than the next `go`,
    /// since what follows that is meant for the next search.
    pub fn interruption(&mut self, blocks: bool) -> io::Result<Option<Interruption>> {
        loop {
            match self.waiting.back() {
                Some(Command::Go(_)) => return Ok(Some(Interruption::NoStopToCome)),
                Some(Command::Quit) => return Ok(Some(Interruption::Quit)),
                _ => {}
            }
            let received =
                if blocks { self.input.recv().map_err(TryRecvError::from) } else { self.input.try_recv() };
            let line = match received {
                Ok(line) => line,
                Err(TryRecvError::Empty) => return Ok(None),
                Err(TryRecvError::Disconnected) => return Ok(Some(Interruption::NoStopToCome)),
            };
            match Command::parse(&line) {
                Some(Command::IsReady) => self.say("readyok")?,
                Some(Command::Stop) => return Ok(Some(Interruption::Stop)),
                Some(Command::PonderHit) => return Ok(Some(Interruption::PonderHit)),
                other => self.waiting.extend(other),
            }
        }
    }
}
