//! Writes the built-in price table from the data of the `genai-prices` crate.
//!
//! That crate takes tens of milliseconds to decode its data, so it is fetched here and never linked.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

const TABLE: &str = "crates/core/src/prices.tsv";

/// Each provider, with how the names of the models that we take from it begin.
const SOURCES: [(&str, &[&str]); 9] = [
    ("anthropic", &["claude-3", "claude-fable", "claude-haiku", "claude-opus", "claude-sonnet"]),
    ("openai", &["codex", "gpt-4-1", "gpt-4o", "gpt-5", "gpt-6", "gpt-7", "o1", "o3", "o4"]),
    ("google", &["gemini-2", "gemini-3", "gemini-4"]),
    ("cursor", &["composer"]),
    ("minimax", &["minimax-m"]),
    ("mistral", &["codestral", "devstral"]),
    ("moonshotai", &["kimi"]),
    ("x-ai", &["grok-4", "grok-build", "grok-code"]),
    ("zai", &["glm"]),
];

/// Words in the names of models that don't write code.
const OTHER_MEDIA: [&str; 9] =
    ["audio", "embed", "image", "live", "ocr", "realtime", "search", "transcribe", "tts"];

pub(crate) fn run(sh: &Shell) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let manifest = scratch.path().join("Cargo.toml");
    sh.write_file(scratch.path().join("src/lib.rs"), "")?;
    sh.write_file(
        &manifest,
        "[package]\nname = \"fetch\"\nedition = \"2024\"\n[dependencies]\ngenai-prices = \"*\"\n[workspace]\n",
    )?;
    let metadata = cmd!(sh, "cargo metadata --format-version 1 --manifest-path {manifest}");
    let metadata: Value = serde_json::from_str(&metadata.read()?)?;
    let package = items(&metadata["packages"])
        .find(|package| package["name"] == "genai-prices")
        .context("cargo didn't fetch genai-prices")?;
    let folder = Path::new(text(&package["manifest_path"])).parent().context("no folder")?;
    let data: Value = serde_json::from_str(&sh.read_file(folder.join("data/prices.json"))?)?;

    let mut table = format!(
        "# Written by `cargo xtask prices` from genai-prices {}, {}\n#\n",
        text(&package["version"]),
        text(&package["repository"])
    );
    for line in sh.read_file(folder.join("LICENSE"))?.lines() {
        writeln!(table, "{}", format!("# {line}").trim_end())?;
    }
    table.push_str(
        "#\n# Rates are micro-dollars for a million tokens. Of a model's rows, the last that applies wins.\n\
         # model\tsince\tprompt from\tinput\toutput\tcache read\t5m write\t1h write\n",
    );
    let models = models(data.get("providers").unwrap_or(&data));
    for (name, model) in &models {
        for row in rows(name, model) {
            writeln!(table, "{name}\t{row}")?;
        }
    }
    sh.write_file(TABLE, table)?;
    println!("Wrote {} models to {TABLE}", models.len());
    Ok(())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A name as the table spells it.
fn spelled(name: &Value) -> String {
    let name = text(name).rsplit('/').next().unwrap_or_default().to_lowercase().replace('.', "-");
    name.trim_end_matches("-latest").to_owned()
}

/// The chosen models, under each of their exact names. The data's prefix rules are left out: they would guess.
fn models(providers: &Value) -> BTreeMap<String, &Value> {
    let mut chosen = BTreeMap::new();
    for provider in items(providers) {
        let source = SOURCES.iter().find(|(id, _)| provider["id"] == *id);
        let wanted = |name: &str| match source {
            Some((_, starts)) => {
                starts.iter().any(|start| name.starts_with(start))
                    && !name.contains(':')
                    && !name.split('-').any(|word| OTHER_MEDIA.contains(&word))
            }
            // Anthropic's own entries lack fast mode, which this reseller lists at Anthropic's price.
            None => {
                provider["id"] == "openrouter"
                    && name.starts_with("claude-")
                    && name.ends_with("-fast")
            }
        };
        for model in items(&provider["models"]).filter(|model| wanted(&spelled(&model["id"]))) {
            chosen.insert(spelled(&model["id"]), model);
            let rules = items(&model["match"]["or"]).chain([&model["match"]]);
            for alias in rules.map(|rule| spelled(&rule["equals"])) {
                // A release date is dropped when a name is looked up.
                if wanted(&alias) && !alias.contains("-202") {
                    chosen.entry(alias).or_insert(model);
                }
            }
        }
    }
    chosen
}

/// A model's rows without its name: one for each period and size of prompt.
fn rows(name: &str, model: &Value) -> Vec<String> {
    let periods: Vec<_> = match &model["prices"] {
        Value::Array(periods) => periods.iter().collect(),
        _ => vec![model],
    };
    // A price that follows the hour of the day doesn't fit the table, so that model stays unpriced.
    if periods.iter().any(|period| period["constraint"].get("start_time").is_some()) {
        return Vec::new();
    }
    let mut rows = Vec::new();
    for period in periods {
        let since = period["constraint"]["start_date"].as_str().unwrap_or("-");
        let prices = &period["prices"];
        let tiers = items(&prices["input_mtok"]["tiers"]);
        let starts = tiers.filter_map(|tier| Some(tier["start"].as_u64()? + 1));
        for prompt in starts.chain([0]).collect::<BTreeSet<_>>() {
            let rate = |key: &str| rate(&prices[key], prompt);
            let (Some(input), Some(output)) = (rate("input_mtok"), rate("output_mtok")) else {
                continue;
            };
            let read = rate("cache_read_mtok").unwrap_or(input);
            let write = rate("cache_write_mtok").unwrap_or(input);
            let hour = if name.starts_with("claude-") { input * 2.0 } else { write };
            let hour = rate("cache_write_1h_mtok").unwrap_or(hour);
            let rates = [input, output, read, write, hour].map(|rate| format!("{:.0}", rate * 1e6));
            rows.push(format!("{since}\t{prompt}\t{}", rates.join("\t")));
        }
    }
    rows
}

/// Dollars for a million tokens, in a request with a prompt of this size.
fn rate(price: &Value, prompt: u64) -> Option<f64> {
    let reached = |tier: &&Value| tier["start"].as_u64().is_some_and(|start| start < prompt);
    let tier = items(&price["tiers"]).filter(reached).last();
    tier.map_or(price.get("base").unwrap_or(price), |tier| &tier["price"]).as_f64()
}
