//! `autopilot admin token`.

use autopilot_server::{Accounts, Actor, IssuedToken, NewToken, UserName};
use secrecy::ExposeSecret;
use serde_json::json;

use super::{EVERYTHING, table, when};
use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    /// Create a token, for flight state unless scopes are named
    #[command(after_help = "Scopes:
  state:read, state:write   Flight state and runs (`state` is both)
  bridge:connect            Connect a laptop's bridge
  mcp:execute               List and call the tools of collections
  collection:read           See bridges, collections and the call log
  collection:write          Change collections
  token:manage              List, create and revoke the user's own tokens
  metrics:read              Read /metrics
  admin                     Manage users and their tokens, and read the audit log
  all                       All that the user's role allows

Example:
  autopilot admin token create dev --name laptop --scope bridge:connect --expires 90d")]
    Create {
        /// Whose token it is to be
        user: UserName,
        /// What it is for
        #[arg(long)]
        name: Option<String>,
        /// What it may do; may be repeated
        #[arg(long = "scope", alias = "scopes", value_name = "SCOPE", value_delimiter = ',')]
        scopes: Vec<String>,
        /// A span such as 30d, or a date in UTC [default: never]
        #[arg(long, value_name = "WHEN")]
        expires: Option<String>,
    },
    /// List tokens, without their secrets
    #[command(after_help = "Example:\n  autopilot admin token list dev")]
    List {
        /// Only this user's
        user: Option<UserName>,
    },
    /// Revoke a token; it stops within a second, open connections included
    #[command(
        after_help = "Example:\n  autopilot admin token revoke 019b8403-6c1e-7d52-a1f0-3c9d2e7b5a41"
    )]
    Revoke {
        /// Its id, as `list` shows it, or the token itself
        id: String,
    },
}

pub(super) async fn run(command: Command, accounts: &Accounts, ctx: &Context) -> CliResult {
    match command {
        Command::Create { user, name, scopes, expires } => {
            let scopes = match scopes.as_slice() {
                [] => None,
                [all] if all == "all" => Some(accounts.user(&user).await?.role.scopes()),
                named => Some(named.join(",").parse()?),
            };
            let new = NewToken { user: Some(user), name, scopes, expires };
            show(&accounts.create_token(Actor::Operator, new).await?, ctx)
        }
        Command::List { user } => list(accounts, user.as_ref(), ctx).await,
        Command::Revoke { id } => {
            let token = accounts.revoke_token(Actor::Operator, &id).await?;
            ctx.out.result(&token, |text| {
                text.line(format_args!("Revoked {}… of {}", token.prefix, token.user));
            })
        }
    }
}

/// Prints the secret alone on stdout, so that a script can take it.
pub(super) fn show(issued: &IssuedToken, ctx: &Context) -> CliResult {
    let token = &issued.details;
    if !ctx.out.json {
        let (user, role, scopes, expires) =
            (&token.user, token.role, token.scopes, when(token.expires_at));
        ctx.out.notice(format_args!(
            "A token for {user} ({role})\nScopes: {scopes}\nExpires: {expires}"
        ));
        ctx.out.notice("It is shown only now. To store it, run `autopilot login URL`.");
    }
    ctx.out.result(issued, |text| {
        text.line(issued.token.expose_secret());
    })
}

async fn list(accounts: &Accounts, user: Option<&UserName>, ctx: &Context) -> CliResult {
    let tokens = accounts.tokens(Actor::Operator, user, &EVERYTHING).await?.items;
    ctx.out.result(&json!({ "tokens": tokens }), |text| {
        let mut table =
            table(["Id", "User", "Name", "Starts", "Status", "Expires", "Last used", "Scopes"]);
        for token in &tokens {
            let all = token.scopes == token.role.scopes();
            table.row([
                token.id.to_string(),
                token.user.to_string(),
                token.name.clone().unwrap_or_default(),
                token.prefix.clone(),
                token.status.to_string(),
                when(token.expires_at),
                when(token.last_used_at),
                if all { "all".to_owned() } else { token.scopes.to_string() },
            ]);
        }
        table.render(text);
    })
}
