//! The relay's tower end.

use crate::{Routes, StartError, Tower};

/// The `[relay]` section of the tower's settings.
#[derive(Debug, Default, serde::Deserialize)]
pub struct RelaySettings {}

pub(crate) async fn start(_tower: &Tower) -> Result<Routes, StartError> {
    Ok(Routes::default())
}
