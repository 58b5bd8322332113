//! `autopilot cost record`.

use autopilot_core::{CostOrigin, CostRecord, Model, Money, Record, Tokens};
use autopilot_store_local::files::values;

use crate::commands::recording::{self, Identity};
use crate::context::Context;
use crate::error::CliResult;

#[derive(Debug, clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "Example:\n  autopilot cost record --model claude-sonnet-4-5 --input-tokens 12000 --output-tokens 800"
)]
pub(crate) struct Args {
    /// The model's name
    #[arg(long)]
    model: Model,
    /// Input that didn't come from the cache
    #[arg(long, value_name = "N", value_parser = count)]
    input_tokens: u64,
    /// Output, reasoning included
    #[arg(long, value_name = "N", value_parser = count)]
    output_tokens: u64,
    /// Input read from the cache
    #[arg(long, value_name = "N", value_parser = count, default_value_t)]
    cache_read_tokens: u64,
    /// Input written to the cache for five minutes
    #[arg(long, value_name = "N", value_parser = count, default_value_t, alias = "cache-write-tokens")]
    cache_write_5m_tokens: u64,
    /// Input written to the cache for an hour
    #[arg(long, value_name = "N", value_parser = count, default_value_t)]
    cache_write_1h_tokens: u64,
    /// What it cost, in US dollars [default: from the model's price]
    #[arg(long, value_name = "USD")]
    cost: Option<Money>,
    /// The phase that it was spent on [env: AUTOPILOT_PHASE]
    #[arg(long)]
    phase: Option<String>,
    #[command(flatten)]
    identity: Identity,
}

fn count(text: &str) -> Result<u64, &'static str> {
    // In a file a number may have words after it. Here a stray letter is a typing slip.
    let is_bare = text
        .trim_end_matches(['k', 'K', 'm', 'M'])
        .chars()
        .all(|c| c.is_ascii_digit() || c == ',' || c == '.');
    let count = values::tokens(text).filter(|_| is_bare);
    count.ok_or("give a whole number of tokens from 0 to 10,000,000,000, such as 12000 or 12K")
}

pub(crate) fn run(args: Args, ctx: &Context) -> CliResult {
    let record = CostRecord {
        stamp: args.identity.stamp(ctx)?,
        model: args.model,
        tokens: Tokens {
            input_tokens: args.input_tokens,
            output_tokens: args.output_tokens,
            cache_read_tokens: args.cache_read_tokens,
            cache_write_5m_tokens: args.cache_write_5m_tokens,
            cache_write_1h_tokens: args.cache_write_1h_tokens,
        },
        cost: args.cost,
        phase: args.phase.or_else(|| ctx.env.var("AUTOPILOT_PHASE").map(str::to_owned)),
        origin: CostOrigin::Reported,
    };
    let record = if record.cost.is_some() { record } else { record.priced(&ctx.prices()?) };
    recording::store(ctx, Record::Cost(record))
}
