//! Values without a null of their own, and keys that are floats.

use std::time::Duration;

use cacheable_runtime::{Guard, cacheable};

use crate::support::*;

#[derive(Debug, PartialEq)]
struct NotFound;

impl Node {
    #[cacheable(remote = "count")]
    fn count(&self, id: u32) -> u32 {
        self.load(|| id).unwrap()
    }

    #[cacheable(remote = "check")]
    fn check(&self, _id: u32) -> Result<(), Failed> {
        self.load(|| ())
    }

    #[cacheable(remote = "one", not_found = NotFound)]
    fn one(&self, id: u32) -> Result<u32, NotFound> {
        self.load(|| self.table.read(id)).unwrap().ok_or(NotFound)
    }

    #[cacheable(remote = "nickname", name = "nickname")]
    fn nickname_before(&self, _id: u32) -> Result<Option<u32>, NotFound> {
        Ok(None)
    }

    #[cacheable(remote = "nickname", name = "nickname", not_found = NotFound)]
    fn nickname_after(&self, _id: u32) -> Result<Option<u32>, NotFound> {
        Ok(self.load(|| None).unwrap())
    }

    #[cacheable(remote = "bits")]
    fn bits(&self, number: f64) -> u64 {
        self.load(|| number.to_bits()).unwrap()
    }
}

#[test]
fn plain_values_and_the_marker_of_not_found_reach_other_nodes() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    for node in [&a, &b] {
        assert_eq!((node.count(0), node.check(1)), (0, Ok(())));
        assert_eq!((node.one(1), node.one(ABSENT)), (Ok(1), Err(NotFound)));
    }
    assert_eq!((a.loads(), b.loads()), (4, 0));
    assert_eq!((fleet.kind("shop:check:1"), fleet.kind("shop:one:404")), (Some('V'), Some('N')));
}

#[test]
fn a_marker_from_before_not_found_was_added_is_not_that_error() {
    let fleet = Fleet::new();
    let (old, new, newer) = (fleet.node(), fleet.node(), fleet.node());
    assert_eq!(old.nickname_before(1), Ok(None));
    assert_eq!((new.nickname_after(1), newer.nickname_after(1)), (Ok(None), Ok(None)));
    assert_eq!((new.loads(), newer.loads()), (1, 0));
}

#[test]
fn a_method_without_a_null_adopts_no_guard() {
    let handle = Fleet::new().node().count_cache();
    let refusal = handle.adopt_guard(Guard::bitmap(Duration::from_secs(60))).wait().unwrap_err();
    assert!(refusal.to_string().contains("`not_found`"), "{refusal}");
}

#[test]
fn every_float_is_a_key_that_nodes_share_and_invalidate() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    for number in [0.0, -0.0, 0.1 + 0.2, f64::NAN] {
        assert_eq!((a.bits(number), b.bits(number)), (number.to_bits(), number.to_bits()));
        a.bits_cache().invalidate(number).wait().unwrap();
        b.cache.catch_up().wait().unwrap();
        assert_eq!(b.bits_cache().peek(number), None);
    }
    assert_eq!((a.loads(), b.loads()), (4, 0));
}
