//! Nodes of different builds in one fleet.
//!
//! `recorded/c1.txt` is what the release with format `c1` left in Redis for the methods of these
//! names: each key with its life and its bytes, and each message. Only the messages' ids are made up.

use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::time::Duration;

use cacheable_runtime::{Guard, RedisError, cacheable, rows};
use serde::{Deserialize, Serialize};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Host {
    address: IpAddr,
}

/// The recording's build had only `Book` and `Film`.
#[derive(Clone, Hash, PartialEq, Eq, Serialize, Deserialize)]
enum Sku {
    Book(u32),
    Game(u32),
    Film(u32),
}

impl Node {
    #[cacheable(remote = "host")]
    fn host(&self, name: &str) -> Option<Host> {
        self.load(|| Some(Host { address: [10, 0, 0, name.len() as u8].into() })).unwrap()
    }

    #[cacheable(remote = "stock")]
    fn stock(&self, _sku: Sku) -> Option<u32> {
        Some(1)
    }
}

fn recorded_fleet() -> Fleet {
    let fleet = Fleet::new();
    for line in include_str!("recorded/c1.txt").lines() {
        match Vec::from_iter(line.split(' '))[..] {
            ["SET", key, "-1", hex] => {
                fleet.server.run(&["SET", key, str::from_utf8(&from_hex(hex)).unwrap()])
            }
            ["SET", key, life, hex] => fleet.set_bytes(key, &from_hex(hex), life.parse().unwrap()),
            ref start @ [.., "c1"] => fleet.server.run(&[start, &[""]].concat()),
            ref message => fleet.server.run(message),
        }
    }
    fleet
}

/// As a node of that release writes: it empties a key or a generation, and appends a message.
fn write_in_c1(fleet: &Fleet, key: &str, word: &str) {
    fleet.server.run::<()>(&["DEL", key]);
    let last: Vec<(String, redis::Value)> =
        fleet.server.run(&["XREVRANGE", STREAM, "+", "-", "COUNT", "1"]);
    fleet.server.run(&["XADD", STREAM, "*", "after", &last[0].0, "from", "old", "c1", word])
}

#[test]
fn entries_and_markers_of_the_first_format_are_read() {
    let fleet = recorded_fleet();
    let node = fleet.node();
    assert_eq!((node.get(1), node.get(ABSENT)), (Some(1), None));
    assert_eq!(node.host("ada"), Some(Host { address: [10, 0, 0, 3].into() }));
    assert_eq!(node.loads(), 0);
}

#[test]
fn guards_of_the_first_format_are_adopted_with_the_writes_since() {
    let fleet = recorded_fleet();
    let node = fleet.node();
    fleet.table.write(201);
    node.row_cache().adopt_guard(Guard::bitmap(HOUR)).wait().unwrap();
    node.host_cache().adopt_guard(Guard::bloom(20, 0.0001, HOUR)).wait().unwrap();
    assert_eq!([100, 201, 202].map(|id| node.get(id)), [Some(1), Some(1), None]);
    assert_eq!(["Bob", "eve", "zed"].map(|name| node.host(name).is_some()), [true, true, false]);
    assert_eq!(node.row_cache().stats().guard_rejections, 1);
}

#[test]
fn a_guard_is_not_adopted_after_its_key_has_gained_a_variant() {
    mod before {
        use super::*;

        #[derive(Clone, Hash, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Sku {
            Book(u32),
            Film(u32),
        }

        #[cacheable(remote = "stock", name = "Node::stock", cache = node.cache, skip(node))]
        pub fn stock(node: &Node, _sku: Sku) -> Option<u32> {
            node.table.read(1)
        }
    }
    let assert_refused = |fleet: &Fleet| {
        let node = fleet.node();
        let adopted = node.stock_cache().adopt_guard(Guard::exact(HOUR)).wait();
        assert!(matches!(&adopted, Err(RedisError::NotShared(why)) if why.contains("hashes")));
        assert_eq!([Sku::Film(1), Sku::Game(1)].map(|sku| node.stock(sku)), [Some(1); 2]);
    };
    assert_refused(&recorded_fleet());

    let fleet = Fleet::new();
    let old = fleet.node();
    let handle = before::stock_cache(&old);
    let mut loader = handle.load_guard(Guard::exact(HOUR));
    // No sample is of the variant that moves.
    (0..100).for_each(|id| loader.add(before::Sku::Book(id)));
    loader.add(before::Sku::Film(1));
    loader.finish().unwrap();
    assert_eq!(before::stock(&old, before::Sku::Film(1)), Some(1));
    handle.share_guard().wait().unwrap();
    assert_refused(&fleet);
}

#[test]
fn a_write_in_the_first_format_reaches_copies_entries_and_what_is_built_on_them() {
    let writes =
        [("shop:row:1", "row:1"), ("shop:row#generation", "row#all"), ("shop:#generation", "#all")];
    for (key, word) in writes {
        let fleet = recorded_fleet();
        let node = fleet.node();
        node.label(1).unwrap();
        fleet.wait_for_fill("shop:label:1");
        fleet.table.write(1);
        write_in_c1(&fleet, key, word);
        for node in [fleet.node(), node] {
            node.catch_up();
            assert_eq!((node.label(1), node.get(1)), (Ok(Some("v2".into())), Some(2)), "{word}");
        }
    }
}

#[test]
fn a_write_does_all_that_a_node_of_the_first_format_relies_on() {
    let writes: [(fn(&Node), _, _); 3] = [
        (|node| drop(node.row_cache().invalidate(1)), "shop:row:1", "row:1"),
        (|node| drop(node.row_cache().clear()), "shop:row#generation", "row#all"),
        (|node| drop(node.cache.invalidate(rows!(Row { id: 1 }))), "shop:#generation", "#all"),
    ];
    for (write, key, word) in writes {
        let fleet = recorded_fleet();
        let node = fleet.node();
        write(&node);
        node.hear_from(&node);
        assert!(fleet.keys(key).is_empty(), "{key}");
        let fields = fleet.messages().pop().unwrap();
        assert_eq!(
            fields[..6],
            ["after", "6-0", "from", str::from_utf8(&fields[3]).unwrap(), "c1", word]
                .map(str::as_bytes)
        );
        fleet.table.write(1);
        assert_eq!(fleet.node().get(1), Some(2));
    }
}

#[test]
fn after_a_key_gains_an_argument_each_side_hears_the_others_writes() {
    #[cacheable(remote = "row", cache = node.cache, skip(node))]
    fn row(node: &Node, id: u32, _with_drafts: bool) -> Option<u32> {
        node.table.read(id)
    }
    let fleet = Fleet::new();
    let (old, new) = (fleet.node(), fleet.node());
    let versions = || {
        old.catch_up();
        new.catch_up();
        [old.get(1), row(&new, 1, true)]
    };
    assert_eq!(versions(), [Some(1); 2]);
    old.save(1);
    assert_eq!(versions(), [Some(2); 2]);
    fleet.table.write(1);
    row_cache(&new).invalidate((1, true)).wait().unwrap();
    assert_eq!(versions(), [Some(3); 2]);
    fleet.table.write(1);
    write_in_c1(&fleet, "shop:row:1", "row:1");
    assert_eq!(versions(), [Some(4); 2]);
}

#[test]
fn an_entry_of_the_first_format_may_be_built_on_any_call() {
    #[cacheable(remote = "row", name = "Node::row", cache = node.cache, skip(node))]
    fn outer(node: &Node, id: u32) -> Result<Option<u32>, Failed> {
        Ok(node.found(id))
    }
    let fleet = recorded_fleet();
    let node = fleet.node();
    assert_eq!((outer(&node, 1), node.loads()), (Ok(Some(1)), 0));
    fleet.table.write(1);
    node.found_cache().invalidate(1).wait().unwrap();
    assert_eq!([outer(&fleet.node(), 1), outer(&node, 1)], [Ok(Some(2)), Ok(Some(2))]);
}

/// One build's `Role`, which is hashed as an integer.
macro_rules! roles {
    ($module:ident, { $($variant:ident),* }) => {
        mod $module {
            use super::*;

            #[derive(Clone, Copy, Hash, PartialEq, Eq, Serialize, Deserialize)]
            #[repr(u8)]
            pub enum Role { $($variant),* }

            #[cacheable(remote = "role", cache = node.cache, skip(node))]
            pub fn by_key(node: &Node, _role: Role) -> Option<u32> {
                node.table.read(1)
            }

            #[cacheable(remote = "outer", cache = node.cache, skip(node))]
            pub fn outer(node: &Node) -> Option<u32> {
                by_key(node, Role::Admin)
            }
        }
    };
}

roles!(two_roles, { User, Admin });
roles!(three_roles, { User, Editor, Admin });

#[test]
fn a_write_reaches_an_enum_key_whose_number_has_changed() {
    let fleet = Fleet::new();
    let (old, new) = (fleet.node(), fleet.node());
    two_roles::outer(&old);
    fleet.table.write(1);
    three_roles::by_key_cache(&new).invalidate(three_roles::Role::Admin).wait().unwrap();
    assert_eq!((two_roles::outer(&fleet.node()), three_roles::outer(&new)), (Some(2), Some(2)));
}

#[test]
fn a_write_to_a_newtype_key_reaches_only_that_key_in_another_build() {
    macro_rules! build {
        () => {{
            #[derive(Clone, Hash, PartialEq, Eq, Serialize, Deserialize)]
            struct Id(u32);

            #[cacheable(remote = "id", name = "id", cache = node.cache, skip(node))]
            fn by_id(node: &Node, id: Id) -> Option<u32> {
                node.table.read(id.0)
            }
            (|node, id| by_id(node, Id(id)), |node, id| by_id_cache(node).invalidate(Id(id)))
        }};
    }
    let ((read, _), (_, write)) = (build!(), build!());
    let fleet = Fleet::new();
    let (old, new) = (fleet.node(), fleet.node());
    for id in [1, 2] {
        read(&old, id);
        fleet.table.write(id);
    }
    write(&new, 1).wait().unwrap();
    old.catch_up();
    assert_eq!([read(&old, 1), read(&old, 2)], [Some(2), Some(1)]);
}

#[test]
fn a_write_reaches_a_key_that_each_process_hashes_by_its_address() {
    #[derive(Clone, Eq, Serialize, Deserialize)]
    struct Interned(String, #[serde(skip)] usize);

    impl PartialEq for Interned {
        fn eq(&self, other: &Self) -> bool {
            self.0 == other.0
        }
    }

    impl Hash for Interned {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            self.1.hash(hasher);
        }
    }

    #[cacheable(remote = "name", cache = node.cache, skip(node))]
    fn by_name(node: &Node, _name: Interned) -> Option<u32> {
        node.table.read(1)
    }
    let fleet = Fleet::new();
    let (reader, name) = (fleet.node(), |address| Interned("ada".into(), address));
    by_name(&reader, name(0));
    fleet.table.write(1);
    by_name_cache(&fleet.node()).invalidate(name(4096)).wait().unwrap();
    reader.catch_up();
    assert_eq!(by_name(&reader, name(0)), Some(2));
}

#[test]
fn so_does_one_without_remote() {
    #[derive(Clone, PartialEq, Eq)]
    struct Interned(&'static u8);

    impl Hash for Interned {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            std::ptr::hash(self.0, hasher);
        }
    }

    #[cacheable(cache = node.cache, skip(node))]
    fn by_name(node: &Node, _name: Interned) -> Option<u32> {
        node.table.read(1)
    }
    let intern = |place: usize| Interned(&vec![0; 64].leak()[place]);
    process::in_each_process(move |node, _| {
        format!("{:?}", by_name_cache(node).invalidate(intern(1)).wait())
    });
    let (fleet, name) = (Fleet::new(), intern(0));
    let node = fleet.node();
    by_name(&node, name.clone());
    fleet.table.write(1);
    let mut other = process::Process::start(&patient(&fleet.server.url()), &fleet.table);
    assert_eq!(other.ask("go"), "Ok(())");
    node.catch_up();
    assert_eq!(by_name(&node, name), Some(2));
}

#[test]
fn another_build_is_trusted_neither_with_an_enum_tenant_nor_with_its_names_of_methods() {
    #[derive(Clone, Copy, Hash, PartialEq, Eq)]
    enum Region {
        Asia,
        Europe,
    }

    #[cacheable(tenant = region, cache = node.cache, skip(node))]
    fn by_region(node: &Node, region: Region) -> Option<u32> {
        node.table.read(if region == Region::Asia { 1 } else { 2 })
    }

    #[cacheable(remote = "outer", cache = node.cache, skip(node, is_renamed))]
    fn outer(node: &Node, is_renamed: bool) -> Option<u32> {
        if is_renamed { node.get(3) } else { node.found(3) }
    }

    process::in_each_process(|node, _| {
        node.cache.clear_tenant(Region::Asia).wait().unwrap();
        format!("{:?}", outer(node, false))
    });
    let (fleet, regions) = (Fleet::new(), [Region::Asia, Region::Europe]);
    let node = fleet.node();
    let versions = || {
        node.catch_up();
        regions.map(|region| by_region(&node, region).unwrap())
    };
    versions();
    (1..=2).for_each(|id| _ = fleet.table.write(id));
    fleet.cache().clear_tenant(Region::Asia).wait().unwrap();
    assert_eq!(versions(), [2, 1]);

    let url = patient(&fleet.server.url());
    let mut other = process::Process::of_another_build(&url, &fleet.table);
    assert_eq!((&*other.ask("go"), versions()), ("Some(1)", [2, 2]));
    fleet.wait_for_fill("shop:outer:null");
    fleet.table.write(3);
    node.row_cache().invalidate(3).wait().unwrap();
    assert_eq!(outer(&node, true), Some(2));
}
