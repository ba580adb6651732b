//! Return types, which are recognised by what they are and not by what they are called.

use std::sync::Arc;
use std::time::Duration;

use cacheable_runtime::cacheable;

use crate::{Failed, assert_cached};

crate::repo!();

type Lookup<T> = Result<Option<T>, Failed>;
type Names = Vec<String>;

#[derive(Debug, PartialEq)]
struct Unparsed<'a>(&'a str);

/// Gives the usual names other meanings.
mod misleading {
    pub type Option<T> = std::result::Result<std::vec::Vec<T>, crate::Failed>;
    pub type Result<T> = std::option::Option<T>;
}

impl Repo {
    fn even(&self, id: u8) -> Option<u8> {
        self.found(id).filter(|id| id % 2 == 0)
    }

    fn failing_on_zero<T>(&self, id: u8, rows: T) -> Result<T, Failed> {
        if id == 0 { Err(Failed) } else { Ok(rows) }
    }

    #[cacheable(null_ttl = "1s")]
    fn option(&self, id: u8) -> Option<u8> {
        self.even(id)
    }

    #[cacheable(null_ttl = "1s")]
    fn list(&self, id: u8) -> Names {
        self.even(id).iter().map(u8::to_string).collect()
    }

    #[cacheable]
    fn aliased(&self, id: u8) -> Lookup<u8> {
        self.failing_on_zero(id, self.even(id))
    }

    #[cacheable]
    fn named_option(&self, id: u8) -> misleading::Option<u8> {
        self.failing_on_zero(id, self.even(id).into_iter().collect())
    }

    #[cacheable]
    fn named_result(&self, id: u8) -> misleading::Result<u8> {
        self.even(id)
    }

    #[cacheable]
    fn io(&self, id: u8) -> std::io::Result<Option<Arc<str>>> {
        Ok(self.found(id.to_string().into()))
    }

    #[cacheable]
    fn boxed_error(&self, text: &str) -> Result<Option<u8>, Box<dyn std::error::Error + '_>> {
        Ok(self.found(text.parse()?))
    }

    #[cacheable]
    fn parsed<'a>(&self, text: &'a str) -> Result<Option<u8>, Unparsed<'a>> {
        Ok(self.found(text.parse().map_err(|_| Unparsed(text))?))
    }

    #[cacheable]
    fn constant(&self) -> Option<&'static str> {
        self.found("text")
    }
}

#[cacheable]
fn parsed(text: &str) -> Result<Option<u8>, Unparsed<'_>> {
    text.parse().map(Some).map_err(|_| Unparsed(text))
}

#[test]
fn none_and_an_empty_list_are_nulls_with_a_life_of_their_own() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(2), || repo.option(2));
    assert_cached(&repo.calls, vec!["2".into()], || repo.list(2));
    for _ in 0..2 {
        assert_cached(&repo.calls, None, || repo.option(1));
        assert_cached(&repo.calls, vec![], || repo.list(1));
        repo.clock.advance(Duration::from_secs(2));
    }
    assert_eq!((repo.option(2), repo.list(2).len(), repo.calls.count()), (Some(2), 1, 6));
}

#[test]
fn an_error_behind_an_alias_is_not_cached() {
    let repo = Repo::new();
    assert_eq!([repo.aliased(0), repo.aliased(0)], [Err(Failed), Err(Failed)]);
    assert_eq!([repo.named_option(0), repo.named_option(0)], [Err(Failed), Err(Failed)]);
    assert_eq!(repo.calls.count(), 4);
    assert_cached(&repo.calls, Ok(None), || repo.aliased(1));
    assert_cached(&repo.calls, Ok(vec![2]), || repo.named_option(2));
    assert_cached(&repo.calls, Some("1".into()), || repo.io(1).unwrap());
}

#[test]
fn an_option_that_is_called_result_is_an_option() {
    let repo = Repo::new();
    assert_cached(&repo.calls, None, || repo.named_result(1));
    assert_eq!(repo.named_result_cache().stats().null_entries, 1);
}

#[test]
fn an_error_may_borrow() {
    let (repo, text) = (Repo::new(), String::from("x"));
    assert_eq!(repo.parsed(&text), Err(Unparsed("x")));
    assert!(repo.boxed_error(&text).is_err());
    assert_cached(&repo.calls, Ok(Some(1)), || repo.parsed("1"));
    assert_cached(&repo.calls, Some(1), || repo.boxed_error("1").unwrap());

    assert_eq!((parsed(&text), parsed("1")), (Err(Unparsed("x")), Ok(Some(1))));
    assert_eq!((parsed_cache().peek("x"), parsed_cache().peek("1")), (None, Some(Some(1))));
}

#[test]
fn a_value_may_borrow_for_ever() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some("text"), || repo.constant());
}
