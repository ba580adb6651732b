//! Receivers, neighbouring attributes, and what a body may do.

use std::num::ParseIntError;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use cacheable_runtime::{Handle, cacheable, key::Owned};
use tracing::instrument;

use crate::{assert_cached, sent};

crate::repo!();

impl Repo {
    #[cacheable]
    fn by_mut(&mut self, id: u32) -> Option<u32> {
        self.tenant += 1;
        self.found(id)
    }

    #[cacheable]
    async fn by_mut_async(&mut self, id: u32) -> Option<u32> {
        self.tenant += 1;
        self.found(id)
    }

    #[cacheable]
    async fn by_arc(self: Arc<Self>, id: u32) -> Option<u32> {
        self.found(id)
    }

    #[cacheable]
    fn by_borrowed_rc(self: &Rc<Self>, id: u32) -> Option<u32> {
        self.found(id)
    }

    #[cacheable]
    fn by_pin(self: Pin<&mut Self>, id: u32) -> Option<u32> {
        self.found(id)
    }

    #[cacheable]
    fn by_value(mut self, id: u32) -> Option<u32> {
        self.tenant = id;
        self.found(self.tenant)
    }

    #[cacheable]
    fn early(&self, text: &str) -> Result<Option<u8>, Box<dyn std::error::Error>> {
        if text.is_empty() {
            return Ok(self.found(0));
        }
        Ok(self.found(text.parse()?))
    }

    #[cacheable]
    async fn early_async(&self, text: &str) -> Result<Option<u8>, Wrapped> {
        if text.is_empty() {
            return Ok(self.found(0));
        }
        Ok(self.found(text.parse()?))
    }

    #[cacheable]
    async fn coerced(&self) -> Option<Arc<dyn ToString + Send + Sync>> {
        self.calls.record();
        Some(Arc::new(7))
    }

    #[cacheable]
    fn with_items(&self, id: u8) -> Option<u8> {
        #![allow(non_snake_case)]
        struct Doubled(u8);
        impl Doubled {
            fn get(&self) -> u8 {
                self.0 * 2
            }
        }
        let Twice = Doubled(id).get();
        self.found(Twice)
    }

    #[cacheable]
    #[cfg(test)]
    fn configured(&self) -> Option<bool> {
        self.found(true)
    }

    #[cacheable]
    #[cfg(not(test))]
    fn configured(&self) -> Option<bool> {
        self.found(false)
    }

    #[cfg_attr(test, cacheable)]
    fn conditional(&self) -> Option<bool> {
        self.found(true)
    }

    #[cacheable]
    #[instrument(skip(self))]
    async fn span_outside(&self, id: u8) -> Option<u8> {
        self.found(id)
    }

    #[instrument(skip(self), ret)]
    #[cacheable]
    async fn span_inside(&self, id: u8) -> Option<u8> {
        self.found(id)
    }

    #[cacheable]
    #[instrument(skip(self), err)]
    fn sync_span_outside(&self, id: &str) -> Result<Option<u8>, ParseIntError> {
        Ok(self.found(id.parse()?))
    }

    #[instrument(skip(self), err)]
    #[cacheable]
    fn sync_span_inside(&self, id: &str) -> Result<Option<u8>, ParseIntError> {
        Ok(self.found(id.parse()?))
    }

    #[cacheable(ttl = Duration::from_secs(self.tenant.into()), capacity = 1 << 32, weigh = |name| name.len())]
    fn configurable(&self) -> Option<String> {
        self.found("row".into())
    }

    #[cacheable(ttl = |seconds| Duration::from_secs(*seconds))]
    fn self_timed(&self, seconds: u64) -> Option<u64> {
        self.found(seconds)
    }
}

#[derive(Debug, PartialEq)]
struct Wrapped;

impl From<ParseIntError> for Wrapped {
    fn from(_: ParseIntError) -> Self {
        Self
    }
}

#[test]
fn every_kind_of_receiver_finds_the_cache() {
    let mut repo = Repo::new();
    let calls = &repo.calls.clone();
    assert_cached(calls, Some(1), || repo.by_mut(1));
    assert_cached(calls, Some(1), || sent(repo.by_mut_async(1)));
    assert_eq!(repo.tenant, 2);
    assert_cached(calls, Some(1), || sent(Arc::new(repo.clone()).by_arc(1)));
    assert_cached(calls, Some(1), || Rc::new(repo.clone()).by_borrowed_rc(1));
    assert_cached(calls, Some(1), || Pin::new(&mut repo).by_pin(1));
    assert_cached(calls, Some(1), || repo.clone().by_value(1));
}

#[test]
fn a_handle_outlives_its_receiver_and_crosses_threads() {
    let repo = Repo::new();
    let handle: Handle<Owned<u32>, Option<u32>> = repo.clone().by_value_cache();
    std::thread::spawn(move || drop(handle.put(1, Some(9)))).join().unwrap();
    assert_eq!(repo.by_value(1), Some(9));
}

#[test]
fn return_and_question_mark_leave_only_the_body() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(0), || repo.early("").unwrap());
    assert_cached(&repo.calls, Ok(Some(0)), || sent(repo.early_async("")));
    assert!(repo.early("x").is_err());
    assert_eq!(sent(repo.early_async("x")), Err(Wrapped));
    assert_eq!(repo.early_cache().stats().load_errors, 1);
    assert_eq!(repo.early_async_cache().stats().load_errors, 1);
}

#[test]
fn an_async_body_coerces_to_its_return_type() {
    let repo = Repo::new();
    assert_cached(&repo.calls, "7".into(), || sent(repo.coerced()).unwrap().to_string());
}

#[test]
fn a_body_keeps_its_items_and_inner_attributes() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(4), || repo.with_items(2));
}

#[test]
fn cfg_applies_to_the_method_and_its_handle() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(true), || repo.configured());
    assert_cached(&repo.calls, Some(true), || repo.conditional());
    assert_eq!(repo.configured_cache().peek(()), Some(Some(true)));
}

#[test]
fn instrument_goes_above_or_below() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(1), || sent(repo.span_outside(1)));
    assert_cached(&repo.calls, Some(1), || sent(repo.span_inside(1)));
    assert_cached(&repo.calls, Ok(Some(1)), || repo.sync_span_outside("1"));
    assert_cached(&repo.calls, Ok(Some(1)), || repo.sync_span_inside("1"));
}

#[test]
fn a_ttl_can_come_from_self_or_from_the_value() {
    let repo = Repo { tenant: 5, ..Repo::new() };
    let read_all = || (repo.configurable(), repo.self_timed(5), repo.self_timed(60));
    read_all();
    repo.clock.advance(Duration::from_secs(4));
    read_all();
    assert_eq!(repo.calls.count(), 3);
    repo.clock.advance(Duration::from_secs(2));
    read_all();
    assert_eq!(repo.calls.count(), 5);
}

#[cacheable]
fn fibonacci(n: u64) -> Option<u64> {
    Some(if n < 2 { n } else { fibonacci(n - 1)? + fibonacci(n - 2)? })
}

#[test]
fn a_recursive_function_loads_each_key_once() {
    assert_eq!(fibonacci(90), Some(2_880_067_194_370_816_120));
    assert_eq!(fibonacci_cache().stats().loads, 91);
}

macro_rules! finder {
    ($name:ident($argument:ident: $ty:ty) -> $returns:ty, $ttl:expr, $($option:tt)*) => {
        impl Repo {
            #[cacheable(ttl = $ttl, $($option)*)]
            fn $name(&self, $argument: $ty, page: u8) -> $returns {
                self.found(format!("{:?} {page}", $argument))
            }
        }
    };
}

finder!(by_name(name: &str) -> Option<String>, "1s", validate = !name.is_empty());
finder!(by_tag(tag: Option<&str>) -> Option<String>, Duration::from_secs(9),);

#[test]
fn macro_rules_can_supply_names_types_and_options() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some("None 1".into()), || repo.by_tag(None, 1));
    for _ in 0..2 {
        assert_cached(&repo.calls, Some(r#""a" 1"#.into()), || repo.by_name("a", 1));
        repo.clock.advance(Duration::from_secs(2));
    }
    assert_eq!(repo.by_name("", 1), None);
    assert!(repo.by_tag_cache().peek((None, 1)).is_some());
}
