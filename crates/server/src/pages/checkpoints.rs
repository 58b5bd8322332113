//! A project's checkpoints, and what changed between two of them.

use askama::Template;
use autopilot_core::{
    Change, Checkpoint, CheckpointQuery, Page, Project, ProjectId, StateList, Store,
};
use axum::extract::State;
use serde_json::Value;

use super::{Fields, Here, Reply, View, assets, render, view};
use crate::{ApiResult, PathArgs};

#[derive(Template)]
#[template(path = "checkpoints.html")]
struct History {
    view: View,
    fields: Fields,
    project: Project,
    page: Page<Checkpoint>,
    from: Option<Checkpoint>,
    to: Option<Checkpoint>,
    changes: Vec<Change>,
}

impl History {
    fn is(chosen: &Option<Checkpoint>, checkpoint: &Checkpoint) -> bool {
        chosen.as_ref().is_some_and(|chosen| chosen.stamp.id == checkpoint.stamp.id)
    }

    fn text(value: &Value) -> String {
        value.as_str().map_or_else(|| value.to_string(), str::to_owned)
    }

    /// The query of the next page. It keeps both choices, so that any two can be compared.
    fn older(&self, cursor: &str) -> String {
        let chosen = [("from", &self.from), ("to", &self.to)].into_iter();
        let chosen =
            chosen.filter_map(|(name, one)| Some(format!("&{name}={}", one.as_ref()?.stamp.id)));
        Fields::default().with("cursor", cursor) + &chosen.collect::<String>()
    }
}

pub(super) async fn show(
    State(pages): Here,
    view: View,
    PathArgs(id): PathArgs<ProjectId>,
    fields: Fields,
) -> Reply {
    let store = pages.tower.store(&view.caller);
    let (project, page) =
        (store.project(id).await?, store.checkpoint_list(id, &fields.page()).await?);
    let chosen = async |name, usual: usize| -> ApiResult<_> {
        Ok(match fields.optional(name)? {
            Some(chosen) => store.checkpoint_load(id, &CheckpointQuery::Id(chosen)).await?,
            None => page.items.get(usual).cloned(),
        })
    };
    let (from, to) = (chosen("from", 1).await?, chosen("to", 0).await?);
    let changes = from.as_ref().zip(to.as_ref()).map(|(from, to)| from.state.diff(&to.state));
    Ok(render(&History {
        view,
        fields,
        project,
        page,
        from,
        to,
        changes: changes.unwrap_or_default(),
    }))
}
