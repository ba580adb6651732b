use cacheable_runtime::cacheable;

#[cacheable(ttl = "1m")]
trait Users {
    #[cacheable]
    fn by_id(&self, id: u64) -> Option<u64>;
}

fn main() {}
