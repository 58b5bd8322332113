//! This machine's time zone.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use jiff::tz::TimeZone;

/// `TZ` names no zone that this machine knows.
#[derive(Debug, Clone, thiserror::Error)]
#[error("TZ is `{0}`, which is no time zone on this machine")]
pub struct UnknownZone(String);

static ZONE: OnceLock<Result<TimeZone, UnknownZone>> = OnceLock::new();

/// The zone that `TZ` or the system names, for a result that depends on it. With neither it is UTC.
///
/// `TimeZone::system` lists the whole zone database first, which takes as long as the rest of a
/// command. So a zone that has a file of its own name is read straight from that file.
#[expect(clippy::disallowed_methods, reason = "the one call, for a zone that has no file")]
pub fn checked() -> Result<TimeZone, UnknownZone> {
    let find = || match (
        from_its_file().or_else(|| TimeZone::try_system().ok()),
        std::env::var_os("TZ"),
    ) {
        (Some(zone), _) => Ok(zone),
        (None, Some(name)) => Err(UnknownZone(name.to_string_lossy().into_owned())),
        (None, None) => Ok(TimeZone::UTC),
    };
    ZONE.get_or_init(find).clone()
}

/// The same zone for showing times, or UTC in place of an unknown one. [`fault`] then says so.
pub fn local() -> TimeZone {
    checked().unwrap_or(TimeZone::UTC)
}

/// What is wrong with the zone, if this process has needed it.
pub fn fault() -> Option<UnknownZone> {
    ZONE.get()?.clone().err()
}

fn from_its_file() -> Option<TimeZone> {
    let name = std::env::var("TZ").ok().or_else(|| {
        let link = std::fs::read_link("/etc/localtime").ok()?;
        Some(link.to_str()?.rsplit_once("zoneinfo/")?.1.to_owned())
    })?;
    let folder = std::env::var_os("TZDIR").map_or("/usr/share/zoneinfo".into(), PathBuf::from);
    let file = Path::new(&name).is_relative().then(|| folder.join(&name))?;
    TimeZone::tzif(&name, &std::fs::read(file).ok()?).ok()
}
