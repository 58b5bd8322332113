//! `autopilot admin user`.

use autopilot_server::{Accounts, Actor, NewUser, Role, UserChange, UserName};
use serde_json::json;

use super::{EVERYTHING, table, token, when};
use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    /// Add a user, and print a token with all of the role's scopes
    #[command(after_help = "Example:\n  autopilot admin user add lead --role admin")]
    Add {
        /// Up to 64 of a-z, 0-9 and `._-@`
        name: UserName,
        /// admin, member or viewer
        #[arg(long, default_value_t = Role::Member)]
        role: Role,
    },
    /// List the users
    #[command(after_help = "Example:\n  autopilot admin user list")]
    List,
    /// Change a user's role; their tokens narrow at once, and never widen
    #[command(after_help = "Example:\n  autopilot admin user role dev viewer")]
    Role {
        /// The user
        name: UserName,
        /// admin, member or viewer
        role: Role,
    },
    /// Shut a user out and revoke all their tokens; their records stay
    #[command(
        visible_alias = "remove",
        after_help = "Example:\n  autopilot admin user disable dev"
    )]
    Disable {
        /// The user
        name: UserName,
    },
    /// Let a disabled user have tokens again
    #[command(after_help = "Example:\n  autopilot admin user enable dev")]
    Enable {
        /// The user
        name: UserName,
    },
}

pub(super) async fn run(command: Command, accounts: &Accounts, ctx: &Context) -> CliResult {
    let (name, change) = match command {
        Command::Add { name, role } => {
            return token::show(
                &accounts.add_user(Actor::Operator, NewUser { name, role }).await?,
                ctx,
            );
        }
        Command::List => return list(accounts, ctx).await,
        Command::Role { name, role } => (name, UserChange { role: Some(role), disabled: None }),
        Command::Disable { name } => (name, UserChange { role: None, disabled: Some(true) }),
        Command::Enable { name } => (name, UserChange { role: None, disabled: Some(false) }),
    };
    let user = accounts.change_user(Actor::Operator, &name, change).await?;
    ctx.out.result(&json!({ "user": name, "role": user.role, "disabled": user.disabled }), |text| {
        text.line(format_args!("{name}: {}, {}", user.role, status(user.disabled)));
    })
}

async fn list(accounts: &Accounts, ctx: &Context) -> CliResult {
    let users = accounts.users(&EVERYTHING).await?.items;
    ctx.out.result(&json!({ "users": users }), |text| {
        let mut table = table(["User", "Role", "Status", "Added"]);
        for user in &users {
            let (role, added) = (user.role.to_string(), when(Some(user.created_at)));
            table.row([user.name.as_str(), &role, status(user.disabled), &added]);
        }
        table.render(text);
    })
}

fn status(disabled: bool) -> &'static str {
    if disabled { "disabled" } else { "active" }
}
