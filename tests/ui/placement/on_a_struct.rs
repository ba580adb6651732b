use cacheable_runtime::cacheable;

#[cacheable]
struct User;

fn main() {
    let _ = User;
}
