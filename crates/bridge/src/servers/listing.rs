//! A server's tools, gathered page by page.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::config::ServerConfig;
use crate::wire::{Raw, Tool};

const MAX_PAGES: usize = 1000;
const MAX_TOOLS: usize = 2000;
const MAX_BYTES: usize = 8 * 1024 * 1024;

#[derive(Debug, Default)]
pub(super) struct Listing {
    /// In the server's order, each once.
    pub(super) tools: Vec<Tool>,
    pub(super) names: HashSet<String>,
    /// Why the list may be incomplete.
    pub(super) fault: Option<String>,
    cursors: HashSet<String>,
    bytes: usize,
}

impl Listing {
    /// Takes in one result of `tools/list`, and gives the cursor of the next page to ask for.
    pub(super) fn add_page(&mut self, server: &ServerConfig, page: &RawValue) -> Option<String> {
        self.read(server, page).unwrap_or_else(|fault| {
            self.fault = Some(fault);
            None
        })
    }

    fn read(&mut self, server: &ServerConfig, page: &RawValue) -> Result<Option<String>, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            tools: Vec<Raw>,
            next_cursor: Option<String>,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
            description: Option<String>,
            #[serde(rename = "inputSchema")]
            input_schema: Option<Raw>,
        }

        let Page { tools, next_cursor } = serde_json::from_str(page.get())
            .map_err(|_| "its answer to `tools/list` is not a list of tools")?;
        for definition in tools {
            let Ok(Named { name, description, input_schema }) =
                serde_json::from_str(definition.get())
            else {
                self.fault = Some("it lists a malformed tool, which is left out".into());
                continue;
            };
            if self.names.contains(&name) {
                continue;
            }
            self.bytes += definition.get().len();
            if self.tools.len() == MAX_TOOLS || self.bytes > MAX_BYTES {
                return Err(format!(
                    "its tool list is cut at the limit of {MAX_TOOLS} tools or 8 MiB"
                ));
            }
            let tool = Tool {
                server_id: server.id.clone(),
                server_name: server.label().to_owned(),
                name,
                description,
                input_schema,
                definition: Some(definition),
            };
            match tool.check() {
                Ok(()) => {
                    self.names.insert(tool.name.clone());
                    self.tools.push(tool);
                }
                Err(invalid) => self.fault = Some(format!("a tool is left out: {invalid}")),
            }
        }
        let Some(cursor) = next_cursor.filter(|cursor| !cursor.is_empty()) else { return Ok(None) };
        self.bytes += cursor.len();
        if !self.cursors.insert(cursor.clone()) {
            return Err("its tool list repeats a cursor, and is cut there".into());
        }
        if self.cursors.len() == MAX_PAGES || self.bytes > MAX_BYTES {
            return Err(format!("its tool list is cut at the limit of {MAX_PAGES} pages or 8 MiB"));
        }
        Ok(Some(cursor))
    }
}
