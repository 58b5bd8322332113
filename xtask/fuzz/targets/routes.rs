//! Any plan is refused, or flies each route once and after all that it needs.

#![no_main]

use autopilot_fuzz::Scratch;
use autopilot_store_local::plan;
use libfuzzer_sys::fuzz_target;

/// The input is cut into these at each zero byte.
const FILES: [&str; 5] = [
    "phases/01-base/01-route.md",
    "phases/01-base/02-route.md",
    "phases/02-api/route.md",
    "phases/02-api/phase.md",
    "flightplan.md",
];

fuzz_target!(|bytes: &[u8]| {
    let scratch = Scratch::with(".autopilot/progress.md", b"");
    for (name, text) in FILES.iter().zip(bytes.split(|&byte| byte == 0)) {
        scratch.write(&format!(".autopilot/{name}"), text);
    }
    let Ok(plan) = plan::read(scratch.root()) else { return };
    let Ok(waves) = plan.waves() else { return };
    assert_eq!(waves.concat().len(), plan.routes.len());
    let wave_of = |id| waves.iter().position(|wave| wave.contains(&id)).unwrap();
    for route in plan.routes.values() {
        assert!(plan.needs(route).all(|need| wave_of(need) < wave_of(route.id)));
    }
});
