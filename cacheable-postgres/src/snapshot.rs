//! Which transactions a query can see.

use crate::problem::Result;
use crate::wire::{parse, unexpected};

/// A transaction's id as the stream gives it: the low 32 bits, which wrap around.
pub(crate) type Xid = u32;

pub(crate) struct Snapshot {
    /// None from this one on had ended.
    xmax: Xid,
    running: Vec<Xid>,
}

impl Snapshot {
    /// From the text of `pg_current_snapshot()`, such as `10:20:10,14`.
    pub fn parse(text: &str) -> Result<Self> {
        let xid = |text| parse::<u64>(text).map(|xid| xid as Xid);
        let (_xmin, rest) = text.split_once(':').ok_or_else(unexpected)?;
        let (xmax, running) = rest.split_once(':').ok_or_else(unexpected)?;
        let running = running.split_terminator(',').map(xid).collect::<Result<_>>()?;
        Ok(Self { xmax: xid(xmax)?, running })
    }

    /// If so, and if it committed, every query from now on sees it.
    pub fn has_ended(&self, xid: Xid) -> bool {
        xid.wrapping_sub(self.xmax).cast_signed() < 0 && !self.running.contains(&xid)
    }
}

#[test]
fn ids_are_compared_across_the_wraparound() {
    let wrap = 1_u64 << 32;
    let text = format!("{0}:{1}:{0},{2}", wrap - 2, wrap + 5, wrap + 3);
    let snapshot = Snapshot::parse(&text).unwrap();
    let ended = [Xid::MAX - 2, Xid::MAX - 1, Xid::MAX, 3, 4, 5, 6].map(|it| snapshot.has_ended(it));
    assert_eq!(ended, [true, false, true, false, true, false, false]);
}
