//! Where settings come from: flags, then variables, then the config file, then defaults.

use std::path::PathBuf;

use clap::{Arg, ArgMatches, Args, Command, Id};

use super::logging::Logging;
use super::{Failure, config_file, misspelt};
use crate::config::value;

/// Adds the flags that every server has: the config file and logging.
pub(super) fn with_server_flags(command: Command) -> Command {
    Logging::augment_args(command.arg(config_file::flag()))
}

/// Parses the process's arguments. Exits after help, or on a mistake in a flag or a variable.
///
/// Also returns the settings that the config file gave, which clap counts as defaults.
pub(super) fn parse(command: Command) -> Result<(ArgMatches, Vec<Id>), Failure> {
    let command = without_empty_variables(command);
    // The file may hold required settings, so the first pass ignores errors.
    let first_pass = command.clone().ignore_errors(true).get_matches();
    let (command, from_file) = match first_pass.subcommand() {
        None => with_file(command, &first_pass)?,
        Some((name, first_pass)) => {
            let subcommand = command.find_subcommand(name).cloned().unwrap_or_default();
            let (subcommand, from_file) = with_file(subcommand, first_pass)?;
            (command.mut_subcommand(name, |_| subcommand), from_file)
        }
    };
    Ok((command.get_matches(), from_file))
}

fn with_file(command: Command, first_pass: &ArgMatches) -> Result<(Command, Vec<Id>), String> {
    match first_pass.try_get_one::<PathBuf>(config_file::FLAG) {
        Ok(Some(path)) => config_file::apply(command, path),
        _ => Ok((command, Vec::new())),
    }
}

/// Treats an empty variable as unset, since deployment templates write `NAME=` for what they omit.
fn without_empty_variables(command: Command) -> Command {
    let is_empty = |flag: &Arg| {
        let typed = flag.get_env().and_then(|name| std::env::var(name).ok());
        typed.is_some_and(|typed| value::plain(&typed) == Ok(""))
    };
    command
        .mut_args(|flag| {
            if is_empty(&flag) {
                flag.env(None)
            } else {
                flag
            }
        })
        .mut_subcommands(without_empty_variables)
}

/// Starts logging as the flags of [`with_server_flags`] ask, and makes room for many sockets.
pub(super) fn prepare_process(command: &Command, matches: &ArgMatches) -> Result<(), Failure> {
    Logging::read(matches)?.start()?;
    for warning in misspelt::check_variables(command)? {
        log::warn!("{warning}");
    }
    match rlimit::increase_nofile_limit(u64::MAX) {
        Ok(limit) => log::debug!("up to {limit} files and sockets can be open"),
        Err(error) => log::warn!("cannot raise the limit on open files: {error}"),
    }
    Ok(())
}
