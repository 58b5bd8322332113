//! The tower's end of the bridge: collections, their endpoints, and replicas.

mod alerts;
mod balancer;
mod commands;
mod conformance;
mod connections;
pub(crate) mod deploy;
mod limits;
mod names;
mod plain;
mod plain_client;
mod relaying;
mod replicas;
mod rest;
mod sharing;
