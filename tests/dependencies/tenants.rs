//! A tenant partitions writes, and any other bound part picks a view.

use cacheable_runtime::{Cache, cache_evict, cacheable};

use crate::blog::{Blog, Post};
use crate::support::{Calls, Task, now};

#[derive(Clone)]
struct Site {
    cache: Cache,
    tenant: String,
    language: &'static str,
    loads: Calls,
}

#[cacheable(tenant = self.tenant)]
impl Site {
    #[cacheable(key(language: &str = self.language))]
    fn article(&self, _id: u64) -> u64 {
        self.loads.record()
    }

    #[cacheable(tenant = false)]
    fn country(&self) -> u64 {
        self.loads.record()
    }

    #[cacheable(tenant = false, skip(sites))]
    fn report(&self, sites: &[Self]) -> u64 {
        sites.iter().map(|site| site.article(1)).sum()
    }

    #[cache_evict(self.article(id))]
    fn edit(&self, id: u64) {}

    #[cache_evict(self.article(..))]
    fn edit_all(&self) {}
}

/// Two languages of each of two tenants.
fn sites() -> [Site; 4] {
    let (cache, loads) = (Cache::new(), Calls::default());
    [("acme", "en"), ("acme", "fr"), ("7", "en"), ("7", "fr")].map(|(tenant, language)| Site {
        cache: cache.clone(),
        tenant: tenant.into(),
        language,
        loads: loads.clone(),
    })
}

/// Which of the sites still have articles 1 and 2 after a write.
fn left_by(write: impl FnOnce(&[Site; 4])) -> [[bool; 2]; 4] {
    let sites = sites();
    sites.iter().for_each(|site| _ = (site.article(1), site.article(2)));
    write(&sites);
    sites.each_ref().map(|site| [1, 2].map(|id| site.article_cache().peek(id).is_some()))
}

const KEPT: [bool; 2] = [true; 2];
const GONE: [bool; 2] = [false; 2];

#[test]
fn a_write_to_a_call_reaches_all_its_views_within_its_tenant() {
    assert_eq!(left_by(|sites| sites[1].edit(1)), [[false, true], [false, true], KEPT, KEPT]);
    assert_eq!(
        left_by(|sites| drop(sites[1].article_cache().put(1, 0))),
        [[false, true], KEPT, KEPT, KEPT]
    );
    assert_eq!(left_by(|sites| sites[1].edit_all()), [GONE, GONE, KEPT, KEPT]);
    assert_eq!(left_by(|sites| drop(sites[1].article_cache().clear())), [GONE; 4]);
}

#[test]
fn clear_tenant_compares_as_columns_do() {
    assert_eq!(
        left_by(|sites| drop(sites[0].cache.clear_tenant("ACME"))),
        [GONE, GONE, KEPT, KEPT]
    );
    assert_eq!(left_by(|sites| drop(sites[0].cache.clear_tenant(7_u8))), [KEPT, KEPT, GONE, GONE]);
}

#[test]
fn clear_tenant_reaches_what_is_built_on_the_tenant_and_no_shared_row() {
    let sites = sites();
    let site = &sites[0];
    assert_eq!(site.country(), sites[2].country());
    site.report(&sites);
    site.cache.clear_tenant(7);
    assert_eq!((site.country_cache().peek(()), site.report_cache().peek(())), (Some(1), None));
}

#[test]
fn clear_tenant_beats_a_running_load() {
    let blog = Blog::new();
    blog.gate.close();
    let load = Task::start(blog.by_slug("a"));
    blog.cache.clear_tenant(1);
    blog.gate.open();
    load.finish();
    assert_eq!(blog.by_slug_cache().peek("a"), None);
}

struct Row(u64);

impl Row {
    #[cacheable(cache = CACHE.get_or_init(Cache::new), key(id: u64 = self.0))]
    fn double(&self) -> u64 {
        2 * self.0
    }
}

static CACHE: std::sync::OnceLock<Cache> = std::sync::OnceLock::new();

#[test]
fn with_a_cache_from_elsewhere_the_parts_from_self_name_the_row() {
    assert_eq!([1, 2].map(|id| Row(id).double()), [2, 4]);
    Row(1).double_cache().invalidate(());
    assert_eq!([1, 2].map(|id| Row(id).double_cache().peek(())), [None, Some(4)]);
}

#[cacheable(tenant = self.tenant)]
impl Blog {
    #[cacheable(reads(Post { tenant: self.tenant }))]
    fn search(&self, page: i64) -> usize {
        self.select("id > ?", [page]).len()
    }

    #[cache_evict(self.search(..))]
    async fn publish(&self) {
        self.gate.pass().await;
    }
}

#[test]
fn one_tenants_writes_cost_the_others_no_load() {
    let blog = Blog::new();
    let read_all = || {
        (2..102).for_each(|tenant| {
            _ = (blog.of_tenant(tenant).search(0), blog.of_tenant(tenant).count(None))
        })
    };
    read_all();
    for _ in 0..20 {
        now(blog.publish());
        blog.rename(1, "z");
        blog.pass(1_000);
        assert_eq!(blog.queries_in(read_all), 0);
    }
}

#[test]
fn a_client_that_keeps_hanging_up_during_a_wide_write_leaves_the_hit_ratio_high() {
    let (blog, reads) = (Blog::new(), 6_000);
    let other = blog.of_tenant(2);
    other.search(0);
    blog.gate.close();
    let mut loads = 0;
    for read in 0..reads {
        if read % 1_000 == 0 {
            drop(Task::start(blog.publish()));
        }
        loads += blog.queries_in(|| blog.search(0));
        assert_eq!(blog.queries_in(|| other.search(0)), 0);
        blog.pass(10);
    }
    assert!(loads < reads / 50, "{loads} loads");
}

impl Blog {
    /// Its block has no `tenant`.
    #[cacheable]
    fn forgetful(&self) -> i64 {
        self.get(1).unwrap().tenant
    }
}

#[test]
fn a_method_that_forgets_the_tenant_of_its_inner_calls_leaks_nothing() {
    let blog = Blog::new();
    assert_eq!([1, 2].map(|tenant| blog.of_tenant(tenant).forgetful()), [1, 2]);
}
