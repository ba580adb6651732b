//! What the methods of one `Cache` have in common.

use std::sync::Arc;

use super::miss::Workers;
use super::sweep::Sweeper;
use crate::dependency::Tracker;
#[cfg(feature = "redis")]
use crate::redis::Namespace;
use crate::stats::Alerts;
use crate::time::{Clock, Nanos};

#[derive(Clone)]
pub(crate) struct Context {
    pub clock: Clock,
    pub disabled: bool,
    pub alerts: Option<Alerts>,
    pub workers: Arc<Workers>,
    pub sweeper: Arc<Sweeper>,
    pub tracker: Arc<Tracker>,
    #[cfg(feature = "redis")]
    pub namespace: Option<Arc<Namespace>>,
}

impl Context {
    pub fn new(clock: Clock, settle: Nanos) -> Self {
        Self {
            tracker: Tracker::new(clock.clone(), settle),
            clock,
            disabled: false,
            alerts: None,
            workers: Arc::default(),
            sweeper: Arc::default(),
            #[cfg(feature = "redis")]
            namespace: None,
        }
    }

    pub fn disabled() -> Self {
        Self { disabled: true, ..Self::new(Clock::default(), 0) }
    }

    /// Whether other nodes' writes may be failing to arrive.
    #[inline]
    pub fn is_cut_off(&self) -> bool {
        #[cfg(feature = "redis")]
        if let Some(namespace) = &self.namespace {
            return !namespace.is_live();
        }
        false
    }
}
