//! `autopilot bridge status`.

use autopilot_bridge::wire::ServerState;
use autopilot_bridge::{Config, Paths, Status};
use autopilot_core::time::display;
use autopilot_detect::Logins;
use autopilot_store_local::zone;
use serde_json::json;

use crate::context::Context;
use crate::error::CliResult;
use crate::output::{Align, Table, Text, style};

pub(super) fn run(ctx: &Context, paths: &Paths) -> CliResult {
    let Some(status) = Status::after_reload(paths)? else { return stopped(ctx, paths) };
    let value = json!({
        "running": true,
        "connected": status.link.transport.is_some(),
        "pid": status.pid,
        "name": status.name,
        "tower": status.link.tower,
        "transport": status.link.transport,
        "cause": status.link.cause,
        "since": status.link.since,
        "configError": status.config_error,
        "servers": status.servers,
    });
    ctx.out.result(&value, |text| render(&status, text))
}

fn stopped(ctx: &Context, paths: &Paths) -> CliResult {
    let config = Config::load(&paths.config)?;
    let login = Logins::load(&ctx.env.homes)?.latest().map(|login| login.url.to_string());
    let servers: Vec<_> = (config.servers.iter())
        .map(|server| json!({ "id": server.id, "name": server.label(), "state": "stopped" }))
        .collect();
    let value = json!({ "running": false, "connected": false, "login": login, "servers": servers });
    ctx.out.result(&value, |text| {
        let ids: Vec<_> = config.servers.iter().map(|server| server.id.as_str()).collect();
        text.line("Bridge:  not running (start it with `autopilot bridge start`)");
        text.push("Login:   ").line(login.as_deref().unwrap_or("none"));
        text.push("Servers: ").line(if ids.is_empty() { "none".into() } else { ids.join(", ") });
    })
}

fn render(Status { pid, name, link, servers, config_error, .. }: &Status, text: &mut Text) {
    let since = display(link.since, &zone::local());
    text.line(format_args!("Bridge:  running as {name} (process {pid})"));
    text.push(format_args!("Tower:   {}, ", link.tower));
    match link.transport {
        Some(via) => {
            text.styled(style::GOOD, "connected").line(format_args!(" by {via} since {since}"))
        }
        None => text
            .styled(style::BAD, "not connected")
            .line(format_args!(": {}", link.cause.as_deref().unwrap_or_default())),
    };
    if let Some(error) = config_error {
        text.push("Config:  ").styled(style::BAD, "not in use, and no grant holds: ").line(error);
    }
    if servers.is_empty() {
        text.line("Servers: none");
        return;
    }
    let (left, right) = (Align::Left, Align::Right);
    let mut table = Table::new(&[
        ("SERVER", left),
        ("STATE", left),
        ("TOOLS", right),
        ("RESTARTS", right),
        ("CAUSE", left),
    ]);
    for server in servers {
        let state = match server.health.state {
            ServerState::Starting => "starting",
            ServerState::Running => "running",
            ServerState::Down => "down",
        };
        let mut cause = server.health.cause.clone().unwrap_or_default();
        cause.extend(server.last_output.iter().map(|line| format!("; it last printed: {line}")));
        let (tools, restarts) = (server.tools.len().to_string(), server.restarts.to_string());
        table.row([&*server.health.id, state, &tools, &restarts, &cause]);
    }
    table.render(text.line(""));
}
