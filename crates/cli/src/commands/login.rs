//! `autopilot login`.

use std::io::{IsTerminal, Read};

use autopilot_detect::{BaseUrl, Login, Logins, check_transport};
use autopilot_store_mcp::check_token;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::backend::tower;
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

const MAX_TOKEN_BYTES: usize = 8192;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  autopilot login https://tower.example\n  autopilot login https://tower.example < token.txt"
)]
pub(crate) struct Args {
    /// The tower's address [default: --tower, then AUTOPILOT_URL]
    address: Option<BaseUrl>,
    /// The same, as an option
    #[arg(long, hide = true, conflicts_with = "address")]
    url: Option<BaseUrl>,
    /// The token [default: AUTOPILOT_TOKEN, else stdin or a prompt, which keep it out of the shell's history]
    #[arg(long)]
    token: Option<SecretString>,
    /// Let the token travel to this host over plain HTTP
    #[arg(long)]
    allow_http: bool,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    run_with(args, ctx, async |url, token| {
        let client = autopilot_store_mcp::http_client(url.url())?;
        Ok(check_token(&client, url.url(), token, tower::timeout(ctx)?).await?)
    })
}

/// Logs in, once `check` has accepted the token and named its user.
pub(crate) fn run_with(
    args: Args,
    ctx: &Context,
    check: impl AsyncFnOnce(&BaseUrl, &SecretString) -> CliResult<Option<String>>,
) -> CliResult {
    let url = match args.address.or(args.url).or_else(|| ctx.global.tower.clone()) {
        Some(url) => url,
        None => ctx.env.var("AUTOPILOT_URL").ok_or_else(|| no_address(ctx))?.parse()?,
    };
    if !args.allow_http {
        check_transport(&ctx.env, url.url())?;
    }
    let given = args.token.or_else(|| ctx.env.var("AUTOPILOT_TOKEN").map(Into::into));
    let token = clean(&given.map_or_else(|| read_token(&url), Ok)?)?;
    let user = tower::runtime()?.block_on(check(&url, &token)).map_err(|error| {
        if error.exit != Exit::Unavailable || url.url().path() == "/" {
            return error;
        }
        let origin = url.url().origin().ascii_serialization();
        error.hint(format!("a Control Tower's address has no path: try {origin}"))
    })?;

    let allowed_before =
        Logins::load(&ctx.env.homes)?.for_origin(url.url()).is_some_and(|login| login.allow_http);
    Logins::add(
        &ctx.env.homes,
        Login { url: url.clone(), token, allow_http: args.allow_http || allowed_before },
    )?;
    ctx.out.result(&json!({ "url": url, "user": user }), |text| {
        let name = user.as_ref().map(|user| format!(" as {user}")).unwrap_or_default();
        text.line(format_args!("Logged in to {url}{name}."));
        if ctx.project_tower().as_ref() == Some(&url) {
            text.line("This project keeps its flight state there.");
            return;
        }
        text.line(format_args!(
            "A login selects no tower for flight state. To keep a project's state there, run `autopilot init --tower {url}` in it."
        ));
    })
}

fn no_address(ctx: &Context) -> CliError {
    let example = "give its address, as in `autopilot login https://tower.example`";
    CliError::new(Exit::Usage, "no tower was named")
        .hint(project_hint(ctx).as_deref().unwrap_or(example))
}

/// How to log in to the project's tower. It is only offered, since a clone must not choose where a token goes.
pub(crate) fn project_hint(ctx: &Context) -> Option<String> {
    let url = ctx.project_tower()?;
    Some(format!("this project names a tower; if it is yours, run `autopilot login {url}`"))
}

fn read_token(url: &BaseUrl) -> CliResult<SecretString> {
    let token = if std::io::stdin().is_terminal() {
        rpassword::prompt_password(format!("Token for {url}: "))
    } else {
        let mut bytes = Vec::new();
        let read = std::io::stdin().take(4 * MAX_TOKEN_BYTES as u64).read_to_end(&mut bytes);
        read.map(|_| autopilot_core::text::decode(&bytes).into_owned())
    };
    token
        .map(Into::into)
        .map_err(|error| CliError::new(Exit::Failed, format!("can't read the token: {error}")))
}

/// The token without what comes along when it is copied from a file or a header.
fn clean(given: &SecretString) -> CliResult<SecretString> {
    let token = given.expose_secret().trim();
    let token = token.strip_prefix("Bearer ").unwrap_or(token);
    let cause = match token {
        "" => "no token was given",
        _ if token.len() > MAX_TOKEN_BYTES
            || !token.bytes().all(|byte| byte.is_ascii_graphic()) =>
        {
            "that is not a token: a token is one word of ASCII characters"
        }
        _ => return Ok(token.into()),
    };
    Err(CliError::new(Exit::Usage, cause)
        .hint("paste the token that the tower's admin made with `autopilot admin user add NAME`"))
}
