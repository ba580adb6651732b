//! Every case, in the order of the table. A case gives one or more rows.

mod guards;
mod hit_ratio;
mod hits;
mod memory;
mod misses;
mod shapes;
mod writes;

pub use hit_ratio::Traces;

use crate::report::Row;
use crate::settings::Settings;

pub type Case = (&'static str, fn(&Settings) -> Vec<Row>);

pub const CASES: &[Case] = &[
    ("hit/hot", hits::hot_key),
    ("hit/10k", hits::ten_thousand_keys),
    ("hit/1m", hits::million_keys),
    ("hit/str", hits::str_keys),
    ("hit/async", hits::asynchronous),
    ("miss/evict", misses::evicting),
    ("memory/entry", memory::per_entry),
    ("memory/unused", memory::unused_method),
    ("memory/allocations", memory::allocations),
    ("ratio/traces", hit_ratio::traces),
    ("ratio/loop", hit_ratio::looping),
    ("ratio/zipf", hit_ratio::zipf),
    ("shape/trait", shapes::traits),
    ("shape/generic", shapes::generics),
    ("shape/handle", shapes::handles),
    ("shape/batch", shapes::batches),
    ("write/90-10", writes::nine_reads_to_one),
    ("write/clear", writes::clear_under_readers),
    ("guard/flood", guards::flood),
    ("guard/rejection", guards::rejection),
    ("guard/100m", guards::hundred_million),
    ("value/strings", hits::string_rows),
    ("value/10kib", hits::large_values),
    ("key/tuple", hits::tuple_keys),
    ("key/long", hits::long_keys),
];
