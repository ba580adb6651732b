//! Writes that reach an entry through what it depends on.

use super::{Count, cache, check, race};
use crate::{Cache, Table, cacheable, rows};

#[derive(Clone, Table)]
#[table(name = "posts", by(id, slug))]
struct Post {
    id: u64,
    slug: u64,
    version: u64,
}

struct Blog {
    cache: Cache,
    other: Cache,
    version: Count,
    /// The number of writes that have returned.
    acknowledged: Count,
}

impl Blog {
    fn new() -> Self {
        Self {
            cache: cache(),
            other: cache(),
            version: Count::default(),
            acknowledged: Count::default(),
        }
    }

    #[cacheable]
    fn silent(&self) -> u64 {
        self.version.get()
    }

    #[cacheable(reads(Post { slug, id: |post| post.id }))]
    fn by_slug(&self, slug: u64) -> Option<Post> {
        Some(Post { id: 7, slug, version: self.version.get() })
    }

    #[cacheable]
    fn page(&self) -> u64 {
        let post = self.by_slug(1);
        // Lingering gives other callers the chance to join this load.
        (0..12).for_each(|_| shuttle::thread::sleep(std::time::Duration::ZERO));
        post.map_or(0, |post| post.version)
    }

    #[cacheable(cache = self.other)]
    fn site(&self) -> u64 {
        self.page()
    }

    fn write<R>(&self, tell_cache: impl FnOnce() -> R) {
        let version = self.version.up();
        tell_cache();
        self.acknowledged.0.fetch_max(version, super::SeqCst);
    }

    fn expect_current(&self, read: impl Fn(&Self) -> u64) {
        for _ in 0..2 {
            let oldest_allowed = self.acknowledged.get();
            assert!(read(self) >= oldest_allowed, "a read saw a version from before a write");
        }
    }
}

/// Races `write` with two readers, with and without an inner entry to start from.
fn check_write(write: fn(&Blog), read: fn(&Blog)) {
    check(move || read(&race(Blog::new(), &[read, write, read])));
    check(move || {
        let blog = Blog::new();
        blog.by_slug(1);
        read(&race(blog, &[read, write, read]));
    });
}

fn write_row(blog: &Blog) {
    blog.write(|| blog.cache.invalidate(rows!(Post { id: 7 })));
}

#[test]
fn a_write_to_an_inner_call_beats_a_nested_load() {
    check_write(
        |blog| blog.write(|| blog.by_slug_cache().invalidate(1)),
        |blog| blog.expect_current(Blog::page),
    );
}

#[test]
fn a_pattern_beats_a_load_that_learns_the_column_from_its_value() {
    check_write(write_row, |blog| blog.expect_current(|blog| blog.by_slug(1).unwrap().version));
}

#[test]
fn a_pattern_beats_a_load_that_says_nothing() {
    check_write(write_row, |blog| blog.expect_current(Blog::silent));
}

#[test]
fn a_pattern_beats_nested_loads_in_another_cache() {
    check_write(write_row, |blog| blog.expect_current(Blog::site));
}

#[test]
fn a_write_does_not_return_before_what_another_has_found_is_gone() {
    check(|| {
        let blog = Blog::new();
        blog.site();
        blog.silent();
        let write: fn(&Blog) = |blog| {
            write_row(blog);
            blog.expect_current(|blog| blog.site().min(blog.silent()));
        };
        race(blog, &[write, write]);
    });
}
