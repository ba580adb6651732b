//! What the methods of one `Cache` have in common.

use std::sync::Arc;

use super::audit::{Auditor, Intent};
use super::given::Recipients;
use super::miss::Workers;
use super::sweep::Sweeper;
use super::switches::Switches;
use crate::dependency::Tracker;
use crate::feed::{Fed, Link};
use crate::pattern::{Pattern, Patterns};
#[cfg(feature = "redis")]
use crate::redis::Namespace;
use crate::stats::Alerts;
use crate::tier::{Announcement, Fleet, Receipt};
use crate::time::{Clock, Nanos};

#[derive(Clone)]
pub(crate) struct Context {
    pub clock: Clock,
    pub disabled: bool,
    pub alerts: Option<Alerts>,
    pub auditor: Option<Arc<Auditor>>,
    pub switches: Arc<Switches>,
    pub recipients: Arc<Recipients>,
    pub workers: Arc<Workers>,
    pub sweeper: Arc<Sweeper>,
    pub tracker: Arc<Tracker>,
    pub feed: Option<Arc<Link>>,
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
            auditor: None,
            switches: Arc::default(),
            recipients: Arc::default(),
            feed: None,
            workers: Arc::default(),
            sweeper: Arc::default(),
            #[cfg(feature = "redis")]
            namespace: None,
        }
    }

    pub fn disabled() -> Self {
        Self { disabled: true, ..Self::new(Clock::default(), 0) }
    }

    #[inline]
    pub fn has_other_nodes(&self) -> bool {
        #[cfg(feature = "redis")]
        return self.namespace.is_some();
        #[cfg(not(feature = "redis"))]
        false
    }

    /// Adds a write to what the other nodes are to hear. It is in doubt for `hold`.
    #[inline]
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub fn announce(&self, patterns: &[Pattern], hold: Nanos, announcement: &mut Announcement) {
        #[cfg(feature = "redis")]
        if let Some(namespace) = &self.namespace {
            namespace.announce(patterns, hold, announcement);
        }
    }

    /// Tells the audit of a write that is to come.
    pub fn intend(&self, patterns: impl FnOnce() -> Patterns) -> Option<Intent> {
        self.auditor.as_ref().map(|auditor| auditor.intend(patterns()))
    }

    /// Whether writes from elsewhere may be failing to arrive.
    #[inline]
    pub fn is_cut_off(&self) -> bool {
        #[cfg(feature = "redis")]
        if self.namespace.as_ref().is_some_and(|namespace| !namespace.is_live()) {
            return true;
        }
        self.feed.is_some() && self.tracker.is_feed_behind()
    }
}

impl Fed for Context {
    fn tracker(&self) -> &Tracker {
        &self.tracker
    }

    fn write(&self, patterns: &[Pattern]) -> Receipt {
        self.write(patterns)
    }

    fn tables(&self) -> Vec<&'static str> {
        self.sweeper.methods().iter().flat_map(|method| method.tables()).copied().collect()
    }

    fn fleet(&self) -> Option<Arc<dyn Fleet>> {
        #[cfg(feature = "redis")]
        if let Some(namespace) = &self.namespace {
            return Some(Arc::<Namespace>::clone(namespace));
        }
        None
    }
}
