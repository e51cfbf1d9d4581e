//! Redis's data, and the script that makes every change atomically. `common.lua` lists the keys.

mod clock;
mod connection;
mod relay;

use std::{
    fmt::Display,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

pub use clock::Clock;
use connection::Connection;
use herd_proto::Message;
use redis::{AsyncCommands, FromRedisValue, InfoDict, Script, ToRedisArgs, ToSingleRedisArg};
pub(crate) use relay::{ANSWERS, Changes, QUESTIONS, Relay};
use tokio_util::sync::CancellationToken;

use crate::Error;

/// This is the version of both the keys in Redis and the objects in the store.
const FORMAT_VERSION: u32 = 3;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(concat!(
        include_str!("common.lua"),
        include_str!("../blobs/blobs.lua"),
        include_str!("../registry/registry.lua"),
        include_str!("../scheduler/leases.lua"),
        include_str!("../scheduler/grants.lua"),
        include_str!("../scheduler/jobs.lua"),
        include_str!("../scheduler/log/log.lua"),
        include_str!("../loops/loops.lua"),
        include_str!("../storage/storage.lua"),
        "return operations[ARGV[1]](unpack(ARGV, 3))",
    ))
});

#[derive(Clone)]
pub(crate) struct Database {
    connection: Connection,
    pub relay: Arc<Relay>,
    pub clock: Clock,
}

impl Database {
    pub async fn open(url: &str, clock: Clock, shutdown: CancellationToken) -> Result<Database, Error> {
        let relay = Arc::new(Relay::default());
        let database =
            Database { connection: Connection::open(url, relay.clone(), shutdown).await?, relay, clock };
        database.check_settings().await?;
        Ok(database)
    }

    /// Redis must have loaded its data, because until then it says that it keeps no log.
    async fn check_settings(&self) -> Result<(), Error> {
        // Hosted Redis often forbids CONFIG, so this reads INFO.
        let info: InfoDict = redis::cmd("INFO").query_async(&mut self.redis()).await?;
        if let Some(policy) = info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction") {
            return Err(Error::Conflict(format!(
                "Redis has maxmemory-policy {policy}, and would drop results when full: set it to noeviction"
            )));
        }
        if info.get::<u8>("aof_enabled") == Some(0) || self.syncs_seldom().await {
            tracing::warn!(
                "Redis forgets recent results if it crashes: set appendonly yes and appendfsync always"
            );
        }
        match self.get_or_set("herd:format", FORMAT_VERSION).await? {
            FORMAT_VERSION => Ok(()),
            1 | 2 => self.run("upgrade", FORMAT_VERSION).await,
            found => Err(Error::Conflict(format!(
                "Redis holds data of format version {found}, and this Herd reads up to {FORMAT_VERSION}: upgrade Herd"
            ))),
        }
    }

    /// This is false where Redis will not say.
    async fn syncs_seldom(&self) -> bool {
        let setting = redis::cmd("CONFIG").arg(&["GET", "appendfsync"]).query_async(&mut self.redis()).await;
        setting.is_ok_and(|(_, value): (String, String)| value != "always")
    }

    /// Reads first, so that a Redis that is full can still be reached, to delete things.
    async fn get_or_set<T: FromRedisValue + ToSingleRedisArg + Send + Sync>(
        &self,
        key: &str,
        first: T,
    ) -> Result<T, Error> {
        if !self.redis().exists::<_, bool>(key).await? {
            self.redis().set_nx::<_, _, ()>(key, first).await?;
        }
        Ok(self.redis().get(key).await?)
    }

    /// Tells this Redis's data from any other's.
    pub async fn id(&self) -> Result<String, Error> {
        self.get_or_set("herd:id", format!("{:032x}", rand::random::<u128>())).await
    }

    pub fn redis(&self) -> Connection {
        self.connection.clone()
    }

    /// Runs one of the script's `operations`.
    pub async fn run<T: FromRedisValue>(
        &self,
        operation: &str,
        arguments: impl ToRedisArgs,
    ) -> Result<T, Error> {
        let started = Instant::now();
        let result = SCRIPT
            .arg(operation)
            .arg(self.clock.argument())
            .arg(arguments)
            .invoke_async(&mut self.redis())
            .await;
        metrics::histogram!("herd_redis_seconds").record(started.elapsed());
        Ok(result.inspect_err(|_| metrics::counter!("herd_redis_errors_total").increment(1))?)
    }

    pub async fn now_ms(&self) -> Result<u64, Error> {
        self.run("now", "").await
    }

    /// The clock's milliseconds this long ago.
    pub async fn ago(&self, time: Duration) -> Result<u64, Error> {
        Ok(self.now_ms().await?.saturating_sub(time.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    pub async fn takes_writes(&self) -> bool {
        connection::try_writing(&mut self.redis()).await.is_ok()
    }

    pub async fn memory(&self) -> Result<InfoDict, Error> {
        Ok(redis::cmd("INFO").arg("memory").query_async(&mut self.redis()).await?)
    }
}

pub(crate) fn job_hash_key(id: &str) -> String {
    format!("herd:job:{id}")
}

pub(crate) fn job_key(id: &str, part: &str) -> String {
    format!("herd:job:{id}:{part}")
}

pub(crate) fn model_key(name: &str, part: &str) -> String {
    format!("herd:model:{name}:{part}")
}

/// Makes a list into one argument, as `words` in `common.lua` reads it.
pub(crate) fn words(list: impl IntoIterator<Item: Display>) -> String {
    list.into_iter().map(|word| word.to_string()).collect::<Vec<_>>().join(" ")
}

pub(crate) fn decode<T: Message>(stored: &[u8]) -> Result<T, Error> {
    T::decode(stored).map_err(|cause| Error::Damaged(cause.to_string()))
}

pub(crate) fn decode_all<T: Message>(stored: impl IntoIterator<Item = Vec<u8>>) -> Result<Vec<T>, Error> {
    stored.into_iter().map(|bytes| decode(&bytes)).collect()
}
