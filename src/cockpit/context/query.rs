//! Something that a component shows, and that it fetches again when its key changes or it goes stale.

use anyhow::Result;

use super::{Call, Context};
use crate::cockpit::hosts::Pending;

/// The last answer stays on screen while the next is fetched.
pub struct Query<K, T> {
    answer: Option<(K, Result<T, String>)>,
    pending: Pending<K, T>,
    /// The key of the last request, unless its answer may be out of date.
    asked: Option<K>,
}

impl<K, T> Default for Query<K, T> {
    fn default() -> Self {
        Self { answer: None, pending: Pending::default(), asked: None }
    }
}

impl<K: Clone + PartialEq + 'static, T: 'static> Query<K, T> {
    /// Says whether an answer has come. One request is out at a time, so a held key or a stream of
    /// changes costs no more than the daemon can answer.
    pub fn fetch(&mut self, cx: &mut Context, key: K, call: impl FnOnce(&Context, &K) -> Call<T>) -> bool {
        let has_come = self.pending.take().map(|answer| self.answer = Some(answer)).is_some();
        if (self.asked.as_ref() != Some(&key) || self.of(&key).is_none())
            && !self.is_loading()
            && !cx.host().is_offline()
        {
            // The key counts as fresh from the request on, so that an `expire` meanwhile causes another fetch.
            self.asked = Some(key.clone());
            self.pending = call(cx, &key).fetch(cx, key);
        }
        has_come
    }

    pub fn expire(&mut self) {
        self.asked = None;
    }

    pub fn asked(&self) -> Option<&K> {
        self.asked.as_ref()
    }

    pub fn is_loading(&self) -> bool {
        self.pending.is_waiting()
    }

    /// The key of the last answer.
    pub fn key(&self) -> Option<&K> {
        self.answer.as_ref().map(|(key, _)| key)
    }

    /// The last answer, if it is for `key`.
    pub fn of(&self, key: &K) -> Option<&Result<T, String>> {
        self.result().filter(|_| self.key() == Some(key))
    }

    pub fn result(&self) -> Option<&Result<T, String>> {
        self.answer.as_ref().map(|(_, result)| result)
    }

    pub fn value(&self) -> Option<&T> {
        self.result()?.as_ref().ok()
    }

    pub fn value_mut(&mut self) -> Option<&mut T> {
        self.answer.as_mut()?.1.as_mut().ok()
    }
}

impl<K: Clone + PartialEq + 'static, T: 'static> Query<K, Vec<T>> {
    /// Empty while the first answer is on its way, and after a failure.
    pub fn items(&self) -> &[T] {
        self.value().map_or(&[], Vec::as_slice)
    }
}
