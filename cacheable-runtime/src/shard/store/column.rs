/// A field of every entry, by id, that takes no memory until some entry has it.
pub(super) struct Column<T>(Vec<Option<T>>);

impl<T> Default for Column<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Column<T> {
    #[inline]
    pub fn get(&self, id: u32) -> Option<&T> {
        self.0.get(id as usize)?.as_ref()
    }

    #[inline]
    pub fn take(&mut self, id: u32) -> Option<T> {
        self.0.get_mut(id as usize)?.take()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        std::mem::take(&mut self.0).into_iter().flatten()
    }

    /// Whether no entry has had the field lately.
    #[inline]
    pub fn is_unused(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.0.get_mut(id as usize)?.as_mut()
    }

    #[inline(always)]
    pub fn set(&mut self, id: u32, field: Option<T>) {
        if field.is_some() || (id as usize) < self.0.len() {
            self.write(id as usize, field);
        }
    }

    #[inline]
    fn write(&mut self, index: usize, field: Option<T>) {
        if index >= self.0.len() {
            self.0.resize_with(index + 1, || None);
        }
        self.0[index] = field;
    }

    /// Forgets the ids from `end` on.
    pub fn shrink(&mut self, end: u32) {
        self.0.truncate(end as usize);
        self.0.shrink_to_fit();
    }
}
