//! The three queues, as rings of entry ids that share one array of links.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Queue {
    Probation,
    Main,
    Nulls,
}

/// Which queue an entry is in, and why.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Place {
    /// In probation, with no history.
    #[default]
    New,
    /// In probation, soon after it last left the cache.
    Returned,
    Main,
    Null,
}

impl Place {
    #[inline]
    pub fn queue(self) -> Queue {
        match self {
            Self::New | Self::Returned => Queue::Probation,
            Self::Main => Queue::Main,
            Self::Null => Queue::Nulls,
        }
    }
}

/// Packed, because padding would add a third to the nine bytes that every entry pays.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
struct Link {
    prev: u32,
    next: u32,
    place: Place,
}

#[derive(Default)]
struct Ring {
    /// The oldest entry; meaningless while `len` is 0.
    front: u32,
    len: u32,
}

#[derive(Default)]
pub(super) struct Queues {
    links: Vec<Link>,
    rings: [Ring; 3],
}

impl Queues {
    #[inline]
    pub fn len(&self, queue: Queue) -> u32 {
        self.rings[queue as usize].len
    }

    #[inline]
    pub fn front(&self, queue: Queue) -> Option<u32> {
        let ring = &self.rings[queue as usize];
        (ring.len > 0).then_some(ring.front)
    }

    /// Sends the front of a non-empty queue to its back.
    #[inline]
    pub fn rotate(&mut self, queue: Queue) {
        let ring = &mut self.rings[queue as usize];
        ring.front = self.links[ring.front as usize].next;
    }

    #[inline]
    pub fn push(&mut self, id: u32, place: Place) {
        let ring = &mut self.rings[place.queue() as usize];
        ring.len += 1;
        let (prev, next) = if ring.len == 1 {
            ring.front = id;
            (id, id)
        } else {
            (self.links[ring.front as usize].prev, ring.front)
        };
        self.splice(id, Link { prev, next, place });
    }

    #[inline]
    pub fn unlink(&mut self, id: u32) -> Place {
        let Link { prev, next, place } = self.links[id as usize];
        self.links[prev as usize].next = next;
        self.links[next as usize].prev = prev;
        let ring = &mut self.rings[place.queue() as usize];
        ring.len -= 1;
        if ring.front == id {
            ring.front = next;
        }
        place
    }

    /// Puts `new` exactly where `old` was.
    pub fn replace(&mut self, old: u32, new: u32) -> Place {
        let mut link = self.links[old as usize];
        let ring = &mut self.rings[link.place.queue() as usize];
        if ring.front == old {
            ring.front = new;
        }
        if ring.len == 1 {
            (link.prev, link.next) = (new, new);
        }
        self.splice(new, link);
        link.place
    }

    #[inline]
    fn splice(&mut self, id: u32, link: Link) {
        if id as usize >= self.links.len() {
            self.grow_past(id as usize);
        }
        self.links[id as usize] = link;
        self.links[link.prev as usize].next = id;
        self.links[link.next as usize].prev = id;
    }

    pub fn shrink(&mut self, end: u32) {
        self.links.truncate(end as usize);
        self.links.shrink_to_fit();
    }

    /// Grows by an eighth, since doubling could leave half of the array unused for good.
    #[cold]
    fn grow_past(&mut self, index: usize) {
        let len = index + index / 8 + 4;
        self.links.reserve_exact(len - self.links.len());
        self.links.resize(len, Link::default());
    }
}
