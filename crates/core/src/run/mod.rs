//! Orchestrated runs: their events, and the state that those fold into.
