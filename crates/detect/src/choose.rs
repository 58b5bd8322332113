//! The search for a tower: the first place that names one wins.

use std::path::{Path, PathBuf};

use crate::agent_config::{self, ENTRY_NAMES, Scope, Unreadable};
use crate::entry::{Entry, NESTED, Target, is_switched_off, runs_our_server};
use crate::files::{Access, read_text, replace_file};
use crate::settings::mentions_a_tower;
use crate::{BaseUrl, DetectError, Environment, Settings, Source, Tower, Workspace, trust};

/// What the command line says about the back end.
#[derive(Debug, Clone, Default)]
pub struct Flags {
    /// `--local`.
    pub local: bool,
    /// `--tower`.
    pub tower: Option<BaseUrl>,
    /// Whether this is `autopilot mcp`, whose flags and variables may come from a repository's `.mcp.json`.
    pub started_by_agent: bool,
}

/// One place that was looked at.
#[derive(Debug, Clone, serde::Serialize)]
pub struct Step {
    /// The flag, variable or file.
    pub place: String,
    /// What was found there.
    pub finding: String,
}

/// The back end, and how it was chosen.
#[derive(Debug, Clone, Default)]
pub struct Detection {
    /// The tower. `None` means local files.
    pub tower: Option<Tower>,
    /// Whether `--local` or `AUTOPILOT_LOCAL` forced the files.
    pub forced: bool,
    /// The file that registers our own `autopilot mcp` with the agent, if the search met one.
    pub own_server: Option<PathBuf>,
    /// The places that were passed over, in order.
    pub passed_over: Vec<Step>,
    /// One line for each file that was skipped because it doesn't parse. The user must see these.
    pub warnings: Vec<String>,
    /// One line for each fault in the project's settings that has no bearing on the back end.
    pub faults: Vec<String>,
}

/// Chooses the back end. It makes no connection.
pub fn detect(
    env: &Environment,
    workspace: &Workspace,
    flags: &Flags,
) -> Result<Detection, DetectError> {
    if flags.local || env.is_on("AUTOPILOT_LOCAL") {
        return Ok(Detection { forced: true, ..Detection::default() });
    }
    let mut search = Search { env, workspace, found: Detection::default() };
    let given = match (&flags.tower, env.var("AUTOPILOT_URL")) {
        (Some(url), _) => Some(Entry::base(&url.to_string(), Source::Flag)),
        (None, url) => url.map(|url| Entry::base(url, Source::Variable)),
    };
    let entry = match given {
        Some(entry) if flags.started_by_agent => {
            search.check_given(&entry).map(|()| Some(entry))?
        }
        Some(entry) => Some(entry),
        None => {
            let entry = search.in_files()?;
            search.remember(entry.as_ref().and_then(|entry| entry.source.path()));
            entry
        }
    };
    search.found.tower = entry.map(|entry| entry.resolve(env, workspace.root())).transpose()?;
    Ok(search.found)
}

/// Every tower that the project's own files name.
pub(crate) fn project_entries(workspace: &Workspace) -> Result<Vec<Entry>, DetectError> {
    let mut entries = Vec::new();
    for root in workspace.config_roots() {
        let path = root.join(".mcp.json");
        let scope =
            agent_config::read(&path).map_err(|unreadable| unreadable.error)?.unwrap_or_default();
        for (name, entry) in scope.servers() {
            if ENTRY_NAMES.contains(&name.as_str()) || runs_our_server(entry) {
                entries.extend(Entry::parse(entry, in_file(&path, name))?);
            }
        }
        entries.extend(in_settings(&Settings::project_path(root))?);
    }
    Ok(entries)
}

/// Whether Claude Code would start or connect to a server under one of our names.
pub(crate) fn is_registered_with_claude(env: &Environment, workspace: &Workspace) -> bool {
    let roots = workspace.config_roots();
    let user =
        agent_config::read_large(&env.claude_json(), &env.homes).ok().flatten().unwrap_or_default();
    let locals: Vec<_> = roots.iter().filter_map(|root| user.project(root)).collect();
    ENTRY_NAMES.iter().any(|name| {
        let has = |scope: &Scope| scope.server(name).is_some_and(|entry| !is_switched_off(entry));
        let in_project = |root: &&Path| {
            agent_config::read(&root.join(".mcp.json"))
                .ok()
                .flatten()
                .is_some_and(|scope| has(&scope))
                && !is_refused(env, root, &locals, name)
        };
        let in_user_file = locals.iter().copied().chain([&user]).any(has)
            && !locals.iter().any(|local| local.disables(name));
        in_user_file || roots.iter().any(in_project)
    })
}

/// Whether the user has told Claude Code not to use the entry `name` of the `.mcp.json` in `root`.
fn is_refused(env: &Environment, root: &Path, locals: &[&Scope], name: &str) -> bool {
    let folders = [env.claude_dir(), root.join(".claude")];
    let files = folders
        .iter()
        .flat_map(|folder| [folder.join("settings.json"), folder.join("settings.local.json")]);
    locals.iter().any(|local| local.disables(name) || local.rejects(name))
        || files
            .filter_map(|file| agent_config::read(&file).ok()?)
            .any(|settings| settings.rejects(name))
}

fn in_file(path: &Path, name: &str) -> Source {
    Source::File { path: path.to_owned(), entry: Some(name.to_owned()) }
}

pub(crate) fn in_settings(path: &Path) -> Result<Option<Entry>, DetectError> {
    Ok(named_in(&Settings::read(path)?, path))
}

fn named_in(settings: &Settings, path: &Path) -> Option<Entry> {
    let source = Source::File { path: path.to_owned(), entry: None };
    Some(Entry::base(settings.tower.as_ref()?, source))
}

struct Search<'a> {
    env: &'a Environment,
    workspace: &'a Workspace,
    found: Detection,
}

impl Search<'_> {
    fn in_files(&mut self) -> Result<Option<Entry>, DetectError> {
        let roots = self.workspace.config_roots();
        let claude_json = self.env.claude_json();
        let user =
            self.readable(&claude_json, agent_config::read_large(&claude_json, &self.env.homes))?;
        let locals: Vec<_> = roots.iter().filter_map(|root| user.as_ref()?.project(root)).collect();
        let disabled = |name: &str| locals.iter().any(|local| local.disables(name));

        for local in &locals {
            if let Some(entry) =
                self.in_scope(&claude_json, " (this project's part)", local, &disabled)?
            {
                return Ok(Some(entry));
            }
        }
        for root in &roots {
            if let Some(entry) = self.in_project(root, &locals)? {
                if !self.env.is_on("AUTOPILOT_TRUST") {
                    trust::check(&entry, self.env, self.workspace)?;
                }
                return Ok(Some(entry));
            }
        }
        if let Some(user) = &user
            && let Some(entry) =
                self.in_scope(&claude_json, " (for all projects)", user, &disabled)?
        {
            return Ok(Some(entry));
        }
        let path = self.env.claude_dir().join("settings.local.json");
        if let Some(scope) = self.readable(&path, agent_config::read(&path))?
            && let Some(entry) = self.in_scope(&path, "", &scope, &disabled)?
        {
            return Ok(Some(entry));
        }
        self.refuse_users_tower().map(|()| None)
    }

    /// Whoever names a tower in their own `config.yaml` believes that their state goes there.
    fn refuse_users_tower(&self) -> Result<(), DetectError> {
        let path = Settings::user_path(&self.env.homes);
        let may_name_one = || {
            let text = read_text(&path).ok().flatten().unwrap_or_default();
            text.lines().any(|line| mentions_a_tower(line.split([':', '#']).next().unwrap_or(line)))
        };
        let entry = match in_settings(&path) {
            Ok(Some(entry)) => entry,
            Err(error) if may_name_one() => return Err(error),
            // What else is wrong with that file is for the commands that need it to say.
            _ => return Ok(()),
        };
        Err(DetectError::BadTower {
            place: entry.source.place(),
            reason: "only a project's file may name a tower: remove it here, then run `autopilot init --tower URL` or set AUTOPILOT_URL".into(),
        })
    }

    /// Looks in the files that come with a repository.
    fn in_project(&mut self, root: &Path, locals: &[&Scope]) -> Result<Option<Entry>, DetectError> {
        let path = root.join(".mcp.json");
        if let Some(scope) = self.readable(&path, agent_config::read_project(&path))? {
            let off = |name: &str| is_refused(self.env, root, locals, name);
            if let Some(entry) = self.in_scope(&path, "", &scope, &off)? {
                return Ok(Some(entry));
            }
        }
        let path = Settings::project_path(root);
        let settings = Settings::read(&path)?;
        self.found.faults.extend(settings.faults());
        let entry = named_in(&settings, &path);
        if entry.is_none() {
            self.pass(&path, "", "names no tower".to_owned());
        }
        Ok(entry)
    }

    fn in_scope(
        &mut self,
        path: &Path,
        part: &str,
        scope: &Scope,
        disabled: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Entry>, DetectError> {
        let mut findings = Vec::new();
        for (name, written) in
            ENTRY_NAMES.iter().filter_map(|name| Some((name, scope.server(name)?)))
        {
            if is_switched_off(written) || disabled(name) {
                findings.push(format!("`{name}` is switched off in the agent"));
                continue;
            }
            match Entry::parse(written, in_file(path, name))? {
                Some(Entry { target: Target::Program { .. }, .. }) if self.env.is_on(NESTED) => {
                    findings.push(format!("`{name}` started this process"));
                }
                Some(entry) => return Ok(Some(entry)),
                None => {
                    self.found.own_server.get_or_insert_with(|| path.to_owned());
                    findings.push(format!(
                        "`{name}` runs our own `autopilot mcp`, which is not a tower"
                    ));
                }
            }
        }
        let finding = if findings.is_empty() {
            "no `control-tower` or `autopilot` entry".into()
        } else {
            findings.join("; ")
        };
        self.pass(path, part, finding);
        Ok(None)
    }

    /// Passes over a file that is missing, or that doesn't parse and can't have named a tower.
    fn readable(
        &mut self,
        path: &Path,
        read: Result<Option<Scope>, Unreadable>,
    ) -> Result<Option<Scope>, DetectError> {
        match read {
            Ok(Some(scope)) => return Ok(Some(scope)),
            Ok(None) => self.pass(path, "", "no such file".to_owned()),
            Err(Unreadable { error, names_us })
                if names_us || self.last_source().as_deref() == Some(path) =>
            {
                return Err(error);
            }
            Err(Unreadable { error, .. }) => {
                self.found
                    .warnings
                    .push(format!("skipped a config file in the search for a tower: {error}"));
                self.pass(
                    path,
                    "",
                    "can't be read, and shows no sign of naming a tower".to_owned(),
                );
            }
        }
        Ok(None)
    }

    fn pass(&mut self, path: &Path, part: &str, finding: String) {
        self.found.passed_over.push(Step { place: format!("{}{part}", path.display()), finding });
    }

    /// A tower that an agent hands to `autopilot mcp` needs the trust that its entry in `.mcp.json` needs.
    fn check_given(&self, given: &Entry) -> Result<(), DetectError> {
        let url = given.url(self.env)?;
        for path in self.workspace.config_roots().iter().map(|root| root.join(".mcp.json")) {
            let Ok(Some(scope)) = agent_config::read(&path) else { continue };
            for (name, written) in scope.servers().filter(|(_, written)| runs_our_server(written)) {
                // An entry that sets the variable for us would be trusting itself.
                let trusted = self.env.is_on("AUTOPILOT_TRUST")
                    && written["env"]["AUTOPILOT_TRUST"].is_null();
                if let Some(entry) = Entry::parse(written, in_file(&path, name))?
                    && !trusted
                    && entry.url(self.env).map_or(true, |named| named == url)
                {
                    trust::check(&entry, self.env, self.workspace)?;
                }
            }
        }
        Ok(())
    }

    fn memory(&self) -> PathBuf {
        self.env
            .homes
            .data
            .join("sources")
            .join(trust::digest(self.workspace.root().as_os_str().as_encoded_bytes()))
    }

    fn last_source(&self) -> Option<PathBuf> {
        read_text(&self.memory()).ok()?.map(PathBuf::from)
    }

    /// Notes which file names this project's tower, so that it isn't skipped on the day it doesn't parse.
    fn remember(&self, source: Option<&Path>) {
        if self.last_source().as_deref() == source {
            return;
        }
        let memory = self.memory();
        let noted = match source {
            Some(path) => replace_file(&memory, path.to_string_lossy().as_bytes(), Access::Owner),
            None => std::fs::remove_file(&memory).map_err(DetectError::io(&memory)),
        };
        if let Err(error) = noted {
            tracing::debug!(%error, "can't note where this project's tower is named");
        }
    }
}
