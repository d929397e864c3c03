//! The names of the groups that one connection has joined or pinned in, which its cleanup leaves.

use std::collections::BTreeSet;

use smol_str::SmolStr;

use crate::hub::HubError;

const MAX_GROUPS: usize = 10_000;

/// A shorter list keeps no spare capacity. A longer one doubles, so that it is seldom copied.
const LONG_LIST: usize = 1_000;

/// A group counts as joined from the start of a join until it is left. In a cluster, even a join
/// that was given up may yet take effect.
#[derive(Default)]
pub(super) struct GroupNames {
    /// The joined groups, and then those that only have a pin. Each part is sorted. A mark beside
    /// each name would take a third more memory.
    names: Vec<SmolStr>,
    /// The length of the first part.
    joined: usize,
}

impl GroupNames {
    /// Adds all of the groups, or none.
    pub fn join(&mut self, groups: &[impl AsRef<str>]) -> Result<(), HubError> {
        let groups: BTreeSet<&str> = groups.iter().map(|group| group.as_ref()).collect();
        let new = groups.iter().filter(|group| !self.contains(group)).count();
        self.make_room(new)?;
        for group in groups {
            if let Err(index) = self.find_joined(group) {
                self.unpin(group);
                self.names.insert(index, group.into());
                self.joined += 1;
            }
        }
        Ok(())
    }

    pub fn leave(&mut self, group: &str, has_pin: bool) {
        if let Ok(index) = self.find_joined(group) {
            self.names.remove(index);
            self.joined -= 1;
            if has_pin {
                self.insert_pinned(group);
            }
        }
    }

    pub fn pin(&mut self, group: &str) -> Result<(), HubError> {
        if !self.contains(group) {
            self.make_room(1)?;
            self.insert_pinned(group);
        }
        Ok(())
    }

    pub fn unpin(&mut self, group: &str) {
        if let Ok(index) = self.find_pinned(group) {
            self.names.remove(self.joined + index);
        }
    }

    pub fn into_names(self) -> Vec<SmolStr> {
        self.names
    }

    fn make_room(&mut self, new: usize) -> Result<(), HubError> {
        if self.names.len() + new > MAX_GROUPS {
            return Err(HubError::new(format!(
                "A connection can be in at most {MAX_GROUPS} groups."
            )));
        }
        if self.names.len() < LONG_LIST {
            self.names.reserve_exact(new);
        }
        Ok(())
    }

    fn insert_pinned(&mut self, group: &str) {
        if let Err(index) = self.find_pinned(group) {
            self.names.insert(self.joined + index, group.into());
        }
    }

    fn contains(&self, group: &str) -> bool {
        self.find_joined(group).is_ok() || self.find_pinned(group).is_ok()
    }

    fn find_joined(&self, group: &str) -> Result<usize, usize> {
        self.names[..self.joined].binary_search_by(|name| name.as_str().cmp(group))
    }

    fn find_pinned(&self, group: &str) -> Result<usize, usize> {
        self.names[self.joined..].binary_search_by(|name| name.as_str().cmp(group))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(groups: &GroupNames) -> Vec<&str> {
        groups.names.iter().map(SmolStr::as_str).collect()
    }

    #[test]
    fn a_name_is_listed_once_until_it_is_neither_joined_nor_pinned() {
        let mut groups = GroupNames::default();
        groups.pin("a").unwrap();
        groups.pin("b").unwrap();
        groups.join(&["d", "b", "c", "d"]).unwrap();
        groups.pin("c").unwrap();
        assert_eq!(listed(&groups), ["b", "c", "d", "a"]);

        groups.leave("a", true);
        groups.unpin("b");
        groups.leave("c", true);
        groups.leave("d", false);
        assert_eq!(listed(&groups), ["b", "a", "c"]);

        groups.unpin("a");
        groups.leave("b", false);
        groups.unpin("c");
        assert!(groups.into_names().is_empty());
    }
}
