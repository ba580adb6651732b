//! Runs the Rust examples in the README and `docs/` as tests.
