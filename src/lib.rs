//! Runs the Rust examples in the README and `docs/` as tests.

#[cfg(all(doctest, feature = "redis"))]
#[doc = include_str!("../docs/redis.md")]
mod redis {}

#[cfg(doctest)]
#[doc = include_str!("../docs/writes.md")]
mod writes {}

#[cfg(doctest)]
#[doc = include_str!("../docs/feeds.md")]
mod feeds {}

#[cfg(doctest)]
#[doc = include_str!("../docs/batches.md")]
mod batches {}

#[cfg(doctest)]
#[doc = include_str!("../docs/guards.md")]
mod guards {}

#[cfg(all(doctest, feature = "tokio"))]
#[doc = include_str!("../docs/outages.md")]
mod outages {}

#[cfg(doctest)]
#[doc = include_str!("../docs/monitoring.md")]
mod monitoring {}

#[cfg(doctest)]
#[doc = include_str!("../docs/traits.md")]
mod traits {}

#[cfg(doctest)]
#[doc = include_str!("../docs/options.md")]
mod options {}

#[cfg(doctest)]
#[doc = include_str!("../docs/testing.md")]
mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}

#[test]
fn the_readme_shows_the_quickstart() {
    let (_summary, code) = include_str!("../examples/quickstart.rs").split_once("\n\n").unwrap();
    assert!(include_str!("../README.md").contains(code));
}
