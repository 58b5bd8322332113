//! Run preferences, and the guard as a pure decision.
