//! This machine's time zone.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jiff::tz::TimeZone;

/// The zone that `TZ` or the system names.
///
/// `TimeZone::system` lists the whole zone database first, which takes as long as the rest of a
/// command. So a zone that has a file of its own name is read straight from that file.
#[expect(clippy::disallowed_methods, reason = "the one call, for a zone that has no file")]
pub fn local() -> TimeZone {
    static ZONE: LazyLock<TimeZone> =
        LazyLock::new(|| from_its_file().unwrap_or_else(TimeZone::system));
    ZONE.clone()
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
