use cacheable_runtime::cacheable;

#[cacheable]
#[mockall::automock]
trait Users {
    #[cacheable(ttl = "5m")]
    fn name(&self, id: u64) -> Option<String>;
}

fn main() {}
