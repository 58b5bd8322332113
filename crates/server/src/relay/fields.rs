//! Checks a body's fields, and reports all that are wrong at once.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::json;

use crate::{ApiError, ApiResult};

/// What is wrong with each field.
#[derive(Debug, Default)]
pub(super) struct Fields(BTreeMap<&'static str, Vec<String>>);

impl Fields {
    pub(super) fn fault(&mut self, field: &'static str, fault: impl Into<String>) -> &mut Self {
        self.0.entry(field).or_default().push(fault.into());
        self
    }

    /// Checks the number of characters in a field, if it is there.
    pub(super) fn length(
        &mut self,
        field: &'static str,
        text: Option<&str>,
        allowed: RangeInclusive<usize>,
    ) -> &mut Self {
        if text.is_none_or(|text| allowed.contains(&text.chars().count())) {
            return self;
        }
        match allowed.into_inner() {
            (0, most) => self.fault(field, format!("may have at most {most} characters")),
            (least, most) => self.fault(field, format!("must have {least} to {most} characters")),
        }
    }

    pub(super) fn finish(&self) -> ApiResult<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let faults =
            self.0.iter().map(|(field, faults)| format!("`{field}` {}", faults.join(", and ")));
        Err(ApiError::bad_request(faults.collect::<Vec<_>>().join("; "))
            .details(json!({ "errors": self.0 })))
    }
}
