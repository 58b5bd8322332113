//! The five tools.

use std::io::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

struct Tool {
    name: &'static str,
    description: &'static str,
    /// Each is a required string.
    arguments: &'static [&'static str],
    reads_only: bool,
    run: fn(&Folder, &Value) -> Result<String>,
}

const TOOLS: [Tool; 5] = [
    Tool {
        name: "write_file",
        description: "Write a text file in the test folder, replacing any of that name",
        arguments: &["filename", "content"],
        reads_only: false,
        run: Folder::write,
    },
    Tool {
        name: "read_file",
        description: "Read a text file in the test folder",
        arguments: &["filename"],
        reads_only: true,
        run: Folder::read,
    },
    Tool {
        name: "list_files",
        description: "List the files in the test folder",
        arguments: &[],
        reads_only: true,
        run: Folder::list,
    },
    Tool {
        name: "delete_file",
        description: "Delete a file in the test folder",
        arguments: &["filename"],
        reads_only: false,
        run: Folder::delete,
    },
    Tool {
        name: "get_info",
        description: "Show this server's version, folder and platform",
        arguments: &[],
        reads_only: true,
        run: Folder::info,
    },
];

/// The tools as `tools/list` gives them.
pub(crate) fn definitions() -> [Value; 5] {
    TOOLS.map(|tool| {
        let text = |name: &&str| ((*name).to_owned(), json!({ "type": "string" }));
        let properties: Map<_, _> = tool.arguments.iter().map(text).collect();
        json!({
            "name": tool.name,
            "description": tool.description,
            "inputSchema": { "type": "object", "properties": properties, "required": tool.arguments },
            "annotations": { "readOnlyHint": tool.reads_only, "openWorldHint": false },
        })
    })
}

/// The folder that the tools are confined to.
pub(crate) struct Folder(PathBuf);

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        std::fs::create_dir_all(path)?;
        std::path::absolute(path).map(Self)
    }

    /// Runs a tool. `None` means that there is no such tool.
    pub(crate) fn call(&self, name: &str, arguments: &Value) -> Option<Result<String>> {
        TOOLS.iter().find(|tool| tool.name == name).map(|tool| (tool.run)(self, arguments))
    }

    /// The name and path of the file that `arguments` names. A link could lead out of the folder.
    fn file<'a>(&self, arguments: &'a Value, must_exist: bool) -> Result<(&'a str, PathBuf)> {
        let name = text(arguments, "filename")?;
        if Path::new(name).file_name().is_none_or(|last| last != name) {
            return Err(Error::other(format!("'{name}' is a path: give a file's name alone")));
        }
        let path = self.0.join(name);
        match path.symlink_metadata() {
            Ok(found) if !found.is_file() => {
                Err(Error::other(format!("'{name}' is not an ordinary file")))
            }
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            Err(_) if must_exist => Err(Error::other(format!("File '{name}' not found"))),
            _ => Ok((name, path)),
        }
    }

    fn write(&self, arguments: &Value) -> Result<String> {
        let ((name, path), content) = (self.file(arguments, false)?, text(arguments, "content")?);
        std::fs::write(path, content)?;
        Ok(format!("Successfully wrote {} bytes to {name}", content.len()))
    }

    fn read(&self, arguments: &Value) -> Result<String> {
        std::fs::read_to_string(self.file(arguments, true)?.1)
    }

    fn delete(&self, arguments: &Value) -> Result<String> {
        let (name, path) = self.file(arguments, true)?;
        std::fs::remove_file(path).map(|()| format!("Successfully deleted {name}"))
    }

    fn list(&self, _: &Value) -> Result<String> {
        let mut lines = Vec::new();
        for entry in self.0.read_dir()? {
            let entry = entry?;
            let (name, found) = (entry.file_name(), entry.metadata()?);
            if found.is_file() {
                let modified =
                    jiff::Timestamp::try_from(found.modified()?).map_err(Error::other)?;
                let (name, bytes) = (name.display(), found.len());
                lines.push(format!("\n- {name} ({bytes} bytes, modified {modified:.0})"));
            }
        }
        lines.sort();
        Ok(match lines.is_empty() {
            true => "No files in test directory".into(),
            false => format!("Files in {}:{}", self.0.display(), lines.concat()),
        })
    }

    fn info(&self, _: &Value) -> Result<String> {
        let info = json!({
            "name": env!("CARGO_PKG_NAME"),
            "version": env!("CARGO_PKG_VERSION"),
            "directory": self.0.to_string_lossy(),
            "platform": std::env::consts::OS,
        });
        Ok(info.to_string())
    }
}

fn text<'a>(arguments: &'a Value, name: &str) -> Result<&'a str> {
    arguments[name].as_str().ok_or_else(|| Error::other(format!("'{name}' must be a string")))
}
