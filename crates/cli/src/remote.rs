//! The tower and token that `bridge` and `collection` use.

use autopilot_detect::{BaseUrl, Logins, token_for};
use secrecy::SecretString;

use crate::commands::login::project_hint;
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

#[derive(Debug, clap::Args)]
pub(crate) struct Remote {
    /// The tower's address [default: AUTOPILOT_URL, else the latest login]
    #[arg(long, global = true)]
    url: Option<BaseUrl>,
    /// The token [default: AUTOPILOT_TOKEN, else the login's]
    #[arg(long, global = true)]
    token: Option<SecretString>,
}

impl Remote {
    /// The flags, else the environment, else the login.
    pub(crate) fn resolve(self, ctx: &Context) -> CliResult<(BaseUrl, SecretString)> {
        let url =
            match (self.url.or_else(|| ctx.global.tower.clone()), ctx.env.var("AUTOPILOT_URL")) {
                (Some(url), _) => url,
                (None, Some(url)) => url.parse().map_err(|invalid| {
                    CliError::new(Exit::Config, format!("AUTOPILOT_URL: {invalid}"))
                        .hint("correct the variable, or unset it")
                })?,
                (None, None) => Logins::load(&ctx.env.homes)?
                    .latest()
                    .map(|login| login.url.clone())
                    .ok_or_else(|| {
                        CliError::new(Exit::Config, "no tower is set").hint(
                            project_hint(ctx)
                                .as_deref()
                                .unwrap_or("run `autopilot login URL`, or pass --url"),
                        )
                    })?,
            };
        let token = token_for(&ctx.env, url.url(), self.token)?.ok_or_else(|| {
            CliError::new(Exit::TokenRefused, format!("there is no token for {url}"))
                .hint(format!("run `autopilot login {url}`, or set AUTOPILOT_TOKEN"))
        })?;
        Ok((url, token))
    }
}
