//! Players that take their time: they borrow a game from its game thread and send it back.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use crossbeam_channel::Sender;
use herd_arena::{PlayerSpec, alphabeta};

use crate::{
    failure::{catch_panic, catch_panic_in},
    game::{Game, Turn},
    game_thread::Message,
    labelling::label,
};

/// After this long a search gives its thread to other games, between two moves.
const TIME_SLICE: Duration = Duration::from_millis(20);
const REVOCATION_CHECK: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct SlowPlayers {
    pub searches: Arc<rayon::ThreadPool>,
    pub runtime: tokio::runtime::Handle,
}

impl SlowPlayers {
    pub fn search(&self, mut game: Box<Game>, game_thread: Sender<Message>) {
        self.searches.spawn_fifo(move || {
            catch_panic(|| search_moves(&mut game)).unwrap_or_else(|failure| game.fail(failure));
            let _ = game_thread.send(Message::Back(game));
        });
    }

    pub fn consult_engine(&self, mut game: Box<Game>, game_thread: Sender<Message>) {
        self.runtime.spawn(async move {
            let lease = game.assignment.lease.clone();
            let revoked = async {
                while !lease.revoked.load(Ordering::Relaxed) {
                    tokio::time::sleep(REVOCATION_CHECK).await;
                }
            };
            tokio::select! {
                moved = catch_panic_in(engine_moves(&mut game)) => moved.unwrap_or_else(|failure| game.fail(failure)),
                () = revoked => {}
            }
            let _ = game_thread.send(Message::Back(game));
        });
    }
}

fn search_moves(game: &mut Game) {
    let started = Instant::now();
    while let Turn::Search { depth } = game.advance()
        && started.elapsed() < TIME_SLICE
    {
        let best = alphabeta(&game.referee, depth, &mut game.rng, &game.assignment.lease.revoked);
        game.referee.play_unchecked(best);
    }
}

async fn engine_moves(game: &mut Game) {
    while game.advance() == Turn::Engine {
        let (mover, seat, recorded) = (game.mover(), game.side() as usize, game.next_recorded());
        let (PlayerSpec::Engine(spec), Some(table)) = (&game.plan.players[mover], &mut game.table) else {
            unreachable!("a game with an engine has a table");
        };
        let done = match recorded {
            Some(played) => {
                let most = game.plan.spec.label_moves.max(1) as usize;
                label(table, spec, &game.referee, most).await.map(|label| game.play_labelled(played, label))
            }
            None => {
                let reply = table.search(seat, spec, game.referee.start(), game.referee.moves()).await;
                reply.map(|reply| game.play_engine_reply(reply))
            }
        };
        done.unwrap_or_else(|error| game.fail(error.into()));
    }
}
