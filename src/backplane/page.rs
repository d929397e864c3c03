//! One page of a list that operators read, such as the users online.
//!
//! A page begins after a key and not at an offset, so items that come and go between two requests
//! never make another one repeat or go missing. Each node makes its own page, and the one that
//! was asked merges them.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PageRequest {
    /// Matches in any case. Every item matches an empty search.
    pub search: String,
    /// The last key of the page before.
    pub after: Option<String>,
    pub limit: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Page<T> {
    pub items: Vec<T>,
    /// How many items match the search, on all pages.
    pub total: usize,
    /// The `after` of the next page, unless this is the last.
    pub next: Option<String>,
}

/// An item of a list.
pub(crate) trait Listed: Send + 'static {
    /// Unique in its list.
    fn key(&self) -> &str;

    /// The text that a search looks in.
    fn searched(&self) -> &str {
        self.key()
    }
}

impl PageRequest {
    /// Keeps one page of the items that `offer_all` offers, however many those are. It runs on
    /// another thread, because this one serves calls.
    pub async fn select<T: Listed>(
        &self,
        offer_all: impl FnOnce(&mut dyn FnMut(T)) + Send + 'static,
    ) -> Page<T> {
        let request = self.clone();
        let selecting = tokio::task::spawn_blocking(move || {
            let (mut items, mut total) = (Vec::<T>::new(), 0);
            let (search, after) = (request.search.to_lowercase(), request.after.as_deref());
            offer_all(&mut |item| {
                if !search.is_empty() && !item.searched().to_lowercase().contains(&search) {
                    return;
                }
                total += 1;
                let precedes = |key: &str| order(key, item.key()).is_lt();
                // One more than a page shows that there is a next.
                let last = items.get(request.limit).map(T::key);
                if after.is_none_or(precedes) && !last.is_some_and(precedes) {
                    let place = items.partition_point(|kept| precedes(kept.key()));
                    items.insert(place, item);
                    items.truncate(request.limit + 1);
                }
            });
            request.cut(items, total, false)
        });
        selecting.await.expect("selecting a page does not panic")
    }

    /// Makes one page of the nodes' pages. `absorb` adds an item to an earlier one with its key.
    pub fn merge<T: Listed>(
        &self,
        pages: Vec<Page<T>>,
        absorb: impl Fn(&mut T, &mut T),
    ) -> Page<T> {
        let total: usize = pages.iter().map(|page| page.total).sum();
        let has_more = pages.iter().any(|page| page.next.is_some());
        let mut items: Vec<T> = pages.into_iter().flat_map(|page| page.items).collect();
        items.sort_by(|one, other| order(one.key(), other.key()));
        let with_repeats = items.len();
        items.dedup_by(|later, first| {
            let is_repeat = later.key() == first.key();
            if is_repeat {
                absorb(first, later);
            }
            is_repeat
        });
        let total = total.saturating_sub(with_repeats - items.len());
        self.cut(items, total, has_more)
    }

    fn cut<T: Listed>(&self, mut items: Vec<T>, total: usize, has_more: bool) -> Page<T> {
        let has_more = has_more || items.len() > self.limit;
        items.truncate(self.limit);
        let last = items.last().filter(|_| has_more);
        let next = last.map(|item| item.key().to_owned());
        Page { items, total, next }
    }
}

/// Shorter keys come first, so numbers are in their own order and an exact match leads a search.
fn order(one: &str, other: &str) -> Ordering {
    (one.len(), one).cmp(&(other.len(), other))
}
