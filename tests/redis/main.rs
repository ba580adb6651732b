//! The Redis tier, against real servers that each test starts for itself.

mod batches;
mod connecting;
mod dependencies;
mod deploys;
mod feeds;
mod format;
mod guards;
mod invalidation;
mod leases;
mod outages;
mod sharing;
mod stress;
mod support;
mod topologies;
mod values;
