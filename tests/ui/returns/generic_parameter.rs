use cacheable_runtime::cacheable;

#[cacheable]
fn setting<T: Clone + Default + Send + Sync + 'static>(_name: &str) -> T {
    T::default()
}

fn main() {}
