use cacheable_runtime::cacheable;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct User(u64);

#[cacheable(remote = "users")]
fn by_id(id: u64) -> Option<User> {
    Some(User(id))
}

fn main() {}
