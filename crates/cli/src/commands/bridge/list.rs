//! `autopilot bridge list`.

use autopilot_bridge::{Config, Paths, ServerConfig};
use serde_json::{Value, json};

use crate::context::Context;
use crate::error::CliResult;
use crate::output::{Align, Table};

pub(super) fn run(ctx: &Context, paths: &Paths) -> CliResult {
    let Config { servers, grants, .. } = &Config::load(&paths.config)?;
    let listed: Vec<_> = servers.iter().map(without_secrets).collect();
    ctx.out.result(&json!({ "servers": listed, "grants": grants, "path": paths.config }), |text| {
        if servers.is_empty() {
            text.line("No servers. Add one with: autopilot bridge add NAME -- COMMAND [ARG]...");
            return;
        }
        let mut table = Table::new(&["SERVER", "COMMAND", "VARIABLES"].map(|it| (it, Align::Left)));
        for server in servers {
            let words = [&server.command].into_iter().chain(&server.args).map(String::as_str);
            let command = shlex::try_join(words).unwrap_or_else(|_| server.command.clone());
            let variables: Vec<_> = server.env.keys().map(String::as_str).collect();
            table.row([&server.id, &command, &variables.join(", ")]);
        }
        table.render(text);
        if !grants.is_empty() {
            let mut table =
                Table::new(&["GRANTED TO", "SERVER", "TOOL"].map(|it| (it, Align::Left)));
            for grant in grants {
                table.row([&*grant.user, &grant.server, grant.tool.as_deref().unwrap_or("(all)")]);
            }
            table.render(text.line(""));
        }
    })
}

fn without_secrets(server: &ServerConfig) -> Value {
    json!({
        "id": server.id,
        "name": server.label(),
        "command": server.command,
        "args": server.args,
        "cwd": server.cwd,
        "env": server.env.keys().collect::<Vec<_>>(),
    })
}
