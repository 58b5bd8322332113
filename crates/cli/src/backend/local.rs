//! Opens the project's files and the user's ledger.

use std::collections::BTreeSet;
use std::sync::Mutex;

use autopilot_core::{CheckpointQuery, NewProject, Store};
use autopilot_detect::Workspace;
use autopilot_store_local::files::{self, LocalStore, Site, StateDir};

use crate::context::Context;

/// The store of local mode, whichever back end was detected.
pub(crate) fn store(ctx: &Context) -> LocalStore {
    let (workspace, checkout, out) = (ctx.workspace.clone(), ctx.workspace.clone(), ctx.out);
    let said = Mutex::new(BTreeSet::new());
    LocalStore::new(Site {
        root: workspace.root().to_owned(),
        key: workspace.key(),
        data_dir: ctx.env.homes.data.clone(),
        user: user(ctx),
        describe: Box::new(move || describe(&workspace)),
        branch: Box::new(move || checkout.branch()),
        warn: Box::new(move |warning| {
            if said.lock().is_ok_and(|mut said| said.insert(warning.clone())) {
                out.warn(warning);
            }
        }),
    })
}

/// Whether anything of this project is kept here. What can't be read counts.
pub(crate) fn has_history(ctx: &Context) -> bool {
    !pollster::block_on(store(ctx).history()).is_ok_and(|history| history.is_empty())
}

/// Whether this project has a checkpoint here, in any lane. One that can't be read counts.
pub(crate) async fn has_checkpoint(ctx: &Context) -> bool {
    let store = store(ctx);
    let Ok(Some(project)) = store.project_lookup(&ctx.workspace.key()).await else { return false };
    !matches!(store.checkpoint_load(project, &CheckpointQuery::Latest(None)).await, Ok(None))
}

/// The author of local records.
pub(crate) fn user(ctx: &Context) -> Option<String> {
    ["USER", "USERNAME", "LOGNAME"].iter().find_map(|name| ctx.env.var(name)).map(str::to_owned)
}

/// The project as any store registers it.
pub(crate) fn describe(workspace: &Workspace) -> NewProject {
    let description = files::description(&StateDir::of(workspace.root()));
    NewProject { description, ..workspace.describe() }
}
