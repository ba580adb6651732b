//! `refresh` and `defer`, which run a body after its caller has left, on each kind of function.

use std::sync::Arc;
use std::time::Duration;

use cacheable_runtime::{Cache, cacheable};

use crate::Failed;
use crate::support::{Calls, eventually};

crate::repo!();

/// The number of the body's run, and what it made of its arguments.
type Row = Option<(u64, String)>;

impl Repo {
    fn row(&self, text: impl ToString) -> Row {
        self.found(text.to_string()).map(|text| (self.calls.count(), text))
    }

    #[cacheable(refresh = "1m", skip(suffix))]
    fn borrowing(&self, name: &str, tag: Option<&str>, (low, _): (u8, u8), suffix: String) -> Row {
        struct Inner;
        impl Inner {
            fn text(&self) -> &str {
                "!"
            }
        }
        self.row(format!("{name}{}{low}{suffix}{}", tag?, Inner.text()))
    }

    #[cacheable(refresh = "1m")]
    fn by_static(&self, name: &'static str) -> Row {
        let kept: &'static str = name;
        self.row(kept)
    }

    #[cacheable(refresh = "1m")]
    fn by_value(self, id: u8) -> Row {
        self.row(id)
    }

    #[cacheable(refresh = "1m")]
    fn generic<T: Default + ToString + 'static>(&self) -> Row {
        self.row(T::default())
    }

    #[cacheable(defer, fallback = |_| Some((0, name)))]
    fn deferred(&self, name: String) -> Row {
        self.row(name)
    }
}

/// Not `Clone`.
struct Unique(Repo);

#[cacheable(cache = self.0.cache)]
impl Unique {
    #[cacheable(refresh = "1m")]
    fn by_arc(self: Arc<Self>, id: u8) -> Row {
        self.0.row(id)
    }

    #[cacheable(defer)]
    fn deferred(self: &Arc<Self>, id: u8) -> Result<Row, Failed> {
        Ok(self.0.row(id))
    }
}

#[cacheable(refresh = "1m", skip(cache, calls), cache = cache)]
fn free(cache: &Cache, calls: Calls, name: &str) -> Row {
    Some((calls.record(), name.into()))
}

#[track_caller]
fn assert_refreshes(text: &str, call: impl Fn(&Repo) -> Row) {
    let (repo, row) = (Repo::new(), |run| Some((run, text.to_owned())));
    assert_eq!([call(&repo), call(&repo)], [row(1), row(1)]);
    repo.clock.advance(Duration::from_secs(61));
    assert_eq!(call(&repo), row(1));
    eventually("the refresh is stored", || call(&repo) == row(2));
}

#[track_caller]
fn assert_defers(fallback: Row, text: &str, call: impl Fn(&Repo) -> Row) {
    let repo = Repo::new();
    assert_eq!(call(&repo), fallback);
    eventually("the load is stored", || call(&repo) == Some((1, text.to_owned())));
}

fn unique(repo: &Repo) -> Arc<Unique> {
    Arc::new(Unique(repo.clone()))
}

#[test]
fn a_sync_refresh_has_its_own_copy_of_each_argument() {
    assert_refreshes("ab1c!", |repo| {
        repo.borrowing(&String::from("a"), Some("b"), (1, 2), "c".into())
    });
    assert_refreshes("a", |repo| repo.by_static("a"));
    assert_refreshes("a", |repo| free(&repo.cache, repo.calls.clone(), "a"));
    assert_refreshes("0", Repo::generic::<u8>);
}

#[test]
fn a_sync_refresh_has_its_own_copy_of_each_kind_of_receiver() {
    assert_refreshes("1", |repo| repo.clone().by_value(1));
    assert_refreshes("1", |repo| unique(repo).by_arc(1));
}

#[test]
fn a_deferred_body_and_its_fallback_both_get_the_arguments() {
    assert_defers(Some((0, "a".into())), "a", |repo| repo.deferred("a".into()));
    assert_defers(None, "1", |repo| unique(repo).deferred(1).unwrap_or_default());
}

#[cfg(feature = "tokio")]
mod asynchronous {
    use async_trait::async_trait;
    use tokio::runtime::Runtime;

    use super::*;

    impl Repo {
        #[cacheable(refresh = "1m")]
        async fn native(&self, name: &str) -> Row {
            self.row(name)
        }

        #[cacheable(refresh = "1m")]
        fn opaque(&self, name: &str) -> impl Future<Output = Row> + Send {
            std::future::ready(self.row(name))
        }

        #[cacheable(defer, fallback = |_| None)]
        async fn deferred_async(self: Arc<Self>, name: &str) -> Row {
            self.row(name)
        }
    }

    #[async_trait]
    trait Boxed {
        #[cacheable]
        async fn boxed(&self, name: &str) -> Result<Row, Failed>;
        #[cacheable]
        async fn boxed_deferred(&self, name: String) -> Result<Row, Failed>;
    }

    #[async_trait]
    impl Boxed for Repo {
        #[cacheable(refresh = "1m")]
        async fn boxed(&self, name: &str) -> Result<Row, Failed> {
            Ok(self.row(name.get(..1).ok_or(Failed)?))
        }

        #[cacheable(defer)]
        async fn boxed_deferred(&self, name: String) -> Result<Row, Failed> {
            Ok(self.row(name))
        }
    }

    #[test]
    fn each_kind_of_async_method_refreshes() {
        let tokio = Runtime::new().unwrap();
        assert_refreshes("a", |repo| tokio.block_on(repo.native("a")));
        assert_refreshes("a", |repo| tokio.block_on(repo.opaque("a")));
        assert_refreshes("a", |repo| tokio.block_on(repo.boxed("a")).unwrap());
    }

    #[test]
    fn each_kind_of_async_method_defers() {
        let tokio = Runtime::new().unwrap();
        assert_defers(None, "a", |repo| tokio.block_on(Arc::new(repo.clone()).deferred_async("a")));
        assert_defers(None, "a", |repo| {
            tokio.block_on(repo.boxed_deferred("a".into())).unwrap_or_default()
        });
    }
}
