//! `autopilot completions`.

use clap::{CommandFactory, ValueEnum};
use serde_json::json;

use crate::args::Cli;
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  autopilot completions bash > ~/.local/share/bash-completion/completions/autopilot"
)]
pub(crate) struct Args {
    /// The shell, or `man` for the manual page
    shell: Format,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Format {
    Bash,
    Elvish,
    Fish,
    Powershell,
    Zsh,
    Man,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    use clap_complete::Shell;
    let mut command = Cli::command();
    command.build();
    let shell = match args.shell {
        Format::Bash => Some(Shell::Bash),
        Format::Elvish => Some(Shell::Elvish),
        Format::Fish => Some(Shell::Fish),
        Format::Powershell => Some(Shell::PowerShell),
        Format::Zsh => Some(Shell::Zsh),
        Format::Man => None,
    };
    let mut script = Vec::new();
    match shell {
        Some(shell) => clap_complete::generate(shell, &mut command, "autopilot", &mut script),
        None => clap_mangen::Man::new(command)
            .render(&mut script)
            .map_err(|error| CliError::new(Exit::Failed, error))?,
    }
    let script = autopilot_core::text::decode(&script);
    ctx.out.result(&json!({ "script": script }), |text| {
        text.push(&script);
    })
}
