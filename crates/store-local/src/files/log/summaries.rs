//! What each block of a long `token-usage.md` adds up to, kept in the user's data folder.
//!
//! A summary is found by the hash of its block and depends on nothing but those bytes: not on prices, the
//! time zone, the query or other lines. So it can't go stale, and where it won't do the block is parsed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use autopilot_core::{CostQuery, CostRecord, Lane, Model, RecordId, Tokens, text, time};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::seen::Seen;
use super::token_usage::parse_body;
use super::{Piece, index, scan};

/// What costs must agree in to be added up.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::files) struct Series {
    pub(in crate::files) model: Model,
    pub(in crate::files) user: Option<String>,
    pub(in crate::files) phase: Option<String>,
    pub(in crate::files) lane: Option<Lane>,
    pub(in crate::files) is_priced: bool,
}

/// Costs of one series in one [slot](time::slot).
#[derive(Debug, Serialize, Deserialize)]
pub(in crate::files) struct Sum {
    pub(in crate::files) slot: i64,
    pub(in crate::files) records: u64,
    pub(in crate::files) tokens: Tokens,
    /// `Money` would be stored as a float, which a large sum doesn't fit.
    pub(in crate::files) micros: u64,
}

/// One record as a sum.
pub(in crate::files) fn split(record: CostRecord) -> (Series, Sum) {
    let CostRecord { stamp, model, tokens, cost, phase, origin: _ } = record;
    let (slot, micros) = (time::slot(stamp.created_at), cost.unwrap_or_default().micros());
    (
        Series { model, user: stamp.author, phase, lane: stamp.lane, is_priced: cost.is_some() },
        Sum { slot, records: 1, tokens, micros },
    )
}

#[derive(Serialize, Deserialize)]
struct Summary<'a> {
    lines: usize,
    oldest: Timestamp,
    newest: Timestamp,
    #[serde(borrow)]
    ids: Cow<'a, [u8]>,
    sums: Vec<(Series, Vec<Sum>)>,
}

impl Summary<'_> {
    /// `None` unless each line is ours, can be read, has a time zone and has an id of its own.
    fn of(block: &[u8]) -> Option<Self> {
        let mut records = Vec::new();
        let lines = scan(&text::decode(block), |_, piece| {
            records.push(match piece {
                Piece::Own(own) if own.is_absolute => {
                    let body = own.body;
                    parse_body(own.stamp(), body).ok()
                }
                Piece::Own(_) | Piece::Written(..) => None,
            });
        });
        let records: Vec<_> = records.into_iter().collect::<Option<_>>()?;
        let times = records.iter().map(|record| record.stamp.created_at);
        let (oldest, newest) = (times.clone().min()?, times.max()?);
        let mut ids: Vec<_> = records.iter().map(|record| *record.stamp.id.as_bytes()).collect();
        ids.sort_unstable();
        if !ids.is_sorted_by(|one, next| one < next) {
            return None;
        }
        let mut sums: Vec<(Series, Vec<Sum>)> = Vec::new();
        for (series, new) in records.into_iter().map(split) {
            let Some((_, sums)) = sums.iter_mut().find(|(known, _)| *known == series) else {
                sums.push((series, vec![new]));
                continue;
            };
            match sums.last_mut().filter(|sum| sum.slot == new.slot) {
                Some(sum) => {
                    sum.records += new.records;
                    sum.tokens += new.tokens;
                    sum.micros = sum.micros.saturating_add(new.micros);
                }
                None => sums.push(new),
            }
        }
        Some(Self { lines, oldest, newest, ids: ids.into_flattened().into(), sums })
    }
}

#[derive(Serialize, Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    summary: Option<Summary<'a>>,
    /// Whether this reading has come to it.
    #[serde(skip)]
    is_met: bool,
    /// Whether its sums stand for its lines in this reading.
    #[serde(skip)]
    is_counted: bool,
}

/// The summaries of a project's logs, for one reading. Its checkouts share those of the blocks that they share.
pub(in crate::files) struct Summaries<'a> {
    blocks: BTreeMap<u64, Block<'a>>,
    has_new: bool,
}

/// What a saved file ends with. It fits neither damaged bytes nor another release, which may parse otherwise.
fn seal(bytes: &[u8]) -> [u8; 8] {
    (xxh3_64(bytes) ^ xxh3_64(env!("CARGO_PKG_VERSION").as_bytes())).to_le_bytes()
}

impl<'a> Summaries<'a> {
    /// Those in the file that [`Summaries::save`] wrote, or none if `saved` is anything else.
    pub(in crate::files) fn load(saved: &'a [u8]) -> Self {
        let whole = saved.split_last_chunk().filter(|(bytes, end)| seal(bytes) == **end);
        let blocks = whole.and_then(|(bytes, _)| postcard::from_bytes(bytes).ok());
        Self { blocks: blocks.unwrap_or_default(), has_new: false }
    }

    /// Takes the place of parsing `bytes` if that gives the same, and then says how many lines they are.
    pub(super) fn stand_in(
        &mut self,
        bytes: &[u8],
        query: &CostQuery,
        seen: &mut Seen,
    ) -> Option<usize> {
        let block = self.blocks.entry(xxh3_64(bytes)).or_insert_with(|| {
            self.has_new = true;
            Block { summary: Summary::of(bytes), is_met: false, is_counted: false }
        });
        let is_copy = std::mem::replace(&mut block.is_met, true);
        let Summary { lines, oldest, newest, ids, .. } = block.summary.as_ref()?;
        if is_copy {
            return Some(*lines);
        }
        let ids = ids.as_chunks().0.iter().copied().map(RecordId::from_bytes);
        let is_outside = query.since.is_some_and(|since| *newest < since)
            || query.until.is_some_and(|until| until <= *oldest);
        if !is_outside {
            match ids.clone().filter(|id| seen.contains(*id)).count() {
                0 if query.covers(*oldest) && query.covers(*newest) => block.is_counted = true,
                repeats if repeats == ids.len() => return Some(*lines),
                _ => return None,
            }
        }
        ids.for_each(|id| _ = seen.insert(id));
        Some(*lines)
    }

    /// The costs that weren't handed over one by one.
    pub(in crate::files) fn counted(&self) -> impl Iterator<Item = &(Series, Vec<Sum>)> {
        let counted = self.blocks.values().filter(|block| block.is_counted);
        counted.flat_map(|block| &block.summary).flat_map(|summary| &summary.sums)
    }

    /// Keeps those of the blocks that the logs have now, if they aren't the ones that were loaded.
    pub(in crate::files) fn save(mut self, path: &Path) {
        let count = self.blocks.len();
        self.blocks.retain(|_, block| block.is_met);
        let write = || {
            let mut bytes = postcard::to_allocvec(&self.blocks).ok()?;
            bytes.extend(seal(&bytes));
            index::write(path, &bytes)
        };
        if (self.has_new || self.blocks.len() < count) && write().is_none() {
            tracing::debug!(path = %path.display(), "the log's summaries can't be kept");
        }
    }
}
