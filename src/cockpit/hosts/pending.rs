//! A reply that is on its way to whoever asked.

use std::{
    cell::Cell,
    rc::{Rc, Weak},
};

use anyhow::Result;

type Slot<K, T> = Cell<Option<(K, Result<T, String>)>>;

/// Dropping or replacing it drops the reply, so a late one reaches nobody. `K` says what was asked.
pub struct Pending<K = (), T = ()>(Rc<Slot<K, T>>);

/// The end of a [`Pending`] that takes the reply in.
pub struct ReplySender<K, T>(Weak<Slot<K, T>>);

impl<K, T> Default for Pending<K, T> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<K, T> Pending<K, T> {
    pub fn channel() -> (Self, ReplySender<K, T>) {
        let slot = Rc::default();
        let sender = ReplySender(Rc::downgrade(&slot));
        (Self(slot), sender)
    }

    pub fn is_waiting(&self) -> bool {
        Rc::weak_count(&self.0) > 0
    }

    pub fn take(&mut self) -> Option<(K, Result<T, String>)> {
        self.0.take()
    }
}

impl<K, T> ReplySender<K, T> {
    pub fn is_awaited(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub fn send(self, key: K, result: Result<T, String>) {
        if let Some(slot) = self.0.upgrade() {
            slot.set(Some((key, result)));
        }
    }
}
