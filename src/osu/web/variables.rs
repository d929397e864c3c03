//! The environment variables of osu!'s own realtime server.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::str::FromStr;

use crate::config::value;

/// The process's variables. An empty one counts as unset, and so does one that cannot be read,
/// until [`Self::check`] refuses it. There is no `Debug`, as some are secret.
#[derive(Default)]
pub(crate) struct Variables {
    values: HashMap<String, String>,
    mistakes: RefCell<BTreeSet<String>>,
}

impl Variables {
    pub fn from_env() -> Self {
        let pairs = std::env::vars_os();
        let text = pairs.map(|(name, value)| (name.into_string(), value.into_string()));
        text.filter_map(|(name, value)| name.ok().zip(value.ok()))
            .collect()
    }

    /// The value without a line end. Spaces stay, since they may belong to a password.
    pub fn secret(&self, name: &str) -> Option<&str> {
        let secret = self.read(name, |typed| value::secret(typed).map(|_| typed));
        secret.map(|it| it.trim_end_matches(['\r', '\n']))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.read(name, value::plain)
    }

    /// A switch that is off unless it is set.
    pub fn switch(&self, name: &str) -> bool {
        self.switch_or(name, false)
    }

    pub fn switch_or(&self, name: &str, default: bool) -> bool {
        self.read(name, value::switch).unwrap_or(default)
    }

    pub fn number<T: FromStr<Err: Display>>(&self, name: &str) -> Option<T> {
        self.read(name, value::number)
    }

    /// Numbers with commas between them.
    pub fn numbers<T: FromStr<Err: Display>>(&self, name: &str) -> Vec<T> {
        let numbers = self.read(name, |typed| {
            let items = value::plain(typed)?.split_terminator(',');
            items.map(value::number).collect()
        });
        numbers.unwrap_or_default()
    }

    /// Names every variable so far that could not be read.
    pub fn check(&self) -> Result<(), String> {
        let mistakes = Vec::from_iter(self.mistakes.take());
        (mistakes.is_empty().then_some(())).ok_or_else(|| mistakes.join(". "))
    }

    fn read<'a, T>(
        &'a self,
        name: &str,
        parse: impl FnOnce(&'a str) -> Result<T, String>,
    ) -> Option<T> {
        let typed = (self.values.get(name)).filter(|it| value::plain(it) != Ok(""))?;
        let note = |cause| {
            self.mistakes
                .borrow_mut()
                .insert(format!("{name}: {cause}"))
        };
        parse(typed).map_err(note).ok()
    }
}

impl<T: Into<String>> FromIterator<(T, T)> for Variables {
    fn from_iter<I: IntoIterator<Item = (T, T)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        let values = pairs.map(|(k, v)| (k.into(), v.into())).collect();
        let mistakes = RefCell::default();
        Self { values, mistakes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_read_as_it_was_meant() {
        let variables = Variables::from_iter([
            ("SAVE_REPLAYS", "\"true\""),
            ("SHARED_INTEROP_SECRET", " hush\r"),
            ("DB_PASS", "\"\""),
            ("GROUPS", "'11, 4,'"),
        ]);
        assert!(variables.switch("SAVE_REPLAYS"));
        assert_eq!(variables.secret("SHARED_INTEROP_SECRET"), Some(" hush"));
        assert_eq!(variables.secret("DB_PASS"), None);
        assert_eq!(variables.numbers::<u32>("GROUPS"), [11, 4]);
        assert_eq!(variables.check(), Ok(()));
    }
}
