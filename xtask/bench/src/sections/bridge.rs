//! Bridged calls, with authentication and the call log on, beside relays that have one hop fewer.

use anyhow::{Context, Result};
use futures::{SinkExt, StreamExt};
use serde_json::json;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use super::relays::{Payload, Relay, best_rate};
use crate::Bench;
use crate::measure::{peak_memory, resident_memory};
use crate::report::{Figure, Report, Target};
use crate::support::{Postgres, Redis, Sandbox, Tower, wait_for};

const PAYLOADS: [(&str, Payload); 4] = [
    ("one caller", Payload::SMALL),
    ("64 KiB", Payload::Plain(64 << 10)),
    ("1 MiB", Payload::Plain(1 << 20)),
    ("1 MiB of code", Payload::Code(1 << 20)),
];

pub(super) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let sandbox = Sandbox::new();
    let peers = Relay::peers(bench, &sandbox)?;
    let (fastest, rate) = best_rate(&peers, bench.seed)?;
    // One peer refuses large messages, and so can't be the best at them.
    let best = |&(_, payload)| {
        let time = |peer| Some((Relay::latencies([peer], payload, bench.seed).ok()?, peer));
        let best = peers.iter().filter_map(time).min_by_key(|(time, _)| *time);
        best.map(|(_, peer)| peer).context("no peer relays a message of this size")
    };
    let rivals = PAYLOADS.iter().map(best).collect::<Result<Vec<_>>>()?;

    let mut measure = |way: &str, home: &Tower, entry: &Tower, transport: &str| {
        let has_targets = way == "WebSocket";
        let target = |times| if has_targets { Target::Better(times) } else { Target::None };
        let (ours, _laptop) = Relay::ours(home, entry, transport)?;
        let our_rate = Figure::PerSecond(ours.rate(bench.seed)?);
        for (&(size, payload), peer) in PAYLOADS.iter().zip(&rivals) {
            let [time, theirs] = Relay::latencies([&ours, peer], payload, bench.seed)?;
            let work = format!("Bridged call, {way}, {size}");
            report.compare(&work, time, peer.name, theirs, target(2.0));
        }
        report.compare(
            &format!("Bridged calls, {way}, 32 callers"),
            our_rate,
            fastest,
            Figure::PerSecond(rate),
            target(4.0),
        );
        if has_targets {
            report.size(
                "Tower and bridge, memory",
                peak_memory(home.pid().as_raw_pid())? + peak_memory(ours.process.0.id())?,
                50_000_000,
            );
        }
        anyhow::Ok(())
    };
    for (way, transport) in [("WebSocket", "ws"), ("long polling", "poll")] {
        let host = Sandbox::new();
        let tower = Tower::start(&host);
        measure(way, &tower, &tower, transport)?;
    }
    let (postgres, redis) = (Postgres::start_with(""), Redis::start());
    let [home, entry] = [(); 2].map(|()| {
        Tower::start_with(&sandbox, &["--database", &postgres.url, "--redis", &redis.url])
    });
    measure("across replicas", &home, &entry, "ws")?;
    idle_bridges(report)
}

fn idle_bridges(report: &mut Report) -> Result<()> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files })?;
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    let tokens: Vec<_> = (0..100).map(|user| tower.user(&format!("dev{user}"), "member")).collect();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let connect = async |laptop: usize| {
        let (id, instance) = (uuid::Uuid::new_v4(), uuid::Uuid::new_v4());
        let url = format!(
            "ws://{}/api/bridge?bridgeId={id}&instance={instance}&epoch=1&upgrade=true",
            tower.address()
        );
        let mut request = url.into_client_request()?;
        request
            .headers_mut()
            .insert("authorization", format!("Bearer {}", tokens[laptop % tokens.len()]).parse()?);
        let stream = tokio::net::TcpStream::connect(tower.address()).await?;
        let config = WebSocketConfig::default().read_buffer_size(1024);
        let (mut socket, _) =
            tokio_tungstenite::client_async_with_config(request, stream, Some(config)).await?;
        let tool = |number| json!({ "serverId": "files", "name": format!("tool_{number}"), "description": "Does one thing to a file", "inputSchema": { "type": "object" } });
        let (tools, connection): (Vec<_>, _) = (
            (0..10).map(tool).collect(),
            json!({ "bridgeId": id, "instance": instance, "epoch": 1 }),
        );
        let register = json!({ "type": "register", "name": format!("laptop{laptop}"), "connection": connection, "tools": tools });
        socket.send(register.to_string().into()).await?;
        anyhow::Ok(socket)
    };
    let _sockets = runtime
        .block_on(futures::stream::iter(0..1_000).then(connect).collect::<Vec<_>>())
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    for token in &tokens {
        wait_for("the bridges to register", || {
            (tower.get("/api/user/bridge", token)["data"]["toolCount"] == 100).then_some(())
        });
    }
    report.size(
        "A tower with 1,000 idle bridges",
        resident_memory(tower.pid().as_raw_pid())?,
        100_000_000,
    );
    Ok(())
}
