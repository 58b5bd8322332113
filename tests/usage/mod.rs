//! Usage that is captured from agents' transcripts.

mod claude;
mod codex;
mod headless;
mod import;
pub(crate) mod logs;
mod projects;
