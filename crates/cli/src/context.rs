//! What every command is given: its surroundings, the global flags and its output.

use autopilot_core::{Budget, CostRecord, Lane, Prices};
use autopilot_detect::{DetectError, Detection, Environment, Flags, Settings, Workspace};

use crate::args::Global;
use crate::error::{CliError, CliResult, Exit};
use crate::output::Output;

#[derive(Debug, Clone)]
pub(crate) struct Context {
    pub(crate) env: Environment,
    pub(crate) workspace: Workspace,
    pub(crate) global: Global,
    pub(crate) out: Output,
}

impl Context {
    pub(crate) fn new(global: Global) -> CliResult<Self> {
        let env = Environment::current().map_err(|error| {
            CliError::new(Exit::Failed, format!("can't find the working folder: {error}"))
                .hint("change to a folder that exists")
        })?;
        Ok(Self {
            workspace: Workspace::current(&env),
            env,
            out: Output { json: global.json },
            global,
        })
    }

    /// What the command line says about the back end.
    pub(crate) fn flags(&self) -> Flags {
        Flags {
            local: self.global.local,
            tower: self.global.tower.clone(),
            started_by_agent: false,
        }
    }

    /// Chooses the back end, and tells the user of any file or setting that was passed over.
    pub(crate) fn detect(&self, flags: &Flags) -> CliResult<Detection> {
        let detection = autopilot_detect::detect(&self.env, &self.workspace, flags)?;
        detection
            .warnings
            .iter()
            .chain(&detection.faults)
            .for_each(|warning| self.out.warn(warning));
        Ok(detection)
    }

    /// The tower that this project uses, or that its settings name and the user has yet to trust.
    #[cfg(feature = "mcp")]
    pub(crate) fn project_tower(&self) -> Option<autopilot_detect::BaseUrl> {
        match autopilot_detect::detect(&self.env, &self.workspace, &Flags::default()) {
            Ok(detection) => detection.tower?.base_url(),
            Err(_) => Settings::of_project(&self.workspace).ok()?.tower?.parse().ok(),
        }
    }

    /// The lane that `--lane` or `AUTOPILOT_LANE` names.
    pub(crate) fn named_lane(&self) -> CliResult<Option<Lane>> {
        let variable = || self.env.var("AUTOPILOT_LANE").map(str::parse).transpose();
        self.global.lane.clone().map_or_else(variable, |lane| Ok(Some(lane))).map_err(|invalid| {
            CliError::new(Exit::Config, format!("AUTOPILOT_LANE: {invalid}"))
                .hint("correct the variable, or unset it")
        })
    }

    /// The named lane, else the git branch.
    pub(crate) fn lane(&self) -> CliResult<Option<Lane>> {
        Ok(self.named_lane()?.or_else(|| self.workspace.branch()))
    }

    /// The phase that `AUTOPILOT_PHASE` names, as `takeoff` does for its agents.
    pub(crate) fn named_phase(&self) -> Option<String> {
        self.env.var("AUTOPILOT_PHASE").map(CostRecord::phase_tag)
    }

    /// The built-in prices, under the user's and the project's.
    pub(crate) fn prices(&self) -> CliResult<Prices> {
        let [project, user] = self.settings()?;
        Ok(project.prices.map_err(bad_setting)?.or(user.prices.map_err(bad_setting)?))
    }

    /// The limits that the project's config sets, and else the user's.
    pub(crate) fn budget(&self) -> CliResult<Budget> {
        let [project, user] = self.settings()?;
        Ok(project.budget.map_err(bad_setting)?.or(user.budget.map_err(bad_setting)?))
    }

    fn settings(&self) -> CliResult<[Settings; 2]> {
        Ok([Settings::of_project(&self.workspace)?, Settings::of_user(&self.env.homes)?])
    }
}

fn bad_setting(fault: DetectError) -> CliError {
    CliError::new(Exit::Config, fault).hint("put that line right")
}
