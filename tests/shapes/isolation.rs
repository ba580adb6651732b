//! Methods that look alike in every way that the macro can see, and still share no entries.

use std::any::type_name;

use cacheable_runtime::{Cache, cacheable};

use crate::assert_cached;

crate::repo!();

/// Defines a cached `who` out of the same tokens each time. Only `NAME` differs with the place.
macro_rules! who {
    ($($option:tt)*) => {
        #[cacheable($($option)*)]
        fn who(&self) -> Option<&'static str> {
            self.found(NAME)
        }
    };
}

macro_rules! declare_who {
    ($name:ident $(<$parameter:ident>)?) => {
        pub trait $name $(<$parameter>)? {
            #[cacheable]
            fn who(&self) -> Option<&'static str>;
        }
    };
}

mod same_name {
    use super::{assert_cached, cacheable, type_name};

    crate::repo!();
    declare_who!(Shadowed);
    declare_who!(Generic<T>);

    const NAME: &str = "inherent";

    impl Repo {
        who!();
    }

    const _: () = {
        const NAME: &str = "trait";

        impl Shadowed for Repo {
            who!(handle = Shadowed);
        }
    };

    impl<T> Generic<T> for Repo {
        #[cacheable(handle = Generic<T>)]
        fn who(&self) -> Option<&'static str> {
            self.found(type_name::<T>())
        }
    }

    #[test]
    fn an_inherent_method_and_those_of_named_traits_are_apart() {
        let repo = Repo::new();
        assert_cached(&repo.calls, Some("inherent"), || repo.who());
        assert_cached(&repo.calls, Some("trait"), || Shadowed::who(&repo));
        assert_cached(&repo.calls, Some("u8"), || Generic::<u8>::who(&repo));
        assert_cached(&repo.calls, Some("i8"), || Generic::<i8>::who(&repo));
        Shadowed::who_cache(&repo).clear();
        assert_eq!(Shadowed::who_cache(&repo).peek(()), None);
        assert_eq!(repo.who_cache().peek(()), Some(Some("inherent")));
    }
}

mod two_traits {
    use super::{assert_cached, cacheable};

    crate::repo!();
    declare_who!(Users);
    declare_who!(Orders);

    const _: () = {
        const NAME: &str = "users";

        impl Users for Repo {
            who!(handle = Users);
        }
    };

    const _: () = {
        const NAME: &str = "orders";

        impl Orders for Repo {
            who!(handle = Orders);
        }
    };

    #[test]
    fn methods_of_one_name_in_two_traits_are_apart() {
        let repo = Repo::new();
        let (users, orders): (&dyn Users, &dyn Orders) = (&repo, &repo);
        assert_cached(&repo.calls, Some("users"), || users.who());
        assert_cached(&repo.calls, Some("orders"), || orders.who());
        assert_eq!(users.who_cache().peek(()), Some(Some("users")));
        assert_eq!(orders.who_cache().peek(()), Some(Some("orders")));
    }
}

trait Table<Row> {
    #[cacheable]
    fn row(&self, id: u8) -> Option<Row>;

    #[cacheable]
    fn name(&self) -> Option<&'static str>;

    fn name_without_handle(&self) -> Option<&'static str>;

    fn repo(&self) -> &Repo;

    #[cacheable(cache = self.repo().cache)]
    fn provided_name(&self) -> Option<&'static str> {
        self.repo().found(type_name::<Row>())
    }
}

impl<Row: From<u8> + Clone + Send + Sync + 'static> Table<Row> for Repo {
    #[cacheable]
    fn row(&self, id: u8) -> Option<Row> {
        self.found(id.into())
    }

    #[cacheable(handle = Table<Row>)]
    fn name(&self) -> Option<&'static str> {
        self.found(type_name::<Row>())
    }

    #[cacheable(handle = false)]
    fn name_without_handle(&self) -> Option<&'static str> {
        self.found(type_name::<Row>())
    }

    fn repo(&self) -> &Repo {
        self
    }
}

#[test]
fn each_instantiation_of_a_generic_trait_has_its_own_entries() {
    fn check<Row: From<u8> + Clone + Send + Sync + 'static>(repo: &Repo) {
        let (table, name): (&dyn Table<Row>, _) = (repo, Some(type_name::<Row>()));
        assert_cached(&repo.calls, true, || table.row(1).is_some());
        assert_cached(&repo.calls, name, || table.name());
        assert_cached(&repo.calls, name, || table.name_without_handle());
        assert_cached(&repo.calls, name, || table.provided_name());
        assert_eq!(table.name_cache().peek(()), Some(name));
        assert_eq!(table.provided_name_cache().peek(()), Some(name));
    }
    let repo = Repo::new();
    check::<u16>(&repo);
    check::<u32>(&repo);
}

trait Unaware<T> {
    fn parameter(&self) -> Option<&'static str>;
}

#[cacheable(handle = false)]
impl<T> Unaware<T> for Repo {
    #[cacheable]
    fn parameter(&self) -> Option<&'static str> {
        self.found(type_name::<T>())
    }
}

#[test]
fn a_parameter_that_only_the_trait_has_splits_the_entries_of_an_annotated_impl() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some("u8"), || Unaware::<u8>::parameter(&repo));
    assert_cached(&repo.calls, Some("i8"), || Unaware::<i8>::parameter(&repo));
}

#[test]
fn free_functions_of_the_same_tokens_are_apart() {
    macro_rules! function {
        ($name:literal, $handle:literal) => {{
            const NAME: &str = $name;

            #[cacheable(handle = $handle)]
            fn who() -> Option<&'static str> {
                Some(NAME)
            }
            who()
        }};
    }
    let all =
        [function!("a", true), function!("b", true), function!("c", false), function!("d", false)];
    assert_eq!(all, ["a", "b", "c", "d"].map(Some));
}

#[test]
fn free_functions_that_one_macro_repeats_are_apart() {
    macro_rules! modules {
        ($($module:ident)*) => {$(
            mod $module {
                #[cacheable_runtime::cacheable]
                pub fn who() -> Option<&'static str> {
                    module_path!().rsplit("::").next()
                }
            }
        )*};
    }
    modules!(users orders);
    assert_eq!([users::who(), orders::who()], [Some("users"), Some("orders")]);
}

struct User {
    id: u8,
}

impl User {
    #[cacheable(cache = Cache::global(), key(id: u8 = self.id))]
    fn email(&self) -> Option<String> {
        Some(format!("{}@example.com", self.id))
    }
}

#[cacheable(cache = Cache::global(), skip(self))]
impl User {
    #[cacheable]
    fn table(&self) -> Option<&'static str> {
        Some("users")
    }
}

#[test]
fn a_row_shares_entries_with_another_only_if_self_is_skipped() {
    let (ann, bob) = (User { id: 1 }, User { id: 2 });
    assert_eq!([ann.email().unwrap(), bob.email().unwrap()], ["1@example.com", "2@example.com"]);
    assert_eq!((ann.table(), bob.table()), (Some("users"), Some("users")));
    assert_eq!(ann.table_cache().stats().loads, 1);
}

struct Unnamed<T>(T);

impl<T> Unnamed<T> {
    #[cacheable(handle = false)]
    pub fn parameter() -> Option<&'static str> {
        Some(type_name::<T>())
    }
}

#[test]
fn an_associated_function_without_a_handle_has_entries_for_each_type() {
    assert_eq!([Unnamed::<u8>::parameter(), Unnamed::<i8>::parameter()], [Some("u8"), Some("i8")]);
}

impl Repo {
    #[cacheable(name = "same", handle = false)]
    pub fn first(&self) -> Option<u8> {
        self.found(1)
    }

    #[cacheable(name = "same", handle = false)]
    pub fn second(&self) -> Option<u8> {
        self.found(2)
    }
}

#[test]
fn a_shared_label_is_not_a_shared_store() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(1), || repo.first());
    assert_cached(&repo.calls, Some(2), || repo.second());
}

#[test]
fn clones_of_a_cache_share_entries_and_other_caches_do_not() {
    let repo = Repo::new();
    assert_cached(&repo.calls, Some(1), || repo.clone().first());
    let other = Repo { cache: Cache::new(), ..repo.clone() };
    assert_cached(&repo.calls, Some(1), || other.first());
}
