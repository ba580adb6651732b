//! What the methods of one `Cache` have in common.

use std::sync::Arc;

use super::miss::Workers;
use super::sweep::Sweeper;
#[cfg(feature = "redis")]
use crate::redis::Namespace;
use crate::stats::Alerts;
use crate::time::Clock;

#[derive(Clone, Default)]
pub(crate) struct Context {
    pub clock: Clock,
    pub disabled: bool,
    pub alerts: Option<Alerts>,
    pub workers: Arc<Workers>,
    pub sweeper: Arc<Sweeper>,
    #[cfg(feature = "redis")]
    pub namespace: Option<Arc<Namespace>>,
}

impl Context {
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
