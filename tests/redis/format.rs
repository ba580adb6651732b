//! Keys, values and deploys, as they are in Redis.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::path::Path;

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

/// An hour, and the offset of its zone.
#[derive(Clone, Eq, Serialize, Deserialize)]
struct Time(i8, i8);

impl PartialEq for Time {
    fn eq(&self, other: &Self) -> bool {
        self.0 - self.1 == other.0 - other.1
    }
}

impl Hash for Time {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.0 - self.1).hash(hasher);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Peer {
    address: IpAddr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
enum Tagged {
    Peer { address: IpAddr },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Untagged {
    Address(IpAddr),
    Other(BTreeMap<String, Vec<u8>>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Cell {
    Flat {
        #[serde(flatten)]
        peer: Option<Peer>,
    },
    Tagged(Tagged),
    Untagged(Untagged),
    Secret {
        #[serde(skip)]
        banned: bool,
        #[serde(skip_serializing)]
        limit: Option<u8>,
    },
    Unit,
    Patch {
        name: Option<Option<String>>,
    },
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
    fn file(&self, _path: &Path) -> Option<u32> {
        self.table.read(1)
    }

    #[cacheable(remote = "at")]
    fn at(&self, _time: Time) -> Option<u32> {
        self.table.read(1)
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
            "shop:#head{cacheable}",
            "shop:#writes{cacheable}",
            "shop:a%3Ab%20%7Bc%7D:[9,('tag':'%28new%29','page':2)]",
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
fn a_write_reaches_equal_keys_that_serialize_differently() {
    let fleet = Fleet::new();
    let (reader, writer) = (fleet.node(), fleet.node());
    let read = |node: &Node| {
        node.catch_up();
        [node.caseless(Caseless("Иван".into())), node.file(Path::new("a/b")), node.at(Time(12, 2))]
    };
    read(&reader);
    reader.at(Time(11, 0));
    fleet.table.write(1);
    writer.caseless_cache().invalidate(Caseless("иван".into()));
    writer.file_cache().invalidate(Path::new("a//b/"));
    writer.at_cache().invalidate(Time(10, 0)).wait().unwrap();
    assert_eq!((read(&fleet.node()), read(&reader)), ([Some(2); 3], [Some(2); 3]));
    assert_eq!(reader.at(Time(11, 0)), Some(1));
}

#[test]
fn every_node_gets_the_value_exactly_as_it_was_loaded() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.node(), fleet.node());
    let patch = |name| Some(Cell::Patch { name });
    let numbers = Cell::Numbers(u128::MAX, f64::INFINITY, [(-1, vec![255])].into());
    let address = IpAddr::from([10, 0, 0, 1]);
    let shared = [
        None,
        Some(Cell::Unit),
        Some(numbers),
        patch(None),
        patch(Some(Some("".into()))),
        Some(Cell::Flat { peer: Some(Peer { address }) }),
        Some(Cell::Tagged(Tagged::Peer { address })),
        Some(Cell::Untagged(Untagged::Address(address))),
    ];
    for (id, cell) in (0..).zip(shared) {
        a.cell(id, cell.clone());
        assert_eq!((b.cell(id, cell.clone()), b.loads()), (Some(cell), 0));
    }
    let secret = |banned, limit| Some(Cell::Secret { banned, limit });
    for (id, cell) in (100..).zip([patch(Some(None)), secret(true, None), secret(false, Some(99))])
    {
        for node in [&a, &b] {
            assert_eq!(node.cell(id, cell.clone()), Some(cell.clone()));
        }
    }
    assert_eq!(a.cell_cache().stats().remote_unshared, 3);
    assert_reported(&a.cache, "does not decode back to an equal one");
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
fn a_struct_that_has_gained_an_optional_field_is_a_miss() {
    #[derive(Clone, PartialEq, Serialize, Deserialize)]
    struct User {
        version: u32,
        name: String,
        banned_by: Option<u32>,
    }
    #[cacheable(remote = "user", name = "Users::user", version = 1, cache = node.cache, skip(node))]
    fn user(node: &Node, id: u32) -> Option<User> {
        Some(User { version: node.table.read(id)?, name: String::new(), banned_by: Some(7) })
    }

    let fleet = Fleet::new();
    first::Users(fleet.node()).user(1);
    fleet.wait_for_fill("shop:user:1");
    assert_eq!(user(&fleet.node(), 1).unwrap().banned_by, Some(7));
}

#[test]
fn a_moved_struct_keeps_its_entries_and_a_renamed_one_is_a_counted_miss() {
    #[derive(Clone, PartialEq, Serialize, Deserialize)]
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
        fleet.set_bytes("shop:direct:1", &bytes, 600_000);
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
    let golden = from_hex(&hex);

    let fleet = Fleet::new();
    let start = ["after", "0-0", "from", "", "c1", ""];
    fleet.server.run::<()>(&[&["XADD", STREAM, "5-1"], &start[..]].concat());
    let users = first::Users(fleet.node());
    users.user(7);
    fleet.wait_for_fill("shop:user:7");
    let written: Vec<u8> = fleet.server.run(&["GET", "shop:user:7"]);
    // The token and the load's time vary, and the checksum covers them.
    let fixed = |entry: &[u8]| [&entry[..3], &entry[11..43], &entry[51..entry.len() - 8]].concat();
    assert!(golden.len() > 27 && fixed(&written) == fixed(&golden), "{written:02x?}");

    fleet.set_bytes("shop:user:7", &golden, 60_000);
    let reader = first::Users(fleet.node());
    assert_eq!((reader.user(7).unwrap().version, reader.0.loads()), (1, 0));

    users.user_cache().invalidate(7).wait().unwrap();
    let fields = fleet.messages().pop().unwrap();
    let call = &golden[75..107];
    let expected: [&[u8]; _] =
        [b"after", b"5-1", b"from", &fields[3], b"c1", b"user:7", b"c2", call];
    assert_eq!(fields[..8], expected);
}
