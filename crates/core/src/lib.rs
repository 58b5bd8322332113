//! Autopilot's domain: the records that make up flight state, and the rules about them.
//!
//! Start at [`Store`], which every back end implements, and [`Record`], which it keeps.
//!
//! **Invariant:** this crate opens no file or socket and starts no runtime. It reads the clock
//! only to stamp a new record or id.
//!
//! **Invariant:** input is checked once, when it is parsed into a type. Inner code trusts the type.

mod briefing;
mod budget;
mod checkpoint;
mod cost;
mod diff;
mod endpoint;
mod entry;
mod error;
pub mod host;
mod id;
mod money;
mod overview;
mod plan;
mod price;
mod project;
mod record;
mod report;
mod report_csv;
pub mod revision;
pub mod run;
mod schedule;
pub mod session;
mod store;
pub mod text;
pub mod time;
pub mod yaml;

pub use briefing::briefing;
pub use budget::{Budget, BudgetLevel, BudgetReached, FlightBudget};
pub use checkpoint::{Checkpoint, State, StateList};
pub use cost::{CostOrigin, CostRecord, Model, TokenCount, Tokens};
pub use diff::Change;
pub use endpoint::Endpoint;
pub use entry::{Entry, EntryKind, Status};
pub use error::{Invalid, StoreError};
pub use id::{ExecutionId, Lane, ProjectId, RecordId};
pub use money::Money;
pub use overview::PhaseSummary;
pub use plan::{Phase, Plan, Route, RouteId, leading_number};
pub use price::{Prices, Rates, Tariff};
pub use project::{
    Execution, ExecutionStatus, NewProject, Project, ProjectKey, ProjectStatus, TaskProgress,
};
pub use record::{Record, Stamp};
pub use report::{CostQuery, CostReport, CostRow, GroupBy, Totals, Unpriced, Usage};
pub use schedule::{RouteState, Schedule};
pub use store::{CheckpointQuery, Cursor, LogQuery, Page, PageQuery, Receipt, Store, StoreResult};
