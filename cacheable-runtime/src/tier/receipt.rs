use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::RedisError;
use crate::sync::block_on;

type Confirmation = Pin<Box<dyn Future<Output = Result<(), RedisError>> + Send + Sync>>;

/// Says when Redis has a write, which is already in effect in this process.
///
/// `.await` it or [`wait`](Self::wait) for it, which takes a bounded time, or drop it and the write
/// finishes in the background. Without Redis it is ready at once.
#[derive(Default)]
pub struct Receipt {
    pending: Vec<Confirmation>,
}

impl Receipt {
    /// Blocks until the write is confirmed.
    ///
    /// # Errors
    /// If Redis cannot be reached. The write is then kept, and sent once it can.
    pub fn wait(self) -> Result<(), RedisError> {
        if self.pending.is_empty() { Ok(()) } else { block_on(self) }
    }

    pub(crate) fn of(
        confirmation: impl Future<Output = Result<(), RedisError>> + Send + Sync + 'static,
    ) -> Self {
        Self { pending: vec![Box::pin(confirmation)] }
    }

    pub(crate) fn join(&mut self, mut other: Self) {
        self.pending.append(&mut other.pending);
    }
}

impl Future for Receipt {
    type Output = Result<(), RedisError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        while let Some(confirmation) = self.pending.last_mut() {
            let confirmed = ready!(confirmation.as_mut().poll(context));
            self.pending.pop();
            confirmed?;
        }
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("pending", &self.pending.len()).finish()
    }
}
