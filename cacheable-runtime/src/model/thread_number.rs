//! Stands in for `lockfree::thread_number`, as the model's threads all run on one real thread.

pub(crate) fn current() -> usize {
    shuttle::current::me().into()
}

pub(crate) use current as if_assigned;
