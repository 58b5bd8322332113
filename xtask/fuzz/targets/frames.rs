//! A frame that is accepted can be passed on: it is read again, and then stays as it is.

#![no_main]

// Compiled in by path, which spares the fuzzer the bridge's TLS and runtime.
#[path = "../../../crates/bridge/src/wire/mod.rs"]
#[allow(dead_code, unused_imports, reason = "only reading and writing are fuzzed")]
mod wire;

use libfuzzer_sys::fuzz_target;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wire::{Downlink, Polled, Reply, Uplink};

fuzz_target!(|bytes: &[u8]| {
    if let Some(Uplink::Register(registration)) = relay(bytes) {
        registration.tools.iter().for_each(|tool| drop(tool.whole()));
    }
    relay::<Downlink>(bytes);
    relay::<Polled>(bytes);
    relay::<Reply>(bytes);
});

fn relay<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let sent = serde_json::to_string(&serde_json::from_slice::<T>(bytes).ok()?).unwrap();
    let received: T = serde_json::from_str(&sent).unwrap();
    assert_eq!(serde_json::to_string(&received).unwrap(), sent);
    Some(received)
}
