use cacheable_runtime::cacheable;

#[cacheable]
fn length(route: &[f32]) -> usize {
    route.len()
}

fn main() {}
