//! `batch = ..` on each kind of function.

use std::collections::HashMap;
use std::future::ready;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use cacheable_runtime::{Cache, cacheable};

use crate::{Failed, sent};

crate::repo!();

/// Each row holds the keys that the body was asked for when it loaded that row.
type Rows = HashMap<u8, Vec<u8>>;
type OtherHasher = BuildHasherDefault<DefaultHasher>;

impl Repo {
    fn rows(&self, ids: &[u8]) -> Rows {
        self.calls.record();
        ids.iter().map(|id| (*id, ids.to_vec())).collect()
    }

    #[cacheable]
    fn by_id(&self, id: u8) -> Option<Vec<u8>> {
        self.found(vec![id])
    }

    #[cacheable(batch = by_id)]
    fn plain(&self, ids: &[u8]) -> Rows {
        self.rows(ids)
    }

    #[cacheable(batch = by_id)]
    #[allow(clippy::ptr_arg)]
    fn with_other_types(&self, ids: &Vec<u8>) -> HashMap<u8, Vec<u8>, OtherHasher> {
        self.rows(&Vec::clone(ids)).into_iter().collect()
    }

    #[cacheable(batch = by_id)]
    async fn with_local_error(&self, ids: &[u8]) -> Result<Rows, Rc<str>> {
        ready(()).await;
        Ok(self.rows(ids))
    }

    #[cacheable(batch = by_id, skip(log))]
    fn by_mut(&mut self, log: &mut Vec<u8>, ids: &[u8]) -> Result<Rows, Failed> {
        self.tenant += 1;
        log.extend(ids);
        Ok(self.rows(ids))
    }

    #[cacheable(batch = by_id)]
    async fn by_mut_async(&mut self, ids: &[u8]) -> Rows {
        self.tenant += 1;
        self.rows(ids)
    }

    #[cacheable(batch = Self::by_id)]
    async fn by_arc(self: Arc<Self>, ids: &[u8]) -> Rows {
        self.rows(ids)
    }

    #[cacheable(batch = by_id)]
    fn opaque(&self, ids: &[u8]) -> impl Future<Output = Rows> + Send {
        let ids = ids.to_vec();
        async move { self.rows(&ids) }
    }

    #[cacheable(batch = by_id, skip(fresh), bypass = fresh, validate = ids.len() < 4)]
    fn guarded(&self, ids: &[u8], fresh: bool) -> Rows {
        self.rows(ids)
    }

    #[cacheable]
    fn by_name(&self, shop: u8, name: &str) -> Vec<usize> {
        self.found(usize::from(shop) + name.len()).into_iter().collect()
    }

    #[cacheable(batch = by_name)]
    fn by_names(&self, keys: &[(u8, String)]) -> HashMap<(u8, String), Vec<usize>> {
        keys.iter().filter(|key| key.0 > 0).map(|key| (key.clone(), vec![0])).collect()
    }
}

#[async_trait]
trait Batches {
    async fn shared(&self, ids: &[u8]) -> Result<Rows, Failed>;
    async fn exclusive(&mut self, log: &mut Vec<u8>, label: String, ids: &[u8]) -> Rows;
}

#[async_trait]
impl Batches for Repo {
    #[cacheable(batch = by_id)]
    async fn shared(&self, ids: &[u8]) -> Result<Rows, Failed> {
        Ok(self.rows(ids))
    }

    #[cacheable(batch = by_id, skip(log, label))]
    async fn exclusive(&mut self, log: &mut Vec<u8>, label: String, ids: &[u8]) -> Rows {
        self.tenant += 1;
        log.extend(label.into_bytes());
        self.rows(ids)
    }
}

#[track_caller]
fn assert_shares_entries(batch: impl Fn(Repo, &[u8]) -> Rows) {
    let repo = Repo::new();
    repo.by_id(1);
    let expected = Rows::from([(1, vec![1]), (2, vec![2, 3]), (3, vec![2, 3])]);
    assert_eq!(batch(repo.clone(), &[2, 1, 3, 2]), expected);
    assert_eq!(batch(repo.clone(), &[1, 2, 3]), expected);
    assert_eq!(repo.by_id(3), Some(vec![2, 3]));
    assert_eq!(repo.calls.count(), 2);
}

#[test]
fn a_sync_batch_loads_only_the_missing_keys() {
    assert_shares_entries(|repo, ids| repo.plain(ids));
    assert_shares_entries(|repo, ids| repo.with_other_types(&ids.to_vec()).into_iter().collect());
    assert_shares_entries(|mut repo, ids| repo.by_mut(&mut Vec::new(), ids).unwrap());
}

#[test]
fn an_async_batch_loads_only_the_missing_keys() {
    assert_shares_entries(|repo, ids| sent(repo.with_local_error(ids)).unwrap());
    assert_shares_entries(|mut repo, ids| sent(repo.by_mut_async(ids)));
    assert_shares_entries(|repo, ids| sent(Arc::new(repo).by_arc(ids)));
    assert_shares_entries(|repo, ids| sent(repo.opaque(ids)));
}

#[test]
fn an_async_trait_batch_loads_only_the_missing_keys() {
    assert_shares_entries(|repo, ids| sent(repo.shared(ids)).unwrap());
    assert_shares_entries(|mut repo, ids| sent(repo.exclusive(&mut Vec::new(), "a".into(), ids)));
}

#[test]
fn a_batch_can_be_bypassed_and_validated() {
    let repo = Repo::new();
    repo.by_id(1);
    assert_eq!(repo.guarded(&[1, 2], true)[&1], [1, 2]);
    assert_eq!(repo.by_id_cache().peek(2), None);
    assert_eq!((repo.guarded(&[1, 2, 3, 4], false), repo.calls.count()), (Rows::new(), 2));
}

#[test]
fn the_keys_of_a_batch_are_the_owned_arguments_of_its_single_method() {
    let repo = Repo::new();
    repo.by_names(&[(0, "a".into()), (1, "a".into())]);
    assert_eq!((repo.by_name(0, "a"), repo.by_name(1, "a")), (vec![], vec![0]));
    assert_eq!(repo.calls.count(), 0);
}

#[cacheable]
fn global(id: u8) -> Option<Vec<u8>> {
    Some(vec![id])
}

#[cacheable(batch = global)]
async fn global_many(ids: &[u8]) -> Rows {
    ids.iter().map(|id| (*id, ids.to_vec())).collect()
}

#[cacheable(skip(cache), cache = cache)]
fn given(cache: &Cache, id: u8) -> Option<Vec<u8>> {
    Some(vec![id])
}

#[cacheable(batch = given(cache), skip(cache))]
fn given_many(cache: &Cache, ids: &[u8]) -> Rows {
    ids.iter().map(|id| (*id, ids.to_vec())).collect()
}

#[test]
fn a_free_batch_uses_the_cache_of_its_single_function() {
    let (cache, expected) = (Cache::new(), Rows::from([(1, vec![1]), (2, vec![2])]));
    assert_eq!(global(1), given(&cache, 1));
    assert_eq!(sent(global_many(&[1, 2])), expected);
    assert_eq!(given_many(&cache, &[1, 2]), expected);
    assert_eq!(given_many(&Cache::new(), &[1, 2])[&1], [1, 2]);
}

impl Repo {
    #[cacheable(refresh = "1s")]
    fn refreshed(&self, id: u8) -> Option<u8> {
        self.found(id)
    }

    #[cacheable(batch = refreshed, skip(limits, who), limits = limits, caller = who, fallback = |_| HashMap::new())]
    fn many_refreshed(
        &self,
        limits: &cacheable_runtime::Limits,
        who: &str,
        ids: &[u8],
    ) -> HashMap<u8, u8> {
        ids.iter().filter_map(|id| self.found((*id, *id))).collect()
    }
}

#[test]
fn a_denied_caller_gets_what_is_due_and_refreshes_nothing() {
    let (repo, limits) = (Repo::new(), cacheable_runtime::Limits::builder().build());
    limits.deny("eve", std::time::Duration::from_secs(3600));
    repo.refreshed(1);
    repo.clock.advance(std::time::Duration::from_secs(2));
    assert_eq!((repo.many_refreshed(&limits, "eve", &[1]).len(), repo.calls.count()), (1, 1));
    assert_eq!((repo.many_refreshed(&limits, "ada", &[1]).len(), repo.calls.count()), (1, 2));
}
