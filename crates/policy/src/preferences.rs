//! `.agents/preferences.yaml`, which other tools share.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use autopilot_core::run::RunName;
use autopilot_core::{text, yaml};
use figment::providers::Serialized;
use figment::value::{Dict, Map, Value};
use figment::{Figment, Metadata, Profile, Provider, Source};

use crate::McpPolicy;

const FILE: &str = ".agents/preferences.yaml";
const POLICY: &str = "orchestration.mcp_policy";

/// A preference that can't be used.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {reason}")]
pub struct PreferencesError {
    /// The file, with the line or key if it is known; or the variable.
    pub place: String,
    /// What is wrong.
    pub reason: String,
}

/// What outranks the files.
#[derive(Debug, Clone, Copy, Default)]
pub struct Overrides<'a> {
    /// `--mcp-policy`.
    pub flag: Option<McpPolicy>,
    /// The value of `AUTOPILOT_MCP_POLICY`.
    pub variable: Option<&'a str>,
}

/// Where the policy in force was set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PolicySource {
    /// `--mcp-policy`.
    Flag,
    /// `AUTOPILOT_MCP_POLICY`.
    Variable,
    /// A preferences file.
    File(PathBuf),
    /// Nowhere.
    Default,
}

impl fmt::Display for PolicySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => f.write_str("--mcp-policy"),
            Self::Variable => f.write_str("AUTOPILOT_MCP_POLICY"),
            Self::File(path) => path.display().fmt(f),
            Self::Default => f.write_str("the default"),
        }
    }
}

/// The preferences that concern runs, merged key by key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Preferences {
    /// `orchestration.mcp_policy`.
    pub mcp_policy: McpPolicy,
    /// Where that was set.
    pub policy_source: PolicySource,
    /// `artifacts.base_dir`, as a whole path.
    pub base_dir: PathBuf,
    /// `project.slug`, else `repository.slug`.
    pub slug: Option<String>,
    /// `project.ticket_ref_prefix`, else `project.ticket_prefix`.
    pub ticket_prefix: Option<String>,
}

impl Preferences {
    /// Reads the file under `home`, the one under the project's `root` over it, and `overrides` over both.
    pub fn load(
        root: &Path,
        home: &Path,
        overrides: Overrides<'_>,
    ) -> Result<Self, PreferencesError> {
        let mut figment = Figment::new().merge(File::read(home)?).merge(File::read(root)?);
        let flag = overrides.flag.map(|policy| policy.to_string());
        let mut overridden = None;
        for (source, value) in
            [(PolicySource::Variable, overrides.variable), (PolicySource::Flag, flag.as_deref())]
        {
            if let Some(value) = value {
                figment = figment.merge(Serialized::default(POLICY, value));
                overridden = Some(source);
            }
        }
        let policy_source = overridden
            .or_else(|| file_of(&figment, POLICY).map(PolicySource::File))
            .unwrap_or(PolicySource::Default);
        let wanted = "required, optional or prompt";
        let mcp_policy = lookup(&figment, POLICY, wanted)?.map(|policy| policy.parse()).transpose();
        let mcp_policy = mcp_policy.map_err(|invalid: autopilot_core::Invalid| {
            PreferencesError { place: policy_source.to_string(), reason: invalid.0 }
        })?;
        let either = |key, older| match lookup(&figment, key, "text")? {
            None => lookup(&figment, older, "text"),
            found => Ok(found),
        };
        let base_dir = lookup(&figment, "artifacts.base_dir", "a path")?;
        Ok(Self {
            mcp_policy: mcp_policy.unwrap_or_default(),
            policy_source,
            base_dir: resolve_path(
                base_dir.as_deref().unwrap_or(RunName::DEFAULT_BASE),
                root,
                home,
            ),
            slug: either("project.slug", "repository.slug")?,
            ticket_prefix: either("project.ticket_ref_prefix", "project.ticket_prefix")?,
        })
    }
}

/// `path` with `~` standing for `home`, and taken from `root` if it is relative.
pub fn resolve_path(path: &str, root: &Path, home: &Path) -> PathBuf {
    let path = Path::new(path);
    let whole = path.strip_prefix("~").map_or_else(|_| root.join(path), |rest| home.join(rest));
    whole.components().collect()
}

fn file_of(figment: &Figment, key: &str) -> Option<PathBuf> {
    Some(figment.find_metadata(key)?.source.as_ref()?.file_path()?.to_owned())
}

/// The text at `key`, unless it is absent or blank.
fn lookup(figment: &Figment, key: &str, wanted: &str) -> Result<Option<String>, PreferencesError> {
    match figment.find_value(key) {
        Err(_) => Ok(None),
        Ok(Value::String(_, text)) => Ok(Some(text).filter(|text| !text.trim().is_empty())),
        Ok(other) => Err(PreferencesError {
            place: file_of(figment, key).unwrap_or_default().display().to_string(),
            reason: format!("`{key}` must be {wanted}, not {}", other.to_actual()),
        }),
    }
}

/// The sections that concern runs. The rest of a file is other tools' business, whatever it holds.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Sections {
    orchestration: Option<Dict>,
    artifacts: Option<Dict>,
    project: Option<Dict>,
    repository: Option<Dict>,
    /// Here it would be ignored, and the guard would not be what its author believes.
    mcp_policy: Option<Value>,
}

/// One preferences file, as a layer.
struct File {
    path: PathBuf,
    sections: Dict,
}

impl File {
    fn read(folder: &Path) -> Result<Self, PreferencesError> {
        let path = folder.join(FILE);
        let error = |line: Option<usize>, reason: String| PreferencesError {
            place: format!("{}{}", path.display(), line.map_or(String::new(), |n| format!(":{n}"))),
            reason,
        };
        let bytes = path.metadata().and_then(|file| {
            match file.is_file() && file.len() <= yaml::MAX_BYTES {
                true => std::fs::read(&path),
                false => Err(std::io::Error::other("it is not an ordinary file of at most 1 MiB")),
            }
        });
        let bytes = match bytes {
            Err(io) if matches!(io.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                let misnamed = path.with_extension("yml");
                if misnamed.is_file() {
                    return Err(PreferencesError {
                        place: misnamed.display().to_string(),
                        reason:
                            "preferences are read only from `preferences.yaml`: rename this file"
                                .into(),
                    });
                }
                Vec::new()
            }
            bytes => bytes.map_err(|io| error(None, io.to_string()))?,
        };
        let Sections { orchestration, artifacts, project, repository, mcp_policy } =
            yaml::parse(&text::decode(&bytes))
                .map_err(|yaml| error(Some(yaml.line), yaml.reason))?;
        let like_policy = |key: &&String| {
            *key != "mcp_policy" && key.to_lowercase().replace(['_', '-', ' '], "") == "mcppolicy"
        };
        if mcp_policy.is_some()
            || orchestration.iter().flat_map(Dict::keys).any(|key| like_policy(&key))
        {
            let reason =
                "the policy is read only as `mcp_policy:`, indented under `orchestration:`";
            return Err(error(None, reason.into()));
        }
        let named = [
            ("orchestration", orchestration),
            ("artifacts", artifacts),
            ("project", project),
            ("repository", repository),
        ];
        let sections = named.into_iter().filter_map(|(name, section)| {
            let mut section = section?;
            // A key with nothing after it leaves the other file's value in force.
            section.retain(|_, value| !matches!(value, Value::Empty(..)));
            Some((name.to_owned(), section.into()))
        });
        Ok(Self { sections: sections.collect(), path })
    }
}

impl Provider for File {
    fn metadata(&self) -> Metadata {
        Metadata::from("YAML", Source::File(self.path.clone()))
    }

    fn data(&self) -> Result<Map<Profile, Dict>, figment::Error> {
        Ok(Profile::Default.collect(self.sections.clone()))
    }
}
