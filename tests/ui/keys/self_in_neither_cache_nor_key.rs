use cacheable_runtime::cacheable;

struct Connection;

struct User {
    id: u64,
}

impl User {
    #[cacheable(cache = cacheable_runtime::Cache::global(), skip(_conn))]
    fn email(&self, _conn: &Connection) -> Option<String> {
        Some(format!("{}@example.com", self.id))
    }
}

fn main() {}
