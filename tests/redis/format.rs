//! Keys, values and deploys, as they are in Redis.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use cacheable_runtime::cacheable;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Clone, Hash, PartialEq, Eq, Serialize, Deserialize)]
struct Filter {
    tag: String,
    page: Option<u8>,
}

#[derive(Clone, Hash, PartialEq, Eq, Serialize, Deserialize)]
struct Lossy {
    #[serde(skip)]
    shop: u32,
}

#[derive(Clone, Eq, Serialize, Deserialize)]
struct Caseless(String);

impl PartialEq for Caseless {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_lowercase() == other.0.to_lowercase()
    }
}

impl Hash for Caseless {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.to_lowercase().hash(hasher);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Cell {
    Unit,
    Patch { name: Option<Option<String>> },
    Numbers(u128, f64, BTreeMap<i8, Vec<u8>>),
}

impl Node {
    #[cacheable(remote = "pair")]
    fn pair(&self, left: &str, right: Option<&str>) -> Option<(String, Option<String>)> {
        self.load(|| Some((left.into(), right.map(Into::into)))).unwrap()
    }

    #[cacheable(remote = "a:b {c}", key(shop: u32 = 9))]
    fn search(&self, filter: &Filter) -> Vec<String> {
        vec![filter.tag.clone()]
    }

    #[cacheable(remote = "lossy")]
    fn lossy(&self, key: Lossy) -> Option<(u32, Option<u32>)> {
        Some((key.shop, self.table.read(1)))
    }

    #[cacheable(remote = "caseless")]
    fn caseless(&self, _name: Caseless) -> Option<u32> {
        self.table.read(1)
    }

    #[cacheable(remote = "file")]
    fn file(&self, path: &Path) -> Option<PathBuf> {
        Some(path.into())
    }

    #[cacheable(remote = "cell", skip(cell))]
    fn cell(&self, id: u32, cell: Option<Cell>) -> Option<Option<Cell>> {
        self.load(|| Some(cell)).unwrap()
    }

    #[cacheable(remote = "blob")]
    fn blob(&self, bytes: usize) -> Option<String> {
        Some("x".repeat(bytes))
    }
}

/// One release of a service, with its own idea of a user.
macro_rules! release {
    ($module:ident, $version:tt, { $($field:ident: $type:ty),* }) => {
        mod $module {
            use super::*;

            #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
            pub struct User { pub version: u32, $($field: $type),* }

            pub struct Users(pub Node);

            impl Users {
                #[cacheable(remote = "user", version = $version, cache = self.0.cache)]
                pub fn user(&self, id: u32) -> Option<User> {
                    let version = self.0.load(|| self.0.table.read(id)).unwrap()?;
                    Some(User { version, $($field: Default::default()),* })
                }
            }
        }
    };
}

release!(first, 1, { name: String });
release!(moved, 1, { name: String });
release!(changed, 1, { name: u64, admin: bool });
release!(second, 2, { name: String });

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..Config::default()
    })
}

#[test]
fn keys_read_well_and_hold_no_braces() {
    let fleet = Fleet::new();
    let node = fleet.node();
    node.pair("Åsa", None);
    node.pair("it's {50%}", Some("a\"\n"));
    let (tag, page) = ("(new)".into(), Some(2));
    node.search(&Filter { tag, page });
    assert_eq!(
        fleet.keys("*"),
        [
            "shop:#generation",
            "shop:#writes{cacheable}",
            "shop:a%3Ab%20%7Bc%7D#generation",
            "shop:a%3Ab%20%7Bc%7D:[9,('tag':'%28new%29','page':2)]",
            "shop:pair#generation",
            r"shop:pair:['it%27s%20(50%25)','a\'\n']",
            "shop:pair:['Åsa',null]",
        ]
    );
}

#[test]
fn any_text_is_its_own_key_in_redis_and_in_messages() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    b.pair("bystander", None);
    let text = || prop_oneof![r#"[ :#%'"(){},\[\]\\\n2750null]{0,6}"#, ".{0,12}"];
    let property = |(left, right): (String, Option<String>)| {
        let (key, loads) = ((&*left, right.as_deref()), b.loads());
        let expected = Some((left.clone(), right.clone()));
        prop_assert_eq!(&a.pair(key.0, key.1), &expected);
        prop_assert_eq!((b.pair(key.0, key.1), b.loads()), (expected, loads));
        a.pair_cache().invalidate(key);
        b.hear_from(&a);
        prop_assert_eq!(b.pair_cache().stats().entries, 1);
        Ok(())
    };
    runner(200).run(&(text(), proptest::option::of(text())), property).unwrap();
}

#[test]
fn a_key_that_does_not_round_trip_stays_out_and_is_still_invalidated() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    a.lossy(Lossy { shop: 0 });
    assert_eq!(b.lossy(Lossy { shop: 5 }), Some((5, Some(1))));
    assert_reported(&b.cache, "does not decode back to an equal key");
    fleet.table.write(1);
    a.lossy_cache().invalidate(Lossy { shop: 5 });
    b.hear_from(&a);
    assert_eq!(b.lossy(Lossy { shop: 5 }), Some((5, Some(2))));
}

#[test]
fn equal_keys_that_serialize_differently_stay_out() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    b.caseless(Caseless("Bob".into()));
    b.file(Path::new("a/b"));
    assert_reported(&b.cache, "`Node::caseless` is not using Redis for a key that equals");
    assert_reported(&b.cache, "`Node::file` is not using Redis for a key that equals");
    fleet.table.write(1);
    a.caseless_cache().invalidate(Caseless("bob".into()));
    b.hear_from(&a);
    assert_eq!(b.caseless(Caseless("Bob".into())), Some(2));
}

#[test]
fn a_key_that_ignores_case_stays_out_in_any_alphabet() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    for (read, written) in [("Иван", "иван"), ("é\n", "É\n")] {
        b.caseless(Caseless(read.into()));
        let version = fleet.table.write(1);
        a.caseless_cache().invalidate(Caseless(written.into()));
        b.hear_from(&a);
        assert_eq!(b.caseless(Caseless(read.into())), Some(version), "{read}");
    }
}

#[test]
fn every_node_gets_the_value_exactly_as_it_was_loaded() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    let patch = |name| Some(Cell::Patch { name });
    let numbers = Cell::Numbers(u128::MAX, f64::INFINITY, [(-1, vec![255])].into());
    let shared = [None, Some(Cell::Unit), Some(numbers), patch(None), patch(Some(Some("".into())))];
    for (id, cell) in (0..).zip(shared) {
        a.cell(id, cell.clone());
        assert_eq!((b.cell(id, cell.clone()), b.loads()), (Some(cell), 0));
    }
    for node in [&a, &b] {
        assert_eq!(node.cell(9, patch(Some(None))), Some(patch(Some(None))));
    }
    assert_reported(&a.cache, "`Some(None)`");
}

#[test]
fn a_value_over_the_limit_is_kept_only_locally() {
    let fleet = Fleet::new();
    let node = fleet.node();
    node.blob(1_048_000);
    fleet.wait_for_fill("shop:blob:1048000");
    node.blob(1_048_576);
    assert!(node.blob_cache().peek(1_048_576).is_some());
    assert_eq!(node.blob_cache().stats().remote_unshared, 1);
    assert_reported(&node.cache, "over 1 MiB");
    eventually("the lease goes", || fleet.kind("shop:blob:1048576").is_none());
}

#[test]
fn a_changed_struct_or_version_is_a_counted_miss() {
    let fleet = Fleet::new();
    first::Users(fleet.node()).user(1);
    let changed = changed::Users(fleet.node());
    assert_eq!(changed.user(1).unwrap().version, 1);
    assert_eq!((changed.0.loads(), changed.user_cache().stats().remote_rejects), (1, 1));

    first::Users(fleet.node()).user(2);
    let second = second::Users(fleet.node());
    assert_eq!(second.user(2).unwrap().version, 1);
    assert_eq!((second.0.loads(), second.user_cache().stats().remote_rejects), (1, 1));
}

#[test]
fn a_moved_struct_keeps_its_entries_and_a_renamed_one_is_a_counted_miss() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Account {
        version: u32,
    }
    #[cacheable(remote = "user", name = "Users::user", version = 1, cache = node.cache, skip(node))]
    fn account(node: &Node, id: u32) -> Option<Account> {
        Some(Account { version: node.load(|| node.table.read(id)).unwrap()? })
    }

    let fleet = Fleet::new();
    first::Users(fleet.node()).user(1);
    let moved = moved::Users(fleet.node());
    assert_eq!((moved.user(1).unwrap().version, moved.0.loads()), (1, 0));
    let node = fleet.node();
    assert_eq!((account(&node, 1).unwrap().version, node.loads()), (1, 1));
    assert_eq!(node.cache.stats().iter().map(|(_, stats)| stats.remote_rejects).sum::<u64>(), 1);
}

#[test]
fn in_a_rolling_deploy_a_write_from_either_version_invalidates_both() {
    let fleet = Fleet::new();
    let (old, new) = (first::Users(fleet.node()), second::Users(fleet.node()));
    let versions = || {
        old.0.catch_up();
        new.0.catch_up();
        [old.user(1).unwrap().version, new.user(1).unwrap().version]
    };
    assert_eq!(versions(), [1, 1]);
    fleet.table.write(1);
    old.user_cache().invalidate(1).wait().unwrap();
    assert_eq!(versions(), [2, 2]);
    fleet.table.write(1);
    new.user_cache().invalidate(1).wait().unwrap();
    assert_eq!(versions(), [3, 3]);
}

fn set_bytes(fleet: &Fleet, key: &str, bytes: &[u8]) {
    let mut connection = redis::Client::open(fleet.server.url()).unwrap();
    let mut set = redis::cmd("SET");
    set.arg(key).arg(bytes).arg("EX").arg(600).exec(&mut connection).unwrap();
}

#[test]
fn arbitrary_or_damaged_bytes_are_a_counted_miss_and_get_replaced() {
    let fleet = Fleet::new();
    let node = fleet.node();
    node.direct(1).unwrap();
    fleet.wait_for_fill("shop:direct:1");
    node.direct(2).unwrap();
    fleet.wait_for_fill("shop:direct:2");
    let [good, anothers] =
        ["shop:direct:1", "shop:direct:2"].map(|key| fleet.server.run::<Vec<u8>>(&["GET", key]));
    let (length, whole) = (good.len(), good.clone());
    let damaged = prop_oneof![
        8 => prop::collection::vec(any::<u8>(), 1..80),
        8 => (0..length, 1..=255_u8).prop_map(move |(at, bits)| {
            let mut bytes = good.clone();
            bytes[at] ^= bits;
            bytes
        }),
        4 => (1..length).prop_map(move |end| whole[..end].to_vec()),
        1 => Just(anothers),
        1 => Just(vec![b'x'; 2 << 20]),
    ];
    let property = |bytes: Vec<u8>| {
        set_bytes(&fleet, "shop:direct:1", &bytes);
        let rejects = node.direct_cache().stats().remote_rejects;
        prop_assert_eq!(node.direct(1), Ok(Some(1)));
        prop_assert_eq!(node.direct_cache().stats().remote_rejects, rejects + 1);
        fleet.wait_for_fill("shop:direct:1");
        Ok(())
    };
    runner(200).run(&damaged, property).unwrap();
}

#[test]
fn the_documented_entry_and_message_are_what_is_read_and_written() {
    let manual = include_str!("../../docs/redis-format.md");
    let hex = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    let hex: String = hex
        .map(|(cell, _)| cell)
        .filter(|cell| cell.bytes().all(|b| b.is_ascii_hexdigit() || b == b' '))
        .collect();
    let golden: Vec<u8> = hex
        .replace(' ', "")
        .as_bytes()
        .chunks(2)
        .map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap())
        .collect();

    let fleet = Fleet::new();
    fleet.server.run::<()>(&["MSET", "shop:#generation", "a", "shop:user#generation", "b"]);
    let users = first::Users(fleet.node());
    users.user(7);
    fleet.wait_for_fill("shop:user:7");
    let written: Vec<u8> = fleet.server.run(&["GET", "shop:user:7"]);
    // The token is random, and the checksum covers it.
    let fixed = |entry: &[u8]| [&entry[..11], &entry[19..entry.len() - 8]].concat();
    assert!(golden.len() > 27 && fixed(&written) == fixed(&golden), "{written:02x?}");

    set_bytes(&fleet, "shop:user:7", &golden);
    let reader = first::Users(fleet.node());
    assert_eq!((reader.user(7).unwrap().version, reader.0.loads()), (1, 0));

    users.0.save(7);
    let messages: Vec<(String, Vec<String>)> = fleet.server.run(&["XRANGE", STREAM, "-", "+"]);
    let [(start, _), (_, fields)] = &messages[..] else {
        panic!("{messages:?}");
    };
    assert_eq!(fields, &["after", start, "from", &fields[3], "c1", "label:7 row:7 direct:7"]);
}
