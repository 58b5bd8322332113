//! `autopilot checkpoint save`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use autopilot_core::{Checkpoint, Lane, Record, State, StateList, text};
use serde_json::{Map, Value};

use crate::backend::{self, Backend};
use crate::commands::recording::{self, Identity};
use crate::context::Context;
use crate::error::{CliError, CliResult, Exit};

/// Room for the largest state with indentation, in UTF-16.
const MAX_INPUT_BYTES: u64 = 16 * State::MAX_BYTES as u64;

#[derive(Debug, clap::Args)]
#[command(after_help = "A save replaces the whole state: repeat what still holds.

Example:
  autopilot checkpoint save --phase 03-api --task 03.2 \\
    --decision \"Page with cursors\" --next \"Write the tests\"
  autopilot checkpoint load --json | jq .state |
    autopilot checkpoint save --state - --task 03.3")]
pub(crate) struct Args {
    /// The phase under way
    #[arg(long, required_unless_present = "state")]
    phase: Option<String>,
    /// The task under way
    #[arg(long)]
    task: Option<String>,
    /// Something decided; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    decision: Vec<String>,
    /// Something still to do; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    todo: Vec<String>,
    /// Something in the way; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    blocker: Vec<String>,
    /// The first thing to do on resuming
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    next: Option<String>,
    /// Start from the JSON object in this file (`-` is stdin); the flags above add to it
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// A name to load it by
    #[arg(long)]
    name: Option<String>,
    /// Mark a pause in mid-phase, which the next save ends
    #[arg(long)]
    hold: bool,
    /// How full the agent's context is, from 0 to 100
    #[arg(long, value_name = "PERCENT", allow_negative_numbers = true)]
    context: Option<f64>,
    #[command(flatten)]
    identity: Identity,
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let mut fields = args.state.as_deref().map(read_state).transpose()?.unwrap_or_default();
    let texts = [("phase", args.phase), ("task", args.task)];
    fields.extend(texts.into_iter().filter_map(|(key, text)| Some((key.to_owned(), text?.into()))));
    for (list, added) in StateList::ALL.into_iter().zip([args.decision, args.todo, args.blocker]) {
        if added.is_empty() && args.state.is_some() {
            continue;
        }
        let value = fields.entry(list.key()).or_insert(Value::Null);
        let old = match value.take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            single => vec![single],
        };
        *value = old.into_iter().chain(added.into_iter().map(Value::from)).collect();
    }
    fields.extend(args.next.map(|next| ("next".to_owned(), next.into())));
    let checkpoint = Checkpoint {
        stamp: args.identity.stamp(ctx)?,
        state: fields.try_into()?,
        name: args.name,
        commit: ctx.workspace.commit(),
        context_usage_pct: args.context,
        hold: args.hold,
    };
    // Whoever gives a whole state, or an earlier time, isn't going on from the last checkpoint.
    let goes_on = args.state.is_none() && checkpoint.stamp.is_fresh();
    let is_empty = |list: &StateList| goes_on && checkpoint.state.list(*list).is_empty();
    let empty: Vec<_> = StateList::ALL.into_iter().filter(is_empty).collect();
    let (lane, record) = (checkpoint.stamp.lane.clone(), Record::Checkpoint(checkpoint));
    record.check()?;
    backend::with(ctx, async |backend| {
        let left_out = left_out(backend, lane.as_ref(), &empty).await;
        recording::store_in(ctx, backend, record).await?;
        left_out.iter().for_each(|notice| ctx.out.notice(notice));
        Ok(())
    })
}

/// Tells of what the lane's last checkpoint has in the lists that are now `empty`. It calls no tower.
async fn left_out(backend: &Backend, lane: Option<&Lane>, empty: &[StateList]) -> Option<String> {
    let last = match empty {
        [] => return None,
        _ if backend.is_tower() => backend.offline_checkpoint(lane).ok()??.0,
        _ => backend.load(lane).await.ok()??,
    };
    let counts = empty.iter().map(|&list| (list.key(), last.state.list(list).len()));
    let lists: Vec<_> = counts
        .filter(|&(_, count)| count > 0)
        .map(|(key, count)| format!("{key} ({count})"))
        .collect();
    (last.stamp.lane.as_ref() == lane && !lists.is_empty()).then(|| {
        let (lists, id) = (lists.join(", "), last.stamp.id);
        format!("Not carried over: {lists}. To see them: autopilot checkpoint load {id}")
    })
}

fn read_state(path: &Path) -> CliResult<Map<String, Value>> {
    let is_stdin = path == "-";
    let name = if is_stdin { "stdin".into() } else { path.display().to_string() };
    let mut bytes = Vec::new();
    let mut read = |input: &mut dyn Read| input.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes);
    let length = if is_stdin {
        read(&mut std::io::stdin())
    } else {
        File::open(path).and_then(|mut file| read(&mut file))
    };
    let length = length.map_err(|error| {
        CliError::new(Exit::Usage, format!("can't read {name}: {error}"))
            .hint("give `--state` a JSON file, or `-` for stdin")
    })?;
    if length as u64 > MAX_INPUT_BYTES {
        return Err(CliError::new(
            Exit::Usage,
            format!("a state may be at most 1 MiB, and {name} is far larger"),
        )
        .hint("keep large content in files, and name them in the state"));
    }
    let json = text::decode_exactly(&bytes)
        .map_err(|error| CliError::new(Exit::Usage, format!("{name}:{}: {error}", error.line)))?;
    let value: Value = serde_json::from_str(&json).map_err(|error| {
        CliError::new(Exit::Usage, format!("{name} is not JSON: {error}"))
            .hint(r#"a state is a JSON object, such as {"phase":"03-api","task":"03.2"}"#)
    })?;
    Ok(State::try_from(value)?.into_fields())
}
