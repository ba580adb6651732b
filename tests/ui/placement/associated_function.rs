use cacheable_runtime::cacheable;

struct Users;

impl Users {
    #[cacheable]
    fn by_id(id: u64) -> Option<u64> {
        Some(id)
    }
}

fn main() {}
