use std::any::Any;

use super::Receipt;

/// Writes that this process already respects, and that go to the other nodes when this is sent or
/// dropped.
///
/// The local copies must be dropped in between. Any sooner, and a call could restore one from
/// Redis; any later, and a call could fill Redis from one.
#[derive(Default)]
pub(crate) struct Announcement(Vec<Box<dyn Notice>>);

/// The part of an announcement that is for one fleet. Dropping it sends it too.
pub(crate) trait Notice: Any + Send {
    fn send(self: Box<Self>) -> Receipt;
}

impl Announcement {
    /// The notice that `is_it` picks, which is added if there is none.
    pub fn notice<N: Notice>(
        &mut self,
        is_it: impl Fn(&N) -> bool,
        new: impl FnOnce() -> N,
    ) -> &mut N {
        let known =
            self.0.iter().position(|it| (&**it as &dyn Any).downcast_ref().is_some_and(&is_it));
        let position = known.unwrap_or_else(|| {
            self.0.push(Box::new(new()));
            self.0.len() - 1
        });
        (&mut *self.0[position] as &mut dyn Any).downcast_mut().expect("it is of that type")
    }

    #[inline]
    pub fn send(mut self) -> Receipt {
        let mut receipt = Receipt::default();
        while let Some(notice) = self.0.pop() {
            receipt.join(notice.send());
        }
        receipt
    }
}
