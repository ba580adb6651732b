use cacheable_runtime::cacheable;

#[cacheable]
async fn by_id(id: u64) -> Vec<std::rc::Rc<u64>> {
    vec![id.into()]
}

fn main() {}
