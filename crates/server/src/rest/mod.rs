//! The REST API. Handlers parse, call and render, so that pages can call the same functions.

mod access;
mod runs;
mod state;

use crate::{Routes, Tower};

pub(crate) fn routes(tower: &Tower) -> Routes {
    Routes::with_state(
        tower.clone(),
        [access::routes(), state::routes(), runs::routes()].into_iter().flatten(),
    )
}
