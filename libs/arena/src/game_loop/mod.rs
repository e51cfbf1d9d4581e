//! The one game loop: it keeps many games in flight on a thread, and steps those that wait for a model together.
//!
//! A search or an engine takes its game away from the loop and sends it back, so that it never stalls a batch.

mod batches;
mod budget;
mod clock;
mod game;
mod record;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use batches::{Batches, IDLE};
pub use budget::Lengths;
use crossbeam_channel::{Receiver, Sender};
use futures::future::BoxFuture;
use game::Game;
pub use game::{GameSetup, Plies, Seat, seat_of};
pub use record::{GameNotes, GameRecord, MoveNote};

use crate::{Failure, LoadedModel, Pace, failure::catch_panic_in};

/// How long a thin batch waits for games that are with a search or an engine.
const LINGER: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
pub struct LoopSettings {
    /// How many games make a full batch.
    pub batch_games: usize,
    /// How many groups of games take turns: 2 for a device that steps a batch by itself, and otherwise 1.
    pub groups: usize,
    pub cache_bytes: usize,
}

/// Runs a slow player's moves. Those of [`Pace::Search`] block their thread, and those of [`Pace::Engine`] need tokio.
pub type Spawner = Arc<dyn Fn(Pace, BoxFuture<'static, ()>) + Send + Sync>;

/// Where a loop's games come back to it. A clone lets another thread end the loop's wait.
#[derive(Clone)]
pub struct Inbox {
    sender: Sender<Option<Box<Game>>>,
    receiver: Receiver<Option<Box<Game>>>,
}

impl Default for Inbox {
    fn default() -> Inbox {
        let (sender, receiver) = crossbeam_channel::unbounded();
        Inbox { sender, receiver }
    }
}

impl Inbox {
    pub fn wake(&self) {
        let _ = self.sender.send(None);
    }
}

pub struct EndedGame {
    pub id: u64,
    pub plies: usize,
    /// None if it was abandoned.
    pub record: Option<Result<GameRecord, Failure>>,
}

pub struct GameLoop {
    batches: Batches,
    spawner: Spawner,
    inbox: Inbox,
    /// How many games are with a search or an engine.
    away: usize,
    ended: Vec<EndedGame>,
}

impl GameLoop {
    /// Searches run on the loop's own thread.
    pub fn new(settings: LoopSettings) -> GameLoop {
        let spawner: Spawner = Arc::new(|_, moves| futures::executor::block_on(moves));
        GameLoop::with_spawner(settings, spawner, Inbox::default())
    }

    pub fn with_spawner(settings: LoopSettings, spawner: Spawner, inbox: Inbox) -> GameLoop {
        GameLoop { batches: Batches::new(settings), spawner, inbox, away: 0, ended: Vec::new() }
    }

    /// Whether the cache has room for a game of these players, up to this many plies.
    pub fn has_room_for(&self, seats: &[Seat], plies: usize) -> bool {
        self.batches.has_room_for(seats, plies)
    }

    /// The game starts with room in the cache for this many plies, and gets more if it goes on. A timed game
    /// should be the only one in its loop, or its players would wait for the others.
    pub fn begin(&mut self, setup: GameSetup, plies: usize) {
        let mut game = Box::new(Game::new(setup));
        self.batches.seat(&mut game, plies).unwrap_or_else(|failure| game.fail(failure));
        self.dispatch(game);
    }

    /// Steps one group's batches, and returns the games that have ended. If it `may_wait` and has nothing to step,
    /// it first waits a while for a game to come back or for [`Inbox::wake`].
    pub fn step(&mut self, may_wait: bool) -> impl Iterator<Item = EndedGame> {
        if may_wait && self.ended.is_empty() && self.batches.is_idle() {
            self.receive(Instant::now() + IDLE);
        }
        let now = Instant::now();
        for _ in 0..self.inbox.receiver.len() {
            self.receive(now);
        }
        while (1..self.away).contains(&self.batches.asking()) && now.elapsed() < LINGER {
            self.receive(now + LINGER);
        }
        for mut game in self.batches.step() {
            self.batches.hear(&mut game);
            self.dispatch(game);
        }
        while let Some(game) = self.batches.resume() {
            self.dispatch(game);
        }
        self.ended.drain(..)
    }

    /// Lets go of the models that no game is using, unless they were just in use and are still wanted.
    pub fn tidy(&mut self, is_wanted: impl Fn(&Arc<dyn LoadedModel>) -> bool) {
        self.batches.tidy(is_wanted);
    }

    fn receive(&mut self, deadline: Instant) {
        if let Ok(Some(game)) = self.inbox.receiver.recv_deadline(deadline) {
            self.away -= 1;
            self.dispatch(game);
        }
    }

    /// Sends the game to whoever moves next.
    fn dispatch(&mut self, mut game: Box<Game>) {
        while let Some(pace) = game.advance() {
            if pace != Pace::Model {
                return self.send_away(game, pace);
            }
            let Some(moved) = self.batches.think(game) else { return };
            game = moved;
        }
        self.batches.unseat(&mut game);
        self.ended.push(EndedGame { id: game.setup.id, plies: game.plies(), record: game.into_record() });
    }

    fn send_away(&mut self, mut game: Box<Game>, pace: Pace) {
        self.away += 1;
        let inbox = self.inbox.sender.clone();
        let moves = async move {
            catch_panic_in(game.play_slow_moves(pace)).await.unwrap_or_else(|failure| game.fail(failure));
            let _ = inbox.send(Some(game));
        };
        (self.spawner)(pace, Box::pin(moves));
    }
}
