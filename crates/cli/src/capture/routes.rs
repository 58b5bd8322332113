//! Which project a reply belongs to, and where that project keeps its state.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use autopilot_core::{Prices, ProjectId, Store};
use autopilot_detect::{Detection, Flags, Source, Workspace};
use autopilot_store_local::ledger::Ledger;
use autopilot_store_local::transcripts::Setting;

use crate::backend::{Backend, local};
use crate::context::Context;
use crate::error::{CliError, CliResult};

pub(super) enum Destination {
    /// The user's ledger.
    Ledger,
    /// This command's tower and project.
    Ours,
    /// Another project, on the tower that its own configuration names.
    Tower(Box<Detection>),
}

/// One project's way to its store.
pub(super) struct Route {
    /// The command's context, as it would be in that project.
    pub(super) ctx: Context,
    pub(super) is_ours: bool,
    pub(super) destination: Destination,
    pub(super) prices: Prices,
    in_ledger: Option<ProjectId>,
}

impl Route {
    /// The project's id in the ledger.
    pub(super) async fn in_ledger(&mut self, ledger: &Ledger) -> CliResult<ProjectId> {
        let (store, workspace) = (ledger.store(), &self.ctx.workspace);
        if self.in_ledger.is_none() {
            self.in_ledger = store.project_lookup(&workspace.key()).await?;
        }
        match self.in_ledger {
            Some(project) => Ok(project),
            None => Ok(*self
                .in_ledger
                .insert(store.project_register(&local::describe(workspace)).await?)),
        }
    }

    /// Gives up on the project's tower, and says so.
    pub(super) fn keep_in_ledger(&mut self, error: &CliError) -> String {
        self.destination = Destination::Ledger;
        format!(
            "the usage of {} stays on this machine until you run `autopilot cost import` there: {}",
            self.ctx.workspace.root().display(),
            error.cause
        )
    }
}

pub(super) struct Routes<'a> {
    ctx: &'a Context,
    backend: &'a Backend,
    owns_unplaced: bool,
    by_folder: HashMap<PathBuf, usize>,
    /// The routes found so far. The first is this project's.
    pub(super) all: Vec<Route>,
    pub(super) warnings: Vec<String>,
}

impl<'a> Routes<'a> {
    pub(super) fn new(
        ctx: &'a Context,
        backend: &'a Backend,
        owns_unplaced: bool,
    ) -> CliResult<Self> {
        let destination = if backend.is_tower() { Destination::Ours } else { Destination::Ledger };
        let prices = ctx.prices()?;
        let all =
            vec![Route { ctx: ctx.clone(), is_ours: true, destination, prices, in_ledger: None }];
        let by_folder = [(ctx.env.cwd.clone(), 0)].into();
        Ok(Self { ctx, backend, owns_unplaced, by_folder, all, warnings: Vec::new() })
    }

    /// The index of the route for replies made in `setting`.
    pub(super) fn find(&mut self, setting: &Setting) -> usize {
        let folder = match &setting.folder {
            Some(folder) => folder,
            None if self.owns_unplaced || setting.is_filed_under(self.ctx.workspace.root()) => {
                return 0;
            }
            None => setting.file.parent().unwrap_or(&setting.file),
        };
        if let Some(&route) = self.by_folder.get(folder) {
            return route;
        }
        // Another system's path is no relative one here.
        let workspace = Workspace::find(&Path::new("/").join(folder), &self.ctx.env.homes);
        // It is the session that makes this ours, so it isn't remembered for the folder.
        let ours = &self.ctx.workspace;
        if ours.harbours(&workspace) && setting.is_filed_under(ours.root()) {
            return 0;
        }
        let known =
            self.all.iter().position(|route| route.ctx.workspace.root() == workspace.root());
        let route = known.unwrap_or_else(|| {
            let route = self.route_to(workspace, setting.folder.is_some());
            self.all.push(route);
            self.all.len() - 1
        });
        self.by_folder.insert(folder.to_owned(), route);
        route
    }

    fn route_to(&mut self, workspace: Workspace, is_placed: bool) -> Route {
        let is_ours = self.ctx.workspace.key().is_same_project(&workspace.key());
        let ctx = self.context_in(workspace);
        // A model that this leaves unpriced is priced by a report, which also names the broken file.
        let prices = ctx.prices().unwrap_or_else(|_| self.all[0].prices.clone());
        let mut route =
            Route { ctx, is_ours, destination: Destination::Ledger, prices, in_ledger: None };
        if is_ours && self.backend.is_tower() {
            route.destination = Destination::Ours;
        // A folder that is gone can't say which tower it used, so its usage goes to none.
        } else if is_placed && !self.backend.detection.forced && route.ctx.workspace.root().is_dir()
        {
            match self.tower_of(&route.ctx) {
                Ok(tower) => {
                    route.destination = tower.map_or(Destination::Ledger, Destination::Tower)
                }
                Err(error) => self.warnings.push(route.keep_in_ledger(&error)),
            }
        }
        route
    }

    /// What was given on this command's line or in its variables speaks for this project alone.
    fn context_in(&self, workspace: Workspace) -> Context {
        let mut ctx = Context { workspace, ..self.ctx.clone() };
        let source = self.backend.detection.tower.as_ref().map(|tower| &tower.source);
        if matches!(source, Some(Source::Flag | Source::Variable)) {
            ctx.env.unset("AUTOPILOT_TOKEN");
        }
        ctx.env.unset("AUTOPILOT_URL");
        ctx.env.unset("AUTOPILOT_TRUST");
        ctx
    }

    fn tower_of(&self, ctx: &Context) -> CliResult<Option<Box<Detection>>> {
        let theirs = autopilot_detect::detect(&ctx.env, &ctx.workspace, &Flags::default())?;
        let Some(tower) = &theirs.tower else { return Ok(None) };
        let ours = &self.backend.detection;
        let is_same = ours.tower.as_ref().is_some_and(|our| our.identity() == tower.identity());
        Ok(Some(Box::new(if is_same { ours.clone() } else { theirs })))
    }
}
