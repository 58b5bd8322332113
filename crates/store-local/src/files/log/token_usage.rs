//! `token-usage.md`: the costs that commands and tools recorded.

use autopilot_core::text::{self, excerpt, thousands};
use autopilot_core::{
    CostOrigin, CostQuery, CostRecord, Receipt, Stamp, StoreError, StoreResult, Tokens,
};

use super::append::check_head;
use super::blocks::{self, Start};
use super::seen::Seen;
use super::summaries::Summaries;
use super::written_costs::WrittenCosts;
use super::{Own, Piece, line, scan};
use crate::files::markdown::{cells, escape, unescape};
use crate::files::{StateDir, values};

const NAME: &str = "token-usage.md";

/// A shorter log is parsed too quickly for summaries to be worth a file.
const LONG_BYTES: u64 = 256 * 1024;

/// What follows each count, in the order of [`Tokens::counts`].
const UNITS: [&str; 5] = [" in", " out", " cache read", " cache write 5m", " cache write 1h"];

pub(in crate::files) fn append(
    folder: &StateDir,
    costs: &[CostRecord],
) -> StoreResult<Vec<Receipt>> {
    let lines = costs.iter().map(|record| {
        let mut cells = vec![escape(record.model.as_str())];
        let counts = record.tokens.counts().into_iter().zip(UNITS).enumerate();
        let shown = counts.filter(|(kind, (count, _))| *kind < 2 || *count > 0);
        cells.extend(shown.map(|(_, (count, unit))| thousands(count) + unit));
        cells.push(record.cost.map_or("unpriced".into(), |cost| cost.to_string()));
        cells.extend(record.phase.iter().map(|phase| format!("phase: {}", escape(phase))));
        (record.stamp.id, line(&record.stamp, &cells.join(" | ")))
    });
    super::append::append(folder, NAME, "Token Usage Log", lines)
}

/// Reads `model | 1,000 in | 300 out | $0.005`. The error is the cell that can't be read.
pub(super) fn parse_body(stamp: Stamp, body: &str) -> Result<CostRecord, &str> {
    let mut cells = cells(body);
    let model =
        unescape(cells.next().unwrap_or_default()).into_owned().try_into().map_err(|_| body)?;
    let (mut counts, mut cost, mut phase) = ([0; 5], None, None);
    for cell in cells {
        let counted = || {
            UNITS.iter().enumerate().find_map(|(kind, unit)| Some((kind, cell.strip_suffix(unit)?)))
        };
        if let Some(name) = cell.strip_prefix("phase:") {
            phase = Some(unescape(name.trim_start()).into_owned());
        } else if let Some((kind, count)) = counted() {
            counts[kind] = values::tokens(count).ok_or(cell)?;
        } else if cell != "unpriced" && !cell.is_empty() {
            cost = Some(values::money(cell).filter(|_| cell.contains(['$', '.'])).ok_or(cell)?);
        }
    }
    Ok(CostRecord {
        stamp,
        model,
        tokens: Tokens::from_counts(counts),
        cost,
        phase,
        origin: CostOrigin::Reported,
    })
}

/// Hands over each cost of the query's period whose id isn't in `seen`, and warns of each value that can't be read.
///
/// With `summaries`, most costs of a long log are counted there instead.
pub(in crate::files) fn read(
    folder: &StateDir,
    query: &CostQuery,
    seen: &mut Seen,
    summaries: Option<&mut Summaries>,
    warn: &dyn Fn(String),
    mut visit: impl FnMut(CostRecord),
) -> StoreResult<()> {
    let Some((path, file)) = folder.open(NAME)? else { return Ok(()) };
    let start = if check_head(&file, &path)? { Start::Never } else { Start::Own };
    let mut summaries =
        summaries.filter(|_| file.metadata().is_ok_and(|it| it.len() >= LONG_BYTES));
    let unreadable = |index: usize, value: &str| {
        let (path, line, value) = (path.display(), index + 1, excerpt(value));
        warn(format!(
            "{path}:{line}: `{value}` is not counted, as it is no amount: write it like 1,500 or $0.25"
        ));
    };
    let (mut written, mut lines) = (WrittenCosts::default(), 0);
    let mut read_block = |bytes: &[u8], summaries: Option<&mut Summaries>| {
        if let Some(count) = summaries.and_then(|known| known.stand_in(bytes, query, seen)) {
            lines += count;
            return;
        }
        let above = lines;
        lines += scan(&text::decode(bytes), |before, piece| match piece {
            Piece::Own(own) if !query.covers(own.at) => _ = seen.insert(own.mark.id),
            Piece::Own(own @ Own { body, .. }) => match parse_body(own.stamp(), body) {
                Ok(record) if seen.insert(record.stamp.id) => visit(record),
                Ok(_) => {}
                Err(cell) => unreadable(above + before, cell),
            },
            Piece::Written(text, after) => {
                written.read(text, after, &|line, value| unreadable(above + before + line, value))
            }
        });
    };
    let rest =
        blocks::read(&file, 0, start, |_, bytes| read_block(bytes, summaries.as_deref_mut()));
    read_block(&rest.map_err(StoreError::io(&path))?, None);
    let is_new =
        |record: &CostRecord| seen.insert(record.stamp.id) && query.covers(record.stamp.created_at);
    written.finish().into_iter().filter(is_new).for_each(visit);
    Ok(())
}
