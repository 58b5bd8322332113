//! Choosing the back end.
