//! Every case, in the order of the table. A case gives one or more rows.

mod builds;
mod dependencies;
mod growth;
mod guards;
mod hit_ratio;
mod hits;
mod memory;
mod misses;
mod options;
mod redis;
mod resilience;
mod scale;
mod shapes;
mod stress;
mod waiting;
mod writes;

pub use hit_ratio::Traces;
pub use redis::join_stampede;
pub use stress::{Nesting, nest};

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
    ("stress/stampede", stress::stampede),
    ("stress/failure", stress::failing_origin),
    ("stress/invalidation", stress::invalidation_during_load),
    ("stress/flood", stress::flood),
    ("stress/nesting", stress::nesting),
    ("stress/cold-keys", stress::cold_keys),
    ("wait/deadlines", waiting::deadlines),
    ("wait/unpolled", waiting::unpolled),
    ("wait/failures", waiting::failures),
    ("wait/pool", waiting::pool),
    ("wait/limits", waiting::nested_limits),
    ("growth/removed", growth::removed_values),
    ("growth/expired", growth::expired_values),
    ("growth/working-set", growth::new_working_set),
    ("growth/linear", growth::linear_time),
    ("shape/trait", shapes::traits),
    ("shape/generic", shapes::generics),
    ("shape/returns", shapes::return_types),
    ("shape/handle", shapes::handles),
    ("shape/batch", shapes::batches),
    ("write/90-10", writes::nine_reads_to_one),
    ("write/clear", writes::clear_under_readers),
    ("depend/hit", dependencies::hits),
    ("depend/miss", dependencies::misses),
    ("depend/write", dependencies::writes),
    ("depend/tenant", dependencies::clear_tenant),
    ("depend/memory", dependencies::memory),
    ("depend/recursion", dependencies::recursion),
    ("guard/flood", guards::flood),
    ("guard/rejection", guards::rejection),
    ("guard/100m", guards::hundred_million),
    ("option/resilience", options::resilience),
    ("option/others", options::others),
    ("option/telemetry", options::telemetry),
    ("origin/refresh", resilience::refresh),
    ("origin/outage", resilience::outage),
    ("origin/cold-start", resilience::cold_start),
    ("value/strings", hits::string_rows),
    ("value/10kib", hits::large_values),
    ("key/tuple", hits::tuple_keys),
    ("key/long", hits::long_keys),
    ("scale/tiny", scale::capacity_ten),
    ("scale/huge", scale::capacity_ten_million),
    ("scale/filling", scale::slowest_miss),
    ("scale/threads", scale::many_threads),
    ("scale/methods", scale::many_methods),
    ("scale/new-cache", scale::cache_per_test),
    ("redis/local", redis::local_hit),
    ("redis/remote", redis::remote_hit),
    ("redis/trips", redis::round_trips),
    ("redis/zipf", redis::zipf),
    ("redis/stampede", redis::stampede),
    ("redis/invalidation", redis::invalidation),
    ("redis/burst", redis::burst),
    ("build/debug", builds::debug),
];
