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

/// Ids have three bytes, which leaves one for the place.
#[derive(Clone, Copy, Default)]
struct Link {
    prev: u32,
    next_and_place: u32,
}

impl Link {
    #[inline]
    fn new(prev: u32, next: u32, place: Place) -> Self {
        Self { prev, next_and_place: next << 8 | place as u32 }
    }

    #[inline]
    fn next(self) -> u32 {
        self.next_and_place >> 8
    }

    #[inline]
    fn set_next(&mut self, next: u32) {
        self.next_and_place = next << 8 | self.next_and_place & 0xff;
    }

    #[inline]
    fn place(self) -> Place {
        match self.next_and_place & 3 {
            0 => Place::New,
            1 => Place::Returned,
            2 => Place::Main,
            _ => Place::Null,
        }
    }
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
        ring.front = self.links[ring.front as usize].next();
    }

    #[inline(always)]
    pub fn push(&mut self, id: u32, place: Place) {
        let ring = &mut self.rings[place.queue() as usize];
        ring.len += 1;
        let (prev, next) = if ring.len == 1 {
            ring.front = id;
            (id, id)
        } else {
            (self.links[ring.front as usize].prev, ring.front)
        };
        self.splice(id, Link::new(prev, next, place));
    }

    #[inline(always)]
    pub fn unlink(&mut self, id: u32) -> Place {
        let link = self.links[id as usize];
        let (prev, next, place) = (link.prev, link.next(), link.place());
        self.links[prev as usize].set_next(next);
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
        let ring = &mut self.rings[link.place().queue() as usize];
        if ring.front == old {
            ring.front = new;
        }
        if ring.len == 1 {
            link = Link::new(new, new, link.place());
        }
        self.splice(new, link);
        link.place()
    }

    #[inline(always)]
    fn splice(&mut self, id: u32, link: Link) {
        if id as usize >= self.links.len() {
            self.grow_past(id as usize);
        }
        self.links[id as usize] = link;
        self.links[link.prev as usize].set_next(id);
        self.links[link.next() as usize].prev = id;
    }

    pub fn shrink(&mut self, end: u32) {
        self.links.truncate(end as usize);
        self.links.shrink_to_fit();
    }

    /// Grows by a sixteenth, since doubling could leave half of the array unused for good.
    #[cold]
    fn grow_past(&mut self, index: usize) {
        let len = index + index / 16 + 4;
        self.links.reserve_exact(len - self.links.len());
        self.links.resize(len, Link::default());
    }
}
