//! Errors that mean "no such row".

use std::collections::HashMap;
use std::time::Duration;

use cacheable_runtime::{Cache, Guard, Unavailable, cacheable};
use rusqlite::Connection;

use crate::support::eventually;
use crate::{assert_cached, sent};

crate::repo!();

/// Not `Clone`, as the errors of drivers are not.
#[derive(Debug, PartialEq)]
enum Error {
    NotFound,
    NoUser(String),
    Down,
    Busy(String),
}

impl From<Unavailable> for Error {
    fn from(_: Unavailable) -> Self {
        Self::Down
    }
}

impl Repo {
    /// Even ids have rows, and 9 fails.
    fn fetch_one(&self, id: u8) -> Result<u8, Error> {
        match self.found(id) {
            Some(9) => Err(Error::Down),
            row => row.filter(|id| id % 2 == 0).ok_or(Error::NotFound),
        }
    }

    #[cacheable(not_found = Error::NotFound, null_ttl = "1s", validate = id < 100)]
    fn get(&self, id: u8) -> Result<u8, Error> {
        self.fetch_one(id)
    }

    #[cacheable(batch = get)]
    fn get_many(&self, ids: &[u8]) -> Result<HashMap<u8, u8>, Error> {
        Ok(ids.iter().filter_map(|id| Some((*id, self.fetch_one(*id).ok()?))).collect())
    }

    #[cacheable(
        not_found(|error| matches!(error, Error::NoUser(_)), || Error::NoUser(name.clone())),
        timeout = "1m",
        fallback = |_| Err(Error::Busy(name.clone())),
    )]
    async fn by_name(&self, name: String) -> Result<u8, Error> {
        self.calls.record();
        name.parse().map_err(move |_| Error::NoUser(name))
    }

    #[cacheable(not_found = Error::NotFound)]
    fn nickname(&self, id: u8) -> Result<Option<String>, Error> {
        self.fetch_one(id).map(|_| None)
    }

    #[cacheable(not_found = Error::NotFound)]
    fn tags(&self, id: u8) -> Result<Vec<u8>, Error> {
        self.fetch_one(id).map(|_| Vec::new())
    }

    #[cacheable(batch = tags)]
    fn tags_of_many(&self, ids: &[u8]) -> HashMap<u8, Vec<u8>> {
        ids.iter().filter_map(|id| Some((self.fetch_one(*id).ok()?, Vec::new()))).collect()
    }

    #[cacheable(batch = nickname, validate = ids.len() < 4)]
    fn nicknames(&self, ids: &[u8]) -> HashMap<u8, String> {
        self.calls.record();
        ids.iter().filter(|id| **id >= 10).map(|id| (*id, id.to_string())).collect()
    }

    #[cacheable(not_found = Error::NotFound, ttl = "2s", stale = "1m")]
    fn deleted_later(&self) -> Result<u8, Error> {
        self.fetch_one(self.calls.count().min(1) as u8)
    }

    #[cacheable(not_found = Error::NotFound, refresh = "1s")]
    fn refreshed(&self) -> Result<u8, Error> {
        self.fetch_one(self.calls.count().min(1) as u8)
    }
}

#[test]
fn the_error_is_a_null_marker_with_a_life_of_its_own() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Ok(2), || repo.get(2));
    for _ in 0..2 {
        assert_cached(&repo.calls, Err(Error::NotFound), || repo.get(1));
        assert_eq!(repo.get_cache().stats().null_entries, 1);
        repo.clock.advance(Duration::from_secs(2));
    }
    assert_eq!((repo.get(2), repo.calls.count()), (Ok(2), 3));
}

#[test]
fn another_error_is_never_stored() {
    let repo = Repo::new();
    assert_eq!((repo.get(9), repo.get(9)), (Err(Error::Down), Err(Error::Down)));
    assert_eq!(repo.calls.count(), 2);
}

#[test]
fn the_handle_has_the_value() {
    let repo = Repo::new();
    assert_eq!((repo.get(1), repo.get_cache().peek(1)), (Err(Error::NotFound), None));
    repo.get_cache().put(1, 7);
    assert_eq!((repo.get(1), repo.get_cache().peek(1)), (Ok(7), Some(7)));
}

#[test]
fn validate_and_guards_answer_with_the_error() {
    let repo = Repo::new();
    let mut guard = repo.get_cache().load_guard(Guard::bitmap(Duration::from_secs(60)));
    [2, 100].into_iter().for_each(|id| guard.add(id));
    guard.finish().unwrap();
    assert_eq!((repo.get(100), repo.get(4)), (Err(Error::NotFound), Err(Error::NotFound)));
    assert_eq!((repo.get(2), repo.calls.count()), (Ok(2), 1));
}

#[test]
fn a_key_that_a_batch_leaves_out_is_not_found() {
    let repo = Repo::new();
    assert_eq!(repo.get_many(&[1, 2]), Ok(HashMap::from([(2, 2)])));
    assert_eq!((repo.get(1), repo.get(2)), (Err(Error::NotFound), Ok(2)));
    assert_eq!(repo.calls.count(), 2);
}

#[test]
fn the_error_can_be_made_from_the_arguments() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Err(Error::NoUser("ada".into())), || {
        sent(repo.by_name("ada".into()))
    });
    assert_cached(&repo.calls, Ok(1), || sent(repo.by_name("1".into())));
}

#[test]
fn the_error_is_the_only_null() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Ok(None), || repo.nickname(2));
    assert_cached(&repo.calls, Err(Error::NotFound), || repo.nickname(1));
    assert_cached(&repo.calls, Ok(vec![]), || repo.tags(2));
    assert_cached(&repo.calls, Err(Error::NotFound), || repo.tags(1));
    assert_eq!(repo.tags_of_many(&[1, 2, 3, 4]), HashMap::from([(2, vec![]), (4, vec![])]));
    assert_eq!((repo.tags(3), repo.tags(4)), (Err(Error::NotFound), Ok(vec![])));
}

#[test]
fn an_omitted_key_is_not_stored_if_it_could_mean_either_null() {
    let repo = Repo::new();
    assert_eq!((repo.nicknames(&[2]), repo.nickname(2)), (HashMap::new(), Ok(None)));
    repo.tags_of_many(&[1]);
    assert_eq!(repo.tags_cache().stats().null_entries, 0);
}

#[test]
fn a_batch_shares_the_rows_of_an_option() {
    let repo = Repo::new();
    assert_eq!((repo.nickname(1), repo.nickname(2)), (Err(Error::NotFound), Ok(None)));
    assert_cached(&repo.calls, HashMap::from([(10, "10".into())]), || repo.nicknames(&[1, 2, 10]));
    assert_eq!(repo.nickname(10), Ok(Some("10".into())));
    assert_eq!(repo.nicknames(&[10, 11, 12, 13]), HashMap::new(), "not valid");
    assert_eq!(repo.calls.count(), 3);
}

#[test]
fn a_stale_value_does_not_stand_in_for_a_deleted_row() {
    let repo = Repo::new();
    assert_eq!(repo.deleted_later(), Ok(0));
    repo.clock.advance(Duration::from_secs(3));
    assert_eq!(repo.deleted_later(), Err(Error::NotFound));
}

#[test]
fn a_refresh_learns_that_the_row_is_gone() {
    let repo = Repo::new();
    assert_eq!(repo.refreshed(), Ok(0));
    repo.clock.advance(Duration::from_secs(2));
    eventually("the refresh lands", || repo.refreshed() == Err(Error::NotFound));
    assert_eq!(repo.calls.count(), 2);
}

#[cacheable(skip(db, cache), cache = cache, not_found = rusqlite::Error::QueryReturnedNoRows)]
fn name(db: &Connection, cache: &Cache, id: i64) -> rusqlite::Result<String> {
    db.query_row("SELECT name FROM users WHERE id = ?", [id], |row| row.get(0))
}

#[test]
fn rusqlite_says_not_found() {
    let (db, cache) = (Connection::open_in_memory().unwrap(), Cache::new());
    assert!(matches!(name(&db, &cache, 1), Err(rusqlite::Error::SqliteFailure(..))));
    db.execute_batch("CREATE TABLE users (id, name); INSERT INTO users VALUES (1, 'Ada')").unwrap();
    for _ in 0..2 {
        assert_eq!(name(&db, &cache, 1).as_deref(), Ok("Ada"));
        assert_eq!(name(&db, &cache, 2), Err(rusqlite::Error::QueryReturnedNoRows));
    }
    assert_eq!(name_cache(&cache).stats().loads, 3);
}
