//! The decoders, on input that a checksum would stop before it reached them through a server.

use std::collections::HashMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use redis::Value;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::entry::{self, Content, Entry};
use super::message::{self, Change, Extent, Target};
use super::{key, names, patterns, value};

type Row = (u32, Option<String>, Vec<i64>, HashMap<String, bool>);
type Key = (String, Option<i64>, Vec<bool>);

fn message_with(text: Vec<u8>) -> Value {
    let bulk = |text: &str| Value::BulkString(text.into());
    let mut fields = Vec::from(["after", "0-0", "from", "a", "c1"].map(bulk));
    fields.push(Value::BulkString(text));
    Value::Array(vec![Value::Array(vec![bulk("1-0"), Value::Array(fields)])])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_under_a_good_checksum_decode_without_a_panic(start in "(c[12][LVN]?)?", rest: Vec<u8>) {
        let mut bytes = [start.as_bytes(), &rest].concat();
        prop_assert_eq!(Entry::decode("key", &bytes), None);
        bytes.extend(xxh3_64_with_seed(&bytes, entry::digest(b"key")).to_be_bytes());
        if let Some(Entry { origin, content: Some(Content { payload, .. }), .. }) = Entry::decode("key", &bytes) {
            value::decode::<Row>(payload.unwrap_or_default(), origin);
        }
        patterns::decode(&rest);
    }

    #[test]
    fn a_message_of_any_bytes_still_has_its_position(text: Vec<u8>, words in "[ :#a0-9=]{0,12}|#hold=[0-9]{0,25}") {
        for text in [text, words.into_bytes()] {
            prop_assert_eq!(message::decode(&message_with(text)).len(), 1);
        }
    }

    #[test]
    fn any_name_and_key_come_through_a_message(name: String, key: Key, millis in 0..9_u64) {
        let text = key::encode(&key).unwrap();
        prop_assert_eq!(text.find(['{', '}']), None);
        prop_assert_eq!(key::decode(&text), Some(key));

        let target = |extent| Target { method: names::escape(&name), extent };
        let targets = [Extent::Key(text), Extent::All, Extent::Guard].map(target).into();
        let change = Change { targets, hold: Duration::from_millis(millis), ..Change::default() };
        let sent = message_with(change.encode()[0].clone());
        prop_assert_eq!(message::decode(&sent).remove(0).body.unwrap().change, change);
    }
}
