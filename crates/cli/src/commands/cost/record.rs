//! `autopilot cost record`.

use autopilot_core::{CostOrigin, CostRecord, Invalid, Model, Money, Record, TokenCount, Tokens};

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
    /// The phase that it was spent on [default: AUTOPILOT_PHASE, else the last checkpoint's unless --at backdates it]
    #[arg(long)]
    phase: Option<String>,
    #[command(flatten)]
    identity: Identity,
}

fn count(text: &str) -> Result<u64, Invalid> {
    text.parse().map(|TokenCount(count)| count)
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
        phase: args.phase,
        origin: CostOrigin::Reported,
    };
    let record = if record.cost.is_some() { record } else { record.priced(&ctx.prices()?) };
    recording::store(ctx, Record::Cost(record))
}
