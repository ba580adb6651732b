//! A write reaches a read of the same table unless they name one column with different values.

use cacheable_runtime::{Rows, cacheable, rows};

use crate::blog::{Blog, Comment, Post};
use crate::support::{Task, now, settle};

impl Blog {
    #[cacheable(reads())]
    fn constant(&self) -> u8 {
        1
    }

    #[cacheable]
    fn plain(&self, id: i64) -> Option<Post> {
        self.select("id = ?", [id]).pop()
    }

    #[cacheable]
    async fn slow_plain(&self, id: i64) -> String {
        let post = self.select("id = ?", [id]).remove(0);
        self.gate.pass().await;
        post.slug
    }

    #[cacheable(reads(Post { tenant: self.tenant, id }))]
    fn untenanted(&self, id: i64) -> Option<Post> {
        self.select("id = ?", [id]).pop()
    }
}

/// Which of some reads of tenant 1 a write reaches.
fn reached_by(rows: Rows) -> String {
    let blog = Blog::new();
    let reads: [(&str, &dyn Fn()); 10] = [
        ("get", &|| drop(blog.get(1))),
        ("absent", &|| drop(blog.get(9))),
        ("slug", &|| drop(now(blog.by_slug("a")))),
        ("no-slug", &|| drop(now(blog.by_slug("z")))),
        ("count", &|| _ = blog.count(Some(7))),
        ("total", &|| _ = blog.count(None)),
        ("view", &|| _ = now(blog.view("c"))),
        ("silent", &|| drop(blog.silent(1))),
        ("plain", &|| drop(blog.plain(1))),
        ("untenanted", &|| drop(blog.untenanted(2))),
    ];
    reads.iter().for_each(|(_, read)| read());
    blog.constant();
    blog.cache.invalidate(rows);
    assert_eq!(blog.constant_cache().peek(()), Some(1));
    let reached = reads.iter().filter(|(_, read)| blog.queries_in(read) > 0);
    reached.map(|(name, _)| *name).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_write_reaches_exactly_the_reads_that_it_does_not_contradict() {
    let all = "get absent slug no-slug count total view silent plain untenanted";
    assert_eq!(reached_by(rows!(Post {})), all);
    assert_eq!(reached_by(rows!(Post { tenant: 1, author: None })), all);
    assert_eq!(reached_by(rows!(Post { tenant: 2 })), "silent plain");
    assert_eq!(reached_by(rows!(Comment { post: 1 })), "silent plain");
    assert_eq!(reached_by(rows!()), "");
    assert_eq!(reached_by(rows!(Post { id: 1 })), "get slug no-slug count total view silent plain");
    let insert = rows!(Post { tenant: 1, id: 9, slug: "z", author: 8 });
    assert_eq!(reached_by(insert), "absent no-slug total view silent plain");
    let both = rows!(for id in [2, 9] {
        Post { id, slug: "y", author: 6 }
    });
    assert_eq!(reached_by(both), "absent total silent plain untenanted");
}

#[test]
fn a_rename_reaches_the_old_name_the_new_one_and_what_is_built_on_them() {
    let blog = Blog::new();
    assert_eq!((now(blog.view("a")), now(blog.view("z"))), (Some((1, 2)), None));
    now(blog.by_slug("b"));
    blog.rename(1, "z");
    assert_eq!((now(blog.view("a")), now(blog.view("z"))), (None, Some((1, 2))));
    assert_eq!(blog.queries_in(|| now(blog.by_slug("b"))), 0);
}

#[test]
fn an_insert_names_its_row_and_without_a_result_all_but_its_id() {
    let blog = Blog::new();
    let warm = || (blog.get(1), blog.get(4), blog.count(Some(7)), blog.count(Some(8)));
    warm();
    assert_eq!(blog.insert("d".into(), 8), Ok(4));
    assert_eq!(
        (blog.queries_in(warm), blog.slug(4).as_deref(), blog.count(Some(8))),
        (2, Some("d"), 2)
    );
    blog.insert("D".into(), 8).unwrap_err();
    assert_eq!(blog.queries_in(warm), 3);
}

#[test]
fn a_for_target_reaches_its_rows_and_if_cancelled_all_that_they_could_be() {
    let (blog, neighbour) = (Blog::new(), 2);
    let warm = || [1, 2, 3].map(|id| (blog.slug(id).unwrap(), blog.of_tenant(neighbour).get(id)).0);
    warm();
    now(blog.archive(8));
    assert_eq!((blog.queries_in(warm), warm()), (1, ["a", "b", "old-3"].map(String::from)));
    blog.gate.close();
    drop(Task::start(blog.archive(7)));
    assert_eq!((blog.queries_in(warm), warm()), (3, ["old-1", "old-2", "old-3"].map(String::from)));
}

#[test]
fn a_value_from_self_is_part_of_the_key() {
    let blog = Blog::new();
    let tenants = [1, 2].map(|tenant| blog.of_tenant(tenant).untenanted(1).unwrap().tenant);
    assert_eq!(tenants, [1, 2]);
}

#[test]
fn a_running_load_is_stored_unless_the_column_from_its_value_is_reached() {
    for (id, is_stored) in [(1, false), (2, true)] {
        let blog = Blog::new();
        blog.gate.close();
        let load = Task::start(blog.by_slug("a"));
        blog.rename(id, "z");
        blog.gate.open();
        assert_eq!(load.finish().unwrap().id, 1);
        assert_eq!(blog.by_slug_cache().peek("a").is_some(), is_stored);
    }
}

#[test]
fn a_call_after_a_write_does_not_wait_for_an_older_load() {
    let blog = Blog::new();
    blog.gate.close();
    let early = (Task::start(blog.by_slug("a")), Task::start(blog.slow_plain(1)));
    blog.rename(1, "z");
    [3, 4].into_iter().for_each(|arrival| blog.gate.release(arrival));
    assert_eq!((now(blog.by_slug("a")), &*now(blog.slow_plain(1))), (None, "z"));
    blog.gate.open();
    assert_eq!((early.0.finish().is_some(), &*early.1.finish()), (true, "a"));
    assert_eq!((now(blog.by_slug("a")), &*now(blog.slow_plain(1))), (None, "z"));
}

#[test]
fn a_stream_of_writes_keeps_a_key_to_two_loads_at_a_time_and_each_caller_sees_the_write_before_it()
{
    let blog = Blog::new();
    blog.gate.close();
    let call = |round| (blog.rename(1, &format!("{round:02}")), Task::start(blog.slow_plain(1))).1;
    let mut crowd: Vec<_> = (0..20).map(call).collect();
    assert_eq!(blog.queries.count(), 2);
    blog.gate.open();
    settle(&mut crowd);
    assert!(
        crowd
            .into_iter()
            .map(Task::finish)
            .zip(0..)
            .all(|(slug, round)| slug >= format!("{round:02}"))
    );
    assert_eq!(blog.queries.count(), 3);
}

#[test]
fn batches_puts_preloads_and_stale_copies_have_their_patterns_too() {
    let blog = Blog::new();
    let (handle, posts) = (blog.get_cache(), blog.select("1", []));
    let mut preload = handle.preload();
    blog.cache.invalidate(rows!(Post { id: 3 }));
    posts[1..].iter().for_each(|post| preload.add(post.id, Some(post.clone())));
    assert_eq!(preload.finish(), 1);
    handle.put(1, Some(posts[0].clone()));
    blog.get_many(&[3, 9]);
    for (id, left) in [(1, 3), (2, 2), (3, 1), (9, 0)] {
        blog.cache.invalidate(rows!(Post { id }));
        let stats = handle.stats();
        assert_eq!(stats.entries + stats.null_entries, left);
    }
    blog.get(1);
    blog.pass(400_000);
    assert_eq!(handle.stats().entries, 1);
    blog.cache.invalidate(rows!(Post { id: 1 }));
    assert_eq!(handle.stats().entries, 0);
}

#[test]
fn a_write_that_has_been_forgotten_still_keeps_an_older_load_from_being_stored() {
    let blog = Blog::new();
    blog.gate.close();
    let load = Task::start(blog.by_slug("a"));
    blog.rename(1, "z");
    blog.cache.invalidate(rows!(for post in 0..100_000 {
        Comment { post }
    }));
    blog.gate.open();
    load.finish();
    assert_eq!(now(blog.by_slug("a")), None);
}

impl Blog {
    #[cacheable(reads(Post { id }))]
    async fn existing(&self, id: i64) -> Result<i64, &'static str> {
        let post = self.select("id = ?", [id]).pop();
        self.gate.pass().await;
        Ok(post.ok_or("no such row")?.id)
    }
}

#[test]
fn nor_does_a_call_after_a_write_get_an_older_loads_error() {
    let blog = Blog::new();
    blog.gate.close();
    let mut calls = vec![Task::start(blog.existing(4))];
    blog.cache.invalidate(rows!(Post {}));
    calls.push(Task::start(blog.existing(4)));
    blog.insert("d".into(), 7).unwrap();
    calls.push(Task::start(blog.existing(4)));
    blog.gate.open();
    settle(&mut calls);
    assert_eq!(calls.pop().unwrap().finish(), Ok(4));
}
