//! `autopilot init`.

use autopilot_detect::setup::{self, Wanted};
use autopilot_detect::{BaseUrl, DetectError, Flags, Logins};
use autopilot_store_local::files::StateDir;
use serde_json::json;

use crate::backend::local;
use crate::commands::hook;
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};
use crate::output::{Text, style, to_stderr};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "With --tower, the address goes into .autopilot/config.yaml, for commands, hooks and agents alike.

Example:
  autopilot init
  autopilot init --tower https://tower.example --yes"
)]
pub(crate) struct Args {
    /// Make the changes without asking
    #[arg(long, short)]
    yes: bool,
    /// Take our entries out of the agents' files again; flight state and settings stay
    #[arg(long)]
    undo: bool,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let tower = ctx.global.tower.as_ref().filter(|_| !args.undo);
    let changes = match args.undo {
        true => setup::undo(&ctx.workspace)?,
        false => setup::install(
            &ctx.env,
            &ctx.workspace,
            Wanted {
                hooks: hook::EVENTS,
                mcp: cfg!(feature = "mcp"),
                tower,
                linked_state: StateDir::of(ctx.workspace.root()).trusted_link()?.as_deref(),
            },
        )?,
    };
    let mut list = Text::default();
    for change in &changes {
        let path = change.path.strip_prefix(ctx.workspace.root()).unwrap_or(&change.path);
        list.push("  ")
            .styled(style::STRONG, path.display())
            .line(format_args!(": {}", change.summary));
    }
    if changes.is_empty() || args.yes {
        ctx.out.text(&list)?;
    } else {
        to_stderr(&list);
        match ctx.out.confirm("Make these changes?") {
            Some(true) => {}
            Some(false) => return Err(CliError::new(Exit::Failed, "nothing was changed")),
            None => {
                return Err(CliError::new(
                    Exit::Usage,
                    "nothing was changed: there is nobody to ask",
                )
                .hint("pass `--yes`"));
            }
        }
    }
    changes.iter().try_for_each(setup::Change::apply)?;
    if let Some(tower) = tower {
        settle_tower(ctx, tower)?;
    }
    let changed: Vec<_> = changes
        .iter()
        .map(|change| json!({ "path": change.path.to_string_lossy(), "change": change.summary }))
        .collect();
    ctx.out.result(&json!({ "changes": changed }), |text| {
        text.line(match (changes.is_empty(), args.undo) {
            (true, true) => "There was nothing to undo.",
            (true, false) => "This project is set up already.",
            (false, true) => "Undone. `.autopilot/` is as it was.",
            (false, false) => "Set up. Restart your agent, and run `autopilot doctor` to check.",
        });
    })
}

/// Trusts the address that the user typed, and says what still stands between them and that tower.
fn settle_tower(ctx: &Context, tower: &BaseUrl) -> CliResult {
    autopilot_detect::trust_settings(&ctx.env, &ctx.workspace)?;
    match autopilot_detect::detect(&ctx.env, &ctx.workspace, &Flags::default())
        .map(|detection| detection.tower)
    {
        Ok(Some(used)) if used.base_url().as_ref() != Some(tower) => {
            ctx.out.warn(format_args!(
                "{} outranks this and names {}: remove it to use {tower}",
                used.source.place(),
                used.label
            ));
        }
        Ok(_) | Err(DetectError::PlainHttp { .. }) => {}
        Err(error) => ctx.out.warn(error),
    }
    if ctx.env.var("AUTOPILOT_TOKEN").is_none()
        && Logins::load(&ctx.env.homes)?.for_origin(tower.url()).is_none()
    {
        ctx.out.notice(format_args!("Next, store your token: autopilot login {tower}"));
    }
    if local::has_history(ctx) {
        ctx.out.notice("This project has local history. To carry it to the tower: autopilot sync");
    }
    Ok(())
}
