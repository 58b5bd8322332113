//! Notes as Redis carries them: a line of JSON, and then the payload as it is.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use redis::aio::{MultiplexedConnection, PubSubStream};
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, IntoConnectionInfo, RedisResult};
use serde::{Deserialize, Serialize};

use super::note::{Letter, Note, ReplicaId};

/// The version of the notes. Replicas of different versions don't hear each other.
const VERSION: u32 = 1;

/// A larger payload goes into a key, since Redis drops a subscriber whose messages pile up.
const MAX_INLINE_BYTES: usize = 64 * 1024;

const PARCEL_SECONDS: u32 = 60;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Header<N> {
    from: ReplicaId,
    note: N,
    /// The key that holds the payload, if it doesn't follow.
    parcel: Option<String>,
}

pub(super) fn client(url: &str) -> RedisResult<Client> {
    Client::open(
        url.into_connection_info()?.set_tcp_settings(TcpSettings::default().set_nodelay(true)),
    )
}

/// A replica's two connections to Redis.
pub(super) struct Wire {
    pub(super) commands: Commands,
    pub(super) inbox: Inbox,
}

#[derive(Clone)]
pub(super) struct Commands {
    pub(super) me: ReplicaId,
    pub(super) connection: MultiplexedConnection,
    prefix: Arc<str>,
}

pub(super) struct Inbox {
    commands: Commands,
    messages: PubSubStream,
}

impl Wire {
    pub(super) async fn open(client: &Client) -> std::io::Result<Self> {
        // Channels ignore the database's number, which is how towers share a Redis.
        let database = client.get_connection_info().redis_settings().db();
        let prefix = format!("autopilot:{VERSION}:{database}:").into();
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(Some(RESPONSE_TIMEOUT));
        let open = async {
            let connection = client.get_multiplexed_async_connection_with_config(&config).await?;
            let commands = Commands { me: ReplicaId::generate(), connection, prefix };
            let mut subscriber = client.get_async_pubsub().await?;
            for to in [Some(commands.me), None] {
                subscriber.subscribe(commands.channel(to)).await?;
            }
            let inbox =
                Inbox { commands: commands.clone(), messages: subscriber.into_on_message() };
            RedisResult::Ok(Self { commands, inbox })
        };
        tokio::time::timeout(CONNECT_TIMEOUT, open).await?.map_err(std::io::Error::other)
    }
}

impl Commands {
    /// The name of one of our keys or channels.
    pub(super) fn name(&self, name: impl Display) -> String {
        format!("{}{name}", self.prefix)
    }

    fn channel(&self, to: Option<ReplicaId>) -> String {
        to.map_or_else(|| self.name("all"), |replica| self.name(replica))
    }

    /// Publishes in order and in one round trip, and says how many replicas heard each letter.
    pub(super) async fn publish(&mut self, letters: &[Letter]) -> RedisResult<Vec<usize>> {
        let mut pipeline = redis::pipe();
        for Letter { to, note, payload } in letters {
            let parcel = (payload.len() > MAX_INLINE_BYTES)
                .then(|| self.name(format_args!("parcel:{}", uuid::Uuid::new_v4())));
            let header = Header { from: self.me, note, parcel };
            let mut message = serde_json::to_vec(&header).expect("a note has only text for keys");
            message.push(b'\n');
            match &header.parcel {
                Some(key) => {
                    pipeline.set_ex(key, &payload[..], PARCEL_SECONDS.into()).ignore();
                }
                None => message.extend_from_slice(payload),
            }
            pipeline.publish(self.channel(*to), message);
        }
        pipeline.query_async(&mut self.connection).await
    }
}

impl Inbox {
    /// The next note, with its sender and payload. Any error means that one may have been missed.
    pub(super) async fn next(&mut self) -> std::io::Result<(ReplicaId, Note, Bytes)> {
        let lost = |what| std::io::Error::other(what);
        let message = self.messages.next().await.ok_or_else(|| lost("the connection closed"))?;
        let mut parts = message.get_payload_bytes().splitn(2, |byte| *byte == b'\n');
        let Header { from, note, parcel } =
            serde_json::from_slice(parts.next().unwrap_or_default())?;
        let payload: Option<Vec<u8>> = match parcel {
            None => parts.next().map(Vec::from),
            Some(key) => {
                (redis::Cmd::get_del(key).query_async(&mut self.commands.connection).await)
                    .map_err(std::io::Error::other)?
            }
        };
        Ok((from, note, payload.ok_or_else(|| lost("Redis evicted a message"))?.into()))
    }
}
