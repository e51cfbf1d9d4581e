//! The connection to Redis, and the script that makes every change atomically. `lua/` lays out the keys.

use std::{sync::LazyLock, time::Duration};

use futures::StreamExt;
use redis::{
    AsyncCommands, FromRedisValue, Script, ToRedisArgs,
    aio::{ConnectionManager, ConnectionManagerConfig},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::Error;

/// Of the keys in Redis and the objects in the store.
const FORMAT_VERSION: u32 = 1;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("lua/common.lua"),
        include_str!("lua/leases.lua"),
        include_str!("lua/jobs.lua"),
        include_str!("lua/registry.lua"),
        "return operations[ARGV[1]](unpack(ARGV, 2))",
    ))
});

#[derive(Clone)]
pub(crate) struct Database {
    connection: ConnectionManager,
    changes: watch::Sender<()>,
}

impl Database {
    pub async fn connect(url: &str, shutdown: CancellationToken) -> Result<Database, Error> {
        let client = redis::Client::open(url)?;
        // The default time-out of half a second is shorter than a slow disk's sync. Callers do the retrying.
        let config = ConnectionManagerConfig::new()
            .set_response_timeout(Some(Duration::from_secs(30)))
            .set_connection_timeout(Some(Duration::from_secs(5)))
            .set_number_of_retries(1);
        let connection = client.get_connection_manager_with_config(config).await?;
        let database = Database { connection, changes: watch::Sender::new(()) };
        database.check_settings().await?;
        tokio::spawn(shutdown.run_until_cancelled_owned(relay_changes(client, database.changes.clone())));
        Ok(database)
    }

    async fn check_settings(&self) -> Result<(), Error> {
        // INFO, because hosted Redis often forbids CONFIG.
        let info: redis::InfoDict = redis::cmd("INFO").query_async(&mut self.redis()).await?;
        if let Some(policy) = info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction") {
            return Err(Error::Conflict(format!(
                "Redis has maxmemory-policy {policy}, and would drop results when full: set it to noeviction"
            )));
        }
        if info.get::<u8>("aof_enabled") == Some(0) {
            tracing::warn!(
                "Redis forgets recent results if it crashes: set appendonly yes and appendfsync always"
            );
        }
        self.redis().set_nx::<_, _, ()>("herd:format", FORMAT_VERSION).await?;
        match self.redis().get::<_, u32>("herd:format").await? {
            FORMAT_VERSION => Ok(()),
            found => Err(Error::Conflict(format!(
                "Redis holds data of format version {found}, and this Herd reads up to {FORMAT_VERSION}: upgrade Herd"
            ))),
        }
    }

    pub fn redis(&self) -> ConnectionManager {
        self.connection.clone()
    }

    /// Runs one of the `operations` in `lua/`.
    pub async fn run<T: FromRedisValue>(
        &self,
        operation: &str,
        arguments: impl ToRedisArgs,
    ) -> Result<T, Error> {
        Ok(SCRIPT.arg(operation).arg(arguments).invoke_async(&mut self.redis()).await?)
    }

    /// Signals when, on any replica, a job starts or stops, items come back, or a tag moves.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}

/// Only speeds things up: whoever waits for a change also looks for itself every few seconds.
async fn relay_changes(client: redis::Client, changes: watch::Sender<()>) {
    loop {
        if let Ok(mut subscriber) = client.get_async_pubsub().await
            && subscriber.subscribe("herd:changes").await.is_ok()
        {
            changes.send_replace(());
            let mut messages = subscriber.on_message();
            while messages.next().await.is_some() {
                changes.send_replace(());
            }
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
