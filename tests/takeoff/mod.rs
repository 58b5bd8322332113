//! Flying a plan.
