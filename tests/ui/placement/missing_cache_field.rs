use cacheable_runtime::cacheable;

struct Users {
    offset: u64,
}

impl Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> Option<u64> {
        Some(id + self.offset)
    }
}

fn main() {}
