//! Usage in agents' transcripts.
