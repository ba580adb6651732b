//! Guards under writes by pattern.

use std::time::Duration;

use cacheable_runtime::{Guard, GuardError, cacheable, rows};

use crate::blog::{Blog, Comment, Post};
use crate::support::{Task, now};

const HOUR: Duration = Duration::from_secs(3600);

impl Blog {
    fn guard_ids(&self) {
        let mut guard = self.get_cache().load_guard(Guard::bitmap(HOUR));
        self.select("1", []).iter().for_each(|post| guard.add(post.id));
        guard.finish().unwrap();
    }

    fn stops_made_up_ids(&self) -> bool {
        let first = fastrand::i64(1 << 40..1 << 50);
        self.queries_in(|| (first..first + 10).for_each(|id| assert_eq!(self.get(id), None))) == 0
    }

    #[cacheable(reads(Post { author: 7, id }))]
    fn by_first_author(&self, id: i64) -> Option<Post> {
        self.select("author = 7 AND id = ?", [id]).pop()
    }

    #[cacheable(key(locale: i64 = self.tenant))]
    fn translated(&self, id: i64) -> Option<i64> {
        Some(self.of_tenant(1).select("id = ?", [id]).pop()?.id)
    }
}

#[test]
fn a_write_that_names_the_keys_columns_admits_its_rows_and_leaves_the_guard_closed() {
    let blog = Blog::new();
    blog.guard_ids();
    assert_eq!(blog.get(4), None);
    blog.insert("d".into(), 8).unwrap();
    blog.cache.invalidate(rows!(
        Comment {},
        Post { tenant: 2 },
        for id in 1000..100_000 {
            Post { id }
        }
    ));
    assert_eq!(blog.slug(4).as_deref(), Some("d"));
    assert!(blog.stops_made_up_ids());
}

#[test]
fn one_that_does_not_opens_its_tenants_guard_until_a_rebuild() {
    let (blog, other) = (Blog::new(), 2);
    [1, other].into_iter().for_each(|tenant| blog.of_tenant(tenant).guard_ids());
    blog.cache.invalidate(rows!(Post { tenant: 1, author: 7 }));
    assert_eq!(
        (blog.stops_made_up_ids(), blog.of_tenant(other).stops_made_up_ids()),
        (false, true)
    );
    blog.guard_ids();
    assert!(blog.stops_made_up_ids());
}

#[test]
fn a_row_that_is_written_during_the_scan_or_in_doubt_before_it_is_admitted() {
    let blog = Blog::new();
    let guard = blog.get_cache().load_guard(Guard::exact(HOUR));
    blog.insert("d".into(), 8).unwrap();
    guard.finish().unwrap();
    assert!(blog.get(4).is_some() && blog.stops_made_up_ids());

    let blog = Blog::new();
    blog.gate.close();
    drop(Task::start(blog.archive(7)));
    blog.guard_ids();
    assert!(!blog.stops_made_up_ids());
    blog.pass(10_000);
    blog.guard_ids();
    assert!(blog.stops_made_up_ids());
}

#[test]
fn any_write_of_rows_opens_the_guard_of_a_method_that_says_nothing() {
    let blog = Blog::new();
    let handle = blog.silent_cache();
    handle.load_guard(Guard::exact(HOUR)).finish().unwrap();
    let overtaken = handle.load_guard(Guard::exact(HOUR));
    assert_eq!((blog.silent(1), handle.stats().guards), (None, 1));
    blog.cache.invalidate(rows!(Comment { post: 1 }));
    assert_eq!((blog.silent(1).is_some(), handle.stats().guards), (true, 0));
    assert_eq!(overtaken.finish(), Err(GuardError::Outdated));
}

#[test]
fn a_write_under_one_view_is_admitted_to_the_guards_of_all() {
    let (english, french) = (Blog::new(), 2);
    english.translated_cache().load_guard(Guard::exact(HOUR)).finish().unwrap();
    english.of_tenant(french).translated_cache().invalidate(1);
    assert_eq!((english.translated(1), english.translated(2)), (Some(1), None));
}

#[test]
fn another_spelling_of_a_key_is_let_through() {
    for guard in [Guard::exact(HOUR), Guard::bloom(100, 1e-9, HOUR)] {
        let blog = Blog::new();
        blog.rename(1, "Ada@example.com");
        let mut loader = blog.by_slug_cache().load_guard(guard);
        loader.add("Ada@example.com");
        loader.finish().unwrap();
        assert!(now(blog.by_slug("ada@example.com")).is_some());
        assert_eq!(blog.queries_in(|| now(blog.by_slug("bob@example.com"))), 0);
    }
}

#[test]
fn a_scan_just_after_a_write_does_not_hide_its_late_commit() {
    let writes: [fn(&Blog); 4] = [
        |blog| drop((blog.get_cache().invalidate(4), blog.get_cache().clear())),
        |blog| drop(blog.get_cache().invalidate(4)),
        |blog| drop(blog.cache.invalidate(rows!(Post { id: 4 }))),
        |blog| drop(blog.cache.invalidate(rows!(Post { tenant: 1, id: 4, author: 8 }))),
    ];
    for (write, is_rebuild) in writes.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let blog = Blog::new();
        is_rebuild.then(|| blog.guard_ids());
        blog.pass(60_000);
        write(&blog);
        blog.pass(1_900);
        blog.guard_ids();
        blog.execute("INSERT INTO posts VALUES (4, 1, 'd', 8)", []).unwrap();
        blog.pass(3_599_000);
        blog.cache.stats();
        assert!(blog.stops_made_up_ids() && blog.get(4).is_some());

        write(&blog);
        blog.pass(2_000);
        blog.get_cache().load_guard(Guard::bitmap(HOUR)).finish().unwrap();
        assert_eq!(blog.get(4), None);
    }
}

#[test]
fn a_wide_write_just_before_a_scan_leaves_the_guard_closed() {
    let blog = Blog::new();
    blog.cache.invalidate(rows!(Post { author: 7 }, Post { id: 1 }));
    let mut guard = blog.by_first_author_cache().load_guard(Guard::bitmap(HOUR));
    guard.add(2);
    guard.finish().unwrap();
    assert_eq!(blog.queries_in(|| (10..99).for_each(|id| drop(blog.by_first_author(id)))), 0);
    assert!(blog.by_first_author(1).is_some());
}
