//! Finds the setting that a misspelt key or variable was meant to be.

use std::collections::BTreeSet;

use clap::{Command, CommandFactory};

use super::Oneseat;

const PREFIX: &str = "ONESEAT_";

/// The one of `names` that is most like `typed`, if any is close. Each may be spelt as a flag or
/// as a variable.
pub(super) fn nearest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let bare = |name: &str| {
        let name = name.to_lowercase().replace('_', "-");
        let name = name.trim_start_matches("oneseat-").trim_start_matches('-');
        name.to_owned()
    };
    let wanted = bare(typed);
    // A name that is the key with a prefix, such as `jwt-`, is as likely as a slip of one letter.
    let likeness = |name: String| match name.strip_suffix(&wanted) {
        Some(prefix) if prefix.ends_with('-') => 0.9,
        _ => strsim::normalized_damerau_levenshtein(&wanted, &name),
    };
    let scored = names.map(|name| (likeness(bare(name)), name));
    let (score, name) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score >= 0.6).then_some(name)
}

/// Refuses an `ONESEAT_` variable that is nearly a setting of `server`. Returns a warning for each
/// that is like none, and may be another program's.
pub(super) fn check_variables(server: &Command) -> Result<Vec<String>, String> {
    let others = Oneseat::command();
    let known: BTreeSet<_> = (others.get_subcommands().chain([server]))
        .flat_map(variables)
        .collect();
    let mut warnings = Vec::new();
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let is_ours = name.to_uppercase().starts_with(PREFIX) && !is_from_kubernetes(&name, &value);
        if !is_ours || value.is_empty() || known.contains(&*name) {
            continue;
        }
        match nearest(&name, variables(server)) {
            Some(meant) => return Err(format!("unknown variable {name}; did you mean {meant}?")),
            None => warnings.push(format!("{name} is no setting, and is ignored")),
        }
    }
    Ok(warnings)
}

fn variables(command: &Command) -> impl Iterator<Item = &str> {
    let flags = command.get_arguments();
    flags.filter_map(|flag| flag.get_env()?.to_str())
}

/// Kubernetes sets variables for each Service, such as one named `oneseat` or `oneseat-redis`.
fn is_from_kubernetes(name: &str, value: &str) -> bool {
    name.contains("_SERVICE_")
        || name.contains("_PORT_")
        || (name.ends_with("_PORT") && value.contains("://"))
}
