//! The flight state tools, over Streamable HTTP.

use crate::{Routes, Tower};

pub(crate) fn routes(_tower: &Tower) -> Routes {
    Routes::default()
}
