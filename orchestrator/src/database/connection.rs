//! The connections to Redis: one for commands and one for messages, replaced together when either fails.
//!
//! A connection can stay open and be useless, because its server has become a replica or its packets are being
//! dropped. So both are probed all the time.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use futures::StreamExt;
use redis::{
    AsyncConnectionConfig, Client, Cmd, Pipeline, RedisError, RedisFuture, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection, PubSubSink, PubSubStream},
};
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::relay::{CHANNELS, Relay};

const PROBE_INTERVAL: Duration = Duration::from_millis(500);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(100);
/// A disk that takes longer than this to sync only costs the callers a retry.
const LONGEST_SILENCE: Duration = Duration::from_secs(4);

/// The connection for commands, or why there is none.
type Current = RedisResult<MultiplexedConnection>;

/// A command fails at once while there is no connection, and when its own is given up. Callers do the retrying.
#[derive(Clone)]
pub(crate) struct Connection {
    current: watch::Receiver<Current>,
    database: i64,
}

impl Connection {
    /// Passes messages to `relay`, and replaces connections, until `shutdown` or until every clone has been dropped.
    pub async fn open(url: &str, relay: Arc<Relay>, shutdown: CancellationToken) -> RedisResult<Connection> {
        let client = Client::open(url)?;
        let database = client.get_connection_info().redis_settings().db();
        let pair = ConnectionPair::open(&client).await?;
        let (sender, current) = watch::channel(Ok(pair.commands.clone()));
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = shutdown.cancelled() => {}
                () = sender.closed() => {}
                _ = keep_connected(&client, pair, &sender, &relay) => {}
            }
        });
        Ok(Connection { current, database })
    }

    async fn send<T, F>(&mut self, request: impl FnOnce(MultiplexedConnection) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let commands = self.current.borrow_and_update().clone()?;
        tokio::select! {
            answer = request(commands) => answer,
            Ok(()) = self.current.changed() => Err(self.current.borrow().clone().err().unwrap_or_else(closed)),
        }
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(self.send(move |mut commands| async move { commands.send_packed_command(command).await }))
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(self.send(move |mut commands| async move {
            commands.send_packed_commands(pipeline, offset, count).await
        }))
    }

    fn get_db(&self) -> i64 {
        self.database
    }
}

/// A write that changes nothing. A Redis that is full takes it, since it must be reached to delete things. A
/// replica refuses it, and so does a server that is loading its data or cannot save it.
pub(super) async fn try_writing(connection: &mut impl ConnectionLike) -> RedisResult<()> {
    redis::cmd("DEL").arg("herd:probe").exec_async(connection).await
}

async fn keep_connected(
    client: &Client,
    mut pair: ConnectionPair,
    current: &watch::Sender<Current>,
    relay: &Relay,
) -> Infallible {
    loop {
        let Err(mut cause) = pair.run(relay).await;
        tracing::warn!("connecting to Redis again: {cause}");
        pair = loop {
            current.send_modify(|current| *current = Err(cause));
            match ConnectionPair::open(client).await {
                Ok(pair) => break pair,
                Err(next) => cause = next,
            }
            sleep(RECONNECT_INTERVAL).await;
        };
        current.send_modify(|current| *current = Ok(pair.commands.clone()));
        tracing::info!("Redis is back");
        relay.note_missed_changes();
    }
}

struct ConnectionPair {
    commands: MultiplexedConnection,
    messages: PubSubStream,
    subscription: Subscription,
}

struct Subscription {
    sink: PubSubSink,
    /// A channel that nothing else listens to.
    echo_channel: String,
    is_made: bool,
}

impl Subscription {
    /// Redis 8 refuses it while full. The commands must still get through then, to delete things.
    async fn try_to_make(&mut self) -> RedisResult<()> {
        match self.sink.subscribe((&CHANNELS, &self.echo_channel)).await {
            Err(cause) if cause.code() == Some("OOM") => Ok(()),
            answer => answer.map(|()| self.is_made = true),
        }
    }
}

impl ConnectionPair {
    async fn open(client: &Client) -> RedisResult<ConnectionPair> {
        in_time(async {
            // Only probes are timed, since a command may rightly wait behind many others.
            let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
            let mut commands = client.get_multiplexed_async_connection_with_config(&config).await?;
            try_writing(&mut commands).await?;
            let echo_channel = format!("herd:probe:{:016x}", rand::random::<u64>());
            let (sink, messages) = client.get_async_pubsub().await?.split();
            let mut subscription = Subscription { sink, echo_channel, is_made: false };
            subscription.try_to_make().await?;
            Ok(ConnectionPair { commands, messages, subscription })
        })
        .await
    }

    async fn run(mut self, relay: &Relay) -> RedisResult<Infallible> {
        let echo = Notify::new();
        let echo_channel = self.subscription.echo_channel.clone();
        let listening = async {
            while let Some(message) = self.messages.next().await {
                match message.get_channel_name() {
                    channel if channel == echo_channel => echo.notify_one(),
                    channel => _ = relay.receive(channel, message.get_payload_bytes()),
                }
            }
            Err(closed())
        };
        let probing = async {
            loop {
                sleep(PROBE_INTERVAL).await;
                in_time(async {
                    try_writing(&mut self.commands).await?;
                    if self.subscription.is_made {
                        Cmd::publish(&echo_channel, "").exec_async(&mut self.commands).await?;
                        echo.notified().await;
                    } else {
                        self.subscription.try_to_make().await?;
                        relay.note_missed_changes();
                    }
                    Ok(())
                })
                .await?;
            }
        };
        tokio::select! {
            failure = listening => failure,
            failure = probing => failure,
        }
    }
}

async fn in_time<T>(request: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
    let silence = format!("no answer came within {} s", LONGEST_SILENCE.as_secs());
    let answer = tokio::time::timeout(LONGEST_SILENCE, request).await;
    answer.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, silence))?
}

fn closed() -> RedisError {
    io::Error::new(io::ErrorKind::ConnectionAborted, "the connection has closed").into()
}
