//! Which of a repository's own entries the user has agreed to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::entry::Entry;
use crate::files::{read_own, update_own};
use crate::{DetectError, Environment, Settings, Workspace};

/// For each project, a digest of each entry as it stood when it was trusted.
#[derive(Default, Serialize, Deserialize)]
struct TrustFile {
    projects: BTreeMap<String, Vec<String>>,
}

fn path(env: &Environment) -> PathBuf {
    env.homes.config.join("trust.json")
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn fingerprint(entry: &Entry) -> String {
    digest(&serde_json::to_vec(&entry.target).expect("strings and lists always serialise"))
}

fn project_key(workspace: &Workspace) -> String {
    workspace.main_root().to_string_lossy().into_owned()
}

/// Fails if `entry`, which came with the repository, needs trust and hasn't got it.
pub(crate) fn check(
    entry: &Entry,
    env: &Environment,
    workspace: &Workspace,
) -> Result<(), DetectError> {
    let Some(risk) = entry.risk(env)? else { return Ok(()) };
    let trusted = read_own::<TrustFile>(&path(env))?;
    if trusted
        .projects
        .get(&project_key(workspace))
        .is_some_and(|entries| entries.contains(&fingerprint(entry)))
    {
        return Ok(());
    }
    Err(DetectError::Untrusted { place: entry.source.place(), risk })
}

/// An entry that is now trusted.
#[derive(Debug, Clone, Serialize)]
pub struct Trusted {
    /// The entry and its file.
    pub place: String,
    /// What it does that needs trust, in words that follow "it". A harmless entry has none.
    pub risk: Option<String>,
}

/// Trusts the towers that the project's own files name, as they now stand, and no others. With `trust` false, none.
pub fn trust_project(
    env: &Environment,
    workspace: &Workspace,
    trust: bool,
) -> Result<Vec<Trusted>, DetectError> {
    let entries = if trust { crate::choose::project_entries(workspace)? } else { Vec::new() };
    let trusted = entries
        .iter()
        .map(|entry| Ok(Trusted { place: entry.source.place(), risk: entry.risk(env)? }))
        .collect::<Result<_, DetectError>>()?;
    update_own(&path(env), |file: &mut TrustFile| {
        file.projects.insert(project_key(workspace), entries.iter().map(fingerprint).collect());
        file.projects.retain(|_, entries| !entries.is_empty());
    })?;
    Ok(trusted)
}

/// Trusts the tower in the project's `config.yaml`, which the user has just named, and leaves all other trust as it is.
pub fn trust_settings(env: &Environment, workspace: &Workspace) -> Result<(), DetectError> {
    let Some(entry) = crate::choose::in_settings(&Settings::project_path(workspace.root()))? else {
        return Ok(());
    };
    update_own(&path(env), |file: &mut TrustFile| {
        let entries = file.projects.entry(project_key(workspace)).or_default();
        entries.push(fingerprint(&entry));
        entries.dedup();
    })
}
