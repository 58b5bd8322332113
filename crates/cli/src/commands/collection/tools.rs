//! The tools in a collection.

use autopilot_bridge::api::{
    ALL, Collection, CollectionTool, Entries, Entry, EntryChange, NewEntry,
};
use autopilot_bridge::wire::BridgeId;
use autopilot_core::text::excerpt;
use reqwest::Method;
use serde_json::{Value, json};

use super::client::Client;
use super::manage::shown;
use crate::error::{CliError, CliResult, Exit};
use crate::output::{Align, Output, Table};

#[derive(Debug, clap::Args)]
pub(super) struct Selection {
    /// The collection
    collection: String,
    /// A server and then some of its tools (without any, all of them); or tools as SERVER/TOOL, or by their listed names
    #[arg(required = true, value_name = "SERVER|TOOL")]
    words: Vec<String>,
    /// Only tools of the laptop with this name or id
    #[arg(long)]
    laptop: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  autopilot collection add notes files
  autopilot collection add notes files read_file --display-name \"Read a note\"")]
pub(super) struct Add {
    #[command(flatten)]
    selection: Selection,
    /// The title that agents show for the tool
    #[arg(long, value_name = "TEXT")]
    display_name: Option<String>,
    /// A note for yourself
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

/// What a tool can be chosen by.
struct Names<'a> {
    listed: &'a str,
    laptop: (BridgeId, &'a str),
    server: &'a str,
    tool: &'a str,
}

impl Selection {
    /// The chosen ones of `tools`. A word that chooses none is an error.
    fn choose<'a, T>(
        &self,
        tools: &'a [T],
        names: impl Fn(&'a T) -> Names<'a>,
        place: &str,
    ) -> CliResult<Vec<&'a T>> {
        let is_on_laptop = |(id, name): (BridgeId, &str)| {
            self.laptop.as_ref().is_none_or(|wanted| wanted == name || wanted.parse() == Ok(id))
        };
        let tools: Vec<_> = tools
            .iter()
            .map(|tool| (tool, names(tool)))
            .filter(|(_, names)| is_on_laptop(names.laptop))
            .collect();
        let wanted: Vec<String> = match &self.words[..] {
            [server, own @ ..]
                if !own.is_empty() && tools.iter().any(|(_, names)| names.server == server) =>
            {
                own.iter().map(|tool| format!("{server}/{tool}")).collect()
            }
            words => words.into(),
        };
        let matches = |word: &String, names: &Names<'_>| {
            [names.listed, names.server, &format!("{}/{}", names.server, names.tool)]
                .contains(&word.as_str())
        };
        if let Some(word) =
            wanted.iter().find(|word| !tools.iter().any(|(_, names)| matches(word, names)))
        {
            return Err(CliError::new(
                Exit::Failed,
                format!("`{place}` has no server or tool `{}`", excerpt(word)),
            )
            .hint(format!("see `autopilot collection show {place}`, and `autopilot collection laptops` for servers that are down")));
        }
        let chosen =
            tools.iter().filter(|(_, names)| wanted.iter().any(|word| matches(word, names)));
        Ok(chosen.map(|(tool, _)| *tool).collect())
    }
}

pub(super) async fn show(name: &str, tower: &Client, out: Output) -> CliResult {
    let collection = tower.collection(name).await?;
    out.result(&shown(&collection, tower), |text| {
        if collection.tools.is_empty() {
            text.line(match &collection {
                Collection { mine: false, .. } => {
                    "No tools are granted to you: its owner runs `autopilot bridge grant`."
                }
                Collection { slug, .. } if slug == ALL => {
                    "No tools yet: run `autopilot bridge start` on a laptop."
                }
                _ => "No tools are on offer: add some with `autopilot collection add`.",
            });
            return;
        }
        let mut table = Table::new(
            &["NAME", "SERVER", "TOOL", "LAPTOP", "STATE"].map(|heading| (heading, Align::Left)),
        );
        for CollectionTool { name, laptop, server_id, tool_name, available, .. } in
            &collection.tools
        {
            table.row([
                name.as_str(),
                server_id,
                tool_name,
                laptop,
                if *available { "online" } else { "offline" },
            ]);
        }
        table.render(text);
    })
}

pub(super) async fn add(args: Add, tower: &Client, out: Output) -> CliResult {
    let ((collection, path), all) =
        (tower.own(&args.selection.collection).await?, tower.collection(ALL).await?);
    let path = format!("{path}/bridge-tools");
    let entries: Entries = tower.get(&path).await?;
    let chosen = args.selection.choose(
        &all.tools,
        |tool| Names {
            listed: &tool.name,
            laptop: (tool.bridge_id, &tool.laptop),
            server: &tool.server_id,
            tool: &tool.tool_name,
        },
        ALL,
    )?;
    // A tool of another laptop may reach other files, so the user must say which is meant.
    let is_twin = |a: &CollectionTool, b: &CollectionTool| {
        a.name != b.name
            && (&a.server_id, &a.tool_name) == (&b.server_id, &b.tool_name)
            && !args.selection.words.contains(&a.name)
    };
    if let Some(twin) = chosen.iter().find(|a| chosen.iter().any(|b| is_twin(a, b))) {
        let cause =
            format!("`{}/{}` is on more than one of your laptops", twin.server_id, twin.tool_name);
        return Err(CliError::new(Exit::Usage, cause).hint(
            "pass --laptop NAME, or give the name that `autopilot collection show all` lists",
        ));
    }
    let (mut added, mut kept) = (Vec::new(), Vec::new());
    for tool in chosen {
        let (display_name, note) = (args.display_name.clone(), args.note.clone());
        let known = entries
            .bridge_tools
            .iter()
            .find(|entry| entry.listed_name.as_ref() == Some(&tool.name));
        let request = match known {
            Some(entry) => (tower.request(Method::PATCH, &format!("{path}/{}", entry.id)))
                .json(&EntryChange { display_name: display_name.map(Some), note: note.map(Some) }),
            None => {
                let (server_id, tool_name, bridge_id) = (
                    tool.server_id.clone(),
                    tool.tool_name.clone(),
                    Some(tool.bridge_id.to_string()),
                );
                tower.request(Method::POST, &path).json(&NewEntry {
                    server_id,
                    tool_name,
                    bridge_id,
                    display_name,
                    note,
                })
            }
        };
        let entry: Entry = tower.send(request).await.map_err(|error| match added.len() {
            0 => error,
            count => error.hint(format!("{count} were added before `{}`", tool.name)),
        })?;
        if known.is_some() { kept.push(entry) } else { added.push(entry) }
    }
    out.result(&json!({ "added": added, "kept": kept }), |text| {
        for (entries, verb) in [(&added, "Added to"), (&kept, "Already in")] {
            for name in entries.iter().filter_map(|entry| entry.listed_name.as_ref()) {
                text.line(format_args!("{verb} `{}`: {name}", collection.slug));
            }
        }
    })
}

pub(super) async fn remove(args: Selection, tower: &Client, out: Output) -> CliResult {
    let (collection, path) = tower.own(&args.collection).await?;
    if collection.slug == ALL {
        return Err(CliError::new(Exit::Usage, "`all` always holds every tool of yours")
            .hint("make a smaller collection with `autopilot collection create`, or drop a server with `autopilot bridge remove`"));
    }
    let path = format!("{path}/bridge-tools");
    let entries: Entries = tower.get(&path).await?;
    let chosen = args.choose(
        &entries.bridge_tools,
        |entry| Names {
            listed: entry.listed_name.as_deref().unwrap_or_default(),
            laptop: (entry.bridge_id, entry.laptop.as_deref().unwrap_or_default()),
            server: &entry.server_id,
            tool: &entry.tool_name,
        },
        &collection.slug,
    )?;
    for entry in &chosen {
        tower.send::<Value>(tower.request(Method::DELETE, &format!("{path}/{}", entry.id))).await?;
    }
    out.result(&json!({ "removed": chosen }), |text| {
        for Entry { server_id, tool_name, .. } in &chosen {
            text.line(format_args!("Removed from `{}`: {server_id}/{tool_name}", collection.slug));
        }
    })
}
