use cacheable_runtime::cache_evict;

trait Repo {
    #[cache_evict(self.by_id(id))]
    fn delete(&self, id: u64);
}

fn main() {}
