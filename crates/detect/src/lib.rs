//! Finds the project and chooses its back end.
