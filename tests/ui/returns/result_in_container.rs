use std::collections::HashMap;
use std::sync::Arc;

use cacheable_runtime::cacheable;

type Row = Result<u8, String>;

#[cacheable]
fn shared() -> Arc<Row> {
    todo!()
}

#[cacheable]
fn boxed() -> Box<Row> {
    todo!()
}

#[cacheable]
fn slice() -> Arc<[Row]> {
    todo!()
}

#[cacheable]
fn map() -> Result<HashMap<u8, Row>, String> {
    todo!()
}

fn main() {}
